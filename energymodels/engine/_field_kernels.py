"""The field that sparse terms put on a run of units.

Each function is compiled twice from one source. If `like` is a vector, a position holds `WIDTH`
chains side by side; if it is a number, one chain. `at` is where the tile starts in `state`.
"""

from typing import NamedTuple

import numpy as np

from energymodels.engine._call_kernels import Wiring
from energymodels.numerics.arrays import Array
from energymodels.numerics.jit import inline
from energymodels.numerics.vectors import Vector, fma, gather, item, load_like, store, where
from energymodels.units._unit_kernels import PIECE

__all__ = ["Graph", "Weights", "add_lookups", "add_products", "value_of"]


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
def add_products(
    field: Array, to: int, graph: Graph, weights: Weights, state: Array, at: int,
    first: int, count: int, lanes: int, like: Vector,
) -> None:  # fmt: skip
    """Add the pairs and longer products at `count` positions from `first`, at `field[to:]`."""
    starts = graph.edge_starts
    if item(starts, first) < item(starts, first + count):
        for i in range(count):
            total = load_like(field, to + i * lanes, like)
            for edge in range(item(starts, first + i), item(starts, first + i + 1)):
                source = load_like(state, at + item(graph.edge_sources, edge) * lanes, like)
                total = fma(item(weights.edges, edge), source, total)
            store(field, to + i * lanes, total)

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


@inline
def add_lookups(
    field: Array, bans: Array, graph: Graph, cells: Array, state: Array, at: int,
    first: int, count: int, stage: int, lanes: int, like: Vector,
) -> None:  # fmt: skip
    """Add the tables of `count` units. Forbidden cells are counted in `bans`, not in `field`.

    Kept apart, infinities neither cancel into NaN nor swamp the finite energies beside them.
    """
    # A two-state unit has one statistic, whose field is the slope between its two cells.
    skipped, lower = graph.stages[stage, 3], graph.settings[stage, 0]
    two_states, own = (
        graph.stages[stage, 2] < graph.stages[stage, 4],
        first + skipped * graph.stages[stage, 1],
    )
    for i in range(count):
        for lookup in range(graph.lookup_starts[first + i], graph.lookup_starts[first + i + 1]):
            index = like
            for member in range(graph.lookups[lookup, 0], graph.lookups[lookup, 1]):
                if graph.lookup_members[member, 0] != own + i:
                    choice = _state_of(graph.lookup_members, member, state, at, lanes, like)
                    index = fma(choice, graph.lookup_members[member, 3], index)
            cell, stride = graph.lookups[lookup, 2], graph.lookups[lookup, 3]
            for slot in range(graph.stages[stage, 2] - skipped):
                value, banned = _look_up(cells, cell + (slot + two_states) * stride, index)
                if two_states:
                    below, banned_below = _look_up(cells, cell, index)
                    slope = np.float32(1 / (1 - lower))
                    value, banned = (value - below) * slope, (banned - banned_below) * slope
                to = (skipped + slot) * PIECE + i * lanes
                store(field, to, load_like(field, to, like) + value)
                store(bans, to, load_like(bans, to, like) + banned)


@inline
def _look_up(cells: Array, cell: int, index: Vector) -> tuple[Vector, Vector]:
    value = gather(cells, cell, index)
    return where(value > -np.inf, value, 0.0), where(value > -np.inf, 0.0, 1.0)


@inline
def _state_of(
    members: Array, member: int, state: Array, at: int, lanes: int, like: Vector
) -> Vector:
    """Which state a unit is in, or nearest to if it holds means. Always a valid index."""
    position, spacing, width = members[member, 0], members[member, 1], members[member, 2]
    best = load_like(state, at + position * lanes, like)
    choice = where(best > 0.5, 1.0, 0.0) if width == 1 else like
    for slot in range(1, width):
        value = load_like(state, at + (position + slot * spacing) * lanes, like)
        choice, best = where(value > best, slot, choice), where(value > best, value, best)
    return choice


@inline
def value_of(readout: Array, unit: int, state: Array, at: int, lanes: int, like: Vector) -> Vector:
    if item(readout, 3 * unit + 2) > 1:
        return _state_of(readout, unit, state, at, lanes, like)
    return load_like(state, at + item(readout, 3 * unit) * lanes, like)
