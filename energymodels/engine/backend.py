"""What learning by Markov chains asks of a device. It reaches arrays only through this protocol."""

from collections.abc import Mapping
from typing import NamedTuple, Protocol

import numpy as np

from energymodels.engine._update_kernels import Step
from energymodels.model.model import Model
from energymodels.numerics.arrays import Array

__all__ = ["Backend", "FreePhase", "Minibatch", "Phases", "Step", "Training", "updates_at_once"]

# Batches are handed over together while they have this many features: an epoch, within bounds.
_MOST_FEATURES, _FEWEST_UPDATES, _MOST_UPDATES = 400_000, 16, 128


class Minibatch(NamedTuple):
    """The rows of one update, or of several end to end. A run's batches all have the same size."""

    # Each group's values as (row, unit). NaN is missing.
    values: Mapping[str, Array]
    # The shares of the gradient that one batch's rows have, which sum to 1.
    weights: Array
    # The rows' numbers in the data.
    rows: Array

    def part(self, first: int, last: int) -> "Minibatch":
        """Some of the batches."""
        span = slice(first * len(self.weights), last * len(self.weights))
        values = {name: x[span] for name, x in self.values.items()}
        return Minibatch(values, self.weights, self.rows[span])


class FreePhase(NamedTuple):
    """An average that the gradient loses `weight` times, from chains that run `n_sweeps` an update.

    `n_chains` chains carry on between updates. With none, each row of the batch has a chain, in
    which the groups that are `given` keep the row's values. That chain starts at the row, or, if
    it `resumes`, where it stood when the row last came up.
    """

    n_sweeps: int
    n_chains: int = 0
    given: frozenset[str] = frozenset()
    weight: float = 1.0
    resumes: bool = False


class Phases(NamedTuple):
    """How the averages in the gradient are taken."""

    n_rows: int
    batch_size: int
    # Sweeps with the data clamped; 0 if the hidden units' means have a closed form.
    data_sweeps: int
    # Whether those sweeps pass means, in place of draws.
    mean_field: bool
    has_missing: bool
    free: tuple[FreePhase, ...]


class Training(NamedTuple):
    model: Model
    phases: Phases
    # For each entry of θ: the size of a natural step, or 0 to hold it fixed; whether it decays.
    scales: Array
    decays: Array
    # For each feature, the entry of θ that absorbs the shifts of centering, or −1 for none.
    biases: Array
    # Features that chains start from, (chain, feature).
    start: Array


def updates_at_once(training: Training) -> int:
    """The most that a backend is asked to make in one call."""
    phases, n_features = training.phases, training.model.layout.n_features
    in_epoch = max(-(-phases.n_rows // phases.batch_size), _FEWEST_UPDATES)
    return max(min(_MOST_FEATURES // (phases.batch_size * n_features), in_epoch, _MOST_UPDATES), 1)


class Backend(Protocol):
    """Holds the parameters and chains of one training run.

    All but `advance` are called seldom, so only the batches need cross to a device.
    """

    def __init__(self, training: Training, rng: np.random.Generator) -> None: ...

    def advance(self, batches: Minibatch, steps: Array) -> bool:
        """For each batch, and the `Step` in its row of `steps`: sweep, gather statistics, update.

        Stop and return False if the parameters are no longer finite.
        """

    def mark(self) -> None:
        """Note the parameters as they are."""

    def divergence(self) -> float:
        """Roughly the KL divergence of the model from what it was at the `mark`, in nats."""

    def chains(self) -> Array:
        """The features of the chains that carry on between updates."""

    def restart(self, features: Array) -> None:
        """Put those chains in these states."""

    def parameters(self) -> Array:
        """A copy of θ."""

    def state(self) -> dict[str, Array]:
        """All that later updates depend on, random streams included."""

    def restore(self, state: Mapping[str, Array]) -> None:
        """Go on from the `state` of a backend that was made with the same arguments."""
