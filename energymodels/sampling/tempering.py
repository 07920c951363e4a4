"""Parallel tempering that tunes its own ladder."""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from energymodels.engine._ladder_kernels import Rungs
from energymodels.engine.chains import NO_OUTPUTS, Chains, Outputs
from energymodels.engine.ladders import LadderSweeps
from energymodels.engine.plan import Tuning
from energymodels.model.target import Target
from energymodels.numerics.arrays import Array, round_up
from energymodels.numerics.checks import as_count
from energymodels.sampling.job import Job
from energymodels.sampling.path import Path, evenly
from energymodels.sampling.samples import Samples
from energymodels.sampling.start import new_chains, start_chains
from energymodels.sampling.walk import Walk

__all__ = ["Ladders", "Tempering"]

_FIRST_RUNGS, _MOST_RUNGS = 16, 1024
# Round trips are most frequent for the work when about half the swaps fail.
_RUNGS_PER_REJECTION = 2.0
# A ladder that only loosens constraints reaches down this far, in summed rates of failed swaps.
_LOOSENING = 2.0


@dataclass(frozen=True)
class Tempering:
    """Non-reversible parallel tempering with Gibbs sweeps.

    Each chain is a ladder of replicas on the path from independent units to the model. After each
    sweep, neighbours a and b at t and t′ swap with probability min(1, exp((t′ − t)(Uₐ − U_b))),
    where U is −β·E less the reference's log-weight. During warmup the rungs move until all swaps
    fail equally often, and multiply if they are too few. `n_rungs` fixes their count, which is
    rounded up to a multiple of 32 where replicas run side by side.

    With `constraints_only`, every rung has the whole energy, and the ladder reaches just far enough
    for replicas to step through forbidden states. That connects such sets as "exactly k units on"
    far sooner, but crosses no barrier in the energy.
    """

    n_rungs: int | None = None
    tuning: Tuning | None = None
    constraints_only: bool = False
    # The draws alone are not a Markov chain; the whole ladder is.
    markov: ClassVar[bool] = False
    runs_on_devices: ClassVar[bool] = True

    def __post_init__(self) -> None:
        if self.n_rungs is not None:
            as_count("n_rungs", self.n_rungs, 2)

    def run(self, job: Job) -> Samples:
        start = start_chains(job.target, job.n_chains, job.rng, job.init).read()
        ladders = Ladders(job.target, start, job.rng, self)
        ladders.warm_up(job.warmup)
        return ladders.draws(job.n_draws, job.thin, job.keep_draws)


class Ladders(Walk):
    _replicas: Chains
    _rungs: Rungs
    _progress: Array

    def __init__(
        self, target: Target, start: Array, rng: np.random.Generator, settings: Tempering
    ) -> None:
        self._target, self._rng, self._settings = target, rng, settings
        self.name = "Tempering of constraints" if settings.constraints_only else "Tempering"
        self._path = replace(Path.to(target, rng), keeps_energy=settings.constraints_only)
        self.chains = new_chains(target, len(start), rng, settings.tuning, lanes=1)
        self.chains.write(start)
        self._build(
            np.linspace(0, 1, 2), np.ones(1), settings.n_rungs or _FIRST_RUNGS, start[:, None]
        )

    @property
    def n_rungs(self) -> int:
        return len(self._progress)

    @property
    def cycles(self) -> float:
        per_ladder = self._replicas.cycles / len(self._rungs.holders) + 60 * len(self._progress)
        return self.chains.n_chains * per_ladder

    @property
    def round_trips(self) -> Array:
        """How often a replica has gone from the reference to the model and back, in each ladder."""
        return self._rungs.round_trips[: self.chains.n_chains].copy()

    def advance(self, n_sweeps: int, outputs: Outputs = NO_OUTPUTS) -> None:
        self._path.track(self._replicas, self._is_free)  # Afresh, so that rounding cannot build up.
        LadderSweeps(
            self._replicas, self.chains, self._rungs, self._actions, n_sweeps, outputs, self.cycles
        ).run()

    def warm_up(self, n_sweeps: int) -> None:
        """Retune after rounds that double in length; the last half runs on the final ladder."""
        rounds = [n_sweeps >> halvings for halvings in range(n_sweeps.bit_length(), 1, -1)]
        rounds = [length for length in rounds if length >= 4]
        for length in rounds:
            self.advance(length)
            self.retune()
        self.advance(n_sweeps - sum(rounds))

    def retune(self) -> None:
        rungs, n_rungs = self._rungs, len(self._progress)
        rejections = rungs.rejections[:, :-1].sum(axis=0) / max(rungs.turns.sum() / 2, 1)
        if self._settings.constraints_only:
            kept = max(int((rejections[::-1].cumsum() <= _LOOSENING).sum()), 1)
            self._progress, rejections = self._progress[-kept - 1 :], rejections[-kept:]
        wanted = min(int(_RUNGS_PER_REJECTION * rejections.sum()) + 2, _MOST_RUNGS)
        if self._settings.n_rungs is None and wanted > 1.2 * n_rungs:
            states = self._replicas.read().reshape(*rungs.holders.shape, -1)
            by_rung = np.take_along_axis(states, rungs.holders[..., None], axis=1)
            self._build(self._progress, rejections, wanted, by_rung)
        else:
            self._progress = evenly(self._progress, rejections, n_rungs)
            rungs.points[...] = self._path.points(self._progress)
            rungs.rejections[...] = rungs.turns[...] = 0

    def _build(self, progress: Array, lengths: Array, n_rungs: int, states: Array) -> None:
        """New ladders, whose replicas take the states (ladder, rung, feature) just above them."""
        n_ladders, plan, known = len(states), self.chains.plan, self._target.known
        lanes = plan.lanes_for(2 * n_rungs, long=False)  # Threads share out whole ladders.
        n_rungs = round_up(n_rungs, lanes)
        self._progress = evenly(progress, lengths, n_rungs)
        above = np.minimum(np.searchsorted(progress, self._progress), states.shape[1] - 1)
        known = np.repeat(known, n_rungs, axis=0) if len(known) > 1 else known
        target, count = replace(self._target, known=known), n_ladders * n_rungs
        self._replicas = new_chains(target, count, self._rng, plan.tuning, lanes)
        self._replicas.write(states[:, above].reshape(count, -1))
        self._replicas.enter_path(self._path.reference)
        self._is_free, self._actions = np.isnan(known), self._replicas.actions("gibbs")
        self._rungs = Rungs(
            points=self._path.points(self._progress),
            holders=np.tile(np.arange(n_rungs), (n_ladders, 1)),
            last_ends=np.zeros((n_ladders, n_rungs), np.int64),
            rejections=np.zeros((n_ladders, n_rungs)),
            round_trips=np.zeros(n_ladders, np.int64),
            turns=np.zeros(n_ladders, np.int64),
        )
