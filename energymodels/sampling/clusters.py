"""Swendsen-Wang cluster moves for Ising and Potts models."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from energymodels.engine._cluster_kernels import ClusterScratch, Potts, run_clusters
from energymodels.engine.chains import NO_OUTPUTS, Outputs
from energymodels.engine.threads import run_sweeps_in_parts
from energymodels.model.target import Target
from energymodels.numerics.arrays import Array, aligned_zeros, round_up
from energymodels.numerics.vectors import WIDTH
from energymodels.sampling.job import Job
from energymodels.sampling.samples import Samples
from energymodels.sampling.start import new_chains, start_chains
from energymodels.sampling.walk import Walk

__all__ = ["Clusters", "NotPottsError", "Potts", "SwendsenWang", "as_potts"]


class NotPottsError(ValueError):
    """A model has terms that cluster moves cannot handle."""


@dataclass(frozen=True)
class SwendsenWang:
    """Bond each satisfied edge with probability 1 − exp(−β·|J|), then redraw whole clusters.

    It samples any pairwise model of two-state units, and Potts models, whose edges each reward
    agreement by some J ≥ 0; fields and clamps are allowed. On ferromagnets it is fast even at the
    critical point, where single-unit moves stall. On frustrated models it is right, but slow.
    """

    def run(self, job: Job) -> Samples:
        potts = as_potts(job.target)
        start = start_chains(job.target, job.n_chains, job.rng, job.init).read()
        clusters = Clusters(job.target, potts, start, job.rng)
        clusters.advance(job.warmup)
        return clusters.draws(job.n_draws, job.thin, job.keep_draws)


class Clusters(Walk):
    name = "SwendsenWang"

    def __init__(
        self, target: Target, potts: Potts, start: Array, rng: np.random.Generator
    ) -> None:
        self._potts, self.chains = potts, new_chains(target, len(start), rng, lanes=1)
        self.chains.write(start)
        parts = target.model.layout.by_group(start)
        states = [g.positions(g.values(x)).reshape(len(start), g.size) for g, x in parts]
        self._states = np.ascontiguousarray(np.hstack(states), np.int64)
        self._fixed = np.array(np.broadcast_to(~target.free, self._states.shape), order="C")

    @property
    def cycles(self) -> float:
        return self.chains.n_chains * (
            25 * len(self._potts.ends) + 15 * self._potts.fields.size + 200
        )

    def advance(self, n_sweeps: int, outputs: Outputs = NO_OUTPUTS) -> None:
        potts, chains = self._potts, self.chains

        def run(part: int, share: slice, sweeps: slice) -> None:
            parents, shifts = np.empty((2, len(potts.fields)), np.int64)
            uniforms = aligned_zeros(round_up(len(potts.ends) + len(potts.fields), WIDTH))
            square = aligned_zeros(2 * WIDTH * WIDTH)
            run_clusters(
                potts, chains.plan.graph.readout, chains.tiles, self._states, self._fixed, outputs,
                ClusterScratch(parents, np.empty_like(potts.fields), shifts, uniforms, square),
                share.start, share.stop, sweeps.start, sweeps.stop,
            )  # fmt: skip

        run_sweeps_in_parts(run, chains.n_chains, n_sweeps, self.cycles)


def as_potts(target: Target) -> Potts:
    """The target as fields and agreements, however its terms were declared."""
    polynomial, layout, coefficients = (
        target.model.polynomial,
        target.model.layout,
        target.coefficients,
    )
    n_states = int(layout.n_states.max(initial=0))
    if (
        polynomial.order > 2
        or polynomial.tables
        or polynomial.functions
        or n_states < 2
        or (layout.n_states != n_states).any()
    ):
        raise NotPottsError(
            "SwendsenWang needs finite units with equally many states, in pairwise terms with no "
            "forbidden state; use em.Tempering() for this model"
        )
    # The value of each feature in each state of its unit.
    blocks = [(g.size, g.statistics(np.asarray(g.levels)).T) for g in layout.groups]
    basis = sparse.block_diag([sparse.kron(sparse.eye(n), block) for n, block in blocks], "csr")
    fields = (coefficients[polynomial.spans[1]] @ basis).reshape(-1, n_states)
    shape = layout.n_features, layout.n_features
    pairs = sparse.csr_array((coefficients[polynomial.spans[2]], polynomial.monomials[2].T), shape)
    cells = sparse.coo_array(basis.T @ pairs @ basis)
    (first, a), (second, b) = (np.divmod(axis.astype(np.int64), n_states) for axis in cells.coords)
    keys, edge = np.unique(first * layout.n_units + second, return_inverse=True)
    ends, n_edges = np.stack(np.divmod(keys, layout.n_units), axis=1), len(keys)

    # Each table is J·[a = b] + rows[a] + columns[b], if the model is a Potts model. The tables are
    # never formed, since most of their cells are 0.
    rows, columns = (
        np.bincount(edge * n_states + state, cells.data, n_edges * n_states).reshape(-1, n_states)
        / n_states
        for state in (a, b)
    )
    means, squares = rows.mean(axis=1), np.bincount(edge, cells.data**2, n_edges)
    traces = np.bincount(edge, cells.data * (a == b), n_edges)
    strengths = (traces - n_states * means) / (n_states - 1)
    explained = n_states * ((rows**2).sum(axis=1) + (columns**2).sum(axis=1) - n_states * means**2)
    wrong = squares - explained - (n_states - 1) * strengths**2 > 1e-13 * squares
    slack = 1e-9 * np.sqrt(squares)
    if (wrong := wrong | ((strengths < -slack) & (n_states > 2))).any():
        raise NotPottsError(
            f"SwendsenWang needs every edge to reward agreement and nothing else, and the one "
            f"between {layout.name_units(ends[wrong][0])} does not; use em.Tempering()"
        )
    np.add.at(fields, ends[:, 0], rows)
    np.add.at(fields, ends[:, 1], columns)
    agrees = (strengths >= 0) | (n_states > 2)
    lowers = np.concatenate([np.full(n, block[0, 0], float) for n, block in blocks])
    return Potts(fields, ends, agrees, np.exp(-np.abs(strengths)).astype(np.float32), lowers)
