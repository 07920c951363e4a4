"""Independent anneals along a schedule that the caller gives."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from energymodels.engine._sweep_kernels import FORBIDDING
from energymodels.engine.matrix_chains import anneal_matrix
from energymodels.engine.plan import Tuning, flip_cycles
from energymodels.model.model import Model, check_model
from energymodels.model.target import Target
from energymodels.numerics.arrays import Array
from energymodels.numerics.checks import as_count, as_floats
from energymodels.numerics.streams import Seed, generator
from energymodels.numerics.vectors import WIDTH
from energymodels.sampling import Gibbs, Job, Metropolis, Samples, sample
from energymodels.sampling.start import start_chains
from energymodels.terms import Product
from energymodels.units import Binary, Spin

__all__ = ["anneal", "anneal_pairs"]

# Declaring a small model and planning its sweeps takes about this many processor cycles.
_PLANNING_CYCLES = 4e6
_MOST_MATRIX_UNITS = 4096
# Running sums of fields in float32 would blur coefficients that are this much below the largest.
_FINEST_FOR_FLIPS = 1e-4
_LARGEST_BETA = 1e24


def anneal(
    model: Model,
    betas: ArrayLike,
    *,
    n_chains: int | None = None,
    sampler: Gibbs | Metropolis | None = None,
    given: Any = None,
    init: Any = None,
    seed: Seed = None,
) -> dict[str, Array]:
    """Each chain's state, as (chain, *shape), after one sweep at each inverse temperature.

    The chains are independent, which those of `minimize` are not. The free units must be finite,
    and constraints hold throughout. `sampler` is `Metropolis()` by default; the other arguments
    are those of `sample`.

    >>> import energymodels as em
    >>> s = em.Spin("s", 4)
    >>> ring = em.Model(em.Product(s, s[[1, 2, 3, 0]], weight=-1.0))
    >>> ring.energy(anneal(ring, np.geomspace(0.1, 10, 100), n_chains=3, seed=0)).tolist()
    [-4.0, -4.0, -4.0]
    """
    check_model(model)
    walk = _Anneal(_schedule(betas), _checked(sampler))
    return sample(model, 1, n_chains=n_chains, sampler=walk, given=given, init=init, seed=seed).last


def anneal_pairs(
    bias: ArrayLike,
    pairs: Iterable[ArrayLike],
    weight: ArrayLike,
    betas: ArrayLike,
    *,
    kind: type[Spin] | type[Binary] = Spin,
    n_chains: int | None = None,
    sampler: Gibbs | Metropolis | None = None,
    init: ArrayLike | None = None,
    seed: Seed = None,
) -> Array:
    """`anneal` for E = −Σᵢ biasᵢ xᵢ − Σₖ weightₖ x[firstₖ] x[secondₖ], given as plain arrays.

    `pairs` is (first, second), and `init` and the result are (chain, unit). A small job skips the
    declaration of a model, which would take longer than its sweeps.

    >>> anneal_pairs([5, 0], ([0], [1]), [-2], np.geomspace(0.1, 10, 100), n_chains=1).tolist()
    [[1, -1]]
    """
    bias, weight, ends = as_floats("bias", bias), as_floats("weight", weight), np.array(pairs, int)
    _check_pairs(bias, ends, weight, kind)
    sampler, rng, group = _checked(sampler), generator(seed), kind("x", len(bias))
    start = None if init is None else np.atleast_2d(group.encode("init", init))
    n_chains = (8 if start is None else len(start)) if n_chains is None else n_chains
    shape = as_count("n_chains", n_chains), len(bias)
    if start is not None and (start.shape != shape or np.isnan(start).any()):
        raise ValueError(f"init has shape {start.shape}; expected {shape}, with no gaps")

    sizes = np.abs(np.concatenate([bias, weight]))
    if not math.isfinite(largest := sizes.max(initial=0)):
        raise ValueError(f"bias and weight hold {largest}; expected finite numbers")
    # A power of two brings any scale within float32, and keeps whole numbers exact.
    unit = math.ldexp(0.5, math.frexp(largest)[1])
    bias, weight, schedule = bias / unit, weight / unit, _schedule(betas, unit)
    is_fine = _needs_fresh_sums(sizes / unit, len(bias))
    if not is_fine and _matrix_is_quicker(*shape, len(weight), len(schedule)):
        if start is None:
            start = np.where(rng.random(shape) < 0.5, group.setting, 1)
        return anneal_matrix(bias, ends, weight, start, group.setting, sampler.move, schedule, rng)
    x = kind("x", len(bias), bias=bias)
    model = Model(Product(x[ends[0]], x[ends[1]], weight=weight))
    walk = _Anneal(schedule, type(sampler)(Tuning(flips=False)) if is_fine else sampler)
    init_state = None if start is None else {"x": start}
    return sample(model, 1, n_chains=n_chains, sampler=walk, init=init_state, seed=rng)["x"][:, 0]


class _Anneal:
    def __init__(self, schedule: Array, sampler: Gibbs | Metropolis) -> None:
        self._schedule, self._sampler = schedule, sampler

    def run(self, job: Job) -> Samples:
        layout = job.target.model.layout
        _check_finite(job.target)
        chains = start_chains(job.target, job.n_chains, job.rng, job.init, self._sampler.tuning)
        # With a reference of zero, the path's t is an inverse temperature.
        chains.enter_path(np.zeros(layout.n_features))
        moves = chains.actions(self._sampler.move)
        chains.sweep(moves, len(self._schedule), schedule=self._schedule)
        return Samples.of_state(layout, "annealing", chains.read())


def _check_finite(target: Target) -> None:
    layout = target.model.layout
    if len(units := np.flatnonzero(target.free.any(axis=0) & (layout.n_states == 0))):
        raise ValueError(
            f"anneal moves only units with finitely many states, and {layout.name_units(units)} "
            "can take any value; use em.minimize, or clamp them with given="
        )


def _checked(sampler: Any) -> Gibbs | Metropolis:
    if not isinstance(sampler, Gibbs | Metropolis | None):
        raise TypeError(f"sampler is {sampler!r}; expected em.Metropolis() or em.Gibbs()")
    return sampler or Metropolis()


def _schedule(betas: ArrayLike, unit: float = 1.0) -> Array:
    values = as_floats("betas", betas)
    if values.ndim != 1:
        raise ValueError(f"betas has shape {values.shape}; expected one number for each sweep")
    if not (least := values.min(initial=0)) >= 0:
        raise ValueError(f"betas holds {least}; expected numbers of at least 0")
    schedule = np.full((len(values), 2), FORBIDDING, np.float32)
    schedule[:, 0] = np.minimum(values, _LARGEST_BETA / unit) * unit
    return schedule


def _check_pairs(bias: Array, ends: Array, weight: Array, kind: Any) -> None:
    if kind not in (Spin, Binary):
        raise TypeError(f"kind is {kind!r}; expected em.Spin or em.Binary")
    if bias.ndim != 1 or weight.ndim != 1 or ends.shape != (2, len(weight)):
        raise ValueError(
            f"bias, pairs and weight have shapes {bias.shape}, {ends.shape} and {weight.shape}; "
            "expected (units,), (2, edges) and (edges,)"
        )
    if ends.size and (ends.min() < 0 or ends.max() >= len(bias) or (ends[0] == ends[1]).any()):
        raise ValueError(f"pairs must join two different units, from 0 to {len(bias) - 1}")


def _matrix_is_quicker(n_chains: int, n_units: int, n_edges: int, n_sweeps: int) -> bool:
    """A guess at `Plan.cycles` without the plan, whose stages are about half the mean degree."""
    stages = 150 * (3 + n_edges / max(n_units, 1))
    alone = n_chains * (4 * n_edges + n_units + 2 * stages)
    side_by_side = math.ceil(n_chains / WIDTH) * (6 * n_edges + 30 * n_units + stages)
    by_plan = _PLANNING_CYCLES + 500 * n_edges + n_sweeps * min(alone, side_by_side)
    by_matrix = 20 * n_units**2 + n_sweeps * n_chains * flip_cycles(n_units)
    return n_units <= _MOST_MATRIX_UNITS and by_matrix < by_plan


def _needs_fresh_sums(sizes: Array, n_units: int) -> bool:
    """Whether a fair share of the coefficients lie far below the largest, as beside penalties."""
    n_fine = np.count_nonzero(sizes < _FINEST_FOR_FLIPS) - np.count_nonzero(sizes == 0)
    return bool(n_fine > max(n_units / 2, 0.002 * len(sizes)) or n_fine > 0.1 * len(sizes))
