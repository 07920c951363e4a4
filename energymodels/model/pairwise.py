"""Models that have only biases and weights."""

from energymodels.model.model import Model

__all__ = ["is_pairwise"]


def is_pairwise(model: Model) -> bool:
    """Whether the energy has only biases and weights between two units."""
    polynomial = model.polynomial
    longer = (len(members) for order, members in polynomial.monomials.items() if order > 2)
    return not (any(longer) or polynomial.tables or polynomial.functions)
