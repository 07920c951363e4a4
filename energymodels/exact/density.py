"""The log-weight of many states at once, and the fields on the units that they leave open."""

import numpy as np

from energymodels.exact.remainder import Expansion, Remainder
from energymodels.exact.weights import Weights
from energymodels.model.polynomial import Polynomial
from energymodels.numerics.arrays import Array

__all__ = ["Density", "Expansion"]


class Density:
    """A polynomial as a function of its `open` features, once the rest are known.

    Tables must read no open feature, and a product at most two. Functions must read none either.
    """

    def __init__(
        self, polynomial: Polynomial, coefficients: Array, open_: Array | None = None
    ) -> None:
        is_open = np.zeros(polynomial.layout.n_features, bool) if open_ is None else open_
        weights, opened = Weights(polynomial, coefficients), np.flatnonzero(is_open)
        self._functions, self._coefficients = polynomial.functions, coefficients
        self._closed = np.flatnonzero(~is_open)
        self._split = weights.split(~is_open, is_open)
        self._remainder = Remainder(weights, opened)
        pairs = polynomial.monomials[2] if len(opened) else polynomial.monomials[2][:0]
        among = np.flatnonzero(is_open[pairs].all(axis=1))
        self._pair_weights = coefficients[polynomial.spans[2]][among]
        # The places among the open features of the two that each column of `cross` multiplies.
        self.cross_ends = np.concatenate(
            [opened.searchsorted(pairs[among]), self._remainder.cross_ends]
        )

    def at(self, features: Array) -> Expansion:
        """Expand about rows of features, whose open ones are not read."""
        expansion = Expansion.linear(*self._split.at(features.take(self._closed, axis=1)))
        cross = np.broadcast_to(self._pair_weights, (len(features), len(self._pair_weights)))
        expansion = expansion._replace(cross=cross)
        if self._functions:
            log_weight, violations = self._functions.log_weights(features, self._coefficients)
            expansion.constant[...] += log_weight
            expansion.n_forbidden[...] += violations
        if self._remainder.is_empty:
            return expansion
        return self._remainder.add_to(expansion, features.astype(np.float64))
