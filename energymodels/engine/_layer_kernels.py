"""Two layers of bits joined by one matrix, with many small updates in one call."""

from typing import NamedTuple

from energymodels.engine._matrix_kernels import add_dense_product, add_product, transpose
from energymodels.numerics.arrays import Array
from energymodels.numerics.functions import sigmoid
from energymodels.numerics.jit import kernel
from energymodels.numerics.streams import uniform
from energymodels.numerics.vectors import WIDTH, fma, item, lane_numbers, load, splat, store, where

__all__ = ["Layers", "Work", "run_updates", "run_upward"]


class Layers(NamedTuple):
    """Rows are padded with zeros to whole vectors."""

    n_hidden: int
    weight: Array  # (visible, hidden)
    visible_bias: Array
    hidden_bias: Array


class Work(NamedTuple):
    """Room for the rows of a batch, followed by those of the chains."""

    visible: Array  # (row, visible)
    hidden: Array  # (row, hidden)
    visible_turned: Array  # (visible, row)
    hidden_turned: Array  # (hidden, chain)
    masks: Array


@kernel
def run_upward(
    layers: Layers, visible: Array, hidden: Array, masks: Array, n_rows: int, as_means: bool
) -> None:
    """The hidden units' fields or means for the first rows of `visible`."""
    n_hidden, stride = layers.n_hidden, hidden.shape[1]
    for row in range(n_rows):
        for j in range(0, n_hidden, WIDTH):
            store(hidden, row * stride + j, load(layers.hidden_bias, j))
    add_product(
        (hidden, 0, stride), (visible, 0, visible.shape[1]), (layers.weight, 0, stride),
        n_rows, len(layers.weight), n_hidden, masks,
    )  # fmt: skip
    for row in range(n_rows * as_means):
        for j in range(0, n_hidden, WIDTH):
            mean = sigmoid(load(hidden, row * stride + j))
            # Padding stays zero, and so do means whose products would be slow subnormals.
            kept = (lane_numbers() < n_hidden - j) & (mean > 1e-25)
            store(hidden, row * stride + j, where(kept, mean, 0.0))


@kernel
def run_updates(
    layers: Layers, chains: Array, work: Work, data: Array, rates: Array, size: int, stream: Array
) -> None:
    """A step of PCD-1 at each rate, on `size` rows of `data`. `chains` holds hidden states."""
    n_visible, n_chains, stride = len(layers.weight), len(chains), chains.shape[1]
    visible, hidden, width = work.visible, work.hidden, work.visible.shape[1]
    turned = (work.visible_turned, 0, work.visible_turned.shape[1])
    for update in range(len(rates)):
        rows = data[update * size : (update + 1) * size]
        n_data, n_rows = len(rows), len(rows) + n_chains
        for row in range(n_data):
            for i in range(n_visible):
                visible[row, i] = rows[row, i]

        # With the chains side by side, the way down reads the same matrix as the way up.
        above = (work.hidden_turned, 0, work.hidden_turned.shape[1])
        transpose(above, (chains, 0, stride), n_chains, layers.n_hidden)
        for i in range(n_visible):
            for c in range(0, n_chains, WIDTH):
                store(turned[0], i * turned[2] + c, splat(item(layers.visible_bias, i)))
        add_dense_product(
            turned, (layers.weight, 0, stride), above, n_visible, layers.n_hidden, n_chains
        )
        for i in range(n_visible):
            for c in range(0, n_chains, WIDTH):
                mean = sigmoid(load(turned[0], i * turned[2] + c))
                store(turned[0], i * turned[2] + c, where(uniform(stream) < mean, 1.0, 0.0))
        transpose((visible, n_data * width, width), turned, n_visible, n_chains)

        run_upward(layers, visible, hidden, work.masks, n_rows, True)
        for row in range(n_rows):
            share = splat(rates[update] / (n_data if row < n_data else -n_chains))
            for j in range(0, layers.n_hidden, WIDTH):
                mean = load(hidden, row * stride + j)
                if row >= n_data:
                    drawn = where(uniform(stream) < mean, 1.0, 0.0)
                    store(chains, (row - n_data) * stride + j, drawn)
                store(hidden, row * stride + j, share * mean)
                store(layers.hidden_bias, j, fma(share, mean, load(layers.hidden_bias, j)))
            for i in range(0, n_visible, WIDTH):
                bias = fma(share, load(visible, row * width + i), load(layers.visible_bias, i))
                store(layers.visible_bias, i, bias)
        transpose(turned, (visible, 0, width), n_rows, n_visible)
        add_product(
            (layers.weight, 0, stride), turned, (hidden, 0, stride),
            n_visible, n_rows, layers.n_hidden, work.masks,
        )  # fmt: skip
