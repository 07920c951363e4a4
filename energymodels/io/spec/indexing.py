"""Selections as text, such as "s[:-1, ::2]". The text is parsed and never evaluated."""

import ast
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from energymodels.model.states import find_labels
from energymodels.numerics.arrays import Array
from energymodels.numerics.checks import unknown_name
from energymodels.terms.term import MAX_CLIQUES
from energymodels.units import Group, Selection

__all__ = ["as_index_text", "select"]

_MOST_CHARACTERS = 10**5


def select(text: str, groups: Mapping[str, Group]) -> Group | Selection:
    """A group by name, a unit by label, or a group's name and then NumPy indices."""
    if text in groups:
        return groups[text]
    names = [name for name in groups if text.startswith(f"{name}[")]
    if not names:
        if text not in (labels := find_labels(groups)):
            raise unknown_name("the selection", text.partition("[")[0], [*groups, *labels])
        return labels[text][0].at(text)[0]
    if len(text) > _MOST_CHARACTERS:
        raise ValueError(f"a selection's limit is {_MOST_CHARACTERS:,} characters; use a table")
    name = max(names, key=len)
    try:
        return _subscripted(ast.parse("_" + text[len(name) :], mode="eval").body, groups[name][...])
    except (SyntaxError, MemoryError, RecursionError):
        raise ValueError(
            f"{text!r:.60} is no selection; an index has whole numbers, slices, lists, None and "
            f"..., as in '{name}[:-1, [0, 2]]'"
        ) from None


def as_index_text(selection: Selection) -> str | None:
    """The text of a selection, if slices make it."""
    group, units = selection.group, selection.units
    if units.shape == group.shape and np.array_equal(units, group[...].units):
        return group.name
    if not units.size:
        return None
    parts, axis = [], 0
    coordinates = np.unravel_index(units, group.shape) if group.shape else ()
    for places, size in zip(coordinates, group.shape, strict=True):
        lines = (np.moveaxis(places, a, -1)[(0,) * (units.ndim - 1)] for a in range(units.ndim))
        varying = [(a, line) for a, line in enumerate(lines) if np.ptp(line)]
        if not varying:
            parts.append(str(places.flat[0]))
            continue
        parts += ["None"] * (varying[0][0] - axis) + [_slice_text(varying[0][1], size)]
        axis = varying[0][0] + 1
    parts += ["None"] * (units.ndim - axis)
    while parts[1:] and parts[-1] == ":":
        parts.pop()
    text = f"{group.name}[{', '.join(parts)}]"
    try:
        is_same = np.array_equal(select(text, {group.name: group})[...].units, units)
    except (ValueError, IndexError):
        return None
    return text if is_same else None


def _slice_text(line: Array, size: int) -> str:
    first, last, step = int(line[0]), int(line[-1]), int(line[1] - line[0])
    start = "" if first == (0 if step > 0 else size - 1) else first
    stop = last + (1 if step > 0 else -1)
    end = "" if not 0 <= last + step < size else stop - size if 2 * stop > size else stop
    return f"{start}:{end}" + f":{step}" * (step != 1)


def _subscripted(node: ast.expr, whole: Selection) -> Selection:
    if isinstance(node, ast.Name):
        return whole
    if not isinstance(node, ast.Subscript):
        raise SyntaxError
    selection = _subscripted(node.value, whole)
    parts = node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
    index = tuple(map(_index, parts))
    # Short lists along different axes can select a great many units.
    shape = np.broadcast_shapes(*(part.shape for part in index if isinstance(part, np.ndarray)))
    each = selection[tuple(0 if isinstance(part, np.ndarray) else part for part in index)]
    if (count := math.prod(shape) * max(each.size, 1)) > MAX_CLIQUES:
        raise ValueError(f"the selection has {count:,} units; the limit is {MAX_CLIQUES:,}")
    return selection[index]


def _index(node: ast.expr) -> Any:
    if isinstance(node, ast.Slice):
        return slice(*(part and _numbers(part) for part in (node.lower, node.upper, node.step)))
    if isinstance(node, ast.Constant) and node.value in (None, ...):
        return node.value
    return np.array(_numbers(node), np.intp) if isinstance(node, ast.List) else _numbers(node)


def _numbers(node: ast.expr) -> Any:
    match node:
        case ast.Constant(value=int(value)) if not isinstance(value, bool):
            return value
        case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int(value))):
            return -value
        case ast.List(elts=items):
            return [_numbers(item) for item in items]
    raise SyntaxError
