"""What chains need, beyond their plan, to sweep by flips."""

import copy

import numpy as np

from energymodels.engine._field_kernels import Weights
from energymodels.engine._flip_kernels import FLIP_PANEL, FlipScratch
from energymodels.engine._matrix_kernels import MASK_BITS
from energymodels.engine._sweep_kernels import BUNDLE
from energymodels.engine.plan import Plan
from energymodels.numerics.arrays import Array, aligned_zeros
from energymodels.numerics.vectors import WIDTH

__all__ = ["Flips", "new_scratch"]


class Flips:
    def __init__(self, plan: Plan, weights: Weights) -> None:
        self._plan, self.matrix = plan, plan.full_matrix(weights)
        self._scratch: dict[int, FlipScratch] = {}

    def for_plan(self, plan: Plan) -> "Flips":
        flips = copy.copy(self)
        flips._plan, flips._scratch = plan, {}
        return flips

    def sums(self, moving: Array) -> Array:
        """The sum of each position's two values if its stage moves, and otherwise NaN."""
        plan, sums = self._plan, np.full(self._plan.n_positions, np.nan, np.float32)
        # Each unit has one feature here.
        sums[plan.position] = np.where(moving, 1 + plan.graph.settings[:, 0], np.nan)[plan.stage_of]
        return sums

    def scratch(self, part: int, n_chains: int) -> FlipScratch:
        if part not in self._scratch:
            self._scratch[part] = new_scratch(n_chains, self.matrix.shape[1])
        return self._scratch[part]


def new_scratch(n_chains: int, stride: int) -> FlipScratch:
    shape = (min(n_chains, BUNDLE), stride)
    return FlipScratch(
        fields=aligned_zeros(shape),
        changes=aligned_zeros(shape),
        masks=np.zeros(shape[0] * (stride // MASK_BITS + 1), np.int64),
        thresholds=aligned_zeros(FLIP_PANEL),
        steps=aligned_zeros(WIDTH),
        square=aligned_zeros(2 * WIDTH * WIDTH),
    )
