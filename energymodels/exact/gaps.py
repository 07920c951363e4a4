"""Exact inference where each row has gaps of its own, with no plan for each pattern of them.

It serves pairwise models of Gaussian and finite units, while a row's free finite units have few
joint states.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from energymodels.exact._gap_kernels import Scratch, solve_rows
from energymodels.exact.weights import Weights
from energymodels.model.layout import Layout
from energymodels.model.pairwise import is_pairwise
from energymodels.model.polynomial import Polynomial
from energymodels.model.target import Target
from energymodels.numerics.arrays import Array, offsets
from energymodels.units.group import Group

__all__ = ["Columns", "Filled", "Gaps", "Quadratic", "columns_of", "count_states", "fill"]

_MOST_COLUMNS, _MOST_STATES = 4096, 2**20


class Quadratic(NamedTuple):
    """The log-weight linear·u + ½ uᵀ·pairs·u."""

    linear: Array
    pairs: Array


class Filled(NamedTuple):
    log_z: Array
    rows: Array
    # E[y²] of each free value, and Σ shares·E[uuᵀ] over the pairs that a row leaves both free.
    squares: Array
    products: Array


class Columns:
    """A layout's units as columns u: a finite unit's indicators, and any other's value."""

    def __init__(self, layout: Layout) -> None:
        self.layout, self.widths = layout, np.maximum(layout.n_states, 1)
        self.is_real, self.starts = layout.n_states == 0, offsets(self.widths)
        self.size, self.reals = int(self.starts[-1]), self.starts[:-1][self.is_real]
        self.squares = layout.first_feature[self.is_real] + 1
        maps = [(group.size, _from_features(group)) for group in layout.groups]
        # u = `matrix` · features + `offset`, and features = u · `inverse`, but for the squares.
        self.matrix = _block_diagonal((count, each[:, :-1]) for count, each in maps)
        self.offset = np.concatenate([[], *(np.tile(each[:, -1], count) for count, each in maps)])
        self.inverse = _block_diagonal(
            (g.size, np.eye(1, 2) if g.levels is None else g.statistics(g.levels))
            for g in layout.groups
        )

    def of(self, features: Array) -> Array:
        return np.ascontiguousarray((self.matrix @ features.T).T + self.offset)


def fill(
    form: Quadratic,
    widths: Array,
    is_real: Array,
    rows: Array,
    shares: Array | None = None,
    noise: Array | None = None,
) -> Filled:
    """Replace NaN, in units of these `widths`, by means; or by draws, as `noise` decides."""
    starts, is_free = offsets(widths), np.isnan(rows)
    filled, free = np.where(is_free, 0, rows), is_free.take(starts[:-1], axis=1)
    fields = filled @ form.pairs + form.linear
    log_z = 0.5 * np.einsum("ij,ij->i", filled, fields + form.linear)
    n = int((free @ (1.0 * widths)).max(initial=0))
    chances = np.empty(round(count_states(free, widths).max(initial=1)))
    indices, matrices = np.empty((3, n + 1), np.int64), np.empty((2, n, n + 1))
    scratch = Scratch._make([*indices, *matrices, chances, np.empty(n + 1)])
    squares, products = np.zeros(rows.shape), np.zeros(form.pairs.shape)
    solve_rows(
        np.ascontiguousarray(form.pairs), starts, is_real, free, fields,
        np.zeros(len(rows)) if shares is None else np.array(shares, float),
        np.zeros((0, 0)) if noise is None else noise, log_z, filled, squares, products, scratch,
    )  # fmt: skip
    return Filled(log_z, filled, squares, products + products.T - np.diag(products.diagonal()))


class Gaps:
    """A target's rows, with answers in the forms that `Solver` gives."""

    def __init__(self, target: Target, seconds: float) -> None:
        self._target, self.seconds = target, seconds
        self._columns: Columns = target.model.polynomial.derived(columns_of)

    @classmethod
    def within(cls, target: Target, most_seconds: float) -> "Gaps | None":
        """None unless the model is of the right kind, and the work takes no longer than this."""
        model, layout = target.model, target.model.layout
        widths = np.maximum(layout.n_states, 1)
        if most_seconds <= 0 or widths.sum() > _MOST_COLUMNS or not is_pairwise(model):
            return None
        free, size = target.free, float(widths.sum())
        n_states, n_reals = count_states(free, widths), free @ (1.0 * layout.is_gaussian)
        work = 20 * n_states + (n_reals + 1) * (free @ (1.0 * widths)) ** 2 + size**2 / 20 + 500
        seconds = 3e-4 + 2e-8 * size**2 + 1e-9 * float(work.sum())
        if seconds > most_seconds or n_states.max() > _MOST_STATES:
            return None
        is_quadratic = model.polynomial.derived(_is_quadratic)
        is_finite = np.isfinite(target.coefficients).all()
        return cls(target, seconds) if is_quadratic and is_finite else None

    def solve(self, shares: Array | None = None) -> tuple[Array, Array, Array]:
        """Each row's log Z and mean features, and with `shares` the sums of `summed_moments`."""
        polynomial, known = self._target.model.polynomial, self._target.known
        found = self._fill(known, shares, None)
        means, sums = self._features(known, found), np.zeros(polynomial.n_coefficients)
        if shares is not None:
            products = self._columns.inverse.T @ (self._columns.inverse.T @ found.products).T
            sums[polynomial.spans[0]], sums[polynomial.spans[1]] = shares.sum(), shares @ means
            sums[polynomial.spans[2]] = products[tuple(polynomial.monomials[2].T)]
        return found.log_z + self._target.coefficients[polynomial.spans[0]], means, sums

    def draws(self, count: int, rng: np.random.Generator) -> Array:
        """Their features, row after row."""
        known = self._target.known.repeat(count, axis=0)
        noise = rng.standard_normal((len(known), 1 + len(self._columns.reals)))
        noise[:, 0] = rng.random(len(known))
        found = self._fill(known, None, noise)
        return self._features(known, found._replace(squares=found.rows**2))

    def _fill(self, known: Array, shares: Array | None, noise: Array | None) -> Filled:
        columns, inverse = self._columns, self._columns.inverse
        weights = Weights(self._target.model.polynomial, self._target.coefficients)
        pairs = inverse @ (inverse @ weights.pairs.toarray()).T
        pairs[columns.reals, columns.reals] = 2 * weights.linear[columns.squares]
        form = Quadratic(inverse @ weights.linear, pairs)
        return fill(form, columns.widths, columns.is_real, columns.of(known), shares, noise)

    def _features(self, known: Array, found: Filled) -> Array:
        features = found.rows @ self._columns.inverse
        features[:, self._columns.squares] = found.squares[:, self._columns.reals]
        return np.where(np.isnan(known), features, known)


def columns_of(polynomial: Polynomial) -> Columns:
    return Columns(polynomial.layout)


def _is_quadratic(polynomial: Polynomial) -> bool:
    """Whether all real units are Gaussian, and no pair has the square of one."""
    layout = polynomial.layout
    is_square = np.zeros(layout.n_features, bool)
    is_square[layout.first_feature[layout.is_gaussian] + 1] = True
    is_known_kind = layout.is_gaussian | (layout.n_states > 0)
    return bool(is_known_kind.all() and not is_square[polynomial.monomials[2]].any())


def count_states(free: Array, widths: Array) -> Array:
    """The joint states of each row's free finite units."""
    return np.asarray(np.exp2(np.minimum(free @ np.log2(widths, dtype=float), 100)))


def _from_features(group: Group) -> Array:
    """A unit's columns as sums of its statistics and, last, of 1."""
    return group.indicator_matrix() if group.n_states else np.eye(1, group.width + 1)


def _block_diagonal(blocks: Iterable[tuple[int, Array]]) -> Any:
    """Each matrix, so many times, along the diagonal of a sparse one."""
    corner, entries, places = np.zeros((2, 1, 1), int), [np.zeros(0)], [np.zeros((2, 0), int)]
    for count, block in blocks:
        steps, cells = np.reshape(block.shape, (2, 1, 1)), np.array(block.nonzero())
        places.append((corner + steps * np.arange(count)[:, None] + cells[:, None]).reshape(2, -1))
        entries.append(np.tile(block[block != 0], count))
        corner = corner + steps * count
    return sparse.csr_array((np.concatenate(entries), tuple(np.hstack(places))), tuple(corner.flat))
