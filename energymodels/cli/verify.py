"""Test a sampler, or a file of draws, against a small model's exact distribution."""

import argparse
from typing import Any

from energymodels.cli import inputs, settings
from energymodels.cli.output import Exit, report
from energymodels.io.data.arrays import read_npz
from energymodels.io.data.formats import format_of
from energymodels.model.model import Model
from energymodels.testing import verify, verify_draws

__all__ = ["add_arguments", "run"]

_EXITS = {"passed": Exit.DONE, "failed": Exit.FAILED, "inconclusive": Exit.INCONCLUSIVE}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    inputs.add_model(parser)
    settings.add_target(parser, "gibbs")
    add(
        "--draws",
        metavar="FILE",
        help="test these, and no sampler: a data file with one chain's draws of all units as its "
        "rows, or an npz with an array of (chain, draw, *shape) for each group",
    )
    add("--level", type=float, default=0.001, help="the chance of a false alarm (default: 0.001)")
    inputs.add_reading_options(parser)


def run(options: argparse.Namespace) -> Exit:
    opened = inputs.open_model(options.model)
    model = opened.model
    test = {
        "given": settings.given_of(options, model, opened.form),
        "beta": options.beta,
        "level": options.level,
    }
    if options.draws:
        found = verify_draws(_read_draws(options, model), model, **test)
    else:
        found = verify(settings.sampler_of(options), model, seed=options.seed, **test)
    checks = [{"name": c.title, "verdict": c.verdict, "reason": c.reason} for c in found.checks]
    facts = {"subject": found.subject, "verdict": found.verdict, "checks": checks}
    report(options, facts, repr(found))
    return _EXITS[found.verdict]


def _read_draws(options: argparse.Namespace, model: Model) -> dict[str, Any]:
    groups = model.groups.values()
    if format_of(options.draws) == "npz":
        arrays = read_npz(options.draws, None)
        if all(g.name in arrays and arrays[g.name].ndim == len(g.shape) + 2 for g in groups):
            return arrays
    # Draws have values for the hidden units too.
    visible = Model(*(type(g)(g.name, g.shape, labels=g.labels, **g.options()) for g in groups))
    rows = inputs.open_source(options.draws, options).values(visible)
    return {g.name: rows[g.name].reshape(1, -1, *g.shape) for g in groups}
