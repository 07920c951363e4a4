"""Products of units' statistics, and the built-in terms that state them."""

import functools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

import energymodels as em
from energymodels_ppl.algebra.nodes import Leaf, common_shape, compact, lifted, padded
from energymodels_ppl.algebra.sources import Array, Parameter, Shape
from energymodels_ppl.monomial import Monomial

__all__ = ["Products", "as_param", "contract", "expand", "product_term", "squeezed"]


@dataclass(frozen=True)
class Products:
    """The log-weight Σ weight · parameter · Π statistic over cliques of this `shape`.

    A categorical member's statistic is the indicator of the state in `slots`; any other's is its
    value, and its slot is 0.
    """

    members: tuple[Leaf, ...]
    slots: tuple[Array, ...]
    weight: Array
    shape: Shape
    parameter: Leaf | None = None

    def merged(self) -> "Products":
        """With the weights of equal products added."""
        leaves = [*self.members, *filter(None, [self.parameter])]
        arrays = [*self.slots, *(leaf.array for leaf in leaves)]
        shape = common_shape((1,) * len(self.shape), *(array.shape for array in arrays))
        return replace(self, weight=contract([self.weight], self.shape, shape), shape=shape)

    @property
    def is_plain(self) -> bool:
        return not any(member.variable.is_categorical for member in self.members)

    @property
    def is_square(self) -> bool:
        """Whether some of the products may be one real unit times itself."""
        variables = [member.variable for member in self.members]
        return len(variables) == 2 and variables[0] is variables[1] and variables[0].is_wide


def contract(arrays: Sequence[Array], shape: Shape, kept: Shape) -> Array:
    """The product of compact arrays over `shape`, summed along the axes that `kept` lacks."""
    kept, arrays = (1,) * (len(shape) - len(kept)) + kept, [padded(a, len(shape)) for a in arrays]
    found = common_shape((1,) * len(shape), *(array.shape for array in arrays))
    summed = [axis for axis, size in enumerate(kept) if size == 1]
    repeats = np.array(math.prod(shape[axis] // found[axis] for axis in summed), np.float64)
    if math.prod(found) < 2**16 or len(arrays) == 1 or all(found[axis] == 1 for axis in summed):
        product = functools.reduce(np.multiply, arrays, padded(repeats, len(shape)))
        return np.asarray(product.sum(tuple(summed), keepdims=True))
    # Never forms the whole product, which for a regression has rows × columns² entries.
    operands = [
        x for a in arrays for x in (a.squeeze(), np.flatnonzero(np.array(a.shape) > 1).tolist())
    ]
    left = [axis for axis, size in enumerate(found) if size > 1 and axis not in summed]
    total = np.einsum(*operands, left, optimize=True)
    return np.asarray(repeats * total).reshape(
        [found[a] if a in left else 1 for a in range(len(shape))]
    )


def squeezed(array: Array, cliques: Shape, n_inner: int = 0) -> Array:
    """An array without the axes along which there is one clique, so that equal cliques match."""
    array = padded(array, len(cliques) + n_inner)
    sizes = array.shape[array.ndim - n_inner - len(cliques) :]
    return array.reshape(
        [n for n, full in zip(sizes, cliques + (0,) * n_inner, strict=True) if full != 1]
    )


def expand(products: Products, clique: Sequence[Leaf]) -> Iterator[Products]:
    """Rewrite products whose weight has a last axis over the states of each unit of `clique`."""
    if not clique:
        if products.weight.any():
            yield products
        return
    *others, member = clique
    table = products.weight
    if member.variable.is_two_state:
        low, high = member.variable.levels
        slope = (table[..., 1] - table[..., 0]) / (high - low)
        rest = table[..., 0] - low * slope
        members, slots = (*products.members, member), (*products.slots, np.array(0))
        yield from expand(replace(products, members=members, slots=slots, weight=slope), others)
    else:
        # What all the states share of a square goes to the unit's own precision.
        rest = table.max(axis=-1) * products.is_square
        states = np.moveaxis(table - rest[..., None], -1, -1 - len(others))
        members = tuple(map(_widened, (*products.members, member)))
        slots = (*(lifted(slot, 1) for slot in products.slots), np.arange(table.shape[-1]))
        parameter = products.parameter and _widened(products.parameter)
        by_state = Products(members, slots, states, products.shape + table.shape[-1:], parameter)
        yield from expand(by_state, [*map(_widened, others)])
    yield from expand(replace(products, weight=rest), others)


def as_param(parameter: Parameter) -> em.Param:
    """The parameter for a place where it has its full shape, and so may be unset."""
    return em.Param(parameter.value if parameter.is_set else None, parameter.name)


def product_term(products: Products, groups: Mapping[str, em.Group], is_proper: bool) -> em.Term:
    """A `Coupling` or a `Product` if one fits."""
    shape = products.shape
    units = [padded(member.array, len(shape)) for member in products.members]

    def select(arrays: Sequence[Array]) -> list[em.Selection]:
        pairs = zip(products.members, arrays, strict=True)
        return [em.Selection(groups[member.variable.name], array) for member, array in pairs]

    if products.parameter is None:
        weight: em.Param = em.Fixed(1.0)
        # Gated precisions need `is_proper`, which only a `Monomial` can carry.
        n_wide = sum(member.variable.is_wide for member in products.members)
        if products.is_plain and not (n_wide == 2 < len(units)):
            if order := _as_matrix(products, units):
                matrix = np.broadcast_to(products.weight, shape).transpose(order)
                a, b = select([array.ravel() for array in units])
                return em.Coupling(a, b, weight=em.Fixed(matrix.reshape(a.size, b.size)))
            return em.Product(*select(units), weight=em.Fixed(compact(products.weight)))
        entries = np.array(0)
    else:
        parameter, entries = (
            products.parameter.parameter,
            padded(products.parameter.array, len(shape)),
        )
        weight = em.Param(parameter.value, parameter.name)
        is_bare = products.is_plain and (products.weight == 1).all()
        if is_bare and (arranged := _arranged(units, entries, parameter)):
            selections = select(arranged)
            cliques = common_shape(*(array.shape for array in arranged))
            if cliques[len(cliques) - len(parameter.shape) :] == parameter.shape:
                weight = as_param(parameter) if cliques == parameter.shape else weight
                if (
                    len(cliques) == 2
                    and cliques == parameter.shape
                    and _as_matrix(products, arranged)
                ):
                    a, b = sorted(selections, key=lambda selection: selection.shape[1])
                    return em.Coupling(a[:, 0], b[0], weight=weight)
                return em.Product(*selections, weight=weight)

    present = np.broadcast_to(products.weight != 0, shape)

    def listed(array: Array) -> Array:
        return np.asarray(np.broadcast_to(array, shape)[present])

    slots, factors = np.array([listed(slot) for slot in products.slots]), listed(products.weight)
    return Monomial(
        select([*map(listed, units)]), slots, factors, listed(entries), weight, is_proper
    )


def _widened(leaf: Leaf) -> Leaf:
    return Leaf(lifted(leaf.array, 1), leaf.source)


def _as_matrix(products: Products, units: Sequence[Array]) -> list[int] | None:
    """If two groups' units are joined in every pair: the first's axes, then the second's."""
    if len({member.variable for member in products.members}) != 2 or len(units) != 2:
        return None
    first, second = (np.flatnonzero(np.array(array.shape) > 1).tolist() for array in units)
    if not (first and second) or set(first) & set(second):
        return None
    return first + second + [axis for axis in range(units[0].ndim) if axis not in first + second]


def _arranged(units: Sequence[Array], entries: Array, parameter: Parameter) -> list[Array] | None:
    """The units with their axes moved so that the parameter broadcasts to `entries`, if it can."""
    own = [axis for axis, size in enumerate(entries.shape) if size > 1]
    own.sort(key=lambda axis: -int(np.take(entries, 1, axis).flat[0]))
    order = [axis for axis in range(entries.ndim) if axis not in own] + own
    moved = entries.transpose(order)
    if moved.squeeze().shape != parameter.value.squeeze().shape:
        return None
    if not np.array_equal(moved.ravel(), np.arange(parameter.value.size)):
        return None
    ones = [axis - len(parameter.shape) for axis, size in enumerate(parameter.shape) if size == 1]
    return [np.expand_dims(array.transpose(order), ones) for array in units]
