"""Fill in a file's missing values, and leave everything else in it as it is."""

import argparse

from energymodels.cli import inputs
from energymodels.cli.output import check_output, destination, file_or_none, remark, report
from energymodels.cli.running import add_method, add_scheduler
from energymodels.inference.completion import complete
from energymodels.io.data.formats import format_of, split_member

__all__ = ["add_arguments", "run"]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    inputs.add_model(parser)
    inputs.add_data(parser)
    add(
        "-o",
        "--output",
        type=file_or_none,
        metavar="FILE",
        help="in the data's format (default: standard output)",
    )
    add("--draw", action="store_true", help="fill in a random draw, and not the best guesses")
    add_method(parser, budget=4.0)
    add_scheduler(parser)


def run(options: argparse.Namespace) -> None:
    opened = inputs.open_trained(options.model)
    _check_output(options)
    model, form = opened.model, opened.form
    source = inputs.open_source(options.data, options, form)
    with inputs.citing_rows(source):
        completed = complete(
            model,
            inputs.values_for(source, model, form, new_labels=True, absent_columns=True),
            output="draws" if options.draw else "best",
            method=options.method,
            budget=options.budget,
            seed=options.seed,
            executor=options.executor,
        )
    with destination(options.output) as file:
        n_filled = source.write_completed(
            file, model, completed[0] if options.draw else completed, form
        )
    remark(*source.take_remarks())
    if options.output:
        facts = {"output": options.output, "rows": source.n_rows, "filled": n_filled}
        report(
            options,
            facts,
            f"Filled {n_filled:,} values in {source.n_rows:,} rows, and wrote {options.output}",
        )


def _check_output(options: argparse.Namespace) -> None:
    kind = format_of(options.data)
    if options.output is None:
        if options.json or kind not in ("text", "FASTA"):
            raise ValueError(f"name the {kind} file to write, with -o")
    elif format_of(options.output) != kind:
        raise ValueError(
            f"complete keeps the data's format, {kind}; give {options.output} its suffix"
        )
    # The data may be replaced, since all of it is kept; but not by one array out of several.
    check_output(options.output, [options.model, split_member(options.data)[1] and options.data])
