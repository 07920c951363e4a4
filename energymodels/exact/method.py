"""What the exact methods have in common."""

from collections.abc import Iterator
from typing import Protocol

import numpy as np

from energymodels.exact.calls import OpenCalls
from energymodels.exact.weights import Given, Weights
from energymodels.numerics.arrays import Array, slices

__all__ = ["Method"]


class Method(Protocol):
    """Exact inference for some rows. Its cost is known before any work is done."""

    # Rough times for log Z on one core: once for all the rows, and for each.
    setup_seconds: float
    row_seconds: float
    n_bytes: float
    # It accounts for all of these but the settled ones.
    calls: OpenCalls

    def solve(self, weights: Weights, given: Given, n_moments: int) -> tuple[Array, Array]:
        """Each row's log Z, −inf if it is impossible, and the means of what coefficients multiply.

        `n_moments` is 0, the number of features, or the number of coefficients. The constant need
        not be filled in, and the pairs with a known feature are 0. With moments, log Z serves only
        to show which rows are impossible.
        """

    def sums(self, weights: Weights, given: Given, shares: Array) -> tuple[Array, Array, Array]:
        """Each row's log Z and mean features, and `shares @` all the moments of `solve`."""
        log_z, means = np.empty(len(shares)), np.empty(given.known.shape)
        total = np.zeros(weights.polynomial.n_coefficients)
        for rows in slices(len(shares), 2**22 // len(total)):
            log_z[rows], moments = self.solve(weights, given.take(rows), len(total))
            means[rows] = moments[:, : given.known.shape[1]]
            total += shares[rows] @ moments
        return log_z, means, total

    def most_probable(self, weights: Weights, given: Given) -> tuple[Array, Array]:
        """Each row's highest log-weight, and the features of a state that has it."""

    def draws(
        self, weights: Weights, given: Given, count: int, rng: np.random.Generator
    ) -> Iterator[tuple[slice, Array]]:
        """The features of `count` independent draws for each row, which must be possible.

        They come in pieces, numbered row after row, in any type that holds them.
        """
