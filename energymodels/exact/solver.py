"""Exact inference for a target, whose rows may each leave different units free."""

import functools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from energymodels.exact.calls import OpenCalls
from energymodels.exact.elimination import Elimination
from energymodels.exact.enumeration import Enumeration
from energymodels.exact.factors import product_cells
from energymodels.exact.gaps import Gaps
from energymodels.exact.graph import Graph
from energymodels.exact.method import Method
from energymodels.exact.ordering import best_order
from energymodels.exact.weights import Given, Weights
from energymodels.model.polynomial import Polynomial
from energymodels.model.target import Target
from energymodels.numerics.arrays import Array

__all__ = ["Solution", "Solver", "TooCostlyError"]

# Times are estimated from counts of operations, for log Z on one core. Marginals take about
# three times as long.
_CHEAP_SECONDS, _MOST_SECONDS = 3.0, 1000.0
_CHEAP_BYTES, _MOST_BYTES = 2**30, 2**32
# An enumeration this quick is not worth the search for an order.
_INSTANT_SECONDS = 2e-3
_MOST_PRODUCT_CELLS = 2**24
_PLANS_KEPT = 8
# What it costs to plan and start a sum over one more set of units.
_PLANNING_SECONDS = 5e-4


class TooCostlyError(ValueError):
    """An exact answer would take too long or need too much memory."""


class Solution(NamedTuple):
    log_z: Array
    # The mean features of each row, if they were asked for.
    means: Array


class Solver:
    """Chooses the quicker of enumeration and elimination for each set of free units.

    `seconds` and `n_bytes` estimate the cost before any work is done. Most callers only want to
    know whether it `is_cheap`, so planning stops once it is not, and resumes if an answer is asked.
    """

    def __init__(self, target: Target) -> None:
        self._target, self._free = target, target.free
        self._patterns, self._patient = _alike_rows(self._free), False
        self._parts: list[tuple[Array, Method]] = []
        # The features that are summed over, as (row, feature). Some may be pinned to a value.
        self.is_open = np.isnan(target.known)
        # Where rows have many patterns of gaps, two ways avoid a plan for each.
        planning = (len(self._patterns) - 2) * _PLANNING_SECONDS
        self._gaps = Gaps.within(target, planning)
        self._pinned = self._plan_pinned(self._gaps.seconds if self._gaps else planning)
        if self._pinned:
            self._gaps, self._patterns = None, [np.arange(len(self._free))]
            self.is_open[...] = self.is_open.any(axis=0)
        if self._gaps:
            self.seconds, self.n_bytes = self._gaps.seconds, 0.0
        else:
            self._plan(patient=False)

    def __str__(self) -> str:
        if not self._parts:
            return "enumeration of each row's gaps"
        return str(max(self._parts, key=lambda part: _seconds(part[1], len(part[0])))[1])

    @property
    def is_cheap(self) -> bool:
        """Whether it takes a few seconds at most, or no longer than a short run of chains would."""
        return self.seconds <= self._cheap_seconds and self.n_bytes <= _CHEAP_BYTES

    def solve(self, with_means: bool = False) -> Solution:
        """log Z is −inf for an impossible row."""
        if self._gaps:
            return Solution(*self._gaps.solve()[:2])
        return Solution(*self._solve(self._target.known.shape[1] * with_means))

    def solve_possible(self, with_means: bool = False) -> Solution:
        solution = self.solve(with_means)
        self._check_possible(solution.log_z)
        return solution

    def moments(self) -> Array:
        """∂ log Z / ∂ coefficients, as (row, coefficient): the mean of each feature and each
        product of the polynomial, the expected number of cliques that read each table cell, and
        the slopes in its functions' multipliers and learned operands.
        """
        polynomial, known = self._target.model.polynomial, ~np.isnan(self._target.known)
        log_z, moments = self._solve(polynomial.n_coefficients)
        self._check_possible(log_z)
        first, second = polynomial.monomials[2].T
        products, factorises = (
            moments[:, first] * moments[:, second],
            known[:, first] | known[:, second],
        )
        np.copyto(moments[:, polynomial.spans[2]], products, where=factorises)
        moments[:, polynomial.spans[0]] = 1
        return moments

    def summed_moments(self, shares: Array) -> tuple[Array, Array]:
        """Each row's mean features, and `shares @ moments()` without building those rows.

        A row adds only to pairs whose ends are both `is_open`. The others are products of means.
        """
        if self._gaps:
            return self._gaps.solve(shares)[1:]
        polynomial, known = self._target.model.polynomial, self._target.known
        log_z, means = np.empty(len(known)), np.empty(known.shape)
        total = np.zeros(polynomial.n_coefficients)
        for rows, method, weights, given in self._each_part(self._target.coefficients):
            log_z[rows], means[rows], sums = method.sums(weights, given, shares[rows])
            is_free = np.isnan(given.known[0])
            sums[polynomial.spans[2]][~is_free[polynomial.monomials[2]].all(axis=1)] = 0
            for run in method.calls.settled:
                run.add_moments(sums, given.known, shares[rows, None], weights.coefficients)
            total += sums
        self._check_possible(log_z)
        total[polynomial.spans[0]] = shares.sum()
        return means, total

    def most_probable(self) -> Array:
        """The features of a state of lowest energy for each row, whatever β is."""
        tops, features = np.empty(len(self._target.known)), np.empty(self._target.known.shape)
        for rows, method, weights, given in self._each_part(self._target.model.coefficients):
            tops[rows], features[rows] = method.most_probable(weights, given)
        self._check_possible(tops)
        return features

    def draws(self, count: int, rng: np.random.Generator) -> Array:
        """`count` independent draws for each row, as (row, draw, feature)."""
        n_rows, n_features = self._target.known.shape
        draws = np.empty((n_rows * count, n_features))
        for numbers, features in self.draws_in_pieces(count, rng):
            draws[numbers] = features
        return draws.reshape(n_rows, count, n_features)

    def draws_in_pieces(
        self, count: int, rng: np.random.Generator
    ) -> Iterator[tuple[Array | slice, Array]]:
        """Their rising numbers, row after row, and their features in any type that holds them."""
        if self._gaps and count * self._gaps.seconds < len(self._patterns) * _PLANNING_SECONDS:
            yield slice(0, len(self._free) * count), np.concatenate(self._gaps.draws(count, rng))
            return
        coefficients = self._target.coefficients
        if self._target.model.polynomial.may_forbid(coefficients):
            self.solve_possible()
        for rows, method, weights, given in self._each_part(coefficients):
            for piece, features in method.draws(weights, given, count, rng):
                if len(self._parts) == 1:
                    yield piece, features
                else:
                    row, draw = np.divmod(np.r_[piece], count)
                    yield rows[row] * count + draw, features

    @functools.cached_property
    def _cheap_seconds(self) -> float:
        polynomial = self._target.model.polynomial
        sampling = 1e-6 * (polynomial.layout.n_features + len(polynomial.sources) / 50)
        return max(_CHEAP_SECONDS, (sampling + 1e-3) * len(self._target.known))

    @property
    def _is_too_costly(self) -> bool:
        return self.n_bytes > _MOST_BYTES or self.seconds > max(_MOST_SECONDS, self._cheap_seconds)

    def _plan_pinned(self, rival_seconds: float) -> Method | None:
        """One elimination of the units that are free in any row, if that is quicker."""
        polynomial, known = self._target.model.polynomial, self._target.known
        if rival_seconds < _INSTANT_SECONDS or not _can_tabulate(polynomial, known):
            return None
        if (known[:, self.is_open.any(axis=0)] % 1 > 0).any():  # A probability is no state.
            return None
        free, plans = self._free.any(axis=0), polynomial.derived(_Plans)
        calls = OpenCalls(polynomial, free)
        found = plans.eliminate(free, calls, len(known), rival_seconds, patient=False)
        is_good = found and _seconds(found, len(known)) < rival_seconds
        return found if found and is_good and found.n_bytes <= _CHEAP_BYTES else None

    def _plan(self, patient: bool) -> None:
        polynomial, self._patient = self._target.model.polynomial, patient
        tabulates, plans = _can_tabulate(polynomial, self._target.known), polynomial.derived(_Plans)
        choose = plans.recall if len(self._patterns) <= _PLANS_KEPT else plans.choose
        self._parts = []
        self.seconds = self.n_bytes = 0.0
        for rows in self._patterns:
            request = _Request(len(rows), tabulates, patient)
            method = self._pinned or choose(self._free[rows[0]], request)
            self._parts.append((rows, method))
            self.seconds += _seconds(method, len(rows))
            self.n_bytes = max(self.n_bytes, method.n_bytes)
            if self._is_too_costly if patient else not self.is_cheap:
                break

    def _solve(self, n_moments: int) -> tuple[Array, Array]:
        n_rows = len(self._target.known)
        log_z, moments = np.empty(n_rows), np.empty((n_rows, n_moments))
        for rows, method, weights, given in self._each_part(self._target.coefficients):
            log_z[rows], moments[rows] = method.solve(weights, given, n_moments)
            for run in method.calls.settled if n_moments > given.known.shape[1] else ():
                for row, known in zip(rows, given.known, strict=True):
                    run.add_moments(
                        moments[row], known[None], np.ones((1, 1)), weights.coefficients
                    )
        return log_z, moments

    def _each_part(self, coefficients: Array) -> Iterator[tuple[Array, Method, Weights, Given]]:
        if not (self._parts and (self.is_cheap or self._patient)):
            self._plan(patient=True)
        if self.seconds == np.inf:
            raise TooCostlyError(f"an exact answer needs {self}. Use method='mcmc' for an estimate")
        if self._is_too_costly:
            whole = len(self._parts) == len(self._patterns) and self.seconds < 1e15
            raise TooCostlyError(
                f"an exact answer needs {self}: {'about' if whole else 'over'} "
                f"{min(self.seconds, 1e15):.2g} seconds and {self.n_bytes / 2**30:.2g} GiB, where "
                f"the limits are {_MOST_SECONDS:g} seconds and {_MOST_BYTES / 2**30:g} GiB. "
                "Use method='mcmc' for an estimate"
            )
        weights = Weights(self._target.model.polynomial, coefficients)
        known = self._target.known
        if self._pinned:
            given = weights.given(np.where(self.is_open, np.nan, known))._replace(pins=known)
        else:
            given = weights.given(known)
        for rows, method in self._parts:
            mine = given.take(rows) if len(self._parts) > 1 else given
            for run in method.calls.settled:
                mine.constant[...] += run.log_weights(mine.known, coefficients)
            yield rows, method, weights, mine

    def _check_possible(self, log_weights: Array) -> None:
        if np.isinf(log_weights).any():
            raise self._target.impossible(int(np.argmin(log_weights)))


class _Request(NamedTuple):
    n_rows: int
    tabulates: bool
    patient: bool


class _Plans:
    """Chooses methods for one structure, and keeps the latest choices."""

    def __init__(self, polynomial: Polynomial) -> None:
        self._polynomial, self._graph = polynomial, Graph.of(polynomial)
        self._kept: dict[tuple[bytes, _Request], Method] = {}

    def recall(self, free: Array, request: _Request) -> Method:
        key = (np.packbits(free).tobytes(), request)
        method = self._kept.get(key) or self.choose(free, request, _INSTANT_SECONDS)
        # Replaced and never changed, so that other threads can go on reading the old one.
        self._kept = dict([*self._kept.items(), (key, method)][-_PLANS_KEPT:])
        return method

    def choose(self, free: Array, request: _Request, good_enough: float = 0.0) -> Method:
        (n_rows, tabulates, patient), calls = request, OpenCalls(self._polynomial, free)
        methods: list[Method] = [Enumeration(self._polynomial, self._graph.among(free), calls)]
        if tabulates and (rival := _seconds(methods[0], n_rows)) > good_enough:
            methods += filter(None, [self.eliminate(free, calls, n_rows, rival, patient)])

        def rank(method: Method) -> tuple[bool, bool, float]:
            seconds = _seconds(method, n_rows)
            refused = seconds > _MOST_SECONDS or method.n_bytes > _MOST_BYTES
            return refused, seconds > _CHEAP_SECONDS or method.n_bytes > _CHEAP_BYTES, seconds

        return min(methods, key=rank)

    def eliminate(
        self, free: Array, calls: OpenCalls, n_rows: int, rival_seconds: float, patient: bool
    ) -> Elimination | None:
        n_states, graph = self._polynomial.layout.n_states[free], self._graph
        if calls.n_cells > _MOST_PRODUCT_CELLS or not (len(n_states) and n_states.all()):
            return None
        if calls.n_cells:  # The polynomial's graph leaves out pairs in wide cliques.
            graph = Graph.of(self._polynomial, calls.adjacency())
        order = best_order(graph := graph.among(free), rival_seconds / n_rows, n_rows, patient)
        return order and Elimination(graph, order, calls, n_rows)


def _alike_rows(free: Array) -> list[Array]:
    """The rows that have each pattern of free units."""
    if (free == free[:1]).all():
        return [np.arange(len(free))][: len(free)]
    patterns: dict[bytes, list[int]] = {}
    for row, bits in enumerate(np.packbits(free, axis=1)):
        patterns.setdefault(bits.tobytes(), []).append(row)
    return list(map(np.array, patterns.values()))


def _seconds(method: Method, n_rows: int) -> float:
    return method.setup_seconds + n_rows * (method.row_seconds + method.calls.settled_seconds)


def _can_tabulate(polynomial: Polynomial, known: Array) -> bool:
    """Whether longer products can be read from tables: they are small, and see no fractions."""
    if polynomial.derived(product_cells) > _MOST_PRODUCT_CELLS:
        return False
    longer = (features for order, features in polynomial.monomials.items() if order > 2)
    return not any((known[:, np.unique(features)] % 1 > 0).any() for features in longer)
