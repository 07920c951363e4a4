"""Markov chains whose arrays lie on the device."""

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from energymodels.engine import Chains, Plan
from energymodels.engine.chains import NO_OUTPUTS, NO_SCHEDULE, Actions, Outputs
from energymodels.engine.source import Tiles
from energymodels.numerics.arrays import Array
from energymodels_cuda._sweep_kernels import step_on_path
from energymodels_cuda.launches import Roles, Sweeper
from energymodels_cuda.recorder import Recorder

if TYPE_CHECKING:
    from energymodels_cuda.device import Gpu

__all__ = ["GpuChains"]


class GpuChains(Chains):
    """One tile, with a lane for every chain. Each chain has `n_workers` threads.

    A thread has its own random stream, place on the path and part of the chain's scores. How many
    there are follows from the job, so results do not depend on the card's size.
    """

    device: "Gpu"

    def __init__(
        self, device: "Gpu", plan: Plan, weights: Array, n_chains: int, rng: np.random.Generator
    ) -> None:
        self.device, self.plan, self.weights = device, plan, plan.views(weights)
        self.n_chains, self.lanes, self.n_tiles = n_chains, n_chains, 1
        self.frozen, self._xp = np.zeros(len(plan.stages), bool), device.runtime.xp
        self._sweeper = Sweeper(device, plan, self.weights, n_chains)
        self.n_workers, self.cycles = self._sweeper.n_workers, self._sweeper.cycles
        n_threads, zeros = self.n_workers * n_chains, self._xp.zeros
        self.tiles = Tiles(
            lanes=1,
            state=zeros((1, plan.n_positions, n_chains), np.float32),
            streams=device.put(rng.integers(2**32, size=(4, n_threads), dtype=np.uint32)),
            clamps=zeros((0, plan.n_positions, n_chains), np.float32),
            reference=zeros(0, np.float32),
            path=zeros((0, 2, 1, n_threads), np.float32),
            scores=zeros((0, 3, 1, n_threads), np.float64),
        )
        self._position = device.structure(plan).position

    def read(self) -> Array:
        return self.device.get(self.tiles.state[0][self._position].T)

    def write(self, features: Array) -> None:
        values = self.as_tiles(features)
        self._xp.copyto(self.tiles.state, values, where=~self._xp.isnan(values))

    def as_tiles(self, features: Array) -> Array:
        if len(features) not in (1, self.n_chains):
            features = np.resize(features, (self.n_chains, features.shape[1]))
        tiled: Array = self._xp.zeros_like(self.tiles.state)
        tiled[0][self._position] = self.device.put(np.asarray(features, np.float32)).T
        return tiled

    def clamp(self, features: Array) -> None:
        super().clamp(features)
        if not self.tiles.clamps.size:
            self.tiles = self.tiles._replace(clamps=self.tiles.state[:0])

    def keep_first(self, n_chains: int) -> None:
        def of_chains(array: Array) -> Array:
            kept: Array = self._xp.ascontiguousarray(array[..., :n_chains])
            return kept

        def of_threads(array: Array) -> Array:
            kept = of_chains(self.by_worker(array))
            return kept.reshape(*array.shape[:-1], self.n_workers * n_chains)

        _, state, streams, clamps, reference, path, scores = self.tiles
        self.tiles = Tiles(
            1, of_chains(state), of_threads(streams), of_chains(clamps), reference,
            of_threads(path), of_threads(scores),
        )  # fmt: skip
        self.n_chains = self.lanes = n_chains
        self._sweeper = Sweeper(self.device, self.plan, self.weights, n_chains, self.n_workers)
        self.cycles = self._sweeper.cycles

    def by_worker(self, array: Array) -> Array:
        """A view of an array over threads, whose last axes are (worker, chain)."""
        return array.reshape(*array.shape[:-1], self.n_workers, self.n_chains)

    def enter_path(self, reference: Array, point: Array | None = None) -> None:
        by_position = np.zeros(self.plan.n_positions, np.float32)
        by_position[self.plan.position] = reference
        path = self._xp.zeros((1, *self.tiles.path.shape[1:]), np.float32)
        if point is not None:
            path[...] = self.device.put(point[:, None, None])
        self.tiles = self.tiles._replace(reference=self.device.put(by_position), path=path)

    def track(self, gain: Array, n_forbidden: Array) -> None:
        scores = self._xp.zeros((1, *self.tiles.scores.shape[1:]), np.float64)
        starts = [np.resize(values, self.n_chains) for values in (gain, n_forbidden)]
        scores[0, :2, 0, : self.n_chains] = self.device.put(np.array(starts, np.float64))
        self.tiles = self.tiles._replace(scores=scores)

    def scores(self) -> Array:
        return self.device.get(self.summed_scores())

    def summed_scores(self) -> Array:
        """`scores`, on the device."""
        scores: Array = self.by_worker(self.tiles.scores[0, :, 0]).sum(axis=1)
        return scores

    def resolved(self, roles: Roles) -> Actions:
        return Actions(roles, np.zeros((0, 3), np.int64))

    def sweep(
        self,
        actions: Actions,
        n_sweeps: int,
        outputs: Outputs = NO_OUTPUTS,
        schedule: Array = NO_SCHEDULE,
    ) -> None:
        reports, recorder = outputs.report.size > 0, Recorder(self, outputs)
        step = self._stepper(schedule)
        for sweep in range(n_sweeps):
            step(sweep)
            self.sweep_once(actions, reports and sweep == n_sweeps - 1)
            if recorder.is_due(sweep):
                recorder.record()
        recorder.finish()
        if reports and n_sweeps:
            outputs.report[...] = self.device.get(self.report)
        self.check()
        self.device.runtime.wait()  # Searches time their sweeps.

    def sweep_once(self, actions: Actions, reports: bool = False) -> None:
        """Queue one sweep, which leaves its `report` on the device if asked."""
        for launch in self._sweeper.launches(self.tiles, actions.roles, reports):
            launch()

    @property
    def report(self) -> Array:
        return self._sweeper.report

    def check(self) -> None:
        """Raise an error if a formula has failed."""
        if self.plan.calls.functions:
            bench = self._sweeper.bench
            failures = self.device.get(bench.addresses[-1:].max(axis=1))
            bench.addresses[-1] = 0
            self.plan.calls.check(bench._replace(addresses=failures))

    def _stepper(self, schedule: Array) -> Callable[[int], Any]:
        if not len(schedule):
            return lambda sweep: None
        launch = self.device.runtime.bind(step_on_path, self.tiles, self.device.put(schedule))
        return functools.partial(launch, self.n_workers * self.n_chains)
