"""`fit`: from a user's arguments to the training loop."""

import warnings
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from energymodels.engine.backend import Backend, Training
from energymodels.engine.cpu_backend import CpuBackend
from energymodels.engine.placement import placed, placement, require_cpu
from energymodels.learning.checkpoint import Checkpoint
from energymodels.learning.choice import default_rule
from energymodels.learning.feed import Subset, as_weights
from energymodels.learning.interrupt import Interrupted
from energymodels.learning.loop import Loop
from energymodels.learning.optimizers import SGD, Adam, Schedule, as_schedule
from energymodels.learning.problem import Problem
from energymodels.learning.request import Request
from energymodels.learning.result import Fit
from energymodels.learning.rule import Rule
from energymodels.learning.sparse_cd import SparseCD, is_sparse
from energymodels.learning.spool import as_rows
from energymodels.learning.wake_sleep import DirectedRule
from energymodels.model.data import Rows
from energymodels.model.directed import Directed
from energymodels.model.model import Model, check_model
from energymodels.numerics.checks import as_count, as_number, unknown_name
from energymodels.numerics.streams import Seed, generator

__all__ = ["fit"]


@placed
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
    device: str = "cpu",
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
    the end. With `epochs` there is one plain run, by default with a decay of at most 4/rows.
    `schedule` scales the rate: "linear" or "cosine" to 0, "constant", or a function of the
    fraction done.

    Each callback is given the `Fit` so far whenever the history grows, and ends the run by
    returning True. `checkpoint` is the path of a file that is written every `checkpoint_seconds`;
    the same call resumes from it. Ctrl-C returns the fit so far, with a warning.

    `device="cuda"` runs `PCD` or `CD` on a GPU.

    >>> import energymodels as em
    >>> data = [[1, 1, 0, 0], [0, 0, 1, 1]] * 100
    >>> trained = em.fit(em.rbm(4, 2), data, seed=0).model
    >>> em.log_likelihood(trained, data).value > -1.5  # Independent units get -2.77.
    True
    """
    check_model(model)
    _refuse_other_index(data, weights)
    rows = Rows.of_evidence(model) if data is None else as_rows("data", data, model)
    # Evidence that the rows stand in for is put back at the end.
    evidence, held = model.evidence, rows.conditions(slice(0, 1))
    model = model.given(None).given({name: x for name, x in evidence.items() if name in held})
    if not isinstance(optimizer, SGD | Adam | None):
        raise TypeError(f"optimizer is {optimizer!r}; expected em.Adam(rate) or em.SGD(rate)")
    options = validation, optimizer, epochs, batch_size, weight_decay, l1, checkpoint
    is_plain = all(option is None for option in options) and not (frozen or callbacks)
    rule = _checked_rule(rule, model, rows, optimizer is None, is_plain)
    backend = _placed_backend(backend, rule)
    request = Request(
        problem=_problem(model, rows, weights, frozen, rule, batch_size)._replace(backend=backend),
        validation=None if validation is None else as_rows("validation", validation, model),
        rule=rule,
        optimizer=optimizer,
        schedule=as_schedule(schedule),
        epochs=None if epochs is None else as_count("epochs", epochs),
        weight_decay=None if weight_decay is None else as_number("weight_decay", weight_decay),
        l1=None if l1 is None else as_number("l1", l1),
        centering=centering,
    )
    callbacks, root, file = _as_callbacks(callbacks), int(generator(seed).integers(2**62)), None
    if checkpoint is not None:
        identity = request.identity() | {"seed": repr(None if seed is None else root)}
        file = Checkpoint(checkpoint, checkpoint_seconds, identity)
    found = _train(request, root, callbacks, file, progress)
    if found.interrupted:
        resume = f"; the same call resumes from {str(file.path)!r}" if file else ""
        warnings.warn(f"fit was interrupted, and returns its model so far{resume}", stacklevel=2)
    return Fit.of(found.model.given(None).given(evidence), found.history, found.interrupted)


def _train(
    request: Request,
    seed: int,
    callbacks: list[Callable[[Fit], object]],
    file: Checkpoint | None,
    progress: bool | None,
) -> Fit:
    saved = file.read() if file else None
    try:
        job, rounds = request.planned(saved[0]["seed"] if saved else seed)
    except Interrupted as interruption:
        return Fit.of(interruption.model, {}, interrupted=True)
    if solved := job.rule.solve(job.problem):
        return Fit(solved, {})
    loop = Loop(job, rounds, callbacks, file)
    if saved:
        loop.restore(*saved)
    return loop.run(progress)


def _placed_backend(
    backend: Callable[[Training, np.random.Generator], Backend], rule: Rule
) -> Callable[[Training, np.random.Generator], Backend]:
    if not rule.runs_on_devices:
        require_cpu(f"the rule {rule!r}", "train an undirected model with em.PCD(k) or em.CD(k)")
    if not (device := placement().device):
        return backend
    if backend not in (CpuBackend, device.backend):
        raise ValueError(f"device is {device.name!r}, which has its own backend=; pass only one")
    own: Callable[[Training, np.random.Generator], Backend] = device.backend
    return own


def _checked_rule(rule: Any, model: Model, rows: Rows, sets_rate: bool, is_plain: bool) -> Rule:
    rule = SparseCD.standing_for(rule) if is_sparse(rows) else rule
    rule = default_rule(model, rows, sets_rate, is_plain) if rule is None else rule
    if not isinstance(rule, Rule):
        raise TypeError(f"rule is {rule!r}; expected em.PCD(k), em.CD(k) or another em.Rule")
    if isinstance(model, Directed) and not isinstance(rule, DirectedRule):
        raise TypeError(f"{rule!r} trains undirected models; leave the rule out for a directed one")
    return rule


def _refuse_other_index(data: Any, weights: Any) -> None:
    are_pandas = all(hasattr(each, "reindex") for each in (data, weights))
    if are_pandas and not weights.index.equals(data.index):
        raise ValueError(
            "weights and data have different indexes; pass weights.reindex(data.index) to match "
            "rows by label, or weights.to_numpy() to match them by position"
        )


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
