"""A directed model's conditionals, with their weights in float32."""

import functools
from dataclasses import replace

import numpy as np

from energymodels.engine._network_kernels import PANEL_COLUMNS
from energymodels.engine.layer import Layer
from energymodels.model.conditional import Conditional, Links, conditionals, is_matrix
from energymodels.model.directed import Directed
from energymodels.model.layout import Layout
from energymodels.model.model import Model
from energymodels.model.polynomial import Polynomial
from energymodels.numerics.arrays import Array, aligned_zeros, round_up
from energymodels.numerics.vectors import WIDTH

__all__ = ["Network", "Networks"]


class Networks:
    """The generative network p below a model's top, and its recognition network q."""

    def __init__(self, model: Directed) -> None:
        self.model = model

    @functools.cached_property
    def generative(self) -> "Network":
        return Network(self.model.undirected(), self.model.order, tuple(self.model.conditionals))

    @functools.cached_property
    def recognition(self) -> "Network":
        model, drawn = self.model, self.model.recognised
        order = (*(name for name in model.order if name not in drawn), *drawn)
        return Network(model.recognition or model.undirected(), order, drawn)

    @property
    def cycles(self) -> float:
        """Roughly what it costs to take one state through both."""
        return self.generative.cycles + self.recognition.cycles

    @property
    def weighing_cycles(self) -> float:
        """The same, with the top's part of its weight."""
        return self.cycles + self.model.top_model().polynomial.n_coefficients / 3


class Network:
    """The layers of the groups `names`, which read the coefficient i from `cells[slot_of[i]]`.

    The cells begin with those of single features, and end with the blocks, from `n_loose` on.
    """

    def __init__(self, model: Model, order: tuple[str, ...], names: tuple[str, ...]) -> None:
        wiring = model.polynomial.derived(_wiring, order, names)
        self.layers, self.slot_of, self.n_loose, n_cells = wiring
        # Coefficients that no layer reads have the slot −1, which is padding.
        self.cells = aligned_zeros(n_cells + PANEL_COLUMNS + 1)
        self.cells[self.slot_of] = model.coefficients
        self.cells[-1] = 0
        loose = (x for layer in self.layers for x in layer.rest.products + layer.rest.tables)
        units = sum(layer.size * (1 if layer.is_two_state else 50) for layer in self.layers)
        self.cycles = (
            100 + (n_cells - self.n_loose) / 40 + sum(x.parents.size for x in loose) + units
        )


def _wiring(
    polynomial: Polynomial, order: tuple[str, ...], names: tuple[str, ...]
) -> tuple[list[Layer], Array, int, int]:
    by_name, layout = polynomial.derived(conditionals, order), polynomial.layout
    wholes = [by_name[name] for name in names if by_name[name].group.size]
    place = np.full(polynomial.n_coefficients, -1)
    place[: layout.n_features] = place[polynomial.cells] = 0
    found = [_blocks(whole, layout) for whole in wholes]
    for _, rest in found:
        for links in rest.products:
            place[links.spots] = 0
    loose = np.flatnonzero(place == 0)
    place[loose] = np.arange(len(loose))
    n_loose = count = round_up(len(loose) + WIDTH, WIDTH)

    def renumbered(links: Links) -> Links:
        # A table's spot lies between two cells if a parent is a spin.
        below = links.spots.astype(np.intp)
        return links._replace(spots=links.spots - below + place[below])

    layers = []
    for whole, (blocks, rest) in zip(wholes, found, strict=True):
        width, table = round_up(whole.own.size, WIDTH), []
        for links in blocks:
            rows = links.parents[:, 0] - (first := links.parents.min())
            columns = links.children * whole.group.width + links.slots
            place[links.spots] = count + rows.astype(np.intp) * width + columns
            table.append((first, rows.max() + 1, count))
            count += int(rows.max() + 1) * width
        table_array = np.array(table, np.int64).reshape(-1, 3)
        layers.append(Layer(whole.mapped(renumbered), table_array, rest.mapped(renumbered)))
    return layers, place, n_loose, count


def _blocks(conditional: Conditional, layout: Layout) -> tuple[list[Links], Conditional]:
    """The pairs of each block, and the conditional without them."""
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
            is_block = is_matrix(len(part.spots), n_rows, conditional.own.size)
            (blocks if is_block else others).append(part)
    return blocks, replace(conditional, products=tuple(others))
