"""What function terms add to the update of one unit.

A trial is a new value for the unit in each lane, held as the change in its statistics. All the
trials of one clique go to its evaluator in one call. A finite unit tries every state, and the
result joins its field. A continuous unit takes a slice step.
"""

from typing import NamedTuple

import numpy as np

from energymodels.numerics.arrays import Array
from energymodels.numerics.jit import inline
from energymodels.numerics.vectors import item, store
from energymodels.terms._call_kernels import call_evaluator
from energymodels.units._unit_kernels import PIECE

__all__ = ["Bench", "Wiring", "add_states", "follow_unit", "refresh_sums", "try_values"]


class Wiring(NamedTuple):
    """The calls' structure. Numbers are the cells of all the cliques' rows, end to end."""

    starts: Array  # by a unit's first position, into `cliques`
    # A clique once for each of its units: (run, first number, first and last + 1 of `own`).
    cliques: Array
    own: Array  # the addends that read that unit: (place in the row, slot, addend)
    numbers: Array  # (first addend, place among the cached sums or −1), and a last row to end on
    addends: Array  # the position that each reads, or −1
    # Where each run's bounds start and its row size, as pairs, and then all the bounds.
    runs: Array
    # For each finite stage, each state's statistics; for a continuous one, its extreme draws.
    constants: Array


class Bench(NamedTuple):
    """One thread's working memory for calls."""

    # That of `_serial_kernels.visit`, each run's, and then 0 or 1 + a run whose formula failed.
    addresses: Array
    sums: Array  # (cached sum, lane)
    rows: Array  # (place, trial, lane), and then what the evaluator returns
    changes: Array  # (slot, trial, lane)
    # Rows over (trial, lane): the log-weight and violations that `try_values` finds, and two spare.
    results: Array


@inline
def _sum_addends(
    wiring: Wiring, weights: Array, state: Array, at: int, lanes: int,
    number: int, target: Array, to: int,
) -> None:  # fmt: skip
    for lane in range(lanes):
        store(target, to + lane, 0.0)
    for addend in range(item(wiring.numbers, 2 * number), item(wiring.numbers, 2 * number + 2)):
        position, weight = item(wiring.addends, addend), item(weights, addend)
        if position < 0:
            for lane in range(lanes):
                store(target, to + lane, item(target, to + lane) + weight)
        else:
            for lane in range(lanes):
                value = weight * item(state, at + position * lanes + lane)
                store(target, to + lane, item(target, to + lane) + value)


@inline
def refresh_sums(
    wiring: Wiring, weights: Array, bench: Bench, state: Array, at: int, lanes: int
) -> None:
    """Add up the cached sums afresh, since anything may have moved the chains between sweeps."""
    for number in range(len(wiring.numbers) - 1):
        cached = item(wiring.numbers, 2 * number + 1)
        if cached >= 0:
            _sum_addends(wiring, weights, state, at, lanes, number, bench.sums, cached * lanes)


@inline
def try_values(
    wiring: Wiring, weights: Array, bench: Bench, state: Array, at: int, lanes: int,
    position: int, n_trials: int,
) -> None:  # fmt: skip
    """Put the log-weight and violations of a unit's cliques in the first two rows of results.

    `weights` has one for each addend, and then each run's multiplier.
    """
    count, rows, results, stride = (
        n_trials * lanes,
        bench.rows,
        bench.results,
        bench.results.shape[1],
    )
    for i in range(count):
        store(results, i, 0.0)
        store(results, stride + i, 0.0)
    for clique in range(item(wiring.starts, position), item(wiring.starts, position + 1)):
        run, first = item(wiring.cliques, 4 * clique), item(wiring.cliques, 4 * clique + 1)
        size = item(wiring.runs, 2 * run + 1)
        for place in range(size):
            addend = item(wiring.numbers, 2 * (first + place))
            is_single = addend + 1 == item(wiring.numbers, 2 * (first + place + 1))
            if is_single and item(wiring.addends, addend) < 0:  # A parameter.
                value = item(weights, addend)
                for i in range(place * count, (place + 1) * count):
                    store(rows, i, value)
                continue
            source, start = bench.sums, item(wiring.numbers, 2 * (first + place) + 1) * lanes
            if start < 0:
                source, start = rows, size * count
                _sum_addends(wiring, weights, state, at, lanes, first + place, source, start)
            for to in range(place * count, (place + 1) * count, lanes):
                for lane in range(lanes):
                    store(rows, to + lane, item(source, start + lane))
        for own in range(
            item(wiring.cliques, 4 * clique + 2), item(wiring.cliques, 4 * clique + 3)
        ):
            to, start = item(wiring.own, 3 * own) * count, item(wiring.own, 3 * own + 1) * count
            weight = item(weights, item(wiring.own, 3 * own + 2))
            for i in range(count):
                store(rows, to + i, item(rows, to + i) + weight * item(bench.changes, start + i))
        out, bounds = size * count, item(wiring.runs, 2 * run)
        call_evaluator(
            item(bench.addresses, 1 + run), rows, 0, wiring.runs, bounds, rows, out, count
        )
        multiplier, failed = item(weights, len(wiring.addends) + run), False
        for i in range(count):
            energy = item(rows, out + i)
            failed |= energy != energy
            store(results, i, item(results, i) - (multiplier * energy if energy == energy else 0.0))
            store(results, stride + i, item(results, stride + i) + item(rows, out + count + i))
        if failed:
            store(bench.addresses, len(bench.addresses) - 1, 1 + run)


@inline
def add_states(
    wiring: Wiring, weights: Array, bench: Bench, state: Array, at: int, lanes: int,
    position: int, stage: Array, field: Array, bans: Array,
) -> None:  # fmt: skip
    """Add to a finite unit's field what the calls make of each of its states."""
    spacing, width, first_indicator, n_states, statistics = (
        stage[1],
        stage[2],
        stage[3],
        stage[4],
        stage[5],
    )
    for slot in range(width):
        for trial in range(n_states):
            new, to = (
                item(wiring.constants, statistics + trial * width + slot),
                slot * n_states + trial,
            )
            for lane in range(lanes):
                old = item(state, at + (position + slot * spacing) * lanes + lane)
                store(bench.changes, to * lanes + lane, new - old)
    try_values(wiring, weights, bench, state, at, lanes, position, n_states)
    results, stride = bench.results, bench.results.shape[1]
    if width < n_states:  # Two states, with one statistic whose field is the slope between them.
        slope = 1 / (item(wiring.constants, statistics + 1) - item(wiring.constants, statistics))
        for lane in range(lanes):
            gain = item(results, lanes + lane) - item(results, lane)
            broken = item(results, stride + lanes + lane) - item(results, stride + lane)
            store(field, lane, item(field, lane) + slope * gain)
            store(bans, lane, item(bans, lane) + slope * broken)
        return
    for lane in range(lanes):
        # What all the states share would swamp their differences in float32.
        top, fewest = 0.0, np.inf
        for i in range(lane, n_states * lanes, lanes):
            gain, broken = item(results, i), item(results, stride + i)
            if broken < fewest or (broken == fewest and gain > top):
                top, fewest = gain, broken
        for trial in range(n_states):
            i, to = trial * lanes + lane, (first_indicator + trial) * PIECE + lane
            store(field, to, item(field, to) + (item(results, i) - top))
            store(bans, to, item(bans, to) + (item(results, stride + i) - fewest))


@inline
def follow_unit(wiring: Wiring, weights: Array, bench: Bench, lanes: int, position: int) -> None:
    """Update the cached sums for a unit whose statistics have changed by one trial's `changes`."""
    for clique in range(item(wiring.starts, position), item(wiring.starts, position + 1)):
        first = item(wiring.cliques, 4 * clique + 1)
        for own in range(
            item(wiring.cliques, 4 * clique + 2), item(wiring.cliques, 4 * clique + 3)
        ):
            to = item(wiring.numbers, 2 * (first + item(wiring.own, 3 * own)) + 1) * lanes
            if to >= 0:
                start, weight = (
                    item(wiring.own, 3 * own + 1) * lanes,
                    item(weights, item(wiring.own, 3 * own + 2)),
                )
                for lane in range(lanes):
                    change = weight * item(bench.changes, start + lane)
                    store(bench.sums, to + lane, item(bench.sums, to + lane) + change)
