"""What a run needs before its first step: starting values, and each parameter's scale."""

import numpy as np

from energymodels.exact import Solver
from energymodels.learning.feed import Subset
from energymodels.learning.problem import Problem, entries_of, opaque_entries
from energymodels.learning.regression import regressed
from energymodels.model.data import Rows
from energymodels.model.model import Model
from energymodels.model.target import Target
from energymodels.numerics.arrays import Array, slices
from energymodels.sampling.diagnostics import ranges as feature_ranges
from energymodels.sampling.diagnostics import variances as feature_variances

__all__ = ["fields_at", "own_biases", "own_entries", "prepare", "refuse_forbidden_rows", "released"]

# The data's means are taken from about this many of its values.
_SUMMARY_VALUES = 2**22
# The spread of the field that new weights give a hidden unit. Zero weights are a saddle point.
_NOISE = 0.3
# Half of the new two-state hidden units start on, up to about this many.
_MOST_ON = 50
# Past this ratio of mean to spread, float32 no longer resolves a Gaussian unit's variance.
_MOST_OFFSET = 1e4


def prepare(problem: Problem, rng: np.random.Generator, boldness: float = 1) -> Problem:
    """`boldness` multiplies the size of new weights on hidden units."""
    model, learnable = problem.model, problem.scales > 0
    fields, means, is_constant = _independent_model(problem, rng)
    scales = (_step_scales(model, _widened(model, means, learnable)) * learnable).astype(np.float32)
    problem = regressed(problem._replace(scales=scales), fields, means, rng)
    model = _initialised(problem.model, fields, means, boldness * scales, rng)
    # The likelihood of a constant column would grow without end as its scale shrank, and that of
    # a finite one as an unseen state's bias fell. Only a fit with no penalty at all asks for that.
    biases, is_penalised = own_entries(model, "bias"), bool(problem.weight_decay or problem.l1)
    is_new = entries_of(problem.model, problem.model.unset)[biases] & is_penalised
    is_finite = model.layout.n_states[model.layout.unit_of] > 0
    own = np.where(is_finite, np.where(is_new, biases, -1), own_entries(model, "scale"))
    problem.scales[np.setdiff1d(own[is_constant & (own >= 0)], own[~is_constant])] = 0
    return problem._replace(model=model, biases=own_biases(model, learnable & (problem.scales > 0)))


def released(problem: Problem, learnable: Array) -> Problem:
    """Free the biases that `prepare` held on fewer rows, if these rows do show their states."""
    model, scales = problem.model.undirected(), problem.scales.copy()
    biases = own_entries(model, "bias")
    is_held = (biases >= 0) & (learnable & (scales == 0))[biases]
    if not is_held.any():
        return problem
    rng = np.random.default_rng(0)
    _, means, is_constant = _independent_model(problem._replace(model=model), rng)
    is_seen = is_held & ~is_constant
    scales[biases[is_seen]] = _step_scales(model, means)[biases[is_seen]]
    return problem._replace(scales=scales)


def _independent_model(problem: Problem, rng: np.random.Generator) -> tuple[Array, Array, Array]:
    """Fields and mean features of independent units: the data's, and hidden ones on their own.

    Also which features are constant: the square of a real column, or a finite unit's statistic.
    """
    model, rows, layout = problem.model, problem.rows, problem.model.layout
    n_rows = min(rows.n_rows, max(_SUMMARY_VALUES // layout.n_features, 1000))
    chosen = np.sort(rng.choice(rows.n_rows, n_rows, replace=False))
    sums, counts = np.zeros((2, layout.n_features))
    for batch in slices(n_rows, 2**18 // layout.n_features):
        values = rows.take(chosen[batch])
        weights = 1 if problem.weights is None else problem.weights[chosen[batch], None]
        for group in rows.groups:
            statistics = group.statistics(values[group.name]).reshape(batch.stop - batch.start, -1)
            present = ~np.isnan(statistics) if rows.has_missing else np.ones((len(statistics), 1))
            if rows.has_missing or problem.weights is not None:
                statistics = np.nan_to_num(statistics) * weights
            sums[layout.features[group.name]] += statistics.sum(axis=0, dtype=float)
            counts[layout.features[group.name]] += (present * weights).sum(axis=0)

    fields = model.coefficients[: layout.n_features].copy()
    means = sums / np.where(counts, counts, 1)
    # A sample of the rows may miss a rare state.
    is_extreme = (feature_variances(layout, means) == 0) & (n_rows == rows.n_rows)
    is_level = means - np.roll(means, 1) ** 2 <= 1e-12 * means
    is_constant = (counts > 0) & np.where(layout.n_states[layout.unit_of], is_extreme, is_level)
    for group, features in layout.by_kind(np.flatnonzero(counts[layout.first_feature])):
        fields[features] = group.field_for(
            means[features], problem.n_observations * n_rows / rows.n_rows
        )
    for group in model.groups.values():
        is_new = model.parameter_names(group).get("bias") in model.unset
        if group.hidden and is_new and group.n_states == 2 and group.width == 1:
            # Wide layers learn faster, and sweep faster, if few of their units start on.
            chance = min(0.5, _MOST_ON / (layout.hidden.sum() or 1))
            fields[layout.features[group.name]] = np.log(chance / (1 - chance)) / (
                1 - group.setting
            )
    reals = layout.first_feature[layout.is_unbounded]
    fields[reals + 1] = np.where(fields[reals + 1] < 0, fields[reals + 1], -0.5)
    for group, features in layout.by_kind(np.arange(layout.n_units)):
        means[features] = group.mean(fields[features])
    if (blurred := np.abs(means[reals]) > _MOST_OFFSET * np.sqrt(-0.5 / fields[reals + 1])).any():
        raise ValueError(
            f"the values of {layout.name_units(layout.unit_of[reals[blurred]])} lie more than "
            f"{_MOST_OFFSET:,.0f} standard deviations from 0, too far for float32 to resolve; "
            "subtract their mean"
        )
    return fields, means, is_constant


def _widened(model: Model, means: Array, learnable: Array) -> Array:
    """A unit whose scale is held varies at least that much in the chains, whatever the data do."""
    sigmas, means = own_entries(model, "scale"), means.copy()
    squares = np.flatnonzero((sigmas >= 0) & ~learnable[sigmas])
    squares = squares[model.layout.is_gaussian[model.layout.unit_of[squares]]]
    if len(squares):
        least = means[squares - 1] ** 2 + model.parameter_vector()[sigmas[squares]] ** 2
        means[squares] = np.maximum(means[squares], least)
    return means


def _step_scales(model: Model, means: Array) -> Array:
    """One over the range of the statistic that each entry of θ multiplies.

    Stepping in these units makes training indifferent to the units of measurement, and to whether
    two states are written as bits or as spins.
    """
    layout, polynomial = model.layout, model.polynomial
    spread = feature_ranges(layout, means)
    opaque = opaque_entries(model)
    if (spread == 1).all() and layout.n_states.all() and not len(opaque):
        return np.ones(len(polynomial.is_scale), np.float32)
    reals = layout.first_feature[layout.n_states == 0]
    spread[reals + 1] = means[reals + 1] - means[reals] ** 2
    spread[reals] = np.sqrt(spread[reals + 1])
    # Centering removes the mean from pairs, but not from longer products.
    size = spread.copy()
    size[reals], size[reals + 1] = np.sqrt(means[reals + 1]), means[reals + 1]
    ranges = np.ones(polynomial.n_coefficients)
    ranges[: layout.n_features] = spread
    for order, features in polynomial.monomials.items():
        ranges[polynomial.spans[order]] = (spread if order == 2 else size)[features].prod(axis=1)
    # An operand has a range only if it is the weight of a feature in a sum.
    operands = ranges[polynomial.functions.operands]
    operands[...] = 0
    for calls in polynomial.functions:
        weighs = (calls.entries >= 0) & (calls.features >= 0)
        np.maximum.at(operands, calls.entries[weighs], size[calls.features[weighs]])
    widest = np.zeros(len(polynomial.is_scale))
    np.maximum.at(
        widest, polynomial.sources, ranges[polynomial.targets] * np.abs(polynomial.factors)
    )
    # Nothing but its own size says how far any other parameter of a function should step.
    unknown = opaque[widest[opaque] == 0]
    sizes = np.nan_to_num(np.abs(model.parameter_vector()[unknown]), posinf=1)
    widest[unknown] = 1 / np.maximum(sizes, 1)
    return np.asarray(1 / np.where(polynomial.is_scale | (widest == 0), 1, widest))


def own_entries(model: Model, role: str) -> Array:
    """For each feature, the entry of θ that its group has for it in this role, or −1."""
    polynomial, layout = model.polynomial, model.layout
    own = np.full(layout.n_features, -1)
    for group in model.groups.values():
        if name := model.parameter_names(group).get(role):
            features, entries = polynomial.own_entries(group, role, name, model.parameters[name])
            own[features] = entries
    return own


def own_biases(model: Model, learnable: Array) -> Array:
    """The biases that can each move for one feature alone."""
    biases = own_entries(model, "bias")
    alone = np.bincount(model.polynomial.sources, minlength=len(learnable)) == 1
    alone[model.polynomial.computed.entries] = False
    return np.where((biases >= 0) & (learnable & alone)[biases], biases, -1)


def _initialised(
    model: Model, fields: Array, means: Array, scales: Array, rng: np.random.Generator
) -> Model:
    """The model with unset parameters chosen so that it starts close to the independent model."""
    polynomial, layout, theta = model.polynomial, model.layout, model.parameter_vector()
    unset = entries_of(model, model.unset) & (scales > 0)
    spread = _NOISE / np.sqrt(np.diff(polynomial.adjacency.indptr).max(initial=1))
    for term in model.terms:
        for name in model.unset.intersection(model.parameter_names(term).values()):
            if any(group.hidden for group in term.groups):
                span = polynomial.entries[name]
                noise = rng.standard_normal(span.stop - span.start, np.float32)
                theta[span] = spread * scales[span] * noise
    sigmas = own_entries(model, "scale")
    features = np.flatnonzero((sigmas >= 0) & unset[sigmas])
    theta[sigmas[features]] = np.sqrt(-0.5 / fields[features])

    coefficients = polynomial.coefficients(theta)
    reals = layout.first_feature[layout.is_unbounded]
    wanted = fields.copy()
    wanted[reals] *= coefficients[reals + 1] / fields[reals + 1]  # The same vertex at any scale.
    biases = own_entries(model, "bias")
    features = np.flatnonzero((biases >= 0) & unset[biases])
    theta[biases[features]] = (wanted - fields_at(model, coefficients, means))[features]
    return model.with_parameter_vector(theta)


def fields_at(model: Model, coefficients: Array, means: Array) -> Array:
    """Each feature's field from its bias and its pairs, while the others are at their means."""
    polynomial, fields = model.polynomial, coefficients[: len(means)].copy()
    pairs, weights = polynomial.monomials[2], coefficients[polynomial.spans[2]]
    for end, other in (pairs.T, pairs.T[::-1]):
        fields += np.bincount(end, weights * means[other], len(means))
    return fields


def refuse_forbidden_rows(model: Model, rows: Rows) -> None:
    polynomial = model.polynomial
    if not (polynomial.tables or polynomial.functions) or not polynomial.may_forbid(
        model.coefficients
    ):
        return
    for batch in rows.batches():
        solver = Solver(Target(model, 1.0, rows.features(batch, np.random.default_rng(0))))
        if solver.is_cheap and np.isinf(log_z := solver.log_z()).any():
            row = batch.start + np.argmin(log_z)
            raise ValueError(
                f"row {rows.chosen[row] if isinstance(rows, Subset) else row} of data is "
                "impossible: the model forbids it; drop the row, or give its state a finite energy"
            )
