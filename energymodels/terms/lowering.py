"""From a function term's cliques to `Calls`, and to tables where the cliques are small."""

import math
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from energymodels.numerics.arrays import Array, offsets
from energymodels.terms.arguments import Members
from energymodels.terms.calls import Calls
from energymodels.terms.evaluator import Operand
from energymodels.terms.tabulation import Tabulation
from energymodels.units.group import Group

if TYPE_CHECKING:
    from energymodels.terms.formula import Formula

__all__ = ["Argument", "Cliques", "lower"]

# The largest table, and the most cells in all of a term's tables.
_MOST_CELLS, _MOST_IN_ALL = 2**16, 2**22
# A cached sum is cheaper than a larger table, and keeps a constraint's distances.
_MOST_CELLS_OF_SUMS = 2**8


class Argument(NamedTuple):
    """One positional argument, in arrays with a row for each clique. Entries index θ, or are −1."""

    group: Group
    members: Members
    offsets: Array
    # How many sums the members add up to; None if each is passed as it is.
    n_sums: int | None

    def take(self, cliques: Array) -> "Argument":
        """These cliques, which must have equally many members, without the absent ones."""
        present = self.members.present[cliques]
        shape = len(cliques), int(present[0].sum())
        members = Members._make(array[cliques][present].reshape(shape) for array in self.members)
        if self.n_sums is None:
            members = members._replace(places=np.broadcast_to(np.arange(shape[1]), shape))
        return self._replace(members=members, offsets=self.offsets[cliques])


class Cliques(NamedTuple):
    arguments: list[Argument]
    # For each keyword parameter, the entries of θ that each clique reads.
    entries: list[Array]

    def take(self, cliques: Array) -> "Cliques":
        arguments = [argument.take(cliques) for argument in self.arguments]
        return Cliques(arguments, [entries[cliques] for entries in self.entries])


def lower(
    formula: "Formula", operands: tuple[Operand, ...], cliques: Cliques
) -> Iterator[tuple[Calls, Tabulation | None]]:
    """For each run of cliques of one size: its calls, and its tables if it can have them."""
    sizes = np.stack([argument.members.present.sum(axis=1) for argument in cliques.arguments], 1)
    firsts, runs = _distinct(sizes)
    for run in range(len(firsts)):
        some = cliques.take(np.flatnonzero(runs == run))
        starts = offsets([a.group.size * a.group.width for a in some.arguments])
        features = [
            start + a.members.units * a.group.width
            for a, start in zip(some.arguments, starts, strict=False)
        ]
        yield _calls(formula, operands, some, features), _tabulation(formula, operands, some)


def _tabulation(
    formula: "Formula", operands: tuple[Operand, ...], cliques: Cliques
) -> Tabulation | None:
    arguments = cliques.arguments
    has_sums = any(argument.n_sums is not None for argument in arguments)
    counts = [argument.members.units.shape[1] for argument in arguments]
    if not 0 < sum(counts) <= _MOST_CELLS.bit_length():
        return None
    groups = [a.group for a, count in zip(arguments, counts, strict=True) for _ in range(count)]
    n_cells = math.prod(group.n_states for group in groups)
    if not 0 < n_cells <= (_MOST_CELLS_OF_SUMS if has_sums else _MOST_CELLS):
        return None
    keys = [array for a in arguments for array in (a.members.places, a.members.entries, a.offsets)]
    firsts, tables = _distinct(np.hstack(keys + cliques.entries))
    if len(firsts) * n_cells > _MOST_IN_ALL:
        return None
    features = np.split(offsets([group.width for group in groups])[:-1], np.cumsum(counts)[:-1])
    calls = _calls(formula, operands, cliques.take(firsts), features)
    return Tabulation(calls, groups, [u for a in arguments for u in a.members.units.T], tables)


def _calls(
    formula: "Formula", operands: tuple[Operand, ...], cliques: Cliques, features: Sequence[Array]
) -> Calls:
    """`features` holds the first feature of each argument's members."""
    arguments, n_cliques = cliques.arguments, len(cliques.arguments[0].offsets)
    sizes = [a.members.units.shape[1] if a.n_sums is None else a.n_sums for a in arguments]
    bounds = offsets(sizes + [entries.shape[1] for entries in cliques.entries])
    rows = np.arange(n_cliques)[:, None] * bounds[-1]
    addends: list[tuple[Any, ...]] = []
    for argument, first, start in zip(arguments, features, bounds, strict=False):
        group, members = argument.group, argument.members
        cells, entries = (rows + start + members.places)[..., None], members.entries[..., None]
        slots = np.arange(math.prod(group.state_shape))
        if group.state_shape and argument.n_sums is None:  # The state's position.
            addends.append((cells, first[..., None] + slots[1:], -1, slots[1:]))
        else:
            addends.append((cells, first[..., None] + slots, entries + slots, 1))
    constants = [argument.offsets for argument in arguments] + cliques.entries
    for entries, start in zip(constants, bounds, strict=False):
        addends.append((rows + start + np.arange(entries.shape[1]), -1, entries, 1))
    columns = zip(*(np.broadcast_arrays(*addend) for addend in addends), strict=True)
    cells, reads, entries, factors = (np.concatenate(parts, axis=None) for parts in columns)
    order = np.argsort(cells, kind="stable")
    addend_arrays = cells[order], reads[order], entries[order], factors[order].astype(np.float64)
    return Calls(formula, operands, bounds, n_cliques, *addend_arrays)


def _distinct(rows: Array) -> tuple[Array, Array]:
    """The first of each kind of row, and each row's kind."""
    varying = rows[:, (rows != rows[:1]).any(axis=0)]
    if not varying.size:
        return np.zeros(min(len(rows), 1), np.intp), np.zeros(len(rows), np.intp)
    keys = np.ascontiguousarray(varying).view(f"V{varying[0].nbytes}").ravel()
    return np.unique(keys, return_index=True, return_inverse=True)[1:]
