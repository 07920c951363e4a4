"""Conditionals with float32 weights, which draw and score many states at once."""

import functools
from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from energymodels.engine._matrix_kernels import MASK_BITS
from energymodels.engine._network_kernels import PANEL_COLUMNS, add_fields, two_state, whole_panels
from energymodels.model.conditional import Conditional, Links, is_matrix
from energymodels.model.model import Model
from energymodels.numerics.arrays import Array, aligned_zeros, round_up
from energymodels.numerics.vectors import WIDTH
from energymodels.units import Binary, Spin

__all__ = ["Layer", "Network", "Role", "Share", "new_matrix"]


class Role(NamedTuple):
    """What a pass does with a layer's units. Each pair is for known units, and for free ones."""

    draws: bool
    # What a unit's log-probability counts as in its state's log-weight, and in the gradient.
    signs: tuple[int, int]
    shares: tuple[int, int]


class Share(NamedTuple):
    """Some rows of features, NaN where free, and equally many consecutive states for each."""

    known: Array
    streams: Array
    rng: np.random.Generator
    states: Array
    log_weights: Array


def new_matrix(n_rows: int, n_features: int) -> Array:
    """Rows with room for a kernel to run on past any group's last unit."""
    return aligned_zeros((n_rows, round_up(n_features + MASK_BITS, WIDTH) + WIDTH // 2))


class Layer:
    """One group's conditional. Its pairs with a parent group form a block, unless they are few."""

    def __init__(self, conditional: Conditional, blocks: Array, rest: Conditional) -> None:
        self.group, self.blocks, self.rest, self.whole = (
            conditional.group,
            blocks,
            rest,
            conditional,
        )
        self.first, self.size = int(conditional.own.min()), conditional.own.size
        self.columns, self.width = (
            slice(self.first, self.first + self.size),
            round_up(self.size, WIDTH),
        )
        # The length of a row of fields, which is no power of 2, for the cache's sake.
        self.pitch = whole_panels(self.size) + WIDTH // 2
        parents = conditional.edges()[1]
        self.is_sequential = bool(((parents >= self.first) & (parents < self.columns.stop)).any())
        # Whether the states that are drawn for one row all give it the same field.
        self.reads_only_data = False
        self.is_compiled = type(self.group) in (Binary, Spin)

    def run(self, cells: Array, share: Share, role: Role, residuals: Array) -> None:
        """Draw and score the units, and leave statistics − means in `residuals`."""
        states, copies = share.states, len(share.states) // len(share.known)
        if role.draws and self.is_sequential:
            for level in self._levels:
                is_free = np.isnan(share.known[:, level.own[:, 0]])
                if is_free.any():
                    field = level.checked(level.field(states, cells))
                    drawn = self.group.statistics(self.group.draw(field, share.rng))
                    is_free = is_free.repeat(copies, axis=0)[..., None]
                    states[:, level.own] = np.where(is_free, drawn, states[:, level.own])
            role = role._replace(draws=False)
        is_shared = role.draws and self.reads_only_data
        masks = np.empty(len(states) * (states.shape[1] // MASK_BITS + 1), np.int64)
        add_fields(
            residuals,
            states,
            copies if is_shared else 1,
            cells,
            self.first,
            self.size,
            self.blocks,
            masks,
        )
        if self.rest.products or self.rest.tables:
            field = self.rest.field(states, cells).reshape(len(states), self.size)
            residuals[:, : self.size] += field - cells[self.columns]
        if not self.is_compiled:
            self._in_numpy(share, role, residuals)
            return
        two_state(
            residuals, states, share.known, share.streams, self.first, self.size,
            self.group.setting, role.draws, _as_array(role), share.log_weights,
            np.empty(WIDTH, np.float32),
        )  # fmt: skip

    @functools.cached_property
    def _levels(self) -> list[Conditional]:
        return self.whole.levels()

    def _in_numpy(self, share: Share, role: Role, residuals: Array) -> None:
        group, states = self.group, share.states
        shape = (len(states), group.size, group.width)
        field = self.rest.checked(residuals[:, : self.size].reshape(shape).astype(np.float64))
        is_free = np.isnan(share.known[:, self.columns][:, :: group.width])
        is_free = is_free.repeat(len(states) // len(is_free), axis=0)
        x = states[:, self.columns].reshape(shape)
        if role.draws and is_free.any():
            x = np.where(is_free[..., None], group.statistics(group.draw(field, share.rng)), x)
            states[:, self.columns] = x.reshape(len(x), self.size)
        if not group.n_states:  # A square in float32 would drown a narrow unit far from 0.
            x = group.statistics(group.values(x).astype(np.float64))
        signs, shares = _as_array(role)[:, is_free.astype(np.intp)]
        if signs.any():
            log_p = np.einsum("rus,rus->ru", field, x) - group.log_normaliser(field)
            share.log_weights[...] += (signs * log_p).sum(axis=1)
        residuals[:, self.size :] = 0
        surprises = shares[..., None] * (x - group.mean(field)) if shares.any() else 0 * field
        residuals[:, : self.size] = surprises.reshape(len(x), self.size)


class Network:
    """Layers in the order of drawing, which read the coefficient i from `cells[slot_of[i]]`.

    The cells begin with those of single features, and end with the blocks, from `n_loose` on.
    """

    def __init__(self, model: Model, conditionals: Iterable[Conditional]) -> None:
        polynomial, layout = model.polynomial, model.layout
        conditionals = [each for each in conditionals if each.group.size]
        place = np.full(polynomial.n_coefficients, -1)
        place[: layout.n_features] = place[polynomial.cells] = 0
        found = [_blocks(each, model) for each in conditionals]
        for _, rest in found:
            for links in rest.products:
                place[links.spots] = 0
        loose = np.flatnonzero(place == 0)
        place[loose] = np.arange(len(loose))
        self.n_loose = count = round_up(len(loose) + WIDTH, WIDTH)

        def renumbered(links: Links) -> Links:
            return links._replace(spots=place[np.rint(links.spots).astype(np.intp)])

        self.layers = []
        for conditional, (blocks, rest) in zip(conditionals, found, strict=True):
            width, table = round_up(conditional.own.size, WIDTH), []
            for links in blocks:
                rows = links.parents[:, 0] - (first := links.parents.min())
                columns = links.children * conditional.group.width + links.slots
                place[links.spots] = count + rows.astype(np.intp) * width + columns
                table.append((first, rows.max() + 1, count))
                count += int(rows.max() + 1) * width
            table_array = np.array(table, np.int64).reshape(-1, 3)
            self.layers.append(
                Layer(conditional.mapped(renumbered), table_array, rest.mapped(renumbered))
            )
        self.slot_of, self.cells = place, aligned_zeros(count + PANEL_COLUMNS)
        self.cells[place[place >= 0]] = model.coefficients[place >= 0]

    def cycles(self) -> float:
        """Roughly what one state's pass costs."""
        links = sum(
            x.parents.size for each in self.layers for x in each.rest.products + each.rest.tables
        )
        units = sum(layer.size * (1 if layer.is_compiled else 100) for layer in self.layers)
        return float(100 + (len(self.cells) - self.n_loose) / 40 + 20 * links + units)


def _blocks(conditional: Conditional, model: Model) -> tuple[list[Links], Conditional]:
    """The pairs of each block, and the conditional without them."""
    layout = model.layout
    blocks: list[Links] = []
    others: list[Links] = []
    for links in conditional.products:
        if links.parents.shape[1] > 1:
            others.append(links)
            continue
        groups = layout.group_of[layout.unit_of[links.parents[:, 0]]]
        for index in np.flatnonzero(np.bincount(groups)):
            part = links.take(groups == index)
            n_rows = int(np.ptp(part.parents)) + 1
            (blocks if is_matrix(len(part.spots), n_rows, conditional.own.size) else others).append(
                part
            )
    return blocks, replace(conditional, products=tuple(others))


@functools.cache
def _as_array(role: Role) -> Array:
    return np.array([role.signs, role.shares], np.float32)
