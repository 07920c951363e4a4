"""The batches of a run. Each follows from the seed and its number alone."""

from typing import Any

import numpy as np

from energymodels.engine.backend import Minibatch
from energymodels.learning.problem import Problem
from energymodels.model.data import Rows
from energymodels.numerics.arrays import Array
from energymodels.numerics.checks import as_floats

__all__ = ["Feed", "Subset", "as_weights", "count_batches"]

# Data with more values than this is read in runs of rows with about that many, for a disk's sake.
_MOST_SCATTERED, _RUN_VALUES = 2**30, 2**16
# The rows of this many runs are shuffled together.
_RUNS_MIXED = 1024


class Subset(Rows):
    """Some of the rows of another `Rows`, which are not copied."""

    def __init__(self, whole: Rows, chosen: Array) -> None:
        vars(self).update(vars(whole))
        self.whole, self.chosen, self.n_rows = whole, chosen, len(chosen)

    def take(self, rows: Array | slice, rng: np.random.Generator | None = None) -> dict[str, Array]:
        return self.whole.take(self.chosen[rows], rng)

    def conditions(self, rows: Array | slice) -> dict[str, Array]:
        return self.whole.conditions(self.chosen[rows])


class Feed:
    """Shuffled epochs. Weighted rows come up in proportion, unless one batch holds them all."""

    def __init__(self, problem: Problem, seed: int) -> None:
        self._rows, self._weights, self._seed = problem.rows, problem.weights, seed
        self._size, self.n_batches = problem.batch_size, count_batches(problem)
        self._shares = np.full(self._size, 1 / self._size)
        if self.n_batches == 1 and problem.weights is not None:
            self._shares = problem.weights / problem.weights.sum()
        self._epoch, self._order = -1, np.arange(self._size)

    def batches(self, first: int, count: int, rng: np.random.Generator) -> Minibatch:
        """`count` batches from number `first` on, end to end. `rng` draws probabilities as bits."""
        parts, last = [], first + count
        for epoch in range(first // self.n_batches, (last - 1) // self.n_batches + 1):
            if epoch != self._epoch and self.n_batches > 1:
                self._epoch = epoch
                self._order = self._shuffle(np.random.default_rng([self._seed, epoch]))
            begin, end = (max(at - epoch * self.n_batches, 0) * self._size for at in (first, last))
            parts.append(self._order[begin:end])
        chosen = np.concatenate(parts)
        return Minibatch(self._rows.take(chosen, rng), self._shares, chosen)

    def _shuffle(self, rng: np.random.Generator) -> Array:
        n_rows = self._rows.n_rows
        order = np.arange(n_rows, dtype=np.min_scalar_type(-n_rows))
        if self._weights is not None:
            totals = self._weights.cumsum()
            order = totals.searchsorted((order + (1 - rng.random())) / n_rows * totals[-1])
        width = sum(group.size for group in self._rows.groups)
        if n_rows * width <= _MOST_SCATTERED:
            rng.shuffle(order)
        else:
            length = max(_RUN_VALUES // width, 1)
            rng.shuffle(order[: n_rows - n_rows % length].reshape(-1, length))
            for first in range(0, n_rows, length * _RUNS_MIXED):
                rng.shuffle(order[first : first + length * _RUNS_MIXED])
        # A short last batch is filled from the start of the shuffle, so that all weigh the same.
        return np.append(order, order[: -n_rows % self._size])


def count_batches(problem: Problem) -> int:
    """The updates in an epoch."""
    return -(-problem.rows.n_rows // problem.batch_size)


def as_weights(weights: Any, n_rows: int) -> Array:
    array = as_floats("weights", weights).astype(np.float64, copy=False)
    if array.shape != (n_rows,):
        raise ValueError(f"weights has shape {array.shape}; expected ({n_rows},), one for each row")
    if (wrong := ~((array >= 0) & (array < 1e100))).any():
        raise ValueError(
            f"weights holds {array[wrong][0]:g} at row {np.argmax(wrong)}; "
            "expected finite numbers of at least 0"
        )
    if not array.any():
        raise ValueError("weights are all 0; expected at least one row that counts")
    return array
