"""How probable rows of data are."""

import itertools
from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import replace
from typing import Any

import numpy as np

from energymodels.engine.placement import placed
from energymodels.engine.remote import run_each
from energymodels.inference.estimate import Estimate, check_method
from energymodels.inference.importance import Annealing
from energymodels.inference.partition import CHAIN_RULE, impossible_row, log_z_by_row
from energymodels.inference.unobserved import Unobserved
from energymodels.model.data import Rows
from energymodels.model.model import Model
from energymodels.model.target import ImpossibleError, Target
from energymodels.numerics.arrays import Array
from energymodels.numerics.streams import Seed, generator
from energymodels.sampling.budget import BUDGET, ConvergenceError

__all__ = ["free_energy", "log_likelihood"]

# How many times rows of probabilities are drawn as bits.
_N_BINARISATIONS = 8


@placed
def free_energy(model: Model, data: Any, *, executor: Executor | None = None) -> Array:
    """F(v) = −log Σₕ exp(−E(v, h)) in nats for each row, exactly.

    Missing values are summed out too. A probability stands in the energy as it is. A forbidden
    row has F = inf.

    >>> import energymodels as em
    >>> em.free_energy(em.rbm(3, 2), [[0, 1, 1]]).round(3).tolist()
    [-1.386]
    """
    rows = Rows("data", data, model)
    batches = ((Target(model, 1.0, rows.features(batch)).checked(),) for batch in rows.batches())
    return -np.concatenate(list(run_each(_exact_log_z, batches)))


@placed
def log_likelihood(
    model: Model,
    data: Any,
    *,
    per_row: bool = False,
    method: str = "auto",
    posterior: str = "auto",
    n_draws: int | None = None,
    n_steps: int | None = None,
    n_chains: int = 128,
    tolerance: float = 0.05,
    budget: float = BUDGET,
    executor: Executor | None = None,
    seed: Seed = None,
) -> Estimate:
    """log p(v) = −F(v) − log Z in nats: the mean over rows, or each row's with `per_row`.

    `posterior` says how hidden and missing values are summed out: "exact", "mcmc" for annealing, or
    "mean_field" for a lower bound. "auto" takes the first of those that fits the `budget`. A
    directed model has "recognition", the bound log (1/K) Σₖ p(v, hₖ)/q(hₖ | v) from K = `n_draws`
    draws, which for K = 1 is the variational one; "auto" prefers it to annealing once q is trained.

    The other options are those of `log_partition`. A row of probabilities scores as the mean
    of the rows of bits drawn from it. The standard error is that of these computations, and not
    that of the choice of rows.

    The likelihood is conditional on the model's evidence and on its inputs, for which each row has
    its own log Z.

    >>> import energymodels as em
    >>> round(em.log_likelihood(em.rbm(3, 2), [[0, 1, 1]]).value, 3)
    -2.079
    """
    check_method(method)
    rows, rng = Rows("data", data, model), generator(seed)
    annealing = Annealing(n_steps, n_chains, tolerance, budget)
    repeats = _N_BINARISATIONS if rows.has_probabilities else 1
    posterior = "exact" if (method, posterior) == ("exact", "auto") else posterior
    unobserved = Unobserved(posterior, n_draws, budget, repeats * rows.n_rows)
    failures: list[str] = []

    def log_z_of(target: Target) -> Estimate:
        found, failure = _attempt(log_z_by_row, target, method, annealing, rng)
        failures.extend(failure)
        return found

    whole, which = _normalisers(model, rows, log_z_of)
    values, variances = np.full((2, repeats, rows.n_rows), np.nan)
    exact, how, is_bound = whole.exact and repeats == 1, whole.method, False
    places = list(itertools.product(range(repeats), rows.batches()))
    tasks = (
        (unobserved.log_z, Target(model, 1.0, rows.features(batch, own)), own)
        for (_, batch), own in zip(places, rng.spawn(len(places)), strict=True)
    )
    # A lone batch stays here, where its chains can spread over the executor.
    each = run_each if len(places) > 1 else itertools.starmap
    for place, (clamped, failure) in zip(places, each(_attempt, tasks), strict=True):
        failures += failure
        values[place], variances[place] = clamped.value, np.nan_to_num(clamped.stderr) ** 2
        exact, is_bound = exact and clamped.exact, is_bound or clamped.is_lower_bound
        if whole.method == CHAIN_RULE and (exact or not clamped.exact):
            how = clamped.method
        elif not clamped.exact:
            how = f"{whole.method}, and for each row {clamped.method}"
        if failures and not clamped.exact:
            break
    value, variance = values.mean(axis=0) - whole.value[which], variances[0]
    if repeats > 1:
        variance = np.where(np.isfinite(value), values, 0).var(axis=0, ddof=1) / repeats
    shared = whole.stderr[which] ** 2
    if not per_row:
        value, variance = float(value.mean()), float(variance.mean()) / rows.n_rows
        shared = np.square(whole.stderr * np.bincount(which) / rows.n_rows).sum()
    stderr = (np.sqrt(variance + shared) * ~np.isinf(value))[()]
    estimate = Estimate(value, stderr, exact, "nats per row", how, is_bound)
    if failures:
        raise ConvergenceError(failures[0], estimate)
    return estimate


def _exact_log_z(target: Target) -> Array:
    return np.asarray(log_z_by_row(target, "exact", Annealing(None, 2, 1.0), generator(0)).value)


def _attempt(query: Callable[..., Estimate], *arguments: Any) -> tuple[Estimate, list[str]]:
    """A query's result, or what it had reached and why it went no further."""
    try:
        return query(*arguments), []
    except ConvergenceError as error:
        return error.partial, [str(error)]


def _normalisers(
    model: Model, rows: Rows, log_z_of: Callable[[Target], Estimate]
) -> tuple[Estimate, Array]:
    """log Z under each distinct setting of the inputs in a batch, and which one each row has."""
    parts: list[Estimate] = []
    which = np.zeros(rows.n_rows, np.intp)
    for batch in rows.batches() if rows.conditions_vary else [slice(0, 1)]:
        conditions, firsts = rows.conditions(batch), np.zeros(1, np.intp)
        if rows.conditions_vary:
            inputs = np.nan_to_num(np.hstack(list(conditions.values())), nan=np.inf)
            _, firsts, places = np.unique(inputs, True, True, axis=0)
            which[batch] = places.ravel() + sum(len(part.value) for part in parts)
        known = model.layout.to_features({n: x[firsts] for n, x in conditions.items()}, len(firsts))
        parts.append(found := log_z_of(target := Target(model, 1.0, known).checked()))
        if (setting := impossible_row(found)) is not None:
            if model.inputs:
                row = batch.start + firsts[setting]
                raise ImpossibleError(f"the model forbids every state for the inputs of row {row}")
            raise target.impossible(0)
    value, stderr = (
        np.concatenate([getattr(p, key) for p in parts]) for key in ("value", "stderr")
    )
    return replace(min(parts, key=lambda part: part.exact), value=value, stderr=stderr), which
