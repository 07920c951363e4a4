"""Putting chains in a first state that the model allows."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from energymodels.engine.chains import Chains, chains_for, path_points
from energymodels.engine.plan import Tuning, plan_for
from energymodels.exact import Solver
from energymodels.model.model import Model
from energymodels.model.target import ImpossibleError, Target
from energymodels.numerics.arrays import Array

__all__ = ["anneal", "dispersed_reference", "is_forbidden", "new_chains", "start_chains"]

# Sweeps in successive attempts to anneal into the allowed states.
_SEARCHES = (30, 300, 3_000, 30_000)
_MOST_SEARCH_CYCLES = 1e11


def new_chains(
    target: Target,
    n_chains: int,
    rng: np.random.Generator,
    tuning: Tuning | None = None,
    lanes: int | None = None,
) -> Chains:
    """Chains clamped to what is known, whose free units have no values yet.

    Chains with given `lanes` are for a caller that runs its own kernel on them.
    """
    plan = plan_for(target.model, tuning)
    weights = plan.weights(target.model, target.beta)
    chains = chains_for(plan, weights, n_chains, rng, long=lanes is None, lanes=lanes)
    chains.clamp(target.known)
    return chains


def dispersed_reference(target: Target) -> Array:
    """Fields under which bounded units are uniform, and the others feel only their own energy."""
    layout = target.model.layout
    reference = np.zeros(layout.n_features)
    first = layout.first_feature[layout.is_unbounded]
    linear, square = target.coefficients[np.array([first, first + 1])]
    reference[first], reference[first + 1] = (
        linear * (square < 0),
        np.where(square < 0, square, -0.5),
    )
    return reference


def anneal(
    chains: Chains, reference: Array, n_sweeps: int, points: Callable[[Array], Array] = path_points
) -> None:
    """Draw the free units from the reference, then walk the path to the model in `n_sweeps`."""
    chains.enter_path(reference)
    schedule = points(np.linspace(0, 1, n_sweeps + 1))
    chains.sweep(chains.actions("gibbs"), len(schedule), schedule=schedule)
    chains.leave_path()


def start_chains(
    target: Target,
    n_chains: int,
    rng: np.random.Generator,
    init: Array | None = None,
    tuning: Tuning | None = None,
) -> Chains:
    """Chains at `init`, or dispersed. Units that `init` leaves out are drawn given it."""
    begun = target
    if init is not None:
        begun = replace(target, known=np.where(np.isnan(target.known), init, target.known))
    chains = new_chains(begun, n_chains, rng, tuning)
    reference = dispersed_reference(target)
    if np.isnan(begun.known).any():
        anneal(chains, reference, int(init is not None))
    if target.model.polynomial.may_forbid(target.model.coefficients):
        try:
            _enter_allowed_states(chains, begun, reference, rng)
        except ImpossibleError:
            if init is None:
                raise
            raise ImpossibleError(
                "init, together with anything given, is impossible: the model forbids it"
            ) from None
    if init is not None:
        chains.clamp(target.known)
    return chains


def is_forbidden(model: Model, features: Array) -> Array:
    forbidden: Array = model.polynomial.functions.log_weights(features, model.coefficients)[1] > 0
    for cells in model.polynomial.cells_at(features):
        forbidden |= np.isinf(model.coefficients[cells]).any(axis=1)
    return forbidden


def _constraints_first(progress: Array) -> Array:
    """Path points that close the constraints while t is still 0."""
    return path_points(np.maximum(4 * progress - 3, 0), np.minimum(progress / 0.75, 1))


def _enter_allowed_states(
    chains: Chains, target: Target, reference: Array, rng: np.random.Generator
) -> None:
    model, states = target.model, chains.read()

    forbidden, searched = is_forbidden(model, states), 0
    for n_sweeps in _SEARCHES:
        if not forbidden.any() or (searched and n_sweeps * chains.cycles > _MOST_SEARCH_CYCLES):
            break
        if searched == _SEARCHES[0] and (solver := Solver(target)).is_cheap:
            states[...] = np.concatenate(solver.draws(chains.n_chains // len(target.known), rng))
            forbidden[:] = False
            break
        # The energy may lead chains to the allowed states, or trap them elsewhere.
        for points in (path_points, _constraints_first):
            if forbidden.any():
                anneal(chains, reference, searched := n_sweeps, points)
                states[forbidden] = chains.read()[forbidden]
                forbidden = is_forbidden(model, states)
    if forbidden.any():
        raise ImpossibleError(
            f"{forbidden.sum()} of {chains.n_chains} chains found no state that the model allows "
            f"in {searched:,} sweeps of annealing, so the constraints, with anything given, may be "
            "impossible; if you know an allowed state, pass it as init="
        )
    chains.write(states)
