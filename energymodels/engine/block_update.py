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
from energymodels.numerics.arrays import Array, aligned_zeros, offsets, round_up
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
        own = training.scales[self.entries]
        is_full = 2 * len(own) == table[:, 1] @ table[:, 3]
        self._is_uniform, scales = bool(is_full and (own == own[:1]).all()), block_scales(plan, own)
        self._moments = Moments(scales, aligned_zeros(len(scales)), aligned_zeros(len(scales)))

        self._panels, self._shifted = _panels(table)
        self._shifts = aligned_zeros(len(self._shifted))
        self.shares = split(len(self._panels), len(self.entries) * (1 + statistics.n_rows / 100))

    def step(self, step: Array, shifts: Array, threaded: bool) -> None:
        """Update the blocks, and add ΔW·μ to each position's `shifts`."""
        statistics, table = self._statistics, self._plan.blocks.table

        def run(part: int, panels: slice) -> None:
            n_rows, widest = len(statistics.batch), int(np.ptp(self._panels[:, 3:], axis=1).max())
            turned = aligned_zeros((PANEL, n_rows + MASK_BITS + LINE))
            gradient = aligned_zeros((PANEL + 1) * (widest + 2 * WIDTH))
            masks = np.zeros(PANEL * (n_rows // MASK_BITS + 1), np.int64)
            issue(
                step_blocks, table, self._panels[panels], self._dense, self._moments,
                self._is_uniform, step, statistics.batch, statistics.n_rows, statistics.row_weights,
                statistics.centring, self._shifts, turned, gradient, masks,
            )  # fmt: skip

        if len(self._panels):
            issue_in_parts(run, self.shares if threaded else [slice(None)])
            issue(add_shifts, shifts, self._shifted, self._shifts)

    def values(self) -> Array:
        return self._dense[self._plan.blocks.cells]

    def arrays(self) -> dict[str, Array]:
        return {"first": self._moments.first, "second": self._moments.second}


def _panels(table: Array) -> tuple[Array, Array]:
    """The panels that `step_blocks` takes, and the position that each of their shifts is for."""
    blocks = np.flatnonzero(table[:, 2] < table[:, 0])
    blocks = blocks[np.argsort(table[blocks, 2], kind="stable")]
    target, n, source, m = table[blocks, :4].T
    # A span goes on through the targets of one source, while the gaps between them are small.
    begins = np.ones(len(blocks), bool)
    begins[1:] = (source[1:] != source[:-1]) | (target[1:] - (target + n)[:-1] > WIDTH)
    span = begins.cumsum() - 1
    first, last = target[begins][span], (target + n)[np.roll(begins, -1)][span]

    own, row = _runs(-(-m // PANEL))
    order = np.lexsort([row, span[own]])
    own, row = own[order], PANEL * row[order]
    heights = np.minimum(m[own] - row, PANEL)
    n_shifts = heights + round_up(n[own], WIDTH)
    columns = [blocks[own], row, offsets(n_shifts)[:-1], first[own], last[own]]
    # The padding's shifts are 0, so it does no harm that they go to other positions.
    panel, place = _runs(n_shifts)
    starts = np.where(
        place < heights[panel], (source[own] + row)[panel], (target[own] - heights)[panel]
    )
    return np.stack(columns, axis=1), starts + place


def _runs(lengths: Array) -> tuple[Array, Array]:
    """For each item in runs of these lengths: its run, and its place in that."""
    run = np.repeat(np.arange(len(lengths)), lengths)
    return run, np.arange(len(run)) - offsets(lengths)[run]
