"""Sweeps of tempering ladders, with swaps between their rungs."""

from typing import NamedTuple

from energymodels.engine._ladder_kernels import Rungs, run_ladders
from energymodels.engine.chains import (
    NO_OUTPUTS,
    NO_SCHEDULE,
    Actions,
    Chains,
    Outputs,
    changed_by_sweeps,
    outputs_of,
)
from energymodels.engine.placement import placement
from energymodels.engine.remote import run_remotely
from energymodels.engine.threads import run_sweeps_in_parts
from energymodels.numerics.arrays import Array

__all__ = ["LadderSweeps"]


class LadderSweeps(NamedTuple):
    """`top` has a single chain for each ladder. A sweep of them all takes `cycles`."""

    replicas: Chains
    top: Chains
    rungs: Rungs
    actions: Actions
    n_sweeps: int
    outputs: Outputs
    cycles: float

    def run(self) -> None:
        if device := self.replicas.device:
            device.run_ladders(self)
            return
        if placement().executor:
            cycles, n_bytes = self.cycles * self.n_sweeps, 2 * self.replicas.n_shared_bytes
            if run_remotely(self, self.top.n_tiles, cycles, n_bytes):
                return
        self._sweep(self.actions.table)

    def run_here(self) -> None:
        self._sweep(self.replicas.resolved(self.actions.roles).table)

    def _sweep(self, table: Array) -> None:
        replicas = self.replicas

        def run(part: int, ladders: slice, sweeps: slice) -> None:
            run_ladders(
                replicas.plan.graph, replicas.weights, replicas.tiles, NO_OUTPUTS,
                replicas.scratch(part), table, NO_SCHEDULE, self.rungs, self.top.tiles,
                self.outputs, ladders.start, ladders.stop, sweeps.start, sweeps.stop,
            )  # fmt: skip
            replicas.plan.calls.check(replicas.scratch(part).bench)

        run_sweeps_in_parts(run, self.top.n_tiles, self.n_sweeps, self.cycles)

    def take(self, ladders: slice) -> "LadderSweeps":
        n_tiles = len(self.rungs.points) // self.replicas.lanes
        return self._replace(
            replicas=self.replicas.take(slice(ladders.start * n_tiles, ladders.stop * n_tiles)),
            top=self.top.take(ladders),
            rungs=Rungs(self.rungs.points, *(array[ladders] for array in self.rungs[1:])),
            outputs=outputs_of(self.outputs, ladders, 1),
        )

    def changed(self) -> list[Array]:
        own = changed_by_sweeps(self.replicas, NO_OUTPUTS) + changed_by_sweeps(
            self.top, self.outputs
        )
        return [*own, *self.rungs[1:]]
