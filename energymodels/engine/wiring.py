"""A model's function calls as the flat arrays that the sweep reads."""

import numpy as np

from energymodels.engine._call_kernels import Bench, Wiring
from energymodels.engine.ordering import Ordering, Stage
from energymodels.engine.reads import Reads, find_reads, n_equal_from
from energymodels.model.layout import Layout
from energymodels.model.polynomial import Polynomial
from energymodels.numerics.arrays import Array, aligned_zeros, offsets
from energymodels.numerics.vectors import WIDTH

__all__ = ["Switchboard"]

# A number with more addends than this is cached, and a shorter one is added up when it is needed.
_MOST_UNCACHED = 2
# The most vectors that a slice step keeps between its trials, and about how many pairs it tries.
_MOST_SETTLED, _SLICE_TRIES = 2**14, 6


class Switchboard:
    """Holds the formulas themselves, so that each process finds its own addresses for them."""

    def __init__(self, polynomial: Polynomial, ordering: Ordering) -> None:
        layout, self.functions = polynomial.layout, polynomial.functions
        self._runs = runs = list(self.functions)
        reads = polynomial.derived(find_reads)
        counts = np.bincount(reads.numbers, minlength=reads.n_numbers)
        is_cached = np.append(counts > _MOST_UNCACHED, False)
        self._n_cached, self.n_weights = int(is_cached.sum()), len(reads.features) + len(runs)

        positions = ordering.position[layout.first_feature[reads.units]]
        cliques = reads.cliques[np.argsort(positions, kind="stable")]
        starts = offsets(np.bincount(positions, minlength=ordering.n_positions if runs else 0))
        self.is_independent, n_alike = _vectors(ordering.stages, reads, starts, cliques)
        constants = [_constants(stage) for stage in ordering.stages]
        # For each stage, where its constants start, or −1 if no function reads its units.
        lengths = np.array([len(part) for part in constants], np.int64)
        self.stage_constants = np.where(lengths, offsets(lengths)[:-1], -1)
        sizes = np.array([calls.row_size for calls in runs], np.int64)
        bounds = 2 * len(runs) + offsets([len(calls.bounds) for calls in runs])[:-1]
        self.wiring = Wiring(
            starts=starts,
            cliques=cliques,
            own=reads.own,
            numbers=np.stack([offsets(counts), np.where(is_cached, is_cached.cumsum() - 1, -1)], 1),
            addends=np.where(reads.features < 0, np.int64(-1), ordering.position[reads.features]),
            runs=np.concatenate([np.stack([bounds, sizes], 1).ravel(), *(c.bounds for c in runs)]),
            constants=np.concatenate([[], *constants]),
            n_alike=n_alike,
        )
        self._size_up(layout, reads, sizes, n_alike[positions])
        # How many vectors of units a single chain moves.
        self.n_vectors = int(np.sum(1 / np.minimum(n_alike[n_alike > 0], WIDTH)))

    def _size_up(self, layout: Layout, reads: Reads, sizes: Array, n_alike: Array) -> None:
        """Work out the memory and the time that the calls need. `n_alike` is by clique."""
        run, _, begin, end, n_alike_cliques = reads.cliques.T
        n_vectors = sizes[run] + end - begin + 1  # What a clique settles.
        n_states = layout.n_states[reads.units]
        per_real_unit = np.bincount(reads.units, n_vectors * (n_states == 0), 1)
        self._n_settled = int(n_vectors.max(initial=min(per_real_unit.max(), _MOST_SETTLED)))
        self._longest_row = int(sizes.max(initial=0))
        self._most_trials = int(n_states.max(initial=2))
        self._widest = int(layout.widths[reads.units].max(initial=4))
        # Processor cycles: those for each vector of sites, and those for each site.
        n_tries, n_trials = np.where(n_states, 1, _SLICE_TRIES), np.maximum(n_states, 2)
        per_vector = n_tries * (100 + 6 * n_vectors * n_trials)
        costs = np.array([calls.evaluator.cycles for calls in self._runs])[run]
        per_site = float(n_tries * n_trials @ costs)
        shares = np.where(n_alike > 1, n_alike, n_alike_cliques)
        self._cycles = per_vector @ (1 / np.minimum(shares, WIDTH)) + 8 * n_vectors.sum() + per_site
        self._tile_cycles = per_vector.sum() + WIDTH * per_site

    def cycles(self, lanes: int) -> float:
        """Roughly what the calls add to a sweep of one tile."""
        return float(self._cycles if lanes == 1 else self._tile_cycles)

    def weights(self, multipliers: Array, operands: Array) -> Array:
        return np.concatenate([*(calls.weights(operands) for calls in self._runs), multipliers])

    def new_bench(self, lanes: int, width: int = WIDTH) -> Bench:
        """Working memory for tiles of `lanes` chains, and vectors of `width` lanes."""
        shapes: list[int | tuple[int, int]] = [
            self._n_cached * lanes,
            (2, self._n_settled * width),
            (self._longest_row + 2) * self._most_trials * width,
            self._widest * width,
            2 * self._most_trials * width,
        ]
        addresses = np.array(
            [*(calls.evaluator.compiled.address for calls in self._runs), 0], np.int64
        )
        return Bench(addresses, *(aligned_zeros(shape, np.float64) for shape in shapes))

    def check(self, bench: Bench) -> None:
        """Raise an error if a formula has failed on this bench."""
        if failed := int(bench.addresses[-1]):
            bench.addresses[-1] = 0
            raise self._runs[failed - 1].failure()


def _constants(stage: Stage) -> Array:
    group = stage.group
    if not stage.serial:
        return np.zeros(0)
    return np.ravel(
        group.settings()[2:] if group.levels is None else group.statistics(group.levels)
    )


def _vectors(
    stages: list[Stage], reads: Reads, starts: Array, cliques: Array
) -> tuple[Array, Array]:
    """Whether each stage's units are independent given the rest, and `Wiring.n_alike`."""
    is_independent, n_alike = np.ones(len(stages), bool), np.zeros(len(starts), np.int64)
    for index, (_, _, units, start, is_serial) in enumerate(stages):
        if is_serial:
            bounds = starts[start : start + len(units) + 1]
            rows = cliques[bounds[0] : bounds[-1], 1]
            is_independent[index] = len(np.unique(rows)) == len(rows)
            # A vector is better filled by a unit's own cliques, if it has more of those.
            left = n_equal_from(reads.signatures[units])
            is_fuller = is_independent[index] & (left >= np.minimum(np.diff(bounds), WIDTH))
            n_alike[start : start + len(units)] = np.where(is_fuller, left, 1)
    return is_independent, n_alike
