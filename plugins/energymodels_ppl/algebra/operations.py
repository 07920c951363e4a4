"""The elementwise operations, each for arrays and as source code for scalars."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from energymodels_ppl.algebra.sources import Array

__all__ = ["COMPARISONS", "IDENTITIES", "OPERATIONS", "Operation", "calculate", "calculate_along"]


class Operation(NamedTuple):
    function: Callable[..., Any]
    source: str
    is_increasing: bool = False


def _comparison(function: Callable[..., Any], symbol: str) -> Operation:
    return Operation(lambda a, b: function(a, b) * 1.0, f"1.0 if {{0}} {symbol} {{1}} else 0.0")


def _weigh(a: Array, b: Array) -> Array:
    return np.where((a == 0) | (b == 0), 0.0, a * b)


def _choose(selector: Array, *branches: Array) -> Array:
    chosen = branches[0]
    for number, branch in enumerate(branches[1:], 1):
        chosen = np.where(selector == number, branch, chosen)
    return chosen


COMPARISONS = {
    "equal": _comparison(np.equal, "=="),
    "not_equal": _comparison(np.not_equal, "!="),
    "less": _comparison(np.less, "<"),
    "less_equal": _comparison(np.less_equal, "<="),
}

OPERATIONS = COMPARISONS | {
    "add": Operation(np.add, "{0} + {1}", True),
    "multiply": Operation(np.multiply, "{0} * {1}"),
    # A product in which 0 wins over inf and NaN, as it must in x·log p.
    "weigh": Operation(_weigh, "0.0 if {0} == 0.0 or {1} == 0.0 else {0} * {1}"),
    "divide": Operation(np.divide, "np.divide({0}, {1})"),
    "floor_divide": Operation(np.floor_divide, "np.floor_divide({0}, {1})"),
    "remainder": Operation(np.remainder, "np.remainder({0}, {1})"),
    "power": Operation(np.power, "np.power({0}, {1})"),
    "minimum": Operation(np.minimum, "min({0}, {1})", True),
    "maximum": Operation(np.maximum, "max({0}, {1})", True),
    "logaddexp": Operation(np.logaddexp, "np.logaddexp({0}, {1})", True),
    "absolute": Operation(np.abs, "abs({0})"),
    "sign": Operation(np.sign, "np.sign({0})", True),
    "floor": Operation(np.floor, "np.floor({0})", True),
    "ceil": Operation(np.ceil, "np.ceil({0})", True),
    "rint": Operation(np.rint, "np.rint({0})", True),
    "sqrt": Operation(np.sqrt, "np.sqrt({0})", True),
    "exp": Operation(np.exp, "np.exp({0})", True),
    "expm1": Operation(np.expm1, "np.expm1({0})", True),
    "log": Operation(np.log, "np.log({0})", True),
    "log1p": Operation(np.log1p, "np.log1p({0})", True),
    "sin": Operation(np.sin, "np.sin({0})"),
    "cos": Operation(np.cos, "np.cos({0})"),
    "tanh": Operation(np.tanh, "np.tanh({0})", True),
    "sigmoid": Operation(special.expit, "1.0 / (1.0 + np.exp(-{0}))", True),
    # log1p is several times slower than log, and is needed only for tiny results.
    "softplus": Operation(
        lambda x: np.logaddexp(0, x),
        "max({0}, 0.0) + np.log(1.0 + np.exp(-abs({0}))) if {0} > -9.0 else np.log1p(np.exp({0}))",
        True,
    ),
    # Only positive arguments arise from densities; the others forbid the state.
    "gammaln": Operation(
        lambda x: np.where(x > 0, special.gammaln(x), np.inf),
        "math.lgamma({0}) if {0} > 0.0 else np.inf",
    ),
    # The log-weight of a constraint that is this far from being met.
    "require": Operation(lambda x: np.where(x == 0, 0.0, -np.inf), "0.0 if {0} == 0 else -np.inf"),
    # The branch that the first argument numbers. Its source has a clause for each branch.
    "choose": Operation(_choose, ""),
}

# The operations that take any number of arguments, with their results for none. Those that are
# NumPy's own can reduce an axis.
IDENTITIES = {
    "add": 0.0,
    "multiply": 1.0,
    "weigh": 1.0,
    "minimum": np.inf,
    "maximum": -np.inf,
    "logaddexp": -np.inf,
}


def calculate(name: str, *arguments: Array) -> Array:
    function = OPERATIONS[name].function
    with np.errstate(all="ignore"):
        if name in IDENTITIES:
            return np.asarray(functools.reduce(function, arguments))
        return np.asarray(function(*arguments))


def calculate_along(name: str, values: Array, axis: int) -> Array:
    with np.errstate(all="ignore"):
        return np.asarray(getattr(np, name).reduce(values, axis=axis))
