"""Exact inference for a target, whose rows may each leave different units free."""

import threading
from collections.abc import Iterator

import numpy as np

from energymodels.engine.threads import n_workers, run_parts
from energymodels.exact.gaps import Gaps
from energymodels.exact.method import Method
from energymodels.exact.planning import CHEAP, MOST, Cost, Part, Planner
from energymodels.exact.weights import Given, Weights
from energymodels.model.target import Target
from energymodels.numerics.arrays import Array, slices

__all__ = ["Solver", "TooCostlyError"]

# Rows are worked on about this many features at a time, which the processor's cache holds.
_CHUNK = 2**18


class TooCostlyError(ValueError):
    """An exact answer would take too long or need too much memory."""


class Solver:
    """`seconds` and `n_bytes` estimate the cost before any work is done.

    Most callers only want to know whether it `is_cheap`, so planning stops once it is not, and
    resumes if an answer is asked.
    """

    def __init__(self, target: Target) -> None:
        self._target, self._planner, self._patient = target, Planner(target), False
        polynomial = target.model.polynomial
        sampling = 1e-6 * (polynomial.layout.n_features + len(polynomial.sources) / 50)
        seconds = max(CHEAP.seconds, (sampling + 1e-3) * len(target.known))
        self._cheap = CHEAP._replace(seconds=seconds)
        self._most = MOST._replace(seconds=max(MOST.seconds, seconds))

        gaps = Gaps.within(target, overhead := self._planner.overhead())
        self._shortcut = self._planner.shortcut(gaps.seconds if gaps else overhead)
        self._gaps, self._parts = None if self._shortcut else gaps, list[Part]()
        if self._gaps:
            self.seconds, self.n_bytes = self._gaps.seconds, 0.0
        else:
            self._plan(patient=False)

    def __str__(self) -> str:
        if not self._parts:
            return "enumeration of each row's gaps"
        return str(max(self._parts, key=lambda part: part.cost).method)

    @property
    def is_cheap(self) -> bool:
        """Whether it takes a few seconds at most, or no longer than a short run of chains would."""
        return not Cost(self.seconds, self.n_bytes).exceeds(self._cheap)

    @property
    def is_open(self) -> Array:
        """The features that are summed over, as (row, feature). Some may be pinned to a value."""
        known, shared = self._target.known, self._shared_open
        return np.isnan(known) if shared is None else np.broadcast_to(shared, known.shape)

    def log_z(self) -> Array:
        """It is −inf for an impossible row, where every other query raises an error."""
        return (self._gaps.solve() if self._gaps else self._solve(0))[0]

    def check_possible(self) -> None:
        if self._target.model.polynomial.may_forbid(self._target.coefficients):
            self._check_possible(self.log_z())

    def means(self) -> Array:
        """Each row's mean features.

        The x² of coupled Gaussian units may leave out their variances, which cost more than all
        the rest, if no product reads them. `moments` always has them.
        """
        return (self._gaps.solve() if self._gaps else self._solve(self._target.known.shape[1]))[1]

    def moments(self) -> Array:
        """∂ log Z / ∂ coefficients, as (row, coefficient): the mean of each feature and each
        product of the polynomial, the expected number of cliques that read each table cell, and
        the slopes in its functions' multipliers and learned operands.
        """
        polynomial, known = self._target.model.polynomial, ~np.isnan(self._target.known)
        moments = self._solve(polynomial.n_coefficients)[1]
        first, second = polynomial.monomials[2].T
        products = moments[:, first] * moments[:, second]
        factorises = known[:, first] | known[:, second]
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
        if self._gaps and count * self._gaps.seconds < self._planner.overhead():
            yield slice(0, count * len(self._target.known)), self._gaps.draws(count, rng)
            return
        self.check_possible()
        for rows, method, weights, given in self._each_part(self._target.coefficients):
            for piece, features in method.draws(weights, given, count, rng):
                if isinstance(rows, slice):
                    first = rows.start * count
                    yield slice(first + piece.start, first + piece.stop), features
                else:
                    row, draw = np.divmod(np.r_[piece], count)
                    yield rows[row] * count + draw, features

    @property
    def _shared_open(self) -> Array | None:
        """The features that every row sums over, if they are known to be the same."""
        if not (self._planner.is_uniform or any(part.pins for part in self._shortcut)):
            return None
        return np.asarray(self._planner.ever_free[self._target.model.layout.unit_of])

    def _plan(self, patient: bool) -> None:
        self._parts, self._patient, self.seconds, self.n_bytes = [], patient, 0.0, 0.0
        for part in self._planner.parts(self._shortcut, patient):
            self._parts.append(part)
            seconds, n_bytes = part.cost
            self.seconds, self.n_bytes = self.seconds + seconds, max(self.n_bytes, n_bytes)
            if Cost(self.seconds, self.n_bytes).exceeds(self._most if patient else self._cheap):
                break

    def _solve(self, n_moments: int) -> tuple[Array, Array]:
        (n_rows, n_features), coefficients = self._target.known.shape, self._target.coefficients
        log_z, moments = np.empty(n_rows), np.empty((n_rows, n_moments))
        n_threads, failed = min(len(self._runs()), n_workers()), threading.Event()
        n_threads = max(min(n_threads, int(CHEAP.n_bytes / (self.n_bytes + 1))), 1)

        def work(thread: int) -> None:
            share, scored = slice(thread, None, n_threads), not n_moments
            try:
                for rows, method, weights, given in self._each_part(coefficients, share, scored):
                    if failed.is_set():
                        return
                    log_z[rows], found = method.solve(weights, given, n_moments)
                    for run in method.calls.settled if n_moments > n_features else ():
                        for mine, known in zip(found, given.known, strict=True):
                            run.add_moments(mine, known[None], np.ones((1, 1)), coefficients)
                    moments[rows] = found
            except BaseException:  # Ctrl-C too.
                failed.set()
                raise

        run_parts(work, n_threads)
        if n_moments:
            self._check_possible(log_z)
        return log_z, moments

    def _runs(self) -> list[slice]:
        """Finish planning. If all the rows share a method, cut them into runs for the cache."""
        if not (self._parts and (self.is_cheap or self._patient)):
            self._plan(patient=True)
        self._check_cost()
        n_rows, n_features = self._target.known.shape
        at_once = max(_CHUNK // max(n_features, 1), 128)
        return list(slices(n_rows, at_once)) if len(self._parts) == 1 else []

    def _each_part(
        self, coefficients: Array, share: slice = slice(None), scored: bool = False
    ) -> Iterator[tuple[Array | slice, Method, Weights, Given]]:
        runs, weights = self._runs(), Weights(self._target.model.polynomial, coefficients)
        pieces: Iterator[tuple[Array | slice, Method, Given]]
        known, method = self._target.known, self._parts[0].method
        if runs:
            is_open = self._shared_open
            pieces = ((r, method, weights.given(known[r], is_open, scored)) for r in runs[share])
        else:
            every = weights.given(known, None, scored)
            pieces = ((rows, method, every.take(rows)) for rows, method, _ in self._parts)
        for rows, method, given in pieces:
            for run in method.calls.settled:
                given.constant[...] += run.log_weights(given.known, coefficients)
            yield rows, method, weights, given

    def _check_cost(self) -> None:
        if self.seconds == np.inf:
            raise TooCostlyError(f"an exact answer needs {self}. Use method='mcmc' for an estimate")
        if Cost(self.seconds, self.n_bytes).exceeds(self._most):
            n_planned = sum(len(part.rows) for part in self._parts)
            whole = n_planned == len(self._target.known) and self.seconds < 1e15
            raise TooCostlyError(
                f"an exact answer needs {self}: {'about' if whole else 'over'} "
                f"{min(self.seconds, 1e15):.2g} seconds and {self.n_bytes / 2**30:.2g} GiB, where "
                f"the limits are {MOST.seconds:g} seconds and {MOST.n_bytes / 2**30:g} GiB. "
                "Use method='mcmc' for an estimate"
            )

    def _check_possible(self, log_weights: Array) -> None:
        if np.isinf(log_weights).any():
            raise self._target.impossible(int(np.argmin(log_weights)))
