"""Chains that search together, and the lowest state that they have found."""

import numpy as np

from energymodels.exact.density import Density
from energymodels.inference.crossover import Crossover
from energymodels.inference.descent import cold_chains, descend, solve_gaussians, start_at
from energymodels.model.target import Target
from energymodels.numerics.arrays import Array
from energymodels.sampling.start import anneal, dispersed_reference

__all__ = ["Population"]

# Selection replaces one chain in this many.
_SELECTION = 8
_MOST_POLISHES = 100
# Energies this close, relative to their size, differ only by rounding.
_SAME = 1e-12


class Population:
    """`size` chains for each row of a target. `best` holds each row's lowest features."""

    def __init__(self, target: Target, weights: Array, size: int, rng: np.random.Generator) -> None:
        model = target.model
        self.target, self.size = target, size
        known = np.repeat(target.known, size, axis=0)
        self.chains = cold_chains(model, weights, known, rng, long=True)
        self.has_constraints = model.polynomial.may_forbid(model.coefficients)
        self.best: Array = np.zeros((0, 0))
        # The share of the chains that broke no constraint when they were last collected.
        self.allowed_share = 1.0
        self._energy = np.full(len(target.known), np.inf)
        self._single = cold_chains(model, weights, target.known, rng)
        self._crossover = Crossover(model, target.free)
        self._density = Density(model.polynomial, model.coefficients)

    def scatter(self) -> None:
        anneal(self.chains, dispersed_reference(self.target), 0)

    def select(self) -> None:
        """Replace each row's highest chains with copies of its lowest."""
        if count := self.size // _SELECTION:
            states = self.chains.read()
            log_weight, n_forbidden, *_ = self._density.at(states)
            ranks = np.lexsort(np.reshape([-log_weight, n_forbidden], (2, -1, self.size)))
            ranks += self.size * np.arange(len(ranks))[:, None]
            states[ranks[:, -count:]] = states[ranks[:, :count]]
            self.chains.write(states)

    def offer(self, start: Array) -> None:
        """Merge into the best the local minimum below a state, which may be partial."""
        start_at(self._single, start, self.target.known)
        self._keep(self._polish(self._single.read()))

    def collect(self) -> bool:
        """Merge the chains' local minima into the best, and say if they just found it again."""
        states = descend(self.chains)
        if self.has_constraints:
            self.allowed_share = float(np.isfinite(self._energies(states)).mean())
        merged = self._polish(self._crossover.merge(states.reshape(-1, self.size, states.shape[1])))
        energies = np.array([self._energy, self._energies(merged)])
        self._keep(merged)
        return bool(np.isfinite(energies).all() and np.allclose(energies, self._energy, _SAME, 0))

    def has_reached(self, energy: float) -> bool:
        return bool((self._energy <= energy + _SAME * np.abs(np.nan_to_num(energy))).all())

    def _keep(self, states: Array) -> None:
        if self.best.size:
            states = self._polish(self._crossover.cross(self.best, states))
        self.best, self._energy = states, self._energies(states)

    def _polish(self, states: Array) -> Array:
        """Descend, with what is given at full precision and the Gaussian units solved for."""
        model, known = self.target.model, self.target.known
        finite = model.layout.n_states[model.layout.unit_of] > 0
        for attempt in range(_MOST_POLISHES):
            self._single.write(states)
            lower = np.where(np.isnan(known), descend(self._single), known)
            if finite.all():
                return lower
            if model.polynomial.functions:  # Only the sweeps can place their continuous units.
                if np.array_equal(lower, states):
                    break
                states = lower
                continue
            if attempt and np.array_equal(lower[:, finite], states[:, finite]):
                break
            solve_gaussians(model, states := lower, self.target.free)
        return states

    def _energies(self, states: Array) -> Array:
        expansion = self._density.at(states)
        return np.where(expansion.n_forbidden > 0, np.inf, -expansion.constant)
