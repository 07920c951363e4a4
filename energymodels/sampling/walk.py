"""Markov chains in progress, whatever moves them."""

import abc

from energymodels.engine.chains import NO_OUTPUTS, Chains, Outputs, Recording
from energymodels.numerics.arrays import Array
from energymodels.sampling.samples import Samples

__all__ = ["Walk"]


class Walk(abc.ABC):
    """`chains` holds the current draws from the target."""

    name: str
    chains: Chains
    # For each row, whether its chains disagreed in the last round of `run_to_agreement`.
    is_apart: Array

    @property
    def cycles(self) -> float:
        """Roughly, the processor cycles for one sweep of all the chains."""
        return self.chains.cycles

    @property
    def round_trips(self) -> Array | None:
        return None

    @abc.abstractmethod
    def advance(self, n_sweeps: int, outputs: Outputs = NO_OUTPUTS) -> None: ...

    def retune(self) -> None:  # noqa: B027
        """Adapt to the sweeps since the last call, if there is anything to adapt."""

    def keep_first(self, n_chains: int) -> None:
        self.chains.keep_first(n_chains)

    def mean_features(self, n_sweeps: int) -> Array:
        """Advance, and return each chain's mean on the way."""
        recording = Recording(self.chains, n_sweeps, 1, keep=False)
        self.advance(n_sweeps, recording.outputs)
        return recording.mean_features()

    def draws(self, n_draws: int, thin: int, keep: bool) -> Samples:
        recording = Recording(self.chains, n_draws, thin, keep)
        self.advance(recording.n_sweeps, recording.outputs)
        layout = self.chains.plan.layout
        if keep:
            samples = Samples(layout, self.name, recording.draws)
        else:
            samples = Samples.of_state(layout, self.name, self.chains.read())
            samples = samples.with_means(recording.mean_features(), n_draws)
        samples.round_trips = self.round_trips
        samples.resume = lambda count: self.draws(count, thin, keep)
        return samples
