"""Give the log-likelihood of a data file's rows."""

import argparse

import numpy as np

from energymodels.cli import inputs
from energymodels.cli.output import report
from energymodels.cli.running import add_method, add_scheduler
from energymodels.inference import log_likelihood
from energymodels.sampling.budget import BUDGET

__all__ = ["add_arguments", "run"]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    inputs.add_model(parser)
    inputs.add_data(parser)
    add("--per-row", action="store_true", help="print a line for each row, and not their mean")
    add("--tolerance", type=float, default=0.05, metavar="NATS", help="(default: %(default)g)")
    add_method(parser, BUDGET)
    add_scheduler(parser)


def run(options: argparse.Namespace) -> None:
    opened = inputs.open_trained(options.model)
    source = inputs.open_source(options.data, options, opened.form)
    score = log_likelihood(
        opened.model,
        inputs.values_for(source, opened.model, opened.form),
        per_row=options.per_row,
        method=options.method,
        tolerance=options.tolerance,
        budget=options.budget,
        seed=options.seed,
        executor=options.executor,
    )
    facts = {"log_likelihood": score.value, "stderr": score.stderr, "unit": score.unit}
    facts |= {"kind": score.kind, "method": score.method, "rows": source.n_rows}
    if options.per_row:
        report(options, facts, *map("{:.6g}".format, np.ravel(score.value).tolist()))
    else:
        report(options, facts, f"Log-likelihood of {source.n_rows:,} rows: {score}")
