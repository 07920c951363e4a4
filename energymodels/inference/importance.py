"""Annealed importance sampling (AIS): log Z from chains that walk from a reference to the model."""

import itertools
from dataclasses import dataclass, replace

import numpy as np

from energymodels.inference.estimate import Estimate
from energymodels.model.target import Target
from energymodels.numerics.arrays import Array, slices
from energymodels.numerics.checks import as_count, as_number
from energymodels.sampling.automatic import equilibrate
from energymodels.sampling.budget import BUDGET, Budget, ConvergenceError
from energymodels.sampling.path import Path, evenly
from energymodels.sampling.start import new_chains

__all__ = ["Annealing", "Runs", "effective_count", "relative_weights"]

_FIRST_STEPS = 256
_CHECKPOINTS = 32
# Chains that run at once hold about this many features.
_BATCH_FEATURES = 2**22
# While the weights are more uneven than this, longer runs gain more than further ones.
_GOOD_SHARE = 0.5
# A standard error is trusted once the weights are worth this many equal ones, or that share.
_FEWEST_EFFECTIVE = 40
_MOST_CHAINS = 2**17
# The part of the budget that may go into finding draws for reverse runs to start from.
_STARTS_SHARE = 0.25


@dataclass(frozen=True)
class Annealing:
    """AIS with `n_chains` for each row of a target.

    With no `n_steps`, runs lengthen until their weights are even and a reverse run agrees with
    them, and then repeat until the standard error is within `tolerance` or the `budget` is spent.
    """

    n_steps: int | None
    n_chains: int
    tolerance: float
    budget: float = BUDGET

    def __post_init__(self) -> None:
        if self.n_steps is not None:
            as_count("n_steps", self.n_steps)
        as_count("n_chains", self.n_chains, 2)
        as_number("tolerance", self.tolerance, positive=True)
        Budget(self.budget)

    def log_z(self, target: Target, rng: np.random.Generator) -> Estimate:
        """An estimate with a value for each row. Each batch of rows has the whole budget."""
        values, errors = np.full((2, len(target.known)), np.nan)
        at_once = _BATCH_FEATURES // (self.n_chains * max(target.known.shape[1], 1))
        for rows in slices(len(values), at_once):
            runs = Runs(replace(target, known=target.known[rows]), self, rng)
            n_steps, complaint = self.n_steps, ""
            if n_steps:
                runs.survey(min(n_steps // 20, _FIRST_STEPS))
                log_weights = runs.forward(n_steps)
            else:
                n_steps, log_weights, complaint = self._settle(runs)
            values[rows], errors[rows] = _log_mean(log_weights)
            method = f"AIS with {log_weights.shape[1]:,} chains of {n_steps:,} steps"
            estimate = Estimate(values, errors, False, "nats", method)
            if complaint:
                raise ConvergenceError(
                    f"{method} did not settle: {complaint}; {runs.budget.advice}", estimate
                )
        return estimate

    def _settle(self, runs: "Runs") -> tuple[int, Array, str]:
        n_steps, budget = _FIRST_STEPS, runs.budget
        runs.find_starts()
        runs.survey(n_steps)
        while True:
            # A run four times as long must leave room for its check and a few repeats.
            is_last = 4 * n_steps * runs.chains.cycles * 4 > budget.left
            trial = runs.forward(n_steps)
            if is_last or effective_count(trial).mean() >= _GOOD_SHARE * self.n_chains:
                backward = runs.backward(n_steps)
                if is_last or runs.gap(trial, backward) < 3:
                    # A trial that was picked for looking good is not kept.
                    first = trial if is_last else runs.forward(n_steps)
                    log_weights = self._repeat(runs, n_steps, first)
                    complaint = self._complaint(runs, log_weights, backward)
                    if is_last or not complaint:
                        return n_steps, log_weights, complaint
            n_steps *= 1 if 4 * n_steps * runs.chains.cycles > budget.left else 4

    def _repeat(self, runs: "Runs", n_steps: int, log_weights: Array) -> Array:
        while np.sqrt(np.mean(_log_mean(log_weights)[1] ** 2)) > self.tolerance:
            is_affordable = n_steps * runs.chains.cycles <= runs.budget.left
            if not is_affordable or log_weights.shape[1] > _MOST_CHAINS:
                break
            log_weights = np.hstack([log_weights, runs.forward(n_steps)])
        return log_weights

    def _complaint(self, runs: "Runs", log_weights: Array, backward: Array) -> str:
        effective = effective_count(log_weights).mean()
        if effective < min(_FEWEST_EFFECTIVE, 0.6 * _GOOD_SHARE * self.n_chains):
            return f"its weights are worth only {effective:.1f} equal ones"
        if (gap := runs.gap(log_weights, backward)) > 4:
            return f"a reverse run differs by {gap:.1f} standard errors"
        return ""


class Runs:
    """Runs along one path. Log-weights are (row, chain), and their mean weight estimates Z."""

    def __init__(self, target: Target, settings: Annealing, rng: np.random.Generator) -> None:
        self._rng, self._shape = rng, (len(target.known), settings.n_chains)
        self._path = Path.to(target, rng, min((settings.n_steps or 4000) // 20 + 10, 200))
        known = target.known
        known = known if len(known) == 1 else np.repeat(known, settings.n_chains, axis=0)
        self.chains = new_chains(replace(target, known=known), int(np.prod(self._shape)), rng)
        self.budget, self._is_free = Budget(settings.budget), np.isnan(known)
        self._actions = self.chains.actions("gibbs")
        # Where reverse runs start, as (row, draw, feature).
        self._starts, self._starts_agree = np.zeros((0, 0, 0)), False
        self._progress, self._lengths = np.linspace(0, 1, 2), np.ones(1)

    def find_starts(self) -> None:
        """Draws from the model that owe nothing to annealing, which can miss a whole mode."""
        n_rows, share = self._shape[0], Budget(_STARTS_SHARE * self.budget.seconds)
        walk, complaint = equilibrate(self._path.target, n_rows, self._rng, share)
        self.budget.spend(share.total - share.left)
        draws, self._starts_agree = walk.chains.read(), not complaint
        self._starts = draws.reshape(len(draws) // n_rows, n_rows, draws.shape[1]).swapaxes(0, 1)

    def survey(self, n_steps: int) -> None:
        """Find where on the path the weights vary most, so that later runs slow down there."""
        if n_steps < 2 * _CHECKPOINTS:
            return
        progress = np.linspace(0, 1, n_steps + 1)[:-1]
        points = self._path.points(progress)
        marks = np.linspace(0, n_steps - 1, _CHECKPOINTS + 1).astype(int)
        self._begin()
        lengths, before = [], self.chains.scores()
        for low, high in itertools.pairwise(marks):
            self._walk(points[low + 1 : high + 1])
            # Changes count, not values: a frozen chain gains nothing from more steps.
            after, (rise, stiffening) = self.chains.scores(), points[high] - points[low]
            change = rise * (after[0] - before[0]) - stiffening * (after[1] - before[1])
            lengths.append(np.sqrt(change.reshape(self._shape).var(axis=1).mean()))
            before = after
        self._progress, self._lengths = np.append(progress[marks[:-1]], 1), np.array(lengths)

    def forward(self, n_steps: int) -> Array:
        points = self._points(n_steps)
        self._begin()
        self._walk(points[1:])
        gain, n_forbidden, log_weights = self.chains.scores()
        log_weights = log_weights + (1 - float(points[-1, 0])) * gain
        log_weights = np.where(n_forbidden > 0.5, -np.inf, log_weights).reshape(self._shape)
        return np.asarray(log_weights + self._path.log_normaliser()[:, None])

    def backward(self, n_steps: int) -> Array:
        """Walk back from the starts, and return the log-weights of those paths going forward."""
        points, copies = self._points(n_steps), np.arange(self._shape[1]) % self._starts.shape[1]
        self.chains.write(np.concatenate(self._starts[:, copies]))
        self.chains.leave_path()
        self.chains.sweep(self._actions, n_steps // 16)  # Lets copies of one parent part ways.
        self.chains.enter_path(self._path.reference, points[-1])
        self._path.track(self.chains, self._is_free)
        last_step = (1 - float(points[-1, 0])) * self.chains.scores()[0]
        self._walk(points[::-1])
        total = (last_step - self.chains.scores()[2]).reshape(self._shape)
        return np.asarray(total + self._path.log_normaliser()[:, None])

    def gap(self, forward: Array, backward: Array) -> float:
        """How far apart two means of the log-weight are, in standard errors.

        Reverse paths are distributed as forward ones reweighted (Crooks' relation). If their
        log-weights are higher, the forward runs have missed the paths that matter.
        """
        weights, effective = relative_weights(forward), effective_count(forward)
        if not effective.all():
            return np.inf
        values = np.where(weights > 0, forward, 0)
        mean = np.average(values, axis=1, weights=weights)
        # If the two agree they have one spread. The reverse run's own would hide a missed mode.
        spread = np.average((values - mean[:, None]) ** 2, axis=1, weights=weights)
        n_reversed = min(self._starts.shape[1], self._shape[1])
        variance = spread * (1 / effective + 1 / n_reversed) + (1e-6 * mean) ** 2 + 1e-6
        if self._starts_agree:
            return float(abs((backward.mean(axis=1) - mean).sum()) / np.sqrt(variance.sum()))
        # Some starts may be stuck in a mode of no weight, so only an excess is evidence.
        excess = np.maximum(backward, (mean - np.sqrt(spread))[:, None]).mean(axis=1) - mean
        return float((excess - 0.1 * np.sqrt(spread)).sum() / np.sqrt(variance.sum()))

    def _points(self, n_steps: int) -> Array:
        """Every point but the model itself, whose penalty is infinite."""
        progress = evenly(self._progress, self._lengths, n_steps + 1)[:-1]
        return self._path.points(np.minimum(progress, 1 - 2.0**-23))

    def _begin(self) -> None:
        self.chains.enter_path(self._path.reference)
        self.chains.sweep(self._actions, 1)
        self._path.track(self.chains, self._is_free)

    def _walk(self, points: Array) -> None:
        self.chains.sweep(self._actions, len(points), schedule=np.ascontiguousarray(points))
        self.budget.spend(len(points) * self.chains.cycles)


def relative_weights(log_weights: Array) -> Array:
    """Each row's weights over their largest; all 0 if no chain found an allowed state."""
    top = log_weights.max(axis=1, keepdims=True)
    return np.asarray(np.exp(log_weights - np.where(np.isfinite(top), top, 0)))


def effective_count(log_weights: Array) -> Array:
    weights = relative_weights(log_weights)
    return np.asarray(weights.sum(axis=1) ** 2 / np.maximum((weights**2).sum(axis=1), 1))


def _log_mean(log_weights: Array) -> tuple[Array, Array]:
    """The log of each row's mean weight, and its standard error by the delta method."""
    weights, count = relative_weights(log_weights), log_weights.shape[1]
    mean = np.maximum(weights.mean(axis=1), 1 / count)
    top = log_weights.max(axis=1)
    # float32 weights put a floor under the error, however well the chains agree.
    stderr = np.hypot(weights.std(axis=1, ddof=1) / mean / np.sqrt(count), 1e-7 * (1 + np.abs(top)))
    return top + np.log(mean), stderr
