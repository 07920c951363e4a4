"""Which addends of a model's function calls read each unit."""

from typing import NamedTuple

import numpy as np

from energymodels.model.polynomial import Polynomial
from energymodels.numerics.arrays import Array, offsets

__all__ = ["Reads", "find_reads", "n_equal_from"]

_NOTHING = np.zeros(0, np.int64)


class Reads(NamedTuple):
    """The arrays are as in `Wiring`, but know nothing of positions."""

    # By addend: the number that it adds to, and the feature that it reads or −1.
    numbers: Array
    features: Array
    n_numbers: int
    own: Array
    cliques: Array
    # For each of `cliques`, its unit.
    units: Array
    # By unit: a hash that is equal where cliques pair off, with one formula and the same places.
    signatures: Array


def find_reads(polynomial: Polynomial) -> Reads:
    layout, runs = polynomial.layout, list(polynomial.functions)
    sizes = np.array([calls.row_size for calls in runs], np.int64)
    first_numbers = offsets(sizes * [calls.n_cliques for calls in runs])
    run_of = np.repeat(np.arange(len(runs)), [len(calls.cells) for calls in runs])
    cells = np.concatenate([_NOTHING, *(calls.cells for calls in runs)])
    features = np.concatenate([_NOTHING, *(calls.features for calls in runs)])
    numbers, places = cells + first_numbers[run_of], cells % sizes[run_of]

    own = np.flatnonzero(features >= 0)
    own = own[np.argsort(layout.unit_of[features[own]], kind="stable")]
    units, rows = layout.unit_of[features[own]], (numbers - places)[own]
    slots = features[own] - layout.first_feature[units]
    begins = np.flatnonzero(np.diff(units, prepend=-1) | np.diff(rows, prepend=-1))
    ends = np.append(begins[1:], len(own))[: len(begins)]

    kinds: dict[object, int] = {}
    keys = ((calls.formula, calls.operands, calls.bounds.tobytes()) for calls in runs)
    kind_of = np.array([kinds.setdefault(key, len(kinds)) for key in keys], np.int64)
    ranks = np.arange(len(own)) - np.repeat(begins, ends - begins)
    parts = _hash(kind_of[run_of[own]], places[own], slots, ranks)
    patterns = _hash(np.add.reduceat(parts, begins))
    signatures = np.zeros(layout.n_units, np.uint64)
    np.add.at(signatures, units[begins], patterns)
    order = np.lexsort([patterns, units[begins]])
    begins, ends = begins[order], ends[order]
    n_alike = n_equal_from(patterns[order] + units[begins].astype(np.uint64))
    cliques = np.stack([run_of[own[begins]], rows[begins], begins, ends, n_alike], axis=1)
    table = np.stack([places[own], slots, own], axis=1)
    return Reads(numbers, features, first_numbers[-1], table, cliques, units[begins], signatures)


def n_equal_from(keys: Array) -> Array:
    """For each key, how many in a row from there on are equal."""
    ends = np.append(np.flatnonzero(keys[1:] != keys[:-1]) + 1, len(keys))
    return np.asarray(np.repeat(ends, np.diff(ends, prepend=0)) - np.arange(len(keys)))


def _hash(*columns: Array) -> Array:
    """Each row's 64 bits, mixed by SplitMix64's multipliers."""
    bits = np.zeros(len(columns[0]), np.uint64)
    for column in columns:
        bits += column.astype(np.uint64) + np.uint64(0x9E3779B97F4A7C15)
        bits = (bits ^ bits >> 30) * np.uint64(0xBF58476D1CE4E5B9)
        bits = (bits ^ bits >> 27) * np.uint64(0x94D049BB133111EB)
        bits ^= bits >> 31
    return bits
