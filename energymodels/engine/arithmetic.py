"""Where a training run's arrays lie, and the kernels that it calls on them."""

from collections.abc import Callable
from typing import Any

import numpy as np

from energymodels.engine import _entry_kernels, _update_kernels
from energymodels.engine._entry_kernels import Links
from energymodels.engine._matrix_kernels import transpose_tiles
from energymodels.numerics.arrays import Array, aligned_zeros
from energymodels.numerics.vectors import WIDTH

__all__ = ["CPU", "Arithmetic", "Links"]


class Arithmetic:
    """The CPU's. A device overrides every method, and its arrays take NumPy's functions."""

    sum_phases: Any = staticmethod(_update_kernels.sum_phases)
    chain_gradient: Any = staticmethod(_entry_kernels.chain_gradient)
    step_entries: Any = staticmethod(_entry_kernels.step_entries)
    absorb_shifts: Any = staticmethod(_entry_kernels.absorb_shifts)
    link: Any = staticmethod(_entry_kernels.link)
    scatter: Any = staticmethod(_entry_kernels.scatter)

    def put(self, array: Array) -> Array:
        """The host's array where the run's lie. It may be the same array."""
        return array

    def get(self, array: Array) -> Array:
        """The reverse of `put`."""
        return array

    def put_links(self, links: Links, n_coefficients: int, n_positions: int) -> Any:
        """`links` as the kernels take them."""
        return links

    def zeros(self, shape: Any, dtype: Any = np.float64) -> Array:
        return np.zeros(shape, dtype)

    def matrix(self, n_rows: int, n_positions: int) -> Array:
        """Room for the statistics of a batch."""
        return aligned_zeros((n_rows, n_positions))

    def product_summer(self, batch: Array, weights: Array) -> Callable[[Array, Array], None]:
        """`f(sums, members)`: weighted sums over the rows of products of positions."""
        columns, lanes = aligned_zeros(batch.shape[::-1]), np.empty(WIDTH, np.float32)

        def run(sums: Array, members: Array) -> None:
            transpose_tiles(columns, batch, *batch.shape)
            _update_kernels.sum_products(sums, members, columns, weights, lanes)

        return run


CPU = Arithmetic()
