"""L-BFGS on the exact likelihood of all the rows at once."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse

from energymodels.exact import Solver
from energymodels.learning.averages import average
from energymodels.learning.problem import Problem
from energymodels.learning.runaway import RunawayError, usable_model
from energymodels.model.model import Model
from energymodels.model.polynomial import Polynomial
from energymodels.model.target import Target
from energymodels.numerics.arrays import Array
from energymodels.terms import FormulaError

__all__ = ["Objective", "bias_shifts", "centred_pairs", "link_matrix", "log_z_of", "maximum"]

# A model's score, and the slope of that by its coefficients.
Objective: TypeAlias = Callable[[Model], tuple[float, Array]]

# Ridges are so narrow that L-BFGS needs a long memory.
_MEMORY = 60


def log_z_of(model: Model, known: Array, weights: Array) -> Objective:
    """Σ weights·log Z(row), for this model at any parameters."""
    first, is_linear = model.polynomial, not (np.isnan(known).any() or model.polynomial.functions)
    first_sums = average(Target(model, 1.0, known), weights) if is_linear else None

    def objective(model: Model) -> tuple[float, Array]:
        target, polynomial = Target(model, 1.0, known), model.polynomial
        # Large energies turn a table's products into lookups, which are other coefficients.
        if first_sums is not None:
            sums = first_sums if polynomial is first else average(target, weights)
            return float(sums[sums != 0] @ model.coefficients[sums != 0]), sums
        total = float(weights @ Solver(target).log_z())
        slope = average(target, weights) if np.isfinite(total) else 0 * model.coefficients
        slope[polynomial.spans[0]] = weights.sum()
        return total, slope

    return objective


def maximum(
    problem: Problem, objective: Objective, means: Array, max_iter: int, *, is_robust: bool = False
) -> Model:
    """Climb from `problem.model` in natural steps w, centered on the features' `means`.

    The weight decay is on w²/2, or if it `is_robust` on log(1 + w²)/2, which spares the large
    weights of close correlations. A scale σ moves as −1/2σ², in which the likelihood is concave.
    """
    from scipy.optimize import minimize

    model, polynomial, free = problem.model, problem.model.polynomial, problem.scales > 0
    theta, is_scale = model.parameter_vector(), polynomial.is_scale & free
    start = polynomial.linked(theta).copy()
    scales = np.where(is_scale, -2 * start, 1)[free] * problem.scales[free]
    shifts = bias_shifts(model, problem.biases, means)
    decay = problem.weight_decay * problem.decays[free]

    def at(x: Array) -> Model:
        change = np.zeros(len(theta))
        change[free] = scales * x
        linked = start + change - shifts @ change
        if (linked[is_scale] >= 0).any():
            raise RunawayError
        theta[free], theta[is_scale] = linked[free], np.sqrt(-0.5 / linked[is_scale])
        return usable_model(model, theta)

    def loss(x: Array) -> tuple[float, Array]:
        try:
            value, slope = objective(there := at(x))
        except (RunawayError, FormulaError):
            if not x.any():
                raise
            value = np.nan
        if not np.isfinite(value):
            # A step too far. The line search can come back from a large value, but not from inf.
            return first + abs(first) + 1, np.zeros(len(x))
        slope, w = there.polynomial.chain_rule(theta, slope), start[free] / scales + x
        slope[is_scale] *= theta[is_scale] ** 3
        slope = scales * (slope - turned @ slope)[free]
        if is_robust:
            return decay @ np.log1p(w**2) / 2 - value, decay * w / (1 + w**2) - slope
        return decay @ w**2 / 2 - value, decay * w - slope

    first, turned, x = 0.0, shifts.T.tocsr(), np.zeros(len(scales))
    first = loss(x)[0]
    options = {"maxiter": max_iter, "maxcor": _MEMORY, "maxls": 40, "ftol": 1e-13, "gtol": 1e-7}
    return at(minimize(loss, x, jac=True, method="L-BFGS-B", options=options).x)


def centred_pairs(model: Model) -> tuple[Array, Array]:
    """Each pair's two features, and its coefficient. A real unit's x² is a pair like any other."""
    polynomial, reals = model.polynomial, model.layout.first_feature[model.layout.n_states == 0]
    ends = np.hstack([polynomial.monomials[2].T, [reals, reals]])
    return ends, np.append(np.r_[polynomial.spans[2]], reals + 1)


def link_matrix(polynomial: Polynomial) -> Any:
    """What each linked entry of θ adds to each coefficient, as (coefficient, entry)."""
    shape = polynomial.n_coefficients, len(polynomial.is_scale)
    return sparse.csr_array((polynomial.factors, (polynomial.targets, polynomial.sources)), shape)


def bias_shifts(model: Model, biases: Array, means: Array) -> Any:
    """What each entry adds to each bias's field, while the other units are at their means."""
    links, (ends, pairs) = link_matrix(model.polynomial), centred_pairs(model)
    rows, columns, values = biases[ends.ravel()], np.tile(pairs, 2), means[ends[::-1].ravel()]
    kept = rows >= 0
    return sparse.csr_array((values[kept], (rows[kept], columns[kept])), links.shape[::-1]) @ links
