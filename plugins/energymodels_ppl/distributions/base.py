"""What every distribution has."""

import abc
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from energymodels_ppl.algebra.evaluation import some_values
from energymodels_ppl.algebra.expr import Expr, array, broadcast_shapes, call, numeric
from energymodels_ppl.algebra.sources import Array, Shape, Variable

__all__ = ["POSITIVE", "PROBABILITY", "REAL", "Distribution", "Domain", "Request", "weigh"]


class Request(NamedTuple):
    """What a distribution is told when it declares a variable."""

    name: str
    shape: Shape
    labels: Sequence[Hashable] | None
    # The values that are observed or set, as the user gave them, or None.
    values: Any
    # Whether those will stay given in every query. `em.fit` frees them.
    stays_given: bool


class Domain(NamedTuple):
    holds: Callable[[Array], Array]
    expected: str


REAL = Domain(np.isfinite, "finite numbers")
POSITIVE = Domain(
    lambda x: (x > 0) & (x < np.inf),
    "numbers above 0, such as ppl.exp(x) or ppl.param(..., constraint='positive')",
)
PROBABILITY = Domain(
    lambda x: (x >= 0) & (x <= 1),
    "probabilities from 0 to 1, such as ppl.sigmoid(x) or "
    "ppl.param(..., constraint='unit_interval')",
)


class Distribution(abc.ABC):
    """A distribution for each place in `batch_shape`, over arrays of `event_shape`.

    Its variable's units hold its values, unless `value` and `encode` say otherwise.
    """

    event_shape: Shape = ()
    is_normalised = True
    # Whether unknown values stop at a bound that suits this distribution, but not any posterior.
    is_cut_off = False

    def __init__(self) -> None:
        self.batch_shape: Shape = ()
        # Each argument, and how many of its last axes belong to one draw.
        self.arguments: dict[str, tuple[Expr, int]] = {}

    def __repr__(self) -> str:
        return f"<{type(self).__name__}, shape {self.batch_shape + self.event_shape}>"

    @abc.abstractmethod
    def declare(self, request: Request) -> Variable:
        """A variable for values of this distribution."""

    @abc.abstractmethod
    def log_prob(self, value: Any) -> Expr:
        """The log-probability, or log-density, of values that may be random themselves."""

    @abc.abstractmethod
    def draw(self, rng: np.random.Generator, size: Shape, **arguments: Array) -> Array:
        """Units' values, for arguments whose shapes start with `size`."""

    def suited_to(self, request: Request) -> "Distribution":
        """The distribution as it is compiled for one variable."""
        return self

    def log_density(self, units: Expr) -> Expr:
        """Each unit's share of the log-density of the units."""
        return self.log_prob(units)

    def value(self, units: Expr) -> Expr:
        return units

    def encode(self, name: str, values: Any) -> tuple[Any, float]:
        """The units that stand for values, and the log of |∂values/∂units| there."""
        return values, 0.0

    def _argument(self, name: str, value: Any, domain: Domain, n_inner: int = 0) -> Expr:
        x, title = array(value), f"{name} of {type(self).__name__}"
        found = some_values(numeric(x).node)
        if len(wrong := found[~domain.holds(found)]):
            verb = "can be" if x.node.variables or x.node.parameters else "holds"
            raise ValueError(f"{title} {verb} {wrong[0]:g}; expected {domain.expected}")
        if x.ndim < n_inner or 0 in x.shape[x.ndim - n_inner :]:
            raise ValueError(f"{title} has shape {x.shape}; expected a last axis over the states")
        own = x.shape[: x.ndim - n_inner]
        self.batch_shape = broadcast_shapes(
            f"the arguments of {type(self).__name__}", self.batch_shape, own
        )
        self.arguments[name] = x, n_inner
        return x

    def _expect_one(self, **arguments: Any) -> None:
        if sum(value is not None for value in arguments.values()) != 1:
            raise TypeError(f"{type(self).__name__} takes exactly one of {' and '.join(arguments)}")


def weigh(count: Any, log_weight: Any) -> Expr:
    """count · log_weight, which is 0 for a count of 0 even if the weight is 0."""
    return call("weigh", count, log_weight)
