"""Give the log-likelihood of a data file's rows."""

import argparse

from energymodels.cli import inputs
from energymodels.cli.output import report
from energymodels.cli.placement import add_scheduler
from energymodels.inference import log_likelihood
from energymodels.sampling.budget import BUDGET

__all__ = ["add_arguments", "run"]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    inputs.add_model(parser)
    inputs.add_data(parser)
    add("--per-row", action="store_true", help="print a line for each row, and not their mean")
    add("--method", choices=["auto", "exact", "mcmc"], default="auto")
    add("--tolerance", type=float, default=0.05, metavar="NATS", help="(default: %(default)g)")
    add(
        "--budget",
        type=float,
        default=BUDGET,
        metavar="SECONDS",
        help="of one core (default: %(default)g)",
    )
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
        report(options, facts, *(f"{value:.6g}" for value in score.value))
    else:
        report(options, facts, f"Log-likelihood of {source.n_rows:,} rows: {score}")
