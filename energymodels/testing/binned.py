"""The distribution of a small model whose continuous units have no normal law, by quadrature.

Each finite state has a grid over the continuous units, with a random point and its mirror image
in every cell. That is as accurate as the midpoint rule on a smooth density, and has no bias at a
constraint's edge. Bins of the continuous units then stand in for further finite states.
"""

import math

import numpy as np

from energymodels.exact import TooCostlyError
from energymodels.model.target import Target
from energymodels.numerics.arrays import Array
from energymodels.terms import Coupling, Product, Table
from energymodels.testing.truth import Draws, Truth, check_limit
from energymodels.units.group import LARGEST_VALUE

__all__ = ["BinnedTruth", "truth_of"]

_MOST_UNITS = 3
# The cells in one pass, and the fewest cells along an axis for one, two and three units.
_POINTS, _LEAST_CELLS = 2**16, (512, 64, 24)
_MOST_POINTS, _MOST_PASSES, _MOST_ADAPTATIONS = 2**19, 24, 24
# Σ error²/probability over k states may be this times √k. That moves the χ² of 200,000 draws by
# under a tenth of its standard deviation.
_TOLERANCE = 5e-7
# The shares of each unit's distribution that its bins end at, for one, two and three units.
_QUANTILES = (
    [0.001, 0.01, *np.arange(1, 20) / 20, 0.99, 0.999],
    [0.01, *np.arange(1, 8) / 8, 0.99],
    [0.05, 0.25, 0.5, 0.75, 0.95],
)
# An axis reaches to within e^−this of a finite end, relative to the unit's range or scale.
_NEAREST = 30.0
# Samplers may work in float32, and so lie this far outside a constraint, relatively.
_ROUNDING = 1e-6


def truth_of(target: Target, row: int = 0) -> Truth:
    """The exact distribution in closed form if it has one, and otherwise by quadrature."""
    layout = target.model.layout
    is_normal = layout.is_gaussian.copy()
    for term in target.model.joint().terms:
        for selection in () if isinstance(term, Coupling | Product | Table) else term.selections:
            is_normal[layout.units[selection.group.name]][selection.units] = False
    is_closed = is_normal[target.free[row] & (layout.n_states == 0)].all()
    return Truth(target, row) if is_closed else BinnedTruth(target, row)


class _Axis:
    """A grid on one unit, in a coordinate t that stretches the neighbourhood of any end."""

    def __init__(self, support: tuple[float, float], scale: float, n_cells: int) -> None:
        self._lower, self._upper = support
        self._scale, self._is_open = scale, np.isinf(support)
        low, high = np.where(self._is_open, 3.0, _NEAREST)
        self.edges = np.linspace(-low, high, n_cells + 1)

    def at(self, t: Array) -> tuple[Array, Array]:
        """x and dx/dt."""
        if self._is_open.all():
            return self._scale * np.sinh(t), self._scale * np.cosh(t)
        if self._is_open.any():
            end, sign = (self._upper, -1) if self._is_open[0] else (self._lower, 1)
            distance = self._scale * np.exp(sign * t)
            return end + sign * distance, distance
        span, share = self._upper - self._lower, 1 / (1 + np.exp(-t))
        return self._lower + span * share, span * share / (1 + np.exp(t))

    def adapt(self, masses: Array) -> bool:
        """Move the cells to where the mass is, and say whether they were there already."""
        edges, n_cells = self.edges, len(masses)
        # Neighbours of a heavy cell are refined too, since a narrow peak may lie in one of them.
        demand = np.convolve(masses**0.6 * np.diff(edges) ** 0.4, [1, 2, 1], "same")
        demand = 0.92 * demand / demand.sum() + 0.08 * np.diff(edges) / np.ptp(edges)
        near_ends = (edges[1:] < edges[0] + 1, edges[:-1] > edges[-1] - 1)
        x = np.abs(self.at(edges[[0, -1]])[0])
        grows = self._is_open & (x < LARGEST_VALUE / 1e3)
        grows &= [
            masses[cells].sum() + masses[end] > 1e-7
            for cells, end in zip(near_ends, (0, -1), strict=True)
        ]
        edges = np.concatenate([[edges[0] - 2 * grows[0]], edges, [edges[-1] + 2 * grows[1]]])
        bounds = np.cumsum([0, 0.2 * grows[0], *demand, 0.2 * grows[1]])
        self.edges = np.interp(np.linspace(0, bounds[-1], n_cells + 1), bounds, edges)
        return not grows.any() and bool(masses.max() < 8 / n_cells)


class BinnedTruth(Truth):
    """A state is one of the finite units together with a bin of each unit in `binned`.

    `values` and `energies` hold the means within each state.
    """

    def _solve(self, target: Target, row: int, values: Array) -> None:
        self.binned, self.real = self.real, []
        check_limit(
            len(self.binned), "free continuous units, some with no closed form", _MOST_UNITS
        )
        least = _LEAST_CELLS[len(self.binned) - 1]
        most_states = _MOST_POINTS // least ** len(self.binned)
        check_limit(len(values), "states of its free finite units", most_states)
        n_cells = max(int((_POINTS / len(values)) ** (1 / len(self.binned))), least)
        self._finite_states, self._rng = values, np.random.default_rng(0)
        self._axes = [
            _Axis(self.groups[unit].support, scale, n_cells)
            for unit, scale in zip(self.binned, self.scales()[self.binned], strict=True)
        ]
        self._adapt(target, row)
        points, energies, weights, codes = self._integrate(target, row)

        order = np.argsort(codes, kind="stable")
        self._points, self._cumulative = points[order], np.cumsum(weights[order])
        self.codes, self._firsts, states = np.unique(codes[order], True, True)
        weights, self.numbers = weights[order], np.full(self._n_codes, -1)
        self.numbers[self.codes] = np.arange(len(self.codes))
        self.probabilities = np.bincount(states, weights)
        self.values = self._points[self._firsts]
        for unit in self.binned:
            self.values[:, unit] = np.bincount(states, weights * self._points[:, unit])
            self.values[:, unit] /= self.probabilities
        excess = self.beta * (energies[order] - energies.min())
        self.energies = np.bincount(states, weights * excess) / self.probabilities
        self.means = np.zeros((len(self.codes), 0))
        self.roots = self.covariances = np.zeros((len(self.codes), 0, 0))

    def draw(self, count: int, rng: np.random.Generator, *, dispersed: bool = False) -> Array:
        chances = self.probabilities**0.25 if dispersed else self.probabilities
        states = rng.choice(len(chances), count, p=chances / chances.sum())
        firsts, lasts = self._firsts[states], np.append(self._firsts, len(self._points))[states + 1]
        below = np.append(0, self._cumulative)
        chosen = self._cumulative.searchsorted(rng.uniform(below[firsts], below[lasts]))
        return np.asarray(self._points[chosen.clip(firsts, lasts - 1)])

    def locate(self, values: Array) -> Draws:
        rows = values.reshape(-1, values.shape[-1])
        states = self.numbers[self._codes_of(rows)]
        # A sliver of a bin can be allowed and yet hold no point. Its draws are too few to matter.
        states[states < 0] = np.argmax(self.probabilities)
        states[self._is_forbidden(rows)] = -1
        return Draws(states.reshape(values.shape[:-1]), values[..., :0])

    def name_value(self, unit: int, value: float) -> str:
        return f"~{value:.3g}" if unit in self.binned else super().name_value(unit, value)

    @property
    def _n_codes(self) -> int:
        return len(self._finite_states) * math.prod(len(edges) + 1 for edges in self._bin_edges)

    def _codes_of(self, rows: Array) -> Array:
        codes = self.finite_codes(rows)
        for unit, edges in zip(self.binned, self._bin_edges, strict=True):
            codes = codes * (len(edges) + 1) + edges.searchsorted(rows[:, unit])
        return codes

    def _is_forbidden(self, rows: Array) -> Array:
        forbidden = np.isinf(self.energy(rows))
        supports = np.array([self.groups[unit].support for unit in self.binned]).T
        for signs in np.ndindex((2,) * len(self.binned)) if forbidden.any() else ():
            nudged = rows[forbidden]
            x = nudged[:, self.binned]
            step = _ROUNDING * np.abs(x).max(axis=1, keepdims=True) * (2 * np.array(signs) - 1)
            nudged[:, self.binned] = (x + step).clip(*supports)
            forbidden[forbidden] = np.isinf(self.energy(nudged))
        return np.asarray(forbidden)

    def _pass(self, target: Target, row: int) -> tuple[Array, Array, Array]:
        """Points as (row, unit), their energies, and log-weights as (2·states, *cells)."""
        shape = (2 * len(self._finite_states), *(len(axis.edges) - 1 for axis in self._axes))
        which, *cells = np.indices(shape).reshape(len(shape), -1)
        points, log_volumes = (
            self._finite_states[which % len(self._finite_states)],
            np.zeros(len(which)),
        )
        for unit, axis, cell in zip(self.binned, self._axes, cells, strict=True):
            widths = np.diff(axis.edges)[cell]
            shares = self._rng.random(len(cell) // 2)
            x, slope = axis.at(axis.edges[cell] + widths * np.append(shares, 1 - shares))
            ends = np.array(self.groups[unit].support)
            points[:, unit] = x.clip(*np.nextafter(ends, ends[::-1]))
            log_volumes += np.log(widths * slope)
        energies = self.energy(points)
        if not (allowed := np.isfinite(energies)).any():
            raise target.impossible(row)
        log_weights = np.where(
            allowed, log_volumes - self.beta * np.where(allowed, energies, 0), -np.inf
        )
        return points, energies, log_weights.reshape(shape)

    def _adapt(self, target: Target, row: int) -> None:
        """Fit the grid to the distribution, and put the bins' edges at its quantiles."""
        for attempt in range(_MOST_ADAPTATIONS):
            weights = _normalised(self._pass(target, row)[2])
            settled, self._bin_edges = attempt > 0, []
            for index, axis in enumerate(self._axes):
                masses = np.moveaxis(weights, index + 1, 0).reshape(len(axis.edges) - 1, -1).sum(1)
                below = np.append(0, masses.cumsum())
                edges = np.interp(_QUANTILES[len(self._axes) - 1], below, axis.edges)
                self._bin_edges.append(edges)
                settled &= axis.adapt(masses)
            if settled:
                break
        for index, axis in enumerate(self._axes):
            nearest = axis.edges[
                axis.edges.searchsorted(self._bin_edges[index]).clip(1, len(axis.edges) - 2)
            ]
            self._bin_edges[index] = axis.at(np.unique(nearest))[0]

    def _integrate(self, target: Target, row: int) -> tuple[Array, Array, Array, Array]:
        """The points that have weight, with their energies, weights and codes.

        Passes are added until they agree so well that their mean is within the tolerance.
        """
        passes: list[tuple[Array, ...]] = []
        found = []
        while len(passes) < _MOST_PASSES and sum(len(p[0]) for p in passes) < 8 * _MOST_POINTS:
            points, energies, log_weights = self._pass(target, row)
            weights = _normalised(log_weights).ravel()
            kept = weights > 1e-30
            codes = self._codes_of(points[kept])
            passes.append((points[kept], energies[kept], weights[kept], codes))
            found.append(np.bincount(codes, weights[kept], self._n_codes))
            if len(found) > 1:
                allowed = _TOLERANCE * np.count_nonzero(found[0]) ** 0.5
                variances = np.var(found, axis=0, ddof=1) / len(found)
                if (variances / (np.mean(found, axis=0) + 1e-300)).sum() < allowed:
                    points, energies, weights, codes = map(
                        np.concatenate, zip(*passes, strict=True)
                    )
                    return points, energies, weights / len(passes), codes
        raise TooCostlyError(
            f"the density of {self.model.layout.name_units(self.binned)} is too rough or too "
            "narrow to integrate accurately; verify on a smoother model, or clamp one of them"
        )


def _normalised(log_weights: Array) -> Array:
    weights = np.exp(log_weights - log_weights.max())
    return np.asarray(weights / weights.sum())
