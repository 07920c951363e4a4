"""Energy terms, one file for each kind."""

from energymodels.registry import TERMS
from energymodels.terms.arguments import Sum
from energymodels.terms.calls import Calls
from energymodels.terms.coupling import Coupling
from energymodels.terms.evaluator import FormulaError, Operand
from energymodels.terms.formula import Formula
from energymodels.terms.product import Product
from energymodels.terms.table import Table
from energymodels.terms.tabulation import Tabulation
from energymodels.terms.term import Lookups, Monomials, Term

__all__ = [
    "Calls",
    "Coupling",
    "Formula",
    "FormulaError",
    "Lookups",
    "Monomials",
    "Operand",
    "Product",
    "Sum",
    "Table",
    "Tabulation",
    "Term",
]

for _kind in (Coupling, Product, Table):
    TERMS.register(_kind.kind, _kind)
