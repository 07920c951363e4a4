"""Reading the states that users write: `state`, `given=` and `init=`."""

import contextlib
import difflib
import itertools
import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from energymodels.numerics.arrays import Array, Shape
from energymodels.numerics.checks import as_unmasked, by_label, listing, unknown_name
from energymodels.units import Group

__all__ = ["allows_all", "decoded", "find_labels", "misspellings", "read_state"]

# Pairs of names that are compared for misspellings.
_MOST_COMPARED = 10**5


def read_state(
    argument: str,
    state: Any,
    groups: Mapping[str, Group],
    *,
    complete: bool = False,
    defaults: Mapping[str, Array] | None = None,
) -> tuple[dict[str, Array], Shape]:
    """Each named group's values as (rows, size), and the leading shape that the rows stand for.

    Keys are groups, their names, or the labels of single units. Unless the state must be
    `complete`, it may leave groups out, and NaN marks a unit that it leaves open. `defaults` fill
    its gaps. A data frame, or a row of one, may have other columns.
    """
    if not (hasattr(state, "keys") or hasattr(state, "columns")):
        raise TypeError(
            f"{argument} is a {type(state).__name__}; expected a mapping from group names "
            f"({listing(groups)}) to values"
        )
    keys = list(state.columns if hasattr(state, "columns") else state.keys())
    keys = keys if isinstance(state, Mapping) else _used_columns(keys, groups)
    parts = _parts(argument, {key: state[key] for key in keys}, groups)
    try:
        leading = np.broadcast_shapes(*(x.shape[:-1] for _, _, x in parts))
    except ValueError:
        found = {f"{x.shape[:-1]} for {group.name!r}": None for group, _, x in parts}
        shapes = listing(found, quote=False)
        raise ValueError(f"{argument} has different numbers of rows: {shapes}") from None

    values: dict[str, Array] = {}
    dtype = np.result_type("f4", *{x.dtype for _, _, x in parts})
    counts = Counter(group.name for group, _, _ in parts)
    for group, units, x in parts:
        if complete and counts[group.name] == 1 and x.shape == (*leading, group.size):
            values[group.name] = x
            continue
        if group.name not in values:
            values[group.name] = np.full((*leading, group.size), np.nan, dtype)
        values[group.name][..., units] = x
    for name, default in (defaults or {}).items():
        x = values.get(name, np.full((*leading, 1), np.nan))
        values[name] = np.where(np.isnan(x), default, x)
    if complete:
        for name, group in groups.items():
            if name not in values:
                values[name] = np.full((*leading, group.size), np.nan)
            if values[name].dtype.kind == "f" and (unknown := np.isnan(values[name])).any():
                unit = group.unit_name(int(np.argmax(unknown)) % group.size)
                raise ValueError(
                    f"{argument} lacks values for {name!r}, such as {unit}; every unit needs one"
                )
    n_rows = math.prod(leading)
    return {name: x.reshape(n_rows, x.shape[-1]) for name, x in values.items()}, leading


def allows_all(group: Group, x: Array) -> bool:
    """Whether a group's units can take all these numbers. Most whole ones need only their ends."""
    if x.dtype.kind in "biu" and x.size:
        low, high = int(x.min()) if x.dtype.kind == "i" else 0, int(x.max())
        if high - low < 256 and group.allows(low + np.arange(high - low + 1.0), False).all():
            return True
    return bool(group.allows(x, False).all())


def decoded(group: Group, x: Array, gap: Any = None) -> Array:
    """A group's numbers as users write them. Among labels, NaN becomes `gap`."""
    if not group.has_state_labels:
        return np.ascontiguousarray(x)
    labels = np.fromiter([*group.options()["states"], gap], object)
    return np.asarray(labels[np.where(np.isnan(x), -1, x).astype(np.intp, order="C")])


def find_labels(groups: Mapping[str, Group]) -> dict[Any, tuple[Group, int]]:
    """The group and number of each unit whose label no other unit has."""
    found: dict[Any, tuple[Group, int]] = {}
    repeated = set()
    for group in groups.values():
        for unit, label in enumerate(group.labels or ()):
            if found.setdefault(label, (group, unit))[0] is not group:
                repeated.add(label)
    return {label: place for label, place in found.items() if label not in repeated}


def misspellings(absent: Iterable[Any], unused: Iterable[Any]) -> Iterator[tuple[Any, Any]]:
    """Names that have no column, each with an unused column that may be meant for it."""

    def key(name: Any) -> str:
        return re.sub(r"[\s_]", "", str(name).casefold())

    columns = {key(column): column for column in unused}
    for name in itertools.islice(absent, _MOST_COMPARED // len(columns) + 1 if columns else 0):
        for close in difflib.get_close_matches(key(name), columns, 1, cutoff=0.75):
            yield name, columns[close]


def _used_columns(columns: list[Any], groups: Mapping[str, Group]) -> list[Any]:
    """The columns that name units, and any that may be a misspelling and so must be refused."""
    labels, present = find_labels(groups), set(columns)
    names = {*groups, *labels, *_find_places(columns, groups)}
    if names.isdisjoint(columns):
        return columns
    split = {labels[key][0].name for key in columns if key in labels}
    absent = (name for name in (*groups, *labels) if name not in present and name not in split)
    near = {column for _, column in misspellings(absent, present - names)}
    return [column for column in columns if column in names or column in near]


def _parts(
    argument: str, entries: Mapping[Any, Any], groups: Mapping[str, Group]
) -> list[tuple[Group, slice, Array]]:
    """Each entry's group, the units that it sets, and its values as (..., units).

    Whole groups come first, so that single units override them.
    """
    labels = _labels_among(entries, groups)
    whole, single = [], []
    for key, raw in entries.items():
        name = key.name if isinstance(key, Group) else key
        where = f"{argument}[{name!r}]"
        if key in labels:
            group, unit = labels[key]
            x = _encoded(where, group, raw)
            single.append((group, slice(unit, unit + 1), x[..., None]))
        elif name in groups:
            group = groups[name]
            x = _encoded(where, group, _in_unit_order(where, raw, group))
            whole.append((group, slice(None), _flatten(where, group, x)))
        else:
            raise unknown_name(argument, name, [*groups, *find_labels(groups)])
    return whole + single


def _encoded(argument: str, group: Group, values: Any) -> Array:
    """Whole numbers stay as they are, since floats would take up to eight times their room."""
    x = as_unmasked(values)
    is_whole = type(x) is np.ndarray and x.dtype.kind in "biu" and not group.has_state_labels
    return x if is_whole and allows_all(group, x) else group.encode(argument, x)


def _labels_among(
    entries: Mapping[Any, Any], groups: Mapping[str, Group]
) -> dict[Any, tuple[Group, int]]:
    """The keys that stand for single units.

    A graph may have a node "s" among the spins "s". That key means the group only if it has a
    value for each of the group's units, and no other key is the label of one of them.
    """
    unclear = [key for key in entries if key not in groups or not _fills(entries[key], groups[key])]
    if not unclear:
        return {}
    known = _find_places(unclear, groups) | find_labels(groups)
    labels = {key: known[key] for key in unclear if key in known}
    split = {group.name for group, _ in labels.values()}
    return labels | {key: known[key] for key in entries if key in split and key in known}


def _fills(values: Any, group: Group) -> bool:
    shape = values.shape if hasattr(values, "shape") else np.asarray(values, object).shape
    return bool(shape) and (shape[-1] == group.size or shape[-len(group.shape) :] == group.shape)


def _in_unit_order(argument: str, values: Any, group: Group) -> Any:
    if group.size == 1 and hasattr(values, "to_frame"):  # A series of rows, not of units.
        return values.to_frame() if group.shape else values
    return by_label(argument, values, group.labels, axis=-1)


def _find_places(keys: Iterable[Any], groups: Mapping[str, Group]) -> dict[Any, tuple[Group, int]]:
    """The keys that are (group name, *index), as `Model.graph` names units without labels."""
    places = {}
    for key in keys:
        if isinstance(key, tuple) and key and key[0] in groups:
            group = groups[key[0]]
            with contextlib.suppress(TypeError, ValueError):  # It is no index of this group.
                places[key] = group, int(np.ravel_multi_index((0, *key[1:]), (1, *group.shape)))
    return places


def _flatten(argument: str, group: Group, x: Array) -> Array:
    n_leading = x.ndim - len(group.shape)
    if n_leading >= 0 and x.shape[n_leading:] == group.shape:
        return x.reshape(*x.shape[:n_leading], group.size)
    if x.ndim == 0:
        return np.broadcast_to(x, (group.size,))
    if x.shape[-1] == group.size:
        return x
    raise ValueError(
        f"{argument} has shape {x.shape}; expected {group.shape}, the shape of {group.name!r}, "
        "after any axes for rows or chains"
    )
