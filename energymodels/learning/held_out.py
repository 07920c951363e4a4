"""Rows that training does not see, by which its choices are judged."""

import math
from typing import NamedTuple

import numpy as np

from energymodels.learning.feed import Subset
from energymodels.learning.problem import Problem
from energymodels.model.data import Rows
from energymodels.numerics.arrays import Array

__all__ = ["HeldOut", "hold_out"]

# The share of the rows that is held out, and the most that are scored.
_SHARE, _MOST_ROWS = 0.2, 2000


class HeldOut(NamedTuple):
    rows: Rows
    weights: Array | None = None

    @classmethod
    def sample_of(cls, rows: Rows, rng: np.random.Generator) -> "HeldOut":
        if rows.n_rows <= _MOST_ROWS:
            return cls(rows)
        return cls(Subset(rows, np.sort(rng.choice(rows.n_rows, _MOST_ROWS, replace=False))))


def hold_out(problem: Problem, rng: np.random.Generator) -> tuple[Problem, HeldOut] | None:
    """A split of the rows, if neither side is empty. A weight above 1 is a count, and is split."""
    rows, weights = problem.rows, problem.weights
    n_held = min(math.ceil(_SHARE * rows.n_rows), _MOST_ROWS)
    is_held = np.zeros(rows.n_rows, bool)
    is_held[rng.choice(rows.n_rows, n_held, replace=False)] = True
    held, kept = is_held, ~is_held
    if weights is not None:
        copies = np.clip(weights - 1, 0, 1e15).astype(np.int64)
        copies *= is_held | (rows.n_rows * _SHARE <= _MOST_ROWS)
        held = is_held * (weights - copies) + rng.binomial(copies, _SHARE)
        kept = weights - held
    if not (held.any() and kept.any()):
        return None

    def part(shares: Array) -> HeldOut:
        chosen = np.flatnonzero(shares).astype(np.min_scalar_type(-rows.n_rows))
        return HeldOut(Subset(rows, chosen), None if weights is None else shares[chosen])

    rest = part(kept)
    size = min(problem.batch_size, rest.rows.n_rows)
    return problem._replace(rows=rest.rows, weights=rest.weights, batch_size=size), part(held)
