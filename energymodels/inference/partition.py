"""The normalising constant."""

from concurrent.futures import Executor
from dataclasses import replace
from typing import Any

import numpy as np

from energymodels.engine.placement import method_on_device, placed
from energymodels.exact import Solver
from energymodels.inference.approximate import APPROXIMATIONS, as_estimate
from energymodels.inference.estimate import Estimate, check_method, exact_solver, revising_partial
from energymodels.inference.importance import Annealing
from energymodels.model.ancestry import is_ancestral, known_log_weights, top_target
from energymodels.model.model import Model
from energymodels.model.target import Target
from energymodels.numerics.streams import Seed, generator
from energymodels.sampling.budget import BUDGET
from energymodels.sampling.start import start_chains

__all__ = ["CHAIN_RULE", "impossible_row", "log_partition", "log_z_by_row"]

CHAIN_RULE = "the chain rule"


@placed
def log_partition(
    model: Model,
    *,
    given: Any = None,
    beta: float = 1.0,
    method: str = "auto",
    n_steps: int | None = None,
    n_chains: int = 128,
    tolerance: float = 0.05,
    budget: float = BUDGET,
    executor: Executor | None = None,
    device: str = "cpu",
    seed: Seed = None,
) -> Estimate:
    """log Z = log Σₓ exp(−β·E(x)) in nats, over the states that agree with `given`.

    `given` may have leading axes, for one value a row. `method` is "exact", "mcmc" for annealed
    importance sampling, "auto" (exact if that is cheap), "mean_field" or "belief_propagation".
    Unless `n_steps` fixes it, annealing lengthens its runs until a reverse run agrees with them,
    then repeats them until its standard error is within `tolerance` or it has spent its `budget`,
    in seconds of one core.

    >>> import energymodels as em
    >>> print(em.log_partition(em.rbm(3, 2)))
    3.4657 nats (exact, by enumeration of 2^2 states, with 3 units summed out)
    """
    target = Target.of(model, given, beta)
    annealing = Annealing(n_steps, n_chains, tolerance, budget)
    with revising_partial(lambda found: _shaped(found, target)):
        estimate = log_z_by_row(target, method_on_device(method), annealing, generator(seed))
    if (row := impossible_row(estimate)) is not None:
        raise target.impossible(row)
    return _shaped(estimate, target)


def impossible_row(log_z: Estimate) -> int | None:
    """The first row that is proven to have no allowed state."""
    return int(np.argmin(log_z.value)) if log_z.exact and np.isinf(log_z.value).any() else None


def log_z_by_row(
    target: Target, method: str, annealing: Annealing, rng: np.random.Generator
) -> Estimate:
    check_method(method, *APPROXIMATIONS)
    if method in APPROXIMATIONS:
        return as_estimate(target, method, of_means=False)
    if is_ancestral(target):
        return _by_chain_rule(target, method, annealing, rng)
    if solver := exact_solver(target, method):
        return Estimate.exactly(solver.log_z(), "nats", str(solver))
    if target.model.polynomial.may_forbid(target.model.coefficients):
        start_chains(target, len(target.known), rng)  # Says at once if a row is impossible.
    return annealing.log_z(target, rng)


def _by_chain_rule(
    target: Target, method: str, annealing: Annealing, rng: np.random.Generator
) -> Estimate:
    """A directed model's free units sum to 1, which leaves the top and the known units."""
    top, below = top_target(target), known_log_weights(target)
    if not top.free.any():
        return Estimate.exactly(below + Solver(top).log_z(), "nats", CHAIN_RULE)
    with revising_partial(lambda found: replace(found, value=found.value + below)):
        found = log_z_by_row(top, method, annealing, rng)
    return replace(found, value=found.value + below)


def _shaped(estimate: Estimate, target: Target) -> Estimate:
    value, stderr = (array.reshape(target.shape)[()] for array in (estimate.value, estimate.stderr))
    return replace(estimate, value=value, stderr=stderr)
