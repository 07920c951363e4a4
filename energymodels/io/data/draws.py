"""Draws from a model, written in the format that a file's name asks for."""

from collections.abc import Hashable, Mapping
from typing import IO, NamedTuple

import numpy as np

from energymodels.io.contents import PathLike, Text, suffix_of
from energymodels.io.data.arrays import write_npz
from energymodels.io.data.form import Form
from energymodels.io.data.formats import format_of
from energymodels.io.data.labels import as_text, guarded
from energymodels.io.data.matching import column_names
from energymodels.io.data.numerals import Style
from energymodels.io.data.spelling import needs_quotes, quoted, spell
from energymodels.numerics.arrays import Array, slices
from energymodels.units import Group

__all__ = ["check_draws_format", "columns_of", "write_draws"]

# Each group's numbers, as (rows, size).
Draws = Mapping[Group, Array]
_CHUNK = 2**18


class _Column(NamedTuple):
    name: Hashable
    group: Group
    x: Array
    style: Style


def check_draws_format(path: PathLike, groups: list[Group]) -> None:
    """Refuse a format that cannot hold these groups."""
    kind = format_of(path)
    if kind == "npy" and len(groups) > 1:
        raise ValueError(
            f"{path} would hold one array, and there are {len(groups)} groups; use .npz"
        )
    states = groups[0].options().get("states") if groups[0].has_state_labels else None
    are_letters = states and all(isinstance(s, str) and len(s) == 1 and s != ">" for s in states)
    if kind == "FASTA" and (len(groups) > 1 or not are_letters):
        raise ValueError(f"{path} needs one group of units with letters as states; use .csv")
    if kind not in ("text", "Parquet", "npy", "npz", "FASTA"):
        raise ValueError(
            f"{path} cannot be written; use .csv, .tsv, .parquet, .npy, .npz or .fasta"
        )


def write_draws(file: IO[bytes], path: PathLike, draws: Draws, form: Form) -> None:
    kind = format_of(path)
    if kind == "text":
        _write_text(file, _in_order(draws, form), form, suffix_of(path))
    elif kind == "Parquet":
        import pyarrow
        from pyarrow import parquet

        parquet.write_table(pyarrow.table(columns_of(draws, form)), file)
    else:
        arrays = {g.name: _plain(g.decode(x)).reshape(-1, *g.shape) for g, x in draws.items()}
        first = next(iter(arrays.values()))
        if kind == "npz":
            write_npz(file, arrays)
        elif kind == "npy":
            np.save(file, first, allow_pickle=False)
        else:
            for number, letters in enumerate(first, 1):
                file.write(f">draw_{number}\n{''.join(letters.flat)}\n".encode())


def columns_of(draws: Draws, form: Form) -> dict[str, Array]:
    """Values by column, rounded as the training data were."""
    return {
        as_text(name): _plain(group.decode(x if group.n_states else style.rounded(x)))
        for name, group, x, style in _in_order(draws, form)
    }


def _plain(values: Array) -> Array:
    return np.vectorize(as_text, [str])(values) if values.dtype == object else values


def _in_order(draws: Draws, form: Form) -> list[_Column]:
    columns = [
        _Column(name, group, x[:, unit], form.styles.get(name, Style()))
        for group, x in draws.items()
        for unit, name in enumerate(column_names(group))
    ]
    if len({as_text(column.name) for column in columns}) < len(columns):
        columns = [c._replace(name=f"{c.group.name}.{as_text(c.name)}") for c in columns]
    ranks = {name: rank for rank, name in enumerate(form.styles)}
    return sorted(columns, key=lambda column: ranks.get(column.name, len(ranks)))


def _write_text(file: IO[bytes], columns: list[_Column], form: Form, suffix: str) -> None:
    delimiter = form.delimiter
    if suffix == ".tsv" or (suffix == ".csv" and delimiter not in ",;"):
        delimiter = "\t" if suffix == ".tsv" else ","
    names = delimiter.join(quoted(guarded(as_text(c.name)), delimiter) for c in columns) + "\n"
    file.write(Text(b"" if form.n_unnamed else names.encode(), is_marked=form.marked).encoded())
    for rows in slices(len(columns[0].x), _CHUNK // len(columns)):
        cells = []
        for _, group, x, style in columns:
            texts = spell(group, x[rows], style)
            if needs_quotes("".join(texts), delimiter):
                safe = {text: quoted(text, delimiter) for text in set(texts)}
                texts = [safe[text] for text in texts]
            cells.append(texts)
        file.write("\n".join([*map(delimiter.join, zip(*cells, strict=True)), ""]).encode())
