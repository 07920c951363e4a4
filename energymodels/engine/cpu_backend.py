"""Training on the CPU's threads."""

import functools
from collections.abc import Callable, Mapping

import numpy as np

from energymodels.engine.backend import Minibatch, Training, updates_at_once
from energymodels.engine.chains import Chains
from energymodels.engine.intake import Intake
from energymodels.engine.pace import Pace
from energymodels.engine.parts import Parts
from energymodels.engine.phase import Clamped, Free, Phase
from energymodels.engine.plan import Tuning, plan_for
from energymodels.engine.probe import Probe
from energymodels.engine.tape import issue, issue_in_parts
from energymodels.engine.threads import split
from energymodels.engine.updates import EntryUpdate
from energymodels.numerics.arrays import Array, aligned_zeros, offsets
from energymodels.numerics.vectors import WIDTH

__all__ = ["CpuBackend"]

_CPU = Parts()


class CpuBackend:
    """An update is `sweep`, `gather`, `update`. They are recorded once, and played many times."""

    def __init__(
        self,
        training: Training,
        rng: np.random.Generator,
        tuning: Tuning | None = None,
        free: Callable[..., Free] = Free,
        parts: Parts = _CPU,
    ) -> None:
        """`free` builds each free phase, from the arguments of `Free`."""
        model, phases = training.model, training.phases
        self._plan = plan = plan_for(model, tuning, learning=True)
        weights = aligned_zeros(len(shared := plan.weights(model)))
        weights[...] = shared
        self._parts, self._weights = parts, parts.put(weights)
        counts = [phases.batch_size, *(f.n_chains or phases.batch_size for f in phases.free)]
        chains = [parts.chains(plan, self._weights, count, rng) for count in counts]
        for each in chains:
            each.write(training.start[np.arange(each.n_chains) % len(training.start)])
        bounds = offsets([each.n_tiles * each.lanes for each in chains]).tolist()
        self._statistics = statistics = parts.statistics(plan, training, bounds[-1])
        capacity = updates_at_once(training)
        data, *batches = (
            parts.batch(each, statistics.batch[first:last], 0 if first else capacity)
            for each, first, last in zip(chains, bounds, bounds[1:], strict=False)
        )
        self._intake = Intake(data, capacity)
        self._data = Clamped(data, self._intake, phases, statistics.offsets)
        self._free = [
            free(batch, first, settings, self._data, training)
            for batch, first, settings in zip(batches, bounds[1:], phases.free, strict=False)
        ]
        self._phases: list[Phase] = [self._data, *self._free]
        cycles = sum(phase.cycles for phase in self._phases)
        n_parts = len(split(min(each.n_tiles for each in chains), cycles))
        self._shares = [split(each.n_tiles, cycles, n_parts) for each in chains]

        self._blocks = parts.blocks(plan, training, self._weights, statistics)
        self._sparse = self._weights[: len(self._weights) - plan.blocks.n_cells]
        self._host_sparse = parts.get(self._sparse)
        self._entries = EntryUpdate(
            plan, training, self._host_sparse, statistics, self._blocks.entries
        )
        self._pace = Pace(max(n_parts, len(self._blocks.shares)) > 1)
        self._shares_of_rows = np.zeros(0)

    def advance(self, batches: Minibatch, steps: Array) -> bool:
        if not np.array_equal(batches.weights, self._shares_of_rows):
            self._weigh_rows(batches.weights)
        self._intake.put(batches, steps)
        return self._pace.play(self._step, len(steps))

    def sweep(self, threaded: bool) -> None:
        def run(part: int, data_tiles: slice, *free_tiles: slice) -> None:
            self._data.run(part, data_tiles)
            for phase, tiles in zip(self._free, free_tiles, strict=True):
                phase.run(part, tiles)

        issue_in_parts(run, *(s if threaded else [slice(0, s[-1].stop)] for s in self._shares))
        for phase in self._phases:
            phase.remember()

    def gather(self) -> None:
        self._statistics.gather(self._intake.clock)

    def update(self, threaded: bool) -> None:
        self._blocks.step(self._intake.step, self._entries.shifts, threaded)
        self._entries.step(self._intake.step)
        if self._host_sparse is not self._sparse:
            issue(lambda: np.copyto(self._sparse, self._parts.put(self._host_sparse)))

    def mark(self) -> None:
        self._probe.mark()

    def divergence(self) -> float:
        return self._probe.divergence(self._statistics.batch)

    def chains(self) -> Array:
        return self._persistent().read()

    def restart(self, features: Array) -> None:
        self._persistent().write(features)

    def parameters(self) -> Array:
        theta = self._entries.parameters()
        theta[self._blocks.entries] = self._blocks.values()
        return theta

    def state(self) -> dict[str, Array]:
        """On the CPU these are the arrays themselves, which the next update changes."""
        arrays = {name: self._parts.get(array) for name, array in self._device_arrays().items()}
        return arrays | self._arrays()

    def restore(self, state: Mapping[str, Array]) -> None:
        for name, array in self._device_arrays().items():
            array[...] = self._parts.put(state[name])
        for name, array in self._arrays().items():
            array[...] = state[name]

    def _step(self, threaded: bool) -> None:
        self._intake.advance()
        self.sweep(threaded)
        self.gather()
        self.update(threaded)

    def _weigh_rows(self, shares: Array) -> None:
        self._shares_of_rows, weights = shares.copy(), np.zeros(len(self._statistics.batch))
        for free in self._free:
            weight, n_chains = free.settings.weight, free.settings.n_chains
            weights[self._data.rows] += weight * shares
            weights[free.rows] = -weight * (1 / n_chains if n_chains else shares)
        self._statistics.row_weights[...] = self._parts.put(weights)

    @functools.cached_property
    def _probe(self) -> Probe:
        rows = np.concatenate([np.r_[phase.rows][:WIDTH] for phase in self._phases[:2]])
        return Probe(self._plan, self._weights, rows, self._parts)

    def _arrays(self) -> dict[str, Array]:
        """The state that is always the host's."""
        entries = {f"entries.{key}": array for key, array in self._entries.arrays().items()}
        return entries | {"offsets": self._statistics.offsets, "clock": self._intake.clock}

    def _device_arrays(self) -> dict[str, Array]:
        parts = {f"phase{index}": phase.arrays() for index, phase in enumerate(self._phases)}
        parts["blocks"] = self._blocks.arrays()
        arrays = {f"{part}.{key}": a for part, each in parts.items() for key, a in each.items()}
        return arrays | {"weights": self._weights}

    def _persistent(self) -> Chains:
        return next(free.chains for free in self._free if free.settings.n_chains)
