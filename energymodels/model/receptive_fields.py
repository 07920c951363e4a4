"""A hidden layer whose units each see a window of the layer below."""

from collections.abc import Callable, Iterable

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from energymodels.model.model import Model
from energymodels.numerics.checks import as_count
from energymodels.numerics.streams import Seed, generator
from energymodels.terms import Product
from energymodels.units import Binary
from energymodels.units.group import Group, Selection, as_selection

__all__ = ["receptive_fields"]

# The spread of the field that new shared weights give a hidden unit, if its window is all 1.
_NOISE = 0.1


def receptive_fields(
    below: Group | Selection,
    name: str,
    size: int | Iterable[int],
    *,
    stride: int | Iterable[int] = 1,
    n_maps: int = 1,
    shared: bool = False,
    kind: Callable[..., Group] = Binary,
    seed: Seed = 0,
) -> Model:
    """Hidden units h[position, map], each joined to a window: E = −Σ h[p, m]·W[p, m]·window(p).

    `size` and `stride` have a number for each of the first axes of `below`, and a single number
    stands for the first two. A window takes any further axes, such as colours or maps, whole. The
    hidden group has the shape (*positions, n_maps), and W has (*positions, n_maps, *window).

    With `shared`, all positions have one W and one bias for each map, which makes a convolution.
    That W starts at small random values from `seed`, so that the maps can come to differ.

    >>> model = receptive_fields(Binary("v", (28, 28)), "h", 8, stride=4, n_maps=10, shared=True)
    >>> model.groups["h"].shape, model.parameters["v-h.weight"].shape, model.family
    ((6, 6, 10), (10, 8, 8), 'rbm')
    """
    below, n_maps = as_selection(below), as_count("n_maps", n_maps)
    sizes = _per_axis("size", size, min(len(below.shape), 2))
    strides = _per_axis("stride", stride, len(sizes))
    too_large = any(wanted > room for wanted, room in zip(sizes, below.shape, strict=False))
    if not 0 < len(sizes) <= len(below.shape) or too_large:
        raise ValueError(
            f"size is {size!r}; expected a window that fits in {below.shape}, "
            f"the shape of {below.group.name!r}"
        )
    if len(strides) != len(sizes):
        raise ValueError(f"stride is {stride!r}; expected a number, or {len(sizes)} like size")

    window = (*sizes, *below.shape[len(sizes) :])
    windows = sliding_window_view(below.units, window)[tuple(slice(None, None, s) for s in strides)]
    positions = windows.shape[: len(sizes)]
    bias = weight = None
    if shared:
        bias = np.zeros(n_maps)
        weight = generator(seed).normal(0, _NOISE / np.sqrt(np.prod(window)), (n_maps, *window))
    hidden = kind(name, (*positions, n_maps), hidden=True, bias=bias)
    seen = Selection(below.group, windows.reshape(*positions, 1, *window))
    return Model(Product(seen, hidden[(..., *[None] * len(window))], weight=weight))


def _per_axis(argument: str, value: int | Iterable[int], n_axes: int) -> list[int]:
    counts = value if isinstance(value, Iterable) else [value] * n_axes
    return [as_count(argument, count) for count in counts]
