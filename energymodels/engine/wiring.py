"""A model's function calls as the flat arrays that the sweep reads."""

import numpy as np

from energymodels.engine._call_kernels import Bench, Wiring
from energymodels.engine.ordering import Ordering
from energymodels.model.polynomial import Polynomial
from energymodels.numerics.arrays import Array, aligned_zeros, offsets

__all__ = ["Switchboard"]

# A number with more addends than this is cached, and a shorter one is added up when it is needed.
_MOST_UNCACHED = 2
_NOTHING = np.zeros(0, np.int64)


class Switchboard:
    """Holds the formulas themselves, so that each process finds its own addresses for them."""

    def __init__(self, polynomial: Polynomial, ordering: Ordering) -> None:
        layout, self.functions = polynomial.layout, polynomial.functions
        self._runs = runs = list(self.functions)
        sizes = np.array([calls.row_size for calls in runs], np.int64)
        n_cliques = np.array([calls.n_cliques for calls in runs], np.int64)
        first_numbers = offsets(sizes * n_cliques)
        run_of = np.repeat(np.arange(len(runs)), [len(calls.cells) for calls in runs])
        cells = np.concatenate([_NOTHING, *(calls.cells for calls in runs)])
        features = np.concatenate([_NOTHING, *(calls.features for calls in runs)])
        numbers, places = cells + first_numbers[run_of], cells % sizes[run_of]

        counts = np.bincount(numbers, minlength=first_numbers[-1])
        is_cached = np.append(counts > _MOST_UNCACHED, False)
        self._n_cached = int(is_cached.sum())

        # The addends that read a unit, by unit and then by clique.
        own = np.flatnonzero(features >= 0)
        firsts = layout.first_feature[layout.unit_of[features[own]]]
        order = np.argsort(ordering.position[firsts], kind="stable")
        own, firsts = own[order], firsts[order]
        positions, rows = ordering.position[firsts], (numbers - places)[own]
        begins = np.flatnonzero(np.diff(positions, prepend=-1) | np.diff(rows, prepend=-1))
        ends = np.append(begins[1:], len(own))[: len(begins)]

        bounds = 2 * len(runs) + offsets([len(calls.bounds) for calls in runs])[:-1]
        serial = [stage.group for stage in ordering.stages if stage.serial]
        constants = [
            g.settings()[2:] if g.levels is None else g.statistics(g.levels).ravel() for g in serial
        ]
        # For each stage, where its constants start, or −1 if no function reads its units.
        self.stage_constants = np.full(len(ordering.stages), -1)
        is_serial = np.array([stage.serial for stage in ordering.stages], bool)
        self.stage_constants[is_serial] = offsets([len(part) for part in constants])[:-1]
        self.wiring = Wiring(
            starts=offsets(
                np.bincount(positions[begins], minlength=ordering.n_positions if runs else 0)
            ),
            cliques=np.stack([run_of[own[begins]], rows[begins], begins, ends], axis=1),
            own=np.stack([places[own], features[own] - firsts, own], axis=1),
            numbers=np.stack([offsets(counts), np.where(is_cached, is_cached.cumsum() - 1, -1)], 1),
            addends=np.where(features < 0, -1, ordering.position[features]).astype(np.int64)
            if runs
            else _NOTHING,
            runs=np.concatenate([np.stack([bounds, sizes], 1).ravel(), *(c.bounds for c in runs)]),
            constants=np.concatenate([[], *constants]),
        )
        self.n_weights = len(features) + len(runs)
        self._longest_row = int(sizes.max(initial=0))
        self._most_trials = max([2, *(group.n_states for group in serial)])
        self._widest = max([2, *(group.width for group in serial)])
        n_trials = np.where(layout.n_states, layout.n_states, 16)[layout.unit_of[firsts[begins]]]
        # How many calls a sweep makes, and how many numbers it passes for each chain.
        self.n_calls, self.n_numbers = len(begins), int(n_trials @ (sizes[run_of[own[begins]]] + 2))

    def weights(self, multipliers: Array, operands: Array) -> Array:
        return np.concatenate([*(calls.weights(operands) for calls in self._runs), multipliers])

    def new_bench(self, lanes: int) -> Bench:
        count = self._most_trials * lanes
        sizes = self._n_cached * lanes, (self._longest_row + 2) * count, self._widest * count
        return Bench._make(
            [
                np.array([0, *(calls.address for calls in self._runs), 0], np.int64),
                *(aligned_zeros(size, np.float64) for size in sizes),
                aligned_zeros((4, count), np.float64),
            ]
        )

    def check(self, bench: Bench) -> None:
        """Raise an error if a formula has failed on this bench."""
        if failed := int(bench.addresses[-1]):
            bench.addresses[-1] = 0
            raise self._runs[failed - 1].failure()
