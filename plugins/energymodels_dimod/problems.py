"""A quadratic or polynomial problem, in the form that the sampler runs."""

import functools
from typing import Any

import dimod
import numpy as np

import energymodels as em
from energymodels_dimod.models import from_dimod
from energymodels_dimod.schedules import Scales, measure_scales
from energymodels_dimod.variables import KINDS, Array, lower_value

__all__ = ["Polynomial", "Quadratic", "as_problem"]

# Listing the energies of this many variables' states takes less time than one anneal.
_MOST_LISTED = 14
# Energies this close, relative to the largest, differ only by rounding.
_SAME = 1e-14


def as_problem(problem: Any) -> "Quadratic | Polynomial":
    if isinstance(problem, dimod.BinaryQuadraticModel):
        return Quadratic(problem)
    if isinstance(problem, dimod.BinaryPolynomial):
        return Polynomial(problem)
    raise TypeError(
        f"bqm is a {type(problem).__name__}; expected a dimod.BinaryQuadraticModel or "
        "BinaryPolynomial"
    )


class Quadratic:
    def __init__(self, bqm: Any) -> None:
        # The labels come sorted if they can be, as in the sample sets of other samplers.
        linear, (*pairs, biases), _, self.labels = bqm.to_numpy_vectors(return_labels=True)
        self._linear, self._biases = linear.astype(float), biases.astype(float)
        self._bqm, self._pairs, self.vartype = bqm, pairs, bqm.vartype
        if not (np.isfinite(self._linear).all() and np.isfinite(self._biases).all()):
            raise ValueError("bqm has a bias that is inf or NaN; expected finite numbers")

    def ground_states(self) -> Array | None:
        """All the states of lowest energy, if there are few variables."""
        if (count := len(self.labels)) > _MOST_LISTED:
            return None
        matrix = np.zeros((count, count))
        matrix[np.minimum(*self._pairs), np.maximum(*self._pairs)] = self._biases
        # Each state is a pair of half-states, whose interactions are one product of matrices.
        first, second = _half_states(count, lower_value(self.vartype))
        pulls = first @ matrix + self._linear
        own = (pulls * first).sum(axis=1), ((second @ matrix) * second).sum(axis=1)
        energies = pulls @ second.T + own[0][:, None] + own[1]
        lowest = energies.min()
        rows, columns = np.nonzero(energies <= lowest + _SAME * abs(lowest))
        return (first[rows] + second[columns]).astype(np.int8)

    def scales(self) -> Scales:
        members, biases = np.concatenate(self._pairs), np.concatenate([self._biases] * 2)
        return measure_scales(self._linear, members, biases, self.vartype is dimod.BINARY)

    def anneal(self, betas: Array, **options: Any) -> Array:
        arrays = -self._linear, self._pairs, -self._biases
        return em.anneal_pairs(*arrays, betas, kind=KINDS[self.vartype], **options)

    def energies(self, states: Array) -> Any:
        return self._bqm.energies((states, self.labels), dtype=float)


class Polynomial:
    def __init__(self, polynomial: Any) -> None:
        self._model, self.vartype = from_dimod(polynomial), polynomial.vartype
        self._group = next(iter(self._model.groups.values()), em.Spin("none", 0))
        self.labels = list(self._group.labels or ())

    def ground_states(self) -> Array | None:
        return None if self.labels else np.zeros((1, 0), np.int8)

    def scales(self) -> Scales:
        polynomial, coefficients = self._model.polynomial, self._model.coefficients
        cliques = polynomial.monomials
        members = np.concatenate([units.ravel() for units in cliques.values()])
        biases = np.concatenate([coefficients[polynomial.spans[k]].repeat(k) for k in cliques])
        linear = coefficients[polynomial.spans[1]]
        return measure_scales(linear, members, biases, self.vartype is dimod.BINARY)

    def anneal(self, betas: Array, init: Array | None, **options: Any) -> Array:
        if not self.labels:
            return np.zeros((options["n_chains"], 0), np.int8)
        start = None if init is None else {self._group: init}
        return em.anneal(self._model, betas, init=start, **options)[self._group.name]

    def energies(self, states: Array) -> Any:
        return self._model.energy({self._group: states} if self.labels else {})  # type: ignore[dict-item]


@functools.cache
def _half_states(count: int, lower: int) -> tuple[Array, Array]:
    """All values of the first half of the variables with 0 for the rest, and the reverse."""
    halves = []
    for columns in np.array_split(np.arange(count), 2):
        bits = np.arange(2 ** len(columns))[:, None] >> np.arange(len(columns)) & 1
        halves.append(np.zeros((len(bits), count)))
        halves[-1][:, columns] = np.where(bits, 1, lower)
    return halves[0], halves[1]
