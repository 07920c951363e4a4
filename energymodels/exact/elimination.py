"""Variable elimination, which suits finite units on a graph of low treewidth."""

from collections.abc import Iterator

import numpy as np

from energymodels.exact import _elimination_kernels as kernels
from energymodels.exact.calls import OpenCalls
from energymodels.exact.factors import Factors, state_numbers
from energymodels.exact.graph import Graph
from energymodels.exact.method import Method
from energymodels.exact.ordering import Order
from energymodels.exact.weights import Given, Weights
from energymodels.numerics.arrays import Array, offsets, round_up, slices
from energymodels.numerics.streams import STREAM_WORDS, new_streams
from energymodels.numerics.vectors import WIDTH

__all__ = ["Elimination"]

# Rows that run side by side, and the most entries that their messages may have in all.
_MOST_LANES, _LANES_ENTRIES = 128, 2**21
# Draws that are made at a time, and the most features that they may have in all.
_MOST_DRAWS, _DRAWS_FEATURES = 2**14, 2**23


class Elimination(Method):
    """Known units in longer products must have proper states, not probabilities.

    So must those of its own `units` that a row knows, which are pinned there.
    """

    least_seconds = 1.5e-4

    def __init__(self, graph: Graph, order: Order, calls: OpenCalls, n_rows: int) -> None:
        self.calls = calls
        self.order, self.units = order, graph.units[order.vertices]
        self.n_states = graph.n_states[order.vertices].astype(np.int64)
        entries = np.exp2(order.bits) / self.n_states
        room = _LANES_ENTRIES / (entries.sum() + self.n_states.sum())
        # Functions that read known units have other tables in each row.
        self.lanes = 1 if calls.mixed_seconds else int(max(min(n_rows, _MOST_LANES, room), 1))
        self.row_seconds = order.seconds(self.lanes) + calls.table_seconds
        # All the messages, and a second copy of some while probabilities pass back.
        self.n_bytes = 8 * self.lanes * float(entries.sum() + 2 * entries.max()) + 200 * graph.size
        self.n_bytes += 400 * calls.n_cells
        self.setup_seconds = self.least_seconds + 1e-7 * graph.size + 5e-10 * self.n_bytes

    def __str__(self) -> str:
        return f"variable elimination of width {np.diff(self.order.starts).max()}"

    def solve(self, weights: Weights, given: Given, n_moments: int) -> tuple[Array, Array]:
        if n_moments > given.known.shape[1]:
            run, moments = _Run(self, weights, given, 1), np.empty((len(given.known), n_moments))
            for rows in run.batches():
                run.fill_means(means := given.known[rows].astype(np.float64), np.ones(1))
                moments[rows] = run.take_moments(rows.start)
                moments[rows, : means.size] = means
            return run.log_z, moments
        run = _Run(self, weights, given, self.lanes)
        means = given.known[:, :n_moments].astype(np.float64, "C")
        for rows in run.batches():
            if n_moments:
                run.fill_means(means[rows], None)
        return run.log_z, means

    def sums(self, weights: Weights, given: Given, shares: Array) -> tuple[Array, Array, Array]:
        run, means = _Run(self, weights, given, self.lanes), given.known.astype(np.float64, "C")
        total = np.zeros(weights.polynomial.n_coefficients)
        for rows in run.batches():
            run.fill_means(means[rows], shares[rows])
            if self.calls.mixed_seconds or rows.stop == len(shares):
                total += run.take_moments(rows.start)
        total[: given.known.shape[1]] = shares @ means
        return run.log_z, means, total

    def most_probable(self, weights: Weights, given: Given) -> tuple[Array, Array]:
        run = _Run(self, weights, given, self.lanes, maximise=True)
        pieces = [features for _, features in run.draws(1, np.zeros(STREAM_WORDS, np.uint32))]
        return run.log_z, np.concatenate(pieces)

    def draws(
        self, weights: Weights, given: Given, count: int, rng: np.random.Generator
    ) -> Iterator[tuple[slice, Array]]:
        return _Run(self, weights, given, self.lanes).draws(count, new_streams(rng, 1)[0])


class _Run:
    """The tree of buckets, with room for its messages, and the rows to run it on."""

    def __init__(
        self, plan: Elimination, weights: Weights, given: Given, lanes: int, maximise: bool = False
    ) -> None:
        self._given, self._maximise, self.log_z = given, maximise, given.constant.copy()
        self._layout = layout = weights.polynomial.layout
        self._factors = factors = weights.polynomial.derived(Factors)
        lanes = min(lanes, len(given.known))
        # Functions' tables follow the factors' values, and the states' own log-weights those.
        self._tables, self._coefficients = plan.calls.tables, weights.coefficients
        self._starts = factors.n_values + offsets([table.size for table in self._tables])
        self._own = slice(self._starts[-1], self._starts[-1] + lanes * int(plan.n_states.sum()))
        starts = zip(self._tables, self._starts, strict=False)
        blocks = [table.block(start, layout.n_states) for table, start in starts]
        self._cliques = factors.cliques_with(blocks) if blocks else factors.cliques

        order, size = plan.order, len(plan.units)
        step, bucket_of = np.empty(size, np.int64), np.full(layout.n_units, -1)
        step[order.vertices] = bucket_of[plan.units] = np.arange(size)
        own, messages, first_clique, first_child, next_child = np.full((5, size + 1), -1)
        links = (first_clique, np.empty_like(self._cliques.starts), first_child, next_child)
        scopes = (order.starts, step[order.scopes])
        self._tree = kernels.Tree(
            lanes, plan.units, plan.n_states, *scopes, own, messages, bucket_of, *links
        )
        needs = np.zeros(4, np.int64)
        kernels.grow(self._cliques, self._tree, self._own.start, self._own.stop, needs)

        n_inputs, n_offsets, n_spare, n_table = needs.tolist()
        if len(weights.workspace) < messages[-1]:
            weights.workspace = np.empty(messages[-1])
            values = weights.kept(factors, lambda: factors.values(weights.coefficients))
            weights.workspace[: factors.n_values] = values
        width = int((order.starts[1:] - order.starts[:-1]).max())
        self._work = kernels.Work(
            values=weights.workspace,
            beliefs=np.zeros(self._own.stop + n_spare),
            known=np.zeros((lanes, layout.n_units), np.int32),
            inputs=np.empty((4, n_inputs), np.int64),
            shifts=np.empty((n_inputs, lanes), np.int32),
            strides=np.empty((n_inputs, width), np.int64),
            offsets=np.empty(n_offsets, np.int32),
            digit_of=np.empty(size, np.int64),
            digits=np.empty(width, np.int64),
            table=np.empty(n_table),
            constants=np.empty(plan.n_states.max()),
            steady=np.empty(n_table),
        )
        self._tabulate(0, reads_known=False)

    def batches(self) -> Iterator[slice]:
        """Send the messages of each batch of rows in turn, and add to their `log_z`."""
        lanes, factors, is_read = self._tree.lanes, self._factors, self._tree.bucket_of < 0
        own = self._work.values[self._own].reshape(-1, lanes)
        for rows in slices(len(self.log_z), lanes):
            # Lanes past the last row keep what they held.
            given, used = self._given.take(rows), slice(rows.stop - rows.start)
            factors.write_own(self._tree.units, given, own)
            if factors.reads_known:
                self._work.known[used] = state_numbers(self._layout, given.known, is_read)
            self._tabulate(rows.start, reads_known=True)
            kernels.collect(self._cliques, self._tree, self._work, self._maximise, self.log_z[rows])
            yield rows

    def fill_means(self, means: Array, shares: Array | None) -> None:
        """Fill the batch's NaN. With `shares`, its cliques count towards `take_moments`."""
        lanes, beliefs, by_entry = self._tree.lanes, self._work.beliefs[self._own], np.zeros(0)
        if shares is not None:
            by_entry = np.zeros((kernels.BLOCK // lanes, lanes))
            by_entry[:, : len(means)] = shares
        beliefs[...] = 0
        kernels.distribute(self._cliques, self._tree, self._work, by_entry.ravel())
        self._factors.fill_means(self._tree.units, beliefs.reshape(-1, lanes), means)

    def take_moments(self, row: int) -> Array:
        """The cliques' moments since the last call. Functions read the known units of `row`."""
        beliefs = self._work.beliefs[: self._own.start]
        moments = self._factors.moments(beliefs[: self._factors.n_values])
        for table, start in zip(self._tables, self._starts, strict=False):
            shares = beliefs[start : start + table.size].reshape(len(table.units), -1).T
            run = table.given(self._given.known[row])
            run.add_moments(moments, table.states, shares, self._coefficients)
        beliefs[...] = 0
        return moments

    def draws(self, count: int, stream: Array) -> Iterator[tuple[slice, Array]]:
        """Features of `count` draws for each row, in pieces, numbered row after row."""
        tree, known, factors = self._tree, np.nan_to_num(self._given.known), self._factors
        if not self._maximise and self._layout.fits_int8 and (known == np.floor(known)).all():
            known = known.astype(np.int8)  # Moving features takes as long as drawing them.
        at_once = max(min(count * tree.lanes, _MOST_DRAWS, _DRAWS_FEATURES // known.shape[1]), 1)
        # Rows that are a power of two apart would compete for the same lines of the cache.
        room, n_states = round_up(at_once, WIDTH) + 2 * WIDTH, int(tree.n_states.max())
        slots, bits, entries, firsts = np.empty((4, room), np.uint32)
        draws = kernels.Draws(
            np.empty((len(tree.units) + 1, room), np.uint8 if n_states <= 256 else np.uint32),
            stream, np.zeros(np.diff(tree.messages).max(), np.uint32), slots, bits, entries, firsts,
            np.empty((n_states - 1, room), np.uint32), np.empty(kernels.BLOCK, np.int32),
        )  # fmt: skip
        block = min(at_once, kernels.BLOCK)
        work = self._work._replace(
            offsets=np.empty(len(self._work.shifts) * block, np.int32),
            table=np.empty((n_states + 2) * block),
        )
        starts, writes = factors.first_state[tree.units], factors.writes(known.dtype)
        for rows in self.batches():
            for piece in slices(count * (rows.stop - rows.start), at_once):
                draws.states[-1, : piece.stop - piece.start] = lanes = np.r_[piece] // count
                kernels.trace(self._cliques, tree, work, draws, self._maximise, len(lanes))
                features = known[rows].take(lanes, axis=0)
                for columns, values in writes:
                    kernels.write_states(draws.states, starts, columns, values, features)
                first = rows.start * count
                yield slice(first + piece.start, first + piece.stop), features

    def _tabulate(self, row: int, reads_known: bool) -> None:
        for table, start in zip(self._tables, self._starts, strict=False):
            if table.reads_known == reads_known:
                run = table.given(self._given.known[row])
                values = run.log_weights(table.states, self._coefficients, by_clique=True)
                self._work.values[start : start + table.size] = values.T.ravel()
