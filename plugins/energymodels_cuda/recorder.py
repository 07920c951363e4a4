"""Keeping draws on the device until a large block of them is worth copying back."""

from typing import TYPE_CHECKING

import numpy as np

from energymodels.engine.chains import Outputs
from energymodels_cuda._sweep_kernels import record

if TYPE_CHECKING:
    from energymodels_cuda.chains import GpuChains

__all__ = ["Recorder"]

_BLOCK_BYTES = 2**28


class Recorder:
    """Fills the host's `outputs`, which are complete after `finish`."""

    def __init__(self, chains: "GpuChains", outputs: Outputs) -> None:
        self._device, self._state, self._outputs = chains.device, chains.tiles.state, outputs
        self._draws = outputs.small_draws if outputs.small_draws.size else outputs.draws
        self._n_copied = self._n_held = 0
        xp = chains.device.runtime.xp
        if outputs.totals.size:
            self._totals = xp.zeros(self._state.shape, np.float64)
        if self._draws.size:
            n_chains, n_draws, n_units = self._draws.shape
            count = max(min(_BLOCK_BYTES // self._draws[:, 0].nbytes, n_draws), 1)
            self._block = xp.zeros((count, n_units, n_chains), self._draws.dtype)
            readout = self._device.structure(chains.plan).graph.readout
            self._launch = self._device.runtime.bind(record, readout, self._state, self._block)

    def is_due(self, sweep: int) -> bool:
        return self._outputs.thin > 0 and (sweep + 1) % self._outputs.thin == 0

    def record(self) -> None:
        if self._outputs.totals.size:
            self._totals += self._state
        if self._draws.size:
            self._launch(self._block.size // len(self._block), self._n_held)
            self._n_held += 1
            if self._n_held == len(self._block):
                self._copy_back()

    def finish(self) -> None:
        if self._outputs.totals.size:
            self._outputs.totals[...] += self._device.get(self._totals)
        if self._n_held:
            self._copy_back()

    def _copy_back(self) -> None:
        held, start = self._block[: self._n_held], self._n_copied
        self._n_copied, self._n_held = start + self._n_held, 0
        self._draws[:, start : self._n_copied] = self._device.get(held.transpose(2, 0, 1))
