"""Chains on the posterior of a directed network of two-state units with pairwise weights.

The general sweep calls a function for each child of each unit, which is far slower.
"""

import numpy as np

from energymodels.engine._belief_kernels import N_VECTORS, Beliefs, run_beliefs
from energymodels.engine.threads import run_parts, split
from energymodels.model.directed import Directed
from energymodels.model.model import Model
from energymodels.model.pairwise import is_pairwise
from energymodels.numerics.arrays import Array, aligned_zeros, round_up
from energymodels.numerics.streams import new_streams
from energymodels.numerics.vectors import WIDTH
from energymodels.units import Binary, Spin

__all__ = ["BeliefNetwork"]

# Its weights lie in one square matrix.
_MOST_UNITS = 6000


class BeliefNetwork:
    def __init__(self, model: Directed) -> None:
        base, layout, n = model.undirected(), model.layout, model.layout.n_units
        order = np.concatenate([np.r_[layout.units[name]] for name in model.order])
        rank, size = np.argsort(order), round_up(n, WIDTH) + WIDTH
        is_child = rank >= sum(model.groups[name].size for name in model.top)
        first, second = base.polynomial.monomials[2].T
        values, weights = base.coefficients[base.polynomial.spans[2]], aligned_zeros((n, size))
        for source, target in ((first, second), (second, first)):
            reaches = (rank[source] < rank[target]) | ~(is_child[source] | is_child[target])
            weights[source[reaches], target[reaches]] = values[reaches]
        reached = weights[:, :n] != 0
        is_leaf = is_child & ~reached.any(axis=1)
        visits = np.column_stack([np.arange(n), *_spans(reached & is_child), *_spans(reached)])
        lowers = np.array([group.setting for group in layout.groups])[layout.group_of]
        vectors = aligned_zeros((4, size))
        vectors[:, :n] = base.coefficients[:n], lowers, is_child, is_leaf
        self._net = Beliefs._make([weights, *vectors, visits[order[~is_leaf[order]]]])
        # Roughly what a sweep of one chain costs.
        self.cycles = float(3 * (visits[:, 2] - visits[:, 1]).sum() + 60 * n)

    @classmethod
    def of(cls, model: Model) -> "BeliefNetwork | None":
        if not isinstance(model, Directed) or model.layout.n_units > _MOST_UNITS:
            return None
        is_two_state = all(type(group) in (Binary, Spin) for group in model.groups.values())
        return cls(model) if is_two_state and is_pairwise(model.undirected()) else None

    def anneal(self, known: Array, n_sweeps: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """For each row, a state led from the prior to the posterior, and its log-weight."""
        schedule = np.append(-1, np.linspace(0, 1, n_sweeps)[1:] ** 2)
        return self._run(known, np.where(np.isnan(known), 1, known), schedule, rng)[:2]

    def average(
        self, known: Array, states: Array, n_sweeps: int, rng: np.random.Generator
    ) -> tuple[Array, Array]:
        """Each chain's mean over its sweeps, and its last state."""
        states, _, totals = self._run(known, states, np.ones(n_sweeps), rng)
        return totals / n_sweeps, states

    def _run(
        self, known: Array, start: Array, schedule: Array, rng: np.random.Generator
    ) -> tuple[Array, Array, Array]:
        (count, n), size = known.shape, len(self._net.biases)
        held, states, totals = aligned_zeros((3, count, size))
        held[:, :n], states[:, :n] = known, start
        streams, log_weights = new_streams(rng, count), np.zeros(count)
        parts = split(count, count * len(schedule) * self.cycles)

        def run(part: int) -> None:
            room = aligned_zeros((N_VECTORS, size))
            for i in range(count)[parts[part]]:
                chain = held[i], states[i], streams[i]
                log_weights[i] = run_beliefs(self._net, *chain, schedule, totals[i], room)

        run_parts(run, len(parts))
        return states[:, :n], log_weights, totals[:, :n]


def _spans(marks: Array) -> tuple[Array, Array]:
    """Where each row's marks begin, at the start of a vector, and where they end."""
    ends = (marks.shape[1] - marks[:, ::-1].argmax(axis=1)) * marks.any(axis=1)
    return marks.argmax(axis=1) // WIDTH * WIDTH, ends
