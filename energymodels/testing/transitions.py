"""What a step's transition matrix says exactly: whether it is right, and how fast it mixes."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse, special

from energymodels.engine import plan_for
from energymodels.numerics.arrays import Array
from energymodels.numerics.checks import as_floats
from energymodels.sampling import Gibbs, Metropolis
from energymodels.testing.truth import Truth, as_state
from energymodels.units._unit_kernels import MOVE_CHANCE

__all__ = ["MatrixOf", "Transitions", "periods", "sweep_matrix", "transitions_of"]

MatrixOf: TypeAlias = Callable[[dict[str, Any]], ArrayLike]

# The cost of the eigenvalues grows as the cube of these.
_MOST_STATES_UNASKED, _MOST_STATES = 512, 4096
# Flows count as equal within this ratio, which suits probabilities that were computed in float32.
_TOLERANCE = 1e-5


@dataclass(frozen=True)
class Transitions:
    """Properties of P, the matrix of one step over the allowed states, whose exact law is π."""

    stationary: bool  # πP = π
    stationarity_error: float  # ½ Σⱼ |(πP)ⱼ − πⱼ|
    detailed_balance: bool  # πᵢPᵢⱼ = πⱼPⱼᵢ
    n_classes: int  # of states that can all reach each other
    period: int
    spectral_gap: float  # 1 − the second largest modulus of an eigenvalue

    @property
    def irreducible(self) -> bool:
        return self.n_classes == 1

    @property
    def aperiodic(self) -> bool:
        return self.period == 1


def transitions_of(sampler: Any, truth: Truth, matrix_of: MatrixOf | None) -> Transitions | None:
    """The analysis of a user's matrix or of a built-in sweep; None if there is neither."""
    is_small = not truth.continuous and len(truth.values) <= _MOST_STATES_UNASKED
    if matrix_of is not None:
        matrix = possible = _users_matrix(matrix_of, truth)
    elif type(sampler) not in (Gibbs, Metropolis) or not is_small:  # A subclass may move anyhow.
        return None
    else:
        matrix = sweep_matrix(sampler, truth, truth.energies)
        # The same moves are possible at any temperature, but in the cold their chances underflow.
        possible = sweep_matrix(sampler, truth, np.zeros(len(truth.energies)))
    # Staying put is left out, or it would drown the errors of a chain that seldom moves.
    flows = truth.probabilities[:, None] * matrix * (1 - np.eye(len(matrix)))
    inflow, outflow = flows.sum(axis=0), flows.sum(axis=1)
    rounding = 100 * np.finfo(matrix.dtype).eps
    _, cycle_lengths = periods(sparse.csr_array(possible > 0))
    moduli = np.sort(np.abs(np.linalg.eigvals(matrix.astype(np.float64))))
    return Transitions(
        stationary=np.allclose(inflow, outflow, _TOLERANCE, rounding),
        stationarity_error=float(np.abs(inflow - outflow).sum() / 2),
        detailed_balance=np.allclose(flows, flows.T, _TOLERANCE, rounding),
        n_classes=len(cycle_lengths),
        period=int(cycle_lengths.max()),
        spectral_gap=max(0.0, round(1 - float(moduli[:-1].max(initial=0)), 12)),
    )


def sweep_matrix(sampler: Gibbs | Metropolis, truth: Truth, energies: Array) -> Array:
    """One sweep, by the sampler's stated rule and in the engine's order of units."""
    n, matrix = len(energies), np.eye(len(energies))
    places = {unit: place for place, unit in enumerate(truth.finite)}
    order = [unit for stage in plan_for(truth.model, sampler.tuning).stages for unit in stage.units]
    for place in (places[unit] for unit in order if unit in places):
        size, stride = truth.sizes[place], truth.strides[place]
        shifts = np.arange(size) - (truth.codes // stride % size)[:, None]
        others = truth.numbers[truth.codes[:, None] + stride * shifts]
        gains = np.where(others < 0, -np.inf, energies[:, None] - energies[others])
        if isinstance(sampler, Gibbs):
            chances = special.softmax(gains, axis=1)
        else:
            chances = (shifts != 0) * np.exp(np.minimum(gains, 0)) * MOVE_CHANCE / max(size - 1, 1)
            chances[shifts == 0] = 1 - chances.sum(axis=1)
        rows, levels = np.nonzero(others >= 0)
        matrix = matrix @ sparse.csr_array(
            (chances[rows, levels], (rows, others[rows, levels])), (n, n)
        )
    return matrix


def periods(graph: Any) -> tuple[Array, Array]:
    """Each node's strongly connected class, and each class's period; 0 if it has no cycle."""
    from scipy.sparse import csgraph

    n_classes, classes = csgraph.connected_components(graph, connection="strong")
    tails, heads = graph.nonzero()
    inside = classes[tails] == classes[heads]
    tails, heads = tails[inside], heads[inside]
    inner = sparse.csr_array((np.ones(len(tails)), (tails, heads)), graph.shape)
    roots = np.unique(classes, return_index=True)[1]
    depths = csgraph.dijkstra(inner, indices=roots, min_only=True).astype(np.intp)
    lengths = np.zeros(n_classes, np.intp)
    np.gcd.at(lengths, classes[tails], depths[tails] + 1 - depths[heads])
    return classes, lengths


def _users_matrix(matrix_of: MatrixOf, truth: Truth) -> Array:
    n = len(truth.values)
    if not callable(matrix_of):
        raise TypeError(
            f"transitions is a {type(matrix_of).__name__}; expected a function from all the "
            "allowed states to the matrix of their transition probabilities"
        )
    if truth.continuous or n > _MOST_STATES:
        raise ValueError(
            f"transitions needs a model with no free continuous units and at most {_MOST_STATES:,} "
            f"states, and this one has {len(truth.continuous)} and {n:,}; leave it out"
        )
    matrix = as_floats("the result of transitions", matrix_of(as_state(truth.model, truth.values)))
    if matrix.shape != (n, n):
        raise ValueError(
            f"transitions returned shape {matrix.shape}; expected {(n, n)}, "
            "a row and a column for each state that it was given"
        )
    sums = matrix.sum(axis=1, dtype=np.float64)
    if not (valid := (np.abs(sums - 1) < _TOLERANCE) & (matrix > -_TOLERANCE).all(axis=1)).all():
        row = int(np.argmin(valid))
        raise ValueError(
            f"row {row} of the transitions sums to {sums[row]:g} and its least entry is "
            f"{matrix[row].min():g}; expected the probabilities of moving from state {row}"
        )
    return matrix
