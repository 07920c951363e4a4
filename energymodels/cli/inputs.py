"""The models and data that commands read, and the options that say how."""

import argparse
import contextlib
import os
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from energymodels.cli.output import aligned, remark
from energymodels.io.contents import suffix_of
from energymodels.io.data.form import Form
from energymodels.io.data.formats import format_of, model_for, open_data
from energymodels.io.data.labels import as_text
from energymodels.io.data.source import Options, Source
from energymodels.io.data.table import Table
from energymodels.io.gset import read_gset
from energymodels.io.model_file import load, read_notes
from energymodels.io.spec import read_spec
from energymodels.io.uai import KINDS, read_uai
from energymodels.io.words import Words
from energymodels.model.model import Model
from energymodels.numerics.checks import listing

__all__ = [
    "Opened",
    "add_column_options",
    "add_data",
    "add_model",
    "add_reading_options",
    "citing_rows",
    "derive",
    "describe_choices",
    "is_saved_model",
    "open_model",
    "open_source",
    "open_trained",
    "values_for",
]

_MOST_LISTED = 40


class Opened(NamedTuple):
    """A model, the kind of file that it came from, and the notes that `fit` left in it."""

    model: Model
    kind: str
    notes: dict[str, Any]

    @property
    def form(self) -> Form:
        return Form.from_notes(self.notes)


def add_model(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "model", metavar="MODEL", help="a saved model, a TOML spec, a UAI network or a G-set graph"
    )


def add_data(parser: argparse.ArgumentParser) -> None:
    formats = "CSV, TSV, Parquet, npy, npz (or FILE.npz:ARRAY), IDX or FASTA"
    parser.add_argument("data", metavar="DATA", help=formats)
    add_reading_options(parser)


def add_reading_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("reading text (default: as the file suggests)").add_argument
    add("--encoding", metavar="NAME", help="such as cp1251 or shift_jis")
    add("--delimiter", metavar="CHARACTER", type=lambda text: re.sub(r"^(tab|\\t)$", "\t", text))
    add("--decimal", choices=".,", metavar="MARK", help="a point or a comma")
    add("--header", action=argparse.BooleanOptionalAction, help="whether columns have names")
    add(
        "--missing",
        action="append",
        metavar="TEXT",
        help="what marks a missing value, in place of NA, ? and the like; may be repeated",
    )


def add_column_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("deriving a model from the data").add_argument
    add("--hidden", type=int, metavar="N", help="the number of hidden bits")
    add(
        "--kind",
        action="append",
        default=[],
        metavar="[COLUMN=]KIND",
        help="binary, spin, categorical, gaussian, input or another kind of unit; may be repeated",
    )
    add("--ignore", action="append", default=[], metavar="COLUMN", help="may be repeated")


def is_saved_model(path: str) -> bool:
    # Looking into a pipe would use up its first bytes.
    if suffix_of(path) == ".em" or format_of(path) != "text" or not os.path.isfile(path):
        return suffix_of(path) == ".em"
    with open(path, "rb") as file:
        return file.read(4) == b"PK\3\4"  # A zip archive, even one that was cut short.


def open_model(path: str) -> Opened:
    if os.path.exists(path) and not os.path.isfile(path):
        raise ValueError(f"{path} is not a regular file, which a model must be")
    if is_saved_model(path):
        return Opened(load(path), "saved", read_notes(path))
    if suffix_of(path) == ".toml":
        return Opened(read_spec(path), "spec", {})
    first = "".join(Words(path).first_line().words[:1]) if format_of(path) == "text" else ""
    if first.upper() in KINDS or suffix_of(path) == ".uai":
        return Opened(read_uai(path), "uai", {})
    if not first.isdigit():
        raise ValueError(
            f"{path} is not a model: expected a file that fit wrote, a .toml spec, a UAI network "
            "or a G-set graph. The model comes before the data"
        )
    return Opened(read_gset(path), "gset", {})


def open_trained(path: str) -> Opened:
    """A model whose terms have values. Unset ones read as 0, which would pass for an answer."""
    opened = open_model(path)
    own = {f"{name}.{role}" for name, group in opened.model.groups.items() for role in group.params}
    if unset := sorted(n for n in opened.model.unset - own if not n.startswith("recognition.")):
        raise ValueError(
            f"{path} has no values for {listing(unset)}; train it with fit --spec, or set them"
        )
    return opened


@contextlib.contextmanager
def citing_rows(source: Source) -> Iterator[None]:
    """The library counts rows from 0, and a file's owner looks for a line."""
    try:
        yield
    except ValueError as error:
        found = re.search(r"^row (\d+) of data\b|(?<=\bat )row (\d+)(?=; expected)", str(error))
        if found and isinstance(source, Table):
            place = f"{source.where(int(found[1] or found[2]))} of {source.name}"
            error.args = (str(error).replace(found[0], place, 1),)
        raise


def open_source(path: str, options: argparse.Namespace, form: Form | None = None) -> Source:
    """Data, in which whatever was missing in training is missing too."""
    missing = options.missing or (form.missing if form else None)
    reading = Options(options.encoding, options.delimiter, options.decimal, options.header, missing)
    return open_data("/dev/stdin" if path == "-" else path, reading)


def values_for(source: Source, model: Model, form: Form, **choices: bool) -> dict[str, Any]:
    source.check_against(model, form)
    values = source.values(model, **choices)
    remark(*source.take_remarks())
    return values


def derive(source: Source, options: argparse.Namespace, unused: list[str]) -> Model:
    """The model that suits the data's columns, less those that are `unused`."""
    kinds = {text.rpartition("=")[0] or None: text.rpartition("=")[2] for text in options.kind}
    return model_for(source, options.hidden, kinds, [*options.ignore, *unused])


def describe_choices(source: Source) -> list[str]:
    """What became of each column; in a wide table, of each set of alike columns."""
    choices = {as_text(name) or "(no name)": text for name, text in source.choices.items()}
    if len(choices) > _MOST_LISTED:
        alike: dict[str, list[str]] = {}
        for name, text in choices.items():
            alike.setdefault(text if "left out" in text else text.partition(":")[0], []).append(
                name
            )
        choices = {
            names[0] + (f" and {len(names) - 1:,} more" if names[1:] else ""): text
            for text, names in alike.items()
        }
    return [f"{source.name}: {source.n_rows:,} rows", *aligned(choices)]
