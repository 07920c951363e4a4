"""Variable elimination, which suits finite units on a graph of low treewidth."""

from collections.abc import Iterator

import numpy as np

from energymodels.exact import _elimination_kernels as kernels
from energymodels.exact.calls import OpenCalls
from energymodels.exact.factors import Factors
from energymodels.exact.graph import Graph
from energymodels.exact.method import draws_at_once
from energymodels.exact.ordering import Order
from energymodels.exact.weights import Given, Weights
from energymodels.numerics.arrays import Array, offsets, slices

__all__ = ["Elimination"]

# Kernels return to Python about this often, between rows, so that Ctrl-C works.
_SECONDS_AT_ONCE = 0.05


class Elimination:
    """A `Method`. Known units in longer products must have proper states, not probabilities."""

    least_seconds = 1.5e-4

    def __init__(self, graph: Graph, order: Order, calls: OpenCalls) -> None:
        self.calls = calls
        self.order, self.units = order, graph.units[order.vertices]
        self.n_states = graph.n_states[order.vertices].astype(np.int64)
        self.row_seconds = order.seconds + calls.table_seconds
        # All the messages, and a second copy of some while probabilities pass back.
        entries = np.exp2(order.bits) / self.n_states
        self.n_bytes = 8 * float(entries.sum() + 2 * entries.max()) + 200 * graph.size
        self.n_bytes += 400 * calls.n_cells
        self.setup_seconds = self.least_seconds + 1e-7 * graph.size + 5e-10 * self.n_bytes

    def __str__(self) -> str:
        return f"variable elimination of width {np.diff(self.order.starts).max()}"

    def solve(self, weights: Weights, given: Given, n_moments: int) -> tuple[Array, Array]:
        run, n_features = _Run(self, weights, given), given.known.shape[1]
        log_z, moments = given.constant.copy(), np.empty((len(given.known), n_moments))
        with_cliques = n_moments > n_features
        for rows, beliefs in self._each_batch(run, log_z, bool(n_moments), with_cliques):
            if with_cliques:
                moments[rows] = run.factors.moments(beliefs[:, : run.factors.n_values])
                for row in range(rows.start, rows.stop) if self.calls.tables else ():
                    run.add_call_moments(moments[row], row, beliefs[row - rows.start])
            if n_moments:
                run.write_means(moments[rows, :n_features], rows, beliefs)
        return log_z, moments

    def sums(self, weights: Weights, given: Given, shares: Array) -> tuple[Array, Array, Array]:
        run, log_z = _Run(self, weights, given), given.constant.copy()
        means, total = np.empty(given.known.shape), np.zeros(weights.polynomial.n_coefficients)
        of_factors = np.zeros((1, run.factors.n_values))
        for rows, beliefs in self._each_batch(run, log_z, True, True):
            run.write_means(means[rows], rows, beliefs)
            summed = shares[rows] @ beliefs
            of_factors += summed[: run.factors.n_values]
            run.add_call_moments(total, rows.start, summed)
        total += run.factors.moments(of_factors)[0]
        total[: given.known.shape[1]] = shares @ means
        return log_z, means, total

    def _each_batch(
        self, run: "_Run", log_z: Array, with_means: bool, with_cliques: bool
    ) -> Iterator[tuple[slice, Array]]:
        """Add to log Z some rows at a time, and yield those with their beliefs."""
        n_own = len(run.states)
        n_beliefs = n_own * with_means + run.n_values * with_cliques
        at_once = min(int(_SECONDS_AT_ONCE / self.row_seconds), 2**20 // max(n_beliefs, n_own))
        for rows in slices(len(log_z), 1 if run.varies else at_once):
            beliefs = np.empty((rows.stop - rows.start, n_beliefs))
            run.collect(rows, False, log_z[rows], beliefs)
            yield rows, beliefs

    def most_probable(self, weights: Weights, given: Given) -> tuple[Array, Array]:
        run, tops = _Run(self, weights, given), given.constant.copy()
        states = np.empty((len(tops), len(self.units), 1), np.int32)
        for row in range(len(tops)):
            run.collect(slice(row, row + 1), True, tops[row : row + 1], np.empty((1, 0)))
            run.trace(row, np.empty((0, 0)), states[row])
        return tops, run.features(given.known, states[:, :, 0])

    def draws(
        self, weights: Weights, given: Given, count: int, rng: np.random.Generator
    ) -> Iterator[tuple[int, slice, Array]]:
        at_once = min(count, kernels.BLOCK, 4 * draws_at_once(given.known.shape[1]))
        run = _Run(self, weights, given, at_once)
        for row, known in enumerate(given.known):
            run.collect(slice(row, row + 1), False, np.zeros(1), np.empty((1, 0)))
            for piece in slices(count, at_once):
                states = np.empty((len(self.units), piece.stop - piece.start), np.int32)
                run.trace(row, np.subtract(1, rng.random(states.shape)), states)
                yield row, piece, run.features(known, states.T)


class _Run:
    """The tree of buckets, with room for its messages, and the rows to run it on."""

    def __init__(self, plan: Elimination, weights: Weights, given: Given, n_draws: int = 1) -> None:
        self._given, self._units = given, plan.units
        self.factors = factors = weights.polynomial.derived(Factors)
        self.states, self._known = factors.states_of(plan.units), factors.known_states(given.known)
        # Functions' tables follow the factors' values.
        self._tables, self._coefficients = plan.calls.tables, weights.coefficients
        self._starts = factors.n_values + offsets([table.size for table in self._tables])
        self.n_values, n_states = int(self._starts[-1]), weights.polynomial.layout.n_states
        blocks = [t.block(at, n_states) for t, at in zip(self._tables, self._starts, strict=False)]
        self._cliques = factors.cliques_with(blocks) if blocks else factors.cliques
        self.varies = any(table.reads_known for table in self._tables)

        order, size = plan.order, len(plan.units)
        step, bucket_of = np.empty(size, np.int64), np.full(weights.polynomial.layout.n_units, -1)
        step[order.vertices] = bucket_of[plan.units] = np.arange(size)
        own, messages, first_clique, first_child, next_child = np.full((5, size + 1), -1)
        links = (first_clique, np.empty_like(self._cliques.starts), first_child, next_child)
        scopes = (order.starts, step[order.scopes])
        self._tree = kernels.Tree(
            plan.units, plan.n_states, *scopes, own, messages, bucket_of, *links
        )
        needs, n_before = np.zeros(4, np.int64), self.n_values + len(self.states)
        kernels.grow(self._cliques, self._tree, self.n_values, n_before, needs)

        n_inputs, n_offsets, n_spare, n_table = needs.tolist()
        if len(weights.workspace) < messages[-1]:
            weights.workspace = np.empty(messages[-1])
            weights.workspace[: factors.n_values] = factors.values(weights.coefficients)
        width = int((order.starts[1:] - order.starts[:-1]).max())
        self._work = kernels.Work(
            values=weights.workspace,
            beliefs=np.zeros(n_before + n_spare),
            inputs=np.empty((4, n_inputs), np.int64),
            strides=np.empty((n_inputs, width), np.int64),
            offsets=np.empty(max(n_offsets, n_inputs * n_draws), np.uint32),
            digit_of=np.empty(size, np.int64),
            digits=np.empty(width, np.int64),
            table=np.empty(max(n_table, (plan.n_states.max() + 2) * n_draws)),
        )
        self._tabulate(0, reads_known=False)

    def collect(self, rows: slice, maximise: bool, log_z: Array, beliefs: Array) -> None:
        """If the tables `vary`, there must be just one row."""
        self._tabulate(rows.start, reads_known=True)
        own = self.factors.own(self._given.take(rows).fields_on, self.states)
        arrays = (self._cliques, self._tree, self._work, own, self._known[rows])
        kernels.solve(*arrays, maximise, log_z, beliefs)

    def trace(self, row: int, uniforms: Array, states: Array) -> None:
        kernels.trace(self._cliques, self._tree, self._work, self._known[row], uniforms, states)

    def write_means(self, means: Array, rows: slice, beliefs: Array) -> None:
        features, found = self.factors.means(self.states, beliefs[:, -len(self.states) :])
        means[...] = self._given.known[rows]
        means[:, features] = found

    def add_call_moments(self, moments: Array, row: int, beliefs: Array) -> None:
        for table, start in zip(self._tables, self._starts, strict=False):
            shares = beliefs[start : start + table.size].reshape(len(table.units), -1).T
            run = table.given(self._given.known[row])
            run.add_moments(moments, table.states, shares, self._coefficients)

    def _tabulate(self, row: int, reads_known: bool) -> None:
        for table, start in zip(self._tables, self._starts, strict=False):
            if table.reads_known == reads_known:
                run = table.given(self._given.known[row])
                values = run.log_weights(table.states, self._coefficients, by_clique=True)
                self._work.values[start : start + table.size] = values.T.ravel()

    def features(self, known: Array, positions: Array) -> Array:
        """Rows of features, from the position of each bucket's state."""
        states = positions + self.factors.first_state[self._units]
        features = np.empty((len(states), known.shape[-1]))
        features[...] = np.nan_to_num(known)
        self.factors.write(features, states)
        return features
