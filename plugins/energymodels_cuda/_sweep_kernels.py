"""Kernels that give each thread a chain and a share of its units, and run the engine's source.

Arrays are those of one of the engine's single chains, with a further last axis: over the chains
for what a chain's threads share, and over the threads for the rest. Neighbouring threads belong to
neighbouring chains, so a warp reads one run of memory and takes the same path through the graph.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numba import cuda

from energymodels.engine.source import (
    Bands,
    Bench,
    Graph,
    Rungs,
    Scratch,
    Tiles,
    Weights,
    Wiring,
    place_on_path,
    refresh_sums,
    step_along_path,
    swap_rungs,
    update_piece,
    value_of,
)
from energymodels.numerics.arrays import Array
from energymodels.numerics.vectors import box

__all__ = ["TABLES", "Shape", "record", "refresh", "stage_kernel", "step_on_path", "swap"]

# What the engine passes as the address of its code for tables.
TABLES = 1


class Shape(NamedTuple):
    """What a stage's kernel is compiled for."""

    width: int
    first_indicator: int
    n_states: int
    settings: tuple[float, ...]
    is_serial: bool
    # What the engine passes as the unit kernels' addresses.
    mover: int
    reporter: int
    climbs: bool


def _own_tiles(tiles: Tiles, streams: Array, chain: int, thread: int) -> Tiles:
    state, clamps = tiles.state[:, :, chain], tiles.clamps[:, :, chain]
    path, scores = tiles.path[:, :, :, thread], tiles.scores[:, :, :, thread]
    return Tiles(1, state, streams, clamps, tiles.reference, path, scores)


def _own_bench(bench: Bench, chain: int, thread: int) -> Bench:
    return Bench(
        bench.addresses[:, thread],
        bench.sums[:, chain],
        bench.settled[:, :, thread],
        bench.rows[:, thread],
        bench.values[:, thread],
        bench.results[:, thread],
    )


def stage_kernel(shape: Shape) -> Callable[..., None]:
    """The kernel for stages of one shape, whose constants let its fields lie in registers."""
    width, first_indicator, n_states, settings, is_serial, mover, reporter, climbs = shape
    constants, size = np.array([settings], np.float32), (max(width, 2), 1)

    def sweep_stages(
        n_threads: int, graph: Graph, weights: Weights, tiles: Tiles, report: Array, dense: Array,
        bench: Bench, first: int, last: int, has_dense: int,
    ) -> None:  # fmt: skip
        thread, n_chains = cuda.grid(1), tiles.state.shape[2]
        if thread >= n_threads:
            return
        worker, chain = thread // n_chains, thread % n_chains
        stream, row = cuda.local.array((1, 4), np.uint32), cuda.local.array((1, 6), np.int64)
        for word in range(4):
            stream[0, word] = tiles.streams[word, thread]
        own, fields = _own_tiles(tiles, stream, chain, thread), dense[:, chain]
        no_bands = Bands(graph.edge_starts[:0], graph.edge_starts[:0], weights.edges)
        scratch = Scratch(
            fields, row, cuda.local.array(size, np.float32), cuda.local.array(size, np.float32),
            cuda.local.array(size, np.float32), cuda.local.array(size, np.float32),
            cuda.local.array(2, np.float32), fields, no_bands, _own_bench(bench, chain, thread),
            TABLES, TABLES + 1,
        )  # fmt: skip
        # The graph as this thread sees it has one stage: the one that it is working on.
        seen = Graph(graph.stage_starts, row, constants, *graph[3:])
        context = box((seen, weights, own, scratch))
        row[0, 2], row[0, 3], row[0, 4] = width, first_indicator, n_states
        for stage in range(first, last):
            start, n_units = graph.stages[stage, 0], graph.stages[stage, 1]
            row[0, 0], row[0, 1] = start, n_units
            row[0, 5] = graph.stages[stage, 5] if is_serial else -1
            unit = worker
            while unit < n_units:
                update_piece(
                    seen, weights, own, report[:, :, chain], scratch, context, 0, 0, start + unit,
                    1, width, mover, reporter, climbs, has_dense > 0, 0,
                )  # fmt: skip
                unit += n_threads // n_chains
        for word in range(4):
            tiles.streams[word, thread] = stream[0, word]

    return sweep_stages


def step_on_path(n_threads: int, tiles: Tiles, schedule: Array, sweep: int) -> None:
    """Importance weights are linear in the scores, so each thread keeps its own part of them."""
    thread = cuda.grid(1)
    if thread < n_threads:
        own = _own_tiles(tiles, tiles.streams, 0, thread)
        step_along_path(own, 0, schedule[sweep, 0], schedule[sweep, 1])


def refresh(n_threads: int, graph: Graph, weights: Weights, tiles: Tiles, bench: Bench) -> None:
    thread, n_chains = cuda.grid(1), tiles.state.shape[2]
    if thread < n_threads:
        wiring, chain = graph.wiring, thread % n_chains
        own = _own_bench(bench, chain, thread)
        for number in range(thread // n_chains, len(wiring.numbers) - 1, n_threads // n_chains):
            one = Wiring(*wiring[:3], wiring.numbers[number : number + 2], *wiring[4:])
            refresh_sums(one, weights.calls, own, tiles.state[:, :, chain], 0, 1)


def record(n_threads: int, readout: Array, state: Array, draws: Array, draw: int) -> None:
    """Write each unit's value to `draws`, which is (draw, unit, chain)."""
    thread, n_chains = cuda.grid(1), state.shape[2]
    if thread < n_threads:
        unit, chain = thread // n_chains, thread % n_chains
        draws[draw, unit, chain] = value_of(readout, unit, state[:, :, chain], 0, 1, np.float32(0))


def swap(n_threads: int, tiles: Tiles, rungs: Rungs, swaps: int) -> None:
    """Put a ladder's replicas on the path, after a round of swaps if asked.

    These `tiles` are laid out as on the CPU, with each replica's threads summed.
    """
    ladder = cuda.grid(1)
    if ladder < n_threads:
        if swaps:
            uniform = cuda.local.array(1, np.float32)
            swap_rungs(tiles, rungs, ladder, tiles.streams[:, ladder], uniform)
        place_on_path(tiles, rungs, ladder)
