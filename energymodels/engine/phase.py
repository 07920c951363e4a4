"""The chains behind each average in a gradient."""

import numpy as np

from energymodels.engine.backend import FreePhase, Phases, Training
from energymodels.engine.batch import Batch
from energymodels.engine.intake import Intake
from energymodels.engine.ordering import Stage
from energymodels.engine.plan import Plan
from energymodels.engine.tape import issue, issued
from energymodels.numerics.arrays import Array
from energymodels.units.input import Input

__all__ = ["Clamped", "Free", "Phase"]

# Each row's chain is kept between visits if all of them have at most this many values.
_MOST_REMEMBERED = 2**23


class Phase:
    """Chains that report into a run of rows of the statistics' matrix, from `first` on.

    `run` and `remember` are recorded once on a `Tape`, so all that they do must be issued.
    """

    def __init__(
        self, batch: Batch, intake: Intake, first: int, n_sweeps: float, n_remembered: int
    ) -> None:
        self.batch, self.chains, self.intake = batch, batch.chains, intake
        self.rows = slice(first, first + self.chains.n_chains)
        self.cycles = self.chains.cycles * n_sweeps
        n_positions = self.chains.plan.n_positions
        n_remembered *= n_remembered * n_positions <= _MOST_REMEMBERED
        # A row that has not come up yet has NaN.
        self._memory = batch.put(np.full((n_remembered, n_positions), np.nan, np.float32))

    def arrays(self) -> dict[str, Array]:
        tiles = self.chains.tiles
        return {"state": tiles.state, "streams": tiles.streams, "memory": self._memory}

    def remember(self) -> None:
        """End the update's sweeps, once all threads have."""
        if len(self._memory):
            issue(self._store)

    def _recall(self, tiles: slice, starts: Array) -> None:
        """Put the chains where their rows left them, or else at `starts`."""
        states = self.batch.matrix[self.batch.rows(tiles)]
        states[...] = starts
        if len(self._memory):
            kept = self._memory[self.intake.batch.rows[self.batch.rows(tiles)]]
            np.copyto(states[: len(kept)], kept, where=~np.isnan(kept))
        self.batch.enter(tiles)

    def _store(self) -> None:
        self._memory[self.intake.batch.rows] = self.batch.states()[: self.chains.n_chains]


class Clamped(Phase):
    """The hidden and missing units, given the rest of each row."""

    def __init__(self, batch: Batch, intake: Intake, phases: Phases, typical: Array) -> None:
        """Chains that must settle start from the values in `typical`, which may change."""
        samples = bool(phases.data_sweeps) and not phases.mean_field
        super().__init__(batch, intake, 0, max(phases.data_sweeps, 0.5), phases.n_rows * samples)
        chains, plan = self.chains, self.chains.plan
        self._phases, self._typical = phases, typical
        if phases.has_missing:
            chains.allow_clamps()

        def is_unknown(stage: Stage) -> bool:
            return stage.group.hidden or (phases.has_missing and not isinstance(stage.group, Input))

        starts_chains = any(not free.n_chains for free in phases.free)
        mover = "gibbs" if samples or starts_chains or not _has_means(plan) else None
        mover = "mean" if phases.mean_field else mover
        self._actions = chains.actions(
            mover,
            None if phases.mean_field else "mean",
            moves=is_unknown,
            reports=lambda stage: _is_averaged(plan, stage) and is_unknown(stage),
        )
        self._hidden_first = chains.actions(mover, moves=lambda stage: stage.group.hidden)

    def run(self, part: int, tiles: slice) -> None:
        if self._phases.data_sweeps:
            self._start(tiles)
        self.batch.take_in(tiles, self.intake.clock)
        if self._phases.has_missing:
            # The known values shape the hidden units before those fill in the gaps.
            self.batch.sweep(part, tiles, self._hidden_first, 1)
        self.batch.run(part, tiles, self._actions, max(self._phases.data_sweeps, 1))

    @issued
    def _start(self, tiles: slice) -> None:
        # A function may be undefined between a unit's states.
        is_strict = self.chains.plan.polynomial.functions
        self._recall(
            tiles, self.batch.states(tiles) if is_strict else self.batch.put(self._typical)
        )


class Free(Phase):
    def __init__(
        self, batch: Batch, first: int, settings: FreePhase, clamped: Clamped, training: Training
    ) -> None:
        n_remembered = training.phases.n_rows * settings.resumes
        super().__init__(batch, clamped.intake, first, settings.n_sweeps, n_remembered)
        self.settings, self._clamped = settings, clamped.batch
        plan, evidence = self.chains.plan, training.model.encoded_evidence
        if held := {name: x[None] for name, x in evidence.items() if name not in settings.given}:
            self.chains.clamp(plan.layout.to_features(held, 1))
        known = settings.given | evidence.keys()
        self._actions = self.chains.actions(
            "gibbs",
            "mean",
            moves=lambda stage: stage.group.name not in settings.given,
            reports=lambda stage: stage.group.name not in known and _is_averaged(plan, stage),
        )

    def run(self, part: int, tiles: slice) -> None:
        """A chain for each row takes the same `tiles` as the clamped phase, and runs after it."""
        if len(self._memory):
            issue(lambda: self._recall(tiles, self._clamped.states(tiles)))
        elif not self.settings.n_chains:
            self.batch.copy(tiles, self._clamped)
        self.batch.run(part, tiles, self._actions, self.settings.n_sweeps)


def _has_means(plan: Plan) -> bool:
    """Whether every statistic is linear in each unit's features: no table's or function's is."""
    return not (plan.polynomial.tables or plan.polynomial.functions)


def _is_averaged(plan: Plan, stage: Stage) -> bool:
    """The last colour reports its means, which lowers the gradient's variance."""
    return stage.colour == plan.stages[-1].colour and _has_means(plan)
