"""The part of a log-weight that only calling a function can give."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from energymodels.model.layout import Layout
from energymodels.numerics.arrays import Array, offsets
from energymodels.terms import Calls
from energymodels.units import Group

__all__ = ["Functions"]

# The unit-level graph has every pair of a clique up to this size.
_WIDEST_COMPLETE = 64


class Functions:
    """Runs of calls, whose log-weight is −Σᵢ coefficients[multipliers][i] · (run i's energy).

    Each run reads the model's features, and takes `coefficients[operands]` as its θ. Those are
    copies of parameters, and are the one part of the coefficients that β does not multiply.
    """

    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._runs: list[Calls] = []
        self._entries, self._learned = [np.zeros(0, np.intp)], [np.zeros(0, bool)]
        self._n_operands = 0

    def __iter__(self) -> Iterator[Calls]:
        return iter(self._runs)

    def __len__(self) -> int:
        return len(self._runs)

    def add(self, calls: Calls, groups: Sequence[Group], entries: Array, learned: Array) -> None:
        """Take in a term's calls, given where its parameters lie in θ and which are learned."""
        starts = offsets([group.size * group.width for group in groups])
        firsts = [self._layout.features[group.name].start for group in groups]
        shifts = np.append(firsts - starts[:-1], 0)  # The last is for an index of −1.
        features = calls.features + shifts[starts[:-1].searchsorted(calls.features, "right") - 1]
        # A term's runs share one copy of its parameters.
        if not (self._runs and np.array_equal(entries, self._entries[-1])):
            self._entries.append(entries)
            self._learned.append(learned)
            self._n_operands += len(entries)
        operands = np.where(calls.entries < 0, -1, calls.entries + self._n_operands - len(entries))
        self._runs.append(replace(calls, features=features, entries=operands))

    def place_at(self, start: int, one: int) -> Array:
        """Number the coefficients from `start`, and return the entry of θ that each one copies."""
        self.multipliers = slice(start, start + len(self))
        self.operands = slice(start + len(self), start + len(self) + self._n_operands)
        return np.concatenate([np.full(len(self), one), *self._entries])

    @functools.cached_property
    def learned(self) -> Array:
        """Whether each operand is learned."""
        return np.concatenate(self._learned)

    @functools.cached_property
    def incidences(self) -> list[Any]:
        """For each run, which units each clique reads, as a sparse matrix."""
        return [calls.incidence(self._layout.unit_of) for calls in self]

    @functools.cached_property
    def units(self) -> Array:
        """Whether each unit is read by any call."""
        read = np.zeros(self._layout.n_units, bool)
        for incidence in self.incidences:
            read[incidence.indices] = True
        return read

    @functools.cached_property
    def cliques(self) -> list[Array]:
        """The distinct units of each clique, as arrays of shape (cliques, k)."""
        found = []
        for incidence in self.incidences:
            sizes = np.diff(incidence.indptr)
            for size in np.unique(sizes[sizes > 0]):
                found.append(
                    incidence.indices[incidence.indptr[:-1][sizes == size, None] + np.arange(size)]
                )
        return found

    def edges(self) -> Iterator[tuple[Array, Array]]:
        """Pairs of units that share a clique: all of them, or a ring through a wide clique."""
        for incidence in self.incidences:
            narrow = incidence[np.diff(incidence.indptr) <= _WIDEST_COMPLETE]
            yield (narrow.T @ narrow).nonzero()
        for units in self.cliques:
            if units.shape[1] > _WIDEST_COMPLETE:
                yield units.ravel(), np.roll(units, 1, axis=1).ravel()

    def log_weights(self, features: Array, coefficients: Array) -> Array:
        """For rows of features: the finite part of the log-weight, and then the violations."""
        total = np.zeros((2, len(features)))
        for calls, multiplier in zip(self, coefficients[self.multipliers], strict=True):
            total += calls.totals(features, coefficients[self.operands]) * [[-multiplier], [1]]
        return total

    def gradient(self, features: Array, operands: Array, row_weights: Array) -> Array:
        """∂/∂operands of −E, summed over rows with these weights, for those that are learned."""
        weights = -row_weights[:, None]
        parts = (calls.gradient(features, operands, weights, self.learned) for calls in self)
        return sum(parts, np.zeros(len(operands)))
