"""Bucket elimination in log space.

A bucket sums out one unit. Its inputs are the unit's own log-weights, the cliques that are still
waiting for it, and its children's messages; its output is a message over its scope. No bucket's
whole table is ever stored: it is put together from the inputs a block at a time.

Several rows run side by side as lanes. The lane is the last digit of every message.
"""

from typing import NamedTuple

import numpy as np

from energymodels.exact._math_kernels import exp, log
from energymodels.exact.factors import Cliques
from energymodels.numerics.arrays import Array
from energymodels.numerics.jit import inline, kernel, subroutine
from energymodels.numerics.streams import random_bits
from energymodels.numerics.vectors import WIDTH, item, store

# The most entries of a message that are worked on at a time.
BLOCK = 512
# A smaller sum of products may have lost its largest terms to underflow.
_FAINT = 1e-100
_CONSTANT, _CONTIGUOUS, _SCATTERED = range(3)
# The rows of `Work.inputs`.
_START, _STRIDE, _KIND, _CHILD = range(4)


class Tree(NamedTuple):
    """Bucket b sums out `units[b]`. One more bucket, with no unit, collects the constants."""

    lanes: int
    units: Array
    n_states: Array
    # The later buckets that b's message is over; the first is its parent and varies slowest.
    scope_starts: Array
    scopes: Array
    # Where in `values` b's own log-weights and its message are.
    own: Array
    messages: Array
    # Each unit's bucket, or −1 if it is known.
    bucket_of: Array
    # Linked lists of each bucket's cliques and children, which end in −1.
    first_clique: Array
    next_clique: Array
    first_child: Array
    next_child: Array


class Work(NamedTuple):
    values: Array
    # The probabilities of the values before the messages, and then of one bucket's messages.
    beliefs: Array
    # The states of the known units, as (lane, unit).
    known: Array
    # For the bucket in hand: each input's place, its shift for each lane, its stride for each
    # digit of the scope, and its offset for each entry of a block.
    inputs: Array
    shifts: Array
    strides: Array
    offsets: Array
    digit_of: Array
    digits: Array
    # A block of log-weights for each state, and then a block of maxima and one of sums.
    table: Array
    # For each state, the sum of the inputs that are constant over a block.
    constants: Array
    # Like `table`, for the other inputs' weights, if those are the same in every block.
    steady: Array


class Draws(NamedTuple):
    """Draws that agree on a bucket's scope share a slot, where their chances are found once."""

    # For each bucket, each draw's state. One more row holds each draw's lane.
    states: Array
    stream: Array
    # For each entry of a message, 1 + its slot, or 0.
    slot_of: Array
    # For each draw: its entry and then its slot, and random bits.
    slots: Array
    bits: Array
    # For each slot: its entry, its first draw, and its states' cumulative chances times 2³¹.
    entries: Array
    firsts: Array
    thresholds: Array
    digits: Array


@kernel
def grow(cliques: Cliques, t: Tree, own_start: int, message_start: int, needs: Array) -> None:
    """Sort the scopes, and fill in the rest of the tree from them and `bucket_of`.

    `needs` receives the most that any bucket has of: inputs, offsets, its children's entries, and
    entries in a block of its table.
    """
    n_buckets = len(t.units)
    for b in range(n_buckets):
        scope, size = t.scopes[t.scope_starts[b] : t.scope_starts[b + 1]], t.lanes
        for i in range(len(scope)):
            size *= t.n_states[scope[i]]
            while i and scope[i - 1] > scope[i]:
                scope[i - 1], scope[i] = scope[i], scope[i - 1]
                i -= 1
        t.own[b], t.messages[b] = own_start, message_start
        own_start, message_start = own_start + t.n_states[b] * t.lanes, message_start + size
        parent = scope[0] if len(scope) else n_buckets
        t.next_child[b], t.first_child[parent] = t.first_child[parent], b
        # Pairs with a known unit are already in the fields.
        for c in range(cliques.pairs[t.units[b]], cliques.pairs[t.units[b] + 1]):
            first = min(b, t.bucket_of[cliques.units[2 * c + 1]])
            if first >= 0:
                t.next_clique[c], t.first_clique[first] = t.first_clique[first], c
    t.messages[n_buckets] = message_start
    for c in range(cliques.pairs[-1], len(cliques.starts)):
        first = n_buckets
        for m in range(cliques.bounds[c], cliques.bounds[c + 1]):
            member = t.bucket_of[cliques.units[m]]
            first = first if member < 0 else min(first, member)
        t.next_clique[c], t.first_clique[first] = t.first_clique[first], c
    for b in range(n_buckets):
        n_inputs, n_entries, c, child = 1, 0, t.first_clique[b], t.first_child[b]
        while c >= 0:
            n_inputs, c = n_inputs + 1, t.next_clique[c]
        while child >= 0:
            n_entries += t.messages[child + 1] - t.messages[child]
            n_inputs, child = n_inputs + 1, t.next_child[child]
        block = min(BLOCK, t.messages[b + 1] - t.messages[b])
        found = (n_inputs, n_inputs * block, n_entries, (t.n_states[b] + 2) * block)
        for i in range(4):
            needs[i] = max(needs[i], found[i])


@inline
def _add_stride(w: Work, i: int, b: int, member: int, stride: int) -> None:
    if member == b:
        w.inputs[_STRIDE, i] += stride
    else:
        w.strides[i, w.digit_of[member]] += stride


@inline
def _start_input(t: Tree, w: Work, i: int, start: int, child: int, width: int, step: int) -> None:
    w.inputs[_START, i], w.inputs[_STRIDE, i], w.inputs[_CHILD, i] = start, 0, child
    w.inputs[_KIND, i] = _CONTIGUOUS if step and t.lanes > 1 else _CONSTANT
    for digit in range(width):
        w.strides[i, digit] = 0
    for lane in range(t.lanes):
        w.shifts[i, lane] = step * lane


@subroutine
def _list_inputs(cliques: Cliques, t: Tree, w: Work, b: int) -> int:
    """Describe the unit's own log-weights, its children and its cliques, and count them."""
    scope = t.scopes[t.scope_starts[b] : t.scope_starts[b + 1]]
    for digit in range(len(scope)):
        w.digit_of[scope[digit]] = digit
    _start_input(t, w, 0, t.own[b], b, len(scope), 1)
    w.inputs[_STRIDE, 0] = t.lanes
    i, c, child = 1, t.first_clique[b], t.first_child[b]
    while child >= 0:
        _start_input(t, w, i, t.messages[child], child, len(scope), 1)
        stride = t.lanes
        for m in range(t.scope_starts[child + 1] - 1, t.scope_starts[child] - 1, -1):
            _add_stride(w, i, b, t.scopes[m], stride)
            stride *= t.n_states[t.scopes[m]]
        i, child = i + 1, t.next_child[child]
    while c >= 0:
        _start_input(t, w, i, cliques.starts[c], -1, len(scope), 0)
        for m in range(cliques.bounds[c], cliques.bounds[c + 1]):
            unit, stride = cliques.units[m], cliques.strides[m]
            if t.bucket_of[unit] >= 0:
                _add_stride(w, i, b, t.bucket_of[unit], stride)
                continue
            w.inputs[_START, i] += stride * w.known[0, unit]
            for lane in range(1, t.lanes):
                w.shifts[i, lane] += stride * (w.known[lane, unit] - w.known[0, unit])
                w.inputs[_KIND, i] = _SCATTERED
        i, c = i + 1, t.next_clique[c]
    return i


@subroutine
def _list_offsets(t: Tree, w: Work, b: int, n_inputs: int) -> tuple[int, int]:
    """Give the last digits to a block. Returns how many digits are left, and the block's length."""
    scope = t.scopes[t.scope_starts[b] : t.scope_starts[b + 1]]
    # Enough lanes make a block by themselves, in which few inputs are scattered.
    n_outer, block, most = len(scope), t.lanes, BLOCK if t.lanes < WIDTH else 0
    while n_outer and block * t.n_states[scope[n_outer - 1]] <= most:
        n_outer -= 1
        block *= t.n_states[scope[n_outer]]
    for digit in range(n_outer):
        w.digits[digit] = 0
    for i in range(n_inputs):
        offsets, length, kind = w.offsets[i * block :], t.lanes, w.inputs[_KIND, i]
        constant, contiguous = kind == _CONSTANT, kind == _CONTIGUOUS or length == 1
        for lane in range(length):
            offsets[lane] = w.shifts[i, lane]
        for digit in range(len(scope) - 1, n_outer - 1, -1):
            stride = w.strides[i, digit]
            constant, contiguous = constant and stride == 0, contiguous and stride == length
            for state in range(1, t.n_states[scope[digit]]):
                shifted = offsets[state * length :]
                for j in range(length):
                    shifted[j] = offsets[j] + state * stride
            length *= t.n_states[scope[digit]]
        w.inputs[_KIND, i] = _CONSTANT if constant else _CONTIGUOUS if contiguous else _SCATTERED
    return n_outer, block


@inline
def _advance(t: Tree, w: Work, b: int, n_inputs: int, n_outer: int) -> None:
    """Move every input on to the next block."""
    for digit in range(n_outer - 1, -1, -1):
        n_states = t.n_states[t.scopes[t.scope_starts[b] + digit]]
        step = 1 if w.digits[digit] + 1 < n_states else 1 - n_states
        w.digits[digit] += step
        for i in range(n_inputs):
            w.inputs[_START, i] += step * w.strides[i, digit]
        if step == 1:
            return


@inline
def _add_constants(w: Work, n_inputs: int, n_states: int) -> float:
    """Returns the highest of the sums."""
    highest = -np.inf
    for state in range(n_states):
        constant = 0.0
        for i in range(n_inputs):
            if w.inputs[_KIND, i] == _CONSTANT:
                constant += w.values[w.inputs[_START, i] + state * w.inputs[_STRIDE, i]]
        w.constants[state], highest = constant, max(highest, constant)
    return highest


@subroutine
def _add_inputs(w: Work, table: Array, n_inputs: int, n_states: int, block: int) -> None:
    """Fill a table with the constants and the other inputs."""
    for state in range(n_states):
        total, constant = table[state * block :], w.constants[state]
        for j in range(block):
            total[j] = constant
        for i in range(n_inputs):
            start = w.inputs[_START, i] + state * w.inputs[_STRIDE, i]
            source = w.values[start:]
            if w.inputs[_KIND, i] == _CONTIGUOUS:
                for j in range(block):
                    total[j] += source[j]
            elif w.inputs[_KIND, i] == _SCATTERED:
                offsets = w.offsets[i * block :]
                for j in range(block):
                    total[j] += item(w.values, start + offsets[j])


@subroutine
def _normalise(table: Array, n_states: int, block: int, maximise: bool) -> tuple[Array, Array]:
    """Turn log-weights into weights under their maxima, and return those maxima and the sums.

    To `maximise`, only the highest states keep any weight.
    """
    top, total = table[n_states * block :], table[(n_states + 1) * block :]
    if n_states == 2 and not maximise:  # One weight is 1, which saves its exponential.
        other = table[block:]
        for j in range(block):
            first, second = table[j], other[j]
            top[j], lower = first if first > second else second, exp(-abs(first - second))
            higher = 1.0 if top[j] > -np.inf else 0.0
            table[j], other[j] = (higher, lower) if first > second else (lower, higher)
            total[j] = higher + lower
        return top, total
    for j in range(block):
        top[j], total[j] = -np.inf, 0.0
    for state in range(n_states):
        mine = table[state * block :]
        for j in range(block):
            top[j] = mine[j] if mine[j] > top[j] else top[j]
    for state in range(n_states):
        mine = table[state * block :]
        for j in range(block):
            # The NaN from two forbidden states gives 0.
            mine[j] = 1.0 * (mine[j] == top[j]) if maximise else exp(mine[j] - top[j])
            total[j] += mine[j]
    return top, total


@subroutine
def _weigh_steady(t: Tree, w: Work, b: int, n_inputs: int, n_outer: int, block: int) -> bool:
    """Fill `steady`, if only the constants change from block to block, as in a chain's lanes."""
    if t.messages[b + 1] - t.messages[b] <= 2 * block:
        return False
    for i in range(n_inputs):
        for digit in range(n_outer):
            if w.strides[i, digit] and w.inputs[_KIND, i] != _CONSTANT:
                return False
    for state in range(t.n_states[b]):
        w.constants[state] = 0.0
    _add_inputs(w, w.steady, n_inputs, t.n_states[b], block)
    _normalise(w.steady, t.n_states[b], block, False)
    return True


@inline
def _weigh(
    w: Work, n_inputs: int, n_states: int, block: int, is_steady: bool, maximise: bool
) -> tuple[Array, Array]:
    """Fill `table` with a block's weights, and return the logs of their scales, and their sums."""
    highest = _add_constants(w, n_inputs, n_states)
    if is_steady:  # A product then takes the place of each exponential.
        top, total = w.table[n_states * block :], w.table[(n_states + 1) * block :]
        steady, n_faint = w.steady[n_states * block :], 0
        for j in range(block):
            top[j], total[j] = steady[j] + highest, 0.0
        for state in range(n_states):
            mine, steady = w.table[state * block :], w.steady[state * block :]
            factor = exp(w.constants[state] - highest)
            for j in range(block):
                mine[j] = factor * steady[j]
                total[j] += mine[j]
        for j in range(block):
            n_faint += total[j] < _FAINT
        if not n_faint:
            return top, total
    _add_inputs(w, w.table, n_inputs, n_states, block)
    return _normalise(w.table, n_states, block, maximise)


@inline
def _known_cell(cliques: Cliques, known: Array, c: int) -> int:
    cell: int = cliques.starts[c]
    for m in range(cliques.bounds[c], cliques.bounds[c + 1]):
        cell += cliques.strides[m] * known[cliques.units[m]]
    return cell


@kernel
def collect(cliques: Cliques, t: Tree, w: Work, maximise: bool, log_z: Array) -> None:
    """Send every message, and add the log of each lane's total weight, or of its highest."""
    for b in range(len(t.units)):
        n_inputs = _list_inputs(cliques, t, w, b)
        n_outer, block = _list_offsets(t, w, b, n_inputs)
        is_steady = not maximise and _weigh_steady(t, w, b, n_inputs, n_outer, block)
        for start in range(t.messages[b], t.messages[b + 1], block):
            top, total = _weigh(w, n_inputs, t.n_states[b], block, is_steady, maximise)
            message = w.values[start:]
            for j in range(block):
                message[j] = top[j] + (0.0 if maximise else log(total[j]))
            _advance(t, w, b, n_inputs, n_outer)
    c, child = t.first_clique[-1], t.first_child[-1]
    while c >= 0:
        for lane in range(len(log_z)):
            log_z[lane] += w.values[_known_cell(cliques, w.known[lane], c)]
        c = t.next_clique[c]
    while child >= 0:
        for lane in range(len(log_z)):
            log_z[lane] += w.values[t.messages[child] + lane]
        child = t.next_child[child]


@kernel
def distribute(cliques: Cliques, t: Tree, w: Work, shares: Array) -> None:
    """Replace each message by the probabilities of its scope's states, and add to `beliefs`.

    Cliques' beliefs are summed over the lanes, if there are `shares` for the entries of a block.
    """
    c, child = t.first_clique[-1], t.first_child[-1]
    while len(shares) and c >= 0:
        for lane in range(t.lanes):
            w.beliefs[_known_cell(cliques, w.known[lane], c)] += shares[lane]
        c = t.next_clique[c]
    while child >= 0:
        for lane in range(t.lanes):
            w.values[t.messages[child] + lane] = 1.0
        child = t.next_child[child]
    for b in range(len(t.units) - 1, -1, -1):
        n_inputs = _list_inputs(cliques, t, w, b)
        n_outer, block = _list_offsets(t, w, b, n_inputs)
        is_steady = _weigh_steady(t, w, b, n_inputs, n_outer, block)
        for start in range(t.messages[b], t.messages[b + 1], block):
            _, total = _weigh(w, n_inputs, t.n_states[b], block, is_steady, False)
            scope_probability = w.values[start:]
            for j in range(block):
                total[j] = scope_probability[j] / (total[j] if total[j] > 0.0 else 1.0)
            for state in range(t.n_states[b]):
                _add_beliefs(t.messages, w, n_inputs, state, block, total, shares)
            _advance(t, w, b, n_inputs, n_outer)
        spare = w.beliefs[t.messages[0] :]
        for child in w.inputs[_CHILD, 1:n_inputs]:
            if child >= 0:
                message = w.values[t.messages[child] : t.messages[child + 1]]
                for j in range(len(message)):
                    message[j], spare[j] = spare[j], 0.0
                spare = spare[len(message) :]


@inline
def _add_beliefs(
    messages: Array, w: Work, n_inputs: int, state: int, block: int, scale: Array, shares: Array
) -> None:
    """Add one state's block of probabilities to the entries of the inputs that it was read from."""
    probability, spare, total = w.table[state * block :], messages[0], -1.0
    for i in range(n_inputs):
        start, child = w.inputs[_START, i] + state * w.inputs[_STRIDE, i], w.inputs[_CHILD, i]
        if child < 0 and not len(shares):
            return
        if not i or child < 0 <= w.inputs[_CHILD, i - 1]:
            factors, total = shares if i else scale, -1.0
            for j in range(block):
                probability[j] *= factors[j]
        elif child >= 0:
            start += spare - messages[child]
            spare += messages[child + 1] - messages[child]
        target, offsets = w.beliefs[start:], w.offsets[i * block :]
        if w.inputs[_KIND, i] == _CONSTANT:
            total = _sum(probability, block) if total < 0 else total
            target[0] += total
        elif w.inputs[_KIND, i] == _CONTIGUOUS:
            for j in range(block):
                target[j] += probability[j]
        else:
            for j in range(block):
                place = start + offsets[j]
                store(w.beliefs, place, item(w.beliefs, place) + probability[j])


@inline
def _sum(terms: Array, count: int) -> float:
    """Four running totals, since each addition to one must wait for the last."""
    a = b = c = d = 0.0
    for j in range(0, count - 3, 4):
        a, b = a + item(terms, j), b + item(terms, j + 1)
        c, d = c + item(terms, j + 2), d + item(terms, j + 3)
    for j in range(count - count % 4, count):
        a += item(terms, j)
    return (a + b) + (c + d)


@kernel
def trace(cliques: Cliques, t: Tree, w: Work, d: Draws, maximise: bool, count: int) -> None:
    """Draw each bucket's state, last first. A stream of zeros takes the first possible ones."""
    for b in range(len(t.units) - 1, -1, -1):
        scope, n_states = t.scopes[t.scope_starts[b] : t.scope_starts[b + 1]], t.n_states[b]
        n_inputs, n_slots = _list_inputs(cliques, t, w, b), _find_slots(t, d, scope, count)
        for first in range(0, n_slots, BLOCK):
            block = min(BLOCK, n_slots - first)
            _list_slots(w, d, scope, n_inputs, d.firsts[first : first + block])
            below, total = _weigh(w, n_inputs, n_states, block, False, maximise)
            for state in range(n_states - 1):
                mine, thresholds = w.table[state * block :], d.thresholds[state, first + 1 :]
                for j in range(block):
                    below[j] = mine[j] + (below[j] if state else 0.0)
                    thresholds[j] = below[j] / (total[j] if total[j] > 1.0 else 1.0) * 2.0**31 + 0.5
        for j in range(0, count, WIDTH):
            store(d.bits, j, random_bits(d.stream) >> 1)
        states, slots, bits = d.states[b], d.slots, d.bits
        for j in range(count):
            states[j] = 0
        for state in range(n_states - 1):
            thresholds = d.thresholds[state]
            for j in range(count):
                states[j] += bits[j] >= thresholds[slots[j]]


@inline
def _find_slots(t: Tree, d: Draws, scope: Array, count: int) -> int:
    for first in range(0, count, 8 * BLOCK):
        slots, lanes = d.slots[first : min(first + 8 * BLOCK, count)], d.states[-1, first:]
        for j in range(len(slots)):
            slots[j] = lanes[j]
        stride = t.lanes
        for member in scope:
            states = d.states[member, first:]
            for j in range(len(slots)):
                slots[j] += stride * states[j]
            stride *= t.n_states[member]
    n_slots = 0
    for j in range(count):
        entry = d.slots[j]
        if not d.slot_of[entry]:
            d.entries[n_slots], d.firsts[n_slots] = entry, j
            n_slots += 1
            d.slot_of[entry] = n_slots
        d.slots[j] = d.slot_of[entry]
    for slot in range(n_slots):
        d.slot_of[d.entries[slot]] = 0
    return n_slots


@inline
def _list_slots(w: Work, d: Draws, scope: Array, n_inputs: int, draws: Array) -> None:
    """Make a block of the entries that these draws have."""
    block, lanes = len(draws), d.states[-1]
    for i in range(n_inputs):
        offsets, shifts = w.offsets[i * block :], w.shifts[i]
        for j in range(block):
            offsets[j] = shifts[lanes[draws[j]]] if len(shifts) > 1 else 0
        w.inputs[_KIND, i] = _SCATTERED
    for digit in range(len(scope)):
        states, digits = d.states[scope[digit]], d.digits
        for j in range(block):
            digits[j] = states[draws[j]]
        for i in range(n_inputs):
            offsets, stride = w.offsets[i * block :], w.strides[i, digit]
            for j in range(block if stride else 0):
                offsets[j] += stride * digits[j]


@kernel
def write_states(states: Array, starts: Array, columns: Array, values: Array, rows: Array) -> None:
    """rows[j, columns[s]] = values[s], for each bucket b and s = starts[b] + states[b, j]."""
    for first in range(0, len(rows), 64):
        some = rows[first : first + 64]
        for b in range(len(starts)):
            mine, places, numbers = states[b, first:], columns[starts[b] :], values[starts[b] :]
            for j in range(len(some)):
                some[j, places[mine[j]]] = numbers[mine[j]]
