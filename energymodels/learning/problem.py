"""What a rule is asked to learn."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from energymodels.engine.backend import Backend, Training
from energymodels.engine.cpu_backend import CpuBackend
from energymodels.model.data import Rows
from energymodels.model.model import Model
from energymodels.numerics.arrays import Array

__all__ = ["Problem", "entries_of", "opaque_entries"]


class Problem(NamedTuple):
    model: Model
    rows: Rows
    # How many times each row counts; None for once each.
    weights: Array | None
    batch_size: int
    # For each entry of θ: the size of a natural step, or 0 to hold it fixed; whether it decays.
    scales: Array
    decays: Array
    # For each feature, the entry of θ that absorbs the shifts of centering, or −1 for none.
    biases: Array
    backend: Callable[[Training, np.random.Generator], Backend] = CpuBackend
    # The penalties and the length of the run at hand.
    weight_decay: float = 0.0
    l1: float = 0.0
    n_updates: int = 1
    # Whether the batches come from elsewhere, and `rows` only resemble them.
    rows_stand_in: bool = False

    @classmethod
    def of(cls, model: Model, rows: Rows, frozen: frozenset[str] = frozenset()) -> "Problem":
        """One batch of all the rows, steps of size 1, and penalties on the terms' parameters."""
        learnable = ~entries_of(model, model.fixed | frozen) & np.isfinite(model.parameter_vector())
        own = (name for g in model.groups.values() for name in model.parameter_names(g).values())
        decays = learnable & ~entries_of(model, frozenset(own))
        # Nothing says that 0 is a neutral value for a function's other parameters.
        weights = frozenset(
            name
            for term in model.terms
            for role, name in model.parameter_names(term).items()
            if role.endswith("weight")
        )
        opaque = opaque_entries(model)
        decays[opaque] &= entries_of(model, weights)[opaque]
        biases = np.full(model.layout.n_features, -1)
        return cls(model, rows, None, rows.n_rows, learnable.astype(np.float32), decays, biases)

    @property
    def n_observations(self) -> float:
        """The rows' total weight, where the heaviest counts at least once."""
        if self.weights is None:
            return self.rows.n_rows
        return float(self.weights.sum() / min(self.weights.max(), 1))


def entries_of(model: Model, names: frozenset[str]) -> Array:
    """Which entries of θ belong to these parameters."""
    values = model.parameters
    is_named = np.array([name in names for name in values], bool)
    return np.repeat(is_named, [value.size for value in values.values()])


def opaque_entries(model: Model) -> Array:
    """The entries of θ that functions read, in ways that need not be linear."""
    polynomial = model.undirected().polynomial
    if not polynomial.functions:
        return polynomial.computed.entries
    operands = polynomial.sources[polynomial.targets >= polynomial.functions.operands.start]
    return np.union1d(polynomial.computed.entries, operands)
