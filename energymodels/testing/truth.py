"""The exact distribution of a small model, from `Model.energy` alone.

Nothing here reads the polynomial or the plan, so a fault in lowering cannot cancel out.
"""

import copy
import itertools
import math
from typing import Any, NamedTuple

import numpy as np

from energymodels.exact import TooCostlyError
from energymodels.model.model import Model
from energymodels.model.target import Target
from energymodels.numerics.arrays import Array

__all__ = ["Draws", "Truth", "as_state", "check_limit", "transformed"]

_MOST_UNITS = 128
_MOST_STATES = 2**16
_MOST_REALS = 16
# States times (real units + 1)², which is about how many energies fix the normal laws.
_MOST_PROBES = 2**20
# Dispersed starts are this many times as wide as the distribution.
_DISPERSION = 3.0


class Draws(NamedTuple):
    """Each draw's finite state, or −1 if it is forbidden, and its free real units' values."""

    states: Array  # (chain, draw)
    reals: Array  # (chain, draw, real unit)


class Truth:
    """One row of a target, as a mixture: the allowed finite states, each with a normal law.

    `values` has a row for each state and a column for each unit. `finite` and `real` number the
    free units. `energies` is β·E at each state's mean.
    """

    def __init__(self, target: Target, row: int = 0) -> None:
        self.model, self.beta, layout = target.model, target.beta, target.model.layout
        self.groups = [layout.groups[index] for index in layout.group_of[:_MOST_UNITS]]
        free = target.free[row]
        self.finite: list[int] = np.flatnonzero(free & (layout.n_states > 0)).tolist()
        self.real: list[int] = np.flatnonzero(free & (layout.n_states == 0)).tolist()
        self.sizes: list[int] = layout.n_states[self.finite].tolist()
        # Free continuous units that have no normal law, and are left out of `real`.
        self.binned: list[int] = []
        check_limit(layout.n_units, "units", _MOST_UNITS)
        check_limit(len(self.real), "free continuous units", _MOST_REALS)
        most_states = min(_MOST_STATES, _MOST_PROBES // (len(self.real) + 1) ** 2)
        check_limit(math.prod(self.sizes), "states of its free finite units", most_states)
        parts = layout.by_group(target.known[row])
        self.known = np.concatenate([[], *(group.values(part).ravel() for group, part in parts)])

        self.strides = np.array(
            [math.prod(self.sizes[i + 1 :]) for i in range(len(self.sizes))], int
        )
        codes = np.arange(math.prod(self.sizes))
        values = np.tile(np.nan_to_num(self.known), (len(codes), 1))
        for unit, size, stride in zip(self.finite, self.sizes, self.strides, strict=True):
            values[:, unit] = self.levels(unit)[codes // stride % size]
        self._solve(target, row, values)

    def _solve(self, target: Target, row: int, values: Array) -> None:
        """Find the distribution, from a row of values for each finite state."""
        allowed = np.isfinite(self.energy(values))
        if not allowed.any():
            raise target.impossible(row)
        # A state's code counts all the combinations, and its number only the allowed ones.
        self.values, self.codes = values[allowed], np.flatnonzero(allowed)
        self.numbers = np.where(allowed, np.cumsum(allowed) - 1, -1)

        self.means, self.covariances = self._normal_laws()
        self.roots = np.linalg.cholesky(self.covariances)
        self.values[:, self.real] = self.means
        energies = self.energy(self.values)
        self.energies = self.beta * (energies - energies.min())
        log_weights = np.linalg.slogdet(self.roots)[1] - self.energies
        weights = np.exp(log_weights - log_weights.max())
        self.probabilities = weights / weights.sum()

    @property
    def continuous(self) -> list[int]:
        return self.real + self.binned

    def levels(self, unit: int) -> Array:
        levels: Array | None = self.groups[unit].levels
        assert levels is not None
        return levels

    def energy(self, values: Array) -> Array:
        """E, without β, for values of shape (row, unit)."""
        return np.broadcast_to(self.model.energy(as_state(self.model, values)), len(values))

    def draw(self, count: int, rng: np.random.Generator, *, dispersed: bool = False) -> Array:
        """Exact draws as (row, unit); or states chosen evenly, with the real units spread out."""
        states = rng.choice(len(self.values), count, p=None if dispersed else self.probabilities)
        noise = rng.normal(0, _DISPERSION if dispersed else 1, (count, len(self.real)))
        values: Array = self.values[states]
        values[:, self.real] += transformed(self.roots, states, noise).T
        return values

    def locate(self, values: Array) -> Draws:
        return Draws(self.numbers[self.finite_codes(values)], values[..., self.real])

    def finite_codes(self, values: Array) -> Array:
        codes = np.zeros(values.shape[:-1], np.intp)
        for unit, stride in zip(self.finite, self.strides, strict=True):
            codes += stride * self.groups[unit].positions(values[..., unit])
        return codes

    def scales(self) -> Array:
        """Each unit's own σ, or 1 if it has none."""
        model, scales = self.model, np.ones(len(self.known))
        for group in model.groups.values():
            if name := model.parameter_names(group).get("scale"):
                scale = np.broadcast_to(model.parameters[name], group.shape)
                scales[model.layout.units[group.name]] = scale.flat
        return scales

    def within(self, states: Array) -> "Truth":
        """The distribution given that the state is one of those in a mask."""
        truth = copy.copy(self)
        truth.probabilities = self.probabilities * states / self.probabilities[states].sum()
        return truth

    def name_unit(self, unit: int) -> str:
        return self.model.layout.name_units([unit])

    def name_value(self, unit: int, value: float) -> str:
        label = self.groups[unit].decode(np.array([value])).tolist()[0]
        return f"{label:g}" if isinstance(label, float) else repr(label)

    def name_state(self, values: Array) -> str:
        """The finite units' values, by group."""
        names = []
        for name, span in self.model.layout.units.items():
            units = range(span.start, span.stop)
            if any(unit in self.finite + self.binned for unit in units):
                shown = " ".join(self.name_value(unit, values[unit]) for unit in units)
                names.append(f"{name} = [{shown}]" if len(units) > 1 else f"{name} = {shown}")
        return ", ".join(names)

    def _normal_laws(self) -> tuple[Array, Array]:
        """Given the finite units the energy is quadratic, so differences give its derivatives."""
        n, d = len(self.values), len(self.real)
        means, covariances = np.zeros((n, d)), np.zeros((n, d, d))
        if not d:
            return means, covariances
        steps, axes = np.tile(self.scales()[self.real], (n, 1)), np.eye(d)

        def probe(direction: Array) -> Array:
            values = self.values.copy()
            values[:, self.real] = means + steps * direction
            return self.beta * self.energy(values)

        # The second pass, about the mean and on the scale of the spread, removes rounding errors.
        for _ in range(2):
            centre = probe(np.zeros(d))
            up, down = (np.stack([probe(sign * u) for u in axes], axis=1) for sign in (1, -1))
            curvature = (up + down - 2 * centre[:, None])[:, None] * axes
            for i, j in itertools.combinations(range(d), 2):
                mixed = probe(axes[i] + axes[j]) - up[:, i] - up[:, j] + centre
                curvature[:, i, j] = curvature[:, j, i] = mixed
            inverse = np.linalg.inv(curvature)
            means = means - steps * np.einsum("kij,kj->ki", inverse, (up - down) / 2)
            covariances = inverse * steps[:, None] * steps[:, :, None]
            steps = np.sqrt(np.diagonal(covariances, axis1=1, axis2=2))
        return means, covariances


def as_state(model: Model, values: Array) -> dict[str, Any]:
    """Values of shape (row, unit) by group, as users write them. NaN stays missing."""
    state = {}
    for name, group in model.groups.items():
        x = values[:, model.layout.units[name]].reshape(len(values), *group.shape)
        missing = np.isnan(x)
        if not missing.any():
            state[name] = group.decode(x)
        elif group.has_state_labels:
            state[name] = group.decode(np.nan_to_num(x)).astype(object)
            state[name][missing] = None
        else:
            state[name] = x
    return state


def transformed(matrices: Array, states: Array, vectors: Array) -> Array:
    """Each draw's vector times its state's matrix, as (axis, draw)."""
    products = np.empty(vectors.shape[::-1])
    for product, row in zip(products, matrices.transpose(1, 0, 2), strict=True):
        np.einsum("nj,nj->n", row.take(states, axis=0), vectors, out=product)
    return products


def check_limit(count: int, what: str, limit: int) -> None:
    if count > limit:
        raise TooCostlyError(
            f"model has {count:,} {what}; the limit for verifying is {limit:,}. A sampler's "
            "faults show best on a handful of units, so build a smaller model of the same kind"
        )
