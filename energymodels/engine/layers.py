"""Two layers of bits straight from arrays, for steps that are over before `fit` has set up.

It serves interfaces that prescribe small plain updates, as scikit-learn's `partial_fit` does.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from energymodels.engine._layer_kernels import Layers, Work, run_updates, run_upward
from energymodels.engine._matrix_kernels import MASK_BITS
from energymodels.engine.ordering import LINE
from energymodels.engine.threads import run_parts, split
from energymodels.model.model import Model
from energymodels.model.shortcuts import rbm
from energymodels.numerics.arrays import Array, aligned_zeros, round_up, slices
from energymodels.numerics.checks import as_count, as_floats
from energymodels.numerics.streams import new_streams
from energymodels.numerics.vectors import WIDTH

__all__ = ["LayerPair"]

# Rows go up in blocks that stay in the cache.
_BLOCK_ROWS = 256


class LayerPair:
    """The arrays of `em.rbm`, E = −aᵀv − bᵀh − vᵀWh, in float32 and open to change in place.

    >>> pair = LayerPair(weight=[[2.0], [-2.0]], visible_bias=0, hidden_bias=0, n_chains=5)
    >>> pair.upward(np.eye(2), means=False).tolist(), pair.model().family
    ([[2.0], [-2.0]], 'rbm')
    """

    def __init__(
        self, weight: ArrayLike, visible_bias: ArrayLike, hidden_bias: ArrayLike, n_chains: int
    ) -> None:
        matrix = as_floats("weight", weight)
        if matrix.ndim != 2 or not matrix.size:
            raise ValueError(f"weight has shape {matrix.shape}; expected (visible, hidden)")
        n_visible, n_hidden = matrix.shape
        stride = _stride(n_hidden)
        padded = aligned_zeros((n_visible + 1 + as_count("n_chains", n_chains), stride))
        self._layers = Layers(
            n_hidden, padded[:n_visible], aligned_zeros(_stride(n_visible)), padded[n_visible]
        )
        self._chains = padded[n_visible + 1 :]
        self.weight, self.chains = self._layers.weight[:, :n_hidden], self._chains[:, :n_hidden]
        self.visible_bias = self._layers.visible_bias[:n_visible]
        self.hidden_bias = self._layers.hidden_bias[:n_hidden]
        self.weight[...] = matrix
        self.visible_bias[...], self.hidden_bias[...] = visible_bias, hidden_bias
        self._work: Work | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        # The views would come back as separate arrays.
        arguments = self.weight, self.visible_bias, self.hidden_bias, len(self.chains)
        return type(self), arguments, self.chains

    def __setstate__(self, chains: Array) -> None:
        self.chains[...] = chains

    def model(self) -> Model:
        values = {
            "v.bias": self.visible_bias,
            "h.bias": self.hidden_bias,
            "v-h.weight": self.weight,
        }
        return rbm(len(self.visible_bias), len(self.hidden_bias)).with_parameters(values)

    def upward(self, rows: Array, *, means: bool = True) -> Array:
        """p(h = 1 | v) for each row, or the hidden units' fields, in the rows' floating type."""
        self._check(rows)
        result = np.empty((len(rows), self._layers.n_hidden), np.result_type(rows, np.float32))
        shares = split(len(rows), len(rows) * (self.weight.size / 50 + sum(self.weight.shape)))

        def run(part: int) -> None:
            source, target = rows[shares[part]], result[shares[part]]
            visible, hidden, masks = self._room(min(len(source), _BLOCK_ROWS))
            for block in slices(len(source), _BLOCK_ROWS):
                count = block.stop - block.start
                visible[:count, : rows.shape[1]] = source[block]
                run_upward(self._layers, visible, hidden, masks, count, means)
                target[block] = hidden[:count, : result.shape[1]]

        run_parts(run, len(shares))
        return result

    def update(
        self, rows: Array, rates: ArrayLike, batch_size: int, rng: np.random.Generator
    ) -> None:
        """A plain step of PCD-1 for each batch of rows in turn, at its own rate or a shared one."""
        self._check(rows)
        size = min(as_count("batch_size", batch_size), len(rows))
        steps = np.empty(-(-len(rows) // size))
        steps[:] = rates
        if self._work is None or len(self._work.hidden) != size + len(self.chains):
            visible, hidden, _ = self._room(n_rows := size + len(self.chains))
            n_visible, n_hidden = self.weight.shape
            self._work = Work(
                visible,
                hidden,
                aligned_zeros((n_visible + 1, _stride(n_rows))),
                aligned_zeros((n_hidden, _stride(len(self.chains)))),
                np.zeros((n_visible + MASK_BITS) * (n_rows + MASK_BITS) // MASK_BITS, np.int64),
            )
        data = np.require(rows, np.float32, ["C", "W"])
        run_updates(self._layers, self._chains, self._work, data, steps, size, new_streams(rng, 1))

    def _room(self, n_rows: int) -> tuple[Array, Array, Array]:
        n_visible, n_hidden = self.weight.shape
        # Products read a whole mask's worth of each row, so the last row needs another after it.
        visible = aligned_zeros((n_rows + 1, _stride(n_visible)))
        masks = np.zeros(n_rows * (n_visible // MASK_BITS + 1), np.int64)
        return visible, aligned_zeros((n_rows, _stride(n_hidden))), masks

    def _check(self, rows: Array) -> None:
        if rows.ndim != 2 or rows.shape[1] != len(self.weight) or not len(rows):
            raise ValueError(f"rows has shape {rows.shape}; expected (rows, {len(self.weight)})")


def _stride(count: int) -> int:
    return int(round_up(count, WIDTH)) + LINE
