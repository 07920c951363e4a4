"""Objectives of tiny finite models by listing their states, and the updates that rules make."""

import itertools

import numpy as np
from scipy.special import logsumexp

import energymodels as em


def randomised(model, seed=0, spread=0.6):
    theta = np.random.default_rng(seed).normal(0, spread, len(model.parameter_vector()))
    return model.with_parameter_vector(theta)


def as_state(model, matrix, names=None):
    groups = [model.groups[name] for name in names or model.groups]
    parts = np.split(matrix, np.cumsum([group.size for group in groups])[:-1], axis=1)
    return {g.name: x.reshape(len(x), *g.shape) for g, x in zip(groups, parts, strict=True)}


class Listing:
    """Every state of a model, as rows with a column for each unit."""

    def __init__(self, model):
        groups = [group for group in model.groups.values() for _ in range(group.size)]
        self.model, self.names = model, np.array([group.name for group in groups])
        self.is_hidden = np.array([group.hidden for group in groups])
        self.states = np.array(list(itertools.product(*(group.levels for group in groups))))

    def energies(self, model):
        return model.energy(as_state(model, self.states))

    def probabilities(self, model):
        return np.exp(-self.energies(model) - logsumexp(-self.energies(model)))

    def rows(self, count, seed=1):
        """Random states with NaN for the hidden units."""
        rows = np.random.default_rng(seed).choice(self.states, count)
        return np.where(self.is_hidden, np.nan, rows)

    def data(self, rows):
        return rows[:, ~self.is_hidden]

    def log_z(self, energies, rows):
        agrees = ((self.states == rows[:, None]) | np.isnan(rows)[:, None]).all(axis=2)
        return logsumexp(np.where(agrees, -energies, -np.inf), axis=1)

    def conditional(self, model, rows, opened):
        """log p(the units that are `opened` | the rest of each row)."""
        energies = self.energies(model)
        return self.log_z(energies, rows) - self.log_z(energies, np.where(opened, np.nan, rows))

    def pseudolikelihood(self, model, rows):
        units = np.eye(len(self.names), dtype=bool)[~np.isin(self.names, list(model.inputs))]
        return sum(self.conditional(model, rows, unit) for unit in units)

    def flow(self, model, rows):
        is_neighbour = (self.states != rows[:, None]).sum(axis=2) == 1
        gaps = model.energy(as_state(model, rows))[:, None] - self.energies(model)
        return (np.exp(gaps / 2) * is_neighbour).sum(axis=1)


def slope(objective, model, step=1e-5):
    theta = model.parameter_vector()
    sides = [
        [objective(model.with_parameter_vector(theta + sign * change)) for sign in (1, -1)]
        for change in step * np.eye(len(theta))
    ]
    return -np.diff(sides)[:, 0] / (2 * step)


def update(model, data, rule, weights=None, rate=1e-3, epochs=1):
    """What one step of plain gradient ascent on all the data takes the gradient to be."""
    fitted = em.fit(
        model, data, rule=rule, weights=weights, optimizer=em.SGD(rate, momentum=0), epochs=epochs,
        batch_size=10**6, schedule="constant", weight_decay=0, centering=False, seed=0,
    ).model  # fmt: skip
    return (fitted.parameter_vector() - model.parameter_vector()) / rate / epochs


def assert_follows(found, expected, model, error):
    """Steps are in natural units, in which a spin counts a half; these models have bits only."""
    # A symmetric matrix has one free entry for each pair, and its mirror image follows.
    wanted = model.with_parameter_vector(expected).parameter_vector()
    assert np.abs(wanted).max() > 5 * error
    assert np.abs(found - wanted).max() < error
