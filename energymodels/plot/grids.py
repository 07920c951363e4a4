"""Grids of images: any rows, a sampler's draws, and completions."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from energymodels.numerics.arrays import Array, Shape
from energymodels.numerics.checks import as_count, as_floats
from energymodels.plot.arguments import check_samples, main_group, select
from energymodels.plot.axes import axes_or_new, legend
from energymodels.sampling import Samples

if TYPE_CHECKING:
    from matplotlib.axes import Axes

__all__ = ["completions", "images", "samples"]

_GUTTER, _MISSING = "#b4bcc6", "#f4b183"
_MOST_PIXELS = 10**8
_MOST_COLOURS = 20


def images(
    rows: ArrayLike,
    ax: "Axes | None" = None,
    *,
    shape: Shape | None = None,
    n_columns: int | None = None,
    **style: Any,
) -> "Axes":
    """A grid of images in reading order, with high values dark and missing ones orange.

    `rows` is (count, height, width), or flat rows of images that have this `shape` or are square.
    `style` goes to `imshow`.

    >>> images(np.eye(6)[:4], shape=(2, 3)).images[0].get_array().shape
    (5, 7)
    """
    stack = _as_images("rows", rows, shape)
    count, height, width = stack.shape
    if n_columns is None:
        n_columns = math.ceil(math.sqrt(count))
    n_columns, ax = as_count("n_columns", n_columns), axes_or_new(ax)
    n_rows = math.ceil(count / n_columns)
    gap = max(1, min(height, width) // 20)

    def tiled(tiles: Array, filler: float) -> Array:
        padding = [(0, n_rows * n_columns - count), (0, gap), (0, gap)]
        tiles = np.pad(tiles, padding, constant_values=filler)
        grid = tiles.reshape(n_rows, n_columns, *tiles.shape[1:]).swapaxes(1, 2)
        return grid.reshape(n_rows * tiles.shape[1], -1)[:-gap, :-gap]

    from matplotlib import colormaps, colors

    # NaN is drawn as the gutter, which parts the images and fills the last row.
    palette = colormaps.get_cmap(style.pop("cmap", "gray_r")).with_extremes(bad=_GUTTER)
    style.setdefault("interpolation", "nearest")
    ax.imshow(tiled(stack, np.nan), palette, **style)
    if (missing := np.isnan(stack)).any():
        veil = tiled(missing, False)[..., None] * colors.to_rgba_array(_MISSING)
        ax.imshow(veil, interpolation="nearest")
    ax.set(xticks=[], yticks=[], frame_on=False)
    return ax


def samples(
    samples: Samples,
    ax: "Axes | None" = None,
    *,
    group: Any = None,
    count: int = 64,
    shape: Shape | None = None,
    **style: Any,
) -> "Axes":
    """Up to `count` draws of a group as images: by default, of the largest visible group.

    Each row is a chain, with draws spaced evenly up to its last. With at least `count` chains, or
    only one draw, the grid holds the chains' last draws. `shape` and `style` are as for `images`.

    >>> import energymodels as em
    >>> ax = samples(em.sample(em.Model(em.Spin("s", (4, 4))), 100, seed=0), count=24)
    >>> ax.get_xlabel(), ax.get_ylabel()
    ('draws →', 'chains')
    """
    check_samples(samples)
    groups, count = samples.groups, as_count("count", count)
    selection = select("group", main_group(groups) if group is None else group, groups)
    kind, n_chains = selection.group, min(samples.n_chains, count)
    n_draws = min(count // n_chains, samples.n_draws) if samples.has_draws else 1
    if n_draws == 1:
        values = samples.last[kind.name][:n_chains]
    else:
        draws = np.arange(1, n_draws + 1) * samples.n_draws // n_draws - 1
        values = samples[kind.name][:n_chains, draws]
    stack = kind.encode("samples", values).reshape(n_chains * n_draws, -1)[:, selection.units]
    defaults: dict[str, Any] = {}
    if kind.state_shape and kind.n_states <= _MOST_COLOURS:
        n_colours = 10 if kind.n_states <= 10 else _MOST_COLOURS
        defaults = {"cmap": f"tab{n_colours}", "vmin": -0.5, "vmax": n_colours - 0.5}
    elif kind.levels is not None:
        defaults = {"vmin": kind.levels[0], "vmax": kind.levels[-1]}
    if by_chain := n_draws > 1 and n_chains > 1:
        defaults["n_columns"] = n_draws
    ax = images(_as_images(repr(kind.name), stack, shape), ax, **defaults | style)
    if by_chain and "n_columns" not in style:
        ax.set(xlabel="draws →", ylabel="chains")
    if "cmap" in defaults:
        from matplotlib.patches import Patch

        positions = np.arange(kind.n_states)
        patches = [Patch(color=colour) for colour in ax.images[0].to_rgba(positions)]
        legend(ax, patches, kind.decode(positions), loc="upper left", bbox_to_anchor=(1, 1))
    return ax


def completions(
    damaged: ArrayLike,
    completed: ArrayLike,
    ax: "Axes | None" = None,
    *,
    truth: ArrayLike | None = None,
    count: int = 10,
    shape: Shape | None = None,
    **style: Any,
) -> "Axes":
    """The first `count` damaged images, each above its completion and, if given, the `truth`.

    Missing values, which are NaN, are orange. `shape` and `style` are as for `images`.

    >>> ax = completions([[1, 0, np.nan, np.nan]], [[1, 0, 1, 0]])
    >>> [label.get_text() for label in ax.get_yticklabels()]
    ['damaged', 'completed']
    """
    given = {"damaged": damaged, "completed": completed, "truth": truth}
    count = as_count("count", count)
    stacks = {name: _as_images(name, x, shape, count) for name, x in given.items() if x is not None}
    if len({stack.shape for stack in stacks.values()}) > 1:
        shapes = ", ".join(f"{name} {stack.shape}" for name, stack in stacks.items())
        raise ValueError(f"the images have different shapes: {shapes}; expected the same rows")
    n_columns, height, _ = stacks["damaged"].shape
    ax = images(np.concatenate(list(stacks.values())), ax, n_columns=n_columns, **style)
    centres = np.linspace(0, ax.images[0].get_size()[0] - height, len(stacks)) + (height - 1) / 2
    ax.set_yticks(centres, list(stacks))
    ax.tick_params(length=0)
    return ax


def _as_images(name: str, rows: Any, shape: Shape | None, count: int | None = None) -> Array:
    found = np.shape(rows)
    if math.prod(found) > _MOST_PIXELS and count is None:
        raise ValueError(f"{name} has shape {found}; the limit is {_MOST_PIXELS:,} pixels")
    size = math.prod(found[1:])
    if shape is None:
        axes = [length for length in found[1:] if length != 1 or len(found) == 3]
        shape = tuple(axes) if len(axes) > 1 else (math.isqrt(size),) * 2
    if len(found) < 2 or np.shape(shape) != (2,) or math.prod(shape) != size or 0 in found:
        raise ValueError(
            f"{name} has shape {found}; expected (count, height, width), "
            "or flat rows with shape=(height, width) if they are not square"
        )
    return as_floats(name, rows[:count]).reshape(-1, *shape)
