"""Reading a spec. It names registered kinds and gives them data, so it runs no code of its own."""

import contextlib
import difflib
import inspect
import math
import tomllib
from collections.abc import Callable, Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from energymodels.io.contents import FormatError, PathLike, read_text
from energymodels.io.data.arrays import read_npy
from energymodels.io.data.kinds import required_options
from energymodels.io.model_file import as_label, checked_selection
from energymodels.io.spec.indexing import select
from energymodels.model.model import Model, check_size
from energymodels.model.receptive_fields import receptive_fields
from energymodels.model.store import MAX_NUMBERS
from energymodels.numerics.checks import as_count, as_floats, unknown_name
from energymodels.parameters import Fixed, Param
from energymodels.registry import TERMS, UNITS
from energymodels.terms import Sum, Term
from energymodels.units import Group

__all__ = ["TERM_KEYS", "read"]

_MOST_BYTES = 2**26
_TOP_KEYS = (
    "groups",
    "terms",
    "parameters",
    "constant",
    "without",
    "evidence",
    "directed",
    "recognition",
)
TERM_KEYS = ("kind", "units", "keep", "parameters", "options", "arrays")
_TYPE_NAMES: dict[type, str] = {dict: "a table", list: "an array", str: "a text"}
_PARAM_KEYS = {"fixed", "name", "event_ndim"}
_ARRAY_KEYS = {"value", "file", "shape", "edges"}


def read(path: PathLike) -> Model:
    text = read_text(path, most_bytes=_MOST_BYTES).data.decode()
    try:
        spec = tomllib.loads(text.replace("\r\n", "\n").replace("\r", "\n"))
    except (ValueError, RecursionError) as error:
        raise FormatError(f"{path} is not TOML: {error}") from None
    return _Reader(Path(path)).model(spec)


class _Reader:
    def __init__(self, path: Path) -> None:
        self._path, self._keys = path, list[str]()
        self._groups: dict[str, Group] = {}
        self._params: dict[str, Param] = {}
        self._unused: set[str] = set()

    def model(self, spec: dict[str, Any]) -> Model:
        with self._at(""):
            _check_keys(spec, _TOP_KEYS, "groups")
        for name, entry in self._entries(spec, "parameters"):
            with self._at(f"parameters.{name}"):
                entry = entry if isinstance(entry, dict) else {"value": entry}
                self._params[name] = self._value({"name": name} | entry)
                self._unused.add(name)
        n_features = 0
        for name, entry in self._entries(spec, "groups"):
            with self._at(f"groups.{name}"):
                group = self._groups[name] = self._group(name, _expect(entry, dict))
                check_size(n_features := n_features + max(group.size, 1) * group.width)
        parts: list[Any] = list(self._groups.values())
        for number, entry in self._entries(spec, "terms", list):
            with self._at(f"terms[{number}]"):
                parts.append(self._term(_expect(entry, dict)))
        with self._at(""):
            if self._unused:
                raise ValueError(f"parameters.{min(self._unused)} is used by no group or term")
            model = Model(*parts, constant=spec.get("constant", 0.0))
        return self._derived(model, spec)

    def _derived(self, model: Model, spec: dict[str, Any]) -> Model:
        for number, entry in self._entries(spec, "without", list):
            with self._at(f"without[{number}]"):
                if len(pair := _expect(entry, list)) != 2:
                    raise ValueError('expected two selections to separate, such as ["v", "v"]')
                model = model.without(*map(self._argument, pair))
        if (direction := spec.get("directed", False)) is not False:
            with self._at("directed"):
                settings = {} if direction is True else _expect(direction, dict)
                _check_keys(settings, ["order", "keep_top"])
                model = model.directed(**settings)
        for name, value in self._entries(spec, "recognition"):
            with self._at(f"recognition.{name}"):
                model = model.with_parameters({f"recognition.{name}": self._value(value)})
        for name, values in self._entries(spec, "evidence"):
            with self._at(f"evidence.{name}"):
                states = self._groups[name].options().get("states") if name in self._groups else 0
                if isinstance(states, tuple) and any(isinstance(s, tuple) for s in states):
                    values = list(as_label(values))
                model = model.given(
                    {name: self._value(values) if isinstance(values, dict) else values}
                )
        return model

    def _group(self, name: str, entry: dict[str, Any]) -> Group:
        kind = _kind(entry, UNITS, {})
        known = ["kind", "shape", "hidden", "bias", "labels", *kind.option_names]
        _check_keys(
            entry, dict.fromkeys([*known, *_keywords(kind, (), 1)]), *required_options(kind)
        )
        plain: dict[str, Any] = {
            key: as_label(entry[key]) for key in ("states", "labels") if key in entry
        }
        if "labels" in plain and "shape" not in entry:
            plain["shape"] = len(_expect(entry["labels"], list))
        others = {key: entry[key] for key in entry if key not in ("kind", *plain)}
        group: Group = self._call(kind, [name], others, **plain)
        return group

    def _term(self, entry: dict[str, Any]) -> Term | Model:
        kind = _kind(entry, TERMS, {"receptive_fields": receptive_fields})
        with self._at("units"):
            units = [self._argument(item) for item in _expect(entry.get("units", []), list)]
        keywords = {key: value for key, value in entry.items() if key not in TERM_KEYS}
        keywords |= dict(self._entries(entry, "parameters"))
        if "options" in entry or "arrays" in entry:
            term = self._restored(kind, units, keywords, entry)
        else:
            known = [*TERM_KEYS, *_keywords(kind, keywords, len(units))]
            _check_keys(entry | keywords, known, "units")
            term = self._call(kind, units, keywords)
        if isinstance(term, Model):
            self._groups = dict(term.groups) | self._groups
        if "keep" in entry:
            with self._at("keep"):
                term = term.keeping(as_floats("keep", self._value(entry["keep"])))
        return term  # type: ignore[no-any-return]

    def _restored(self, kind: Any, units: list[Any], params: Any, entry: dict[str, Any]) -> Any:
        """A term in the form that model files give it, for kinds that need more than parameters."""
        values = {role: self._value(value) for role, value in params.items()}
        params = {k: v if isinstance(v, Param) else Param(v) for k, v in values.items()}
        arrays = {key: np.asarray(self._value(v)) for key, v in self._entries(entry, "arrays")}
        options = dict(self._entries(entry, "options"))
        return kind.restore([selection[...] for selection in units], params, arrays, **options)

    def _argument(self, item: Any) -> Any:
        if isinstance(item, str):
            return select(item, self._groups)
        if isinstance(item, list):
            return [self._argument(part) for part in item]
        if "sum" in _expect(item, dict):
            _check_keys(item, ["sum", *_keywords(Sum, item, 1)])
            settings = {key: value for key, value in item.items() if key != "sum"}
            return self._call(Sum, [self._argument(item["sum"])], settings)
        _check_keys(item, ["group", "units", "labels", "sum"], "group")
        if item["group"] not in self._groups:
            raise unknown_name("group", item["group"], self._groups)
        group = self._groups[item["group"]]
        if "labels" in item:
            return group.at(*as_label(_expect(item["labels"], list)))
        return (
            checked_selection(group, np.asarray(self._value(item["units"])))
            if "units" in item
            else group
        )

    def _call(self, kind: Callable[..., Any], first: list[Any], entries: Any, **plain: Any) -> Any:
        keywords = {}
        for key, value in entries.items():
            with self._at(key):
                keywords[key] = self._value(value)
        try:
            return kind(*first, **keywords, **plain)
        except (TypeError, ValueError) as error:
            # A text is a parameter's name, unless the kind has a use for it.
            for key, value in keywords.items():
                if isinstance(value, str) and "real numbers" in str(error):
                    raise unknown_name(
                        f"{key}, among the parameters,", value, self._params
                    ) from None
            raise

    def _value(self, value: Any) -> Any:
        if isinstance(value, str) and value in self._params:
            self._unused.discard(value)
            return self._params[value]
        if not isinstance(value, dict):
            return value
        _check_keys(value, sorted(_PARAM_KEYS | _ARRAY_KEYS))
        array = self._array(value)
        if value and not value.keys() & _PARAM_KEYS:
            return array
        if not isinstance(fixed := value.get("fixed", False), bool):
            raise TypeError(
                f"fixed is {fixed!r:.40}; write {{ value = {fixed!r:.40}, fixed = true }}"
            )
        return (Fixed if fixed else Param)(array, value.get("name"), value.get("event_ndim"))

    def _array(self, entry: dict[str, Any]) -> Any:
        array = entry.get("value")
        if "file" in entry:
            if "value" in entry:
                raise ValueError("it has both a file and a value; expected one")
            array = read_npy(self._path.parent / _expect(entry["file"], str))
        if "shape" not in entry and "edges" not in entry:
            return array
        shape = [as_count("shape", size, 0) for size in _expect(entry.get("shape", []), list)]
        if "edges" in entry:
            ends = np.asarray(
                self._value(entry["edges"]) if entry["edges"] else np.zeros((0, 2), int)
            )
            if len(shape) != 2 or ends.shape[1:] != (2,) or ends.dtype.kind not in "iu":
                raise ValueError("expected edges such as [[0, 1], [1, 2]], and the matrix's shape")
            check_size(max(shape))
            weights = np.broadcast_to(1 if array is None else array, len(ends))
            return sparse.coo_array((weights, ends.T), tuple(shape))
        if math.prod(max(size, 1) for size in shape) > MAX_NUMBERS:
            raise ValueError(f"the shape {shape} exceeds the limit of {MAX_NUMBERS:,} numbers")
        return np.broadcast_to(0 if array is None else array, shape)

    def _entries(self, table: dict[str, Any], key: str, kind: type = dict) -> list[Any]:
        with self._at(key):
            entries = _expect(table.get(key, kind()), kind)
        return list(entries.items() if kind is dict else enumerate(entries, 1))

    @contextlib.contextmanager
    def _at(self, key: str) -> Iterator[None]:
        self._keys.append(key)
        try:
            yield
        except _SpecError:
            raise
        # Any value may be of the wrong kind, and fail anywhere in NumPy or a constructor.
        except Exception as error:
            place = ", at " + ".".join(self._keys) if any(self._keys) else ""
            raise _SpecError(f"{self._path}{place}: {error}") from error
        finally:
            self._keys.pop()


class _SpecError(FormatError):
    pass


def _expect(value: Any, kind: type) -> Any:
    if not isinstance(value, kind):
        expected = _TYPE_NAMES[kind]
        hint = "; write each term under [[terms]]" * (kind is list and isinstance(value, dict))
        raise TypeError(f"expected {expected}, and found {value!r:.60}{hint}")
    return value


def _check_keys(table: Mapping[str, Any], known: Collection[str], *required: str) -> None:
    for key in table:
        if key not in known:
            raise ValueError(str(unknown_name("it", key, known)).replace("name", "key", 1))
    for key in required:
        if key not in table:
            raise ValueError(f"it lacks the key {key!r}")


def _kind(entry: dict[str, Any], registry: Mapping[str, Any], others: Mapping[str, Any]) -> Any:
    if "kind" not in entry:
        close = difflib.get_close_matches("kind", entry, 1) or [k for k in entry if k == "type"]
        raise ValueError("it lacks the key 'kind'" + (f"; rename {close[0]!r}" if close else ""))
    name, known = _expect(entry["kind"], str), [*registry, *others]
    # The class em.Binary is the kind "binary".
    if (name := name if name in known else name.lower()) not in known:
        raise unknown_name("kind", entry["kind"], known)
    return others.get(name) or registry[name]


def _keywords(kind: Any, given: Collection[str], n_positional: int) -> list[str]:
    """The keywords that follow this many positional arguments; with `**`, those `given` too."""
    if isinstance(kind, type):  # Its `__new__` may take anything.
        kind, n_positional = inspect.getattr_static(kind, "__init__"), n_positional + 1
    parameters = list(inspect.signature(kind).parameters.values())
    taken = [p for p in parameters if p.kind is p.POSITIONAL_OR_KEYWORD][:n_positional]
    named = (p for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY))
    takes_any = any(p.kind is p.VAR_KEYWORD for p in parameters)
    return [p.name for p in named if p not in taken] + list(given) * takes_any
