"""A polynomial's function calls, sorted by how they read the units that a query leaves free."""

import functools
import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from energymodels.exact.factors import Block
from energymodels.model.polynomial import Polynomial
from energymodels.numerics.arrays import Array, offsets
from energymodels.terms import Calls

__all__ = ["OpenCalls", "Run", "Tabulated"]

_SECONDS_PER_CALL, _SECONDS_PER_ADDEND, _SECONDS_PER_RUN = 1.5e-8, 4e-10, 2e-4
# What a clique reads: no free unit, only free units, or both kinds.
_SETTLED, _SHARED, _MIXED = range(3)


class Run(NamedTuple):
    """Some cliques of one of the polynomial's runs of calls."""

    polynomial: Polynomial
    number: int
    calls: Calls

    def log_weights(self, features: Array, coefficients: Array, by_clique: bool = False) -> Array:
        """For each row of features; −inf where a clique forbids it."""
        functions = self.polynomial.functions
        evaluate = self.calls.energies if by_clique else self.calls.totals
        energies, violations = evaluate(features, coefficients[functions.operands])
        multiplier = coefficients[functions.multipliers][self.number]
        return np.where(violations > 0, -np.inf, -multiplier * energies)

    def add_moments(
        self, moments: Array, features: Array, shares: Array, coefficients: Array
    ) -> None:
        """Add to one row of ∂ log Z/∂coefficients, given shares of shape (row, clique or 1)."""
        functions = self.polynomial.functions
        place = functions.multipliers.start + self.number
        operands, used = coefficients[functions.operands], shares.any(axis=1)
        features, shares = features[used], shares[used]
        moments[place] -= (self.calls.energies(features, operands)[0] * shares).sum()
        slopes = self.calls.gradient(features, operands, shares, functions.learned)
        moments[functions.operands] -= coefficients[place] * slopes


class Tabulated(NamedTuple):
    """Cliques whose free `units` (clique, k) are alike. `states` has their features in each cell.

    The run reads those features, and then the model's own for the units that are known.
    """

    run: Run
    units: Array
    states: Array
    reads_known: bool

    def given(self, known: Array) -> Run:
        """The run for one row of known features, which reads just `states`."""
        calls, n_own = self.run.calls, self.states.shape[1]
        is_known = calls.features >= n_own
        factors = calls.factors.copy()
        factors[is_known] *= known[calls.features[is_known] - n_own]
        features = np.where(is_known, -1, calls.features)
        return self.run._replace(calls=replace(calls, features=features, factors=factors))

    @property
    def size(self) -> int:
        return len(self.units) * len(self.states)

    def block(self, start: int, n_states: Array) -> Block:
        """The cliques, for tables that lie end to end from `start`."""
        sizes = n_states[self.units[0]].astype(np.int64)
        strides = np.broadcast_to(len(self.states) // sizes.cumprod(), self.units.shape)
        return Block(start + len(self.states) * np.arange(len(self.units)), self.units, strides)


class OpenCalls:
    """The calls of a polynomial when the units in the mask `free` are not known."""

    def __init__(self, polynomial: Polynomial, free: Array) -> None:
        self._polynomial, layout = polynomial, polynomial.layout
        # For each run: the free units that each clique reads, and how it reads them.
        self._reads: list[Any] = []
        self._ways: list[Array] = []
        # The free units that any call reads.
        self.units = free & polynomial.functions.units
        # For one evaluation of the settled, the shared and the mixed cliques.
        self._seconds = np.zeros(3)
        self.n_cells = self.table_seconds = 0.0
        bits = np.log2(np.maximum(layout.n_states, 1))
        for calls, incidence in zip(
            polynomial.functions, polynomial.functions.incidences, strict=True
        ):
            reads = sparse.csr_array(incidence.multiply(free[None]))
            reads.eliminate_zeros()
            reads.sort_indices()
            n_free, n_read = np.diff(reads.indptr), np.diff(incidence.indptr)
            ways = np.select([n_free == 0, n_free == n_read], [_SETTLED, _SHARED], _MIXED)
            each = _SECONDS_PER_CALL + _SECONDS_PER_ADDEND * len(calls.cells) / max(len(ways), 1)
            n_cells = np.exp2((reads @ bits)[n_free > 0].clip(max=900)).sum()
            self._reads.append(reads)
            self._ways.append(ways)
            self._seconds += each * np.bincount(ways, minlength=3)
            self.n_cells += n_cells
            self.table_seconds += each * n_cells + _SECONDS_PER_RUN * bool(n_cells)
        self.settled_seconds, self.shared_seconds, self.mixed_seconds = self._seconds.tolist()

    @functools.cached_property
    def settled(self) -> list[Run]:
        """The cliques that read no free unit: a constant for each row."""
        return list(self._runs(_SETTLED))

    @functools.cached_property
    def shared(self) -> list[Run]:
        """Those that read only free units, and so are the same in every row."""
        return list(self._runs(_SHARED))

    @functools.cached_property
    def mixed(self) -> list[Run]:
        return list(self._runs(_MIXED))

    def adjacency(self) -> Any:
        """The pairs of free units that share a clique, as a sparse matrix over all units."""
        reads = sparse.vstack(self._reads, "csr")
        return reads.T @ reads

    @functools.cached_property
    def tables(self) -> list[Tabulated]:
        """All but the settled cliques, which must read only finite free units."""
        layout, found = self._polynomial.layout, []
        for number, reads in enumerate(self._reads):
            counts = np.diff(reads.indptr)
            for count in np.unique(counts[counts > 0]):
                cliques = np.flatnonzero(counts == count)
                units = reads.indices[reads.indptr[cliques, None] + np.arange(count)]
                kinds = np.column_stack([layout.group_of[units], self._ways[number][cliques]])
                _, kind_of = np.unique(kinds, axis=0, return_inverse=True)
                for kind in range(kind_of.max() + 1):
                    mine = kind_of.ravel() == kind
                    found.append(self._tabulated(number, cliques[mine], units[mine]))
        return found

    def _runs(self, way: int) -> Iterator[Run]:
        for number, ways in enumerate(self._ways):
            if len(cliques := np.flatnonzero(ways == way)):
                yield self._run(number, cliques)

    def _run(self, number: int, cliques: Array) -> Run:
        calls = list(self._polynomial.functions)[number]
        if len(cliques) < calls.n_cliques:
            place = np.full(calls.n_cliques, -1)
            place[cliques] = np.arange(len(cliques))
            clique, cell = np.divmod(calls.cells, calls.row_size)
            kept = place[clique] >= 0
            cells = place[clique] * calls.row_size + cell
            addends = (a[kept] for a in (cells, calls.features, calls.entries, calls.factors))
            calls = Calls(calls.formula, calls.operands, calls.bounds, len(cliques), *addends)
        return Run(self._polynomial, number, calls)

    def _tabulated(self, number: int, cliques: Array, units: Array) -> Tabulated:
        layout, run = self._polynomial.layout, self._run(number, cliques)
        groups = [layout.groups[index] for index in layout.group_of[units[0]]]
        sizes, starts = [group.n_states for group in groups], offsets(layout.widths[units[0]])
        digits = np.unravel_index(np.arange(math.prod(sizes)), sizes)
        states = np.hstack(
            [g.statistics(np.asarray(g.levels))[d] for g, d in zip(groups, digits, strict=True)]
        )
        features = run.calls.features
        unit = layout.unit_of[features]
        # Where each addend's unit stands among the free units of its clique, if it is one.
        keys = (np.arange(len(units))[:, None] * layout.n_units + units).ravel()
        places = keys.searchsorted(run.calls.cells // run.calls.row_size * layout.n_units + unit)
        own = starts[places % len(groups)] + features - layout.first_feature[unit]
        features = np.select([features < 0, self.units[unit]], [-1, own], starts[-1] + features)
        run = run._replace(calls=replace(run.calls, features=features))
        return Tabulated(run, units, states, self._ways[number][cliques[0]] == _MIXED)
