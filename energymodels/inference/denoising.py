"""`denoise`: cleaning up patterns, and recalling memories."""

from concurrent.futures import Executor
from typing import Any

import numpy as np

from energymodels.engine.chains import path_points
from energymodels.engine.placement import placed
from energymodels.inference.completion import best_values, values_of
from energymodels.inference.descent import cold_chains, cold_weights, descend, start_at
from energymodels.model.data import Rows
from energymodels.model.forms import overwritten
from energymodels.model.model import Model
from energymodels.model.sparse_table import SparseTable
from energymodels.model.target import Target
from energymodels.numerics.arrays import Array
from energymodels.numerics.checks import as_count, as_floats
from energymodels.numerics.streams import Seed, generator
from energymodels.sampling.local import Sweeps
from energymodels.sampling.start import dispersed_reference, is_forbidden, start_chains

__all__ = ["denoise", "descend_from"]


@placed
def denoise(
    model: Model,
    data: Any,
    *,
    beta: Any = None,
    vote: int = 20,
    executor: Executor | None = None,
    seed: Seed = None,
) -> Any:
    """Start at each row with every unit free, and return where it leads, in the form of `data`.

    By default units take their best states in turn until none moves, as in `settle`. With `beta`
    the recall is stochastic, and can leave a shallow valley: there is a Gibbs sweep at each of its
    inverse temperatures, then `vote` more at the last, and each unit takes its majority or mean
    over those. Hidden and missing units start from what the row says of them.

    >>> import energymodels as em
    >>> s = em.Spin("s", 5)
    >>> magnet = em.Model(em.Coupling(s, s, weight=1.0))
    >>> denoise(magnet, [[1, 1, -1, 1, 1]]).tolist()
    [[1, 1, 1, 1, 1]]
    >>> denoise(magnet, [[1, 1, -1, 1, 1]], beta=np.linspace(1, 3, 50), seed=0).tolist()
    [[1, 1, 1, 1, 1]]
    """
    if isinstance(data, SparseTable):
        raise TypeError("data is a SparseTable; to predict its cells, use em.complete")
    rows, rng, vote = Rows("data", data, model), generator(seed), as_count("vote", vote)
    betas = None if beta is None else _as_betas(beta)
    values = {group.name: np.full((rows.n_rows, group.size), np.nan) for group in rows.supplied}
    for batch in rows.batches():
        start = rows.features(batch)
        held = model.layout.to_features(rows.conditions(batch), len(start))
        target = Target(model, 1.0, held).checked()
        if betas is None:
            states = descend_from(target, start, rng)
        else:
            states = _vote(target, start, betas, vote, rng)
        for group in rows.supplied:
            if group.name not in model.inputs:
                values[group.name][batch] = values_of(model.layout, group, states)
    return overwritten(data, rows.supplied, values)


def descend_from(target: Target, start: Array, rng: np.random.Generator) -> Array:
    """Where each row of features comes to rest at zero temperature. What is known wins."""
    chains = cold_chains(target.model, cold_weights(target.model), target.known, rng)
    start_at(chains, np.where(np.isnan(target.known), start, target.known), target.known)
    return descend(chains)


def _as_betas(beta: Any) -> Array:
    betas = np.atleast_1d(as_floats("beta", beta))
    if betas.ndim > 1 or not (betas.size and np.isfinite(betas).all() and (betas > 0).all()):
        raise ValueError(
            f"beta is {beta!r}; expected an inverse temperature above 0, or one for each sweep, "
            "such as np.linspace(2, 10, 100)"
        )
    return betas


def _vote(target: Target, start: Array, betas: Array, vote: int, rng: np.random.Generator) -> Array:
    model, coldest = target.model, Target(target.model, float(betas.max()), target.known)
    # A noisy pattern may break a constraint, and sweeps mend that from a start that descent made.
    if model.polynomial.may_forbid(model.coefficients):
        start = descend_from(target, start, rng)
    chains = start_chains(coldest, len(start), rng, start)
    chains.enter_path(dispersed_reference(coldest))
    schedule = path_points(betas / betas.max(), np.ones(len(betas)))
    chains.sweep(chains.actions("gibbs"), len(schedule), schedule=schedule)
    chains.enter_path(dispersed_reference(coldest), schedule[-1])
    votes = best_values(model.layout, Sweeps(chains, "gibbs", "Gibbs").mean_features(vote))
    return np.where(is_forbidden(model, votes)[:, None], chains.read(), votes)
