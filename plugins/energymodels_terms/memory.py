"""Dense associative memory (Krotov and Hopfield, 2016)."""

from typing import Any

import numpy as np

import energymodels as em

__all__ = ["associative_memory"]


@em.term(name="terms.associative_memory", fixed=["size", "power"])
def recalls(overlap: float, *, size: float, power: float, weight: float) -> float:
    # By squaring, which vectorises where a general power would not.
    share, raised = max(overlap / size, 0.0), 1.0
    for bit in range(6):
        raised *= share if int(power) >> bit & 1 else 1.0
        share *= share
    return -weight * size * raised


def associative_memory(
    units: em.Group | em.Selection, patterns: Any, power: int = 3, weight: Any = 1.0
) -> em.Term:
    """E = −weight·N·Σ_μ max(ξ_μ·s / N, 0)^power, for N spins s and `patterns` ξ of (count, *shape).

    It holds on the order of N^(power − 1) patterns, where a Hopfield network holds 0.14·N. The
    patterns can be learned, unless they are `Fixed`.

    >>> s = em.Spin("s", 4)
    >>> memory = em.Model(associative_memory(s, [[1, 1, -1, -1], [1, -1, 1, -1]]))
    >>> float(memory.energy({"s": [1, 1, -1, -1]}))
    -4.0
    """
    selection = units[...]
    if not isinstance(selection.group, em.Spin):
        raise TypeError(f"associative_memory needs spins, and got {selection.group!r}")
    if (shape := np.shape(getattr(patterns, "value", patterns)))[1:] != selection.shape:
        raise ValueError(
            f"patterns has shape {shape}; expected a row of {selection.shape} for each"
        )
    if power not in range(1, 64):
        raise ValueError(f"power is {power!r}; expected a whole number from 1 to 63")
    overlaps = em.Sum(selection, weight=patterns, axis=tuple(range(1, len(shape))))
    return recalls(overlaps, size=selection.size, power=power, weight=weight)
