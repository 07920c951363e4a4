"""The parts of the engine's backend that depend on how the device lays out its memory."""

from typing import TYPE_CHECKING, Any

import numpy as np

from energymodels.engine import Plan
from energymodels.engine.backend import Step, Training
from energymodels.engine.batch import Batch
from energymodels.engine.chains import Actions
from energymodels.engine.source import Moments
from energymodels.engine.updates import Statistics, block_entries
from energymodels.numerics.arrays import Array
from energymodels_cuda._update_kernels import step_weights
from energymodels_cuda.arithmetic import as_floats
from energymodels_cuda.chains import GpuChains

if TYPE_CHECKING:
    from energymodels_cuda.device import Gpu

__all__ = ["GpuBatch", "GpuBlockUpdate"]


class GpuBatch(Batch):
    chains: GpuChains

    def put(self, array: Array) -> Array:
        return self.chains.device.put(array)

    def tile(self, tiled: Array, rows: Array) -> None:
        tiled[0] = rows.T

    def sweep(self, part: int, tiles: slice, actions: Actions, n_sweeps: int) -> None:
        for _ in range(n_sweeps):
            self.chains.sweep_once(actions)

    def run(self, part: int, tiles: slice, actions: Actions, n_sweeps: int) -> None:
        self.sweep(part, tiles, actions, n_sweeps - 1)
        self.chains.sweep_once(actions, reports=True)
        self.chains.check()
        self.matrix[...] = self.chains.report[0].T


class GpuBlockUpdate:
    """The engine's `BlockUpdate`, with each block's centered gradient as one matrix product."""

    def __init__(
        self, device: "Gpu", plan: Plan, training: Training, weights: Array, statistics: Statistics
    ) -> None:
        self._device, self._plan, self._statistics = device, plan, statistics
        self._dense, self.entries = plan.views(weights).dense, block_entries(plan)
        self._blocks = [row for row in plan.blocks.table.tolist() if row[2] < row[0]]
        # The twins come last and only copy these, so they need no moments.
        size = max((offset + m * stride for *_, m, offset, stride, _, _ in self._blocks), default=0)
        scale = np.zeros(size, np.float32)
        scale[plan.blocks.cells] = training.scales[self.entries]
        self._moments = Moments(device.put(scale), *device.zeros((2, size), np.float32))
        self._change, self._ones = device.zeros((2, size), np.float32)
        self._ones[...] = 1

    def step(self, step: Step, pulls: Array, pace: Any) -> Array:
        """Update the blocks, and return ΔW·μ for each position."""
        shifts = self._device.zeros(self._plan.n_positions)
        if not self._blocks:
            return shifts
        statistics, join = self._statistics, self._device.runtime.xp.concatenate
        mean, pull = (part.astype(np.float32)[:, None] for part in (statistics.offsets, pulls))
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
            self._device.runtime.launch(step_weights, len(change), *arrays, as_floats(step))
            weights += change
            shifts[rows] += matrix.dot(mean[columns])
            shifts[columns] += mean[rows].dot(matrix)
            turned = self._dense[twin : twin + n * twin_stride].reshape(n, twin_stride)
            turned[:, :m] = weights.reshape(m, stride)[:, :n].T
        return shifts

    def values(self) -> Array:
        return self._device.get(self._dense)[self._plan.blocks.cells]

    def arrays(self) -> dict[str, Array]:
        return {"first": self._moments.first, "second": self._moments.second}
