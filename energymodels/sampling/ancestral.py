"""Draws from a directed model, each unit after its parents."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from energymodels.engine.network import Networks
from energymodels.engine.particles import Particles, issue_jobs
from energymodels.model.ancestry import is_ancestral, known_log_weights, top_target
from energymodels.model.directed import Directed
from energymodels.numerics.arrays import Array, slices
from energymodels.sampling.automatic import Automatic
from energymodels.sampling.budget import ConvergenceError
from energymodels.sampling.independent import collect
from energymodels.sampling.job import Job, Sampler
from energymodels.sampling.samples import Samples

__all__ = ["Ancestral", "default_sampler"]

_BATCH_FEATURES = 2**19


@dataclass(frozen=True)
class Ancestral:
    """Each unit of a directed model is drawn given its parents. An undirected top is drawn first,
    by the sampler `top`; without one the draws are independent.

    It needs β = 1, and that every parent of a given unit be given too.
    """

    top: Sampler = Automatic()  # noqa: RUF009
    markov: ClassVar[bool] = False

    def run(self, job: Job) -> Samples:
        target = job.target
        if not is_ancestral(target):
            raise ValueError(
                "Ancestral needs a directed model, beta=1, and every parent of a given unit to be "
                "given too; leave the sampler out, and one that fits is chosen"
            )
        if np.isinf(log_weights := known_log_weights(target)).any():
            raise target.impossible(int(np.argmin(log_weights)))
        if not (top := top_target(target)).free.any():
            return self._below(job, None)
        try:
            return self._below(
                job, self.top.run(replace(job, target=top, init=None, keep_draws=True))
            )
        except ConvergenceError as error:
            error.partial = self._below(job, error.partial)
            raise

    def _below(self, job: Job, top: Samples | None) -> Samples:
        name = "Ancestral" if top is None else f"Ancestral below {top.sampler}"
        samples = collect(job, name, _draws(job, top))
        more = top and top.resume

        def resume(n_draws: int) -> Samples:
            longer = replace(job, n_draws=n_draws)
            return self._below(longer, more(n_draws)) if more else self.run(longer)

        samples.resume = resume
        return samples


def default_sampler(job: Job) -> Sampler:
    return Ancestral() if job.init is None and is_ancestral(job.target) else Automatic()


def _draws(job: Job, top: Samples | None) -> Iterator[tuple[slice, Array]]:
    model, known, layout = job.target.model, job.target.known, job.target.model.layout
    assert isinstance(model, Directed)
    networks, tops = Networks(model), dict(top or {})
    held, particles = np.flatnonzero(~np.isnan(known).all(axis=0)), None
    for piece in slices(job.n_chains * job.n_draws, _BATCH_FEATURES // max(layout.n_features, 1)):
        chains, steps = np.divmod(np.r_[piece], job.n_draws)
        if particles is None or len(particles.dreams) != len(chains):
            particles = Particles(networks, job.rng, 0, n_dreams=len(chains))
        particles.dreams_start[:, held] = given = known[chains[:, None] % len(known), held]
        for name, draws in tops.items():
            group = model.groups[name]
            statistics = group.statistics(group.encode("draws", draws[chains, steps]))
            particles.dreams_start[:, layout.features[name]] = statistics.reshape(len(chains), -1)
        issue_jobs(particles.dream())
        features = particles.dreams
        if len(held) and not layout.fits_int8:  # What is given comes back to the last digit.
            features = features.astype(np.float64)
            features[:, held] = np.where(np.isnan(given), features[:, held], given)
        yield piece, features
