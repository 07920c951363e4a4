"""The part of a log-weight beyond singles and pairs: longer products, and tables."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from energymodels.exact.weights import Weights, compact
from energymodels.numerics.arrays import Array

__all__ = ["Expansion", "Remainder"]


class Expansion(NamedTuple):
    """log-weight = constant + field·φ + Σ cross·φᵢφⱼ, in the open features φ of each row.

    The constant leaves out the table cells that are forbidden, which are counted instead.
    """

    constant: Array
    n_forbidden: Array
    field: Array
    cross: Array

    @classmethod
    def linear(cls, constant: Array, field: Array) -> "Expansion":
        return cls(constant, np.zeros(len(constant)), field, np.zeros((len(constant), 0)))

    def take(self, rows: Array) -> "Expansion":
        return Expansion(*(array[rows] for array in self))

    def strict_constant(self) -> Array:
        return np.where(self.n_forbidden > 0, -np.inf, self.constant)


class Remainder:
    """The remainder as a function of some open features, once the rest are known.

    Tables must read no open feature, and a product at most two.
    """

    def __init__(self, weights: Weights, open_features: Array) -> None:
        self._weights, self._open = weights, open_features
        polynomial = weights.polynomial
        self.is_empty = not polynomial.tables and max(polynomial.monomials) == 2
        # Each product's features, and where it goes among constant, field and cross.
        self._products = []
        cross_ends = [np.zeros((0, 2), np.intp)]
        for order, features in polynomial.monomials.items():
            if order > 2:
                place = np.full(polynomial.layout.n_features, -1)
                place[open_features] = np.arange(len(open_features))
                ends = np.sort(place[features])
                values = weights.coefficients[polynomial.spans[order]]
                crossed = ends[:, -2] >= 0
                single = np.flatnonzero(~crossed)
                entries = (values[single], (single, ends[single, -1] + 1))
                onto = compact(sparse.coo_array(entries, (len(ends), len(open_features) + 1)))
                self._products.append((features, onto, crossed, values[crossed]))
                cross_ends.append(ends[crossed, -2:])
        # The places of the two open features that each column of `cross` multiplies.
        self.cross_ends = np.concatenate(cross_ends)

    def add_to(self, expansion: Expansion, features: Array) -> Expansion:
        """Add the remainder at rows of features, whose open ones are overwritten."""
        if self.is_empty:
            return expansion
        constant, n_forbidden, field, cross = expansion
        features[:, self._open] = 0
        for cells in self._weights.polynomial.cells_at(features):
            allowed = np.isfinite(values := self._weights.coefficients[cells])
            constant += values.sum(axis=1, where=allowed)
            n_forbidden += (~allowed).sum(axis=1)
        features[:, self._open] = 1
        for members, onto, crossed, values in self._products:
            cofactors = features[:, members].prod(axis=2)
            sums = cofactors @ onto
            constant += sums[:, 0]
            field += sums[:, 1:]
            cross = np.hstack([cross, cofactors[:, crossed] * values])
        return Expansion(constant, n_forbidden, field, cross)
