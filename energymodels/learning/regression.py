"""Models whose Gaussian units are joined to every other visible unit, and so are a regression.

Close correlations and far-apart clusters need weights of hundreds of natural steps, along a narrow
ridge. Gradient steps would not get there, and weight decay would pull them back.
"""

import numpy as np

from energymodels.engine.plan import untied_pairs
from energymodels.exact.gaps import Columns, count_states
from energymodels.learning.feed import Subset
from energymodels.learning.mixture import MOST_JOINT_STATES, maximised
from energymodels.learning.problem import Problem, entries_of
from energymodels.model.layout import Layout
from energymodels.model.model import Model
from energymodels.model.pairwise import is_pairwise
from energymodels.numerics.arrays import Array
from energymodels.units import Group
from energymodels.units.input import Input

__all__ = ["has_closed_form", "regressed", "solved"]

# The limits of a start that gradient steps will follow, and its most passes of EM.
_MOST_FEATURES, _MOST_ROWS, _PASSES = 500, 4000, 30
# No value is explained to within less than this share of its variance: where chains in float32
# will follow, and where they need not.
_CHAINS_FLOOR, _FLOOR = 1e-4, 1e-10


def has_closed_form(model: Model) -> bool:
    """Whether EM can choose every parameter: all are unset, and each is one coefficient."""
    layout, polynomial, groups = model.layout, model.polynomial, list(model.groups.values())
    if model.inputs or model.evidence or model.unset != model.parameters.keys():
        return False
    if layout.hidden.sum() > 1 or not layout.n_states[layout.hidden].all():
        return False
    n_states = count_states(~layout.hidden, np.maximum(layout.n_states, 1))
    if n_states > MOST_JOINT_STATES or not (is_pairwise(model) and all(map(_is_linear, groups))):
        return False
    n_coefficients = layout.n_features + len(polynomial.monomials[2])
    is_own = np.count_nonzero(np.bincount(polynomial.sources)) == n_coefficients
    is_plain = len(polynomial.sources) == n_coefficients and (polynomial.factors == 1).all()
    return bool(is_own and is_plain) and _pair_entries(model, groups) is not None


def solved(problem: Problem, max_iter: int, rng: np.random.Generator) -> Model:
    """The trained model, if it `has_closed_form`."""
    polynomial = problem.model.polynomial
    linear, pairs, _ = _in_features(problem, problem.model.layout, _FLOOR, max_iter, rng)
    coefficients = np.append(linear, pairs[tuple(polynomial.monomials[2].T)])
    theta = np.zeros(len(polynomial.is_scale))
    theta[polynomial.sources] = coefficients[polynomial.targets]
    theta[polynomial.is_scale] = np.sqrt(-0.5 / theta[polynomial.is_scale])
    return problem.model.with_parameter_vector(theta)


def regressed(problem: Problem, fields: Array, means: Array, rng: np.random.Generator) -> Problem:
    """The problem with the regression's weights between its visible units, if those are all unset.

    `fields` and `means` describe independent units, and are changed to suit, so that biases and
    scales can follow. A hidden unit takes part if the model `has_closed_form`.
    """
    model, layout, rows = problem.model, problem.model.layout, problem.rows
    groups = [group for group in model.groups.values() if not group.hidden]
    sigmas = [model.parameter_names(g)["scale"] for g in groups if g.kind == "gaussian"]
    n_values = sum(group.size * len(group.slots("bias")) for group in groups)
    is_narrow = 1 < n_values <= min(_MOST_FEATURES, rows.n_rows / 3)
    if not (sigmas and is_narrow and all(map(_is_linear, groups))):
        return problem
    groups = list(model.groups.values()) if has_closed_form(model) else groups
    sigma_entries = np.concatenate([np.r_[model.polynomial.entries[name]] for name in sigmas])
    squares = np.concatenate(
        [np.r_[layout.features[g.name]][1::2] for g in groups if g.kind == "gaussian"]
    )
    if (places := _pair_entries(model, groups)) is None or len(set(sigma_entries)) != len(squares):
        return problem
    first, second, entries = places
    is_new = entries_of(model, model.unset) & (problem.scales > 0)
    if not (is_new[entries].all() and is_new[sigma_entries].all()):
        return problem

    taken = np.sort(rng.choice(rows.n_rows, min(rows.n_rows, _MOST_ROWS), replace=False))
    weights = None if problem.weights is None else problem.weights[taken]
    sample = problem._replace(rows=Subset(rows, taken), weights=weights)
    linear, pairs, centre = _in_features(sample, Layout(groups), _CHAINS_FLOOR, _PASSES, rng)
    chosen, alone = _features(layout, groups), fields[squares]
    fields[chosen], means[chosen] = linear + pairs @ centre, np.where(centre, centre, means[chosen])

    theta, scales, decays = model.parameter_vector(), problem.scales.copy(), problem.decays.copy()
    theta[entries] = pairs[first, second]
    # A scale steps as its logarithm, and here a small change in that is already a large one.
    scales[sigma_entries] /= np.maximum(fields[squares] / alone, 1)
    decays[entries] &= np.abs(theta[entries]) < scales[entries]
    values, spans = model.with_parameter_vector(theta).parameters, model.polynomial.entries
    is_set = np.isin(np.arange(len(theta)), entries)
    model = model.with_parameters({n: x for n, x in values.items() if is_set[spans[n]].any()})
    return problem._replace(model=model, scales=scales, decays=decays)


def _in_features(
    problem: Problem, layout: Layout, floor: float, max_iter: int, rng: np.random.Generator
) -> tuple[Array, Array, Array]:
    """The coefficients of single features, the matrix of pairs, and the means but for squares'."""
    columns = Columns(layout)
    (linear, pairs), means = maximised(problem, columns, floor, max_iter, rng)
    own, unit = pairs.diagonal() / 2, np.arange(layout.n_units).repeat(columns.widths)
    pairs = pairs * (unit[:, None] != unit)
    # An indicator is its own square.
    linear = columns.matrix.T @ (linear + pairs @ columns.offset + own * ~columns.is_real[unit])
    linear[columns.squares] = own[columns.reals]
    return linear, columns.matrix.T @ (columns.matrix.T @ pairs).T, means @ columns.inverse


def _is_linear(group: Group) -> bool:
    """Whether the model can cancel the square of a sum of this group's values."""
    return group.kind in ("gaussian", "binary", "spin", "categorical", Input.kind)


def _features(layout: Layout, groups: list[Group]) -> Array:
    return np.concatenate([np.r_[layout.features[group.name]] for group in groups])


def _pair_entries(model: Model, groups: list[Group]) -> tuple[Array, Array, Array] | None:
    """Each pair's two ends among the groups' features, and its entry of θ; None if any has none."""
    polynomial, layout = model.polynomial, model.layout
    is_weighted = np.zeros(layout.n_features, bool)
    is_weighted[np.concatenate([layout.features_of(group) for group in groups])] = True
    inside = is_weighted[polynomial.monomials[2]].all(axis=1)
    pairs = np.flatnonzero(inside & polynomial.derived(untied_pairs))
    # Inputs need no pairs among themselves, and so count as one unit.
    sizes = [
        len(g.slots("bias")) for g in groups if g.name not in model.inputs for _ in range(g.size)
    ]
    sizes.append(int(is_weighted.sum()) - sum(sizes))
    is_input = np.array([name in model.inputs for name in model.groups])[layout.group_of]
    pairs = pairs[~is_input[layout.unit_of[polynomial.monomials[2][pairs]]].all(axis=1)]
    if 2 * len(pairs) != sum(sizes) ** 2 - sum(size**2 for size in sizes):
        return None
    place, source_of = np.zeros(layout.n_features, int), np.empty(polynomial.n_coefficients, int)
    chosen = _features(layout, groups)
    place[chosen], source_of[polynomial.targets] = np.arange(len(chosen)), polynomial.sources
    first, second = place[polynomial.monomials[2][pairs].T]
    return first, second, source_of[polynomial.spans[2]][pairs]
