"""What the engine asks of a device: its chains, its ladders and its backend."""

import functools
import weakref

import numpy as np

from energymodels.engine import Plan, Tuning
from energymodels.engine.backend import Backend, Training
from energymodels.engine.cpu_backend import CpuBackend
from energymodels.engine.ladders import LadderSweeps
from energymodels.engine.parts import Parts
from energymodels.numerics.arrays import Array
from energymodels_cuda.chains import GpuChains
from energymodels_cuda.ladders import run_ladders
from energymodels_cuda.launches import Structure
from energymodels_cuda.runtime import Runtime
from energymodels_cuda.training import GpuBatch, GpuBlockUpdate, GpuStatistics

__all__ = ["Gpu"]


class Gpu:
    name = "cuda"

    def __init__(self, runtime: Runtime) -> None:
        self.runtime, self.put, self.get = runtime, runtime.put, runtime.get
        self._structures: weakref.WeakKeyDictionary[Plan, Structure] = weakref.WeakKeyDictionary()

    def chains(
        self, plan: Plan, weights: Array, n_chains: int, rng: np.random.Generator
    ) -> GpuChains:
        """`weights` is already on the device."""
        return GpuChains(self, plan, weights, n_chains, rng)

    def run_ladders(self, work: LadderSweeps) -> None:
        run_ladders(work)

    def backend(
        self, training: Training, rng: np.random.Generator, tuning: Tuning | None = None
    ) -> Backend:
        """The engine's own backend, built from this device's parts."""
        statistics = functools.partial(GpuStatistics, self.runtime)
        blocks = functools.partial(GpuBlockUpdate, self.runtime)
        parts = Parts(self.put, self.get, self.chains, GpuBatch, statistics, blocks)
        return CpuBackend(training, rng, tuning, parts=parts)

    def structure(self, plan: Plan) -> Structure:
        if plan not in self._structures:
            self._structures[plan] = Structure(plan, self.put)
        return self._structures[plan]
