"""Summing hidden and missing values out of each row of data."""

from dataclasses import dataclass

import numpy as np

from energymodels.engine.network import Networks
from energymodels.engine.plan import cycles_per_chain
from energymodels.exact import Solver
from energymodels.inference.bound import has_mean_field, mean_field_bound
from energymodels.inference.estimate import Estimate
from energymodels.inference.importance import Annealing
from energymodels.inference.partition import log_z_by_row
from energymodels.inference.recognition import importance_bound, is_recognised
from energymodels.model.ancestry import is_ancestral, top_target
from energymodels.model.directed import Directed
from energymodels.model.target import Target
from energymodels.numerics.checks import as_count, listing
from energymodels.sampling.budget import Budget

__all__ = ["Unobserved"]

_POSTERIORS = ("auto", "exact", "mcmc", "mean_field", "recognition")
# Errors average out over rows, and a clamped model is an easy one, so rows get few chains. With
# its checks, annealing takes about this many sweeps of each.
_ROW_CHAINS, _ROW_SWEEPS = 16, 1500
# A bound's error comes from repeats, which have at least this many draws in all.
_FEWEST_DRAWS = 16


@dataclass(frozen=True)
class Unobserved:
    """The options of `log_likelihood`, for a job of `n_rows` in all."""

    posterior: str
    n_draws: int | None
    budget: float
    n_rows: int

    def __post_init__(self) -> None:
        if self.posterior not in _POSTERIORS:
            raise ValueError(
                f"posterior is {self.posterior!r}; expected one of {listing(_POSTERIORS)}"
            )
        if self.n_draws is not None:
            as_count("n_draws", self.n_draws)
            if self.posterior not in ("auto", "recognition"):
                raise ValueError(
                    f"n_draws counts draws from a recognition model, but posterior is "
                    f"{self.posterior!r}; leave one of them out"
                )

    def log_z(self, target: Target, rng: np.random.Generator) -> Estimate:
        posterior = self._directed_way(target) if self.posterior == "auto" else self.posterior
        if posterior is None:
            if (solver := Solver(target)).is_cheap:
                return Estimate.exactly(solver.log_z(), "nats", str(solver))
            posterior = self._approximate_way(target)
        if posterior == "recognition":
            return self._recognised(target, rng)
        if posterior == "mean_field":
            return mean_field_bound(target, rng)
        return log_z_by_row(target, posterior, Annealing(None, _ROW_CHAINS, 0.15, self.budget), rng)

    def _directed_way(self, target: Target) -> str | None:
        """None if nothing speaks for the ways that only directed models have."""
        if is_ancestral(target):
            return "exact" if Solver(top_target(target)).is_cheap else "mcmc"
        lacks_joint = isinstance(target.model, Directed) and not target.model.has_joint
        return "recognition" if self.n_draws or lacks_joint or is_recognised(target) else None

    def _approximate_way(self, target: Target) -> str:
        cycles = self.n_rows * _ROW_CHAINS * _ROW_SWEEPS * cycles_per_chain(target.model)
        if cycles <= Budget(self.budget).total:
            return "mcmc"
        if isinstance(target.model, Directed):
            return "recognition"
        return "mean_field" if has_mean_field(target.model) else "mcmc"

    def _recognised(self, target: Target, rng: np.random.Generator) -> Estimate:
        if not isinstance(target.model, Directed):
            raise ValueError(
                "n_draws and posterior='recognition' need a directed model; for a bound on this "
                "one's likelihood, use posterior='mean_field'"
            )
        networks = Networks(target.model)
        affordable = Budget(self.budget).total / self.n_rows / networks.weighing_cycles / 4
        n_draws = self.n_draws or int(np.clip(affordable, 1, 1000))
        repeats = max(_FEWEST_DRAWS // n_draws, 2)
        bounds = np.array(
            [importance_bound(networks, target.known, n_draws, rng) for _ in range(repeats)]
        )
        stderr = np.where(np.isfinite(bounds), bounds, 0).std(axis=0, ddof=1) / np.sqrt(repeats)
        method = f"importance sampling with {n_draws:,} draw{'s' * (n_draws > 1)}"
        return Estimate(bounds.mean(axis=0), stderr, False, "nats", method, is_lower_bound=True)
