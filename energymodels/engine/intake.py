"""The batches and steps of the next few updates, laid out for kernels to go through in turn."""

import numpy as np

from energymodels.engine._update_kernels import Step, tick
from energymodels.engine.backend import Minibatch
from energymodels.engine.batch import Batch
from energymodels.engine.tape import issue
from energymodels.numerics.arrays import Array

__all__ = ["Intake"]


class Intake:
    def __init__(self, data: Batch, capacity: int) -> None:
        """`data` holds the clamped chains, and has room for `capacity` batches."""
        self._data, self._steps = data, np.zeros((capacity, len(Step._fields)))
        # The place of the update at hand among those that were put, and the updates of the run.
        self.clock = np.zeros(2, np.int64)
        # The numbers of the `Step` at hand.
        self.step = np.zeros(len(Step._fields))

    def put(self, batches: Minibatch, steps: Array) -> None:
        self._data.stage(batches.values, len(steps))
        self._batches, self._steps[: len(steps)], self.clock[0] = batches, steps, -1

    def advance(self) -> None:
        issue(tick, self.clock, self.step, self._steps)

    @property
    def batch(self) -> Minibatch:
        """The one at hand."""
        return self._batches.part(place := int(self.clock[0]), place + 1)
