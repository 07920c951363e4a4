"""A query's answer, and the choice between exact and sampled ones."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from energymodels.exact import Solver
from energymodels.model.target import Target
from energymodels.sampling.budget import ConvergenceError

__all__ = ["Estimate", "check_method", "exact_solver", "revising_partial"]

_METHODS = ("auto", "exact", "mcmc")


@dataclass(frozen=True)
class Estimate:
    """A number or an array, with its Monte Carlo standard error, which is 0 if it is `exact`.

    The error of a deterministic approximation is unknown, so its `stderr` is NaN.
    """

    value: Any
    stderr: Any
    exact: bool
    unit: str = ""
    method: str = ""
    is_lower_bound: bool = False

    @classmethod
    def exactly(cls, value: Any, unit: str, method: str) -> "Estimate":
        return cls(value, np.zeros(np.shape(value))[()], True, unit, method)

    @property
    def kind(self) -> str:
        """One of exact, estimate, lower bound and approximation."""
        if self.exact or self.is_lower_bound:
            return "exact" if self.exact else "lower bound"
        return "approximation" if np.isnan(self.stderr).all() else "estimate"

    def _repr_html_(self) -> str:
        from energymodels.plot.notebook import as_html

        return as_html(self)

    def __float__(self) -> float:
        return float(self.value)

    def __str__(self) -> str:
        value = np.array2string(np.asarray(self.value), precision=4)
        if np.ndim(self.value) == 0 and self.stderr > 0:
            value += f" ± {self.stderr:.2g}"
        return f"{value} {self.unit}".rstrip() + f" ({self.kind}, by {self.method})"


def check_method(method: str, *others: str) -> None:
    if method not in (known := (*_METHODS, *others)):
        raise ValueError(f"method is {method!r}; expected one of {', '.join(map(repr, known))}")


def exact_solver(target: Target, method: str) -> Solver | None:
    """The exact solver, if `method` asks for it, or leaves the choice open and it is cheap."""
    check_method(method)
    if method == "mcmc":
        return None
    solver = Solver(target)
    return solver if method == "exact" or solver.is_cheap else None


@contextlib.contextmanager
def revising_partial(revise: Callable[[Any], Any]) -> Iterator[None]:
    """Give a `ConvergenceError`'s partial result the form that the whole one would have had."""
    try:
        yield
    except ConvergenceError as error:
        error.partial = revise(error.partial)
        raise
