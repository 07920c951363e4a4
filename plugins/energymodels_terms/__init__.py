"""More energy terms, each written with the public names of energymodels alone."""

from energymodels_terms.agreement import different, potts, truncated_smoothness
from energymodels_terms.convolution import convolution
from energymodels_terms.counting import at_least, at_most, cardinality, exactly, parity
from energymodels_terms.gating import gated
from energymodels_terms.logic import clauses
from energymodels_terms.memory import associative_memory

__all__ = [
    "associative_memory",
    "at_least",
    "at_most",
    "cardinality",
    "clauses",
    "convolution",
    "different",
    "exactly",
    "gated",
    "parity",
    "potts",
    "truncated_smoothness",
]
