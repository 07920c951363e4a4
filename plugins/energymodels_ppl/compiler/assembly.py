"""Gathering the pieces of a program's log-weight into biases, tables, products and functions."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

import energymodels as em
from energymodels_ppl.algebra.evaluation import (
    is_tabulable,
    possible_cells,
    some_values,
    tabulate,
)
from energymodels_ppl.algebra.nodes import (
    Leaf,
    Node,
    apply,
    common_shape,
    compact,
    constant,
    is_call,
    lifted,
    pick,
    reduce,
)
from energymodels_ppl.algebra.sources import Array, Parameter, Variable
from energymodels_ppl.compiler.calls import function_term
from energymodels_ppl.compiler.pieces import Factors, Piece, split, with_counts
from energymodels_ppl.compiler.products import (
    Products,
    as_param,
    contract,
    expand,
    product_term,
    squeezed,
)

__all__ = ["Assembly"]

# Products cancel each other in float32, so a pair's larger log-weights stay in a table.
_LARGEST_AS_PRODUCTS = 64.0
# A table below this is what rounding leaves of two that cancel.
_ROUNDING = 1e-10


class Assembly:
    """Takes log-weights with `add`; then gives each variable's `group`, and lastly the `terms`.

    Only `own` variables take biases and scales, since the others' groups come with their own.
    """

    def __init__(self, own: Sequence[Variable]) -> None:
        self.constant = 0.0
        self._order = {variable: place for place, variable in enumerate(own)}
        self._linear = {v: np.zeros((v.group.size, math.prod(v.group.state_shape))) for v in own}
        self._squares = {v: np.zeros(v.group.size) for v in own if "scale" in v.group.params}
        self._learned_biases: dict[Variable, Parameter] = {}
        self._tables: dict[tuple[Leaf, ...], Array] = {}
        self._products: dict[Any, Products] = {}
        self._functions: defaultdict[Any, list[Node]] = defaultdict(list)
        self._distances: list[Node] = []
        self._read_by_functions: set[Variable] = set()
        for variable in own:
            self._cancel_base_measure(variable)

    def add(self, name: str, whole: Piece) -> None:
        for piece in split(whole):
            monomial = piece.monomial
            is_wide = monomial and any(leaf.variable.is_wide for leaf in monomial.values)
            if monomial and (is_wide or monomial.parameter or not monomial.table.variables):
                self._add_monomial(piece, monomial)
            elif is_tabulable(piece.node):
                self._add_table(name, piece)
            elif monomial:
                self._add_monomial(piece, monomial)
            else:
                _check(name, some_values(piece.node))
                self._add_function(with_counts(piece))

    def settle_tables(self) -> None:
        """Turn into biases and products those tables that are no more than that."""
        tables, self._tables = self._tables, {}
        for clique, table in tables.items():
            variables = [member.variable for member in clique]
            is_unary = len(clique) == 1 and (
                variables[0].is_categorical or variables[0].is_two_state
            )
            is_pair = len(clique) == 2 and all(variable.is_two_state for variable in variables)
            largest = np.abs(table).max()
            if (is_unary and largest < np.inf) or (is_pair and largest <= _LARGEST_AS_PRODUCTS):
                cliques = common_shape(*(member.shape for member in clique))
                for products in expand(Products((), (), table, cliques), clique):
                    self._add_products(products)
            elif largest > _ROUNDING:
                self._tables[clique] = table

    def group(self, variable: Variable, hidden: bool, spread: Callable[[], Array]) -> em.Group:
        """`spread` gives each unit's typical size, for a real one whose precision is not known."""
        template, params = variable.group, dict[str, Any]()
        if "bias" in template.params:
            if variable in self._learned_biases:
                params["bias"] = as_param(self._learned_biases[variable])
            else:
                bias = self._linear.pop(variable).reshape(template.param_shape("bias"))
                params["bias"] = em.Fixed(bias if template.state_shape else compact(bias))
        if variable in self._squares:
            params["scale"] = em.Fixed(
                compact(self._scale(variable, spread).reshape(template.shape))
            )
        hidden = hidden and not isinstance(template, em.Input)
        options: dict[str, Any] = template.options() | params | {"labels": template.labels}
        return type(template)(template.name, template.shape, hidden, **options)

    def terms(
        self, groups: Mapping[str, em.Group], anchor: str, is_proper: bool
    ) -> Iterator[em.Term]:
        for variable, linear in self._linear.items():
            if linear.any():
                weight = em.Fixed(linear.reshape(variable.shape))
                yield em.Product(groups[variable.name], weight=weight)
        for products in self._products.values():
            if products.weight.any():
                yield product_term(products, groups, is_proper)
        for clique, table in self._tables.items():
            selections = (em.Selection(groups[leaf.variable.name], leaf.array) for leaf in clique)
            while table.ndim > len(clique) and len(table) == 1:
                table = table[0]
            yield em.Table(*selections, energy=em.Fixed(0.0 - table))
        for summands in self._functions.values():
            yield function_term(apply("add", *summands), groups, False, anchor)
        for distance in self._distances:
            yield function_term(distance, groups, True, anchor)

    def _cancel_base_measure(self, variable: Variable) -> None:
        """A count's group weighs its values by a binomial coefficient of its own."""
        if isinstance(variable.group, em.Count):
            measure = constant(-variable.group.log_measure(variable.levels))
            self.add(variable.name, Piece((pick(measure, Leaf.whole(variable)),), variable.shape))

    def _sorted(self, leaves: Sequence[Leaf]) -> list[Leaf]:
        """In one order, so that the same clique is recognised however it was written."""
        return sorted(leaves, key=lambda x: (self._order.get(x.variable, -1), x.array.flat[0]))

    def _add_table(self, name: str, piece: Piece) -> None:
        clique = self._sorted(piece.node.members or [])
        table = tabulate(piece.node, clique)
        if not (table < np.inf).all() and (possible := possible_cells(clique)) is not None:
            table = np.where(possible, table, 0)
        _check(name, table)
        for axis in reversed(range(len(clique))):
            if (table == (first := table.take([0], axis - len(clique)))).all():
                table = first.squeeze(axis - len(clique))
                del clique[axis]
        states = table.shape[table.ndim - len(clique) :]
        cliques = common_shape(*(member.shape for member in clique))
        table = contract([table], piece.shape + states, cliques + states)
        if not clique:
            if table.sum() == -np.inf:
                raise em.ImpossibleError(f"{name!r} is impossible: it forbids every state")
            self.constant += float(table.sum())
            return
        key = tuple(Leaf(squeezed(leaf.array, cliques), leaf.source) for leaf in clique)
        self._tables[key] = self._tables.get(key, 0) + squeezed(table, cliques, len(clique))

    def _add_monomial(self, piece: Piece, monomial: Factors) -> None:
        clique, values = monomial.table.members or [], self._sorted(monomial.values)
        table = tabulate(monomial.table)
        states = table.shape[table.ndim - len(clique) :]
        leaves = [*clique, *values, *filter(None, [monomial.parameter])]
        cliques = common_shape(*(leaf.shape for leaf in leaves))
        arrays = [table, *(lifted(array, len(states)) for array in monomial.constants)]
        weight = squeezed(
            contract(arrays, piece.shape + states, cliques + states), cliques, len(states)
        )

        def plain(leaf: Leaf) -> Leaf:
            return Leaf(squeezed(leaf.array, cliques), leaf.source)

        slots, shape = (np.array(0),) * len(values), tuple(size for size in cliques if size != 1)
        parameter = monomial.parameter and plain(monomial.parameter)
        whole = Products(tuple(map(plain, values)), slots, weight, shape, parameter)
        for products in expand(whole, [*map(plain, clique)]):
            self._add_products(products)

    def _add_products(self, products: Products) -> None:
        products = products.merged()
        first = products.members[0].variable if products.members else None
        if products.parameter:
            if first is None:
                factors = (constant(products.weight), products.parameter)
                self._add_function(Piece(factors, products.shape))
            elif self._is_whole_bias(products):
                self._learned_biases[first] = products.parameter.parameter
            else:
                self._products[len(self._products)] = products
            return
        weight = np.broadcast_to(products.weight, products.shape)
        units = [np.broadcast_to(member.array, products.shape) for member in products.members]
        if first is None:
            self.constant += float(weight.sum())
        elif len(units) == 1 and first in self._linear:
            np.add.at(self._linear[first], (units[0], products.slots[0]), weight)
        else:
            if products.is_square and first in self._squares:
                is_own = units[0] == units[1]
                np.add.at(self._squares[first], units[0][is_own], weight[is_own])
                products = replace(products, weight=products.weight * compact(~is_own))
            key = (products.members, *map(constant, products.slots))
            earlier = self._products[key].weight if key in self._products else 0
            self._products[key] = replace(products, weight=products.weight + earlier)

    def _is_whole_bias(self, products: Products) -> bool:
        """Whether a parameter has one entry for each unit of a group that has no learned bias."""
        assert products.parameter
        variable, parameter = products.members[0].variable, products.parameter.parameter
        return (
            len(products.members) == 1
            and products.is_plain
            and variable in self._order
            and "bias" in variable.group.params
            and variable not in self._learned_biases
            and parameter.shape == variable.shape
            and math.prod(products.shape)
            == len(np.unique(products.parameter.array))
            == parameter.value.size
            and np.array_equal(products.members[0].array, products.parameter.array)
            and bool((products.weight == 1).all())
        )

    def _add_function(self, piece: Piece) -> None:
        self._read_by_functions.update(leaf.variable for leaf, _ in piece.node.variables)
        required = [factor for factor in piece.factors if is_call(factor, "require")]
        if required:
            gates = (factor for factor in piece.factors if factor not in required)
            self._distances.append(apply("weigh", *gates, *required[0].arguments))
            return
        node = piece.node
        if not node.variables:
            for length in reversed(piece.shape):
                node = reduce("add", node, length)
        else:
            repeats = math.prod(piece.shape) // math.prod(node.shape)
            node = apply("multiply", constant(repeats), node)
        self._functions[frozenset(node.variables), node.shape].append(node)

    def _scale(self, variable: Variable, spread: Callable[[], Array]) -> Array:
        """A group needs a scale. Units without one of their own get one that a term cancels."""
        squares, x = self._squares[variable], Leaf.whole(variable)
        if (squares < 0).all():
            return np.sqrt(-0.5 / squares)
        own = np.where(squares < 0, squares, -0.5 / spread() ** 2)
        rest = (squares - own).reshape(variable.shape)
        if variable in self._read_by_functions:
            self._add_function(Piece((constant(rest), x, x), variable.shape))
        else:
            self._products[variable] = Products((x, x), (np.array(0),) * 2, rest, variable.shape)
        return np.sqrt(-0.5 / own)


def _check(name: str, log_weights: Array) -> None:
    if not (log_weights < np.inf).all():
        found = log_weights[~(log_weights < np.inf)].flat[0]
        raise ValueError(
            f"the log-weight of {name!r} is {found} at some state; expected a finite number, or "
            "-inf to forbid the state"
        )
