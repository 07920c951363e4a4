"""`verify` and `verify_draws`: a sampler, or its draws, against the exact distribution."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from energymodels.model.model import Model
from energymodels.model.target import Target
from energymodels.numerics.arrays import Array
from energymodels.numerics.checks import as_count, as_number, listing
from energymodels.numerics.streams import Seed, generator
from energymodels.sampling import Sampler
from energymodels.sampling.custom import Step, Stepper, unit_values
from energymodels.testing.binned import truth_of
from energymodels.testing.report import Check, Report
from energymodels.testing.truth import Truth

if TYPE_CHECKING:
    from energymodels.testing.transitions import MatrixOf
    from energymodels.testing.trial import Trial

__all__ = ["new_trial", "verify", "verify_draws"]

_LEVEL, _N_CHAINS, _N_STEPS = 0.001, 200_000, 200
_MOST_ROWS = 64
_MOST_VALUES = 2**28


def verify(
    sampler: Sampler | Step,
    model: Model,
    *,
    given: Any = None,
    beta: float = 1.0,
    level: float = _LEVEL,
    n_chains: int = _N_CHAINS,
    n_steps: int = _N_STEPS,
    transitions: "MatrixOf | None" = None,
    seed: Seed = None,
) -> Report:
    """Test whether a sampler draws from p(x) ∝ exp(−β·E(x)), on a model small enough to enumerate.

    `sampler` is one such as `em.Gibbs()`, or a function `step(states, rng)` as for `em.Stepper`.

    - Invariance: `n_chains` exact draws must still be exact after ten steps.
    - Mixing: `n_chains` / 200 chains from dispersed starts take `n_steps` steps, then give as many
      draws, which must be right and forget the start. If not, they run 5 and 25 times as long.
    - Transitions, for `em.Gibbs` and `em.Metropolis`, or if `transitions(states)` returns the
      step's matrix P[from, to] for the states that it is given: P's exact properties.

    A correct sampler fails with a probability of at most `level`. One that mixes too slowly to
    judge is "inconclusive", which is not a pass.

    >>> import energymodels as em
    >>> s = em.Spin("s", 4, bias=0.2)
    >>> chain = em.Model(em.Product(s[:-1], s[1:], weight=0.5))
    >>> em.verify(em.Gibbs(), chain, seed=0).passed
    True
    >>> report = em.verify(lambda states, rng: states, chain, seed=0)
    >>> report["invariance"].verdict, report["mixing"].verdict
    ('passed', 'failed')
    """
    trial = new_trial(
        sampler, model, given=given, beta=beta, level=level,
        n_chains=n_chains, n_steps=n_steps, seed=seed,
    )  # fmt: skip
    rows = range(len(trial.truths))
    checks = [check for by_row in trial.run(transitions) for check in _numbered(by_row, rows)]
    name = repr(sampler if isinstance(sampler, Sampler) else Stepper(sampler))
    return Report(f"{name} on {_describe(trial.truths)}", level, tuple(checks))


def verify_draws(
    draws: Mapping[str, Any],
    model: Model,
    *,
    given: Any = None,
    beta: float = 1.0,
    level: float = _LEVEL,
) -> Report:
    """Test whether draws from any source follow p(x) ∝ exp(−β·E(x)).

    `draws` maps every group's name to values of shape (chain, draw, *shape), with any warmup
    removed. Chains must be independent of each other; within one, draws may be correlated.
    `given` has one row, or one for each chain. A group that it clamps whole may be left out.

    >>> import energymodels as em
    >>> coin = em.Model(em.Binary("x", bias=np.log(3)))
    >>> uniforms = np.random.default_rng(0).random((4, 5000))
    >>> [em.verify_draws({"x": uniforms < p}, coin).verdict for p in (0.75, 0.72)]
    ['passed', 'failed']
    """
    # SciPy's special functions would slow the import of the whole library.
    from energymodels.testing.judgement import judge

    target, level = _target(model, given, beta), _as_level(level)
    values = _read_draws(draws, target)
    keys = np.nan_to_num(target.known, nan=np.inf)
    _, firsts, kinds = np.unique(keys, return_index=True, return_inverse=True, axis=0)
    _check_rows(len(firsts))
    rows = np.sort(firsts).tolist()
    truths, kinds = [truth_of(target, row) for row in rows], np.broadcast_to(kinds, len(values))
    checks = [
        judge("draws", truth, values[kinds == kinds[row]], level / len(rows))
        for row, truth in zip(rows, truths, strict=True)
    ]
    subject = f"{values.shape[0]:,} × {values.shape[1]:,} draws of {_describe(truths)}"
    return Report(subject, level, tuple(_numbered(checks, rows)))


def new_trial(
    sampler: Sampler | Step,
    model: Model,
    *,
    given: Any,
    beta: float,
    level: float,
    seed: Seed,
    n_chains: int = _N_CHAINS,
    n_steps: int = _N_STEPS,
) -> "Trial":
    """Check the arguments of `verify`."""
    from energymodels.testing.trial import Trial

    if isinstance(sampler, type) or not (isinstance(sampler, Sampler) or callable(sampler)):
        raise TypeError(
            f"sampler is {sampler!r}; expected a sampler such as em.Gibbs(), or a function "
            "step(states, rng). For draws that you already have, use em.verify_draws"
        )
    target = _target(model, given, beta)
    _check_rows(len(target.known))
    n_chains, n_steps = as_count("n_chains", n_chains, 400), as_count("n_steps", n_steps, 50)
    trial = Trial(
        sampler if isinstance(sampler, Sampler) else Stepper(sampler),
        target, _as_level(level), n_chains, n_steps, generator(seed),
    )  # fmt: skip
    if trial.n_values > _MOST_VALUES:
        raise ValueError(
            f"n_chains={n_chains:,} and n_steps={n_steps:,} would keep {trial.n_values:,} values "
            f"of this model at once; the limit is {_MOST_VALUES:,}. Lower either"
        )
    return trial


def _target(model: Model, given: Any, beta: float) -> Target:
    target = Target.of(model, given, beta)
    if not target.free.any(axis=1).all():
        cause = "given clamps every unit" if model.layout.n_units else "model has no units"
        raise ValueError(f"{cause}, so there is nothing to verify; expected a free unit")
    return target


def _as_level(level: float) -> float:
    return as_number("level", level, positive=True, below=1)


def _check_rows(n_rows: int) -> None:
    if n_rows > _MOST_ROWS:
        raise ValueError(
            f"given has {n_rows:,} rows to test, each with its own distribution; "
            f"the limit is {_MOST_ROWS}"
        )


def _read_draws(draws: Any, target: Target) -> Array:
    model = target.model
    if not hasattr(draws, "keys"):
        raise TypeError(
            f"draws is a {type(draws).__name__}; expected a mapping from the group names "
            f"({listing(model.groups)}) to arrays of shape (chain, draw, *shape)"
        )
    draws = {getattr(key, "name", key): draws[key] for key in list(draws.keys())}
    try:
        shapes = {key: np.shape(values) for key, values in draws.items()}
    except ValueError as error:
        raise ValueError(f"draws must have chains of one length: {error}") from None
    for name, group in model.groups.items():
        shape = shapes.get(name)
        if shape is not None and (len(shape) < 2 or shape[2:] != group.shape or 0 in shape[:2]):
            expected = ", ".join(["chain", "draw", *map(str, group.shape)])
            raise ValueError(
                f"draws[{name!r}] has shape {shape}; expected ({expected}), with at least one "
                "draw. Write one chain as x[None], and independent draws as x[:, None]"
            )
    if len({shape[:2] for shape in shapes.values()}) > 1:
        raise ValueError(
            f"draws has the shapes {shapes}; expected the same chains and draws in all"
        )
    n_rows, n_chains = len(target.known), max((s[0] for s in shapes.values() if s), default=1)
    if n_rows not in (1, n_chains):
        raise ValueError(
            f"given has {n_rows} rows; expected one, or one for each of the {n_chains} chains"
        )
    is_clamped = {name: not target.free[:, u].any() for name, u in model.layout.units.items()}
    clamps = {
        group.name: group.decode(group.values(part))[:, None]
        for group, part in model.layout.by_group(target.known)
        if is_clamped[group.name]
    }
    values = unit_values("draws", clamps | draws, model)
    if values.ndim != 3:
        raise ValueError(f"draws has the shapes {shapes}; expected (chain, draw) for each unit")
    return values


def _numbered(checks: list[Check], rows: Iterable[int]) -> list[Check]:
    if len(checks) == 1:
        return checks
    return [replace(check, row=row) for check, row in zip(checks, rows, strict=True)]


def _describe(truths: list[Truth]) -> str:
    truth = truths[0]
    n_units, n_clamped = len(truth.known), int(np.sum(~np.isnan(truth.known)))
    details = [f"{len(truth.values):,} states"] * bool(truth.finite or truth.binned)
    details += [f"{len(truth.binned)} in bins"] * bool(truth.binned)
    details += [f"{len(truth.real)} Gaussian"] * bool(len(truth.real))
    details += [f"{n_clamped} clamped"] * bool(n_clamped)
    if len(truths) > 1:
        details = [f"clamped in {len(truths)} ways"]
    return f"{n_units} unit{'s' * (n_units > 1)} ({', '.join(details)}) at β = {truth.beta:g}"
