"""Markov chains on a plan: their memory, and running sweeps on it."""

import copy
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from energymodels.engine._flip_kernels import run_flips
from energymodels.engine._sweep_kernels import (
    FORBIDDING,
    Outputs,
    Scratch,
    Tiles,
    run_sweeps,
)
from energymodels.engine.actions import Actions, Roles, roles_at, table_for
from energymodels.engine.bands import NO_BANDS
from energymodels.engine.flips import Flips
from energymodels.engine.ordering import Stage
from energymodels.engine.placement import placement
from energymodels.engine.plan import Plan
from energymodels.engine.remote import run_remotely
from energymodels.engine.scratch import new_scratch
from energymodels.engine.tape import issue
from energymodels.engine.threads import run_sweeps_in_parts
from energymodels.numerics.arrays import Array, aligned_zeros, slices
from energymodels.numerics.streams import new_streams
from energymodels.numerics.vectors import WIDTH
from energymodels.units.flips import FLIP_THRESHOLDS

__all__ = [
    "NO_OUTPUTS",
    "NO_SCHEDULE",
    "Actions",
    "Chains",
    "Outputs",
    "Recording",
    "chains_for",
    "changed_by_sweeps",
    "outputs_of",
    "path_points",
]

# Along the path, a forbidden cell has the weight (1 − progress) to this power.
_PENALTY_POWER = 4
# The floats of a tile that are transposed together, so that they stay in the cache.
_TURNED_AT_ONCE = 2**13

NO_SCHEDULE = _NO_FLOATS = np.zeros((0, 0), np.float32)
NO_OUTPUTS = Outputs(
    thin=0,
    draws=np.zeros((0, 0, 0), np.float32),
    small_draws=np.zeros((0, 0, 0), np.int8),
    totals=np.zeros((0, 0)),
    report=_NO_FLOATS,
)


def path_points(t: Array, progress: Array | None = None) -> Array:
    """Each t, with the penalty on a forbidden cell at that `progress`, which is t by default."""
    t = np.asarray(t, np.float32)
    with np.errstate(divide="ignore"):
        penalty = -_PENALTY_POWER * np.log1p(-(t if progress is None else progress))
    return np.stack([t, np.minimum(penalty, FORBIDDING)], axis=-1, dtype=np.float32)


class Recording:
    """Every `thin`-th state of some chains: the draws themselves, or only their sum."""

    def __init__(self, chains: "Chains", n_draws: int, thin: int, keep: bool) -> None:
        layout = chains.plan.layout
        self._chains, self.n_draws, self.n_sweeps = chains, n_draws, n_draws * thin
        self.outputs = NO_OUTPUTS._replace(thin=thin)
        small = layout.fits_int8
        shape = (chains.n_chains, n_draws if keep else 0, layout.n_units)
        self.draws = np.empty(shape, np.int8 if small else np.float32)
        if not keep:
            self.outputs = self.outputs._replace(totals=np.zeros(chains.tiles.state.shape))
        elif small:
            self.outputs = self.outputs._replace(small_draws=self.draws)
        else:
            self.outputs = self.outputs._replace(draws=self.draws)

    def mean_features(self) -> Array:
        """Each chain's mean, if the draws were not kept."""
        return self._chains.as_features(self.outputs.totals) / self.n_draws


class Chains:
    """Chains that share a plan and its weights. States go in and out as (chain, feature)."""

    # The `Device` that holds their arrays, if it is not the CPU.
    device: Any = None

    def __init__(
        self,
        plan: Plan,
        weights: Array,
        n_chains: int,
        rng: np.random.Generator,
        long: bool = False,
        lanes: int | None = None,
    ) -> None:
        """`long` promises runs of many sweeps on weights that stay as they are."""
        self.plan, self.n_chains, self.weights = plan, n_chains, plan.views(weights)
        self.lanes = lanes or plan.lanes_for(n_chains, long)
        self._flips = Flips(plan, self.weights) if long and plan.flips and self.lanes == 1 else None
        banding = long and self.lanes == 1 and not self._flips and plan.banding
        self._bands = banding.bind(self.weights.edges) if banding else NO_BANDS
        self.n_tiles = -(-n_chains // self.lanes)
        self.tiles = Tiles(
            lanes=self.lanes,
            state=aligned_zeros((self.n_tiles, plan.n_positions * self.lanes)),
            streams=new_streams(rng, self.n_tiles),
            clamps=_NO_FLOATS,
            reference=np.zeros(0, np.float32),
            path=np.zeros((0, 2, WIDTH), np.float32),
            scores=np.zeros((0, 3, WIDTH)),
        )
        # Processor cycles for a sweep of all the chains.
        per_tile = plan.cycles_alone(long) if self.lanes == 1 else plan.cycles(WIDTH)
        self.cycles = per_tile * self.n_tiles
        if self._flips:
            self.tiles.state[:, plan.position] = 1  # A flip needs a value to flip from.
        self.frozen = np.zeros(len(plan.stages), bool)
        self._scratch: dict[int, Scratch] = {}

    def read(self) -> Array:
        return self.as_features(self.tiles.state)

    def write(self, features: Array) -> None:
        """Set the chains' values from one row each, or one for all. NaN leaves a value as it is."""
        is_unknown = np.isnan(features)
        if is_unknown.all():
            return
        state = self.tiles.state.reshape(self.n_tiles, self.plan.n_positions, self.lanes)
        values, at = self._by_lane(features), self.plan.position
        if is_unknown.any():
            values = np.where(np.isnan(values), state.take(at, axis=1), values)
        state[:, at] = values

    def clamp(self, features: Array) -> None:
        """Hold the values that are not NaN from now on."""
        self.write(features)
        free = self.plan.layout.unknown_units(features)
        n_stages, stage_of = len(self.plan.stages), self.plan.stage_of
        n_free = np.bincount(stage_of, free.sum(axis=0), n_stages)
        self.frozen = n_free == 0
        partly = (~self.frozen & (n_free < len(free) * np.bincount(stage_of))).any()
        self.tiles = self.tiles._replace(clamps=self.as_tiles(features) if partly else _NO_FLOATS)

    def keep_first(self, n_chains: int) -> None:
        """Drop the other chains."""
        n_tiles = -(-n_chains // self.lanes)
        self.cycles *= n_tiles / self.n_tiles
        self.n_chains, self.n_tiles = n_chains, n_tiles
        self.tiles = self.tiles._replace(state=self.tiles.state[:n_tiles])

    def allow_clamps(self) -> None:
        """Make room for clamps that a `Batch` will set."""
        self.tiles = self.tiles._replace(clamps=np.full_like(self.tiles.state, np.nan))

    def enter_path(self, reference: Array, point: Array | None = None) -> None:
        """Go to a point on the path. At its start, units are independent with these fields."""
        by_position = np.zeros(self.plan.n_positions, np.float32)
        by_position[self.plan.position] = reference
        path = np.zeros((self.n_tiles, 2, WIDTH), np.float32)
        if point is not None:
            path[...] = point[:, None]
        self.tiles = self.tiles._replace(reference=by_position, path=path)

    def leave_path(self) -> None:
        self.tiles = self.tiles._replace(path=self.tiles.path[:0], scores=self.tiles.scores[:0])

    def track(self, gain: Array, n_forbidden: Array) -> None:
        """From these starting values, follow each chain's `scores`."""
        scores = np.zeros((self.n_tiles, 3, WIDTH))
        for row, values in enumerate([gain, n_forbidden]):
            padded = np.resize(values, self.n_tiles * self.lanes)
            scores[:, row, : self.lanes] = padded.reshape(self.n_tiles, self.lanes)
        self.tiles = self.tiles._replace(scores=scores)

    def scores(self) -> Array:
        """Rows of −βE less the reference's log-weight, forbidden cells, and importance weights."""
        scores = self.tiles.scores.transpose(1, 0, 2)
        return scores.sum(axis=2) if self.lanes == 1 else scores.reshape(3, -1)[:, : self.n_chains]

    def actions(
        self,
        mover: str | None,
        reporter: str | None = None,
        *,
        moves: Callable[[Stage], bool] = lambda stage: True,
        reports: Callable[[Stage], bool] = lambda stage: True,
    ) -> Actions:
        """The unit kernels, by role, that move and report on each stage."""
        roles = (
            roles_at(
                stage,
                mover if mover and not frozen and moves(stage) else None,
                reporter if reporter and reports(stage) else None,
            )
            for stage, frozen in zip(self.plan.stages, self.frozen.tolist(), strict=True)
        )
        return self.resolved(tuple(roles))

    def resolved(self, roles: Roles) -> Actions:
        table = table_for(self.plan, roles, self.lanes)
        mover = next((mover for mover, _ in roles if mover), None)
        if self._flips and mover in FLIP_THRESHOLDS and not table[:, 1].any():
            sums = self._flips.sums(table[:, 0] != 0)
            return Actions(roles, table, FLIP_THRESHOLDS[mover].address, sums)
        return Actions(roles, table)

    def take(self, tiles: slice) -> "Chains":
        """A view of some tiles that can be sent to another process, and swept there."""
        chains, own = copy.copy(self), self.tiles
        chains.plan, chains.n_tiles, chains._scratch = (
            self.plan.for_sweeps,
            tiles.stop - tiles.start,
            {},
        )
        chains._flips = self._flips and self._flips.for_plan(chains.plan)
        by_tile = ("state", "streams", "clamps", "path", "scores")
        chains.tiles = own._replace(**{name: getattr(own, name)[tiles] for name in by_tile})
        return chains

    @property
    def n_shared_bytes(self) -> int:
        """Roughly how much goes with each part that is sent."""
        arrays = [*self.weights, *self.plan.graph[:-1], *self.plan.graph.wiring, *self._bands]
        return sum(array.nbytes for array in arrays) + (
            self._flips.matrix.nbytes if self._flips else 0
        )

    def sweep(
        self,
        actions: Actions,
        n_sweeps: int,
        outputs: Outputs = NO_OUTPUTS,
        schedule: Array = NO_SCHEDULE,
    ) -> None:
        """Run all the chains, on all the workers that pay. `schedule` holds `path_points`."""
        if placement().executor:
            work = _Sweeps(self, actions, n_sweeps, outputs, schedule)
            if run_remotely(work, self.n_tiles, self.cycles * n_sweeps, self.n_shared_bytes):
                return

        def run(part: int, tiles: slice, sweeps: slice) -> None:
            self.sweep_share(part, tiles, actions, sweeps, outputs, schedule)

        run_sweeps_in_parts(run, self.n_tiles, n_sweeps, self.cycles)

    def sweep_share(
        self,
        part: int,
        tiles: slice,
        actions: Actions,
        sweeps: slice,
        outputs: Outputs,
        schedule: Array = NO_SCHEDULE,
    ) -> None:
        """One thread's share of `sweep`. Each `part` has its own scratch memory."""
        bounds = tiles.start, tiles.stop, sweeps.start, sweeps.stop
        if self._flips and actions.threshold:
            flips = self._flips
            run_flips(
                flips.matrix, self.weights.bias, self.plan.graph.readout, self.tiles, outputs,
                flips.scratch(part, self.n_tiles), actions.threshold, actions.sums,
                schedule, *bounds,
            )  # fmt: skip
            return
        issue(
            run_sweeps, self.plan.graph, self.weights, self.tiles, outputs, self.scratch(part),
            actions.table, schedule, *bounds,
        )  # fmt: skip
        if self.plan.calls.functions:
            issue(self.plan.calls.check, self.scratch(part).bench)

    def scratch(self, part: int) -> Scratch:
        if part not in self._scratch:
            self._scratch[part] = new_scratch(self.plan, self.weights, self.tiles, self._bands)
        return self._scratch[part]

    def as_features(self, tiled: Array) -> Array:
        by_position = tiled.reshape(self.n_tiles, self.plan.n_positions, self.lanes)
        position = self.plan.position
        features = np.empty((self.n_tiles, self.lanes, len(position)), tiled.dtype)
        for part in slices(len(position), _TURNED_AT_ONCE // self.lanes):
            features[:, :, part] = by_position.take(position[part], axis=1).transpose(0, 2, 1)
        return features.reshape(self.n_tiles * self.lanes, len(position))[: self.n_chains]

    def as_tiles(self, features: Array) -> Array:
        tiled = aligned_zeros((self.n_tiles, self.plan.n_positions, self.lanes))
        tiled[:, self.plan.position] = self._by_lane(features)
        return tiled.reshape(self.tiles.state.shape)

    def _by_lane(self, features: Array) -> Array:
        """Rows as (tile, feature, lane). Lanes past the last chain repeat others, to be valid."""
        rows = features.astype(np.float32, copy=False)
        if len(rows) == 1:
            return rows.T
        rows = rows.take(np.arange(self.n_tiles * self.lanes), axis=0, mode="wrap")
        return rows.reshape(self.n_tiles, self.lanes, rows.shape[1]).transpose(0, 2, 1)


def chains_for(
    plan: Plan,
    weights: Array,
    n_chains: int,
    rng: np.random.Generator,
    long: bool = False,
    lanes: int | None = None,
) -> Chains:
    """`Chains` on the device that the running verb was asked to use."""
    if device := placement().device:
        chains: Chains = device.chains(plan, device.put(weights), n_chains, rng)
        return chains
    return Chains(plan, weights, n_chains, rng, long, lanes)


class _Sweeps(NamedTuple):
    chains: Chains
    actions: Actions
    n_sweeps: int
    outputs: Outputs
    schedule: Array

    def take(self, tiles: slice) -> "_Sweeps":
        outputs = outputs_of(self.outputs, tiles, self.chains.lanes)
        return self._replace(chains=self.chains.take(tiles), outputs=outputs)

    def changed(self) -> list[Array]:
        return changed_by_sweeps(self.chains, self.outputs)

    def run_here(self) -> None:
        actions = self.chains.resolved(self.actions.roles)
        self.chains.sweep(actions, self.n_sweeps, self.outputs, self.schedule)


def outputs_of(outputs: Outputs, tiles: slice, lanes: int) -> Outputs:
    """A view of the outputs of some tiles."""
    thin, draws, small_draws, totals, report = outputs
    chains = slice(tiles.start * lanes, tiles.stop * lanes)
    return Outputs(thin, draws[chains], small_draws[chains], totals[tiles], report[tiles])


def changed_by_sweeps(chains: Chains, outputs: Outputs) -> list[Array]:
    tiles = chains.tiles
    return [tiles.state, tiles.streams, tiles.path, tiles.scores, *outputs[1:]]
