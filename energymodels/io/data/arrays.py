"""Arrays with a row for each example: npy, npz and IDX files, through NumPy and SciPy."""

import io
import math
import zipfile
from collections.abc import Collection, Hashable, Mapping
from typing import IO, Any

import numpy as np
from scipy import sparse

from energymodels.io.contents import FormatError, PathLike, read_bytes
from energymodels.io.data.form import Form
from energymodels.io.data.kinds import MOST_STATES, options_for
from energymodels.io.data.source import Kinds, Source, visible_groups
from energymodels.model.data import Rows
from energymodels.model.model import Model
from energymodels.model.states import decoded
from energymodels.numerics.arrays import Array, slices
from energymodels.numerics.checks import listing, unknown_name
from energymodels.registry import UNITS
from energymodels.units import Group

__all__ = ["Arrays", "read_idx", "read_npy", "read_npz", "write_npz"]

_MOST_BYTES = 2**34
_IDX_TYPES = {8: "u1", 9: "i1", 11: ">i2", 12: ">i4", 13: ">f4", 14: ">f8"}


class Arrays(Source):
    """One array for all visible units, or arrays named after groups."""

    def __init__(self, name: str, arrays: Mapping[str, Any], suffix: str = ".npy") -> None:
        super().__init__(name)
        self._arrays, self._suffix = arrays, suffix
        for array in arrays.values():
            if not array.ndim or not array.shape[0] or array.dtype.kind not in "biufU":
                raise self.error(
                    f"an array has shape {array.shape} and type {array.dtype}; expected numbers or "
                    "labels, with a row for each example"
                )
        if len({array.shape[0] for array in arrays.values()}) != 1:
            raise self._several()
        self.n_rows = next(iter(arrays.values())).shape[0]

    def groups(self, kinds: Kinds, ignore: Collection[Hashable]) -> list[Group]:
        names = list(self._arrays) if len(self._arrays) > 1 else ["v"]
        for name in [*(kinds.keys() - {None}), *ignore]:
            if name not in names:
                raise self.error(str(unknown_name("the choice of arrays", name, names)))
        groups = []
        for name, array in zip(names, self._arrays.values(), strict=True):
            if name not in ignore:
                groups.append(_group_for(name, array, kinds.get(name, kinds.get(None))))
                self.choices[name] = f"{groups[-1].kind}, of shape {array.shape[1:]}"
        return groups

    def values(
        self, model: Model, *, new_labels: bool = False, absent_columns: bool = False
    ) -> dict[str, Any]:
        groups, (first, *others) = visible_groups(model), self._arrays.values()
        arrays = {g.name: self._arrays[g.name] for g in groups if g.name in self._arrays}
        if others and not arrays:
            raise self._several()
        if not arrays and len(groups) == 1:
            arrays = {groups[0].name: first}
        elif not arrays:
            rows = Rows(self.name, first, model)
            taken = rows.take(slice(None))
            return {group.name: decoded(group, taken[group.name]) for group in rows.supplied}
        for name, array in arrays.items():
            if model.groups[name].kind == "binary" and _is_grey(array):
                self.remarks.append("grey levels are divided by 255, and read as probabilities")
                arrays[name] = array / np.float32(255)
        if not absent_columns:
            Rows(self.name, arrays, model)
        return arrays

    def write_completed(
        self, file: IO[bytes], model: Model, completed: Mapping[str, Array], form: Form
    ) -> int:
        if self._suffix not in (".npy", ".npz") or any(map(sparse.issparse, self._arrays.values())):
            raise self.error("this format has no gaps to fill; save a dense array with NaN in them")
        arrays, n_gaps = dict(self._arrays), 0
        if not (arrays.keys() & completed.keys()):
            parts = [x.reshape(self.n_rows, -1) for x in completed.values()]
            completed = dict.fromkeys(arrays, np.concatenate(parts, axis=1))
        for name, new in completed.items():
            if name not in arrays:
                arrays[name], n_gaps = np.array(new.tolist()), n_gaps + new.size
            elif (old := arrays[name]).dtype.kind == "f":
                arrays[name] = np.where(np.isnan(old), new.reshape(old.shape), old).astype(
                    old.dtype
                )
                n_gaps += int(np.isnan(old).sum())
        if self._suffix == ".npz":
            write_npz(file, arrays)
        else:
            np.save(file, arrays[""], allow_pickle=False)
        return n_gaps

    def _several(self) -> FormatError:
        return self.error(
            f"it holds the arrays {listing(self._arrays)}; choose one, as in "
            f"{self.name}:{next(iter(self._arrays), 'train')}"
        )


def read_npy(path: PathLike) -> Any:
    try:
        return np.lib.format.open_memmap(path, mode="r")
    except (ValueError, SyntaxError, OverflowError, TypeError) as error:
        raise FormatError(f"{path} is damaged, or is not an npy file of numbers: {error}") from None


def read_npz(path: PathLike, key: str | None) -> dict[str, Any]:
    with open(path, "rb") as file:
        try:
            with np.lib.npyio.NpzFile(file) as archive:
                _check_sizes(archive.zip)
                if {"format", "shape", "data"} <= archive.keys():
                    matrix = sparse.load_npz(path)
                    getattr(matrix, "check_format", bool)(True)
                    return {"": matrix.tocsr()}
                if key is None or key in archive:
                    return {name: archive[name] for name in ([key] if key else archive)}
                known = list(archive)
        except MemoryError:
            raise
        # A damaged file can fail anywhere in zipfile, NumPy or SciPy.
        except Exception as error:
            raise FormatError(f"{path} is damaged, or is not an npz file: {error}") from None
    raise unknown_name(str(path), key, known)


def write_npz(file: IO[bytes], arrays: Mapping[str, Array]) -> None:
    """As `np.savez`, which would take a group named "file" for its own argument."""
    with zipfile.ZipFile(file, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)


def read_idx(path: PathLike) -> Array:
    """MNIST's format: two zero bytes, a type, the number of axes, their sizes, and the values."""
    raw = read_bytes(path)
    try:
        if raw[:2] != b"\0\0":
            raise ValueError("it does not start with two zero bytes")
        shape = np.frombuffer(raw, ">u4", count=raw[3], offset=4).tolist()
        return np.frombuffer(raw, _IDX_TYPES[raw[2]], offset=4 + 4 * len(shape)).reshape(shape)
    except (ValueError, LookupError) as error:
        raise FormatError(f"{path} is damaged, or is not an IDX file: {error}") from None


def _check_sizes(archive: Any) -> None:
    """NumPy allocates whatever a member's header claims."""
    if (n_bytes := sum(member.file_size for member in archive.infolist())) > _MOST_BYTES:
        raise ValueError(f"it unpacks to {n_bytes:,} bytes; the limit is {_MOST_BYTES:,}")
    for member in archive.infolist():
        with archive.open(member) as stream:
            head = io.BytesIO(stream.read(2**14))
        is_first = np.lib.format.read_magic(head) == (1, 0)
        read = (
            np.lib.format.read_array_header_1_0 if is_first else np.lib.format.read_array_header_2_0
        )
        shape, _, dtype = read(head)
        if not dtype.hasobject and math.prod(shape) * dtype.itemsize > member.file_size:
            raise ValueError(f"{member.filename} claims the shape {shape}, and is too short for it")


def _is_grey(array: Any) -> bool:
    return array.dtype == np.uint8 and bool(array.max() > (1 if array.ndim > 2 else 127))


def _group_for(name: str, array: Any, kind: str | None) -> Group:
    values = np.append(array.data, 0) if sparse.issparse(array) else array
    levels = _levels(values)
    if kind is None:
        is_image = array.ndim > 2 and array.dtype.kind == "f" and 0 <= levels[0] <= levels[-1] <= 1
        kind = "categorical" if array.dtype.kind == "U" else "gaussian"
        if is_image or _is_grey(array) or set(levels.tolist()) <= {0, 1}:
            kind = "binary"
        elif levels.tolist() == [-1, 1]:
            kind = "spin"

    def states() -> Any:
        if len(levels) > MOST_STATES:
            raise ValueError(f"{name!r} has over {MOST_STATES} values, too many for categories")
        are_positions = levels.tolist() == list(range(len(levels)))
        return len(levels) if are_positions else levels.tolist()

    group: Group = UNITS[kind](name, array.shape[1:], **options_for(kind, states, levels))
    return group


def _levels(values: Array) -> Array:
    """The distinct values in order; if there are many, only the lowest and the highest."""
    levels = values[:0].ravel()
    for rows in slices(len(values), 2**20 // max(math.prod(values.shape[1:]), 1)):
        part = values[rows].ravel()
        is_bytes = part.dtype.char in "B?"
        found = np.flatnonzero(np.bincount(part)) if is_bytes else np.unique(part[part == part])
        levels = np.union1d(levels, found)
        if len(levels) > 2 * MOST_STATES:
            levels = np.concatenate([levels[:MOST_STATES], levels[-MOST_STATES:]])
    return levels if len(levels) else np.zeros(1)
