"""Draw a model, its weights, its samples, its completions or its learning curve."""

import argparse
import re
from typing import TYPE_CHECKING

import numpy as np

from energymodels import plot
from energymodels.cli import inputs, settings
from energymodels.cli.output import check_output, report
from energymodels.inference.completion import complete
from energymodels.io.atomic import replacing
from energymodels.io.contents import suffix_of
from energymodels.io.data.source import visible_groups
from energymodels.numerics.checks import as_count, unknown_name
from energymodels.sampling import sample

if TYPE_CHECKING:
    from matplotlib.axes import Axes

__all__ = ["add_arguments", "run"]

_PICTURES = ["architecture", "factor-graph", "couplings", "filters", "samples", "traces"]
_PICTURES += ["completions", "learning-curve"]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    inputs.add_model(parser)
    add(
        "picture",
        nargs="?",
        choices=_PICTURES,
        default=_PICTURES[0],
        metavar="PICTURE",
        help=f"{', '.join(_PICTURES)} (default: %(default)s)",
    )
    add("-o", "--output", required=True, metavar="FILE", help="a PNG, SVG or PDF")
    add("--group", metavar="NAME", help="the group whose samples, traces or filters are drawn")
    add("--count", type=int, metavar="N", help="how many images")
    add("--shape", type=_shape, metavar="HEIGHTxWIDTH", help="of an image, if rows are flat")
    add("--data", metavar="DATA", help="the rows with gaps, for completions")
    settings.add_target(parser, "gibbs")
    add(
        "--sweeps",
        type=int,
        default=1000,
        metavar="N",
        help="for samples and traces (default: 1000)",
    )
    inputs.add_reading_options(parser)


def run(options: argparse.Namespace) -> None:
    from matplotlib.figure import Figure

    check_output(options.output, [options.model, options.data])
    figure, suffix = Figure(figsize=(8, 7), layout="constrained"), suffix_of(options.output)
    if (kind := suffix[1:] or "png") not in (known := figure.canvas.get_supported_filetypes()):
        raise unknown_name("the picture's format", kind, known)
    _draw(options, inputs.open_model(options.model), figure.subplots())
    with replacing(options.output) as file:
        figure.savefig(file, format=kind, dpi=120, bbox_inches="tight")
    report(
        options, {"output": options.output, "picture": options.picture}, f"Wrote {options.output}"
    )


def _draw(options: argparse.Namespace, opened: inputs.Opened, ax: "Axes") -> "Axes":
    model, shape = opened.model, options.shape
    count = None if options.count is None else as_count("--count", options.count)
    match options.picture:
        case "architecture":
            return plot.architecture(model, ax)
        case "factor-graph":
            return plot.factor_graph(model, ax)
        case "couplings":
            return plot.couplings(model, ax)
        case "filters":
            return plot.filters(model, ax, hidden=options.group, count=count or 100, shape=shape)
        case "learning-curve":
            if not (history := opened.notes.get("history")):
                raise ValueError(
                    f"{options.model} has no learning curve; the fit command saves one"
                )
            return plot.learning_curve({k: np.array(v) for k, v in history.items()}, ax)
        case "completions":
            return _draw_completions(options, opened, count or 10, ax)
    given, sampler = settings.given_of(options, model, opened.form), settings.sampler_of(options)
    run = {"sampler": sampler, "given": given, "beta": options.beta, "seed": options.seed}
    if options.picture == "traces":
        samples = sample(model, options.sweeps, warmup=0, **run)
        return plot.traces(samples, ax, of=options.group or model)
    samples = sample(model, 1, n_chains=count or 64, warmup=options.sweeps, **run)
    return plot.samples(samples, ax, group=options.group, count=count or 64, shape=shape)


def _draw_completions(
    options: argparse.Namespace, opened: inputs.Opened, count: int, ax: "Axes"
) -> "Axes":
    if options.data is None:
        raise ValueError("completions need rows with gaps; name their file with --data")
    model, source = opened.model, inputs.open_source(options.data, options, opened.form)
    values = inputs.values_for(source, model, opened.form, new_labels=True, absent_columns=True)
    rows = {name: x[:count] for name, x in values.items()}
    if (name := options.group or visible_groups(model)[0].name) not in rows:
        raise unknown_name("--group", name, rows)
    damaged, filled = rows[name], complete(model, rows, seed=options.seed)[name]
    shape = options.shape or (
        model.groups[name].shape if len(model.groups[name].shape) == 2 else None
    )
    return plot.completions(damaged, filled, ax, count=count, shape=shape)


def _shape(text: str) -> tuple[int, int]:
    if not (found := re.fullmatch(r"(\d+)\s*[x×,]\s*(\d+)", text)):
        raise argparse.ArgumentTypeError(f"{text!r} is no shape such as 28x28")
    return int(found[1]), int(found[2])
