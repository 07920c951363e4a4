"""One group's conditional in a directed network, which draws and scores many states at once."""

import functools
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from energymodels.engine._link_kernels import Cliques, Kind, Room, visit_units
from energymodels.engine._matrix_kernels import MASK_BITS
from energymodels.engine._network_kernels import add_fields, two_state, whole_panels
from energymodels.engine.tape import issue
from energymodels.model.conditional import FORBIDDEN, Conditional, Links
from energymodels.numerics.arrays import Array, aligned_zeros, offsets, round_up
from energymodels.numerics.vectors import WIDTH
from energymodels.units import Binary, Spin
from energymodels.units._unit_kernels import PIECE
from energymodels.units.group import ONE

__all__ = ["Layer", "Role", "Share"]


class Role(NamedTuple):
    """What a pass does with a layer's units. Each pair is for known units, and for free ones."""

    # The unit kernel that sets the free ones, if any does.
    mover: str | None
    # What a unit's log-probability counts as in its state's log-weight, and in the gradient.
    signs: tuple[int, int]
    shares: tuple[int, int]


class Share(NamedTuple):
    """Some rows of features, NaN where free, and equally many consecutive states for each."""

    known: Array
    streams: Array
    states: Array
    log_weights: Array


class Layer:
    """Its pairs with a parent group form a block, unless they are few. The `rest` lie loose."""

    def __init__(self, whole: Conditional, blocks: Array, rest: Conditional) -> None:
        """A block is (first parent feature, number of them, where its weights start)."""
        self.group, self.whole, self.blocks, self.rest = whole.group, whole, blocks, rest
        self.first, self.size = int(whole.own.min()), whole.own.size
        self.columns = slice(self.first, self.first + self.size)
        self.width = round_up(self.size, WIDTH)
        # The length of a row of fields, which is no power of 2, for the cache's sake.
        self.pitch = whole_panels(self.size) + WIDTH // 2
        self.parents = np.flatnonzero(np.bincount(whole.edges()[1]))
        self.has_loose_cliques = bool(rest.products or rest.tables)
        self.is_two_state = type(self.group) in (Binary, Spin)
        self.is_sequential = bool(self._is_own(self.parents).any())

    def run(self, cells: Array, share: Share, role: Role, residuals: Array, alike: int) -> None:
        """Issue the draws and scores, which leave statistics − means in `residuals`.

        Runs of `alike` states have the same parents.
        """
        states, known, streams = share.states, share.known, share.streams
        in_order = bool(role.mover) and self.is_sequential
        is_fused = role.mover == "gibbs" and self.is_two_state and not in_order
        blocks = self.blocks[~self._is_own(self.blocks[:, 0])] if in_order else self.blocks
        masks = np.empty(len(states) * (states.shape[1] // MASK_BITS + 1), np.int64)
        issue(add_fields, residuals, states, alike, cells, self.first, self.size, blocks, masks)
        mover = 0 if is_fused or not role.mover else self.group.kernels[role.mover].address
        if mover or self.has_loose_cliques:
            room, cliques = self._new_room(states), self._in_order if in_order else self._loose
            own = self.first, self.size, cliques, self._kind, mover, room
            issue(visit_units, residuals, states, known, streams, cells, *own)
            if self.rest.tables or self.group.is_unbounded:
                issue(self._check, room.failed, states, cells)
        table = np.array([role.signs, role.shares], np.float32)
        if self.is_two_state and (is_fused or table.any()):
            how = self.first, self.size, float(self.group.setting), is_fused, table
            lanes = np.empty(WIDTH, np.float32)
            issue(two_state, residuals, states, known, streams, *how, share.log_weights, lanes)
        elif table.any():
            issue(self._score, share, table, residuals)

    def _is_own(self, features: Array) -> Array:
        return (features >= self.first) & (features < self.columns.stop)

    def _check(self, failed: Array, states: Array, cells: Array) -> None:
        if failed[0]:  # The conditional's own code says what is wrong.
            self.whole.checked(self.whole.field(states, cells))

    def _score(self, share: Share, table: Array, residuals: Array) -> None:
        group, states = self.group, share.states
        shape = (len(states), group.size, group.width)
        field = self.rest.checked(residuals[:, : self.size].reshape(shape).astype(np.float64))
        is_free = np.isnan(share.known[:, self.columns][:, :: group.width])
        is_free = is_free.repeat(len(states) // len(is_free), axis=0)
        x = states[:, self.columns].reshape(shape)
        if not group.n_states:  # A square in float32 would drown a narrow unit far from 0.
            x = group.statistics(group.values(x).astype(np.float64))
        signs, shares = table[:, is_free.astype(np.intp)]
        log_p = np.einsum("rus,rus->ru", field, x) - group.log_normaliser(field)
        share.log_weights[...] += np.einsum("ru,ru->r", signs, log_p)
        surprises = shares[..., None] * (x - group.mean(field))
        residuals[:, : self.size], residuals[:, self.size :] = surprises.reshape(len(x), -1), 0

    def _new_room(self, states: Array) -> Room:
        counts = states.shape[1], self.size, self.group.n_states
        lanes = (aligned_zeros(count * WIDTH) for count in counts)
        pieces = (aligned_zeros(self.group.width * PIECE) for _ in range(2))
        return Room._make([*lanes, *pieces, np.zeros(WIDTH, np.int64), np.zeros(1, bool)])

    @functools.cached_property
    def _kind(self) -> Kind:
        group = self.group
        triples = (
            [each for each in group.indicators() if each[1] != ONE] if self.rest.tables else []
        )
        settings, indicators = np.array(group.settings(), np.float32), np.array(triples, np.float32)
        shape = group.width, group.n_states, group.is_unbounded
        return Kind(*shape, settings, indicators.reshape(-1, 3), FORBIDDEN)

    @functools.cached_property
    def _loose(self) -> Cliques:
        return _listed(self.rest)

    @functools.cached_property
    def _in_order(self) -> Cliques:
        """The loose cliques, and the pairs of a block within the layer."""
        inner = self.blocks[self._is_own(self.blocks[:, 0])]
        products = self.rest.products
        for _, count, start in inner:
            for x in self.whole.products:
                products += (x.take((x.spots >= start) & (x.spots < start + count * self.width)),)
        return _listed(replace(self.rest, products=products))


def _listed(conditional: Conditional) -> Cliques:
    def joined(parts: list[Array], dtype: type = np.int32) -> Array:
        return np.concatenate([np.zeros(0, dtype), *parts], dtype=dtype, casting="unsafe")

    def sorting(keys: Array, count: int) -> tuple[Array, Array]:
        return np.argsort(keys, kind="stable"), offsets(np.bincount(keys, minlength=count))

    products, tables, (n_units, width) = (
        conditional.products,
        conditional.tables,
        conditional.own.shape,
    )
    pairs = [x for x in products if x.parents.shape[1] == 1]
    order, pair_bounds = sorting(
        joined([x.children * width + x.slots for x in pairs]), n_units * width
    )
    pair_parents = joined([x.parents[:, 0] for x in pairs])[order]
    pair_spots = joined([x.spots for x in pairs])[order]

    longer = [x._replace(steps=0 * x.parents) for x in products if x.parents.shape[1] != 1]
    others: list[Links] = [*longer, *tables]
    order, bounds = sorting(joined([x.children for x in others]), n_units)
    slots, spots = (
        joined([x.slots for x in others]),
        joined([x.spots for x in others], float)[order],
    )
    strides = slots * (np.arange(len(slots)) >= sum(len(x.slots) for x in longer))
    counts = joined([np.full(len(x.spots), x.parents.shape[1]) for x in others])
    members = np.argsort(joined([x.children for x in others]).repeat(counts), kind="stable")
    parents = joined([x.parents.ravel() for x in others])[members]
    read = np.append(pair_parents, parents)
    steps = joined([x.steps.ravel() for x in others], np.float32)[members]
    fractions = (spots % 1).astype(np.float32)
    return Cliques(
        int(read.min()) if len(read) else 0, int(read.max(initial=-1)) + 1,
        pair_bounds, pair_parents, pair_spots,
        bounds, slots[order], strides[order], spots.astype(np.int64), fractions,
        offsets(counts[order]), parents, steps,
    )  # fmt: skip
