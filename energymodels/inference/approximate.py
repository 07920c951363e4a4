"""Deterministic approximations, which run only when they are asked for by name."""

import numpy as np

from energymodels.inference.belief_propagation import BeliefPropagation
from energymodels.inference.estimate import Estimate, revising_partial
from energymodels.inference.mean_field import MeanField
from energymodels.model.target import Target
from energymodels.numerics.arrays import Array, slices
from energymodels.numerics.checks import unknown_name
from energymodels.sampling.budget import ConvergenceError

__all__ = ["APPROXIMATIONS", "approximate", "as_estimate"]

APPROXIMATIONS: dict[str, type[MeanField | BeliefPropagation]] = {
    "mean_field": MeanField,
    "belief_propagation": BeliefPropagation,
}
_MOST_SWEEPS = 2000
_TOLERANCE = 1e-7
# Numbers worked on at a time.
_CHUNK = 2**20


def approximate(target: Target, method: str) -> tuple[Array, Array]:
    """Each row's log Z and mean features, by "mean_field" or "belief_propagation".

    Mean field's log Z is a lower bound. Belief propagation's is the Bethe approximation, which is
    exact on a tree. If a row does not converge, the error's `partial` is this same pair.
    """
    if method not in APPROXIMATIONS:
        raise unknown_name("method", method, APPROXIMATIONS)
    for calls in target.model.polynomial.functions:
        raise ValueError(
            f"{method} needs every term as products or tables, and the cliques of "
            f"{calls.formula.kind} are too large or continuous for that; use method='auto'"
        )
    approximation, n_rows = APPROXIMATIONS[method](target), len(target.known)
    log_z, means, settled = np.empty(n_rows), np.empty(target.known.shape), np.empty(n_rows, bool)
    for rows in slices(n_rows, _CHUNK // max(approximation.row_size, 1)):
        found = approximation.run(target.known[rows], _MOST_SWEEPS, _TOLERANCE)
        log_z[rows], means[rows], settled[rows] = found
    if (impossible := settled & np.isinf(log_z)).any():
        raise target.impossible(int(impossible.argmax()))
    if not settled.all():
        row = int(settled.argmin())
        failure = f"did not converge in {_MOST_SWEEPS:,} sweeps"
        if np.isinf(log_z[row]):
            failure = "found no independent distribution that avoids the forbidden states"
        raise ConvergenceError(
            f"{method} {failure}{f' for row {row}' * (n_rows > 1)}; use method='auto'",
            (log_z, means),
        )
    return log_z, means


def as_estimate(target: Target, method: str, *, of_means: bool) -> Estimate:
    """One part of `approximate`, labelled as what it is."""

    def labelled(log_z: Array, means: Array) -> Estimate:
        value, unit = (means, "") if of_means else (log_z, "nats")
        is_bound = method == "mean_field" and not of_means
        return Estimate(value, np.full_like(value, np.nan), False, unit, method, is_bound)

    with revising_partial(lambda both: labelled(*both)):
        return labelled(*approximate(target, method))
