"""How probable rows of data are."""

import itertools
from collections.abc import Callable
from dataclasses import replace
from typing import Any, cast

import numpy as np

from energymodels.inference.estimate import Estimate, check_method
from energymodels.inference.importance import Annealing
from energymodels.inference.partition import CHAIN_RULE, log_z_by_row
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


def free_energy(model: Model, data: Any) -> Array:
    """F(v) = −log Σₕ exp(−E(v, h)) in nats for each row, exactly.

    Missing values are summed out too. A probability stands in the energy as it is. A forbidden
    row has F = inf.

    >>> import energymodels as em
    >>> em.free_energy(em.rbm(3, 2), [[0, 1, 1]]).round(3).tolist()
    [-1.386]
    """
    rows = Rows("data", data, model)
    targets = (Target(model, 1.0, rows.features(batch)).checked() for batch in rows.batches())
    unused = Annealing(None, 2, 1.0), generator(0)
    return -np.concatenate([log_z_by_row(target, "exact", *unused).value for target in targets])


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
    failures: list[ConvergenceError] = []

    def log_z_of(target: Target, method: str, annealing: Annealing) -> Estimate:
        try:
            return log_z_by_row(target, method, annealing, rng)
        except ConvergenceError as error:
            failures.append(error)
            return cast(Estimate, error.partial)

    whole, which = _normalisers(model, rows, lambda target: log_z_of(target, method, annealing))
    values, variances = np.full((2, repeats, rows.n_rows), np.nan)
    exact, how, is_bound = whole.exact and repeats == 1, whole.method, False
    for repeat, batch in itertools.product(range(repeats), rows.batches()):
        clamped = unobserved.log_z(Target(model, 1.0, rows.features(batch, rng)), log_z_of, rng)
        is_bound |= clamped.is_lower_bound
        values[repeat, batch], variances[repeat, batch] = (
            clamped.value,
            np.nan_to_num(clamped.stderr) ** 2,
        )
        if clamped.exact and how == CHAIN_RULE:
            how = clamped.method
        if not clamped.exact:
            exact, how = False, f"{whole.method}, and for each row {clamped.method}"
            how = clamped.method if whole.method == CHAIN_RULE else how
            if failures:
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
        raise ConvergenceError(str(failures[0]), estimate)
    return estimate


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
        if found.exact and np.isinf(found.value).any():
            if model.inputs:
                row = batch.start + firsts[np.argmin(found.value)]
                raise ImpossibleError(f"the model forbids every state for the inputs of row {row}")
            raise target.impossible(0)
    value, stderr = (
        np.concatenate([getattr(p, key) for p in parts]) for key in ("value", "stderr")
    )
    return replace(min(parts, key=lambda part: part.exact), value=value, stderr=stderr), which
