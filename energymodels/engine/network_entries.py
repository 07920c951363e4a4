"""The parameters of a directed network that are not stepped where they lie."""

import numpy as np

from energymodels.engine.network import Network
from energymodels.engine.updates import ParameterUpdate
from energymodels.model.model import Model
from energymodels.numerics.arrays import Array

__all__ = ["NetworkEntries", "scale_entries"]


class NetworkEntries:
    """The entries of θ behind the `chosen` links of a polynomial, and the cells that they set.

    A child with the scale σ has the mean σ²·field, so every step of σ would move it. Its bias and
    weights are therefore stepped relative to σ, as θ·(σ/σ₀)², where σ₀ is the first value.
    """

    def __init__(
        self,
        network: Network,
        model: Model,
        chosen: Array,
        scales: Array,
        decays: Array,
        sigmas: Array,
    ) -> None:
        self._polynomial = polynomial = model.polynomial
        self._theta, computed = model.parameter_vector(), polynomial.computed
        # Tabulated functions are not linear in θ, and take the polynomial's own, slower, way.
        self._is_linear = not len(computed.entries)
        sources, targets = polynomial.sources[chosen], polynomial.targets[chosen]
        self.numbers = np.union1d(sources, computed.entries).astype(np.intp)
        self._origins = (
            np.unique(targets) if self._is_linear else np.flatnonzero(network.slot_of >= 0)
        )
        self.slots = network.slot_of[self._origins]
        ends = np.searchsorted(self._origins, targets), np.searchsorted(self.numbers, sources)
        self._links = *ends, polynomial.factors[chosen]
        self._is_scale = polynomial.is_scale[self.numbers]
        theta = self._theta[self.numbers]
        self._others = model.coefficients[self._origins] - self._linear_part(theta)

        # An entry that is shared between units of different scales stays as it is.
        by_link, owners = sigmas[network.slot_of[targets]], np.full(len(self.numbers), -1)
        owners[ends[1]] = by_link
        owners[ends[1][owners[ends[1]] != by_link]] = -1
        self._relative = np.flatnonzero(owners >= 0)
        self._sigmas = np.searchsorted(self.numbers, owners[self._relative])
        self._first_sigmas = theta[self._sigmas]
        # A bias's natural step is 1/spread, and a mean's steps follow that spread, not σ₀.
        steps, spreads = scales[self.numbers], theta.copy()
        biases = (targets < model.layout.n_features) & (owners[ends[1]] >= 0)
        spreads[np.searchsorted(self.numbers, by_link[biases])] = 1 / scales[sources[biases]]
        steps[self._relative] *= (spreads[self._sigmas] / self._first_sigmas) ** 2
        self.update = ParameterUpdate(theta, steps, decays[self.numbers], self._is_scale)
        # For each cell, whether it is stepped relative to a scale.
        self.is_relative = np.zeros(len(network.cells), bool)
        self.is_relative[network.slot_of[targets[owners[ends[1]] >= 0]]] = True

    def theta(self) -> Array:
        if not len(self._relative):
            return self.update.theta
        theta = self.update.theta.copy()
        theta[self._relative] *= self._ratios()
        return theta

    def coefficients(self, relative: bool = False) -> Array:
        """The values of the cells at `slots`; if `relative`, as if every σ were still σ₀."""
        theta = self.update.theta if relative else self.theta()
        if self._is_linear:
            return np.asarray(self._others + self._linear_part(theta))
        return self._polynomial.coefficients(self._whole(theta))[self._origins]

    def step(self, raw: Array, centred: Array, step: Array) -> bool:
        """Step along the cells' gradient, given as it is and as centering has changed it."""
        theta = self.theta()
        gradient = self._chain_rule(theta, centred)
        if len(self._relative):
            pulls = (self._chain_rule(theta, raw) * theta)[self._relative] / theta[self._sigmas]
            gradient -= 2 * np.bincount(self._sigmas, pulls, len(theta))
            gradient[self._relative] *= self._ratios()
        return self.update.apply(gradient, step)

    def arrays(self) -> dict[str, Array]:
        return self.update.arrays() | {"first_scales": self._first_sigmas}

    def _ratios(self) -> Array:
        return np.asarray((self._first_sigmas / self.update.theta[self._sigmas]) ** 2)

    def _chain_rule(self, theta: Array, by_cell: Array) -> Array:
        if self._is_linear:
            cells, entries, factors = self._links
            gradient: Array = np.bincount(entries, factors * by_cell[cells], len(theta)).astype(
                float, copy=False
            )
            gradient[self._is_scale] /= theta[self._is_scale] ** 3
            return gradient
        by_coefficient = np.bincount(self._origins, by_cell, self._polynomial.n_coefficients)
        return self._polynomial.chain_rule(self._whole(theta), by_coefficient)[self.numbers]

    def _linear_part(self, theta: Array) -> Array:
        cells, entries, factors = self._links
        linked = self._polynomial.linked(theta, self.numbers)
        return np.bincount(cells, factors * linked[entries], len(self.slots))

    def _whole(self, theta: Array) -> Array:
        self._theta[self.numbers] = theta
        return self._theta


def scale_entries(network: Network, model: Model, scales: Array) -> Array:
    """For each cell that multiplies a child's value, the entry of its learned scale, or −1."""
    polynomial, found = model.polynomial, np.full(len(network.cells), -1)
    is_scale = (polynomial.is_scale & (scales > 0))[polynomial.sources]
    of_square = np.full(model.layout.n_features, -1)
    of_square[polynomial.targets[is_scale]] = polynomial.sources[is_scale]
    for layer in network.layers:
        if layer.group.is_unbounded:
            found[layer.whole.own[:, 0]] = sigmas = of_square[layer.whole.own[:, 1]]
            for links in layer.whole.products:
                found[links.spots] = np.where(links.slots, -1, sigmas[links.children])
    return found
