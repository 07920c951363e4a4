"""Independent draws from the exact distribution."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from energymodels.exact import Solver
from energymodels.numerics.arrays import Array
from energymodels.sampling.job import Job
from energymodels.sampling.samples import Samples

__all__ = ["Exact", "collect", "draw_exactly"]


@dataclass(frozen=True)
class Exact:
    """Independent draws, where exact inference is affordable. It needs no warmup or thinning."""

    def run(self, job: Job) -> Samples:
        return draw_exactly(job, Solver(job.target))


def draw_exactly(job: Job, solver: Solver) -> Samples:
    count = job.n_chains // len(job.target.known) * job.n_draws
    samples = collect(job, "Exact", solver.draws_in_pieces(count, job.rng))
    samples.resume = lambda n_draws: Exact().run(replace(job, n_draws=n_draws))
    return samples


def collect(job: Job, sampler: str, pieces: Iterable[tuple[Array | slice, Array]]) -> Samples:
    """Samples from some draws' rising numbers, chain after chain, and their features."""
    layout = job.target.model.layout
    if job.keep_draws:
        shape = job.n_chains, job.n_draws, layout.n_units
        draws = np.empty((shape[0] * shape[1], shape[2]), np.int8 if layout.fits_int8 else float)
        for numbers, features in pieces:
            layout.write_values(features, draws, numbers)
        return Samples(layout, sampler, draws.reshape(shape))
    last, totals = np.zeros((2, job.n_chains, layout.n_features))
    for numbers, features in pieces:
        chains = np.r_[numbers] // job.n_draws
        firsts = np.flatnonzero(np.diff(chains, prepend=-1))
        last[chains[firsts]] = features[np.append(firsts[1:], len(chains)) - 1]
        totals[chains[firsts]] += np.add.reduceat(features, firsts, dtype=np.float64)
    return Samples.of_state(layout, sampler, last).with_means(totals / job.n_draws, job.n_draws)
