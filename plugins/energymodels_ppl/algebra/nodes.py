"""Expression trees in which all indexing has been pushed down to the leaves.

A node stands for an array, and is stored compactly: it has no length, or a length of 1, along any
axis where it does not vary. `Reduce` and `Pick` consume the last axes of their children, which are
called inner axes. So one tree describes all the cliques of a term at once.
"""

import functools
import hashlib
import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, TypeGuard

import numpy as np

from energymodels_ppl.algebra.operations import IDENTITIES, calculate, calculate_along
from energymodels_ppl.algebra.sources import Array, Parameter, Shape, Variable

__all__ = [
    "Apply",
    "Leaf",
    "Node",
    "Pick",
    "Reduce",
    "Use",
    "apply",
    "common_shape",
    "compact",
    "constant",
    "gather",
    "grid",
    "is_call",
    "lifted",
    "padded",
    "pick",
    "reduce",
    "substitute",
    "take",
    "value_of",
    "widen",
]

# Trees are walked by recursion.
_MOST_HEIGHT = 200
# A clique's units are listed only if no leaf gives it more than this many.
_MOST_LISTED = 64

# A loop of scalar statements asks about the same few shapes thousands of times.
common_shape = functools.lru_cache(maxsize=1024)(np.broadcast_shapes)


class Use(NamedTuple):
    """A leaf whose last `depth` axes are inner ones."""

    leaf: "Leaf"
    depth: int

    @property
    def outer_shape(self) -> Shape:
        return self.leaf.shape[: max(len(self.leaf.shape) - self.depth, 0)]

    @property
    def inner_shape(self) -> Shape:
        return ((1,) * self.depth + self.leaf.shape)[len(self.leaf.shape) :]

    @property
    def vectors(self) -> Array:
        """The leaf's array with its inner axes made one."""
        return self.leaf.array.reshape(*self.outer_shape, math.prod(self.inner_shape))

    @property
    def columns(self) -> list["Leaf"]:
        """A leaf for each place on the inner axes."""
        if not self.depth:
            return [self.leaf]
        return [Leaf(column, self.leaf.source) for column in np.moveaxis(self.vectors, -1, 0)]


class Node:
    """Nodes that are built alike are equal."""

    def __init__(self, shape: Shape, children: Sequence["Node"], identity: bytes) -> None:
        # `work` is how many values are reduced to one element, at the most.
        self.shape, self.children, self.work, self.height = shape, children, 1, 1
        digest = hashlib.sha256(identity)
        for child in children:
            digest.update(child.key)
            self.work, self.height = max(self.work, child.work), max(self.height, child.height + 1)
        self.key: bytes = digest.digest()
        if self.height > _MOST_HEIGHT:
            raise ValueError(
                f"an expression is nested more than {_MOST_HEIGHT} deep; write its loop on whole "
                "arrays, as in x.sum() % 2, or give each step a variable of its own"
            )

    @functools.cached_property
    def uses(self) -> tuple[Use, ...]:
        return tuple(dict.fromkeys(self._list_uses()))

    def _list_uses(self) -> Iterable[Use]:
        raise NotImplementedError

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Node) and self.key == other.key

    def __hash__(self) -> int:
        return hash(self.key)

    @functools.cached_property
    def variables(self) -> list[Use]:
        return [use for use in self.uses if isinstance(use.leaf.source, Variable)]

    @functools.cached_property
    def parameters(self) -> list[Use]:
        return [use for use in self.uses if isinstance(use.leaf.source, Parameter)]

    @functools.cached_property
    def members(self) -> list["Leaf"] | None:
        """A leaf for each unit of the node's clique; None if there are too many to list."""
        if any(use.depth and math.prod(use.inner_shape) > _MOST_LISTED for use in self.variables):
            return None
        return list(dict.fromkeys(leaf for use in self.variables for leaf in use.columns))


class Leaf(Node):
    """Numbers, or the entries of `source` that have these flat indices."""

    def __init__(self, array: Array, source: Variable | Parameter | None = None) -> None:
        self.array, self.source = compact(array), source
        title = repr((source and source.name, self.array.shape)).encode()
        super().__init__(self.array.shape, (), title + self.array.tobytes())

    def _list_uses(self) -> Iterable[Use]:
        return [Use(self, 0)]

    @classmethod
    def whole(cls, source: Variable | Parameter) -> "Leaf":
        return cls(np.arange(math.prod(source.shape)).reshape(source.shape), source)

    @property
    def variable(self) -> Variable:
        assert isinstance(self.source, Variable)
        return self.source

    @property
    def parameter(self) -> Parameter:
        assert isinstance(self.source, Parameter)
        return self.source


class Apply(Node):
    def __init__(self, name: str, arguments: Sequence[Node]) -> None:
        self.name = name
        self.arguments: tuple[Node, ...] = tuple(arguments)
        shape = common_shape(*{node.shape for node in arguments})
        super().__init__(shape, arguments, name.encode())
        if name in IDENTITIES and is_call(first := arguments[0], name):
            # A total that grows in a loop stays shallow, and keeps its order of rounding.
            self.arguments = self.children = first.arguments + self.arguments[1:]
            self.height = max(first.height, *(1 + node.height for node in arguments[1:]))

    def _list_uses(self) -> Iterable[Use]:
        return (use for node in self.arguments for use in node.uses)


class Reduce(Node):
    """An operation applied along the last axis of `body`."""

    def __init__(self, name: str, body: Node) -> None:
        self.name, self.body, self.length = name, body, body.shape[-1]
        super().__init__(body.shape[:-1], [body], f"reduce {name}".encode())
        self.work *= self.length

    def _list_uses(self) -> Iterable[Use]:
        return (Use(leaf, depth + 1) for leaf, depth in self.body.uses)


class Pick(Node):
    """A leaf whose last axes are indexed by random `indices`."""

    def __init__(self, leaf: Leaf, indices: Sequence[Node]) -> None:
        self.leaf, self.indices = leaf, tuple(indices)
        outer = Use(leaf, len(indices)).outer_shape
        shape = common_shape(outer, *(index.shape for index in indices))
        super().__init__(shape, [leaf, *indices], b"pick")

    def _list_uses(self) -> Iterable[Use]:
        own = Use(self.leaf, len(self.indices))
        return [*(use for index in self.indices for use in index.uses), own]


def constant(value: Any) -> Leaf:
    numbers = np.asarray(value, np.float64)
    return Leaf(numbers) if numbers.ndim else _number(float(numbers) + 0.0)


def value_of(node: Node) -> Array | None:
    """A constant's numbers."""
    return node.array if isinstance(node, Leaf) and node.source is None else None


def is_call(node: Node, *names: str) -> TypeGuard[Apply]:
    return isinstance(node, Apply) and node.name in names


def apply(name: str, *arguments: Node) -> Node:
    """An elementwise operation, simplified."""
    first, values = arguments[0], [value_of(node) for node in arguments]
    if name in IDENTITIES and len(arguments) == 1:
        return first
    if all(value is not None for value in values):
        return constant(calculate(name, *values))  # type: ignore[arg-type]
    if name == "choose" and values[0] is not None and not values[0].ndim:
        return arguments[1 + int(values[0])]
    if name == "log" and is_call(first, "exp"):
        return first.arguments[0]
    if name in IDENTITIES:
        idle = _number(IDENTITIES[name]).key
        arguments = tuple(node for node in arguments if node.key != idle)
        if len(arguments) == 1:
            return arguments[0]
    return Apply(name, arguments)


def reduce(name: str, body: Node, length: int) -> Node:
    """An operation along the last axis, which has this length."""
    if length == 0:
        return constant(IDENTITIES[name])
    if body.shape[-1:] in ((), (1,)):
        element, count = _drop_last_axis(body), constant(length)
        return {
            "add": lambda: apply("multiply", count, element),
            "multiply": lambda: apply("power", element, count),
            "logaddexp": lambda: apply("add", element, apply("log", count)),
        }.get(name, lambda: element)()
    if (values := value_of(body)) is not None:
        return constant(calculate_along(name, values, -1))
    return Reduce(name, body)


def take(node: Node, indices: Sequence[Array]) -> Node:
    """node[*indices], for integer arrays that broadcast together and index its last axes."""
    if not node.shape:
        return node

    @functools.cache
    def visit(node: Node) -> Node:
        if not node.shape:
            return node
        if isinstance(node, Leaf):
            return Leaf(gather(node.array, indices), node.source)
        if isinstance(node, Apply):
            return apply(node.name, *map(visit, node.arguments))
        if isinstance(node, Reduce):
            return reduce(node.name, take(node.body, _keeping(indices, node.length)), node.length)
        assert isinstance(node, Pick)
        inner = node.leaf.shape[-len(node.indices) :]
        leaf = Leaf(gather(node.leaf.array, _keeping(indices, *inner)), node.leaf.source)
        return _picked(leaf, [visit(index) for index in node.indices])

    return visit(node)


def pick(node: Node, index: Node) -> Node:
    """node[..., index], where `index` is random and broadcasts against the other axes."""

    @functools.cache
    def visit(node: Node) -> Node:
        if node.shape[-1:] in ((), (1,)):
            return _drop_last_axis(node)
        if isinstance(node, Leaf):
            return _picked(node, [index])
        if isinstance(node, Apply):
            return apply(node.name, *map(visit, node.arguments))
        if isinstance(node, Reduce):
            *outer, inner, last = grid((*node.shape[:-1], node.length, node.shape[-1]))
            swapped = take(node.body, [*outer, last, inner])
            return reduce(node.name, pick(swapped, widen(index)), node.length)
        assert isinstance(node, Pick)
        return _picked(node.leaf, [index, *map(visit, node.indices)])

    return visit(node)


def substitute(node: Node, old: Node, new: Node) -> Node:
    """The node with `new` for `old`, outside any reduction."""

    @functools.cache
    def visit(node: Node) -> Node:
        if node == old:
            return new
        if isinstance(node, Apply):
            return apply(node.name, *map(visit, node.arguments))
        if isinstance(node, Pick):
            return _picked(node.leaf, [visit(index) for index in node.indices])
        return node

    return visit(node)


def widen(node: Node, n_axes: int = 1) -> Node:
    """The node with new last axes."""
    if not (n_axes and node.shape):
        return node
    return take(node, grid(node.shape + (1,) * n_axes)[: len(node.shape)])


def grid(shape: Shape) -> list[Array]:
    """For each axis its positions, shaped to broadcast against the others."""
    return list(np.indices(shape, sparse=True))


def compact(array: Array) -> Array:
    """The smallest array that broadcasts to this one."""
    for axis, size in enumerate(array.shape):
        # Two entries nearly always settle that an axis varies.
        if (
            size > 1
            and array.size
            and array.flat[0] == array.flat[math.prod(array.shape[axis + 1 :])]
        ):
            first = array[(slice(None),) * axis + (slice(1),)]
            if (array == first).all():
                array = first
    while array.shape[:1] == (1,):
        array = array.reshape(array.shape[1:])
    return array


def padded(array: Array, ndim: int) -> Array:
    return array.reshape((1,) * (ndim - array.ndim) + array.shape)


def lifted(array: Array, n_axes: int) -> Array:
    """The array with new last axes."""
    return array.reshape(array.shape + (1,) * n_axes)


def gather(array: Array, indices: Sequence[Array]) -> Array:
    """array[*indices] for a compact array, whose result is compact too."""
    pairs = zip(array.shape, indices[len(indices) - array.ndim :], strict=True)
    return np.asarray(array[tuple(index if size != 1 else 0 for size, index in pairs)])


@functools.lru_cache(maxsize=256)
def _number(value: float) -> Leaf:
    return Leaf(np.array(value))


def _keeping(indices: Sequence[Array], *inner: int) -> list[Array]:
    """Indices that leave further last axes, of these lengths, as they are."""
    return [*(lifted(index, len(inner)) for index in indices), *grid(inner)]


def _drop_last_axis(node: Node) -> Node:
    return take(node, [*grid(node.shape[:-1]), np.array(0)])


def _picked(leaf: Leaf, indices: Sequence[Node]) -> Node:
    """A `Pick`, less the indices that are constants or make no difference."""
    use = Use(leaf, len(indices))
    pairs = list(zip(indices, use.inner_shape, strict=True))
    kept = [(index, size) for index, size in pairs if size > 1 and value_of(index) is None]
    if len(kept) == len(pairs):
        return Pick(leaf, indices)
    inner = iter(grid(tuple(size for _, size in kept)))
    places = [lifted(axis, len(kept)) for axis in grid(use.outer_shape)]
    for index, size in pairs:
        known = value_of(index) if size > 1 else np.array(0)
        places.append(next(inner) if known is None else lifted(known.astype(np.intp), len(kept)))
    leaf = Leaf(gather(leaf.array, places), leaf.source)
    return _picked(leaf, [index for index, _ in kept]) if kept else leaf
