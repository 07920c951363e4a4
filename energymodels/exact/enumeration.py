"""Listing the states of some free units, while the rest are summed out in closed form."""

from collections.abc import Iterator

import numpy as np

from energymodels.exact._math_kernels import NEGLIGIBLE
from energymodels.exact.calls import OpenCalls
from energymodels.exact.gaussian import plan_factoring
from energymodels.exact.graph import Graph
from energymodels.exact.layer import Layer, choose_layer, is_gated
from energymodels.exact.listing import Listing
from energymodels.exact.method import Method
from energymodels.exact.weights import Given, Weights, as_index
from energymodels.model.polynomial import Polynomial
from energymodels.numerics.arrays import Array, slices

__all__ = ["Enumeration"]

# Numbers worked on at a time; few enough to stay in the processor's cache.
_CHUNK = 2**16
# The features of a listed unit are worth counting only if it has more than this many.
_NARROW = 32
_MOST_KEPT_BYTES = 2**27


class Enumeration(Method):
    """It suits dense graphs with one small side, and Gaussian units."""

    least_seconds = 4e-4

    def __init__(self, polynomial: Polynomial, graph: Graph, calls: OpenCalls) -> None:
        self.calls, is_read = calls, calls.units[graph.units]
        summed, joint = choose_layer(polynomial, graph, is_read)
        self._listed, self._joint = graph.units[~summed], graph.units[joint]
        self._independent = graph.units[summed & ~joint]
        self._bits = float(np.log2(graph.n_states[~summed]).sum())
        is_cut = (graph.n_states == 0) & ~polynomial.layout.is_gaussian[graph.units]
        # Continuous units have no closed form if a function reads them, or if bounds cut them off
        # and they are coupled.
        self._unsolved = graph.units[(is_cut & joint) | (is_read & (graph.n_states == 0))]
        self._layout = polynomial.layout
        gated = bool(len(self._joint)) and polynomial.derived(is_gated)
        self._factoring = factoring = plan_factoring(graph.among(joint), may_be_sparse=not gated)

        widths = polynomial.layout.widths[graph.units]
        n_members = polynomial.derived(_remainder_size)
        # The numbers that one state needs, and the time that it takes.
        self._size = 4 + int(widths[summed].sum()) + n_members + gated * len(self._joint) ** 2
        self._size += int(widths[~summed & (widths > _NARROW)].sum())
        n_plain = int((summed & (widths == 1)).sum())
        n_others = self._size - 4 - n_plain
        seconds = 1.5e-8 + 6e-9 * n_others + (1.5e-9 if n_others else 3e-10) * n_plain
        is_bounded = is_cut & ~polynomial.layout.is_unbounded[graph.units]
        seconds += 5e-8 * is_cut.sum() + 5e-7 * is_bounded.sum()
        seconds += 2e-11 * factoring.n_bytes + gated * (factoring.seconds + 2e-6)
        self.setup_seconds = self.least_seconds + factoring.seconds + 1e-7 * n_plain
        self.setup_seconds += 2 ** min(self._bits, 900) * calls.shared_seconds
        if calls.mixed_seconds:  # They read whole rows of features.
            self._size += polynomial.layout.n_features
            seconds += calls.mixed_seconds + 3e-9 * polynomial.layout.n_features
        self.row_seconds = 2 ** min(self._bits, 900) * seconds + 5e-9 * n_plain
        self.n_bytes = factoring.n_bytes + 64.0 * max(self._size, _CHUNK)
        if len(self._unsolved):
            self.row_seconds = np.inf

    def __str__(self) -> str:
        if len(self._unsolved):
            return f"an integral over {self._layout.name_units(self._unsolved)} with no closed form"
        if not len(self._listed):
            factoring = f", with a matrix of {len(self._joint):,} Gaussian units"
            return "a closed form" + factoring * bool(len(self._joint))
        states = f"2^{self._bits:,.{0 if self._bits > 99 else 1}f}".removesuffix(".0")
        n_summed = len(self._independent) + len(self._joint)
        summed = f", with {n_summed:,} units summed out" * bool(n_summed)
        return f"enumeration of {states} states{summed}"

    def solve(self, weights: Weights, given: Given, n_moments: int) -> tuple[Array, Array]:
        listing, n_rows = self._listing(weights), len(given.known)
        if 0 < n_moments == given.known.shape[1] and not len(self._listed):
            means, expansion = listing.at(given, np.zeros(n_rows, np.int64))
            means[:, listing.layer.columns] = listing.layer.mean(expansion, with_variances=False)
            return given.constant + expansion.strict_constant(), means
        # Weights are summed relative to the highest so far.
        tops, totals = np.full(n_rows, -np.inf), np.zeros(n_rows)
        sums = np.zeros((n_rows, n_moments))
        for rows, chunk in listing.chunks(given, may_factor=n_moments <= given.known.shape[1]):
            log_weights = listing.log_weights(chunk)
            top = np.maximum(tops[rows], log_weights.max(axis=1))
            shift = np.where(np.isinf(top), 0, top)
            earlier, shares = np.exp(tops[rows] - shift), np.exp(log_weights - shift[:, None])
            tops[rows], totals[rows] = top, totals[rows] * earlier + shares.sum(axis=1)
            if n_moments and shares.max() > NEGLIGIBLE:
                found = listing.sums(chunk, shares, n_moments)
                sums[rows] = found + sums[rows] * earlier[:, None] if chunk.first_state else found
        np.maximum(totals, 1, out=totals)  # Only an impossible row has less.
        sums /= totals[:, None]
        return tops + np.log(totals), sums

    def most_probable(self, weights: Weights, given: Given) -> tuple[Array, Array]:
        listing = self._listing(weights)
        tops, best = np.full(len(given.known), -np.inf), given.known.copy()
        for rows, chunk in listing.chunks(given):
            by_row = listing.layer.top_log_weight(chunk.expansion).reshape(chunk.n_rows, -1)
            if not len(better := np.flatnonzero(by_row.max(axis=1) > tops[rows])):
                continue
            states, improved = by_row[better].argmax(axis=1), rows.start + better[:, None]
            tops[improved[:, 0]] = by_row[better, states]
            best[improved, listing.features] = listing.features_of(chunk.first_state + states)
            chosen = chunk.expansion.take(better * by_row.shape[1] + states)
            best[improved, listing.layer.features] = listing.layer.mode(chosen)
        return tops, best

    def draws(
        self, weights: Weights, given: Given, count: int, rng: np.random.Generator
    ) -> Iterator[tuple[slice, Array]]:
        listing = self._listing(weights)
        states = self._draw_states(listing, given, count, rng).ravel()
        for piece in slices(len(states), 4 * _CHUNK // max(given.known.shape[1], self._size)):
            # Draws of one row that have the same listed state share its fields.
            rows = np.r_[piece] // count
            _, firsts, alike = np.unique(rows + 1j * states[piece], True, True)
            distinct = given.take(as_index(rows[firsts]))
            features, expansion = listing.at(distinct, states[piece][firsts])
            listing.layer.draw(expansion, alike, features := features[as_index(alike)], rng)
            yield piece, features

    def _draw_states(
        self, listing: Listing, given: Given, count: int, rng: np.random.Generator
    ) -> Array:
        """In one pass: each chunk takes over each draw with its share of the weight so far."""
        states = np.zeros((len(given.known), count), np.int64)
        log_totals = np.full(len(states), np.finfo(float).min)
        for rows, chunk in listing.chunks(given, may_factor=True) if len(self._listed) else ():
            log_weights = listing.log_weights(chunk)
            top = np.maximum(log_weights.max(axis=1), log_totals[rows])
            cumulative = np.exp(log_weights - top[:, None]).cumsum(axis=1)
            totals = np.exp(log_totals[rows] - top) + cumulative[:, -1]
            log_totals[rows] = top + np.log(totals)
            targets = (1 - rng.random((len(top), count))) * totals[:, None]
            row, draw = np.nonzero(targets <= cumulative[:, -1:])
            # Complex numbers sort by their real parts first, so one search serves every row.
            ends = np.arange(len(top))[:, None] + 1j * cumulative
            found = ends.ravel().searchsorted(row + 1j * targets[row, draw]) % ends.shape[1]
            states[rows.start + row, draw] = chunk.first_state + found
        return states

    def _listing(self, weights: Weights) -> Listing:
        def build() -> Listing:
            own = weights.detached()
            layer = Layer(own, self._independent, self._joint, self._factoring.is_sparse)
            # Beside a wide layer, overflowing the cache costs less than taking few states at once.
            at_once = max(_CHUNK // self._size, min(32, 8 * _CHUNK // self._size), 1)
            return Listing(own, self._listed, layer, at_once, self.calls)

        return weights.kept(self, build) if self.n_bytes < _MOST_KEPT_BYTES else build()


def _remainder_size(polynomial: Polynomial) -> int:
    """The numbers that longer products and tables need for one state."""
    longer = (features for order, features in polynomial.monomials.items() if order > 2)
    n_members = sum(array.size for array in [*longer, *(t.units for t in polynomial.tables)])
    return n_members + 2 * polynomial.layout.n_features * bool(n_members)
