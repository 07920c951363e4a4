"""Find a state of low energy: a large cut of a G-set graph, or the mode of a model."""

import argparse
import json
from pathlib import Path
from typing import Any

from energymodels.inference.minimize import minimize
from energymodels.io.gset import read_gset
from energymodels.io.model_file import load
from energymodels.io.uai import read_evidence, read_uai, units_in_file_order
from energymodels.io.words import Words

__all__ = ["add_arguments", "run"]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", type=Path, help="a G-set edge list, a UAI network or a saved model")
    add("--evidence", type=Path, metavar="FILE", help="observed variables, in the UAI format")
    add("--seconds", type=float, metavar="N", help="search for this long (default: a few)")
    add("--stop-at", type=float, metavar="ENERGY", help="stop here; a cut is minus the energy")
    add("--method", choices=["auto", "exact", "mcmc"], default="auto")
    add("--seed", type=int, default=0, help="(default: %(default)s)")
    add("--json", action="store_true", help="print one JSON object")


def run(options: argparse.Namespace) -> None:
    kind = _kind_of(options.file)
    model = {"saved": load, "uai": read_uai, "gset": read_gset}[kind](options.file)
    state, energy, exact = minimize(
        model,
        given=options.evidence and read_evidence(options.evidence, model),
        method=options.method,
        seconds=options.seconds,
        stop_at=options.stop_at,
        seed=options.seed,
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
    if options.json:
        print(json.dumps(result))
    else:
        for key, value in result.items():
            print(f"{key}:", *map(json.dumps, value if key == "state" else [value]))


def _kind_of(path: Path) -> str:
    with path.open("rb") as file:
        if file.read(2) == b"PK":  # A zip archive, even one that was cut short.
            return "saved"
    return "uai" if "".join(Words(path).words[:1]).upper() in ("MARKOV", "BAYES") else "gset"


def _plain(number: float) -> float:
    return int(number) if number.is_integer() and abs(number) < 2**53 else float(number)
