"""Chains at zero temperature, where each unit takes its best state given the rest."""

from fractions import Fraction
from typing import Any

import numpy as np
from scipy import sparse

from energymodels.engine.chains import NO_OUTPUTS, Chains, chains_for
from energymodels.engine.plan import plan_for
from energymodels.exact.density import Density
from energymodels.model.layout import Layout
from energymodels.model.model import Model
from energymodels.model.target import Target, read_features
from energymodels.numerics.arrays import Array, aligned_zeros

__all__ = [
    "cold_chains",
    "cold_weights",
    "descend",
    "finite_features",
    "read_start",
    "report",
    "solve_gaussians",
    "start_at",
    "uniform_means",
]

# float32 adds whole numbers of this size exactly, with room for their sums.
_LARGEST_WHOLE = 2**20
# Weights that were computed in float32 are this far from what was meant.
_ROUNDING = 2.5e-7
# Sums such as 0.1 + 0.2 − 0.3 leave less than this of a weight that was meant to be zero.
_RESIDUE = 1e-14
_SWEEPS_PER_CHECK = 4
_MOST_CHECKS = 2500
_MOST_GRADIENT_STEPS = 10_000


def read_start(target: Target, init: object) -> tuple[Target, Array]:
    """The target and the features of `init`, broadcast to the same rows. What is given wins."""
    start, start_shape = read_features("init", init, target.model)
    try:
        shape = np.broadcast_shapes(target.shape, start_shape)
    except ValueError:
        raise ValueError(
            f"init has the leading shape {start_shape} and given has {target.shape}; "
            "expected the same rows in both, or a single row in either"
        ) from None
    if not len(start):
        raise ValueError("init has no rows; expected at least one")
    known, start = (
        rows[np.broadcast_to(np.arange(len(rows)).reshape(own), shape).ravel()]
        for rows, own in [(target.known, target.shape), (start, start_shape)]
    )
    return Target(target.model, 1.0, known, shape), np.where(np.isnan(known), start, known)


def cold_weights(model: Model) -> Array:
    """The engine's weights in a unit of energy that suits float32, whatever the model's scale.

    Multiples of one step, such as Hebbian weights k/n, become whole numbers, so ties are exact.
    """
    coefficients = model.coefficients.copy()
    coefficients[model.polynomial.spans[0]] = 0
    if model.polynomial.functions:  # Their scale is not to be read from the coefficients.
        return plan_for(model).bind(coefficients)
    sizes = np.abs(coefficients)
    largest, all_finite = sizes.max(initial=0, where=sizes < np.inf), model.layout.n_states.all()
    if all_finite:
        coefficients[sizes < _RESIDUE * min(largest, 1)] = 0
    sizes = sizes[(coefficients != 0) & (sizes < np.inf)]
    if len(sizes) and all_finite and (steps := _count_steps(sizes / largest)):
        coefficients = np.round(coefficients / largest * steps)
    elif len(sizes):
        coefficients /= np.median(sizes)
    return plan_for(model).bind(coefficients)


def cold_chains(
    model: Model, weights: Array, known: Array, rng: np.random.Generator, long: bool = False
) -> Chains:
    """A chain for each row of `known`, clamped to it."""
    chains = chains_for(plan_for(model), weights, len(known), rng, long=long)
    chains.clamp(known)
    return chains


def start_at(chains: Chains, start: Array, known: Array) -> None:
    """Put the chains at `start`. Units that it leaves out take their best states given the rest."""
    if np.isnan(start).any():
        chains.write(uniform_means(chains.plan.layout)[None])
        chains.clamp(start)
        descend(chains)
        chains.clamp(known)
    else:
        chains.write(start)


def uniform_means(layout: Layout) -> Array:
    """The mean features of finite units that take each state equally often; 0 for the others."""
    means = [
        np.tile(g.statistics(np.zeros(1) if g.levels is None else g.levels).mean(0), g.size)
        for g in layout.groups
    ]
    return np.concatenate(means)


def finite_features(chains: Chains) -> Array | slice:
    """Which features belong to units with finitely many states."""
    layout = chains.plan.layout
    return slice(None) if layout.n_states.all() else layout.n_states[layout.unit_of] > 0


def descend(chains: Chains) -> Array:
    """Sweep at zero temperature until no finite unit moves, and return the states."""
    actions, finite = chains.actions("mode"), finite_features(chains)
    states = chains.read()
    for _ in range(_MOST_CHECKS):  # Rounding could make a tie go round in circles.
        chains.sweep(actions, _SWEEPS_PER_CHECK)
        before, states = states, chains.read()
        if np.array_equal(before[:, finite], states[:, finite]):
            break
    return states


def report(chains: Chains, role: str) -> Array:
    """What the unit kernels in `role` say of every unit at once, while none moves."""
    outputs = NO_OUTPUTS._replace(report=aligned_zeros(chains.tiles.state.shape))
    chains.sweep(chains.actions(None, role), 1, outputs)
    return chains.as_features(outputs.report)


def solve_gaussians(model: Model, states: Array, free: Array) -> None:
    """Move each row's free continuous units to their joint minimum, or with bounds a local one.

    Sweeps would approach it slowly where the units are tightly coupled, and only in float32.
    """
    from scipy.sparse.linalg import cg

    layout = model.layout
    supports = np.reshape([group.support for group in layout.groups], (-1, 2))[layout.group_of]
    patterns, pattern_of = np.unique(free & (layout.n_states == 0), axis=0, return_inverse=True)
    for index, pattern in enumerate(patterns):
        if not pattern.any():
            continue
        density = Density(model.polynomial, model.coefficients, pattern[layout.unit_of])
        first, ends = layout.first_feature[pattern], tuple(density.cross_ends.T // 2)
        for row in np.flatnonzero(pattern_of.ravel() == index):
            expansion = density.at(states[row : row + 1])
            linear, square = expansion.field.reshape(-1, 2).T
            cross = sparse.csr_array((expansion.cross[0], ends), (len(first), len(first)))
            if not layout.is_gaussian[pattern].all():
                hessian = -(cross + cross.T + sparse.diags_array(2 * square))
                x = _descend_within(supports[pattern], hessian, linear, states[row, first])
                states[row, first], states[row, first + 1] = x, x**2
                continue
            # In units of their own standard deviations, the precision has a unit diagonal.
            scale = (-2 * square) ** -0.5
            cross = sparse.diags_array(scale) @ (cross + cross.T) @ sparse.diags_array(scale)
            x, _ = cg(
                sparse.eye_array(len(first)) - cross, linear * scale, states[row, first] / scale,
                rtol=1e-12, maxiter=_MOST_GRADIENT_STEPS,
            )  # fmt: skip
            states[row, first], states[row, first + 1] = x * scale, (x * scale) ** 2


def _descend_within(supports: Array, hessian: Any, linear: Array, start: Array) -> Array:
    """A local minimum of ½·xᵀ·hessian·x − linear·x, between each unit's bounds."""
    from scipy.optimize import minimize

    diagonal = hessian.diagonal()
    scale = np.where(diagonal > 0, diagonal, 1) ** -0.5

    def energy(step: Array) -> tuple[float, Array]:
        # Measured from the start, so that small gains are not lost to rounding.
        curve = hessian @ (move := step * scale)
        return float(move @ (slope + curve / 2)), (slope + curve) * scale

    slope, limits = hessian @ start - linear, (supports - start[:, None]) / scale[:, None]
    options = {"ftol": 1e-15, "gtol": 1e-12, "maxiter": _MOST_GRADIENT_STEPS}
    step = minimize(
        energy, 0 * start, jac=True, bounds=limits, method="L-BFGS-B", options=options
    ).x
    x = np.select([step <= limits[:, 0], step >= limits[:, 1]], supports.T, start + step * scale)
    return np.asarray(x.clip(*supports.T))


def _count_steps(fractions: Array) -> int:
    """A small n for which all of n·fractions are whole, or 0 if there is none."""
    steps = 1
    while steps <= _LARGEST_WHOLE:
        scaled = fractions * steps
        uneven = scaled[np.abs(scaled - np.round(scaled)) > _ROUNDING * scaled]
        if not len(uneven):
            return steps
        # The simplest fraction that rounding could have turned into the smallest of them.
        value = float(uneven.min())
        for bits in range(1, _LARGEST_WHOLE.bit_length()):
            near = Fraction(value).limit_denominator(2**bits)
            if abs(near - value) <= _ROUNDING * value:
                break
        else:
            return 0
        steps *= max(near.denominator, 2)
    return 0
