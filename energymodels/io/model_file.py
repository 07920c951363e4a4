"""Model files: a zip of NumPy arrays with a JSON header. Loading one runs no code from it."""

import io
import json
import os
import zipfile
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias, TypeVar

import numpy as np

from energymodels.io.atomic import replacing
from energymodels.io.contents import PathLike
from energymodels.io.probes import agree, probe, probed_parts
from energymodels.model.directed import Directed
from energymodels.model.evidence import as_shown
from energymodels.model.model import Model, check_model, check_size
from energymodels.numerics.arrays import Array
from energymodels.numerics.checks import as_count
from energymodels.parameters import Fixed, Param
from energymodels.registry import TERMS, UNITS, PluginError
from energymodels.terms import Term
from energymodels.terms.formula import Formula
from energymodels.units import Group, Selection
from energymodels.units.input import Input

__all__ = [
    "VERSION",
    "ModelFileError",
    "as_label",
    "check_registered",
    "checked_selection",
    "load",
    "read_notes",
    "save",
]

VERSION = 2
_FORMAT = "energymodels"
_HEADER = "model.json"
_MOST_BYTES, _MOST_INLINE = 2**34, 16
# `save` does not compress. A file that was zipped again may unpack to this many times its size,
# or to this many bytes if that is more.
_MOST_RATIO, _ALWAYS_ALLOWED_BYTES = 100, 2**26
# The decompressors of other methods cannot be told when to stop.
_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)

Result = TypeVar("Result")
# Gives the array that the header refers to.
_Fetch: TypeAlias = Callable[[Any], Array]
_Builder: TypeAlias = Callable[[Mapping[str, Any], _Fetch], Result]


class ModelFileError(ValueError):
    """A file is not a model that this version can read."""


def save(model: Model, path: PathLike, notes: Mapping[str, Any] | None = None) -> None:
    """Write a model to one file. If that fails, any earlier file at `path` stays as it was.

    `notes` are any values that JSON can hold, for `read_notes` to give back.
    """
    check_model(model)
    path = _as_path(path)
    for part in model.parts:
        check_registered(part)
    arrays: list[Array] = []

    def store(array: Array) -> Any:
        """The number of its member; or if it is small, its values, which cost far less."""
        if 0 < array.size <= _MOST_INLINE and array.dtype in (np.float64, np.int64, bool):
            return {"values": array.tolist()}
        arrays.append(array)
        return len(arrays) - 1

    header = json.dumps(_describe(model, store) | {"notes": dict(notes or {})})
    # The allowance of 1,024 is for each array's own header.
    if (n_bytes := len(header) + sum(array.nbytes + 1024 for array in arrays)) > _MOST_BYTES:
        raise ValueError(f"the model takes {n_bytes:,} bytes; a file's limit is {_MOST_BYTES:,}")
    with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_HEADER), header)
        for number, array in enumerate(arrays):
            with archive.open(f"{number}.npy", "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)


def load(path: PathLike, *, allow_edits: bool = False) -> Model:
    """Read a model that `save` wrote. Any other file raises `ModelFileError`.

    So does one whose own kinds of term or unit now give other energies, unless `allow_edits`.
    """

    def build(header: Mapping[str, Any], fetch: _Fetch) -> Model:
        model = _build(header, fetch)
        parts = model.parts
        for position, number in () if allow_edits else header.get("probes", ()):
            if not agree(probe(model, parts[position]), fetch(number)):
                raise ModelFileError(
                    f"was saved with another definition of {parts[position].kind!r}, which gave "
                    "other energies; restore that, or pass allow_edits=True to em.load to keep "
                    "the parameters and use the new one"
                )
        return model

    return _read(path, build)


def read_notes(path: PathLike) -> dict[str, Any]:
    """The `notes` that a model was saved with."""
    return _read(path, lambda header, fetch: dict(header.get("notes", {})))


def _read(path: Any, build: _Builder[Result]) -> Result:
    path = _as_path(path)
    with open(path, "rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                _check_members(archive, os.fstat(file.fileno()).st_size)
                return _unpack(archive, build)
        except ModelFileError as error:
            raise ModelFileError(f"{path} {error}") from None
        except PluginError as error:
            raise ModelFileError(f"{path} cannot be loaded: {error}") from error
        except MemoryError:
            raise
        # A damaged file can fail anywhere in zipfile, json, NumPy or a constructor.
        except Exception as error:
            cause = f"it lacks {error}" if isinstance(error, KeyError) else error
            raise ModelFileError(
                f"{path} is damaged, or is not a model that em.save wrote: {cause}"
            ) from error


def check_registered(part: Group | Term) -> None:
    """Refuse what would load as something else, or not at all."""
    registry, own = (
        UNITS if isinstance(part, Group) else TERMS,
        getattr(part, "formula", type(part)),
    )
    known = registry.get(part.kind) if part.kind in registry else None
    if known is not None and isinstance(own, Formula) and own.options:
        return  # A generated function is built again from its options.
    # A definition that was run again, as in a notebook, is still the same kind.
    names = [(getattr(x, "__module__", ""), getattr(x, "__name__", "")) for x in (own, known)]
    if names[0] != names[1] and not isinstance(part, Input):
        owner = "is not registered" if known is None else f"belongs to {names[1][1]}"
        raise TypeError(
            f"{part!r} cannot be saved: its kind {part.kind!r} {owner}; "
            "give it a kind of its own, and register that"
        )
    if isinstance(own, Formula) and not own.is_same_as(known):
        raise TypeError(
            f"{part!r} cannot be saved: another function has since taken the name {part.kind!r}, "
            "and would be loaded in its place; give each its own, with @em.term(name=...)"
        )


def _as_path(path: Any) -> str:
    if not isinstance(path, str | os.PathLike):
        raise TypeError(f"path is a {type(path).__name__}; expected a string or a pathlib.Path")
    return os.fsdecode(path)


def _describe(model: Model, store: Callable[[Array], Any]) -> dict[str, Any]:
    parts = model.parts
    named = {param.name for part in parts for param in part.params.values()}
    return {
        "format": _FORMAT,
        "version": VERSION,
        "constant": model.constant,
        "parameters": {
            name: {
                "value": None if name in model.unset else store(value),
                "fixed": name in model.fixed,
                "named": name in named,
            }
            for name, value in model.parameters.items()
        },
        "groups": [
            {
                "kind": group.kind,
                "name": group.name,
                "shape": group.shape,
                "hidden": group.hidden,
                "labels": _plain(group.labels),
                "options": {key: _plain(value) for key, value in group.options().items()},
                "parameters": model.parameter_names(group),
            }
            for group in model.groups.values()
        ],
        "terms": [
            {
                "kind": term.kind,
                "module": getattr(term, "formula", type(term)).__module__,
                "selections": [[part.group.name, store(part.units)] for part in term.selections],
                "options": term.options(),
                "arrays": {key: store(array) for key, array in term.arrays().items()},
                "parameters": model.parameter_names(term),
            }
            for term in model.terms
        ],
        "direction": {"order": model.order, "keep_top": model.top}
        if isinstance(model, Directed)
        else None,
        "evidence": {name: store(x) for name, x in model.encoded_evidence.items()},
        "probes": [[i, store(probe(model, parts[i]))] for i in probed_parts(model)],
    }


def _check_members(archive: zipfile.ZipFile, file_size: int) -> None:
    members = archive.infolist()
    limit = min(_MOST_BYTES, max(_MOST_RATIO * file_size, _ALWAYS_ALLOWED_BYTES))
    if (n_bytes := sum(member.file_size for member in members)) > limit:
        raise ModelFileError(
            f"unpacks to {n_bytes:,} bytes; the limit for a file of its size is {limit:,}"
        )
    if any(member.compress_type not in _METHODS for member in members):
        raise ModelFileError("is compressed by an unusual method; zip it with deflate, or none")


def _unpack(archive: zipfile.ZipFile, build: _Builder[Result]) -> Result:
    # Each member is read once, so that the work is bounded by the file's size.
    unread = {member.filename: member for member in archive.infolist()}

    def contents(name: str) -> bytes:
        member = unread.pop(name)
        with archive.open(member) as stream:
            return stream.read(member.file_size + 1)  # Reaching the end checks the CRC.

    def fetch(stored: Any) -> Array:
        if isinstance(stored, dict):
            return np.array(stored["values"])
        return _as_array(contents(f"{stored}.npy"))

    try:
        header = json.loads(contents(_HEADER))
    except json.JSONDecodeError as error:
        raise ValueError(f"its {_HEADER} is not JSON: {error}") from None
    _check_version(header)
    return build(header, fetch)


def _check_version(header: Mapping[str, Any]) -> None:
    if header["format"] != _FORMAT:
        raise ValueError(f"its format is {header['format']!r}")
    if as_count("its version", header["version"]) > VERSION:
        raise ModelFileError(
            f"has format version {header['version']}, and this energymodels reads up to "
            f"{VERSION}; use a newer release"
        )


def _build(header: Mapping[str, Any], fetch: _Fetch) -> Model:
    params = {}
    for name, entry in header["parameters"].items():
        value = None if entry["value"] is None else fetch(entry["value"])
        kind: type[Param] = Fixed if entry["fixed"] else Param
        params[name] = kind(value, name if entry["named"] else None)
        params[name].default_name = name

    def params_of(entry: Mapping[str, Any]) -> dict[str, Any]:
        return {role: params[name] for role, name in entry["parameters"].items()}

    groups: dict[str, Group] = {}
    n_features = 0
    for entry in header["groups"]:
        kind_of_group = UNITS[entry["kind"]]
        options = {key: as_label(value) for key, value in entry["options"].items()}
        options |= {"labels": as_label(entry["labels"])} | params_of(entry)
        group = kind_of_group(entry["name"], entry["shape"], entry["hidden"], **options)
        if groups.setdefault(group.name, group) is not group:
            raise ValueError(f"it has two groups named {group.name!r}")
        n_features += max(group.size, 1) * group.width
        check_size(n_features)
    restored = [
        _kind_of_term(entry).restore(
            [
                checked_selection(groups[name], fetch(number))
                for name, number in entry["selections"]
            ],
            params_of(entry),
            {key: fetch(number) for key, number in entry["arrays"].items()},
            **entry.get("options", {}),
        )
        for entry in header["terms"]
    ]
    evidence = {
        groups[name]: as_shown(groups[name], fetch(number))
        for name, number in header.get("evidence", {}).items()
    }
    model = Model(*groups.values(), *restored, constant=header["constant"]).given(evidence)
    if not (direction := header.get("direction")):
        return model
    others = (name for name in params if name not in model.parameters)
    recognition = {name: params[name] for name in others if params[name].value is not None}
    return model.directed(**direction).with_parameters(recognition)


def _kind_of_term(entry: Mapping[str, Any]) -> Any:
    """The module's name is only ever shown, and never imported."""
    try:
        return TERMS[entry["kind"]]
    except PluginError as error:
        module = entry.get("module")
        raise PluginError(
            f"{error}. It was saved from the module {module!r}" if module else error
        ) from error


def _as_array(contents: bytes) -> Array:
    """An `.npy` file as a view of its bytes. `np.load` would allocate whatever it claims."""
    stream = io.BytesIO(contents)
    np.lib.format.read_magic(stream)
    shape, fortran_order, dtype = np.lib.format.read_array_header_1_0(stream)
    values = np.frombuffer(contents, dtype, offset=stream.tell())
    return values.reshape(shape, order="F" if fortran_order else "C")


def checked_selection(group: Group, numbers: Array) -> Selection:
    if numbers.dtype.kind != "i" or ((numbers < 0) | (numbers >= group.size)).any():
        raise ValueError(f"a term selects units that {group.name!r} does not have")
    return Selection(group, numbers.astype(np.intp, copy=False))


def _plain(label: Any) -> Any:
    """A label as JSON, where a list stands for a tuple."""
    if isinstance(label, np.generic) and label.dtype.kind in "biufU":
        label = label.item()
    if isinstance(label, tuple):
        return [_plain(part) for part in label]
    if isinstance(label, str | int | float | None):
        return label
    raise TypeError(
        f"the label {label!r} is a {type(label).__name__}, which a model file cannot hold; "
        "use strings, numbers and tuples of them"
    )


def as_label(label: Any) -> Any:
    return tuple(map(as_label, label)) if isinstance(label, list) else label
