"""An optimizer's steps on a directed network, along the centered gradient of Σ weight · log p."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from energymodels.engine._matrix_kernels import MASK_BITS
from energymodels.engine._network_kernels import keep_rows, step_block
from energymodels.engine._update_kernels import PANEL, Moments, Step
from energymodels.engine.network import Layer, Network
from energymodels.engine.network_entries import NetworkEntries, scale_entries
from energymodels.engine.threads import run_parts, split
from energymodels.model.model import Model
from energymodels.numerics.arrays import Array, aligned_zeros, round_up, slices
from energymodels.numerics.vectors import WIDTH

__all__ = ["NetworkUpdate"]

# Centering's offsets follow the states' means over about this many batches.
_OFFSET_MEMORY = 100
# One call steps about this many weights.
_TASK_CELLS = 10**5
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
    """

    def __init__(
        self, network: Network, model: Model, scales: Array, decays: Array, biases: Array
    ) -> None:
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
        self._offsets, self._n_batches = aligned_zeros(model.layout.n_features), np.zeros(())
        self._kept = aligned_zeros((0, 0))
        self._scratch: dict[int, tuple[Array, Array, Array]] = {}

    def step(
        self, states: Array, residuals: Mapping[Layer, Array], weights: Array, step: Step
    ) -> bool:
        """Step along the gradient of the first states, one for each weight. Is all still finite?

        The residuals are used up.
        """
        cells, gradient, offsets = self._network.cells, self._gradient, self._offsets
        weights = weights.astype(np.float32)
        if len(self._kept) < len(weights):
            self._kept = aligned_zeros((len(weights), states.shape[1]))
        kept, sums = (
            self._kept[: np.count_nonzero(weights)],
            np.zeros(round_up(len(offsets), WIDTH), np.float32),
        )
        keep_rows(kept, states, weights, False, sums)
        self._n_batches += 1
        means = sums[: len(offsets)] / max(weights.sum(), 1e-30)
        offsets += (means - offsets) / min(float(self._n_batches), _OFFSET_MEMORY)

        gradient[self._entries.slots], pulls = 0, {}
        for layer in self._network.layers:
            mine, pulls[layer] = residuals[layer], np.zeros(layer.width, np.float32)
            keep_rows(mine, mine, weights, True, pulls[layer])
            gradient[layer.columns] = pulls[layer][: layer.size]
            pulls[layer][: layer.size] *= self._is_centred[layer.columns]
            if layer.rest.products or layer.rest.tables:
                shape = len(kept), *layer.rest.own.shape
                layer.rest.add_gradient(
                    gradient, kept, mine[: len(kept), : layer.size].reshape(shape)
                )

        def step_tasks(part: int) -> None:
            scratch = self._scratch_for(part, len(weights))
            for layer, start, first, count, has_tied, shifts in self._tasks[parts[part]]:
                batch = kept, first, count, residuals[layer], offsets
                if has_tied:
                    rest = *batch, 0 * pulls[layer], shifts, *scratch
                    step_block(gradient, start, self._penalised, self._tied, _PLAIN, *rest)
                rest = *batch, pulls[layer], shifts, *scratch
                step_block(cells, start, self._penalised, self._moments, step, *rest)

        cycles = (len(kept) / 40 + 1) * (len(cells) - self._network.n_loose)
        parts = split(len(self._tasks), cycles)
        run_parts(step_tasks, len(parts))
        with np.errstate(all="ignore"):  # A run that diverges is caught by the result.
            return self._step_entries(step)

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
            "n_batches": self._n_batches,
        }

    def _step_entries(self, step: Step) -> bool:
        cells, gradient, entries = self._network.cells, self._gradient, self._entries
        slots, children, parents = self._pairs
        arms = self._offsets[parents] * self._is_centred[children]
        raw = gradient[entries.slots]
        np.subtract.at(gradient, slots, arms * gradient[children])
        before = entries.coefficients(relative=True) if len(slots) else raw
        is_finite = entries.step(raw, gradient[entries.slots], step)
        shifts = np.zeros(len(self._offsets))
        if len(slots):
            gradient[entries.slots] = entries.coefficients(relative=True) - before
            shifts += np.bincount(children, arms * gradient[slots], len(shifts))
        for task in self._tasks:
            shifts[task.layer.columns] += task.shifts[: task.layer.size]
        entries.update.theta[self._biases] -= shifts[self._is_centred]
        cells[entries.slots] = entries.coefficients()
        return is_finite and math.isfinite(shifts.sum())

    def _scratch_for(self, part: int, n_rows: int) -> tuple[Array, Array, Array]:
        if part not in self._scratch:
            self._scratch[part] = (
                aligned_zeros((PANEL, round_up(n_rows, MASK_BITS) + WIDTH // 2)),
                aligned_zeros(PANEL * max([0, *(layer.pitch for layer in self._network.layers)])),
                np.zeros(PANEL * (n_rows // MASK_BITS + 1), np.int64),
            )
        return self._scratch[part]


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
