"""The quantities that are compared with their exact means, summed over batches of draws."""

import itertools
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse, special

from energymodels.numerics.arrays import Array, offsets
from energymodels.testing.truth import Draws, Truth, transformed

__all__ = ["Tallies", "Tally"]

# States are pooled into cells that each expect this many draws, and into no more cells than this.
_LEAST_EXPECTED = 20
_MOST_CELLS = 1024
# A categorical unit's likeliest states have moments of their own.
_MOST_LEVELS = 8
_Z_EDGES = np.arange(-2.5, 3, 0.5)
_RADIUS_QUANTILES = np.array([0.01, 0.05, 0.15, 0.3, 0.5, 0.7, 0.85, 0.95, 0.99])


class Tally(NamedTuple):
    """Quantities with their exact means and variances, and the draws' departures from the means."""

    names: list[str]
    exact: Array
    variance: Array
    sums: Array  # (batch, quantity)
    squares: Array


# A row of a `Tally`.
_Quantity = tuple[str, float, float, Array, float]


class Tallies:
    """`partitions` each split all outcomes into cells. `moments` starts with the energy.

    A Gaussian unit is measured by its z-score under its exact law given the finite units.
    `batches` gives each draw's batch, chain by chain.
    """

    def __init__(self, truth: Truth, draws: Draws, batches: Array) -> None:
        self._truth, self._batches, self._states = truth, batches, draws.states.ravel()
        self.sizes = np.bincount(batches)
        self._starts, shape = offsets(self.sizes)[:-1], (len(self.sizes), len(truth.values))
        pairs, counts = np.unique(batches * shape[1] + self._states, return_counts=True)
        self._counts = sparse.csr_array((1.0 * counts, divmod(pairs, shape[1])), shape)
        self._totals = np.bincount(self._states, minlength=shape[1])
        self._spreads = np.sqrt(np.diagonal(truth.covariances, axis1=1, axis2=2))
        residuals = (draws.reals - truth.means[draws.states]).reshape(len(batches), len(truth.real))
        self._z = np.ascontiguousarray((residuals / self._spreads[self._states]).T)
        # The squared Mahalanobis distance, which is χ² with a degree for each real unit.
        whitened = transformed(np.linalg.inv(truth.roots), self._states, residuals)
        self.radii = np.einsum("in,in->n", whitened, whitened)

        self.partitions = [self._pooled_states(), *self._real_partitions()]
        quantities = [self._energy(), *self._finite_moments(), *self._real_moments()]
        names, exact, variance, sums, squares = zip(*quantities, strict=True)
        self.moments = Tally(
            list(names), np.array(exact), np.array(variance), np.array(sums).T, np.array(squares)
        )

    def _partition(self, names: Iterable[str], exact: Array, cells: Array) -> Tally:
        shape = (len(self.sizes), len(exact))
        counts = np.bincount(self._batches * shape[1] + cells, minlength=shape[0] * shape[1])
        counts, exact = counts.reshape(shape), np.minimum(exact, 1)
        inside = counts.sum(axis=0)
        squares = inside * (1 - exact) ** 2 + (len(cells) - inside) * exact**2
        sums = counts - self.sizes[:, None] * exact
        return Tally(list(names), exact, exact * (1 - exact), sums, squares)

    def _pooled_states(self) -> Tally:
        """Rare states join others of like probability. The draws have no say in which."""
        truth, p = self._truth, self._truth.probabilities
        least = max(_LEAST_EXPECTED / len(self._states), 1 / _MOST_CELLS)
        order = np.argsort(p, kind="stable")
        rare, common = np.split(order, [np.sum(p < least)])
        pools = np.cumsum(p[rare]) // (2 * least)
        pools = np.minimum(pools, max(pools.max(initial=0) - 1, 0))  # The last would be short.
        cells = np.empty(len(p), np.intp)
        cells[common] = np.arange(len(common))
        cells[rare] = len(common) + np.unique(pools, return_inverse=True)[1]
        _, firsts, sizes = np.unique(cells, return_index=True, return_counts=True)
        names = (
            f"{size:,} rare states" if size > 1 else truth.name_state(truth.values[first])
            for first, size in zip(firsts, sizes, strict=True)
        )
        return self._partition(names, np.bincount(cells, p), cells[self._states])

    def _real_partitions(self) -> Iterator[Tally]:
        truth = self._truth
        for unit, z in zip(truth.real, self._z, strict=True):
            yield self._bins(f"z({truth.name_unit(unit)})", z, _Z_EDGES, special.ndtr(_Z_EDGES))
        if len(truth.real) > 1:
            edges = special.chdtri(len(truth.real), 1 - _RADIUS_QUANTILES)
            yield self._bins("Mahalanobis distance²", self.radii, edges, _RADIUS_QUANTILES)

    def _bins(self, name: str, values: Array, edges: Array, below: Array) -> Tally:
        inner = (f"{low:.3g} < {name} ≤ {high:.3g}" for low, high in itertools.pairwise(edges))
        names = [f"{name} ≤ {edges[0]:.3g}", *inner, f"{name} > {edges[-1]:.3g}"]
        # A binary search would mispredict its branches on every draw.
        cells = sum((values > edge).view(np.int8) for edge in edges)
        return self._partition(names, np.diff([0, *below, 1]), np.asarray(cells))

    def _of_states(self, name: str, values: Array) -> _Quantity:
        p = self._truth.probabilities
        centred = values - (mean := p @ values)
        return name, mean, p @ centred**2, self._counts @ centred, self._totals @ centred**2

    def _of_draws(self, name: str, values: Array, mean: float, variance: float) -> _Quantity:
        centred = values - mean
        return (
            name,
            mean,
            variance,
            np.add.reduceat(centred, self._starts),
            float(centred @ centred),
        )

    def _energy(self) -> _Quantity:
        truth, half = self._truth, len(self._truth.real) / 2
        name, mean, variance, _, _ = finite = self._of_states("β·(E − least E)", truth.energies)
        if not half:
            return finite
        values = truth.energies[self._states] + self.radii / 2
        return self._of_draws(name, values, mean + half, variance + half)

    def _features(self) -> Iterator[tuple[int, str, Array]]:
        """Each numeric unit's value, or its bin's, and each categorical unit's indicators."""
        truth = self._truth
        for unit in truth.finite + truth.binned:
            name, x = truth.name_unit(unit), truth.values[:, unit]
            if not truth.groups[unit].state_shape:
                yield unit, name, x
                continue
            likeliest = np.argsort(-np.bincount(x.astype(np.intp), truth.probabilities))
            for level in np.sort(likeliest[:_MOST_LEVELS]):
                yield unit, f"({name} = {truth.name_value(unit, level)})", 1.0 * (x == level)

    def _finite_moments(self) -> Iterator[_Quantity]:
        features = list(self._features())
        for _, name, x in features:
            yield self._of_states(name, x)
        for (unit, name, x), (other, other_name, y) in itertools.combinations(features, 2):
            if unit != other:
                yield self._of_states(f"{name}·{other_name}", x * y)

    def _real_moments(self) -> Iterator[_Quantity]:
        truth, p = self._truth, self._truth.probabilities
        if not truth.real:
            return
        names = [f"z({truth.name_unit(unit)})" for unit in truth.real]
        features = [(name, x[self._states], p @ x, p @ x**2) for _, name, x in self._features()]
        for name, z in zip(names, self._z, strict=True):
            yield self._of_draws(name, z, 0, 1)
            yield self._of_draws(f"{name}²", z**2, 1, 2)
            for feature, x, mean, power in features:
                yield self._of_draws(f"{name}·{feature}", z * x, 0, power)
                yield self._of_draws(f"{name}²·{feature}", z * z * x, mean, 3 * power - mean**2)
        for i, j in itertools.combinations(range(len(names)), 2):
            rho = truth.covariances[:, i, j] / (self._spreads[:, i] * self._spreads[:, j])
            variance = 1 + 2 * p @ rho**2 - (p @ rho) ** 2
            product = self._z[i] * self._z[j]
            yield self._of_draws(f"{names[i]}·{names[j]}", product, p @ rho, variance)
