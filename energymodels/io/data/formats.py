"""Data from a path or an object, by its format."""

import os
import re
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from energymodels.io.contents import FormatError, suffix_of
from energymodels.io.data.architecture import connect
from energymodels.io.data.arrays import Arrays, read_idx, read_npy, read_npz
from energymodels.io.data.column import Column
from energymodels.io.data.source import Kinds, Options, Source
from energymodels.io.data.table import Table
from energymodels.model.model import Model
from energymodels.numerics.checks import as_count, as_unmasked

__all__ = ["format_of", "model_for", "open_data", "split_member"]

_FORMATS = {
    ".npy": "npy",
    ".npz": "npz",
    **dict.fromkeys([".parquet", ".pq"], "Parquet"),
    **dict.fromkeys([".fasta", ".fa", ".fas", ".faa", ".fna", ".afa", ".a2m"], "FASTA"),
    **dict.fromkeys([".xlsx", ".xlsm", ".xls", ".ods", ".numbers"], "workbook"),
    **dict.fromkeys([".json", ".jsonl", ".pkl", ".zip", ".bz2", ".xz", ".em", ".toml"], "other"),
}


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
    """Each reader loads on first use, with its library."""
    match format_of(name):
        case "text":
            from energymodels.io.data.sheet import Sheet

            return Sheet(name, options)
        case "Parquet":
            from energymodels.io.data.parquet import Parquet

            return Parquet(name)
        case "FASTA":
            from energymodels.io.data.alignment import Alignment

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
