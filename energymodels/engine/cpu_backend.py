"""Training on the CPU's threads."""

from collections.abc import Callable, Mapping

import numpy as np

from energymodels.engine._update_kernels import Step
from energymodels.engine.backend import Minibatch, Training
from energymodels.engine.chains import Chains
from energymodels.engine.pace import Pace
from energymodels.engine.parts import CPU_PARTS, Parts
from energymodels.engine.phase import Clamped, Free, Phase
from energymodels.engine.plan import Tuning, plan_for
from energymodels.engine.probe import Probe
from energymodels.engine.threads import split
from energymodels.engine.updates import EntryUpdate, Statistics
from energymodels.numerics.arrays import Array, aligned_zeros, offsets, round_up
from energymodels.numerics.vectors import WIDTH

__all__ = ["CpuBackend"]

# Centering's offsets follow the data's means over about this many batches.
_OFFSET_MEMORY = 100


class CpuBackend:
    def __init__(
        self,
        training: Training,
        rng: np.random.Generator,
        tuning: Tuning | None = None,
        free: Callable[..., Free] = Free,
        parts: Parts = CPU_PARTS,
    ) -> None:
        """`free` builds each free phase, from the arguments of `Free`."""
        model, phases = training.model, training.phases
        plan = plan_for(model, tuning, learning=True)
        self._where = where = parts.where
        self._weights = where.put(plan.bind(model.coefficients))
        counts = [
            phases.batch_size,
            *(free.n_chains or phases.batch_size for free in phases.free),
        ]
        chains = [parts.chains(plan, self._weights, count, rng) for count in counts]
        for each in chains:
            each.write(np.resize(training.start, (each.n_chains, plan.layout.n_features)))
        bounds = offsets([each.n_tiles * each.lanes for each in chains]).tolist()
        matrix = where.matrix(round_up(bounds[-1], WIDTH), plan.n_positions)
        batches = [
            parts.batch(c, matrix[a:b]) for c, a, b in zip(chains, bounds, bounds[1:], strict=False)
        ]
        row_weights = where.put(aligned_zeros(len(matrix)))
        self._statistics = Statistics(
            matrix, bounds[-1], row_weights, *where.zeros((2, plan.n_positions))
        )
        self._statistics.offsets[plan.position] = where.put(training.start.mean(axis=0))
        self._sums = where.put(aligned_zeros((2, round_up(plan.n_positions, WIDTH))))
        self._n_batches = np.zeros((), np.int64)

        self._data = Clamped(batches[0], phases, self._statistics.offsets)
        self._free = [
            free(batch, first, settings, self._data, training)
            for batch, first, settings in zip(batches[1:], bounds[1:], phases.free, strict=False)
        ]
        self._phases: list[Phase] = [self._data, *self._free]
        self._weight = sum(free.weight for free in phases.free)
        cycles = sum(phase.cycles for phase in self._phases)
        n_parts = len(split(min(each.n_tiles for each in chains), cycles))
        self._shares = [split(each.n_tiles, cycles, n_parts) for each in chains]

        self._pace = Pace()
        self._probed = np.concatenate([np.r_[phase.rows][:WIDTH] for phase in self._phases[:2]])
        self._probe = Probe(plan, self._weights, len(self._probed), parts)
        self._blocks = parts.blocks(plan, training, self._weights, self._statistics)
        self._entries = EntryUpdate(
            plan, training, self._weights, self._statistics, self._blocks.entries, where
        )

    def sweep(self, batch: Minibatch) -> None:
        def run(part: int, data_tiles: slice, *free_tiles: slice) -> None:
            self._data.run(part, data_tiles, batch)
            for phase, tiles in zip(self._free, free_tiles, strict=True):
                phase.run(part, tiles, batch)

        self._pace.run(run, *self._shares)
        row_weights, weights = self._statistics.row_weights, self._where.put(batch.weights)
        row_weights[self._data.rows] = self._weight * weights
        for free in self._free:
            shares = 1 / free.settings.n_chains if free.settings.n_chains else weights
            row_weights[free.rows] = -free.settings.weight * shares
        for phase in self._phases:
            phase.remember(batch)

    def gather(self) -> None:
        batch, n_rows, row_weights, gradient, offsets = self._statistics
        self._n_batches[()] = count = int(self._n_batches) + 1
        self._where.sum_phases(
            gradient, offsets, self._sums, batch, row_weights, self._data.rows.stop, n_rows,
            float(self._weight), min(count, _OFFSET_MEMORY),
        )  # fmt: skip

    def update(self, step: Step) -> bool:
        pulls = self._statistics.gradient * self._entries.is_centred
        shifts = self._blocks.step(step, pulls, self._pace)
        self._pace.end_step()
        return self._entries.step(step, pulls, shifts)

    def mark(self) -> None:
        self._probe.mark()

    def divergence(self) -> float:
        return self._probe.divergence(self._statistics.batch[self._probed])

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
        arrays = {name: self._where.get(array) for name, array in self._arrays().items()}
        return arrays | {"n_batches": self._n_batches}

    def restore(self, state: Mapping[str, Array]) -> None:
        self._n_batches[...] = state["n_batches"]
        for name, array in self._arrays().items():
            array[...] = self._where.put(state[name])

    def _arrays(self) -> dict[str, Array]:
        parts = {"blocks": self._blocks.arrays(), "entries": self._entries.arrays()}
        parts |= {f"phase{index}": phase.arrays() for index, phase in enumerate(self._phases)}
        return {
            "weights": self._weights,
            "batch": self._statistics.batch,
            "offsets": self._statistics.offsets,
            **{f"{part}.{key}": a for part, arrays in parts.items() for key, a in arrays.items()},
        }

    def _persistent(self) -> Chains:
        return next(free.chains for free in self._free if free.settings.n_chains)
