"""Answer a task of the UAI inference competition, in its format."""

import argparse
import json
import math
from pathlib import Path
from typing import Any

import numpy as np

from energymodels.cli.output import report
from energymodels.cli.running import add_method, add_scheduler
from energymodels.exact.factors import state_numbers
from energymodels.inference import Estimate, log_partition, marginals
from energymodels.inference.minimize import minimize
from energymodels.io.contents import suffix_of
from energymodels.io.uai import read_evidence, read_uai, units_in_file_order
from energymodels.model.model import Model
from energymodels.model.target import read_features
from energymodels.sampling.budget import BUDGET, ConvergenceError

__all__ = ["add_arguments", "run"]

# The standard errors to aim for: of log Z in nats, which is 0.011 in log₁₀ Z, and of probabilities.
_LOG_Z_TOLERANCE, _MARGINAL_TOLERANCE = 0.025, 0.004


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", type=Path, metavar="NETWORK", help="a MARKOV or BAYES network in the UAI format")
    add("--evidence", type=Path, metavar="FILE", help="observed variables and their states")
    add(
        "--task",
        type=str.upper,
        choices=_TASKS,
        required=True,
        help="log10 Z given the evidence, marginals, or the most probable state",
    )
    add_method(parser, BUDGET)
    add_scheduler(parser)


def run(options: argparse.Namespace) -> None:
    if suffix_of(options.model) in (".em", ".toml"):
        raise ValueError(f"{options.model} is not a UAI network; em.write_uai makes one of a model")
    model = read_uai(options.model)
    given = read_evidence(options.evidence, model) if options.evidence else {}
    lines = _TASKS[options.task](
        model,
        options.budget,
        given=given,
        method=options.method,
        seed=options.seed,
        executor=options.executor,
    )
    # As in the evidence file, several cases are counted first.
    count = [str(len(lines))] * (len(lines) > 1)
    cases = [list(map(json.loads, line.replace("-inf", "-Infinity").split())) for line in lines]
    report(options, {"task": options.task, "cases": cases}, options.task, *count, *lines)


def _precise(estimate: Estimate, tolerance: float) -> Any:
    """The format has no place for an error bar, so a rough estimate is refused."""
    if (error := np.max(estimate.stderr, initial=0)) > 1.5 * tolerance:
        raise ConvergenceError(
            f"{estimate.method} reached a standard error of {error:.2g}, and {tolerance:g} is "
            "needed; raise --budget"
        )
    return estimate.value


def _log10_z(model: Model, budget: float, **query: Any) -> list[str]:
    log_z = log_partition(model, tolerance=_LOG_Z_TOLERANCE, budget=budget, **query)
    values = np.ravel(_precise(log_z, _LOG_Z_TOLERANCE))
    return [f"{round(value / math.log(10), 6) + 0.0:.6f}" for value in values]


def _marginals(model: Model, budget: float, **query: Any) -> list[str]:
    # Each unit's probabilities, as (case, state).
    by_unit = []
    for name, estimate in marginals(
        model, tolerance=_MARGINAL_TOLERANCE, budget=budget, **query
    ).items():
        group, p = model.groups[name], np.clip(_precise(estimate, _MARGINAL_TOLERANCE), 0, 1) + 0.0
        p = p if group.state_shape else np.stack([1 - p, p], axis=-1)
        by_unit += list(p.reshape(-1, group.size, group.n_states).swapaxes(0, 1))
    lines = []
    for case in range(len(by_unit[0]) if by_unit else 1):
        rows = (by_unit[unit][case] for unit in units_in_file_order(model))
        words = (f"{len(row)} " + " ".join(f"{p:.6g}" for p in row) for row in rows)
        lines.append(" ".join([str(len(by_unit)), *words]))
    return lines


def _most_probable(model: Model, budget: float, **query: Any) -> list[str]:
    features, _ = read_features("state", minimize(model, **query).state, model)
    states = state_numbers(model.layout, features)[:, units_in_file_order(model)]
    return [" ".join(map(str, [len(row), *row])) for row in states]


_TASKS = {"PR": _log10_z, "MAR": _marginals, "MPE": _most_probable}
