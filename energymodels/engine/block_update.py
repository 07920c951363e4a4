"""A gradient step on the weights in dense blocks, which change where the chains read them."""

import numpy as np

from energymodels.engine._matrix_kernels import MASK_BITS
from energymodels.engine._update_kernels import PANEL, Moments, add_shifts, step_blocks
from energymodels.engine.backend import Training
from energymodels.engine.ordering import LINE
from energymodels.engine.plan import Plan
from energymodels.engine.statistics import Statistics
from energymodels.engine.tape import issue, issue_in_parts
from energymodels.engine.threads import split
from energymodels.numerics.arrays import Array, aligned_zeros, round_up
from energymodels.numerics.vectors import WIDTH

__all__ = ["BlockUpdate", "block_entries", "block_scales"]


def block_entries(plan: Plan) -> Array:
    """The entry of θ that each pair in a dense block is."""
    source_of = np.empty(plan.polynomial.n_coefficients, plan.polynomial.sources.dtype)
    source_of[plan.polynomial.targets] = plan.polynomial.sources
    entries: Array = source_of[plan.block_origins]
    return entries


def block_scales(plan: Plan, scales: Array) -> Array:
    """The pairs' scales in their cells. The twins come last, and only copy, so they have none."""
    table = plan.blocks.table
    by_cell = aligned_zeros(int((table[:, 3] * table[:, 5])[table[:, 2] < table[:, 0]].sum()))
    by_cell[plan.blocks.cells] = scales
    return by_cell


class BlockUpdate:
    def __init__(
        self, plan: Plan, training: Training, weights: Array, statistics: Statistics
    ) -> None:
        table, self.entries = plan.blocks.table, block_entries(plan)
        self._plan, self._statistics, self._dense = plan, statistics, plan.views(weights).dense
        scales = block_scales(plan, training.scales[self.entries])
        self._moments = Moments(scales, aligned_zeros(len(scales)), aligned_zeros(len(scales)))

        # Each panel's shifts follow the last's. Their padding goes to a position that is no unit's.
        panels, shifted, n_shifts = [], [np.zeros(0, np.int64)], 0
        for block in np.flatnonzero(table[:, 2] < table[:, 0]).tolist():
            target, n, source, m, start, stride = table[block, :6].tolist()
            rows = scales[start : start + m * stride].reshape(m, stride)
            is_uniform = bool((rows == rows[0]).all())
            for row in range(0, m, PANEL):
                panels.append((block, row, n_shifts, is_uniform))
                height = min(PANEL, m - row)
                shifted.append(own := np.full(PANEL + round_up(n, WIDTH), plan.n_positions - 1))
                own[:height] = np.arange(source + row, source + row + height)
                own[PANEL : PANEL + n] = np.arange(target, target + n)
                n_shifts += len(own)
        self._panels = np.array(panels, np.int64).reshape(-1, 4)
        self._shifted, self._shifts = np.concatenate(shifted), aligned_zeros(n_shifts)
        self.shares = split(len(panels), len(self.entries) * (1 + statistics.n_rows / 100))

    def step(self, step: Array, shifts: Array, threaded: bool) -> None:
        """Update the blocks, and add ΔW·μ to each position's `shifts`."""
        statistics, table = self._statistics, self._plan.blocks.table

        def run(part: int, panels: slice) -> None:
            n_rows = len(statistics.batch)
            issue(
                step_blocks, table, self._panels[panels], self._dense, self._moments, step,
                statistics.batch, statistics.n_rows, statistics.row_weights, statistics.centring,
                self._shifts, aligned_zeros((PANEL, n_rows + MASK_BITS + LINE)),
                aligned_zeros(PANEL * int(table[:, 5].max()) + WIDTH),
                np.zeros(PANEL * (n_rows // MASK_BITS + 1), np.int64),
            )  # fmt: skip

        if len(self._panels):
            issue_in_parts(run, self.shares if threaded else [slice(None)])
            issue(add_shifts, shifts, self._shifted, self._shifts)

    def values(self) -> Array:
        return self._dense[self._plan.blocks.cells]

    def arrays(self) -> dict[str, Array]:
        return {"first": self._moments.first, "second": self._moments.second}
