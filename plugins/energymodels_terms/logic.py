"""Logical clauses."""

import operator
from collections.abc import Iterable
from typing import Any

import numpy as np

import energymodels as em

__all__ = ["clauses"]


@em.constraint(name="terms.clause")
def holds(n_true: float) -> bool:
    return n_true > 0.5


@em.term(name="terms.soft_clause")
def should_hold(n_true: float, *, weight: float) -> float:
    return 0.0 if n_true > 0.5 else weight


def clauses(
    units: em.Group | em.Selection, literals: Iterable[Iterable[int]], weight: Any = None
) -> em.Term:
    """Allow only states in which each clause has a true literal.

    As in DIMACS files, the literal k says that the k-th two-state unit, counted from 1, is in its
    upper state, and −k that it is not. With a `weight`, one in all or one for each clause, that is
    the energy of a clause that fails, in place of inf.

    >>> x = em.Binary("x", 3)
    >>> em.Model(clauses(x, [[1, -2], [2, 3]])).energy({"x": [[1, 1, 0], [0, 1, 1]]}).tolist()
    [0.0, inf]
    """
    selection, rows = units[...], [list(map(operator.index, clause)) for clause in literals]
    if not isinstance(selection.group, em.Binary | em.Spin):
        raise TypeError(f"clauses needs binary units or spins, and got {selection.group!r}")
    padded = np.zeros((len(rows), max(map(len, rows), default=0)), np.int64)
    for number, row in enumerate(rows):
        if not row or 0 in row or max(map(abs, row)) > selection.size:
            raise ValueError(
                f"clause {number} is {row}; expected at least one literal, each from 1 to "
                f"{selection.size} or the negative of one"
            )
        padded[number, : len(row)] = row
    members = em.Selection(selection.group, selection.units.ravel()[np.abs(padded) - 1])
    signs = np.sign(padded)
    if isinstance(selection.group, em.Spin):
        slopes, offsets = signs / 2, np.abs(signs).sum(axis=1) / 2
    else:
        slopes, offsets = signs, (signs < 0).sum(axis=1)
    n_true = em.Sum(members, em.Fixed(slopes), em.Fixed(offsets), mask=signs != 0)
    return holds(n_true) if weight is None else should_hold(n_true, weight=weight)
