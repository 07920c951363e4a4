"""Tables of log-weights written out in full, and stacked by shape."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from energymodels.exact.factors import Block, Factors, product_cells
from energymodels.model.polynomial import Polynomial
from energymodels.numerics.arrays import Array, Shape

__all__ = ["Stack", "stack_factors", "stack_tables"]

_MOST_CELLS = 2**27


class Stack(NamedTuple):
    """Cliques of distinct `units` (clique, k), with `log_weights` (clique, *states of each)."""

    units: Array
    log_weights: Array


def stack_factors(polynomial: Polynomial, coefficients: Array, purpose: str) -> list[Stack]:
    """Every clique of finite units. `purpose` names what needs them, for an error."""
    if polynomial.functions:
        kind = next(iter(polynomial.functions)).formula.kind
        raise ValueError(
            f"{purpose} needs a table for every clique, and the term {kind} has too many states "
            "for one, or reads continuous units"
        )
    if (n_cells := polynomial.derived(product_cells)) == np.inf:
        raise ValueError(f"{purpose} cannot take continuous units in a product of three or more")
    _check_size(n_cells)
    factors = polynomial.derived(Factors)
    return stack_tables(factors.blocks, polynomial.layout.n_states, factors.values(coefficients))


def stack_tables(blocks: Iterable[Block], n_states: Array, values: Array) -> list[Stack]:
    """Cliques over the same units add into one, and a repeated unit keeps only the diagonal."""
    alike: defaultdict[Shape, list[Block]] = defaultdict(list)
    for block in blocks:
        for shape, part in _by_shape(block, n_states):
            alike[shape].append(part)
    _check_size(
        sum(math.prod(shape) * len(p.units) for shape, parts in alike.items() for p in parts)
    )
    stacks = []
    for shape, parts in alike.items():
        starts, units, strides = map(np.concatenate, zip(*parts, strict=True))
        order = np.lexsort(units.T[::-1])
        cells = starts[order, None] + strides[order] @ np.indices(shape).reshape(len(shape), -1)
        firsts = np.flatnonzero(np.diff(units[order], axis=0, prepend=-1).any(axis=1))
        sums = (
            values[cells] if len(firsts) == len(cells) else np.add.reduceat(values[cells], firsts)
        )
        stacks.append(Stack(units[order[firsts]], sums.reshape(-1, *shape)))
    return stacks


def _by_shape(block: Block, n_states: Array) -> Iterator[tuple[Shape, Block]]:
    """The cliques of each shape, with their units in order and each only once."""
    order = np.argsort(block.units, axis=1)
    units, strides = (np.take_along_axis(array, order, axis=1) for array in block[1:])
    sizes = np.where(np.diff(units, axis=1, prepend=-1) > 0, n_states[units], 0)
    left = np.ones(len(units), bool)
    while left.any():
        pattern = sizes[left.argmax()]
        mine, (axes,) = (sizes == pattern).all(axis=1), pattern.nonzero()
        merged = np.add.reduceat(strides[mine], axes, axis=1)
        yield tuple(pattern[axes].tolist()), Block(block.starts[mine], units[mine][:, axes], merged)
        left &= ~mine


def _check_size(n_cells: float) -> None:
    if n_cells > _MOST_CELLS:
        raise ValueError(
            f"the model's cliques need tables of {n_cells:.3g} cells; the limit is {_MOST_CELLS:,}"
        )
