"""Splitting a log-weight into a sum of products, each on the smallest cliques."""

import functools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from energymodels_ppl.algebra.evaluation import has_few_states, is_tabulable, tabulate
from energymodels_ppl.algebra.nodes import (
    Apply,
    Leaf,
    Node,
    Pick,
    Reduce,
    apply,
    common_shape,
    constant,
    grid,
    is_call,
    padded,
    reduce,
    substitute,
    take,
    value_of,
    widen,
)
from energymodels_ppl.algebra.sources import Array, Parameter, Shape

__all__ = ["Factors", "Piece", "split", "with_counts"]

# Multiplying out stops at this many products. It may make this many cliques, or a multiple of the
# values that were summed before.
_MOST_PRODUCTS, _MOST_CLIQUES, _MOST_GROWTH = 3000, 2**22, 16
# How many nested random choices are taken case by case, which multiplies the cliques.
_MOST_CHOICES = 3
_MOST_POWER = 4


@dataclass(frozen=True)
class Factors:
    """A product as constants · table · Π values · parameter: a monomial, once `table` is known."""

    constants: list[Array]
    table: Node
    values: list[Leaf]
    parameter: Leaf | None


@dataclass(frozen=True)
class Piece:
    """The log-weight Σ Π factors, summed over all of `shape`. A factor of 0 wins over `inf`."""

    factors: tuple[Node, ...]
    shape: Shape

    @functools.cached_property
    def node(self) -> Node:
        return apply("weigh", constant(1), *self.factors)

    @functools.cached_property
    def random(self) -> Node:
        """The product less its constants, which could be large to multiply."""
        return apply("weigh", constant(1), *(f for f in self.factors if value_of(f) is None))

    @property
    def clique_shape(self) -> Shape:
        """The axes along which the units vary."""
        return common_shape(*{use.outer_shape for use in self.random.variables})

    @functools.cached_property
    def monomial(self) -> Factors | None:
        """The piece as a sum of products of units' statistics, if it is one."""
        constants = [array for f in self.factors if (array := value_of(f)) is not None]
        leaves = [f for f in self.factors if isinstance(f, Leaf) and f.source]
        parameters = [leaf for leaf in leaves if isinstance(leaf.source, Parameter)]
        values = [leaf for leaf in leaves if leaf not in parameters and _is_statistic(leaf)]
        rest = [f for f in self.factors if value_of(f) is None and f not in parameters + values]
        table = apply("weigh", constant(1), *rest)
        wide = [leaf.variable for leaf in values if leaf.variable.is_wide]
        counts = [variable for variable in wide if variable.group.n_states]
        if (
            len(parameters) > 1
            or table.parameters
            or len(wide) - len(counts) > 2
            or len(counts) > len(set(counts))
            or (rest and not (_is_narrow(table) and _has_indicators(table)))
            or not all(np.isfinite(array).all() for array in constants)
        ):
            return None
        return Factors(constants, table, values, next(iter(parameters), None))

    def take(self, indices: Sequence[Array]) -> "Piece":
        shape = common_shape(*(index.shape for index in indices))
        return Piece(tuple(take(factor, indices) for factor in self.factors), shape)

    def widened(self, length: int, factors: Sequence[Node] | None = None) -> "Piece":
        """With a new last axis to sum over."""
        factors = self.factors if factors is None else factors
        return Piece(tuple(map(widen, factors)), (*self.shape, length))

    def times(self, *factors: Node) -> "Piece":
        return Piece(self.factors + factors, self.shape)


def split(piece: Piece, n_choices: int = _MOST_CHOICES) -> Iterator[Piece]:
    piece = _flattened(piece, powers=False)
    if _is_zero(piece):
        return
    if parts := _by_known_choice(piece) or _by_summand(piece, only=True):
        for part in parts:
            yield from split(part, n_choices)
    elif n_choices and (cases := _by_case(piece)):
        yield from split(cases, n_choices - 1)
    else:
        yield from _multiplied_out(piece) or [piece]


def with_counts(piece: Piece) -> Piece:
    """Σₙ f(zₙ)·g(x) as (Σₙ f(zₙ))·g(x), so that moving a real x costs one call and not n."""
    for axis in reversed(range(len(piece.shape))):
        place = axis - len(piece.shape)
        varying = [f for f in piece.factors if len(f.shape) >= -place and f.shape[place] > 1]
        others = [factor for factor in piece.factors if factor not in varying]
        counted = apply("multiply", constant(1), *varying)
        is_wide = any(leaf.variable.is_wide for f in others for leaf, _ in f.variables)
        if is_wide and counted.variables and _is_settled(counted) and _has_indicators(counted):
            rest = piece.shape[:axis] + piece.shape[axis + 1 :]
            *kept, last = grid((*rest, piece.shape[axis]))
            total = reduce("add", take(counted, [*kept[:axis], last, *kept[axis:]]), last.size)
            kept = grid(rest)
            piece = Piece(tuple(others), piece.shape).take(
                [*kept[:axis], np.array(0), *kept[axis:]]
            )
            piece = piece.times(total)
    return piece


def _has_indicators(table: Node) -> bool:
    """Whether a table is a short sum of products of its units' statistics."""
    variables = [member.variable for member in table.members or []]
    are_linear = all(variable.is_two_state or variable.is_categorical for variable in variables)
    return are_linear and len(variables) <= 3 and _is_finite(table)


def _flattened(piece: Piece, powers: bool) -> Piece:
    def factors(node: Node) -> Iterator[Node]:
        if is_call(node, "multiply", "weigh"):
            for argument in node.arguments:
                yield from factors(argument)
        elif is_call(node, "divide") and node.arguments[0] != constant(1):
            yield from factors(node.arguments[0])
            yield apply("divide", constant(1), node.arguments[1])
        elif powers and is_call(node, "power") and (count := _small_count(node.arguments[1])):
            yield from [*factors(node.arguments[0])] * count
        else:
            yield node

    return Piece(tuple(part for node in piece.factors for part in factors(node)), piece.shape)


def _small_count(node: Node) -> int:
    return next((n for n in range(1, _MOST_POWER + 1) if node == constant(n)), 0)


def _is_zero(piece: Piece) -> bool:
    constants = (array for factor in piece.factors if (array := value_of(factor)) is not None)
    return not (math.prod(piece.shape) and all(array.any() for array in constants))


def _is_statistic(leaf: Leaf) -> bool:
    return leaf.variable.is_two_state or leaf.variable.is_wide


def _is_narrow(node: Node) -> bool:
    return not any(leaf.variable.is_wide for leaf, _ in node.variables) and has_few_states(node)


def _is_settled(node: Node) -> bool:
    """Whether a node is a table of at most one unit, which no splitting could improve."""
    clique = node.members
    if node.parameters or clique is None or len(clique) > 1:
        return False
    return not any(leaf.variable.is_wide for leaf in clique)


def _is_finite(node: Node) -> bool:
    if not is_tabulable(node):
        constants = (use.leaf.array for use in node.uses if use.leaf.source is None)
        return all(np.isfinite(array).all() for array in constants) and not is_call(node, "require")
    return bool(np.isfinite(tabulate(node)).all())


def _is_sum(node: Node) -> bool:
    is_sum = is_call(node, "add", "choose") or (isinstance(node, Reduce) and node.name == "add")
    return is_sum and not _is_settled(node)


def _by_summand(piece: Piece, only: bool) -> list[Piece]:
    """The piece distributed over its first sum; with `only`, if it has no other."""
    sums = [place for place, factor in enumerate(piece.factors) if _is_sum(factor)]
    if not sums:
        return []
    chosen, others = piece.factors[sums[0]], piece.factors[: sums[0]] + piece.factors[sums[0] + 1 :]
    if only and (len(sums) > 1 or any(f.work > 1 and f.variables for f in others)):
        return []
    if is_call(chosen, "choose"):
        selector, *branches = chosen.arguments
        gates = (apply("equal", selector, constant(number)) for number in range(len(branches)))
        pairs = zip(gates, branches, strict=True)
        return [Piece((gate, *others, branch), piece.shape) for gate, branch in pairs]
    # inf·(a − b) is not inf·a − inf·b.
    if not all(map(_is_finite, others)):
        return []
    if isinstance(chosen, Reduce):
        return [piece.widened(chosen.length, others).times(chosen.body)]
    assert isinstance(chosen, Apply)
    return [Piece((*others, summand), piece.shape) for summand in chosen.arguments]


def _choices(piece: Piece) -> Iterator[tuple[Node, int]]:
    """The selectors that choose between different units, each with its number of cases."""
    pending, seen = list(piece.factors), set[Node]()
    while pending:
        node = pending.pop()
        if node in seen or not node.variables:
            continue
        seen.add(node)
        if isinstance(node, Pick):
            if node.leaf.variables:
                yield node.indices[-1], node.leaf.shape[-1]
            pending += node.indices
        elif isinstance(node, Apply):
            if node.name == "choose" and not _is_settled(node):
                branches = [{use.leaf for use in branch.variables} for branch in node.arguments[1:]]
                everything = set().union(*branches)
                is_known = value_of(node.arguments[0]) is not None
                if everything not in branches or any(
                    is_known or leaf.variable.is_wide for leaf in everything
                ):
                    yield node.arguments[0], len(branches)
            pending += node.arguments


def _by_known_choice(piece: Piece) -> list[Piece]:
    """A part for each branch of a choice that a constant makes, as in a concatenation."""
    for selector, _ in _choices(piece):
        if (known := value_of(selector)) is not None:
            known = padded(known, len(piece.shape))
            varying = [axis for axis, size in enumerate(known.shape) if size > 1]
            parts = []
            for number in np.unique(known):
                places = np.nonzero(known == number)
                # The first axis that varies stands for them all.
                shape = [1 if a in varying else size for a, size in enumerate(piece.shape)]
                shape[varying[0]] = len(places[0])
                indices = grid(tuple(shape))
                parts.append(
                    piece.take(
                        [
                            places[axis][indices[varying[0]]] if axis in varying else own
                            for axis, own in enumerate(indices)
                        ]
                    )
                )
            return parts
    return []


def _by_case(piece: Piece) -> Piece | None:
    """f(x[z]) as Σₖ [z = k]·f(x[k]), whose cliques hold one unit of x and not all of them."""
    for selector, n_cases in _choices(piece):
        if _is_narrow(selector) and not selector.parameters:
            wide, selector = piece.widened(n_cases), widen(selector)
            cases = constant(np.arange(n_cases))
            factors = (substitute(factor, selector, cases) for factor in wide.factors)
            return Piece((apply("equal", selector, cases), *factors), wide.shape)
    return None


def _multiplied_out(piece: Piece) -> list[Piece]:
    """The piece as a polynomial, if that has closed forms or smaller cliques to offer."""
    whole = piece.random
    size = len(whole.members or []) if _is_narrow(whole) else math.inf
    if size <= 2 or piece.monomial:
        return []
    n_values = math.prod(piece.shape) * whole.work
    pending, done = [piece], list[Piece]()
    while pending:
        part = _flattened(pending.pop(), powers=True)
        if _is_zero(part):
            continue
        if len(pending) + len(done) > _MOST_PRODUCTS or math.prod(part.clique_shape) > max(
            _MOST_CLIQUES, _MOST_GROWTH * n_values
        ):
            return []
        if parts := _by_known_choice(part) or _by_summand(part, only=False):
            pending += reversed(parts)
        elif (_is_narrow(part.random) and len(part.random.members or []) < size) or (
            size == math.inf and part.monomial
        ):
            done.append(part)
        else:
            return []
    return done
