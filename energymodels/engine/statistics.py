"""The phases' states as one matrix, and the weighted sums over its rows that make a gradient."""

import functools

import numpy as np

from energymodels.engine._matrix_kernels import transpose_tiles
from energymodels.engine._update_kernels import centre, sum_products, sum_rows
from energymodels.engine.backend import Training
from energymodels.engine.plan import Plan
from energymodels.engine.tape import issue
from energymodels.numerics.arrays import Array, aligned_zeros, round_up
from energymodels.numerics.vectors import WIDTH

__all__ = ["Statistics"]


class Statistics:
    """`batch` is (row, position), with the data's rows first.

    Only it and `row_weights` can lie on a device. `centring` has three rows: each position's offset
    μ, which is the data's recent mean; its gradient if a bias absorbs its shifts; and its gradient.
    """

    def __init__(self, plan: Plan, training: Training, n_rows: int) -> None:
        self.n_rows, self._n_data = n_rows, training.phases.batch_size
        self._weight = float(sum(free.weight for free in training.phases.free))
        self.batch = self._matrix(round_up(n_rows, WIDTH), plan.n_positions)
        self.row_weights = self._matrix(1, len(self.batch))[0]
        self.centring, self._sums = (
            aligned_zeros((3, plan.n_positions)),
            aligned_zeros((2, plan.n_positions)),
        )
        self.offsets, self._is_centred = self.centring[0], np.zeros(plan.n_positions, np.float32)
        self.offsets[plan.position] = training.start.mean(axis=0)
        self._is_centred[plan.position] = training.biases >= 0

    def gather(self, clock: Array) -> None:
        self._sum_rows(self._sums[0], 0, self._n_data)
        self._sum_rows(self._sums[1], self._n_data, self.n_rows)
        issue(centre, self.centring, self._sums, self._is_centred, self._weight, clock)

    def sum_products(self, runs: list[tuple[Array, Array]]) -> None:
        """For each (sums, members): the sums of the products of each row of members' positions."""
        issue(transpose_tiles, self._columns, self.batch, *self.batch.shape)
        for sums, members in runs:
            issue(
                sum_products, sums, members, self._columns, self.row_weights, aligned_zeros(WIDTH)
            )

    def used_rows(self) -> tuple[Array, Array]:
        """The rows that have a weight, and those weights."""
        used = np.flatnonzero(self.row_weights)
        return self.batch[used], self.row_weights[used]

    @functools.cached_property
    def _columns(self) -> Array:
        return aligned_zeros(self.batch.shape[::-1])

    def _matrix(self, n_rows: int, n_columns: int) -> Array:
        return aligned_zeros((n_rows, n_columns))

    def _sum_rows(self, sums: Array, first: int, last: int) -> None:
        issue(sum_rows, sums, self.batch, self.row_weights, first, last)
