"""Terms on how many units of a clique are on.

Each takes a selection whose last axis runs over a clique, a list of selections, or an `em.Sum`.
A two-state unit is on in its upper state, and a count adds its value.
"""

from typing import Any

import energymodels as em

__all__ = ["at_least", "at_most", "cardinality", "exactly", "parity"]


@em.term(name="terms.cardinality")
def near(n: float, *, k: float, weight: float) -> float:
    return weight * (n - k) ** 2


@em.constraint(name="terms.between")
def between(n: float, *, least: float, most: float) -> float:
    return max(least - n, n - most)


@em.constraint(name="terms.parity")
def has_parity(n: float, *, odd: float) -> bool:
    return (int(n) - int(odd)) % 2 == 0


@em.term(name="terms.soft_parity", fixed=["odd"])
def prefers_parity(n: float, *, odd: float, weight: float) -> float:
    return weight * ((int(n) - int(odd)) % 2)


# Parameters are finite, and this is as good as no bound.
_UNBOUNDED = 1e300


def cardinality(units: Any, k: Any, weight: Any = 1.0) -> em.Term:
    """E = weight·(n − k)², where n units are on. Both `k` and `weight` can be learned.

    >>> x = em.Binary("x", 4)
    >>> float(em.Model(cardinality(x, k=1, weight=0.5)).energy({"x": [1, 1, 1, 0]}))
    2.0
    """
    return near(count(units), k=k, weight=weight)


def exactly(units: Any, k: Any) -> em.Term:
    """Allow only states with `k` units on.

    >>> s = em.Spin("s", (2, 3))
    >>> em.Model(exactly(s, 1)).energy({"s": [[[1, -1, -1]] * 2, [[1, 1, -1]] * 2]}).tolist()
    [0.0, inf]
    """
    return between(count(units), least=k, most=k)


def at_most(units: Any, k: Any) -> em.Term:
    """Allow only states with `k` units on, or fewer."""
    return between(count(units), least=-_UNBOUNDED, most=k)


def at_least(units: Any, k: Any) -> em.Term:
    """Allow only states with `k` units on, or more."""
    return between(count(units), least=k, most=_UNBOUNDED)


def parity(units: Any, odd: Any = False, weight: Any = None) -> em.Term:
    """Allow only an even number of units on, or an `odd` one. With a `weight`, that is the energy
    of a clique that fails, in place of inf.

    >>> x = em.Binary("x", 3)
    >>> em.Model(parity([x[:2], x], weight=2.0)).energy({"x": [[1, 1, 0], [1, 1, 1]]}).tolist()
    [0.0, 2.0]
    """
    if weight is None:
        return has_parity(count(units), odd=odd)
    return prefers_parity(count(units), odd=odd, weight=weight)


def count(units: Any) -> em.Sum:
    if isinstance(units, em.Sum):
        return units
    total = em.Sum(units)
    if not isinstance(total.selection.group, em.Spin):
        return total
    sizes = total.full_shape[-1] if total.mask is None else total.mask.sum(axis=-1)
    return em.Sum(units, weight=em.Fixed(0.5), offset=em.Fixed(sizes / 2))
