"""Choosing run length and penalties on held-out rows."""

import math
from collections.abc import Generator
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from energymodels.learning.feed import Subset
from energymodels.learning.problem import Problem
from energymodels.model.data import Rows
from energymodels.numerics.arrays import Array

__all__ = ["HeldOut", "Round", "Rounds", "hold_out"]

# The share of the rows that is held out, and the most that are scored.
_HELD_SHARE, _MOST_HELD = 0.2, 2000


class Round(NamedTuple):
    """A run of updates along the whole schedule."""

    n_updates: int
    weight_decay: float
    l1: float
    # The model that it starts from: the untrained one, or that of an earlier round.
    origin: Literal["start", "best", "last"] = "start"
    # A trial leaves out the held-out rows, and is scored on them.
    is_trial: bool = False
    rate: float = 1.0


# Yields rounds, and is sent each one's score. It returns the origin of the model to keep.
Rounds: TypeAlias = Generator[Round, float, Literal["best", "last"]]


class HeldOut(NamedTuple):
    rows: Rows
    weights: Array | None = None

    def at_most(self, count: int, rng: np.random.Generator) -> "HeldOut":
        if self.rows.n_rows <= count:
            return self
        chosen = np.sort(rng.choice(self.rows.n_rows, count, replace=False))
        return HeldOut(
            Subset(self.rows, chosen), None if self.weights is None else self.weights[chosen]
        )


def hold_out(problem: Problem, rng: np.random.Generator) -> tuple[Problem, HeldOut]:
    """A split of the rows. A weight above 1 is a count of observations, which are split too."""
    rows, weights = problem.rows, problem.weights
    n_held = min(math.ceil(_HELD_SHARE * rows.n_rows), _MOST_HELD)
    is_held = np.zeros(rows.n_rows, bool)
    is_held[rng.choice(rows.n_rows, n_held, replace=False)] = True
    held, kept = is_held, ~is_held
    if weights is not None:
        others = np.clip(weights - 1, 0, 1e15).astype(np.int64)
        held = is_held * (weights - others) + rng.binomial(others, n_held / rows.n_rows)
        kept = weights - held

    def part(shares: Array) -> HeldOut:
        chosen = np.flatnonzero(shares)
        return HeldOut(Subset(rows, chosen), None if weights is None else shares[chosen])

    rest = part(kept)
    size = min(problem.batch_size, rest.rows.n_rows)
    return problem._replace(rows=rest.rows, weights=rest.weights, batch_size=size), part(held)


def one_round(n_updates: int, weight_decay: float, l1: float) -> Rounds:
    yield Round(n_updates, weight_decay, l1)
    return "last"
