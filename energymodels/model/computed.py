"""The part of a polynomial's coefficients that is not linear in the parameters θ."""

from collections.abc import Hashable
from typing import NamedTuple

import numpy as np

from energymodels.numerics.arrays import Array
from energymodels.terms import Tabulation

__all__ = ["Computed"]


class _Part(NamedTuple):
    tabulation: Tabulation
    form: Hashable
    # Where the term's own parameters lie in θ, and which of them are learned.
    entries: Array
    learned: Array
    span: slice


class Computed:
    """Constants and tabulated functions, which add `values(θ)` to the coefficients at `targets`.

    While a polynomial is built they are numbered as if they were entries past the end of θ.
    """

    def __init__(self, n_entries: int) -> None:
        # The entry that always reads 1.
        self.one = n_entries
        self._parts: list[_Part] = []
        self._size = 1

    def add(self, tabulation: Tabulation, form: Hashable, entries: Array, learned: Array) -> slice:
        """Make room for a tabulation's values, and return their entries."""
        span = slice(self._size, self._size + tabulation.size(form))
        self._parts.append(_Part(tabulation, form, entries, learned, span))
        self._size = span.stop
        return slice(self.one + span.start, self.one + span.stop)

    def take_links(
        self, targets: Array, sources: Array, factors: Array
    ) -> tuple[Array, Array, Array]:
        """Keep the links that start past θ, and return the others."""
        mine = sources >= self.one
        self.targets, rows = np.unique(targets[mine], return_inverse=True)
        self._links = rows, sources[mine] - self.one, factors[mine]
        if not len(rows):
            return targets, sources, factors
        return targets[~mine], sources[~mine], factors[~mine]

    @property
    def entries(self) -> Array:
        """The entries of θ that the values depend on."""
        return np.unique(np.concatenate([np.zeros(0, int), *(p.entries for p in self._parts)]))

    def values(self, theta: Array) -> Array:
        parts = (part.tabulation.values(theta[part.entries], part.form) for part in self._parts)
        rows, sources, factors = self._links
        return np.bincount(
            rows, factors * np.concatenate([[1.0], *parts])[sources], len(self.targets)
        )

    def gradient(self, theta: Array, slopes: Array) -> Array:
        """∂/∂θ of the values summed with these slopes, for the entries that are learned."""
        rows, sources, factors = self._links
        gradient, slopes = (
            np.zeros(len(theta)),
            np.bincount(sources, factors * slopes[rows], self._size),
        )
        for tabulation, form, entries, learned, span in self._parts:
            np.add.at(
                gradient, entries, tabulation.gradient(theta[entries], form, slopes[span], learned)
            )
        return gradient
