"""Fully coupled Gaussian units under one hidden categorical unit, where EM has a closed form.

E(x, k) = ½ xᵀΛx − μₖᵀΛx + ½ μₖᵀΛμₖ − log πₖ: a mixture of normals that share the precision Λ.
"""

import math
from typing import NamedTuple

import numpy as np

import energymodels as em
from energymodels_sklearn.shared import Array

__all__ = ["Mixture", "learn_mixture"]

_MOST_STATES, _FEWEST_ROWS = 32, 5
# Rows are solved in blocks of about this many numbers.
_BLOCK = 2**20
# EM ends when the guesses and the states' shares have less than this left to move.
_TOLERANCE = 0.03
# The rows of the trial, and the share of the squared error that each of its iterations must save.
_TRIAL_ROWS, _LEAST_GAIN = 3000, 0.005
# What may be added to the variances, which are near 1.
_RIDGES = np.geomspace(1e-7, 10, 33)[:, None]


class _Gaps:
    """Rows with 0 in their gaps, and blocks of rows that have equally many, with their columns."""

    def __init__(self, x: Array) -> None:
        missing = np.isnan(x)
        self.known, counts = np.where(missing, 0, x), missing.sum(axis=1)
        self.n_missing = int(counts.sum())
        self.blocks: list[tuple[Array, Array]] = []
        for count in np.unique(counts[counts > 0]).tolist():
            rows = np.flatnonzero(counts == count)
            step = max(_BLOCK // (count * max(count, _MOST_STATES)), 1)
            for block in np.split(rows, range(step, len(rows), step)):
                self.blocks.append((block, np.nonzero(missing[block])[1].reshape(-1, count)))


class _Expectations(NamedTuple):
    filled: Array
    # Sums over the rows: of each state's chance, of x in each state, and of xxᵀ.
    counts: Array
    sums: Array
    squares: Array


class Mixture(NamedTuple):
    log_shares: Array
    means: Array
    precision: Array

    def model(self) -> em.Model:
        """The same distribution over the groups "x" and, if there are several states, "h"."""
        diagonal, pulls = self.precision.diagonal(), self.means @ self.precision
        x = em.Gaussian("x", len(diagonal), scale=diagonal**-0.5, bias=pulls[0])
        model = em.Model(x, em.Coupling(x, x, np.diag(diagonal) - self.precision))
        if len(pulls) == 1:
            return model
        bias = self.log_shares - 0.5 * (pulls * self.means).sum(axis=1)
        h = em.Categorical("h", hidden=True, bias=bias, states=len(bias))
        return model + em.Coupling(x, h, (pulls - pulls[0]).T[:, None])

    def complete(self, x: Array) -> Array:
        """Each missing value's mean, given the rest of its row."""
        return _expect(self, _Gaps(x)).filled


def learn_mixture(
    x: Array, n_states: int | None, max_iter: int, rng: np.random.Generator
) -> tuple[Mixture, int]:
    """The mixture and its iterations. With no `n_states`, several must beat one in a trial."""
    gaps, size = _Gaps(x), x.shape[1]
    start = Mixture(np.zeros(1), np.zeros((1, size)), np.eye(size))
    single, found, n_iter = _iterate(start, gaps, max_iter)
    count = min(n_states or min(round(math.sqrt(len(x)) / 3), _MOST_STATES), len(x))
    if count < 2:
        return single, n_iter
    if n_states:
        start = _maximise(_clustered(found, count, rng), gaps)
        mixed, _, n_more = _iterate(start, gaps, max_iter)
        return mixed, n_iter + n_more
    tried, n_more = _trial(single, x, count, max_iter, rng)
    return single if tried is None else _maximise(_expect(tried, gaps), gaps), n_iter + n_more


def _iterate(mixture: Mixture, gaps: _Gaps, max_iter: int) -> tuple[Mixture, _Expectations, int]:
    found, n_iter, change, last = _expect(mixture, gaps), 0, math.inf, math.inf
    # Changes shrink geometrically, so those still to come add up to change²/(last − change).
    while n_iter < max_iter and (n_iter < 3 or change**2 > _TOLERANCE * max(last - change, 1e-4)):
        mixture, before, last = _maximise(found, gaps), found, change
        found, n_iter = _expect(mixture, gaps), n_iter + 1
        moves = np.square(found.filled - before.filled).sum() / max(gaps.n_missing, 1)
        change = math.sqrt(moves) + np.abs(found.counts - before.counts).sum() / len(found.filled)
    return mixture, found, n_iter


def _trial(
    single: Mixture, x: Array, count: int, max_iter: int, rng: np.random.Generator
) -> tuple[Mixture | None, int]:
    """Hide a cell in some rows, and iterate `count` states while they restore those better."""
    x = x[rng.permutation(len(x))[:_TRIAL_ROWS]]
    cells = np.arange(len(x)), np.where(np.isnan(x), -1, rng.random(x.shape)).argmax(axis=1)
    truth, x[cells] = x[cells], np.nan
    gaps = _Gaps(x)
    found = _iterate(single, gaps, 1)[1]
    plain = np.nan_to_num(found.filled[cells] - truth) ** 2
    found, best, lowest, n_iter = _clustered(found, count, rng), None, plain, 0
    while n_iter < max_iter:
        mixed, n_iter = _maximise(found, gaps), n_iter + 1
        found = _expect(mixed, gaps)
        errors = np.nan_to_num(found.filled[cells] - truth) ** 2
        if best and errors.sum() > lowest.sum() * (1 - _LEAST_GAIN):
            break
        best, lowest = mixed, errors
    gains = plain - lowest
    return best if gains.mean() > gains.std() / math.sqrt(len(gains)) else None, n_iter


def _expect(mixture: Mixture, gaps: _Gaps) -> _Expectations:
    known, precision, size = gaps.known, mixture.precision, len(mixture.precision)
    pulls, filled = precision @ mixture.means.T, known.copy()
    fields = known @ precision
    logits = known @ pulls + (mixture.log_shares - 0.5 * (pulls.T * mixture.means).sum(axis=1))
    sums, spread = np.zeros(pulls.size), np.zeros(size * size)
    for rows, columns in gaps.blocks:
        cells = columns[:, :, None] * size + columns[:, None, :]
        covariance = np.linalg.inv(precision.take(cells))
        # For each row, gap and state: the field on the gap, and its mean.
        pull = pulls[columns] - fields[rows[:, None], columns][..., None]
        means = covariance @ pull
        logits[rows] += 0.5 * np.einsum("ngk,ngk->nk", pull, means)
        weighted = means * _softmax(logits[rows])[:, None]
        filled[rows[:, None], columns] = mean = weighted.sum(axis=2)
        covariance += weighted @ means.swapaxes(1, 2) - mean[:, :, None] * mean[:, None, :]
        spread += np.bincount(cells.ravel(), covariance.ravel(), size * size)
        places = columns[..., None] * pulls.shape[1] + np.arange(pulls.shape[1])
        sums += np.bincount(places.ravel(), weighted.ravel(), pulls.size)
    chances = _softmax(logits)
    return _Expectations(
        filled,
        chances.sum(axis=0),
        chances.T @ known + sums.reshape(pulls.shape).T,
        filled.T @ filled + spread.reshape(size, size),
    )


def _maximise(found: _Expectations, gaps: _Gaps) -> Mixture:
    n_rows, counts = len(found.filled), found.counts + 1e-9
    means = found.sums / counts[:, None]
    variances, axes = np.linalg.eigh((found.squares - means.T @ found.sums) / n_rows)
    # The ridge is the one with the best leave-one-out likelihood, at the rows' mean leverage.
    n_spare = max(n_rows - len(counts), 1)
    widened = variances.clip(0) + _RIDGES
    leverage = ((1 - _RIDGES / widened).sum(axis=1) / n_spare).clip(max=1 - 1e-9)
    losses = np.log(widened).sum(axis=1) + n_spare * leverage / (1 - leverage)
    # The gaps' own variances already hold their share of the last ridge.
    ridge = _RIDGES[losses.argmin()] * (1 - gaps.n_missing / gaps.known.size)
    precision = axes / (variances.clip(0) + ridge) @ axes.T
    return Mixture(np.log(counts / n_rows), means, (precision + precision.T) / 2)


def _clustered(found: _Expectations, count: int, rng: np.random.Generator) -> _Expectations:
    """The expectations with each row in the state that a few steps of k-means give it."""
    x = found.filled
    centres = x[rng.choice(len(x), count, replace=False)]
    for _ in range(5):
        nearest = (x @ centres.T - 0.5 * (centres**2).sum(axis=1)).argmax(axis=1)
        members = np.eye(len(centres))[nearest]
        counts, sums = members.sum(axis=0), members.T @ x
        # A state for a few outliers would only memorise them.
        centres = (sums / counts.clip(1)[:, None])[counts >= min(_FEWEST_ROWS, counts.max())]
    return found._replace(counts=counts, sums=sums)


def _softmax(logits: Array) -> Array:
    # The floor keeps out subnormal numbers, which are slow.
    weights = np.exp(np.maximum(logits - logits.max(axis=1, keepdims=True), -200))
    return np.asarray(weights / weights.sum(axis=1, keepdims=True))
