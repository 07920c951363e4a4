"""Samplers that update one unit at a time, in a fixed order."""

from dataclasses import dataclass
from typing import ClassVar

from energymodels.engine.chains import NO_OUTPUTS, Chains, Outputs
from energymodels.engine.plan import Tuning
from energymodels.sampling.job import Job
from energymodels.sampling.samples import Samples
from energymodels.sampling.start import start_chains
from energymodels.sampling.walk import Walk

__all__ = ["Gibbs", "Metropolis", "Sweeps"]


@dataclass(frozen=True)
class _LocalSampler:
    tuning: Tuning | None = None
    # The role of the unit kernel that makes each move.
    move: ClassVar[str]
    runs_on_devices: ClassVar[bool] = True

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.tuning or ''})"

    def run(self, job: Job) -> Samples:
        chains = start_chains(job.target, job.n_chains, job.rng, job.init, self.tuning)
        sweeps = Sweeps(chains, self.move, type(self).__name__)
        sweeps.advance(job.warmup)
        return sweeps.draws(job.n_draws, job.thin, job.keep_draws)


class Sweeps(Walk):
    def __init__(self, chains: Chains, move: str, name: str) -> None:
        self.chains, self.name, self._actions = chains, name, chains.actions(move)

    def advance(self, n_sweeps: int, outputs: Outputs = NO_OUTPUTS) -> None:
        self.chains.sweep(self._actions, n_sweeps, outputs)


class Gibbs(_LocalSampler):
    """Draw each unit from its distribution given the rest, p(xᵢ | rest) ∝ exp(−β·E(x))."""

    move = "gibbs"


class Metropolis(_LocalSampler):
    """Propose a change to each unit, and accept it with probability min(1, exp(−β·ΔE)).

    A finite unit proposes one of its other states nine times in ten, and otherwise stays, so that
    the chain is never periodic. A Gaussian unit takes a normal step scaled to its conditional.
    """

    move = "metropolis"
