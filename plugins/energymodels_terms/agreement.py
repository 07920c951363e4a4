"""Terms on whether, and by how much, two units differ."""

from typing import Any

import energymodels as em

__all__ = ["different", "potts", "truncated_smoothness"]


def _check_comparable(a: em.Group, b: em.Group) -> None:
    """Categorical states arrive as positions, which must mean the same on both sides."""
    first, second = _meanings(a), _meanings(b)
    if any(second.get(state, number) != number for state, number in first.items()):
        raise ValueError(
            f"{a.name!r} has the states {[*first]!r:.100} and {b.name!r} has {[*second]!r:.100}, "
            "and they are compared by position; give both the same states in the same order"
        )


def _check_distances(a: em.Group, b: em.Group) -> None:
    _check_comparable(a, b)
    for group in (a, b):
        states = _meanings(group)
        is_numeric = all(isinstance(state, int | float) for state in states)
        if is_numeric and len({state - number for state, number in states.items()}) > 1:
            raise ValueError(
                f"{group.name!r} has the states {[*states]!r:.100}, and distances are between "
                "their positions; for distances between the numbers, subclass em.Discrete"
            )


def _meanings(group: em.Group) -> dict[Any, float]:
    """The number that a function receives for each of a finite unit's states."""
    states = getattr(group, "states", None)
    numbers = [] if group.levels is None else group.levels.tolist()
    return dict(zip(states if isinstance(states, tuple) else numbers, numbers, strict=True))


@em.term(name="terms.potts", check=_check_comparable)
def potts(a: float, b: float, *, weight: float) -> float:
    """E = −weight·[a = b].

    >>> c = em.Categorical("c", 3, states=8)
    >>> float(em.Model(potts(c[:-1], c[1:], weight=0.5)).energy({"c": [7, 7, 2]}))
    -0.5
    """
    return -weight * (a == b)


@em.constraint(name="terms.different", check=_check_comparable)
def different(a: float, b: float) -> bool:
    """Forbid a = b, as between the neighbours of a graph colouring."""
    return a != b


@em.term(name="terms.truncated_smoothness", fixed=["power"], check=_check_distances)
def truncated_smoothness(
    a: float, b: float, *, weight: float, cap: float = 1.0, power: float = 1.0
) -> float:
    """E = weight·min(|a − b|^power, cap): neighbours are alike, but an edge has a fixed price.

    A categorical unit counts as the position of its state, such as a grey level.

    >>> g = em.Categorical("g", 3, states=16)
    >>> smooth = em.Model(truncated_smoothness(g[:-1], g[1:], weight=1, cap=4))
    >>> float(smooth.energy({"g": [0, 1, 15]}))
    5.0
    """
    return float(weight * min(abs(a - b) ** power, cap))
