"""An optimizer's steps on a directed network, along the centered gradient of Σ weight · log p."""

import functools
import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from energymodels.engine._matrix_kernels import MASK_BITS
from energymodels.engine._network_kernels import keep_residuals, keep_states, step_block
from energymodels.engine._update_kernels import PANEL, Moments, Step
from energymodels.engine.layer import Layer
from energymodels.engine.network import Network
from energymodels.engine.network_entries import NetworkEntries, scale_entries
from energymodels.engine.particles import Job
from energymodels.engine.tape import issue
from energymodels.engine.threads import split
from energymodels.model.model import Model
from energymodels.numerics.arrays import Array, aligned_zeros, round_up, slices
from energymodels.numerics.vectors import WIDTH

__all__ = ["NetworkUpdate"]

# One call steps about this many weights.
_TASK_CELLS = 30_000
# A step that writes the gradient itself.
_PLAIN = Step(1.0, 0.0, 1.0, 0.0, 0.0, 0.0, 0.0)


class _Task(NamedTuple):
    """The weights at `start`, onto a layer from some consecutive parents."""

    layer: Layer
    start: int
    first: int
    n_parents: int
    has_tied: bool
    shifts: Array


class NetworkUpdate:
    """A block's untied weights are stepped where they lie, and all else through its entries of θ.

    `scales`, `decays` and `biases` are as in a `Training`, for the model that the network is of.
    An update is `gather`, the jobs of `step_blocks`, and `step_entries`.
    """

    def __init__(
        self, network: Network, model: Model, scales: Array, decays: Array, biases: Array,
        n_states: int,
    ) -> None:  # fmt: skip
        polynomial, n_cells = model.polynomial, len(network.cells)
        self._network, self._theta = network, model.parameter_vector()
        sources, slots = polynomial.sources, network.slot_of[polynomial.targets]
        moves = (scales[sources] > 0) & (slots >= 0)
        alone = (
            np.bincount(sources)[sources] + np.bincount(polynomial.targets)[polynomial.targets] == 2
        )
        in_place = moves & alone & (slots >= network.n_loose) & (polynomial.factors == 1)
        in_place &= not len(polynomial.computed.entries)
        sigmas = scale_entries(network, model, scales)
        in_place &= sigmas[slots] < 0
        self._placed = sources[in_place], slots[in_place]
        self._moments = Moments._make(aligned_zeros(n_cells) for _ in range(3))
        self._penalised, self._gradient, is_tied = (aligned_zeros(n_cells) for _ in range(3))
        self._moments.scale[slots[in_place]] = scales[sources[in_place]]
        self._penalised[slots[in_place]] = decays[sources[in_place]]
        self._entries = NetworkEntries(network, model, moves & ~in_place, scales, decays, sigmas)
        is_tied[self._entries.slots] = 1
        self._tied = self._moments._replace(scale=is_tied)

        self._tasks = []
        for layer in network.layers:
            for first, count, start in layer.blocks.tolist():
                for rows in slices(count, round_up(_TASK_CELLS // layer.width + 1, PANEL)):
                    cells = slice(start + rows.start * layer.width, start + rows.stop * layer.width)
                    place = cells.start, first + rows.start, rows.stop - rows.start
                    self._tasks.append(
                        _Task(layer, *place, bool(is_tied[cells].any()), aligned_zeros(layer.width))
                    )
        self._is_centred = np.isin(biases, self._entries.numbers)
        self._biases = np.searchsorted(self._entries.numbers, biases[self._is_centred])
        self._pairs = _pairs(network, is_tied > 0, self._entries.is_relative)
        self._offsets = aligned_zeros(round_up(model.layout.n_features, WIDTH))
        self._pulls = {layer: aligned_zeros(layer.width) for layer in network.layers}
        # The first states' shares of the gradient, and those that have one.
        self.weights = np.zeros(n_states, np.float32)
        self._kept = aligned_zeros((n_states, len(self._offsets) + WIDTH // 2))
        self._counts = np.zeros(2, np.int64)

    def gather(self, states: Array, residuals: Mapping[Layer, Array]) -> None:
        """Issue the biases' gradient. The residuals are weighted, and left for `step_blocks`."""
        sums = np.zeros_like(self._offsets)
        issue(keep_states, self._kept, states, self.weights, sums, self._offsets, self._counts)
        for layer, pulls in self._pulls.items():
            own = self._gradient[layer.columns], self._is_centred[layer.columns]
            issue(keep_residuals, residuals[layer], self.weights, *own, pulls)

    def step_blocks(
        self, residuals: Mapping[Layer, Array], step: Array, n_threads: int
    ) -> list[Job]:
        cells, n_rows = self._network.cells, len(self.weights)

        def run(tasks: slice) -> None:
            scratch = (
                aligned_zeros((PANEL, round_up(n_rows, MASK_BITS) + WIDTH // 2)),
                aligned_zeros(PANEL * max([0, *(layer.pitch for layer in self._pulls)])),
                np.zeros(PANEL * (n_rows // MASK_BITS + 1), np.int64),
            )
            for layer, start, first, count, has_tied, shifts in self._tasks[tasks]:
                batch = self._kept, self._counts, first, count, residuals[layer], self._offsets
                if has_tied:
                    issue(self._gradient[start : start + count * layer.width].fill, 0)
                    rest = np.array(_PLAIN), *batch, 0 * self._pulls[layer], shifts, *scratch
                    issue(step_block, self._gradient, start, self._penalised, self._tied, *rest)
                rest = step, *batch, self._pulls[layer], shifts, *scratch
                issue(step_block, cells, start, self._penalised, self._moments, *rest)

        cycles = (n_rows / 40 + 1) * (len(cells) - self._network.n_loose)
        parts = split(
            len(self._tasks), cycles, min(len(split(len(self._tasks), cycles)), n_threads)
        )
        return [functools.partial(run, tasks) for tasks in parts]

    def step_entries(self, residuals: Mapping[Layer, Array], step: Array) -> bool:
        """Step all other parameters, and say whether everything is still finite."""
        cells, gradient, entries = self._network.cells, self._gradient, self._entries
        slots, children, parents = self._pairs
        gradient[len(self._is_centred) : self._network.n_loose], count = 0, self._counts[0]
        for layer in self._pulls:
            if layer.has_loose_cliques:
                mine = residuals[layer][:count, : layer.size].reshape(count, *layer.rest.own.shape)
                layer.rest.add_gradient(gradient, self._kept[:count], mine)
        raw, shifts = gradient[entries.slots], np.zeros(len(self._is_centred))
        with np.errstate(all="ignore"):  # A run that diverges is caught by the result.
            if len(slots):
                arms = self._offsets[parents] * self._is_centred[children]
                np.subtract.at(gradient, slots, arms * gradient[children])
                before = entries.coefficients(relative=True)
            is_finite = entries.step(raw, gradient[entries.slots], step)
            if len(slots):
                gradient[entries.slots] = entries.coefficients(relative=True) - before
                shifts += np.bincount(children, arms * gradient[slots], len(shifts))
            for task in self._tasks:
                shifts[task.layer.columns] += task.shifts[: task.layer.size]
            entries.update.theta[self._biases] -= shifts[self._is_centred]
            cells[entries.slots] = entries.coefficients()
        return is_finite and math.isfinite(shifts.sum())

    def parameters(self) -> Array:
        theta = self._theta.copy()
        theta[self._placed[0]] = self._network.cells[self._placed[1]]
        theta[self._entries.numbers] = self._entries.theta()
        return theta

    def arrays(self) -> dict[str, Array]:
        """All that later steps depend on, to be read or overwritten."""
        return self._entries.arrays() | {
            "cells": self._network.cells,
            "cells_first": self._moments.first,
            "cells_second": self._moments.second,
            "offsets": self._offsets,
            "counts": self._counts,
        }


def _pairs(network: Network, is_loose: Array, is_relative: Array) -> Array:
    """The cell, child and parent of each pair that is centered outside the kernel."""
    found = [np.zeros((3, 0), np.intp)]
    for layer in network.layers:
        own = layer.whole.own
        for links in layer.whole.products:
            if links.parents.shape[1] == 1:
                found.append(
                    np.array([links.spots, own[links.children, links.slots], links.parents[:, 0]])
                )
        if not layer.group.n_states:  # x² is a pair of x with itself, from either end.
            found += [own[~is_relative[own[:, 0]]][:, [1, 0, 0]].T] * 2
    pairs = np.hstack(found)
    return np.asarray(pairs[:, is_loose[pairs[0]]])
