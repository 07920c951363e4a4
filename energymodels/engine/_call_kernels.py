"""What function terms add to the update of some units.

A clique is worked out for a vector of *sites*: a unit in each of `WIDTH` chains; or, in a single
chain, up to `WIDTH` units whose cliques are alike; or up to `WIDTH` like cliques of one unit.

A trial is a new value at each site, and all of a clique's trials go to its evaluator in one call. A
finite unit tries every state, and the result joins its field. A continuous unit takes a slice step.
`like` is as in `_field_kernels`.
"""

from typing import NamedTuple

from energymodels.numerics.arrays import Array
from energymodels.numerics.jit import inline
from energymodels.numerics.vectors import (
    WIDTH,
    Vector,
    item,
    lane_bits,
    lane_numbers,
    load,
    load_like,
    splat,
    store,
    where,
    widen,
)
from energymodels.terms._call_kernels import call_evaluator
from energymodels.units._unit_kernels import PIECE

__all__ = ["Bench", "Sites", "Wiring", "add_states", "follow_units", "refresh_sums", "try_values"]


class Wiring(NamedTuple):
    """The calls' structure. Numbers are the cells of all the cliques' rows, end to end."""

    starts: Array  # by a unit's first position, into `cliques`
    # A clique once for each of its units: (run, first number, first and last + 1 of `own`, how
    # many of that unit's cliques from here on are alike).
    cliques: Array
    own: Array  # the addends that read that unit: (place in the row, slot, addend)
    numbers: Array  # (first addend, place among the cached sums or −1), and a last row to end on
    addends: Array  # the position that each reads, or −1
    # Where each run's bounds start and its row size, as pairs, and then all the bounds.
    runs: Array
    # For each finite stage, each state's statistics; for a continuous one, its extreme draws.
    constants: Array
    n_alike: Array  # by position: how many units from there on can move as one vector


class Bench(NamedTuple):
    """One thread's working memory for calls. All but `addresses` is float64."""

    addresses: Array  # each run's evaluator, and then 0 or 1 + a run whose formula failed
    sums: Array  # (cached sum, lane)
    # What stays the same between trials. Cliques past the end of the first row share the second.
    settled: Array
    rows: Array  # (place, trial, site), and then what the evaluator returns
    values: Array  # statistics to try, or their changes
    results: Array  # (trial, log-weight or violations, WIDTH)


class Sites(NamedTuple):
    """`n_units` units from `position` on, in the tile that starts at `at`."""

    wiring: Wiring
    weights: Array  # one for each addend, and then each run's multiplier
    bench: Bench
    state: Array
    at: int
    lanes: int
    position: int
    n_units: int
    spacing: int  # between a unit's statistics


@inline
def _sum_addends(
    wiring: Wiring, weights: Array, state: Array, at: int, lanes: int, number: int, like: Vector
) -> Vector:
    total = widen(like)
    for addend in range(item(wiring.numbers, 2 * number), item(wiring.numbers, 2 * number + 2)):
        position, weight = item(wiring.addends, addend), item(weights, addend)
        if position < 0:
            total += weight
        else:
            total += weight * widen(load_like(state, at + position * lanes, like))
    return total


@inline
def refresh_sums(
    wiring: Wiring, weights: Array, bench: Bench, state: Array, at: int, lanes: int
) -> None:
    """Add up the cached sums afresh, since anything may have moved the chains between sweeps."""
    for number in range(len(wiring.numbers) - 1 if len(bench.sums) else 0):
        to = item(wiring.numbers, 2 * number + 1) * lanes
        if to >= 0 and lanes == 1:
            store(bench.sums, to, _sum_addends(wiring, weights, state, at, 1, number, 0.0))
        elif to >= 0:
            total = _sum_addends(wiring, weights, state, at, WIDTH, number, splat(0.0))
            store(bench.sums, to, total)


@inline
def _settle(sites: Sites, nth: int, n_cliques: int, size: int, to: int, like: Vector) -> None:
    """Write vectors for the units' cliques from the `nth`: each number less their own part of it,
    the weight of each own addend, and the multiplier."""
    wiring, weights, bench, state, at, lanes, position, count, spacing = sites
    settled = bench.settled
    for site in range(count * n_cliques):
        unit, step = (site, 0) if n_cliques == 1 else (0, site)
        clique = 5 * (item(wiring.starts, position + unit) + nth + step)
        first, own = item(wiring.cliques, clique + 1), item(wiring.cliques, clique + 2)
        stop, extra = item(wiring.cliques, clique + 3), to + size * WIDTH + site
        for place in range(size):
            cached = item(wiring.numbers, 2 * (first + place) + 1)
            if cached >= 0:
                total = load_like(bench.sums, cached * lanes, like)
            else:
                total = _sum_addends(wiring, weights, state, at, lanes, first + place, like)
            while own < stop and item(wiring.own, 3 * own) == place:
                weight = item(weights, item(wiring.own, 3 * own + 2))
                source = position + unit + item(wiring.own, 3 * own + 1) * spacing
                total -= weight * widen(load_like(state, at + source * lanes, like))
                store(settled, extra, widen(like) + weight)
                own, extra = own + 1, extra + WIDTH
            store(settled, to + place * WIDTH + site, total)
        multiplier = item(weights, len(wiring.addends) + item(wiring.cliques, clique))
        store(settled, extra, widen(like) + multiplier)


@inline
def try_values(
    sites: Sites, values: Array, start: int, strides: tuple[int, int], n_trials: int,
    is_first: bool, like: Vector,
) -> None:  # fmt: skip
    """Fill the bench's results. `values[start:]` holds statistics, with strides by trial and slot.

    Each is a vector, or one number for all the sites. Later tries reuse what the first found.
    """
    wiring, bench, is_lone = sites.wiring, sites.bench, sites.n_units * sites.lanes == 1
    rows, settled, results, used = bench.rows, bench.settled, bench.results, 0
    for i in range(0, 2 * n_trials * WIDTH, WIDTH):
        store(results, i, splat(0.0))
    clique = first = item(wiring.starts, sites.position)
    n_to_add = 1
    while clique < item(wiring.starts, sites.position + 1):
        run, _, begin, end, n_alike = wiring.cliques[clique]
        size, n_cliques = item(wiring.runs, 2 * run + 1), min(n_alike, WIDTH) if is_lone else 1
        n_sites = sites.n_units * sites.lanes * n_cliques
        inside, count = lane_numbers() < n_sites, n_trials * n_sites
        at, used = used, used + (size + end - begin + 1) * WIDTH
        is_shared = used > settled.shape[1]
        at = settled.shape[1] if is_shared else at
        if (is_first or is_shared) and sites.lanes == 1:
            _settle(sites, clique - first, n_cliques, size, at, 0.0)
        elif is_first or is_shared:
            _settle(sites, clique - first, 1, size, at, splat(0.0))
        clique, n_to_add = clique + n_cliques, max(n_to_add, n_cliques)

        own, weights_at = begin, at + (size - begin) * WIDTH
        for place in range(size):
            stop = own
            while stop < end and item(wiring.own, 3 * stop) == place:
                stop += 1
            # Each store runs on past its sites, into what the next one writes.
            for trial in range(n_trials):
                number = load(settled, at + place * WIDTH)
                for each in range(own, stop):
                    slot = item(wiring.own, 3 * each + 1)
                    value = load_like(values, start + trial * strides[0] + slot * strides[1], like)
                    number += load(settled, weights_at + each * WIDTH) * value
                store(rows, place * count + trial * n_sites, number)
            own = stop
        out, bounds = size * count, item(wiring.runs, 2 * run)
        call_evaluator(item(bench.addresses, run), rows, 0, wiring.runs, bounds, rows, out, count)
        multiplier = load(settled, weights_at + end * WIDTH)
        for trial in range(n_trials):
            energy, to = load(rows, out + trial * n_sites), 2 * trial * WIDTH
            is_valid = inside & (energy == energy)
            if lane_bits(inside ^ is_valid):
                store(bench.addresses, len(bench.addresses) - 1, 1 + run)
            store(results, to, load(results, to) - where(is_valid, multiplier * energy, 0.0))
            broken = where(inside, load(rows, out + count + trial * n_sites), 0.0)
            store(results, to + WIDTH, load(results, to + WIDTH) + broken)
    for to in range(0, 2 * n_trials * WIDTH if n_to_add > 1 else 0, WIDTH):
        total = 0.0
        for site in range(n_to_add):
            total += item(results, to + site)
        store(results, to, total)


@inline
def add_states(sites: Sites, stage: Array, field: Array, bans: Array) -> None:
    """Add to finite units' fields what the calls make of each of their states."""
    width, first_indicator, n_states, statistics = stage[2], stage[3], stage[4], stage[5]
    constants, results = sites.wiring.constants, sites.bench.results
    try_values(sites, constants, statistics, (width, 1), n_states, True, 0.0)
    # What all the states share would swamp their differences in float32.
    top, fewest = load(results, 0), load(results, WIDTH)
    if width < n_states:  # Two states, with one statistic whose field is the slope between them.
        slope = 1 / (item(constants, statistics + 1) - item(constants, statistics))
        store(field, 0, load(field, 0) + slope * (load(results, 2 * WIDTH) - top))
        store(bans, 0, load(bans, 0) + slope * (load(results, 3 * WIDTH) - fewest))
        return
    for at in range(2 * WIDTH, 2 * n_states * WIDTH, 2 * WIDTH):
        gain, broken = load(results, at), load(results, at + WIDTH)
        wins = (broken < fewest) | ((broken == fewest) & (gain > top))
        top, fewest = where(wins, gain, top), where(wins, broken, fewest)
    for state in range(n_states):
        at, to = 2 * state * WIDTH, (first_indicator + state) * PIECE
        store(field, to, load(field, to) + (load(results, at) - top))
        store(bans, to, load(bans, to) + (load(results, at + WIDTH) - fewest))


@inline
def follow_units(sites: Sites, like: Vector) -> None:
    """Update the cached sums for statistics that have changed by the bench's `values`."""
    wiring, weights, bench, _, _, lanes, position, count, _ = sites
    for unit in range(count):
        at = position + unit
        for clique in range(5 * item(wiring.starts, at), 5 * item(wiring.starts, at + 1), 5):
            first = item(wiring.cliques, clique + 1)
            for own in range(item(wiring.cliques, clique + 2), item(wiring.cliques, clique + 3)):
                to = item(wiring.numbers, 2 * (first + item(wiring.own, 3 * own)) + 1) * lanes
                if to >= 0:
                    slot, addend = item(wiring.own, 3 * own + 1), item(wiring.own, 3 * own + 2)
                    change = load_like(bench.values, slot * WIDTH + unit, like)
                    total = load_like(bench.sums, to, like) + item(weights, addend) * change
                    store(bench.sums, to, total)
