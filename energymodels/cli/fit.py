"""Train a model on a data file. With no spec, its units follow from the columns."""

import argparse
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from energymodels.cli import inputs
from energymodels.cli.output import Exit, check_output, remark, report, say
from energymodels.cli.running import add_device
from energymodels.cli.settings import build, public_classes
from energymodels.io.contents import suffix_of
from energymodels.io.data.source import Source
from energymodels.io.model_file import save
from energymodels.learning import SGD, Adam, Fit, fit
from energymodels.learning.rule import Rule
from energymodels.model.model import Model
from energymodels.units import Gaussian

__all__ = ["add_arguments", "run"]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    inputs.add_data(parser)
    add(
        "-o", "--output", required=True, metavar="MODEL", help="the file to write, such as model.em"
    )
    add("--model", "--spec", metavar="FILE", help="a TOML spec, or a model to train further")
    inputs.add_column_options(parser)
    add = parser.add_argument_group("training (default: from the graph and the data)").add_argument
    add("--validation", metavar="DATA", help="rows on which to choose the length and penalties")
    add("--weights", metavar="COLUMN", help="how many times each row counts")
    add("--rule", metavar="NAME[:KEY=VALUE,…]", help="such as cd:10 or pcd:k=4,n_chains=64")
    add("--optimizer", metavar="NAME[:KEY=VALUE,…]", help="such as adam:0.01 or sgd:0.05")
    add("--epochs", type=int, metavar="N", help="make one plain run of this length")
    add("--batch-size", type=int, metavar="N")
    add("--schedule", default="linear", choices=["linear", "cosine", "constant"])
    add("--weight-decay", type=float, metavar="X")
    add("--l1", type=float, metavar="X")
    add("--frozen", action="append", default=[], metavar="PARAMETER", help="may be repeated")
    add("--no-centering", action="store_false", dest="centering")
    add("--checkpoint", metavar="FILE", help="kept up to date; the same command resumes from it")
    add("--checkpoint-seconds", type=float, default=30.0, metavar="N", help="(default: 30)")
    add_device(parser)


def run(options: argparse.Namespace) -> Exit:
    settings = _settings(options)
    spec = options.model if options.model and suffix_of(options.model) == ".toml" else None
    check_output(options.output, [options.data, options.validation, spec])
    check_output(options.checkpoint, [options.data, options.validation, options.model])
    if options.checkpoint and Path(options.checkpoint).resolve() == Path(options.output).resolve():
        raise ValueError("--checkpoint and --output name one file; give each its own")
    source, model = _open(options)
    form = source.form(model)
    data, validation = inputs.values_for(source, model, form), None
    if options.validation:
        held_out = inputs.open_source(options.validation, options, form)
        validation = inputs.values_for(held_out, model, form, new_labels=True)
    if options.weights:
        weights = Model(Gaussian("weights", 1, labels=[options.weights]))
        settings["weights"] = source.values(weights)["weights"][:, 0]
    hidden = sum(group.size for group in model.groups.values() if group.hidden)
    say(options, f"Training a model of the {model.family} family; hidden units: {hidden:,}")

    with warnings.catch_warnings(), inputs.citing_rows(source):
        warnings.filterwarnings("ignore", "fit was interrupted")
        result = fit(model, data, validation=validation, **settings)
    notes = form.to_notes() | {"history": {k: v.tolist() for k, v in result.history.items()}}
    # A half-trained model must not pass for the finished one, nor replace an earlier one.
    path = Path(options.output)
    path = path.with_suffix(f".partial{path.suffix}") if result.interrupted else path
    save(result.model, path, notes)
    if result.interrupted:
        resume = "; the same command resumes from the checkpoint" * bool(options.checkpoint)
        remark(f"interrupted, so the model so far is in {path}{resume}")
        return Exit.INTERRUPTED
    facts = {"output": str(path), "rows": source.n_rows, "columns": source.choices}
    facts |= {"family": model.family, "history": result.history}
    report(options, facts, *_describe_run(result), f"Wrote {path}")
    return Exit.DONE


def _settings(options: argparse.Namespace) -> dict[str, Any]:
    names = ["epochs", "batch_size", "schedule", "weight_decay", "l1", "frozen", "centering"]
    names += ["checkpoint", "checkpoint_seconds", "device", "seed"]
    return {name: getattr(options, name) for name in names} | {
        "rule": build("--rule", options.rule, public_classes(Rule)),
        "optimizer": build("--optimizer", options.optimizer, public_classes(SGD, Adam)),
    }


def _open(options: argparse.Namespace) -> tuple[Source, Model]:
    if options.model is None:
        source = inputs.open_source(options.data, options)
        model = inputs.derive(source, options, [options.weights] if options.weights else [])
        say(options, *inputs.describe_choices(source))
        return source, model
    if options.kind or options.ignore or options.hidden is not None:
        raise ValueError(
            "--hidden, --kind and --ignore derive a model; with --model, edit the spec"
        )
    opened = inputs.open_model(options.model)
    source = inputs.open_source(options.data, options, opened.form)
    source.check_against(opened.model, opened.form)
    return source, opened.model


def _describe_run(result: Fit) -> list[str]:
    history, lines = result.history, []
    if len(history.get("seconds", ())):
        lines.append(f"Trained for {history['seconds'][-1]:.1f} seconds")
    for name, scores in history.items():
        is_score = name.startswith("validation_") and not name.endswith("cross_entropy")
        if is_score and not np.isnan(scores).all():
            title = name.removeprefix("validation_").replace("_", "-")
            lines.append(f"Best held-out {title}: {np.nanmax(scores):.4g} nats per row")
    return lines
