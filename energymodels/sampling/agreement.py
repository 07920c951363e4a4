"""Running chains until they agree."""

import math
from dataclasses import dataclass

import numpy as np

from energymodels.model.layout import Layout
from energymodels.numerics.arrays import Array
from energymodels.sampling.budget import Budget
from energymodels.sampling.diagnostics import r_hat_of_means, ranges
from energymodels.sampling.walk import Walk

__all__ = ["run_to_agreement"]

_R_HAT = 1.1
# One stuck chain among many barely moves R̂. It has strayed if, in both halves of a round, one of
# its probabilities is this far from the common one.
_STRAYING = 0.3
_ROUND_TRIPS = 2
_FIRST_SWEEPS = 32


@dataclass(frozen=True)
class _Round:
    complaint: str
    # How many times longer a round must be for R̂ to pass, if the chains are only slow.
    shortfall: float


def run_to_agreement(walk: Walk, is_free: Array, budget: Budget, patience: float) -> str:
    """Run rounds that double in length, and return what is still wrong, if anything.

    `is_free` is (row, feature), and chain i is for row i modulo their number. Rounds grow past
    `patience` sweeps only while they are on course to agree within half of the budget.
    """
    n_sweeps = _FIRST_SWEEPS
    latest = _run_round(walk, is_free, n_sweeps, budget)  # This one only forgets the start.
    while True:
        walk.retune()
        n_sweeps *= 2
        earlier, latest = latest, _run_round(walk, is_free, n_sweeps, budget)
        next_round = 4 * n_sweeps * walk.cycles
        is_on_course = (
            latest.shortfall < 0.8 * earlier.shortfall
            and next_round * max(latest.shortfall, 2) < budget.left
        )
        if not latest.complaint:
            return ""
        if next_round > budget.left or (2 * n_sweeps > patience and not is_on_course):
            return f"{walk.name} chains disagree after {4 * n_sweeps:,} sweeps: {latest.complaint}"


def _run_round(walk: Walk, is_free: Array, n_sweeps: int, budget: Budget) -> _Round:
    layout, trips = walk.chains.plan.layout, walk.round_trips
    halves = np.array([walk.mean_features(n_sweeps) for _ in range(2)])
    halves = halves.reshape(2, halves.shape[1] // len(is_free), *is_free.shape)
    budget.spend(2 * n_sweeps * walk.cycles)
    r_hats = np.where(is_free, r_hat_of_means(layout, np.concatenate(halves)), 1)
    worst = float(r_hats.max(initial=1))
    shortfall = (worst**2 - 1) / (_R_HAT**2 - 1) if math.isfinite(worst) else math.inf
    common = halves.mean(axis=(0, 1))
    first, second = (halves - common) / ranges(layout, common)
    straying = (np.minimum(abs(first), abs(second)) * (first * second > 0)).max(axis=0)
    walk.is_apart = ((r_hats > _R_HAT) | (straying > _STRAYING)).any(axis=1)
    if not worst <= _R_HAT:  # NaN too.
        return _Round(f"R-hat is {worst:.3g} for {_worst_unit(layout, r_hats)}", shortfall)
    if straying.max(initial=0) > _STRAYING:
        return _Round(
            f"one stays apart from the rest at {_worst_unit(layout, straying)}", shortfall
        )
    if trips is not None and np.mean(np.asarray(walk.round_trips) - trips) < _ROUND_TRIPS:
        return _Round("replicas seldom cross the ladder", shortfall)
    return _Round("", shortfall)


def _worst_unit(layout: Layout, badness: Array) -> str:
    return layout.name_units([layout.unit_of[np.argmax(badness.max(axis=0))]])
