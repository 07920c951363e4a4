"""Handing values back in the form that data came in: an array, a mapping or a data frame."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from energymodels.model.data import frame_columns
from energymodels.model.model import Model
from energymodels.model.states import misspellings
from energymodels.numerics.arrays import Array, offsets
from energymodels.units import Group

__all__ = ["as_marginals", "overwritten", "padded"]


def padded(data: Any, model: Model) -> Any:
    """The data, with missing values for each visible group or column that it leaves out."""
    groups = [group for group in model.groups.values() if not group.hidden]
    wanted = [group for group in groups if group.name not in model.inputs]
    if _is_frame(data):
        found = frame_columns("data", data, groups)
        if found is None:
            return data
        absent = [
            _column_name(group, unit)
            for group in wanted
            for unit in range(group.size if group.labels or group.size == 1 else 0)
            if (group.name, unit) not in found
        ]
        # A misspelt column must not pass for one that was left out to be predicted.
        for name, column in misspellings(absent, set(data.columns) - set(found.values())):
            raise ValueError(
                f"data has no column {name!r}, but has {column!r}; rename that column, or add an "
                f"empty column {name!r} to have it filled in"
            )
        return _with_columns(data, dict.fromkeys(absent, np.full(len(data), np.nan)))
    if not _is_mapping(data):
        return data
    entries = {_name(key): entry for key, entry in data.items()}
    shapes = (getattr(x, "shape", None) or np.asarray(x, object).shape for x in entries.values())
    n_rows = next((shape[0] for shape in shapes if shape), 0)
    blanks = {g.name: np.full((n_rows, *g.shape), np.nan) for g in wanted if g.name not in entries}
    return {**data, **blanks}


def overwritten(data: Any, groups: Sequence[Group], values: Mapping[str, Array]) -> Any:
    """A copy of the data with new `values`, by group as (rows, size). NaN keeps a cell as it is."""
    if _is_mapping(data):
        named = {group.name: group for group in groups}
        return {key: overwritten(x, [named[_name(key)]], values) for key, x in data.items()}
    if _is_frame(data):
        columns = _columns(data, groups)
        changed = {
            columns[group.name, unit]: _merged_series(data[columns[group.name, unit]], group, x)
            for group in groups
            for unit, x in enumerate(values[group.name].T)
            if not np.isnan(x).all()
        }
        return _with_columns(data, changed)
    if hasattr(data, "to_frame"):
        return _merged_series(data, groups[0], values[groups[0].name][:, 0])
    if sparse.issparse(data):
        return type(data)(overwritten(data.toarray(), groups, values))
    has_text = any(group.has_state_labels for group in groups) and not isinstance(data, np.ndarray)
    array = np.array(data, object if has_text else None, order="C")
    flat, bounds = array.reshape(len(array), -1), offsets([group.size for group in groups])
    for group, first in zip(groups, bounds, strict=False):
        is_new = ~np.isnan(values[group.name])
        new = group.decode(values[group.name][is_new])
        flat = flat.astype(_common_type(flat.dtype, new), copy=False)
        flat[:, first : first + group.size][is_new] = new
    return flat.reshape(array.shape)


def as_marginals(data: Any, groups: Sequence[Group], marginals: Mapping[str, Array]) -> Any:
    """Arrays of (rows, *shape, *states) by group, in the form nearest to the data's."""
    if _is_frame(data):
        columns, table = _columns(data, groups), {}
        for group in groups:
            by_unit = marginals[group.name].reshape(len(data), group.size, -1).swapaxes(0, 1)
            for unit, part in enumerate(by_unit):
                name = columns[group.name, unit]
                states = group.decode(np.arange(group.width)) if group.state_shape else ()
                names = [f"{name}={state}" for state in states] or [name]
                table[name] = dict(zip(names, part.T, strict=True))
        ordered = {key: x for name in data.columns for key, x in table.get(name, {}).items()}
        return type(data)(ordered, index=data.index) if _is_pandas(data) else type(data)(ordered)
    has_states = any(group.state_shape for group in groups)
    if _is_mapping(data) or (has_states and len(groups) > 1):
        return {group.name: marginals[group.name] for group in groups}
    if has_states:
        return marginals[groups[0].name]
    matrix = np.hstack([marginals[g.name].reshape(-1, g.size) for g in groups if g.size])
    return matrix.reshape(np.shape(data))


def _is_frame(data: Any) -> bool:
    return hasattr(data, "columns")


def _is_pandas(data: Any) -> bool:
    return hasattr(data, "iloc")


def _is_mapping(data: Any) -> bool:
    return isinstance(data, Mapping) and not sparse.issparse(data)


def _name(key: Any) -> Any:
    return key.name if isinstance(key, Group) else key


def _column_name(group: Group, unit: int) -> Any:
    return group.labels[unit] if group.labels else group.name


def _columns(frame: Any, groups: Sequence[Group]) -> dict[tuple[str, int], Any]:
    units = ((group.name, unit) for group in groups for unit in range(group.size))
    found = frame_columns("data", frame, list(groups))
    return found or dict(zip(units, frame.columns, strict=True))


def _with_columns(frame: Any, columns: Mapping[Any, Any]) -> Any:
    if not _is_pandas(frame):
        import polars

        return frame.with_columns(polars.Series(name, x) for name, x in columns.items())
    frame = frame.copy()
    for name, x in columns.items():
        frame[name] = getattr(x, "array", x)  # By position, since an index may repeat.
    return frame


def _merged_series(series: Any, group: Group, x: Array) -> Any:
    """A column with new values, in its own type if that can hold them."""
    rows = np.flatnonzero(~np.isnan(x))
    new = group.decode(x[rows])
    if _is_pandas(series):
        return _merged_pandas(series, rows, new)
    import polars

    if series.dtype == polars.Boolean:
        new = new.astype(bool)
    cells = series.to_list()
    for row, value in zip(rows, new.tolist(), strict=True):
        cells[row] = value
    if len(rows) == len(series) and series.dtype in (polars.Null, polars.Float64):
        return polars.Series(series.name, cells)
    if series.dtype.is_integer() and group.levels is None:
        return polars.Series(series.name, cells, polars.Float64)
    return polars.Series(series.name, cells, series.dtype)


def _merged_pandas(series: Any, rows: Array, new: Array) -> Any:
    import pandas

    if isinstance(series.dtype, pandas.CategoricalDtype):
        series = series.cat.add_categories(pandas.Index(new).difference(series.cat.categories))
    elif pandas.api.types.infer_dtype(series) == "boolean":  # Also objects, as gaps make them.
        new = new.astype(bool)
    elif series.isna().all() and len(rows) == len(series):
        return pandas.Series(new, series.index, name=series.name)
    elif series.dtype.kind in "iu" and new.dtype.kind == "f":
        series = series.astype(float if isinstance(series.dtype, np.dtype) else "Float64")
    elif series.dtype.kind == "f":
        new = new.astype(getattr(series.dtype, "numpy_dtype", series.dtype))
    merged = series.copy()
    merged.iloc[rows] = new
    return merged


def _common_type(dtype: np.dtype[Any], new: Array) -> np.dtype[Any]:
    """The array's own type, unless it cannot hold the new values."""
    if not new.size or (dtype.kind == "f" and new.dtype.kind in "fiub"):
        return dtype
    if dtype.kind in "iub" and new.dtype.kind in "fiub":
        holds = new.dtype.kind != "f" and np.array_equal(new.astype(dtype), new)
        return dtype if holds else np.result_type(dtype, new)
    return np.result_type(dtype, new) if dtype.kind == new.dtype.kind else np.dtype(object)
