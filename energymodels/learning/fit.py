"""`fit`: from a user's arguments to the training loop."""

import warnings
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from energymodels.engine.backend import Backend, Training
from energymodels.engine.cpu_backend import CpuBackend
from energymodels.learning.checkpoint import Checkpoint, digest, digest_rows
from energymodels.learning.choice import default_rule
from energymodels.learning.feed import Subset, as_weights, count_batches
from energymodels.learning.held_out import HeldOut, hold_out
from energymodels.learning.loop import Job, Loop
from energymodels.learning.optimizers import SGD, Adam, Schedule, as_schedule
from energymodels.learning.problem import Problem
from energymodels.learning.result import Fit
from energymodels.learning.rule import Rule
from energymodels.learning.selection import (
    FEWEST_ROWS,
    Round,
    Search,
    affordable,
    one_round,
    prior_decay,
)
from energymodels.learning.sparse_cd import SparseCD, is_sparse
from energymodels.learning.spool import as_rows
from energymodels.learning.wake_sleep import DirectedRule
from energymodels.model.data import Rows
from energymodels.model.directed import Directed
from energymodels.model.model import Model, check_model
from energymodels.numerics.checks import as_count, as_number, unknown_name
from energymodels.numerics.streams import Seed, generator

__all__ = ["fit"]


def fit(
    model: Model,
    data: Any = None,
    *,
    validation: Any = None,
    weights: Any = None,
    rule: Rule | None = None,
    optimizer: SGD | Adam | None = None,
    epochs: int | None = None,
    batch_size: int | None = None,
    schedule: str | Schedule = "linear",
    weight_decay: float | None = None,
    l1: float | None = None,
    frozen: str | Iterable[str] = (),
    centering: bool = True,
    callbacks: Callable[[Fit], object] | Iterable[Callable[[Fit], object]] = (),
    checkpoint: Any = None,
    checkpoint_seconds: float = 30.0,
    progress: bool | None = None,
    backend: Callable[[Training, np.random.Generator], Backend] = CpuBackend,
    seed: Seed = None,
) -> Fit:
    """Raise the mean log-likelihood of `data`, less weight_decay·ΣW²/2 and l1·Σ|W|.

    `data` and `validation` are arrays with a column for each visible unit, mappings by group, data
    frames, or iterables of batches of those. NaN is missing, and a binary unit's value may be a
    probability. `weights` says how many times each row counts. With no `data`, the model's
    evidence is the one row. Parameters that were never set start from the data, and the others
    where they are; those named in `frozen` stay there.

    The rule and the optimizer follow from the graph. The run's length and penalties are chosen by
    the likelihood of held-out rows: `validation`, or else a part of `data` that joins the rest at
    the end. With `epochs` there is one plain run, whose weight decay is 4/rows unless it is given.
    `schedule` scales the rate: "linear" or "cosine" to 0, "constant", or a function of the
    fraction done.

    Each callback is given the `Fit` so far whenever the history grows, and ends the run by
    returning True. `checkpoint` is the path of a file that is written every `checkpoint_seconds`;
    the same call resumes from it. Ctrl-C returns the fit so far, with a warning.

    >>> import energymodels as em
    >>> data = [[1, 1, 0, 0], [0, 0, 1, 1]] * 100
    >>> trained = em.fit(em.rbm(4, 2), data, seed=0).model
    >>> em.log_likelihood(trained, data).value > -1.5  # Independent units get -2.77.
    True
    """
    check_model(model)
    factor_at, callbacks = as_schedule(schedule), _as_callbacks(callbacks)
    rows = Rows.of_evidence(model) if data is None else as_rows("data", data, model)
    # Evidence that the rows stand in for is put back at the end.
    evidence, held = model.evidence, rows.conditions(slice(0, 1))
    model = model.given(None).given({name: x for name, x in evidence.items() if name in held})
    validation = None if validation is None else as_rows("validation", validation, model)
    rule = SparseCD.standing_for(rule) if is_sparse(rows) else rule
    rule = default_rule(model, rows) if rule is None else rule
    if not isinstance(rule, Rule):
        raise TypeError(f"rule is {rule!r}; expected em.PCD(k), em.CD(k) or another em.Rule")
    if isinstance(model, Directed) and not isinstance(rule, DirectedRule):
        raise TypeError(f"{rule!r} trains undirected models; leave the rule out for a directed one")
    if not isinstance(optimizer, SGD | Adam | None):
        raise TypeError(f"optimizer is {optimizer!r}; expected em.Adam(rate) or em.SGD(rate)")
    epochs = None if epochs is None else as_count("epochs", epochs)
    weight_decay = None if weight_decay is None else as_number("weight_decay", weight_decay)
    l1 = None if l1 is None else as_number("l1", l1)
    problem = _problem(model, rows, weights, frozen, rule, batch_size)._replace(backend=backend)

    root, file, saved = int(generator(seed).integers(2**62)), None, None
    if checkpoint is not None:
        settings = {
            "rule": rule, "optimizer": optimizer, "epochs": epochs, "weight_decay": weight_decay,
            "l1": l1, "centering": centering, "seed": seed if seed is None else root,
            "schedule": [factor_at(done / 7) for done in range(7)],
        }  # fmt: skip
        file = Checkpoint(checkpoint, checkpoint_seconds, _identity(problem, validation, settings))
        if saved := file.read():
            root = saved[0]["seed"]
    rng = np.random.default_rng(root)
    choices = {"rate": optimizer, "weight_decay": weight_decay, "l1": l1}
    open_choices = {name for name, value in choices.items() if value is None}
    if weight_decay is not None or l1 is not None or not problem.decays.any():
        open_choices &= {"rate"}
    searches = rule.selects and not epochs and problem.n_observations >= FEWEST_ROWS

    trials, held_out = problem, validation and HeldOut.sample_of(validation, rng)
    if searches and not held_out:
        trials, held_out = hold_out(problem, rng) or (problem, None)
    if weight_decay is None:
        weight_decay = prior_decay(trials, rng) if rule.selects and l1 is None else 0.0
    trials = trials._replace(weight_decay=weight_decay, l1=l1 or 0.0)
    n_updates = (
        epochs * count_batches(problem) if epochs else affordable(trials, rule.seconds(trials))
    )
    trials = rule.prepare(trials._replace(n_updates=n_updates), rng)
    if not centering:
        trials = trials._replace(biases=np.full_like(trials.biases, -1))
    problem = trials._replace(
        rows=problem.rows, weights=problem.weights, batch_size=problem.batch_size
    )
    if solved := rule.solve(problem):
        return Fit(solved.given(evidence), {})

    first = Round(n_updates, weight_decay, l1 or 0.0)
    if searches and held_out:
        rounds = Search(first, trials, open_choices).rounds(problem.n_observations)
    else:
        rounds = one_round(first)
    job = Job(problem, trials, held_out, rule, optimizer, factor_at, epochs, root)
    loop = Loop(job, rounds, callbacks, file)
    if saved:
        loop.restore(*saved)
    result = loop.run(progress)
    if result.interrupted:
        resume = f"; the same call resumes from {str(file.path)!r}" if file else ""
        warnings.warn(f"fit was interrupted, and returns its model so far{resume}", stacklevel=2)
    whole = Fit(result.model.given(None).given(evidence), result.history)
    whole.interrupted = result.interrupted
    return whole


def _as_callbacks(callbacks: Any) -> list[Callable[[Fit], object]]:
    listed = list(callbacks) if isinstance(callbacks, Iterable) else [callbacks]
    if not all(map(callable, listed)):
        raise TypeError(f"callbacks is {callbacks!r}; expected functions that each take a Fit")
    return listed


def _problem(
    model: Model, rows: Rows, weights: Any, frozen: Any, rule: Rule, batch_size: int | None
) -> Problem:
    names = (
        list(frozen) if isinstance(frozen, Iterable) and not isinstance(frozen, str) else [frozen]
    )
    for name in names:
        if name not in model.parameters:
            raise unknown_name("frozen", name, model.parameters)
    if weights is not None:
        weights = as_weights(weights, rows.n_rows)
        if not weights.all():
            rows, weights = Subset(rows, np.flatnonzero(weights)), weights[weights > 0]
    problem = Problem.of(model, rows, frozenset(names))
    if not problem.scales.any():
        raise ValueError("the model has nothing to learn: its parameters are Fixed, frozen or inf")
    size = (
        rule.batch_size(rows.n_rows) if batch_size is None else as_count("batch_size", batch_size)
    )
    return problem._replace(weights=weights, batch_size=min(size, rows.n_rows))


def _identity(
    problem: Problem, validation: Rows | None, settings: dict[str, Any]
) -> dict[str, str]:
    """What a checkpoint must have been written for."""
    model = problem.model
    facts = settings | {
        "model": (model, digest([model.parameter_vector(), *model.encoded_evidence.values()])),
        "data": digest_rows(problem.rows),
        "validation": validation and digest_rows(validation),
        "weights": problem.weights is not None and digest([problem.weights]),
        "frozen": digest([problem.scales]),
        "batch_size": problem.batch_size,
    }
    return {name: repr(fact) for name, fact in facts.items()}
