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
from energymodels.learning.loop import Job, Loop
from energymodels.learning.optimizers import SGD, Adam, Schedule, as_schedule
from energymodels.learning.problem import Problem
from energymodels.learning.result import Fit
from energymodels.learning.rule import Rule
from energymodels.learning.selection import HeldOut, one_round
from energymodels.model.data import Rows
from energymodels.model.model import Model, check_model
from energymodels.numerics.checks import as_count, as_number, unknown_name
from energymodels.numerics.streams import Seed, generator

__all__ = ["fit"]

_MOST_SCORED = 2000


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
    declared, factor_at, callbacks = model, as_schedule(schedule), _as_callbacks(callbacks)
    if data is None:
        rows, model = Rows.of_evidence(model), model.given(None)
    else:
        rows = _as_rows("data", data, model)
    held_out = None if validation is None else HeldOut(_as_rows("validation", validation, model))
    rule = default_rule(model, rows) if rule is None else rule
    if not isinstance(rule, Rule):
        raise TypeError(f"rule is {rule!r}; expected em.PCD(k), em.CD(k) or another em.Rule")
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
        file = Checkpoint(checkpoint, checkpoint_seconds, _identity(problem, held_out, settings))
        if saved := file.read():
            root = saved[0]["seed"]
    rng = np.random.default_rng(root)

    if weight_decay is None:
        weight_decay = 4 / problem.n_observations if rule.selects and l1 is None else 0.0
    problem = rule.prepare(problem._replace(weight_decay=weight_decay, l1=l1 or 0.0), rng)
    if not centering:
        problem = problem._replace(biases=np.full_like(problem.biases, -1))
    if solved := rule.solve(problem):
        return Fit(solved, {})
    n_batches = count_batches(problem)
    n_updates = epochs * n_batches if epochs else min(max(200 * n_batches, 1000), 15_000)
    rounds = one_round(n_updates, weight_decay, l1 or 0.0)
    held_out = held_out and held_out.at_most(_MOST_SCORED, rng)
    job = Job(problem, problem, held_out, rule, optimizer, factor_at, epochs, root)
    loop = Loop(job, rounds, callbacks, file)
    if saved:
        loop.restore(*saved)
    result = loop.run(progress)
    if result.interrupted:
        resume = f"; the same call resumes from {str(file.path)!r}" if file else ""
        warnings.warn(f"fit was interrupted, and returns its model so far{resume}", stacklevel=2)
    if data is None:
        interrupted = result.interrupted
        result = Fit(result.model.given(declared.evidence), result.history)
        result.interrupted = interrupted
    return result


def _as_rows(argument: str, data: Any, model: Model) -> Rows:
    return data if isinstance(data, Rows) else Rows(argument, data, model)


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
    problem: Problem, held_out: HeldOut | None, settings: dict[str, Any]
) -> dict[str, str]:
    """What a checkpoint must have been written for."""
    model = problem.model
    facts = settings | {
        "model": (model, digest([model.parameter_vector(), *model.encoded_evidence.values()])),
        "data": digest_rows(problem.rows),
        "validation": held_out and digest_rows(held_out.rows),
        "weights": problem.weights is not None and digest([problem.weights]),
        "frozen": digest([problem.scales]),
        "batch_size": problem.batch_size,
    }
    return {name: repr(fact) for name, fact in facts.items()}
