"""Units that count up to a bound."""

import math

import numpy as np

from energymodels.numerics.arrays import Array
from energymodels.numerics.checks import as_count
from energymodels.units.discrete import Discrete

__all__ = ["Count"]


class Count(Discrete):
    """Units that are 0 to `most`, each with the energy −b·x − log C(most, x).

    Given its neighbours a unit is binomial: the sum of `most` bits that share their weights.

    >>> import energymodels as em
    >>> float(em.marginals(em.Model(Count("c", most=10)))["c"].value.round(6))
    5.0
    """

    most: int

    def domain(self) -> range:
        return range(as_count(f"most of {self.name!r}", self.most) + 1)

    def log_measure(self, x: Array) -> Array:
        return np.array([math.log(math.comb(self.most, int(count))) for count in x])
