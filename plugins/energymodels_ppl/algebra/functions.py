"""Functions of expressions. NumPy's functions of the same names call these."""

import functools
import operator
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index
from scipy import sparse

from energymodels_ppl.algebra.expr import (
    NUMPY_FUNCTIONS,
    Axis,
    Expr,
    array,
    call,
    matmul,
    truth,
)

__all__ = [
    "clip",
    "concatenate",
    "exp",
    "isin",
    "log",
    "log1p",
    "logsumexp",
    "maximum",
    "minimum",
    "one_hot",
    "roll",
    "sigmoid",
    "softmax",
    "softplus",
    "sqrt",
    "stack",
    "take",
    "tanh",
    "where",
]


def where(condition: Any, a: Any, b: Any) -> Expr:
    """`a` where the condition holds, and `b` elsewhere. It stands for Python's `if`."""
    return _choose(truth(condition), [array(b), array(a)])


def exp(x: Any) -> Expr:
    return call("exp", x)


def log(x: Any) -> Expr:
    return call("log", x)


def log1p(x: Any) -> Expr:
    return call("log1p", x)


def sqrt(x: Any) -> Expr:
    return call("sqrt", x)


def tanh(x: Any) -> Expr:
    return call("tanh", x)


def sigmoid(x: Any) -> Expr:
    """1 / (1 + exp(−x))."""
    return call("sigmoid", x)


def softplus(x: Any) -> Expr:
    """log(1 + exp(x))."""
    return call("softplus", x)


def minimum(a: Any, b: Any) -> Expr:
    return call("minimum", a, b)


def maximum(a: Any, b: Any) -> Expr:
    return call("maximum", a, b)


def clip(x: Any, low: Any, high: Any) -> Expr:
    return minimum(maximum(x, -np.inf if low is None else low), np.inf if high is None else high)


def logsumexp(x: Any, axis: Axis = None, keepdims: bool = False) -> Expr:
    return array(x).reduce("logaddexp", axis, keepdims)


def softmax(x: Any, axis: int = -1) -> Expr:
    return exp(array(x) - logsumexp(x, axis, keepdims=True))


def one_hot(x: Any, n_states: int | None = None) -> Expr:
    """A last axis that is 1 at the value of `x`. Labelled values need no `n_states`."""
    x = array(x)
    if n_states is None and x.states is None:
        raise TypeError(f"one_hot needs n_states, since {x!r} has no labels")
    positions = np.arange(n_states or len(x.states or ()))
    return call("equal", Expr(x.node, x.shape)[..., None], positions)


def isin(x: Any, values: Iterable[Hashable]) -> Expr:
    """1 where `x` is one of the values."""
    x = array(x)
    return call("maximum", np.zeros(x.shape), *(x == value for value in values)).astype(bool)


def take(table: Any, index: Any, axis: int = 0) -> Expr:
    """table[index] along an axis, for an index that may be random."""
    whole, index = array(table), index.astype(float) if isinstance(index, Expr) else index
    return whole[(slice(None),) * normalize_axis_index(axis, whole.ndim) + (index,)]


def roll(x: Any, shift: Any, axis: Axis = None) -> Expr:
    """As `np.roll`; it gives lattices their periodic edges."""
    return _rearranged(np.roll, x, shift, axis)


def stack(arrays: Iterable[Any], axis: int = 0) -> Expr:
    """As `np.stack`, except that the arrays broadcast together."""
    parts = [array(part) for part in arrays]
    shape = np.broadcast_shapes(*(part.shape for part in parts))
    place = (slice(None),) * normalize_axis_index(axis, len(shape) + 1) + (None,)
    return concatenate([part.broadcast_to(shape)[place] for part in parts], axis)


def concatenate(arrays: Iterable[Any], axis: int = 0) -> Expr:
    parts = [array(part) for part in arrays]
    shape = np.concatenate([np.zeros(part.shape, bool) for part in parts], axis).shape
    parts = [part for part in parts if part.shape[axis]] or parts[:1]
    sizes, axis = np.array([part.shape[axis] for part in parts]), axis % len(shape)
    starts, places = np.cumsum(sizes) - sizes, np.arange(shape[axis])
    stretched = [
        take(part, np.clip(places - start, 0, size - 1), axis)
        for part, start, size in zip(parts, starts, sizes, strict=True)
    ]
    owners = np.repeat(range(len(parts)), sizes).reshape(-1, *(1,) * (len(shape) - axis - 1))
    return _choose(array(owners), stretched) if len(parts) > 1 else parts[0]


def _choose(selector: Expr, branches: Sequence[Expr]) -> Expr:
    states = branches[0].states
    if any(branch.states != states for branch in branches):
        raise TypeError("labelled values can only be combined with others of the same states")
    chosen = call("choose", selector, *(Expr(branch.node, branch.shape) for branch in branches))
    return Expr(chosen.node, chosen.shape, states)


def _rearranged(function: Callable[..., Any], x: Any, *args: Any, **options: Any) -> Expr:
    """What a NumPy function that only moves entries about makes of `x`."""
    whole = array(x)
    return whole.ravel()[function(np.arange(whole.size).reshape(whole.shape), *args, **options)]


def _dot(a: Any, b: Any) -> Expr:
    ranks = [(x if sparse.issparse(x) else array(x)).ndim for x in (a, b)]
    if ranks[1] > 2:
        raise TypeError("np.dot takes at most a matrix on the right; for stacks of them, use @")
    return matmul(a, b) if all(ranks) else call("multiply", a, b)


def _diag(x: Expr, k: int = 0) -> Expr:
    entries = _rearranged(np.diag, x, k)
    return entries if x.ndim > 1 else where(np.diag(np.ones(x.size), k), entries, 0)


def _diff(x: Expr, *, axis: int = -1) -> Any:
    return take(x, slice(1, None), axis) - take(x, slice(-1), axis)


def _cumsum(x: Expr, axis: int | None = None) -> Expr:
    x = x.ravel() if axis is None else x.swapaxes(axis, -1)
    return matmul(x, np.tri(x.shape[-1]).T).swapaxes(axis or 0, -1)


def _on_expressions(function: Callable[..., Any], convert: Callable[[Any], Expr] = array) -> Any:
    return lambda *operands: function(*map(convert, operands))


def _equality(compare: Callable[[Any, Any], Any]) -> Any:
    return lambda a, b: compare(a, b) if isinstance(a, Expr) else compare(b, a)


_ELEMENTWISE = (
    "absolute add ceil cos divide exp expm1 floor floor_divide gammaln less less_equal log log1p "
    "logaddexp maximum minimum multiply power remainder rint sign sin sqrt tanh"
)
_METHODS = "all any broadcast_to max mean min prod ravel reshape sum swapaxes transpose"
_REARRANGEMENTS = "diagonal expand_dims flip moveaxis repeat squeeze tile"

NUMPY_FUNCTIONS.update(
    {name: functools.partial(call, name) for name in _ELEMENTWISE.split()}
    | {name: getattr(Expr, name) for name in _METHODS.split()}
    | {name: functools.partial(_rearranged, getattr(np, name)) for name in _REARRANGEMENTS.split()}
    | {f.__name__: f for f in (clip, concatenate, isin, matmul, roll, stack, where)}
    | {f.__name__[1:]: f for f in (_cumsum, _diag, _diff, _dot)},
    subtract=_on_expressions(operator.sub),
    negative=operator.neg,
    greater=_on_expressions(operator.gt),
    greater_equal=_on_expressions(operator.ge),
    equal=_equality(operator.eq),
    not_equal=_equality(operator.ne),
    bitwise_and=_on_expressions(operator.and_),
    bitwise_or=_on_expressions(operator.or_),
    bitwise_xor=_on_expressions(operator.xor),
    invert=operator.invert,
    logical_and=_on_expressions(operator.and_, truth),
    logical_or=_on_expressions(operator.or_, truth),
    logical_xor=_on_expressions(operator.xor, truth),
    logical_not=_on_expressions(operator.invert, truth),
    square=lambda x: x**2,
    expit=sigmoid,
    outer=lambda a, b: array(a).ravel()[:, None] * array(b).ravel(),
    take=lambda x, index, axis=None: take(x.ravel() if axis is None else x, index, axis or 0),
    shape=operator.attrgetter("shape"),
    ndim=operator.attrgetter("ndim"),
)
