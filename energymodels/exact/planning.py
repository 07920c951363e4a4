"""Choosing an exact method for each row, by costs that are estimated from counts of operations."""

import functools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from energymodels.exact.calls import OpenCalls
from energymodels.exact.elimination import Elimination
from energymodels.exact.enumeration import Enumeration
from energymodels.exact.factors import product_cells
from energymodels.exact.graph import Graph
from energymodels.exact.method import Method
from energymodels.exact.ordering import best_order
from energymodels.exact.rowwise import plan_rowwise
from energymodels.exact.weights import as_index
from energymodels.model.pairwise import is_pairwise
from energymodels.model.polynomial import Polynomial
from energymodels.model.target import Target
from energymodels.numerics.arrays import Array, slices

__all__ = ["CHEAP", "MOST", "Cost", "Part", "Planner"]

# Work this quick is not worth the search for a better way.
_INSTANT_SECONDS = 2e-3
# What it costs to plan and start a sum over one more set of units.
_PLANNING_SECONDS = 5e-4
_MOST_PRODUCT_CELLS = 2**24
_METHODS_KEPT = 8


class Cost(NamedTuple):
    """For log Z on one core. Marginals take about three times as long."""

    seconds: float
    n_bytes: float

    @classmethod
    def of(cls, method: Method, n_rows: int) -> "Cost":
        each = method.row_seconds + method.calls.settled_seconds
        return cls(method.setup_seconds + n_rows * each, method.n_bytes)

    def exceeds(self, limit: "Cost") -> bool:
        return self.seconds > limit.seconds or self.n_bytes > limit.n_bytes


CHEAP, MOST = Cost(3.0, 2**30), Cost(1000.0, 2**32)


class Part(NamedTuple):
    rows: Array
    method: Method
    # Whether the units that are free in any row count as free in all, and are pinned where known.
    pins: bool = False

    @property
    def cost(self) -> Cost:
        return Cost.of(self.method, len(self.rows))


class Planner:
    """Rows that leave the same units free have one pattern, and share a method."""

    def __init__(self, target: Target) -> None:
        self._target, self._free = target, target.free
        self._methods = target.model.polynomial.derived(_Methods)
        self._tabulates = _can_tabulate(target.model.polynomial, target.known)
        self._pattern_of = np.zeros(len(self._free), np.intp)
        self.is_uniform = bool((self._free == self._free[:1]).all())
        if not self.is_uniform:
            bits = np.packbits(np.ascontiguousarray(self._free), axis=1)
            self._pattern_of = np.unique(bits.view(f"V{bits.shape[1]}"), False, True)[1].ravel()

    @functools.cached_property
    def ever_free(self) -> Array:
        return np.asarray(self._free.any(axis=0))

    def overhead(self, rows: Array | slice = slice(None)) -> float:
        """The seconds that some rows lose by having a method for each of their patterns."""
        n_patterns = int(np.count_nonzero(np.bincount(self._pattern_of[rows])))
        return max(n_patterns - 2, 0) * _PLANNING_SECONDS

    def shortcut(self, rival_seconds: float) -> list[Part]:
        """Parts that each serve rows of many patterns, if some beat the rival."""
        best: list[Part] = []
        for find in (self._pinned, self._rowwise):
            if rival_seconds > _INSTANT_SECONDS and (parts := find(rival_seconds)):
                seconds = sum(part.cost.seconds for part in parts)
                if (seconds := seconds + self.overhead(self._others(parts))) < rival_seconds:
                    best, rival_seconds = parts, seconds
        return best

    def parts(self, shortcut: list[Part], patient: bool) -> Iterator[Part]:
        """The shortcut, and a part for each pattern of the other rows, planned as it is needed."""
        yield from shortcut
        rows = self._others(shortcut)
        rows = rows[np.argsort(self._pattern_of[rows], kind="stable")]
        ends = (np.diff(self._pattern_of[rows], append=-1).nonzero()[0] + 1).tolist()
        choose = self._methods.recall if len(ends) <= _METHODS_KEPT else self._methods.choose
        for alike in map(slice, [0, *ends], ends):
            request = _Request(alike.stop - alike.start, self._tabulates, patient)
            yield Part(rows[alike], choose(self._free[rows[alike.start]], request))

    def _others(self, parts: list[Part]) -> Array:
        is_left = np.ones(len(self._free), bool)
        for part in parts:
            is_left[part.rows] = False
        return is_left.nonzero()[0]

    def _pinned(self, rival_seconds: float) -> list[Part]:
        polynomial, free = self._target.model.polynomial, self.ever_free
        if not (self._tabulates and polynomial.layout.n_states[free].all()):
            return []
        calls, rows = OpenCalls(polynomial, free), np.arange(len(self._free))
        graph = self._methods.graph.among(free)
        method = self._methods.eliminate(graph, calls, len(rows), rival_seconds, patient=False)
        if method is None or method.n_bytes > CHEAP.n_bytes:
            return []
        pinned = self._target.known[:, as_index(*free[polynomial.layout.unit_of].nonzero())]
        return [] if _has_fractions(pinned) else [Part(rows, method, pins=True)]

    def _rowwise(self, rival_seconds: float) -> list[Part]:
        model, graph = self._target.model, self._methods.graph
        found = plan_rowwise(model.polynomial, graph, self._free, 2 * _PLANNING_SECONDS)
        return [Part(*each) for each in found] if is_pairwise(model) else []


class _Request(NamedTuple):
    n_rows: int
    tabulates: bool
    patient: bool


class _Methods:
    """Chooses methods for one structure, and keeps the latest choices."""

    def __init__(self, polynomial: Polynomial) -> None:
        self._polynomial, self.graph = polynomial, Graph.of(polynomial)
        self._kept: dict[tuple[bytes, _Request], Method] = {}

    def recall(self, free: Array, request: _Request) -> Method:
        key = (np.packbits(free).tobytes(), request)
        method = self._kept.get(key) or self.choose(free, request, _INSTANT_SECONDS)
        # Replaced and never changed, so that other threads can go on reading the old one.
        self._kept = dict([*self._kept.items(), (key, method)][-_METHODS_KEPT:])
        return method

    def choose(self, free: Array, request: _Request, good_enough: float = 0.0) -> Method:
        """The quicker of enumeration and elimination, unless only the other fits in memory."""
        (n_rows, tabulates, patient), calls = request, OpenCalls(self._polynomial, free)

        def rank(method: Method) -> tuple[bool, bool, float]:
            cost = Cost.of(method, n_rows)
            return cost.exceeds(MOST), cost.exceeds(CHEAP), cost.seconds

        graph, found = self.graph.among(free), None
        # Enumeration lists an end of every edge, and is not cheap past 30 units.
        is_long = len(graph.ends) / 2 > 30 * graph.degrees.max(initial=0)
        listed = None if is_long else Enumeration(self._polynomial, graph, calls)
        if tabulates and (rival := rank(listed)[-1] if listed else np.inf) > good_enough:
            found = self.eliminate(graph, calls, n_rows, rival, patient)
        if found and is_long and not Cost.of(found, n_rows).exceeds(CHEAP):
            return found
        listed = listed or Enumeration(self._polynomial, graph, calls)
        return found if found and rank(found) < rank(listed) else listed

    def eliminate(
        self, graph: Graph, calls: OpenCalls, n_rows: int, rival_seconds: float, patient: bool
    ) -> Elimination | None:
        if calls.n_cells > _MOST_PRODUCT_CELLS or not (graph.size and graph.n_states.all()):
            return None
        if calls.n_cells:  # The polynomial's graph leaves out pairs in wide cliques.
            whole = Graph.of(self._polynomial, calls.adjacency())
            graph = whole.among(np.isin(whole.units, graph.units))
        order = best_order(graph, rival_seconds / n_rows, n_rows, patient)
        return Elimination(graph, order, calls, n_rows) if order else None


def _can_tabulate(polynomial: Polynomial, known: Array) -> bool:
    """Whether longer products can be read from tables: they are small, and see no fractions."""
    if polynomial.derived(product_cells) > _MOST_PRODUCT_CELLS:
        return False
    longer = (features for order, features in polynomial.monomials.items() if order > 2)
    return not any(_has_fractions(known[:, np.unique(features)]) for features in longer)


def _has_fractions(features: Array) -> bool:
    pieces = (features[rows] for rows in slices(len(features), 128))
    return any((x > np.floor(x)).any() for x in pieces)
