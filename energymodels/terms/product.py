"""Products of any number of units."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from energymodels.numerics.arrays import Array
from energymodels.parameters import ParamLike, as_param, in_order
from energymodels.terms.term import Monomials, Term
from energymodels.units.group import Group, Selection

__all__ = ["Product"]


class Product(Term):
    """E = −w·x₁⋯x_k on each clique.

    The selections broadcast into cliques, and `weight` broadcasts against those: a number is one
    shared parameter, and no weight at all is one for each clique. A unit that stands twice in a
    clique is squared.

    >>> from energymodels import Spin
    >>> s = Spin("s", (8, 8))
    >>> Product(s[:-1], s[1:], weight=0.44)
    Product(s, s; 56 cliques)
    """

    kind = "product"

    def __init__(self, *selections: Group | Selection, weight: ParamLike = None) -> None:
        super().__init__(selections)
        for group in self.groups:
            if group.state_shape:
                raise TypeError(
                    f"Product multiplies values, and the categorical units {group.name!r} have "
                    "none; use em.Coupling or em.Table"
                )
        if sum(not group.n_states for group in self.groups) > 2:
            raise ValueError(
                f"Product of {', '.join(group.name for group in self.groups)} multiplies more "
                "than two Gaussian values, which makes them non-Gaussian; expected at most two"
            )
        self._set_members([selection.units for selection in self.selections])
        weight = in_order("weight", weight, *self.axis_labels())
        self.params = {"weight": as_param("weight", weight, self.shape, "one for each clique")}

    def energy(self, values: Sequence[Array], params: Mapping[str, Array]) -> Array:
        product, *others = (x.T[units] for x, units in zip(values, self._cliques(), strict=True))
        for factor in others:
            product *= factor
        return np.asarray(-(self._per_clique(params["weight"]) @ product))

    def expand(self, params: Mapping[str, Array]) -> Iterator[Monomials]:
        slots = [0] * len(self.groups)
        yield Monomials("weight", self._entries(params["weight"]), self._cliques(), slots)
