"""The field that sparse terms put on a run of units.

Each function is compiled twice from one source. If `like` is a vector, a position holds `WIDTH`
chains side by side; if it is a number, one chain. `at` is where the tile starts in `state`.
"""

from typing import NamedTuple

from energymodels.engine._band_kernels import Bands
from energymodels.engine._call_kernels import Wiring
from energymodels.numerics.arrays import Array
from energymodels.numerics.jit import inline
from energymodels.numerics.vectors import WIDTH, Vector, fma, item, load, load_like, store

__all__ = ["Graph", "Weights", "add_bands", "add_edges", "add_products"]


class Graph(NamedTuple):
    """The structure that kernels see. Each `*_starts` indexes the array after it, like CSR."""

    stage_starts: Array  # by segment
    stages: Array  # (first position, units, statistics, first indicator, states, constants or −1)
    settings: Array  # (stage, constant): what its unit kernels receive
    block_starts: Array  # by segment
    blocks: Array  # see `Blocks.table`
    edge_starts: Array  # by position
    edge_sources: Array
    product_starts: Array  # by position
    member_starts: Array  # by product
    product_members: Array
    lookup_starts: Array  # by a unit's first position
    lookups: Array  # (first member, last member + 1, first cell, the unit's own stride)
    lookup_members: Array  # (first indicator's position, spacing, indicators, stride)
    readout: Array  # by unit: (first position, spacing, statistics that make up its value)
    wiring: Wiring


class Weights(NamedTuple):
    bias: Array
    edges: Array
    products: Array
    cells: Array
    dense: Array
    calls: Array  # float64


@inline
def add_edges(
    field: Array, to: int, graph: Graph, weights: Weights, state: Array, at: int,
    first: int, count: int, lanes: int, like: Vector,
) -> None:  # fmt: skip
    """Add the pairs at `count` positions from `first`, at `field[to:]`."""
    starts = graph.edge_starts
    if item(starts, first) < item(starts, first + count):
        for i in range(count):
            total = load_like(field, to + i * lanes, like)
            for edge in range(item(starts, first + i), item(starts, first + i + 1)):
                source = load_like(state, at + item(graph.edge_sources, edge) * lanes, like)
                total = fma(item(weights.edges, edge), source, total)
            store(field, to + i * lanes, total)


@inline
def add_bands(field: Array, to: int, bands: Bands, state: Array, at: int, first: int) -> bool:
    """The same for a single chain's vector of units, if that has bands."""
    begin, end = item(bands.starts, first), item(bands.starts, first + 1)
    total = load(field, to)
    for band in range(begin, end):
        source = load(state, at + item(bands.sources, band))
        total = fma(load(bands.weights, band * WIDTH), source, total)
    store(field, to, total)
    return bool(begin < end)


@inline
def add_products(
    field: Array, to: int, graph: Graph, weights: Weights, state: Array, at: int,
    first: int, count: int, lanes: int, like: Vector,
) -> None:  # fmt: skip
    """Like `add_edges`, for products of three or more features."""
    starts, bounds = graph.product_starts, graph.member_starts
    if item(starts, first) < item(starts, first + count):
        for i in range(count):
            total = load_like(field, to + i * lanes, like)
            for product in range(item(starts, first + i), item(starts, first + i + 1)):
                value = like + item(weights.products, product)
                for member in range(item(bounds, product), item(bounds, product + 1)):
                    value *= load_like(
                        state, at + item(graph.product_members, member) * lanes, like
                    )
                total += value
            store(field, to + i * lanes, total)
