"""The sampler that runs when the user names none."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from energymodels.engine.chains import Chains
from energymodels.engine.ordering import colour
from energymodels.engine.placement import placement
from energymodels.exact import Solver
from energymodels.model.model import Model
from energymodels.model.target import Target
from energymodels.sampling.agreement import run_to_agreement
from energymodels.sampling.budget import BUDGET, Budget, ConvergenceError
from energymodels.sampling.clusters import Clusters, NotPottsError, Potts, as_potts
from energymodels.sampling.independent import draw_exactly
from energymodels.sampling.job import Job
from energymodels.sampling.local import Gibbs, Sweeps
from energymodels.sampling.samples import Samples
from energymodels.sampling.start import is_forbidden, start_chains
from energymodels.sampling.tempering import Ladders, Tempering
from energymodels.sampling.walk import Walk

__all__ = ["Automatic", "equilibrate"]

# The fewest chains that are compared: for one target, and for each row of several.
_CHAINS, _CHAINS_PER_ROW = 16, 4
# A cheap kind of move that makes no headway gets rounds of this many sweeps at most, or this share
# of the budget.
_PATIENCE, _SHARE = 2**14, 0.15
# Sweeps of single replicas that tempering needs at the least: 16 rungs for 2,048 sweeps.
_LEAST_LADDER_SWEEPS = 2**15


@dataclass(frozen=True)
class Automatic:
    """Exact draws if they are cheap. Otherwise the cheapest moves that bring chains to agree.

    At least 16 chains start far apart, and run Gibbs sweeps in rounds that double in length, until
    every unit has R̂ below 1.1 and no chain stays apart. If they do not get there, they try cluster
    moves for a ferromagnet or loosen any constraints, and then temper. Past `budget`, in seconds of
    one core, it raises `ConvergenceError`. Chains with an `init` just run Gibbs sweeps from there.
    """

    budget: float = BUDGET
    markov: ClassVar[bool] = False
    runs_on_devices: ClassVar[bool] = True

    def run(self, job: Job) -> Samples:
        budget = Budget(self.budget)
        if job.init is not None:
            return Gibbs().run(job)
        if not placement().device and (solver := Solver(job.target)).is_cheap:
            return draw_exactly(job, solver)
        walk, complaint = equilibrate(job.target, job.n_chains, job.rng, budget)
        walk.keep_first(job.n_chains)
        walk.advance(job.warmup)
        samples = walk.draws(job.n_draws, job.thin, job.keep_draws)
        if complaint:
            advice = f"{budget.advice} with sampler=em.Automatic(budget=)"
            unchecked = "or name a sampler, such as em.Gibbs(), to get unchecked draws"
            raise ConvergenceError(f"{complaint}; {advice}, {unchecked}", samples)
        return samples


def equilibrate(
    target: Target, n_chains: int, rng: np.random.Generator, budget: Budget
) -> tuple[Walk, str]:
    """At least `n_chains` that agree, or else the last that were tried and what is wrong.

    Chain i is for row i modulo the number of rows.
    """
    n_rows = len(target.known)
    copies = max(-(-n_chains // n_rows), _CHAINS if n_rows == 1 else _CHAINS_PER_ROW)
    if n_rows > 1:
        target = replace(target, known=np.tile(target.known, (copies, 1)))
    for walk, patience in _escalation(target, n_rows, copies, rng, budget):
        complaint = run_to_agreement(walk, np.isnan(target.known[:n_rows]), budget, patience)
        if not complaint:
            break
    return walk, complaint


def _escalation(
    target: Target, n_rows: int, copies: int, rng: np.random.Generator, budget: Budget
) -> Iterator[tuple[Walk, float]]:
    """Each kind of move in turn, with the most sweeps that it gets in a round."""
    chains = start_chains(target, n_rows * copies, rng)
    _spread_out(chains, target, n_rows)
    start, potts = chains.read(), None if chains.device else _as_ferromagnet(target)

    # A ladder that could run only a few sweeps is no help, and its budget is better spent here.
    can_temper = _LEAST_LADDER_SWEEPS * chains.cycles < budget.total

    def patience(walk: Walk, most: int) -> float:
        return min(most, _SHARE * budget.total / walk.cycles / 4)

    # Cluster moves cost little more than Gibbs sweeps, so there is less reason to wait for them.
    walk: Walk = Sweeps(chains, "gibbs", "Gibbs")
    if potts:
        yield walk, patience(walk, _PATIENCE // 16)
        walk = Clusters(target, potts, start, rng)
    elif can_temper and _has_constraints(target.model):
        yield walk, patience(walk, _PATIENCE // 16)
        walk = Ladders(target, chains.read(), rng, Tempering(constraints_only=True))
    yield walk, patience(walk, _PATIENCE) if can_temper else np.inf
    if can_temper:
        yield Ladders(target, chains.read(), rng, Tempering()), np.inf


def _has_constraints(model: Model) -> bool:
    declared = any(calls.formula.is_constraint for calls in model.polynomial.functions)
    return declared or bool(np.isinf(model.coefficients).any())


def _as_ferromagnet(target: Target) -> Potts | None:
    polynomial = target.model.polynomial
    weights = target.coefficients[polynomial.spans[2]]
    if (polynomial.layout.widths == 1).all() and weights.min(initial=0) < 0 < weights.max(
        initial=0
    ):
        return None  # Most models are settled here, without the work of converting them.
    try:
        potts = as_potts(target)
    except NotPottsError:
        return None
    # An antiferromagnet on two colours is a ferromagnet with one colour's states swapped.
    two_colours = polynomial.derived(colour).max(initial=0) <= 1
    return potts if potts.agrees.all() or (two_colours and not potts.agrees.any()) else None


def _spread_out(chains: Chains, target: Target, n_rows: int) -> None:
    """Put the last copies of each row in uniform states, as far as the constraints allow.

    Random starts can all fall into one disordered phase, and agree there while they are wrong.
    """
    model, layout, random = target.model, target.model.layout, chains.read()
    copies = len(random) // n_rows
    uniform = np.full((copies, n_rows, layout.n_features), np.nan)
    for state in range(min(copies // 2, layout.n_states.max(initial=0))):
        values = {
            group.name: np.full((1, group.size), group.levels[state % group.n_states])
            for group in layout.groups
            if group.levels is not None
        }
        uniform[-1 - state] = layout.to_features(values, 1)
    ordered = uniform.reshape(random.shape)
    starts = np.where(np.isnan(target.known) & ~np.isnan(ordered), ordered, random)
    forbidden = is_forbidden(model, starts)
    kept = np.ix_(forbidden, model.polynomial.functions.units[layout.unit_of])
    starts[kept] = random[kept]
    n_infinite = np.isinf(model.coefficients).cumsum()
    for units, strides, first_cells in model.polynomial.tables:
        n_cells = strides[0] * layout.n_states[units[:, 0]]
        constrained = units[n_infinite[first_cells + n_cells - 1] > n_infinite[first_cells - 1]]
        kept = np.ix_(forbidden, np.isin(layout.unit_of, constrained))
        starts[kept] = random[kept]
    # Real units follow the finite ones, or the first sweep would erase those starts.
    is_real = (layout.n_states == 0)[layout.unit_of]
    chains.write(starts)
    if is_real.any():
        chains.sweep(chains.actions("gibbs", moves=lambda stage: not stage.group.n_states), 10)
