"""One thread's working memory for sweeps."""

from collections.abc import Callable
from typing import Any

import numba

from energymodels.engine import _serial_kernels, _table_kernels
from energymodels.engine._band_kernels import Bands
from energymodels.engine._field_kernels import Weights
from energymodels.engine._matrix_kernels import MASK_BITS
from energymodels.engine._sweep_kernels import BUNDLE, Scratch, Tiles
from energymodels.engine.ordering import LINE
from energymodels.engine.plan import Plan
from energymodels.numerics.arrays import aligned_zeros, round_up
from energymodels.numerics.jit import Callback
from energymodels.numerics.vectors import WIDTH
from energymodels.units._unit_kernels import PIECE

__all__ = ["new_scratch"]

_VISITS: dict[Callable[..., None], Callback] = {}


def new_scratch(plan: Plan, weights: Weights, tiles: Tiles, bands: Bands) -> Scratch:
    graph, lanes = plan.graph, tiles.lanes
    starts, n_units, widths = graph.stages[:, :3].T
    # A segment's fields include statistics that blocks do not cover, such as x².
    bounds, has_blocks = graph.stage_starts, graph.block_starts[1:] > graph.block_starts[:-1]
    spans = (starts + n_units * widths)[bounds[1:] - 1] - starts[bounds[:-1]]
    longest = int(spans.max(initial=0, where=has_blocks))
    n_rows = min(BUNDLE, len(tiles.state)) if lanes == 1 else 1
    field, bans, tempered, value = aligned_zeros((4, int(widths.max(initial=1)), PIECE))
    scratch = Scratch(
        dense=aligned_zeros((n_rows, round_up(longest * lanes, WIDTH) + WIDTH + LINE)),
        masks=aligned_zeros(n_rows * (plan.n_positions // MASK_BITS + 1), "int64"),
        field=field,
        bans=bans,
        tempered=tempered,
        value=value,
        square=aligned_zeros(4 * WIDTH * WIDTH),
        states=aligned_zeros(plan.n_positions * lanes if len(graph.lookups) else 0),
        bands=bands,
        bench=plan.calls.new_bench(lanes),
    )
    context = graph, weights, tiles, scratch
    return scratch._replace(
        tables=_address(_table_kernels.visit, context) if len(graph.lookups) else 0,
        functions=_address(_serial_kernels.visit, context) if plan.calls.functions else 0,
    )


def _address(visit: Callable[..., None], context: tuple[Any, ...]) -> int:
    """Every context has the same type, which takes a millisecond to work out."""
    if visit not in _VISITS:
        pointer = numba.types.CPointer(numba.typeof(context))
        _VISITS[visit] = Callback(visit, numba.void(pointer, *[numba.int64] * 5))
    return _VISITS[visit].address
