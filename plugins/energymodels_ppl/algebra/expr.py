"""`Expr`: an array of random values, which behaves like one of NumPy's."""

import math
import numbers
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextvars import ContextVar
from typing import Any, NoReturn, Self

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from scipy import sparse

from energymodels_ppl.algebra import indexing, nodes
from energymodels_ppl.algebra.evaluation import evaluate, some_values
from energymodels_ppl.algebra.nodes import Leaf, Node
from energymodels_ppl.algebra.operations import COMPARISONS
from energymodels_ppl.algebra.sources import Array, Parameter, Shape, Variable

__all__ = [
    "NUMPY_FUNCTIONS",
    "PANDAS_AXES",
    "Expr",
    "array",
    "broadcast_shapes",
    "call",
    "matmul",
    "numeric",
    "truth",
]

# NumPy's functions by name, as they act on expressions. `functions` fills it.
NUMPY_FUNCTIONS: dict[str, Callable[..., Any]] = {}
# While a program runs, the axes of the pandas objects that its expressions read by position.
PANDAS_AXES: ContextVar[list[Any]] = ContextVar("pandas_axes")

Axis = int | tuple[int, ...] | None
Operator = Callable[[Any, Any], "Expr"]


def _operator(function: Operator) -> tuple[Operator, Operator]:
    """A method and its reflection."""
    return (lambda a, b: function(a, b)), (lambda a, b: function(b, a))


class Expr:
    """An array whose values depend on random variables or parameters.

    It has NumPy's operators, indexing and reductions. Comparisons give 0 or 1. If `states` is not
    None, the values are those labels, which can be compared or used as indices.
    """

    # Makes pandas leave `series * expression` to this class.
    __pandas_priority__ = 5000

    def __init__(
        self, node: Node, shape: Shape, states: tuple[Hashable, ...] | None = None
    ) -> None:
        self.node, self.shape, self.states = node, shape, states

    @classmethod
    def of(cls, source: Variable | Parameter) -> Self:
        """A parameter, or a variable as numbers: for a categorical one, its states' positions."""
        return cls(Leaf.whole(source), source.shape)

    def labelled(self, states: tuple[Hashable, ...] | None) -> "Expr":
        """The labels at these positions. Labels that are numbers behave as numbers."""
        if states is not None and all(isinstance(state, numbers.Real) for state in states):
            return array(states)[self]
        return Expr(self.node, self.shape, states)

    def evaluate(self, values: Mapping[str, Array]) -> Array:
        """The values as (row, *shape), given the sources by name as (row or 1, size)."""
        rows = evaluate(self.node, values)
        aligned = rows.reshape(len(rows), *(1,) * (self.ndim + 1 - rows.ndim), *rows.shape[1:])
        return np.broadcast_to(aligned, (len(rows), *self.shape))

    def __repr__(self) -> str:
        names = dict.fromkeys(repr(leaf.source.name) for leaf, _ in self.node.uses if leaf.source)
        return f"<expression of {', '.join(names) or 'constants'}, shape {self.shape}>"

    def __bool__(self) -> bool:
        if (known := nodes.value_of(self.node)) is not None:
            return bool(np.broadcast_to(known, self.shape))
        raise TypeError(
            f"{self!r} is random, so Python's if, and, or, not, min and max cannot test it. Write "
            "ppl.where(condition, a, b) for `a if condition else b`; &, | and ~ for and, or and "
            "not; and ppl.minimum or ppl.maximum"
        )

    def __array__(self, *_: Any, **__: Any) -> NoReturn:
        raise TypeError(
            f"{self!r} is random, and has no single value. To index an array or a list with it, "
            "write ppl.array(table)[index]; for a sparse matrix, ppl.matmul(matrix, x); and use "
            "ppl's or NumPy's functions, not math's"
        )

    __index__ = __float__ = __array__

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        name = ufunc.__name__ if method == "__call__" else f"{ufunc.__name__}.{method}"
        if "out" in options:
            raise TypeError("a NumPy array cannot hold random values; write a = a + x, not a += x")
        return _numpy_function(name)(*inputs, **options)

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        return _numpy_function(function.__name__)(*args, **options)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError(f"{self!r} is a single value, and has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator["Expr"]:
        return (self[i] for i in range(len(self)))

    def __getitem__(self, key: Any) -> Self:
        items = key if isinstance(key, tuple) else (key,)
        if any(isinstance(x, _Mask) and x.shape and len(x) in self.shape for x in items):
            raise IndexError(
                "a random mask would select a random number of entries; write ppl.where(mask, x, "
                "0), or x[mask.astype(int)] to look up the entries 0 and 1"
            )
        return self._like(*indexing.index(self.node, self.shape, [*map(_as_index, items)]))

    def __setitem__(self, key: Any, value: Any) -> NoReturn:
        raise TypeError(
            "an expression cannot be changed; build another with ppl.where or ppl.stack"
        )

    __add__, __radd__ = _operator(lambda a, b: call("add", a, b))
    __sub__, __rsub__ = _operator(lambda a, b: call("add", a, -array(b)))
    __mul__, __rmul__ = _operator(lambda a, b: call("multiply", a, b))
    __truediv__, __rtruediv__ = _operator(lambda a, b: call("divide", a, b))
    __floordiv__, __rfloordiv__ = _operator(lambda a, b: call("floor_divide", a, b))
    __mod__, __rmod__ = _operator(lambda a, b: call("remainder", a, b))
    __pow__, __rpow__ = _operator(lambda a, b: call("power", a, b))
    __matmul__, __rmatmul__ = _operator(lambda a, b: matmul(a, b))
    __lt__, __gt__ = _operator(lambda a, b: call("less", a, b))
    __le__, __ge__ = _operator(lambda a, b: call("less_equal", a, b))
    __and__, __rand__ = _operator(lambda a, b: call("minimum", _bits("&", a), _bits("&", b)))
    __or__, __ror__ = _operator(lambda a, b: call("maximum", _bits("|", a), _bits("|", b)))
    __xor__, __rxor__ = _operator(lambda a, b: call("not_equal", _bits("^", a), _bits("^", b)))

    def __eq__(self, other: Any) -> "Expr":  # type: ignore[override]
        return call("equal", *_comparable(self, other))

    def __ne__(self, other: Any) -> "Expr":  # type: ignore[override]
        return call("not_equal", *_comparable(self, other))

    def __neg__(self) -> "Expr":
        return call("multiply", -1.0, self)

    def __pos__(self) -> "Expr":
        return self

    def __abs__(self) -> "Expr":
        return call("absolute", self)

    def __invert__(self) -> "Expr":
        return call("equal", _bits("~", self), 0.0)

    def astype(self, dtype: Any) -> "Expr":
        """The same values, cut to whole numbers or to truth values if `dtype` asks for that."""
        kind = np.dtype(dtype).kind
        if kind in "iu" and not _is_boolean(self.node):
            return call("multiply", call("sign", self), call("floor", abs(self)))
        x = truth(self) if kind == "b" else self
        return (_Mask if kind == "b" else Expr)(x.node, x.shape, x.states)

    def broadcast_to(self, shape: Shape) -> "Expr":
        np.broadcast_to(np.broadcast_to(0, self.shape), shape)
        return self._like(self.node, np.broadcast_shapes(shape))

    def reshape(self, *shape: Any) -> "Expr":
        new = np.broadcast_to(0, self.shape).reshape(*shape).shape
        return self._like(indexing.reshape(self.node, self.shape, new), new)

    def ravel(self) -> "Expr":
        return self.reshape(self.size)

    flatten = ravel

    def transpose(self, *axes: Any) -> "Expr":
        # The shape of an array whose axis i has length i spells out the order that NumPy means.
        order = np.empty(range(self.ndim)).transpose(*axes).shape
        shape = tuple(self.shape[axis] for axis in order)
        return self._like(indexing.transpose(self.node, self.shape, order), shape)

    def swapaxes(self, first: int, second: int) -> "Expr":
        return self.transpose(np.empty(range(self.ndim)).swapaxes(first, second).shape)

    @property
    def T(self) -> "Expr":
        return self.transpose()

    @property
    def mT(self) -> "Expr":
        return self.swapaxes(-1, -2)

    def sum(self, axis: Axis = None, *, keepdims: bool = False) -> "Expr":
        return self.reduce("add", axis, keepdims)

    def mean(self, axis: Axis = None, *, keepdims: bool = False) -> "Expr":
        total = self.sum(axis, keepdims=keepdims)
        return call("divide", total, self.size // max(total.size, 1))

    def prod(self, axis: Axis = None, *, keepdims: bool = False) -> "Expr":
        return self.reduce("multiply", axis, keepdims)

    def min(self, axis: Axis = None, *, keepdims: bool = False) -> "Expr":
        return self.reduce("minimum", axis, keepdims)

    def max(self, axis: Axis = None, *, keepdims: bool = False) -> "Expr":
        return self.reduce("maximum", axis, keepdims)

    def all(self, axis: Axis = None, *, keepdims: bool = False) -> "Expr":
        return (
            truth(self).reduce("minimum" if self.size else "multiply", axis, keepdims).astype(bool)
        )

    def any(self, axis: Axis = None, *, keepdims: bool = False) -> "Expr":
        return truth(self).reduce("maximum" if self.size else "add", axis, keepdims).astype(bool)

    def reduce(self, operation: str, axis: Axis = None, keepdims: bool = False) -> "Expr":
        axes = sorted(normalize_axis_tuple(range(self.ndim) if axis is None else axis, self.ndim))
        rest = [a for a in range(self.ndim) if a not in axes]
        node = numeric(self).transpose([*rest, *axes]).node
        for length in (self.shape[a] for a in reversed(axes)):
            is_sum = operation == "add"
            node = indexing.total(node, length) if is_sum else nodes.reduce(operation, node, length)
        result = Expr(node, tuple(self.shape[a] for a in rest))
        kept = [1 if a in axes else size for a, size in enumerate(self.shape)]
        return result.reshape(kept) if keepdims else result

    def _like(self, node: Node, shape: Shape) -> Self:
        return type(self)(node, shape, self.states)


class _Mask(Expr):
    """What NumPy would hold as booleans, and so would not take for positions in an index."""


def array(values: Any) -> Expr:
    """Numbers, or nested lists of numbers and expressions, as an expression.

    Wrap a table in it to index the table by a random variable: `ppl.array(table)[z]`.
    """
    if isinstance(values, Expr):
        return values
    if isinstance(values, list | tuple) and _holds_expression(values):
        stacked: Expr = NUMPY_FUNCTIONS["stack"](values)
        return stacked
    PANDAS_AXES.get([]).extend(getattr(values, "axes", ()))
    found = np.asarray(values.toarray() if sparse.issparse(values) else values)
    if found.dtype.kind not in "biuf":
        shown = repr(values) if found.size == 1 else f"an array of {found.dtype}"
        raise TypeError(f"expected real numbers or an expression, and got {shown}")
    return Expr(nodes.constant(found.astype(np.float64)), found.shape)


def numeric(values: Any) -> Expr:
    if (x := array(values)).states is not None:
        raise TypeError(
            f"{x!r} takes the labels {list(x.states)}, which are not numbers; compare it, as in "
            f"x == {x.states[0]!r}, or use it as an index"
        )
    return x


def call(name: str, *arguments: Any) -> Expr:
    """An elementwise operation."""
    operands = [numeric(argument) for argument in arguments]
    shape = broadcast_shapes("the operands", *(operand.shape for operand in operands))
    is_logic = name in ("minimum", "maximum") and all(isinstance(x, _Mask) for x in operands)
    kind = _Mask if is_logic or name in COMPARISONS else Expr
    return kind(nodes.apply(name, *(operand.node for operand in operands)), shape)


def broadcast_shapes(what: str, *shapes: Shape) -> Shape:
    try:
        return nodes.common_shape(*set(shapes))
    except ValueError:
        shown = ", ".join(map(str, shapes))
        raise ValueError(f"{what} have the shapes {shown}, which do not broadcast") from None


def truth(values: Any) -> Expr:
    """1 where the values are not 0."""
    x = numeric(values)
    return x if _is_boolean(x.node) else call("not_equal", x, 0.0)


def matmul(a: Any, b: Any) -> Expr:
    """a @ b. Either may be a SciPy sparse matrix."""
    a, b = (x if sparse.issparse(x) else array(x) for x in (a, b))
    if not (a.shape and b.shape) or a.shape[-1] != b.shape[-min(2, b.ndim)]:
        raise ValueError(f"matrices of shapes {a.shape} and {b.shape} cannot be multiplied")
    if sparse.issparse(b):
        columns, values = indexing.sparse_rows(b.T)
        return call("multiply", a[..., columns], values).sum(-1)
    if b.ndim > 1:
        b = b.mT
    if sparse.issparse(a):
        product = matmul(b, a.T)
        return product if b.ndim == 1 else product.mT
    if a.ndim > 1 and b.ndim > 1:
        a, b = a[..., None, :], b[..., None, :, :]
    elif b.ndim > 1:
        a = a[None]
    return call("multiply", a, b).sum(-1)


def _numpy_function(name: str) -> Callable[..., Any]:
    if name not in NUMPY_FUNCTIONS:
        raise TypeError(
            f"{name} does not take random variables; those of NumPy's functions that do are "
            + ", ".join(sorted(NUMPY_FUNCTIONS))
        )
    return NUMPY_FUNCTIONS[name]


def _holds_expression(values: Any) -> bool:
    if isinstance(values, list | tuple):
        return any(map(_holds_expression, values))
    return isinstance(values, Expr)


def _is_boolean(node: Node) -> bool:
    if isinstance(node, nodes.Apply | nodes.Reduce):
        if node.name in ("minimum", "maximum", "multiply"):
            return all(map(_is_boolean, node.children))
        return node.name in COMPARISONS
    leaf = node.leaf if isinstance(node, nodes.Pick) else node
    assert isinstance(leaf, Leaf)
    if isinstance(leaf.source, Variable):
        return leaf.source.group.n_states == 2 and leaf.source.interval == (0, 1)
    return leaf.source is None and bool(np.isin(leaf.array, (0, 1)).all())


def _bits(symbol: str, values: Any) -> Expr:
    x = numeric(values)
    if not _is_boolean(x.node) and len(others := np.setdiff1d(some_values(x.node), (0, 1))):
        raise TypeError(
            f"{symbol} takes truth values, and {x!r} can be {others[0]:g}; compare it first, "
            "in parentheses, as in (x > 0) & (y > 0)"
        )
    return x


def _comparable(x: Expr, other: Any) -> tuple[Any, Any]:
    """Two sides of an equation as numbers: labels become their positions."""
    if x.states is None:
        return x, other
    positions = {state: position for position, state in enumerate(x.states)}
    numbered = Expr(x.node, x.shape)
    if isinstance(other, Expr) and other.states is not None:
        if other.states == x.states:
            return numbered, Expr(other.node, other.shape)
        return numbered, array([positions.get(state, -1) for state in other.states])[other]
    is_one = isinstance(other, tuple | Expr)
    labels = np.fromiter([other], object).reshape(()) if is_one else np.asarray(other, object)
    for label in labels.flat:
        if isinstance(label, Expr) or label not in positions:
            raise ValueError(f"{x!r} is compared with {label!r}; its states are {list(x.states)}")
    return numbered, np.reshape([positions[label] for label in labels.flat], labels.shape)


def _as_index(item: Any) -> Any:
    if not _holds_expression(item):
        return item
    x = array(item)
    known = nodes.value_of(x.node)
    if known is not None and (known == np.floor(known)).all():
        return np.broadcast_to(known, x.shape).astype(np.intp)
    return indexing.RandomIndex(x.node, x.shape)
