"""Each unit's own distribution."""

from concurrent.futures import Executor
from dataclasses import replace
from typing import Any

import numpy as np

from energymodels.engine.placement import placed
from energymodels.inference.approximate import APPROXIMATIONS, as_estimate
from energymodels.inference.averaging import Averaging
from energymodels.inference.estimate import Estimate, check_method, exact_solver, revising_partial
from energymodels.model.directed import Directed
from energymodels.model.model import Model
from energymodels.model.target import Target
from energymodels.numerics.streams import Seed, generator
from energymodels.sampling.budget import BUDGET

__all__ = ["marginals", "mean_features"]


@placed
def marginals(
    model: Model,
    *,
    given: Any = None,
    beta: float = 1.0,
    method: str = "auto",
    tolerance: float = 0.005,
    n_draws: int | None = None,
    budget: float = BUDGET,
    executor: Executor | None = None,
    seed: Seed = None,
) -> dict[str, Estimate]:
    """Each group's marginals: the probability of a two-state unit's upper state, those of a
    categorical unit's states, or a Gaussian unit's mean.

    `given` may have leading axes, which the results then have too. `method` is "exact", "mcmc",
    "auto" (exact if that is cheap), "mean_field" or "belief_propagation". With "mcmc", 32 chains a
    row are brought to agree as `Automatic` does it. They then run for `n_draws`, or until the
    standard errors of probabilities are within `tolerance` or the `budget` is spent.

    >>> import energymodels as em
    >>> em.marginals(em.Model(em.Spin("s", 2, bias=[0, 1])))["s"].value.round(3).tolist()
    [0.5, 0.881]
    """
    target, averaging = Target.of(model, given, beta), Averaging(tolerance, budget, n_draws)
    with revising_partial(lambda means: _by_group(target, means)):
        return _by_group(target, mean_features(target, method, averaging, generator(seed)))


def mean_features(
    target: Target, method: str, averaging: Averaging, rng: np.random.Generator
) -> Estimate:
    """An estimate of shape (row, feature)."""
    check_method(method, *APPROXIMATIONS)
    if method in APPROXIMATIONS:
        return as_estimate(target, method, of_means=True)
    if method == "auto" and isinstance(target.model, Directed) and not target.model.has_joint:
        method = "mcmc"
    if solver := exact_solver(target, method):
        return Estimate.exactly(solver.means(), "", str(solver))
    return averaging.means(target, rng)


def _by_group(target: Target, means: Estimate) -> dict[str, Estimate]:
    layout, inputs = target.model.layout, target.model.inputs
    shape = (*target.shape, layout.n_features)
    parts = (layout.by_group(array.reshape(shape)) for array in (means.value, means.stderr))
    results = {}
    for (group, mean), (_, error) in zip(*parts, strict=True):
        if group.name in inputs:
            continue
        value = group.marginal(mean)[()]
        if means.exact:
            results[group.name] = Estimate.exactly(value, "", means.method)
        else:
            stderr = group.marginal(error) - group.marginal(0 * error)
            results[group.name] = replace(means, value=value, stderr=stderr[()])
    return results
