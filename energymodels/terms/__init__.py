"""Energy terms, one file for each kind."""

from energymodels.registry import TERMS
from energymodels.terms.coupling import Coupling
from energymodels.terms.product import Product
from energymodels.terms.table import Table
from energymodels.terms.term import Lookups, Monomials, Term

__all__ = ["Coupling", "Lookups", "Monomials", "Product", "Table", "Term"]

for _kind in (Coupling, Product, Table):
    TERMS.register(_kind.kind, _kind)
