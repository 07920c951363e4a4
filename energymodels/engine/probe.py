"""Measuring how far an update has moved the model's distribution."""

import numpy as np

from energymodels.engine.parts import Parts
from energymodels.engine.plan import Plan
from energymodels.numerics.arrays import Array, aligned_zeros

__all__ = ["Probe"]


class Probe:
    """KL ≈ Var(ΔE)/2 over some states, where ΔE is the energy under the change in the weights.

    ΔE is read from the units' fields. That is exact for pairs, and of the right size otherwise.
    """

    def __init__(self, plan: Plan, weights: Array, rows: Array, parts: Parts) -> None:
        """The states will be these `rows` of a matrix."""
        self._rows = rows
        self._weights, self._change = weights, parts.put(aligned_zeros(len(weights)))
        chains = parts.chains(plan, self._change, len(rows), np.random.default_rng(0))
        self._batch = parts.batch(chains, None, 0)
        self._actions = chains.actions(None, "field")

    def mark(self) -> None:
        self._change[...] = self._weights

    def divergence(self, matrix: Array) -> float:
        """Since the `mark`."""
        batch, chains, states = self._batch, self._batch.chains, matrix[self._rows]
        if chains.plan.polynomial.functions:
            return 0.0  # Their energies are not linear in the weights.
        with np.errstate(invalid="ignore"):
            np.subtract(self._weights, self._change, out=self._change)
        np.nan_to_num(chains.weights.cells, copy=False)  # A forbidden cell has not changed.
        tiles, fields = slice(0, chains.n_tiles), batch.matrix[: len(states)]
        fields[...] = states
        batch.enter(tiles)
        batch.run(0, tiles, self._actions, 1)
        changes = (states * (fields + chains.weights.bias)).sum(axis=1, dtype=np.float64) / 2
        return float(changes.var() / 2)
