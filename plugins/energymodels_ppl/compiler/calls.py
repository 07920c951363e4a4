"""A log-weight that is neither a table nor a product, as a function term."""

import functools
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

import energymodels as em
from energymodels_ppl.algebra.evaluation import is_tabulable, tabulate
from energymodels_ppl.algebra.nodes import (
    Apply,
    Leaf,
    Node,
    Pick,
    Reduce,
    Use,
    apply,
    common_shape,
    constant,
    is_call,
    padded,
    reduce,
    value_of,
)
from energymodels_ppl.algebra.sources import Array, Parameter, Shape, Variable
from energymodels_ppl.functions import formula_of

__all__ = ["function_term"]

# Parameters must be finite, so this stands for infinity among an array's numbers.
_HUGE = 2.0**127


def function_term(
    node: Node, groups: Mapping[str, em.Group], is_constraint: bool, anchor: str
) -> em.Term:
    """The term with this log-weight, or this distance, on each of the node's cliques.

    A term needs a unit, so one that reads none is attached to the first of the group `anchor`.
    """
    call = _Call(groups)
    call.step(node, ())
    if not call.units:
        call.units.append((em.Selection(groups[anchor], np.array(0)), False))
    call.spread(node.shape)
    tree = {
        "units": [is_array for _, is_array in call.units],
        "numbers": [bool(param.event_ndim) for param in call.numbers],
        "steps": [list(step) for step in call.steps],
        "is_constraint": is_constraint,
    }
    numbers = {f"numbers{i}": param for i, param in enumerate(call.numbers)}
    return formula_of(tree)(*(units for units, _ in call.units), **numbers)


class _Call:
    """A function's steps and its arguments. `loops` are the lengths of the enclosing reductions."""

    def __init__(self, groups: Mapping[str, em.Group]) -> None:
        self._groups = groups
        self.steps: dict[tuple[Any, ...], int] = {}
        self.units: list[tuple[Any, bool]] = []
        self.numbers: list[em.Param] = []
        self.step = functools.cache(self._step)
        self._places: dict[Any, int] = {}

    def spread(self, shape: Shape) -> None:
        """Make the cliques cover the axes along which only numbers vary."""
        first = self.units[0][0]
        found = [u.shape[: len(u.shape) - is_array] for u, is_array in self.units]
        if math.prod(common_shape(*found)) < math.prod(shape):
            selection = first.selection if isinstance(first, em.Sum) else first
            unit = np.broadcast_to(selection.units.flat[0], shape)
            self.units.append((em.Selection(selection.group, unit), False))

    def _add(self, *step: Any) -> int:
        return self.steps.setdefault(step, len(self.steps))

    def _number(self, value: float) -> int:
        return self._add("number", repr(float(value)))

    def _step(self, node: Node, loops: Shape) -> int:
        if isinstance(node, Apply):
            return self._add(node.name, *(self.step(child, loops) for child in node.arguments))
        if isinstance(node, Reduce):
            if not loops and (place := self._cached_sum(node)) is not None:
                return place
            body = self.step(node.body, (*loops, node.length))
            return self._add("reduce", node.name, len(loops), node.length, body)
        counters = [functools.partial(self._add, "counter", depth) for depth in range(len(loops))]
        if isinstance(node, Pick):
            counters += [functools.partial(self.step, index, loops) for index in node.indices]
            node = node.leaf
        assert isinstance(node, Leaf)
        use = Use(node, len(counters))
        offsets, stride = [], 1
        for size, counter in zip(use.inner_shape[::-1], counters[::-1], strict=True):
            if size > 1:
                offsets.append(self._add("multiply", counter(), self._number(stride)))
                stride *= size
        return self._read(use, [self._add("add", *offsets)] if offsets else [])

    def _read(self, use: Use, index: list[int]) -> int:
        """The step that reads a leaf, at a flat index into its inner axes if it varies on them."""
        source, values = use.leaf.source, use.vectors if index else use.vectors[..., 0]
        key = (use, bool(index))
        if isinstance(source, Variable):
            units = em.Selection(self._groups[source.name], values), bool(index)
            return self._add("units", self._place(key, self.units, units), *index)
        if isinstance(source, Parameter):
            if _is_whole(use.leaf.array, source):
                n_inner = min(use.depth, len(source.shape))
                param = em.Param(source.value, source.name, n_inner)
                index = index or [self._number(0)] * bool(n_inner)
                return self._add("numbers", self._place(key, self.numbers, param), *index)
            # Any other arrangement takes all the parameter, and each clique's entries of it.
            entry = self._read(Use(constant(use.leaf.array), use.depth), index)
            whole = em.Param(source.value, source.name, len(source.shape))
            return self._add("numbers", self._place(source, self.numbers, whole), entry)
        if not values.ndim:
            return self._number(float(values))
        fixed = em.Fixed(np.clip(values, -_HUGE, _HUGE), event_ndim=len(index))
        read = self._add("numbers", self._place(key, self.numbers, fixed), *index)
        if np.isfinite(values).all():
            return read
        is_finite = self._add("less", self._add("absolute", read), self._number(_HUGE))
        return self._add(
            "choose", is_finite, self._add("multiply", read, self._number(np.inf)), read
        )

    def _place(self, key: Any, arguments: list[Any], argument: Any) -> int:
        if key not in self._places:
            self._places[key] = len(arguments)
            arguments.append(argument)
        return self._places[key]

    def _cached_sum(self, node: Reduce) -> int | None:
        """A sum in which each summand reads one unit, as a field that samplers keep up to date."""
        body: Node = node
        lengths: list[int] = []
        while isinstance(body, Reduce) and body.name == "add":
            lengths.append(body.length)
            body = body.body
        if not (lengths and body.variables):
            return None
        if is_call(body, "add") and len({use.leaf for use in body.variables}) > 1:
            sums = (functools.reduce(_summed, lengths[::-1], part) for part in body.arguments)
            return self._add("add", *(self.step(part, ()) for part in sums))
        shape = (*node.shape, *lengths)
        found = self._weighted(body, shape, len(lengths)) or self._tabulated(
            body, shape, len(lengths)
        )
        if found is None:
            return None
        return self._add("units", self._place(node, self.units, (found, False)))

    def _weighted(self, body: Node, shape: Shape, n_summed: int) -> em.Sum | None:
        """Σ weight·x for a parameter, or constants, and units that are numbers."""
        factors = body.arguments if is_call(body, "multiply") else [body]
        if len(body.variables) != 1 or not all(isinstance(factor, Leaf) for factor in factors):
            return None
        unit, others = body.variables[0].leaf, [f for f in factors if not f.variables]
        if unit.variable.is_categorical or len(others) != len(factors) - 1:
            return None
        weight = apply("multiply", constant(1), *others)
        if (values := value_of(weight)) is not None:
            return self._sum(unit, shape, n_summed, values)
        if isinstance(weight, Leaf):
            # The summed axis may stand anywhere, so as to match the parameter's own layout.
            for axis in range(len(shape)) if n_summed == 1 else [len(shape) - 1]:
                units, entries = (
                    np.moveaxis(padded(leaf.array, len(shape)), -1, axis) for leaf in (unit, weight)
                )
                if _is_whole(entries, source := weight.parameter):
                    selection = em.Selection(self._groups[unit.variable.name], units)
                    axes = axis if n_summed == 1 else range(-n_summed, 0)
                    return em.Sum(selection, em.Param(source.value, source.name), axis=axes)
        return None

    def _tabulated(self, body: Node, shape: Shape, n_summed: int) -> em.Sum | None:
        """Σ f(x) for units with two states, on which any f is linear, or with unordered ones."""
        clique = body.members or []
        if len(clique) != 1 or not is_tabulable(body):
            return None
        unit, table = clique[0], tabulate(body)
        if unit.variable.is_categorical:
            return self._sum(unit, shape, n_summed, table)
        if not (unit.variable.is_two_state and np.isfinite(table).all()):
            return None
        low, high = unit.variable.levels
        slope = (table[..., 1] - table[..., 0]) / (high - low)
        offset = np.broadcast_to(table[..., 0] - low * slope, shape)
        return self._sum(unit, shape, n_summed, slope, offset.sum(tuple(range(-n_summed, 0))))

    def _sum(
        self, unit: Leaf, shape: Shape, n_summed: int, weight: Array, offset: Array | None = None
    ) -> em.Sum | None:
        if not np.isfinite(weight).all():
            return None
        group = self._groups[unit.variable.name]
        return em.Sum(
            em.Selection(group, np.broadcast_to(unit.array, shape)),
            em.Fixed(weight),
            None if offset is None else em.Fixed(offset),
            axis=range(-n_summed, 0),
        )


def _summed(node: Node, length: int) -> Node:
    return reduce("add", node, length)


def _is_whole(entries: Array, parameter: Parameter) -> bool:
    """Whether these entries are the parameter as it would broadcast."""
    ndim = max(entries.ndim, len(parameter.shape))
    return np.array_equal(padded(entries, ndim), padded(Leaf.whole(parameter).array, ndim))
