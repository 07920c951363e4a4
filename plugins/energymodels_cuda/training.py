"""The parts of the engine's backend that depend on how the device lays out its memory."""

import numpy as np

from energymodels.engine import Plan
from energymodels.engine.backend import Step, Training
from energymodels.engine.batch import Batch
from energymodels.engine.block_update import block_entries, block_scales
from energymodels.engine.chains import Actions
from energymodels.engine.source import Moments
from energymodels.engine.statistics import Statistics
from energymodels.engine.tape import issued
from energymodels.numerics.arrays import Array
from energymodels_cuda._update_kernels import step_weights, sum_products
from energymodels_cuda.chains import GpuChains
from energymodels_cuda.runtime import Runtime

__all__ = ["GpuBatch", "GpuBlockUpdate", "GpuStatistics"]


class GpuBatch(Batch):
    chains: GpuChains

    def put(self, array: Array) -> Array:
        return self.chains.device.put(array)

    @issued
    def tile(self, tiled: Array, rows: Array) -> None:
        by_batch = rows.reshape(len(tiled), self.chains.lanes, -1)
        tiled[...] = by_batch.transpose(0, 2, 1).reshape(tiled.shape)

    @issued
    def take_in(self, tiles: slice, clock: Array) -> None:
        state, clamps = self.chains.tiles.state, self.chains.tiles.clamps
        given = self._staged[1][int(clock[0])].reshape(state.shape)
        np.copyto(state, given, where=~np.isnan(given))
        if clamps.size:
            clamps[...] = given

    @issued
    def copy(self, tiles: slice, other: Batch) -> None:
        self.chains.tiles.state[...] = other.chains.tiles.state

    @issued
    def sweep(self, part: int, tiles: slice, actions: Actions, n_sweeps: int) -> None:
        for _ in range(n_sweeps):
            self.chains.sweep_once(actions)

    @issued
    def run(self, part: int, tiles: slice, actions: Actions, n_sweeps: int) -> None:
        self.sweep(part, tiles, actions, n_sweeps - 1)
        self.chains.sweep_once(actions, reports=True)
        self.chains.check()
        self.matrix[...] = self.chains.report[0].T


class GpuStatistics(Statistics):
    def __init__(self, runtime: Runtime, plan: Plan, training: Training, n_rows: int) -> None:
        self._runtime = runtime
        super().__init__(plan, training, n_rows)

    def sum_products(self, runs: list[tuple[Array, Array]]) -> None:
        for sums, members in runs:
            self._sum_run(sums, self._runtime.put(sums), self._runtime.put(members))

    def used_rows(self) -> tuple[Array, Array]:
        rows, weights = map(self._runtime.get, super().used_rows())
        return rows, weights

    @issued
    def _sum_run(self, host_sums: Array, sums: Array, members: Array) -> None:
        self._runtime.launch(sum_products, len(sums), sums, members, self.batch.T, self.row_weights)
        host_sums[...] = self._runtime.get(sums)

    def _matrix(self, n_rows: int, n_columns: int) -> Array:
        """Rows lie side by side, as chains do."""
        turned: Array = self._runtime.xp.zeros((n_columns, n_rows), np.float32)
        return turned.T

    @issued
    def _sum_rows(self, sums: Array, first: int, last: int) -> None:
        sums[...] = self._runtime.get(self.row_weights[first:last].dot(self.batch[first:last]))


class GpuBlockUpdate:
    """The engine's `BlockUpdate`, with each block's centered gradient as one matrix product."""

    shares = (slice(None),)

    def __init__(
        self, runtime: Runtime, plan: Plan, training: Training, weights: Array,
        statistics: Statistics,
    ) -> None:  # fmt: skip
        self._runtime, self._plan, self._statistics = runtime, plan, statistics
        self._dense, self.entries = plan.views(weights).dense, block_entries(plan)
        self._blocks = [row for row in plan.blocks.table.tolist() if row[2] < row[0]]
        scales = runtime.put(block_scales(plan, training.scales[self.entries]))
        first, second, self._change, self._ones = runtime.xp.zeros((4, len(scales)), np.float32)
        self._moments = Moments(scales, first, second)
        self._ones[...] = 1

    @issued
    def step(self, step: Array, host_shifts: Array, threaded: bool) -> None:
        if not self._blocks:
            return
        runtime, statistics, join = self._runtime, self._statistics, self._runtime.xp.concatenate
        shifts = runtime.put(host_shifts)
        mean, pull = runtime.put(statistics.centring[:2, :, None])
        # Centering takes pull·μᵀ + μ·pullᵀ from the gradient, which is two more rows' worth.
        left = join([statistics.batch.T * statistics.row_weights, -pull, -mean], axis=1)
        right, mean = join([statistics.batch.T, mean, pull], axis=1), mean[:, 0]
        for target, n, source, m, offset, stride, twin, twin_stride in self._blocks:
            cells = slice(offset, offset + m * stride)
            rows, columns = slice(source, source + m), slice(target, target + stride)
            change, weights = self._change[cells], self._dense[cells]
            matrix = change.reshape(m, stride)
            left[rows].dot(right[columns].T, out=matrix)
            moments = Moments._make(moment[cells] for moment in self._moments)
            arrays = change, weights, self._ones[cells], moments
            runtime.launch(step_weights, len(change), *arrays, Step._make(step.tolist()))
            weights += change
            shifts[rows] += matrix.dot(mean[columns])
            shifts[columns] += mean[rows].dot(matrix)
            turned = self._dense[twin : twin + n * twin_stride].reshape(n, twin_stride)
            turned[:, :m] = weights.reshape(m, stride)[:, :n].T
        host_shifts[...] = runtime.get(shifts)

    def values(self) -> Array:
        return self._runtime.get(self._dense)[self._plan.blocks.cells]

    def arrays(self) -> dict[str, Array]:
        return {"first": self._moments.first, "second": self._moments.second}
