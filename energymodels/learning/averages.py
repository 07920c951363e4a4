"""Exact averages of what a model's coefficients multiply, summed over weighted rows."""

import numpy as np

from energymodels.exact import Solver
from energymodels.model.polynomial import Polynomial
from energymodels.model.target import Target
from energymodels.numerics.arrays import Array, slices

__all__ = ["average", "average_seconds"]

# Numbers worked on at a time.
_CHUNK = 2**21
# Pairs come from one matrix product if they fill one in this many of its cells.
_DENSE = 30


def average(target: Target, weights: Array) -> Array:
    """Σ weights · ∂ log Z / ∂ coefficients, over the rows of a target."""
    polynomial, free = target.model.polynomial, target.free
    total = np.zeros(polynomial.n_coefficients)
    is_whole = ~free.any(axis=1)
    if is_whole.any():
        total += _at_states(target, target.known[is_whole], weights[is_whole])
    if is_whole.all():
        return total
    target, weights = target.with_known(target.known[~is_whole]), weights[~is_whole]
    if _factorises(polynomial, free):
        return total + _at_states(target, Solver(target).means(), weights)
    solver = Solver(target)
    means, sums = solver.summed_moments(weights)
    # The pairs with a known end are left out of those sums, and are products of means.
    for x, sign in ((means, 1), (means * solver.is_open, -1)):
        sums[polynomial.spans[2]] += _products(polynomial, 2, x, sign * weights)
    return np.asarray(total + sums)


def average_seconds(target: Target) -> float:
    """Roughly what `average` costs one core; inf if exact inference is not cheap."""
    polynomial, free = target.model.polynomial, target.free
    n_products = sum(features.size for order, features in polynomial.monomials.items() if order > 2)
    n_products += sum(tables.units.size for tables in polynomial.tables)
    direct = len(free) * (4e-9 * n_products + 5e-10 * polynomial.n_coefficients)
    if not free.any():
        return 1e-4 + direct
    solver = Solver(target.with_known(target.known[free.any(axis=1)]))
    if not solver.is_cheap:
        return np.inf
    return 3 * (solver.seconds + direct)


def _factorises(polynomial: Polynomial, free: Array) -> bool:
    """Whether, for these free units of each row, every mean product is a product of means."""
    free = np.asarray(free.any(axis=0))
    if any(free[tables.units].any() for tables in polynomial.tables):
        return False
    read = polynomial.functions.units if polynomial.functions else False
    return not (free & (read | polynomial.adjacency @ free)).any()


def _at_states(target: Target, features: Array, weights: Array) -> Array:
    polynomial = target.model.polynomial
    total = np.zeros(polynomial.n_coefficients)
    total[polynomial.spans[0]], total[polynomial.spans[1]] = weights.sum(), weights @ features
    for order in polynomial.monomials:
        total[polynomial.spans[order]] = _products(polynomial, order, features, weights)
    for cells in polynomial.cells_at(features):
        total += np.bincount(cells.ravel(), np.repeat(weights, cells.shape[1]), len(total))
    if functions := polynomial.functions:
        operands = target.model.coefficients[functions.operands]
        total[functions.operands] = functions.gradient(features, operands, weights)
    return total


def _products(polynomial: Polynomial, order: int, features: Array, weights: Array) -> Array:
    if order == 2 and (grid := polynomial.derived(_pair_grid)):
        rows, columns, cells = grid
        return np.asarray(((features[:, rows].T * weights) @ features[:, columns]).ravel()[cells])
    members, by_feature = polynomial.monomials[order], np.ascontiguousarray(features.T)
    sums = np.empty(len(members))
    for some in slices(len(members), _CHUNK // order // len(features)):
        sums[some] = by_feature[members[some].T].prod(axis=0) @ weights
    return sums


def _pair_grid(polynomial: Polynomial) -> tuple[Array, Array, Array] | None:
    """The features at the pairs' two ends, and each pair's cell in their matrix if it is dense."""
    ends = polynomial.monomials[2].T
    used = [np.bincount(end) > 0 for end in ends]
    rows, columns = map(np.flatnonzero, used)
    row, column = (is_used.cumsum()[end] - 1 for is_used, end in zip(used, ends, strict=True))
    is_dense = len(rows) * len(columns) <= _DENSE * len(row)
    return (rows, columns, row * len(columns) + column) if is_dense else None
