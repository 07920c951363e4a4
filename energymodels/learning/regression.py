"""A start for Gaussian units that are joined to every visible unit: their linear regression.

Close correlations and far-apart clusters need weights of hundreds of natural steps, along a narrow
ridge. Gradient steps would not get there, and weight decay would pull them back.
"""

import numpy as np

from energymodels.engine.plan import untied_pairs
from energymodels.learning.problem import Problem, entries_of
from energymodels.model.pairwise import weighted_features
from energymodels.numerics.arrays import Array
from energymodels.units import Group
from energymodels.units.input import Input

__all__ = ["regressed"]

_MOST_FEATURES, _MOST_ROWS = 500, 5000
# No unit is explained to within less than this share of its variance, for float32's sake.
_FLOOR = 1e-4
# Passes of EM where values are missing, and the most multiplications that they may take.
_PASSES, _MOST_WORK = 30, 2e9


def regressed(problem: Problem, fields: Array, means: Array, rng: np.random.Generator) -> Problem:
    """The problem with y ~ N(B·z, Σ) for its Gaussian units y and the other visible units z.

    That needs unset weights between all of them; any other problem is returned as it is. `fields`
    and `means` describe independent units, and are changed to suit, so that biases can follow.
    """
    model, layout, rows = problem.model, problem.model.layout, problem.rows
    groups = [group for group in model.groups.values() if not group.hidden]
    reals = [group for group in groups if group.kind == "gaussian"]
    if not reals or not all(map(_is_linear, groups)):
        return problem
    chosen = np.concatenate([weighted_features(layout, group) for group in groups])
    if not 1 < len(chosen) <= min(_MOST_FEATURES, rows.n_rows / 3):
        return problem
    is_y = np.isin(chosen, np.concatenate([weighted_features(layout, group) for group in reals]))
    places = _places(problem, chosen)
    sigmas = [model.parameter_names(group)["scale"] for group in reals]
    is_new = entries_of(model, model.unset) & (problem.scales > 0)
    sigma_entries = np.concatenate([np.r_[model.polynomial.entries[name]] for name in sigmas])
    if places is None or len(set(sigma_entries)) != is_y.sum():
        return problem
    first, second, entries = places
    if not (is_new[entries].all() and is_new[sigma_entries].all()):
        return problem

    count = min(rows.n_rows, _MOST_ROWS)
    taken = np.sort(rng.choice(rows.n_rows, count, replace=False))
    weights = np.ones(count) if problem.weights is None else problem.weights[taken]
    x = rows.features(taken)[:, chosen] - means[chosen]
    spread = np.sqrt(weights @ np.nan_to_num(x) ** 2 / weights.sum())
    if not spread[is_y].all():  # A column is constant or empty.
        return problem
    spread[spread == 0] = 1
    shift, covariance = _moments(x / spread, weights / weights.sum())
    precision = _residual_precision(covariance, is_y, count) / np.outer(spread, spread)

    own = np.diagonal(precision)
    means[chosen[is_y]] += (shift * spread)[is_y]
    fields[chosen[is_y]] = -2 * fields[chosen[is_y] + 1] * means[chosen[is_y]]
    # A finite unit's products with itself are linear in it.
    unit = layout.unit_of[chosen]
    centre = means[chosen] + shift * spread * ~is_y
    is_spin = np.array([group.kind == "spin" for group in layout.groups])[layout.group_of[unit]]
    within = (precision * (unit[:, None] == unit)) @ centre - own / 2 * ~is_spin
    fields[chosen[~is_y]] += within[~is_y]
    means[chosen] = centre

    theta, scales, decays = model.parameter_vector(), problem.scales.copy(), problem.decays.copy()
    theta[entries], theta[sigma_entries] = -precision[first, second], own[is_y] ** -0.5
    # A scale steps as its logarithm, and here a small change in that is already a large one.
    scales[sigma_entries] /= np.maximum(own * spread**2, 1)[is_y]
    decays[entries] &= np.abs(theta[entries]) < scales[entries]
    values, spans = model.with_parameter_vector(theta).parameters, model.polynomial.entries
    is_set = np.isin(np.arange(len(theta)), [*entries, *sigma_entries])
    model = model.with_parameters({n: x for n, x in values.items() if is_set[spans[n]].any()})
    return problem._replace(model=model, scales=scales, decays=decays)


def _is_linear(group: Group) -> bool:
    """Whether the model can cancel the square of a sum of this group's values."""
    return group.kind in ("gaussian", "binary", "spin", "categorical", Input.kind)


def _places(problem: Problem, chosen: Array) -> tuple[Array, Array, Array] | None:
    """The two ends among `chosen`, and the entry of θ, of each pair; None unless all have one."""
    polynomial, layout = problem.model.polynomial, problem.model.layout
    place = np.full(layout.n_features, -1)
    place[chosen] = np.arange(len(chosen))
    first, second = place[polynomial.monomials[2].T]
    pairs = np.flatnonzero((first >= 0) & (second >= 0) & polynomial.derived(untied_pairs))
    unit = layout.unit_of[chosen]
    is_input = np.array([isinstance(g, Input) for g in layout.groups])[layout.group_of[unit]]
    is_joined = (unit[:, None] == unit) | np.outer(is_input, is_input)
    is_joined[first[pairs], second[pairs]] = is_joined[second[pairs], first[pairs]] = True
    if not is_joined.all():
        return None
    source_of = np.empty(polynomial.n_coefficients, np.intp)
    source_of[polynomial.targets] = polynomial.sources
    return first[pairs], second[pairs], source_of[polynomial.spans[2]][pairs]


def _moments(x: Array, shares: Array) -> tuple[Array, Array]:
    """The mean and covariance of standardised rows with gaps, by EM as if they were normal."""
    gaps, size = np.isnan(x), x.shape[1]
    filled, unexplained = np.nan_to_num(x), np.diag(shares @ gaps)
    patterns, which = np.unique(gaps, axis=0, return_inverse=True)
    work = 1e4 * len(patterns) + (patterns.sum(axis=1) ** 3.0).sum() + x.size * size
    parts = [
        (np.flatnonzero(which.ravel() == n), np.flatnonzero(p)) for n, p in enumerate(patterns)
    ]
    for left in range(int(np.clip(_MOST_WORK / work, 5, _PASSES)) * bool(gaps.any()), -1, -1):
        mean = shares @ filled
        covariance = ((filled - mean).T * shares) @ (filled - mean) + unexplained
        if not left:
            break
        precision = np.linalg.inv(covariance + _FLOOR * np.eye(size))
        pulls, unexplained = (filled - mean) @ precision, np.zeros((size, size))
        for rows, open_ in parts:
            block = open_[:, None], open_
            conditional = np.linalg.inv(precision[block])
            filled[rows[:, None], open_] -= pulls[rows[:, None], open_] @ conditional
            unexplained[block] += shares[rows].sum() * conditional
    return mean, covariance


def _residual_precision(covariance: Array, is_y: Array, count: int) -> Array:
    """The matrix P with (y − B·z)ᵀΣ⁻¹(y − B·z) = xᵀP·x, for centred x that holds y and z."""
    y, z = np.flatnonzero(is_y), np.flatnonzero(~is_y)
    ridge = np.eye(len(z)) / count
    residual = np.eye(len(is_y))[:, y]
    residual[z] = -np.linalg.solve(covariance[z[:, None], z] + ridge, covariance[z[:, None], y])
    # Fitted rows flatter a regression, by about this factor.
    sigma = residual.T @ covariance @ residual * count / (count - len(is_y))
    return np.asarray(residual @ np.linalg.solve(sigma + _FLOOR * np.eye(len(y)), residual.T))
