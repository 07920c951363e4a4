"""Rows of data for a model's visible units, checked once and never copied whole."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from scipy import sparse

from energymodels.model.evidence import check_inputs, filled
from energymodels.model.model import Model, check_model
from energymodels.model.states import allows_all, find_labels
from energymodels.numerics.arrays import Array, offsets, slices
from energymodels.numerics.checks import as_unmasked, listing, unknown_name
from energymodels.units import Group
from energymodels.units.input import Input

__all__ = ["Loaded", "Rows", "frame_columns"]

# Bytes checked at a time; few enough to stay in the processor's cache.
_CHUNK = 2**20


class Rows:
    """An array, a sparse matrix, a data frame or a mapping by group, read a batch at a time.

    NaN is a missing value. A binary unit's value may be a probability. Inputs are columns like any
    others, but are never missing. The model's evidence fills gaps. If it covers a whole group, the
    data may leave that group out, or else their values for it take the place of the evidence.
    """

    def __new__(cls, *arguments: Any) -> "Rows":
        """Data such as a `SparseTable` names its own kind of rows."""
        data = arguments[1] if len(arguments) > 1 else None
        return object.__new__(getattr(type(data), "rows_type", cls))

    def __init__(self, argument: str, data: Any, model: Model) -> None:
        check_model(model)
        self.layout, self._argument, self._inputs = model.layout, argument, model.inputs
        self._evidence = dict(model.encoded_evidence)
        # The groups that `take` has values for, and those of them that the data are scored on.
        self.groups = [g for g in model.groups.values() if not g.hidden or g.name in self._evidence]
        self.visible = [g for g in self.groups if not g.hidden and g.name not in self._inputs]
        if not self.visible:
            raise ValueError(f"the model has no visible units for {argument} to give values to")
        covered = {name for name, x in self._evidence.items() if not np.isnan(x).any()}
        sources = _read_sources(argument, data, model.groups, covered)
        # Each group's values: a matrix or array with rows first, and which columns if not all.
        self._sources = {
            name: _as_numbers(argument, model.groups[name], *source)
            for name, source in sources.items()
        }
        counts = {name: source.shape[0] for name, (source, _) in self._sources.items()}
        if len(set(counts.values())) > 1:
            raise ValueError(f"{argument} has different numbers of rows for its groups: {counts}")
        self.n_rows: int = max(counts.values(), default=0)
        if not self.n_rows:
            raise ValueError(f"{argument} has no rows; expected at least one")
        for name in covered.intersection(sources).difference(self._inputs):
            if not all(
                np.isnan(_read(*self._sources[name], part)).all() for part in self.batches()
            ):
                del self._evidence[name]
        # Whether a row's likelihood is conditional on anything.
        self.is_conditional = bool(self._inputs or self._evidence)
        # A hidden group with evidence is one that is known in part, like one with gaps.
        self.has_missing = any(group.hidden for group in self.groups)
        self.has_probabilities = False
        self._check(argument)

    @classmethod
    def of_evidence(cls, model: Model) -> "Rows":
        """A model's evidence as one row of data for `model.given(None)`."""
        if not model.encoded_evidence.keys() - model.inputs.keys():
            raise ValueError(
                "there is no data, and the model has no evidence to stand for it; "
                "pass data, or observe units with model.given(state)"
            )
        rows, held = cls.__new__(cls), model.encoded_evidence
        rows.layout, rows._argument, rows._inputs = model.layout, "the evidence", model.inputs
        rows.groups = [g for g in model.groups.values() if not g.hidden or g.name in held]
        rows.visible = [g for g in rows.groups if g.name not in rows._inputs]
        rows._sources = {
            g.name: (held.get(g.name, np.full(g.size, np.nan))[None], slice(None))
            for g in rows.groups
        }
        rows._evidence, rows.n_rows, rows.is_conditional = {}, 1, bool(rows._inputs)
        rows.has_missing, rows.has_probabilities = any(g.hidden for g in rows.groups), False
        rows._check("the evidence")
        return rows

    @property
    def conditions_vary(self) -> bool:
        """Whether each row has its own `conditions`, and so its own log Z."""
        return bool(self._inputs)

    @property
    def supplied(self) -> list[Group]:
        """The groups that the data have columns for, in the columns' order."""
        return [group for group in self.groups if group.name in self._sources]

    def batches(self, n_values: int = 2**22) -> Iterator[slice]:
        """Runs of rows that each have about this many features."""
        return slices(self.n_rows, n_values // max(self.layout.n_features, 1))

    def take(self, rows: Array | slice, rng: np.random.Generator | None = None) -> dict[str, Array]:
        """Each group's values as (rows, size). With `rng`, probabilities are drawn as 0 or 1."""
        values = {group.name: self._values(group, rows) for group in self.groups}
        if rng is not None and self.has_probabilities:
            for group in self.groups:
                if group.kind == "binary":
                    x = values[group.name]
                    drawn = rng.random(x.shape, np.float32) < x
                    values[group.name] = np.where(x == x, drawn, x) if self.has_missing else drawn
        return values

    def features(self, rows: Array | slice, rng: np.random.Generator | None = None) -> Array:
        values = self.take(rows, rng)
        return self.layout.to_features(values, len(values[self.groups[0].name]))

    def conditions(self, rows: Array | slice) -> dict[str, Array]:
        """What each row's likelihood is conditional on, as `take` gives it: inputs and evidence."""
        held = {name: self._repeated(name, rows) for name in self._evidence}
        return held | {name: self._values(group, rows) for name, group in self._inputs.items()}

    def _values(self, group: Group, rows: Array | slice) -> Array:
        if group.name not in self._sources:
            return self._repeated(group.name, rows)
        x, held = _read(*self._sources[group.name], rows), self._evidence.get(group.name)
        return x if held is None else filled(self._argument, group, x, held)

    def _repeated(self, name: str, rows: Array | slice) -> Array:
        held = self._evidence[name]
        count = len(range(self.n_rows)[rows] if isinstance(rows, slice) else rows)
        return np.broadcast_to(held, (count, len(held)))

    def _check(self, argument: str) -> None:
        for group in self.groups:
            for rows in slices(self.n_rows, _CHUNK // max(self._values(group, slice(1)).nbytes, 1)):
                if not allows_all(group, x := self._values(group, rows)):
                    valid = group.allows(x, False)
                    # Labels were checked as they became numbers, and only gaps are left.
                    if not group.has_state_labels:
                        x = group.encode(argument, x, probabilities=True)
                    if group.name in self._inputs:
                        check_inputs(argument, {group.name: x}, {group.name: group})
                    missing = np.isnan(x)
                    self.has_missing |= bool(missing.any())
                    self.has_probabilities |= bool((~valid & ~missing).any())


class Loaded(Rows):
    """A run of another's rows, read into memory so that it can be sent to a worker on its own."""

    def __init__(self, whole: Rows, rows: slice) -> None:
        self.layout, self.groups, self.visible = whole.layout, whole.groups, whole.visible
        self.has_missing, self.has_probabilities = whole.has_missing, whole.has_probabilities
        self._sources = {name: (x, slice(None)) for name, x in whole.take(rows).items()}
        self._evidence, self.n_rows = {}, rows.stop - rows.start


def frame_columns(
    argument: str, frame: Any, groups: list[Group]
) -> dict[tuple[str, int], Any] | None:
    """The column of each (group name, unit) that has one, or None to match by position.

    Columns match units by label, or one-unit groups by name.
    """
    counts = Counter(frame.columns)
    places = {group.name: (group, 0) for group in groups if group.size == 1 and not group.labels}
    places |= find_labels({group.name: group for group in groups})
    if not any(group.labels for group in groups) and places.keys().isdisjoint(counts):
        return None
    if repeated := [column for column in places if counts[column] > 1]:
        raise ValueError(f"{argument} has more than one column named {listing(repeated)}")
    return {(group.name, unit): key for key, (group, unit) in places.items() if counts[key]}


_Sources = dict[str, tuple[Any, slice]]


def _read_sources(
    argument: str, data: Any, known: Mapping[str, Group], optional: set[str]
) -> _Sources:
    groups = [group for group in known.values() if not group.hidden]
    if hasattr(data, "columns"):
        return _from_frame(argument, data, groups, optional)
    if isinstance(data, Mapping) and not sparse.issparse(data):
        return _from_mapping(argument, data, known, optional)
    return _from_array(argument, data, groups, optional)


def _read(source: Any, columns: slice, rows: Array | slice) -> Array:
    batch = source[rows]
    if sparse.issparse(batch):
        batch = batch.toarray()
    values: Array = batch.reshape(len(batch), math.prod(batch.shape[1:]))[:, columns]
    # Kernels take neither half nor long floats, nor another machine's byte order.
    is_unusual = values.dtype.char in "eg" or not values.dtype.isnative
    return values.astype(np.float64) if is_unusual and values.dtype.kind in "fiu" else values


def _as_numbers(argument: str, group: Group, source: Any, columns: slice) -> tuple[Any, slice]:
    if source.dtype.kind in "fiub" and not group.has_state_labels:
        return source, columns
    values = _read(source, columns, slice(None))
    return group.encode(argument, values, probabilities=True), slice(None)


def _from_array(argument: str, data: Any, groups: list[Group], optional: set[str]) -> _Sources:
    source = _as_array(argument, as_unmasked(data), groups)
    needed = [group for group in groups if group.name not in optional]
    if needed and math.prod(source.shape[1:]) == sum(group.size for group in needed):
        groups = needed
    bounds = offsets([group.size for group in groups]).tolist()
    if math.prod(source.shape[1:]) != bounds[-1]:
        sizes = " + ".join(f"{group.size} of {group.name!r}" for group in groups)
        hint = "; write a single row as x[None]" if source.size == bounds[-1] else ""
        raise ValueError(
            f"{argument} has shape {source.shape}; expected (rows, {bounds[-1]}), "
            f"a column for each visible unit ({sizes}){hint}"
        )
    # Axes in another order, such as colour channels first, would be scrambled silently.
    found, declared = (
        [n for n in shape if n != 1] for shape in (source.shape[1:], groups[0].shape)
    )
    if len(groups) == 1 and min(len(found), len(declared)) > 1 and found != declared:
        raise ValueError(
            f"{argument} has rows of shape {source.shape[1:]}; expected {groups[0].shape}, the "
            f"shape of {groups[0].name!r}, or flat rows; transpose or reshape them"
        )
    columns = map(slice, bounds, bounds[1:])
    return {group.name: (source, part) for group, part in zip(groups, columns, strict=True)}


def _as_array(argument: str, data: Any, groups: list[Group]) -> Any:
    if sparse.issparse(data):
        return data.tocsr()
    # Objects keep 1 from becoming "1" beside other text.
    has_text = any(group.has_state_labels for group in groups) and not isinstance(data, np.ndarray)
    try:
        array = np.asarray(data, dtype=object if has_text else None)
    except ValueError as error:
        raise ValueError(f"{argument} must have rows of one length: {error}") from None
    if not array.ndim:
        raise TypeError(
            f"{argument} is a {type(data).__name__}; expected an array with a row for each "
            "example, a sparse matrix, a data frame or a mapping from group names to those"
        )
    return array


def _from_mapping(
    argument: str, data: Mapping[Any, Any], known: Mapping[str, Group], optional: set[str]
) -> _Sources:
    entries = {key.name if isinstance(key, Group) else key: value for key, value in data.items()}
    groups = [group for group in known.values() if not group.hidden]
    for name in entries:
        if name not in known:
            raise unknown_name(argument, name, [group.name for group in groups])
        if known[name].hidden:
            raise ValueError(
                f"{argument} has values for {name!r}, which is hidden; leave them out, "
                "or declare the group without hidden=True"
            )
    sources: _Sources = {}
    for group in groups:
        if group.name not in entries:
            if group.name in optional:
                continue
            check_inputs(argument, {}, {group.name: group} if isinstance(group, Input) else {})
            raise ValueError(f"{argument} lacks the group {group.name!r}; NaN marks missing values")
        entry = entries[group.name]
        read = _from_frame if hasattr(entry, "columns") else _from_array
        sources |= read(f"{argument}[{group.name!r}]", entry, [group], set())
    return sources


def _from_frame(argument: str, frame: Any, groups: list[Group], optional: set[str]) -> _Sources:
    column_of = frame_columns(argument, frame, groups)
    if column_of is None:
        return _from_array(argument, _frame_values(frame), groups, optional)
    sources: _Sources = {}
    for group in groups:
        absent = [unit for unit in range(group.size) if (group.name, unit) not in column_of]
        if len(absent) == group.size and group.name in optional:
            continue
        if absent:
            raise ValueError(
                f"{argument} has no column for {listing(map(group.unit_name, absent), quote=False)}"
                f"; its columns are {listing(frame.columns)}. Columns match units by their labels; "
                "to match them by position, pass the frame's .to_numpy()"
            )
        selected = frame[[column_of[group.name, unit] for unit in range(group.size)]]
        sources[group.name] = (_frame_values(selected), slice(None))
    return sources


def _frame_values(frame: Any) -> Array:
    return np.asarray(as_unmasked(frame))
