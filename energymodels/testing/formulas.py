"""The function terms that generated cases use. Their energies are smooth and bounded."""

import math

from energymodels.numerics.arrays import Array
from energymodels.terms.formula import constraint, term

__all__ = ["at_most", "blend", "ripple", "saturation"]


@term(name="testing.blend")
def blend(a: float, b: float, *, weight: float, slant: float) -> float:
    return weight * math.tanh(a * b + slant * a - 0.5 * b)


@term(name="testing.ripple", vectors=["x"])
def ripple(x: Array, *, weight: float) -> float:
    phase = 0.5
    for place in range(len(x)):
        phase += x[place] / (1 + place)
    return weight * math.sin(phase)


@term(name="testing.saturation")
def saturation(total: float, *, weight: float) -> float:
    return 2 * weight / (1 + (total - 0.5) ** 2 / 2)


@constraint(name="testing.at_most")
def at_most(total: float, *, bound: float) -> float:
    return total - bound
