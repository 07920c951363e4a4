"""Choosing the order in which to eliminate units. No one heuristic suits every graph."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from energymodels.exact import _ordering_kernels as kernels
from energymodels.exact.graph import Graph
from energymodels.numerics.arrays import Array

__all__ = ["MOST_BITS", "Order", "best_order"]

# An order is dropped once it needs a table of more than 2 to this power cells.
MOST_BITS = 40
# If the two quickest heuristics need more cells than this, no other will bring them within reach.
_HOPELESS_CELLS = 2e11
# Nor will any catch up with a rival that is this many times quicker.
_MOST_GAIN = 1000
# A larger graph is first judged by a connected piece of this many vertices.
_PIECE = 2**13
# Searching stops once it has taken this share of the time that the best order would.
_SEARCH_SHARE = 0.3
_MOST_SEARCH_SECONDS = 0.25
# This many take about half a second, on a graph too large for the cache.
_MOST_HASTY_PAIRS = 4.5e6
_SECONDS_PER_CELL = 2.5e-9


class Order(NamedTuple):
    """Step i sums out `vertices[i]`, which leaves a message over scopes[starts[i]:starts[i+1]]."""

    vertices: Array
    starts: Array
    scopes: Array
    # log₂ of the cells in each step's table, which is over its vertex and its scope.
    bits: Array
    n_cells: float

    @property
    def n_pairs(self) -> float:
        """Roughly, the work of finding the order."""
        return float(np.square(self.starts[1:] - self.starts[:-1] + 1).sum())

    def seconds(self, lanes: int) -> float:
        """For each row, when this many run side by side and share the work of finding inputs."""
        shared = 3e-5 + 1.5e-7 * len(self.bits) + 2e-8 * len(self.scopes)
        return _SECONDS_PER_CELL * self.n_cells + 1e-8 * len(self.bits) + shared / lanes


class _Heuristic(NamedTuple):
    bias: Array
    by_size: float = 0.0
    by_fill: float = 0.0


def best_order(
    graph: Graph, rival_seconds: float, n_uses: int, patient: bool = True
) -> Order | None:
    """The cheapest order found, or None if the graph is too wide.

    The effort follows what could be saved over `n_uses` runs, when another method takes
    `rival_seconds` for one. It is counted and never timed, so the result is reproducible.
    Unless `patient`, a graph so large that ordering it would take a while gets None too.
    """
    # Eliminating a vertex removes as many edges as its scope has members.
    if len(graph.ends) / 2 > MOST_BITS * graph.size:
        return None
    if graph.size > 2 * _PIECE:
        piece = np.zeros(graph.size, bool)
        piece[graph.breadth_first(np.roll(np.arange(graph.size), graph.size // 2), _PIECE)] = True
        trial = best_order(graph.among(piece), np.inf, 1)
        scale = graph.size / _PIECE
        if trial is None or scale * trial.n_cells > _HOPELESS_CELLS / 50:
            return None
        if not patient and scale * trial.n_pairs > _MOST_HASTY_PAIRS:
            return None
    best, spent = None, 0.0
    rival_cells = _MOST_GAIN * rival_seconds / _SECONDS_PER_CELL
    for attempt, heuristic in enumerate(_heuristics(graph)):
        most_bits = min(np.log2(best.n_cells if best else rival_cells), MOST_BITS)
        order = _follow(graph, heuristic, most_bits)
        if order and not (best and best.n_cells <= order.n_cells):
            best = order
        if best and 2 * len(best.scopes) == len(graph.ends):  # It adds no edge, so none is better.
            break
        if best and best.n_cells < min(_HOPELESS_CELLS, rival_cells):
            spent += 4e-5 + best.n_pairs * (5e-8 if heuristic.by_fill else 5e-9)
            worth = _SEARCH_SHARE * n_uses * min(_SECONDS_PER_CELL * best.n_cells, rival_seconds)
            if spent > (min(worth, _MOST_SEARCH_SECONDS) if attempt > 1 else worth):
                break
        elif attempt:
            break
    return best


def _heuristics(graph: Graph) -> Iterator[_Heuristic]:
    yield _Heuristic(np.zeros(graph.size), by_size=1.0)
    # A front that sweeps across from one far end suits lattices, on which greedy orders do badly.
    visits = graph.breadth_first(np.argsort(graph.degrees, kind="stable"), graph.size)
    rng = np.random.default_rng(0)
    for attempt in itertools.count():
        if attempt % 3 == 0:
            visits = graph.breadth_first(visits[::-1], graph.size)
            yield _Heuristic(np.argsort(visits).astype(np.float64))
        noise = rng.random(graph.size) * (0.01, 1.0, 3.0)[attempt % 3]
        yield _Heuristic(noise, by_size=(0.05, 0.0)[attempt % 2], by_fill=1.0)


def _follow(graph: Graph, heuristic: _Heuristic, most_bits: float) -> Order | None:
    size, bits = graph.size, np.log2(graph.n_states)
    # A unit with one state adds no cells, yet must add something for scopes to stay short.
    bits[bits == 0] = 2.0**-4
    room = 2 * len(graph.ends) + min(size * size, 32 * size, 2**18) + 8
    while True:
        around, fill, score, table_bits = np.zeros((4, size))
        link, neighbour = np.zeros((2, room), np.int32)
        head, winner = np.zeros(size, np.int32), np.empty(2 * size, np.int64)
        edges, gone = np.zeros(1 << room.bit_length(), np.int64), np.zeros(size, bool)
        search = kernels.Search(
            bits, *heuristic, around, fill, gone, head, link, neighbour, edges, winner, score
        )
        vertices, starts = np.empty(size, np.int64), np.zeros(size + 1, np.int64)
        scopes = np.empty(room // 2, np.int64)
        outcome = kernels.eliminate_greedily(
            graph.starts, graph.ends, search, float(most_bits), vertices, starts, scopes, table_bits
        )
        if outcome == kernels.DONE:
            n_cells = float(np.exp2(table_bits).sum())
            return Order(vertices, starts, scopes[: starts[-1]].copy(), table_bits, n_cells)
        if outcome == kernels.TOO_WIDE:
            return None
        room *= 4
