"""Simulated annealing behind dimod's sampler interfaces."""

import functools
from collections.abc import Callable, Sequence
from time import perf_counter_ns
from typing import Any

import dimod
import numpy as np

import energymodels as em
from energymodels_dimod.problems import Polynomial, Quadratic, as_problem
from energymodels_dimod.schedules import SCHEDULE_TYPES, Schedule, as_count
from energymodels_dimod.variables import Array

__all__ = ["SimulatedAnnealingSampler"]

_MOVES: dict[str, em.Metropolis | em.Gibbs] = {"metropolis": em.Metropolis(), "gibbs": em.Gibbs()}
# Between calls of `interrupt_function`, the reads double up to this many.
_MOST_READS_UNWATCHED = 64
_MOST_VALUES = 2**32


class SimulatedAnnealingSampler(dimod.Sampler, dimod.PolySampler, dimod.Initialized):  # type: ignore[misc]
    """Independent anneals of a quadratic or polynomial model.

    It takes the arguments of the sampler of this name in dwave-samplers.

    >>> h, J = {"a": 0.5}, {("a", "b"): 1, ("b", "c"): 1, ("a", "c"): 1}
    >>> reads = SimulatedAnnealingSampler().sample_ising(h, J, num_reads=10, seed=0)
    >>> len(reads), float(reads.first.energy)
    (10, -1.5)
    """

    parameters: Any = None
    properties: Any = None

    def __init__(self) -> None:
        names = (
            *Schedule._fields, "num_reads", "seed", "interrupt_function", "initial_states",
            "initial_states_generator", "proposal_acceptance_criteria",
        )  # fmt: skip
        self.parameters = {name: [] for name in names}
        self.parameters["beta_schedule_type"] = ["beta_schedule_options"]
        self.properties = {"beta_schedule_options": SCHEDULE_TYPES}

    def sample(
        self,
        bqm: Any,
        beta_range: Sequence[float] | None = None,
        num_reads: int | None = None,
        num_sweeps: int | None = None,
        num_sweeps_per_beta: int = 1,
        beta_schedule_type: str = "geometric",
        seed: int | None = None,
        interrupt_function: Callable[[], bool] | None = None,
        beta_schedule: Sequence[float] | None = None,
        initial_states: Any = None,
        initial_states_generator: str = "random",
        randomize_order: bool = False,
        proposal_acceptance_criteria: str = "Metropolis",
        **unknown: Any,
    ) -> Any:
        """A `dimod.SampleSet` with the last state of each of `num_reads` anneals.

        Each has `num_sweeps` sweeps, 1,000 by default, with `num_sweeps_per_beta` at each β. The
        βs are "geometric" or "linear" over `beta_range`, or the "custom" `beta_schedule`. With
        neither, the range suits the biases and ends in a quench. If the schedule and the initial
        states are all left to the sampler, a quadratic model of up to 14 variables is solved
        exactly: each read is a random ground state, as after an endless anneal.

        `interrupt_function` is asked between batches of reads, and stops the run by returning
        True. Updates keep a fixed order, which is ergodic here, so `randomize_order` is ignored
        with dimod's usual warning.
        """
        began = perf_counter_ns()
        if randomize_order:
            unknown["randomize_order"] = randomize_order
        self.remove_unknown_kwargs(**unknown)
        problem, move = as_problem(bqm), _move(proposal_acceptance_criteria)
        if not (interrupt_function is None or callable(interrupt_function)):
            raise TypeError(f"interrupt_function is {interrupt_function!r}; expected a function")
        rng = np.random.default_rng(None if seed is None else as_count("seed", seed, 0))
        n_reads = 1 if num_reads is None else as_count("num_reads", num_reads, 1)
        if (n_values := n_reads * len(problem.labels)) > _MOST_VALUES:
            raise ValueError(
                f"num_reads × variables is {n_values:,}; the limit is {_MOST_VALUES:,}"
            )
        start = None
        if initial_states is not None or initial_states_generator != "random":
            start = self._starts(problem, initial_states, initial_states_generator, num_reads, rng)
            n_reads = len(start)
        schedule = Schedule(
            beta_range, num_sweeps, num_sweeps_per_beta, beta_schedule_type, beta_schedule
        )
        lowest = problem.ground_states() if start is None and schedule.is_default else None
        betas = schedule.betas(problem.scales) if lowest is None else np.full(1, np.inf)

        def read(done: int, count: int) -> Array:
            if lowest is not None:
                return lowest.take((rng.random(count) * len(lowest)).astype(int), axis=0)
            init = None if start is None else start[done : done + count]
            return problem.anneal(betas, n_chains=count, sampler=move, init=init, seed=rng)

        prepared = perf_counter_ns()
        states = (
            _watched(read, n_reads, interrupt_function) if interrupt_function else read(0, n_reads)
        )
        sampled = perf_counter_ns()
        record = np.empty(len(states), _record_type(len(problem.labels)))
        record["sample"], record["energy"] = states, problem.energies(states)
        record["num_occurrences"] = 1
        info = {
            "beta_range": [float(betas[0]), float(betas[-1])] if len(betas) else beta_range,
            "beta_schedule_type": beta_schedule_type,
            "timing": {
                "preprocessing_ns": prepared - began,
                "sampling_ns": sampled - prepared,
                "postprocessing_ns": perf_counter_ns() - sampled,
            },
        }
        return dimod.SampleSet(record.view(np.recarray), problem.labels, info, bqm.vartype)

    def sample_poly(self, polynomial: Any, **options: Any) -> Any:
        """Like `sample`, for a `dimod.BinaryPolynomial`, with no reduction to quadratic form."""
        return self.sample(polynomial, **options)

    def _starts(
        self,
        problem: Quadratic | Polynomial,
        states: Any,
        generator: str,
        n_reads: int | None,
        rng: np.random.Generator,
    ) -> Array:
        blank = dimod.BinaryQuadraticModel(dict.fromkeys(problem.labels, 0), {}, problem.vartype)
        seed = int(rng.integers(2**32))
        starts = self.parse_initial_states(blank, states, generator, n_reads, seed).initial_states
        values: Array = starts.record.sample[:, list(map(starts.variables.index, problem.labels))]
        return values


def _move(criteria: Any) -> em.Metropolis | em.Gibbs:
    if (name := str(criteria).lower()) not in _MOVES:
        raise ValueError(
            f"proposal_acceptance_criteria is {criteria!r}; expected 'Metropolis' or 'Gibbs'"
        )
    return _MOVES[name]


def _watched(read: Callable[[int, int], Array], n_reads: int, stop: Callable[[], bool]) -> Array:
    """Reads in batches that double, until there are enough or `stop` says so."""
    batches, done = [read(0, 1)], 1
    while done < n_reads and not stop():
        batches.append(read(done, min(done, _MOST_READS_UNWATCHED, n_reads - done)))
        done += len(batches[-1])
    return np.concatenate(batches)


@functools.lru_cache(maxsize=64)
def _record_type(n_variables: int) -> np.dtype[Any]:
    fields = [("sample", "i1", (n_variables,)), ("energy", "f8"), ("num_occurrences", "i8")]
    return np.dtype((np.record, fields))
