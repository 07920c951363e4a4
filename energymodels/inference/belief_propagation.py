"""Loopy belief propagation on the factor graph of finite units, in log space."""

import numpy as np
from scipy import sparse

from energymodels.exact.factors import Factors
from energymodels.exact.stacks import stack_factors
from energymodels.exact.weights import Weights
from energymodels.model.target import Target
from energymodels.numerics.arrays import Array, offsets

__all__ = ["BeliefPropagation"]

# The share of the old message that is kept. Without it, frustrated loops oscillate.
_DAMPING = 0.5


class BeliefPropagation:
    """Every clique sends its messages at once. Arrays have the axes (*states, clique, row).

    The messages lie end to end in one array, with a row for each state of each clique's member.
    """

    def __init__(self, target: Target) -> None:
        polynomial, self._layout = target.model.polynomial, target.model.layout
        if len(real := np.flatnonzero(target.free.any(axis=0) & (self._layout.n_states == 0))):
            raise ValueError(
                f"belief_propagation needs finite units, and {self._layout.name_units(real)} are "
                "continuous; give their values, or use method='mean_field'"
            )
        stacks = stack_factors(polynomial, target.coefficients, "belief_propagation")
        self._weights = Weights(polynomial, target.coefficients)
        self._factors = polynomial.derived(Factors)
        first_state = self._factors.first_state
        self._tables = [np.moveaxis(tables, 0, -1).copy()[..., None] for _, tables in stacks]
        receivers = [
            (first_state[members] + np.arange(size)[:, None]).ravel()
            for units, tables in stacks
            for members, size in zip(units.T, tables.shape[1:], strict=True)
        ]
        self._bounds = offsets([len(states) for states in receivers])[1:-1]
        self._states = np.concatenate([np.zeros(0, np.intp), *receivers])
        entries = (np.ones(len(self._states)), (self._states, np.arange(len(self._states))))
        self._gather = sparse.csr_array(entries, (first_state[-1], len(self._states)))
        self.row_size = self._layout.n_features + sum(tables.size for tables in self._tables)

    def run(self, known: Array, n_sweeps: int, tolerance: float) -> tuple[Array, Array, Array]:
        """Each row's Bethe log Z, its means, and whether it converged."""
        constant, own = self._own(known)
        sizes = [np.abs(a[np.isfinite(a)]) for a in (own, *self._tables)]
        # Around a loop of constraints a message can fall for ever. Past `deep` that no longer
        # matters, and on a tree none can reach `floor`.
        deep = -50 - 4 * max(size.max(initial=0) for size in sizes)
        floor = deep - 2 * sum(size.sum() for size in sizes) - len(own)
        messages = np.zeros((len(self._states), len(known)))
        for sweep in range(n_sweeps):
            new = self._send(self._combine(own, messages)[1])
            new = np.where(np.isinf(new), new, np.maximum(new, floor))
            change = np.abs(np.maximum(new, deep) - np.maximum(messages, deep))
            settled = np.asarray((change <= tolerance).all(axis=0))
            if settled.all():
                break
            messages = (1 - _DAMPING) * new + _DAMPING * messages if sweep else new
        log_z, means = self._read(known, *self._combine(own, new))
        # A state is ruled out only by sound reasoning, so an empty belief is final.
        return constant + log_z, means, settled | np.isinf(log_z)

    def _own(self, known: Array) -> tuple[Array, Array]:
        """What continuous units give, and each state's log-weight: −inf if another one is known."""
        units = np.flatnonzero(self._layout.n_states)
        own = np.empty((self._gather.shape[0], len(known)))
        given = self._weights.given(known, self._layout.n_states[self._layout.unit_of] > 0)
        self._factors.write_own(units, given, own)
        return given.constant, own

    def _combine(self, own: Array, messages: Array) -> tuple[Array, Array]:
        """Each state's belief, and that without each message."""
        forbids = np.isinf(messages)
        if not forbids.any():
            beliefs = own + self._gather @ messages
            return beliefs, beliefs.take(self._states, axis=0) - messages
        finite = np.where(forbids, 0, messages)
        beliefs, counts = own + self._gather @ finite, self._gather @ (1.0 * forbids)
        cavities = np.where(counts[self._states] > forbids, -np.inf, beliefs[self._states] - finite)
        return np.where(counts > 0, -np.inf, beliefs), cavities

    def _by_table(self, cavities: Array) -> list[tuple[Array, list[Array]]]:
        """Each stack of tables, with its members' cavities shaped to broadcast against it."""
        parts, found = iter(np.split(cavities, self._bounds)), []
        for tables in self._tables:
            *sizes, n_cliques, _ = tables.shape
            shapes = np.diag(np.subtract(sizes, 1)) + 1
            found.append((tables, [next(parts).reshape(*s, n_cliques, -1) for s in shapes]))
        return found

    def _send(self, cavities: Array) -> Array:
        messages = [cavities[:0]]
        for tables, members in self._by_table(cavities):
            for axis in range(len(members)):
                others = tuple(other for other in range(len(members)) if other != axis)
                message = _log_sum(sum((members[other] for other in others), tables), others)
                message = message - np.nan_to_num(message.max(axis=0), neginf=0)
                shape = (*message.shape[:2], cavities.shape[1])
                messages.append(np.broadcast_to(message, shape).reshape(-1, shape[2]))
        return np.concatenate(messages)

    def _read(self, known: Array, beliefs: Array, cavities: Array) -> tuple[Array, Array]:
        """log Z ≈ Σ log Z of cliques − Σ (degree − 1)·log Z of units, and the mean features."""
        factors, n_states = self._factors, self._layout.n_states
        log_z, means = np.zeros(len(known)), known.copy()
        for tables, members in self._by_table(cavities):
            log_z += _log_sum(sum(members, tables), tuple(range(len(members)))).sum(axis=0)
        degrees = np.diff(self._gather.indptr)
        for size in np.unique(n_states[n_states > 0]):
            (units,) = np.nonzero(n_states == size)
            states = factors.first_state[units, None] + np.arange(size)
            totals = _log_sum(beliefs[states], (1,))
            log_z[np.isinf(totals).any(axis=0)] = -np.inf
            totals = np.nan_to_num(totals, neginf=0)
            log_z -= (degrees[states[:, 0]] - 1) @ totals
            probabilities = np.exp(beliefs[states] - totals[:, None]).reshape(states.size, -1)
            factors.fill_means(units, probabilities, means)
        return log_z, means


def _log_sum(values: Array, axes: tuple[int, ...]) -> Array:
    top = np.maximum(values.max(axis=axes, keepdims=True), np.finfo(float).min)
    with np.errstate(divide="ignore"):
        return np.asarray(np.log(np.exp(values - top).sum(axis=axes)) + top.squeeze(axes))
