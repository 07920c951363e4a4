"""Exact answers from the brute-force oracle, and ways to steer the solver."""

import contextlib

import numpy as np
import pytest
from hypothesis import HealthCheck, settings
from scipy.special import logsumexp

from energymodels.exact import enumeration, planning, solver

SEARCH = settings(
    derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
FINITE = ["spin", "binary", "categorical"]


@contextlib.contextmanager
def forcing(route):
    """Make the solver take a route wherever it applies. Small chunks put seams in every sum."""
    with pytest.MonkeyPatch.context() as patch:
        if route == "pinning":
            patch.setattr(solver.Gaps, "within", lambda *arguments: None)
            patch.setattr(planning.Planner, "shortcut", lambda self, _: self._pinned(1.0))
        elif route == "rowwise":
            patch.setattr(planning.Planner, "shortcut", lambda self, _: self._rowwise(1.0))
        elif route == "elimination":
            patch.setattr(enumeration.Enumeration, "least_seconds", 1.0)
        else:
            patch.setattr(planning, "best_order", lambda *arguments: None)
            patch.setattr(enumeration, "_CHUNK", 2**16 if route == "enumeration" else 150)
        yield


def values(model, features):
    parts = model.layout.by_group(features)
    return np.hstack([group.values(part).reshape(len(features), -1) for group, part in parts])


def features_of(model, states):
    by_group = {name: states[:, units] for name, units in model.layout.units.items()}
    return model.layout.to_features(by_group, len(states))


def modes(truth):
    """For each finite state, the most probable values of all the units."""
    states = truth.states.copy()
    states[:, truth.real] = truth.means
    return states


def true_log_z(truth):
    allowed = truth.probabilities > 0
    log_weights = -truth.oracle.beta * truth.oracle.energy(modes(truth)[allowed])
    return logsumexp(log_weights + truth.log_volumes[allowed])


def true_moments(model, truth):
    """Points at ±√d standard deviations along each axis integrate quadratics exactly."""
    polynomial, d = model.polynomial, len(truth.real)
    moments = np.zeros(polynomial.n_coefficients)
    steps = np.sqrt(d) * np.vstack([np.eye(d), -np.eye(d)]) if d else np.zeros((1, 0))
    for step in steps:
        states, shares = modes(truth), truth.probabilities / len(steps)
        states[:, truth.real] += truth.roots @ step
        features = features_of(model, states)
        moments[polynomial.spans[1]] += shares @ features
        for order, members in polynomial.monomials.items():
            moments[polynomial.spans[order]] += shares @ features[:, members].prod(axis=2)
        for cells in polynomial.cells_at(features):
            np.add.at(moments, cells, shares[:, None])
    moments[polynomial.spans[0]] = 1
    return moments
