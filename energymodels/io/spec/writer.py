"""Writing a model's own spec."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from energymodels.io.contents import PathLike, writing
from energymodels.io.model_file import check_registered
from energymodels.io.spec.indexing import as_index_text
from energymodels.io.spec.reader import TERM_KEYS
from energymodels.model.directed import Directed
from energymodels.model.model import Model, check_model
from energymodels.numerics.arrays import Array
from energymodels.terms import Coupling, Product, Sum, Table, Term
from energymodels.terms.arguments import Values
from energymodels.terms.function import FunctionTerm
from energymodels.units import Group, Selection

__all__ = ["write"]

_WIDTH = 100
# Larger arrays of one repeated value are written as that value and a shape.
_FEW = 8


def write(model: Model, path: PathLike, values: bool) -> None:
    check_model(model)
    for part in model.parts:
        check_registered(part)
    text = "\n".join(_lines(_spec(model, values))).lstrip("\n") + "\n"
    with writing(path) as file:
        file.write(text.encode())


def _spec(model: Model, values: bool) -> dict[str, Any]:
    spec = _Writer(base := model.undirected(), values).spec()
    if isinstance(model, Directed):
        spec["directed"] = {"order": model.order} | ({"keep_top": model.top} if model.top else {})
        for name, value in model.parameters.items():
            if name not in base.parameters and (
                name in model.fixed or (values and name not in model.unset)
            ):
                entry = _with_settings(value, {"fixed": True} if name in model.fixed else {})
                spec.setdefault("recognition", {})[name.removeprefix("recognition.")] = entry
    return spec


class _Writer:
    def __init__(self, model: Model, values: bool) -> None:
        self._model, self._has_values = model, values
        self._uses = Counter(
            n for part in model.parts for n in model.parameter_names(part).values()
        )
        self._named: dict[str, Any] = {}
        self._seen: set[str] = set()
        self._numbers: dict[str, int] = {}

    def spec(self) -> dict[str, Any]:
        model = self._model
        groups = {name: self._group(group) for name, group in model.groups.items()}
        terms = [self._term(term) for term in model.terms]
        evidence = {name: _evidence(values) for name, values in model.evidence.items()}
        spec = {"constant": model.constant, "parameters": self._named, "groups": groups}
        spec |= {"terms": terms, "evidence": evidence}
        return {key: value for key, value in spec.items() if value or key == "groups"}

    def _group(self, group: Group) -> dict[str, Any]:
        entry: dict[str, Any] = {"kind": group.kind}
        if group.shape or group.labels is not None:
            entry["shape"] = group.shape[0] if len(group.shape) == 1 else group.shape
        entry |= {"hidden": True} if group.hidden else {}
        entry |= {} if group.labels is None else {"labels": group.labels}
        options = {key: value for key, value in group.options().items() if value is not None}
        return entry | options | _set(self._parameters(group))

    def _term(self, term: Term) -> dict[str, Any]:
        params, arrays = self._parameters(term), term.arrays()
        entry: dict[str, Any] = {"kind": term.kind, "units": list(map(_units, term.selections))}
        if isinstance(term, FunctionTerm) and not term.options():
            entry["units"] = [_argument(*pair, params) for pair in term.arguments.items()]
        elif type(term) in (Coupling, Product, Table):
            params = _set(params)
            if "edges" in arrays:
                shape = [selection.size for selection in term.selections]
                params["mask"] = {"shape": shape, "edges": arrays["edges"].T.tolist()}
        else:
            saved = {key: _array(array) for key, array in arrays.items()}
            return entry | {"parameters": params, "arrays": saved, "options": term.options()}
        is_triangle = isinstance(term, Coupling) and term.symmetric and "edges" not in arrays
        size = term.selections[0].size
        if term.kept is not None and not (is_triangle and 2 * term.n_cliques == size * (size - 1)):
            entry["keep"] = term.kept.astype(int).tolist()
        return entry | ({"parameters": params} if params.keys() & TERM_KEYS else params)

    def _parameters(self, part: Group | Term) -> dict[str, Any]:
        """Each role's value, or the name under which `[parameters]` has it."""
        owner = part.name if isinstance(part, Group) else "-".join(g.name for g in part.groups)
        entries = {}
        for role, name in self._model.parameter_names(part).items():
            is_default = name == self._next_default(f"{owner}.{role}")
            self._seen.add(name)
            if is_default and self._uses[name] == 1 and not part.params[role].name:
                entries[role] = self._value(part, role, name)
            else:
                self._named.setdefault(name, self._value(part, role, name))
                entries[role] = name
        return entries

    def _next_default(self, stem: str) -> str:
        """What the reader would call the next parameter of this stem that has no name."""
        name = f"{stem}.{self._numbers[stem]}" if stem in self._numbers else stem
        while name in self._seen:
            self._numbers[stem] = self._numbers.get(stem, 1) + 1
            name = f"{stem}.{self._numbers[stem]}"
        return name

    def _value(self, part: Group | Term, role: str, name: str) -> Any:
        model, value = self._model, self._model.parameters[name]
        is_fixed, settings = name in model.fixed, dict[str, Any]()
        is_plain = isinstance(part, Group | Coupling | Product | Table) and self._uses[name] == 1
        is_learned = (
            not is_fixed and value.shape == part.param_shape(role) and np.isfinite(value).all()
        )
        if name in model.unset or (is_plain and is_learned and not self._has_values):
            return {}
        if is_fixed or (isinstance(part, FunctionTerm) and role in part.formula.fixed):
            settings["fixed"] = is_fixed
        if isinstance(part, FunctionTerm) and (ndim := part.arrays().get(f"{role}.event_ndim")):
            settings["event_ndim"] = int(ndim)
        return _with_settings(value, settings)


def _with_settings(value: Array, settings: dict[str, Any]) -> Any:
    written = _array(value)
    if not settings:
        return written
    return (written if isinstance(written, dict) else {"value": written}) | settings


def _set(params: Mapping[str, Any]) -> dict[str, Any]:
    return {role: value for role, value in params.items() if value != {}}


def _array(array: Array) -> Any:
    if not array.size or (array.size > _FEW and (array == array.flat[0]).all()):
        return {"value": array.flat[0] if array.size else array.dtype.type(), "shape": array.shape}
    return array.tolist()


def _evidence(values: Array) -> Any:
    cells = [np.nan if value is None else value for value in values.ravel().tolist()]
    return cells if values.ndim or isinstance(cells[0], tuple) else cells[0]


def _units(selection: Selection) -> Any:
    group = selection.group
    return as_index_text(selection) or {"group": group.name, "units": _array(selection.units)}


def _argument(name: str, argument: Values, params: dict[str, Any]) -> Any:
    """One argument of a function term. A sum takes its own parameters out of `params`."""
    selection, mask = argument.selection, argument.mask
    if not isinstance(argument, Sum):
        if mask is None:
            return _units(selection)
        rows = zip(selection.units, mask, strict=True)
        return [_units(Selection(selection.group, units[present])) for units, present in rows]
    entry = {"sum": _units(selection)} | {r: params.pop(f"{name}_{r}") for r in argument.params}
    if argument.axes != (len(argument.full_shape) - 1,):
        entry["axis"] = argument.axes
    return entry if mask is None else entry | {"mask": _array(mask.astype(int))}


def _lines(spec: Mapping[str, Any]) -> Iterator[str]:
    """TOML with a table for each group and term, and every value inline.

    The writing libraries put each item of an array on its own line, or take minutes over weights.
    """
    sections = [("", {key: spec[key] for key in ("constant", "directed") if key in spec})]
    sections += [("[parameters]", spec["parameters"])] if "parameters" in spec else []
    groups = [(f"[groups.{_key(name)}]", table) for name, table in spec["groups"].items()]
    sections += groups or [("[groups]", {})]
    sections += [("[[terms]]", table) for table in spec.get("terms", [])]
    sections += [(f"[{key}]", spec[key]) for key in ("recognition", "evidence") if key in spec]
    for heading, table in sections:
        yield from ("", heading) if heading else ()
        for key, value in table.items():
            line = f"{_key(key)} = {_toml(value)}"
            if len(line) > _WIDTH and isinstance(value, list | tuple):
                items = [f"{_toml(item)}," for item in value]
                count = max((_WIDTH - 4) // (max(map(len, items)) + 1), 1)
                rows = (" ".join(items[i : i + count]) for i in range(0, len(items), count))
                line = "\n    ".join([f"{_key(key)} = [", *rows]) + "\n]"
            yield line


def _key(key: str) -> str:
    return key if re.fullmatch(r"[A-Za-z0-9_-]+", key) else _toml(key)


def _toml(value: Any) -> str:
    match value.item() if isinstance(value, np.generic) else value:
        case bool(truth):
            return str(truth).lower()
        case int(number) | float(number):
            return repr(number)
        case str(text):
            return json.dumps(text, ensure_ascii=False).replace("\x7f", "\\u007f")
        case list(items) | tuple(items):
            return f"[{', '.join(map(_toml, items))}]"
        case dict(table):
            pairs = ", ".join(f"{_key(key)} = {_toml(item)}" for key, item in table.items())
            return f"{{ {pairs} }}" if pairs else "{}"
    raise TypeError(f"a spec cannot hold {value!r}; use texts, numbers and tuples of them")
