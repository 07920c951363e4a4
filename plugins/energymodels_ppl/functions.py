"""Function terms that are saved as expression trees.

A tree is JSON: `units` and `numbers` say which of the function's positional and keyword arguments
are arrays, and `steps` lists nodes, each of which refers to earlier ones by position.

| Step | Value |
| --- | --- |
| `["number", "0.5"]` | A constant |
| `["units", i]`, `["numbers", i]` | An argument that is a single number |
| `["units", i, step]`, `["numbers", i, step]` | The entry of an array at a flat index |
| `["counter", depth]` | The position in the enclosing reduction of that depth |
| `["reduce", operation, depth, length, step]` | A reduction |
| `[operation, step, ...]` | One of `OPERATIONS` |

Only checked integers, floats and this package's own templates reach the generated source.
"""

import functools
import json
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

import energymodels as em
from energymodels_ppl.algebra.operations import IDENTITIES, OPERATIONS
from energymodels_ppl.algebra.sources import Array

__all__ = ["Expression", "formula_of"]

_KIND = "ppl.expression"
_MOST_STEPS = 20_000
# One call may evaluate this many steps, counting each turn of a reduction.
_MOST_WORK = 10**10
_MOST_DEPTH = 12


class Expression:
    """What rebuilds such a term from a model file."""

    @staticmethod
    def restore(
        selections: Sequence[em.Selection],
        params: Mapping[str, em.Param],
        arrays: Mapping[str, Array],
        **tree: Any,
    ) -> em.Term:
        return formula_of(tree).restore(selections, params, arrays)


def formula_of(tree: Mapping[str, Any]) -> em.Formula:
    """The formula that a tree describes. Equal trees share one, and so are compiled once."""
    return _formula(json.dumps(tree, sort_keys=True))


@functools.lru_cache(maxsize=256)
def _formula(text: str) -> em.Formula:
    tree = json.loads(text)
    namespace: dict[str, Any] = {"np": np, "math": math}
    exec(_Writer(tree).source(), namespace)
    vectors = [f"units{i}" for i, is_array in enumerate(tree["units"]) if is_array]
    settings: dict[str, Any] = {
        "name": _KIND,
        "vectors": vectors,
        "options": tree,
        "register": False,
    }
    return em.Formula(namespace["expression"], is_constraint=tree["is_constraint"], **settings)


class _Writer:
    def __init__(self, tree: Mapping[str, Any]) -> None:
        self._tree, self._steps = tree, tree["steps"]
        self._lines: list[str] = []
        self._work = 0
        if not 0 < len(self._steps) <= _MOST_STEPS:
            raise ValueError(
                f"an expression has {len(self._steps):,} steps; the limit is {_MOST_STEPS:,}. "
                "Write it on whole arrays, in place of a Python loop"
            )

    def source(self) -> str:
        result = self._write(len(self._steps) - 1, {}, [])
        units, numbers = (
            [f"{k}{i}" for i in range(len(self._tree[k]))] for k in ("units", "numbers")
        )
        signature = ", ".join(units + (["*", *numbers] if numbers else []))
        # Where a log-weight has no value, as after an overflow far out in a tail, it forbids.
        energy = f"-{result} if {result} < np.inf else np.inf"
        returned = result if self._tree["is_constraint"] else energy
        return "\n".join([f"def expression({signature}):", *self._lines, f"    return {returned}"])

    def _write(self, place: int, known: dict[int, str], loops: list[int]) -> str:
        """Write the lines that a step needs inside these loops, and return its name."""
        if place in known:
            return known[place]
        self._work += math.prod(loops)
        if self._work > _MOST_WORK or len(self._lines) > 4 * _MOST_STEPS:
            raise ValueError(f"an expression takes more than {_MOST_WORK:,} steps for one clique")

        def earlier(step: Any) -> str:
            return self._write(_whole(step, place), known, loops)

        kind, *rest = self._steps[place]
        if kind == "counter":
            return f"i{_whole(rest[0], len(loops))}"
        if kind == "number":
            number = float(rest[0])
            value = repr(number).replace("inf", "np.inf").replace("nan", "np.nan")
        elif kind in ("units", "numbers"):
            value = f"{kind}{_whole(rest[0], len(self._tree[kind]))}"
            if rest[1:]:
                value += f".flat[min(max(int({earlier(rest[1])}), 0), {value}.size - 1)]"
            value = f"np.float64({value})"
        elif kind == "reduce":
            value = self._write_loop(place, known, loops)
        elif kind == "choose":
            selector, *branches, value = map(earlier, rest)
            for number, branch in enumerate(branches):
                value = self._assign(f"{branch} if {selector} == {number} else {value}", loops)
        elif kind in IDENTITIES:
            value, *others = map(earlier, rest)
            for other in others:
                value = self._assign(OPERATIONS[kind].source.format(value, other), loops)
        elif kind in OPERATIONS:
            value = OPERATIONS[kind].source.format(*map(earlier, rest))
        else:
            raise ValueError(f"an expression has the unknown operation {kind!r}")
        known[place] = self._assign(value, loops)
        return known[place]

    def _write_loop(self, place: int, known: dict[int, str], loops: list[int]) -> str:
        _, operation, depth, length, body = self._steps[place]
        if operation not in IDENTITIES or depth != len(loops) or len(loops) >= _MOST_DEPTH:
            raise ValueError(f"an expression has the invalid reduction {self._steps[place]!r}")
        total = self._assign(repr(IDENTITIES[operation]).replace("inf", "np.inf"), loops)
        self._line(f"for i{len(loops)} in range({_whole(length, _MOST_WORK)}):", loops)
        inner = [*loops, length]
        element = self._write(_whole(body, place), dict(known), inner)
        self._line(f"{total} = {OPERATIONS[operation].source.format(total, element)}", inner)
        return total

    def _assign(self, value: str, loops: list[int]) -> str:
        name = f"v{len(self._lines)}"
        self._line(f"{name} = {value}", loops)
        return name

    def _line(self, text: str, loops: list[int]) -> None:
        self._lines.append("    " * (1 + len(loops)) + text)


def _whole(value: Any, limit: int) -> int:
    if type(value) is not int or not 0 <= value < limit:
        raise ValueError(f"an expression has {value!r} where a whole number below {limit} belongs")
    return value


em.TERMS.register(_KIND, Expression)
