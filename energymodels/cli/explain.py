"""Say what a model is and how it will be run, or which model a data file would get."""

import argparse

from energymodels.cli import inputs
from energymodels.cli.output import check_output, remark, report
from energymodels.io.contents import suffix_of
from energymodels.io.spec import write_spec

__all__ = ["add_arguments", "run"]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", metavar="FILE", help="a model (.em, .toml or .uai), or else data")
    add("-o", "--output", metavar="SPEC", help="write the model as a TOML spec")
    add("--values", action="store_true", help="put the learned values in the spec too")
    inputs.add_column_options(parser)
    inputs.add_reading_options(parser)


def run(options: argparse.Namespace) -> None:
    check_output(options.output, [options.file])
    facts: dict[str, object] = {}
    lines: list[str] = []
    if suffix_of(options.file) in (".em", ".toml", ".uai") or inputs.is_saved_model(options.file):
        model = inputs.open_model(options.file).model
    else:
        source = inputs.open_source(options.file, options)
        model = inputs.derive(source, options, [])
        remark(*source.take_remarks())
        facts, lines = (
            {"rows": source.n_rows, "columns": source.choices},
            inputs.describe_choices(source),
        )
    explanation = model.explain()
    if options.output:
        write_spec(model, options.output, values=options.values)
    groups = {
        name: {"kind": group.kind, "shape": group.shape, "hidden": group.hidden} | group.options()
        for name, group in model.groups.items()
    }
    summary = {
        "family": model.family,
        "groups": groups,
        "parameters": {name: value.shape for name, value in model.parameters.items()},
        "explanation": explanation,
    }
    lines += [explanation, f"Wrote {options.output}"] if options.output else [explanation]
    report(options, facts | summary, *lines)
