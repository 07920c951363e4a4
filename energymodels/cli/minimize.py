"""Find a state of low energy: a large cut of a G-set graph, or the mode of a model."""

import argparse
import json
from pathlib import Path
from typing import Any

from energymodels.cli import inputs
from energymodels.cli.output import report
from energymodels.cli.running import add_device, add_method, add_scheduler
from energymodels.inference.minimize import minimize
from energymodels.io.uai import read_evidence, units_in_file_order

__all__ = ["add_arguments", "run"]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    inputs.add_model(parser)
    add("--evidence", type=Path, metavar="FILE", help="observed variables, in the UAI format")
    add("--seconds", type=float, metavar="N", help="search for this long (default: a few)")
    add("--stop-at", type=float, metavar="ENERGY", help="stop here; a cut is minus the energy")
    add_method(parser, budget=None)
    add_scheduler(parser)
    add_device(parser)


def run(options: argparse.Namespace) -> None:
    model, kind, _ = inputs.open_model(options.model)
    state, energy, exact = minimize(
        model,
        given=options.evidence and read_evidence(options.evidence, model),
        method=options.method,
        seconds=options.seconds,
        stop_at=options.stop_at,
        seed=options.seed,
        executor=options.executor,
        device=options.device,
    )
    if energy.ndim:
        raise ValueError(f"{options.evidence} holds {len(energy)} cases; expected one")
    values = [value for x in state.values() for value in x.ravel().tolist()]
    if kind == "uai":
        values = [values[unit] for unit in units_in_file_order(model)]
    result: dict[str, Any] = {"energy": _plain(energy)}
    if kind == "gset":
        result["cut"] = _plain(-energy)
    result |= {"exact": exact, "state": values}
    shown = {key: map(json.dumps, x if key == "state" else [x]) for key, x in result.items()}
    report(options, result, *(" ".join([f"{key}:", *texts]) for key, texts in shown.items()))


def _plain(number: float) -> float:
    return int(number) if number.is_integer() and abs(number) < 2**53 else float(number)
