"""Data from a path or an object, and the public functions that read it."""

import os
import re
from collections.abc import Collection, Hashable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from energymodels.io.contents import FormatError, suffix_of
from energymodels.io.data.alignment import Alignment
from energymodels.io.data.architecture import connect
from energymodels.io.data.arrays import Arrays, read_idx, read_npy, read_npz
from energymodels.io.data.column import Column
from energymodels.io.data.parquet import Parquet
from energymodels.io.data.sheet import Sheet
from energymodels.io.data.source import Kinds, Options, Source
from energymodels.io.data.table import Table
from energymodels.model.model import Model, check_model
from energymodels.numerics.checks import as_count, as_unmasked

__all__ = ["format_of", "from_table", "model_for", "open_data", "read_data", "split_member"]

_FORMATS = {
    ".npy": "npy",
    ".npz": "npz",
    **dict.fromkeys([".parquet", ".pq"], "Parquet"),
    **dict.fromkeys([".fasta", ".fa", ".fas", ".faa", ".fna", ".afa", ".a2m"], "FASTA"),
    **dict.fromkeys([".xlsx", ".xlsm", ".xls", ".ods", ".numbers"], "workbook"),
    **dict.fromkeys([".json", ".jsonl", ".pkl", ".zip", ".bz2", ".xz", ".em", ".toml"], "other"),
}


def from_table(
    table: Any,
    *,
    hidden: int | None = None,
    kinds: str | Kinds | None = None,
    ignore: Collection[Hashable] = (),
    **options: Any,
) -> Model:
    """An untrained model with a unit for each useful column, ready for `fit`.

    `table` is a pandas or polars frame, a mapping from names to columns, an array or a path.
    Text and numbers with few values are categorical, 0 and 1 binary, and other numbers Gaussian.
    Identifiers, dates, free text and constants are left out, as is whatever `ignore` names.
    `kinds` maps columns to other kinds of unit, such as "gaussian" or "input". `hidden` is the
    number of hidden units. The `options` are those of `read_data`.

    >>> table = {"id": [7, 8, 9], "mass": [3.1, 4.7, 4.2], "sex": ["f", "m", "m"]}
    >>> list(from_table(table, hidden=0).groups.values())
    [Gaussian('mass', ()), Categorical('sex', (), states=('f', 'm'))]
    """
    return model_for(open_data(table, Options(**options)), hidden, kinds, ignore)


def read_data(source: Any, model: Model, **options: Any) -> dict[str, Any]:
    """A file's rows as a mapping by group, which `fit` and every query take.

    It reads delimited text, Parquet, npy, npz ("file.npz:name" for one array), IDX and FASTA, or a
    table as `from_table` takes it. Columns match units by name. For text, `encoding`, `delimiter`,
    `decimal`, `header` and `missing`, a list of texts, override what is found from the file.

    >>> table = {"Sex": ["F", None], "mass": [3.1, 4.7]}
    >>> from energymodels import Categorical
    >>> read_data(table, Model(Categorical("sex", states=["f", "m"])))["sex"].tolist()
    [['f'], [None]]
    """
    check_model(model)
    return open_data(source, Options(**options)).values(model)


def model_for(
    source: Source, hidden: int | None, kinds: str | Kinds | None, ignore: Collection[Any]
) -> Model:
    hidden = None if hidden is None else as_count("hidden", hidden, 0)
    ignore = [ignore] if isinstance(ignore, str) else ignore
    by_column = {None: kinds} if isinstance(kinds, str) else dict(kinds or {})
    return connect(source.groups(by_column, ignore), source.n_rows, hidden)


def format_of(path: str | os.PathLike[str]) -> str:
    """The format that a file's name stands for. Any other name is delimited text."""
    if re.search(r"idx\d?(-[a-z]+)?(\.gz)?$", Path(path).name.lower()):
        return "IDX"
    return _FORMATS.get(suffix_of(split_member(os.fspath(path))[0]), "text")


def split_member(path: str) -> tuple[str, str | None]:
    """A path such as "data.npz:train" as the file and the name of its array."""
    found = re.fullmatch(r"(.*\.npz):(.+)", path, re.IGNORECASE)
    return (found[1], found[2]) if found else (path, None)


def open_data(source: Any, options: Options) -> Source:
    if isinstance(source, str | os.PathLike):
        return _open_file(os.fspath(source), options)
    if sparse.issparse(source):
        return Arrays("the matrix", {"": source.tocsr()})
    if hasattr(source, "columns") or isinstance(source, Mapping):
        names = list(source if isinstance(source, Mapping) else source.columns)
        if len(set(names)) < len(names):
            repeated = next(name for name in names if names.count(name) > 1)
            raise ValueError(f"the table has more than one column named {repeated!r}; rename one")
        return Table("the table", [Column.from_values(name, source[name]) for name in names])
    return Arrays("the array", {"": np.asarray(as_unmasked(source))})


def _open_file(name: str, options: Options) -> Source:
    match format_of(name):
        case "text":
            return Sheet(name, options)
        case "Parquet":
            return Parquet(name)
        case "FASTA":
            return Alignment(name, options)
        case "npy":
            return Arrays(name, {"": read_npy(name)})
        case "npz":
            return Arrays(name, read_npz(*split_member(name)), ".npz")
        case "IDX":
            return Arrays(name, {"": read_idx(name)}, ".idx")
        case "workbook":
            raise FormatError(f"{name} is a workbook; save its sheet as CSV")
    raise FormatError(f"{name} is not data: expected CSV, TSV, Parquet, npy, npz, IDX or FASTA")
