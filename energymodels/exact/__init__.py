"""Exact answers, in float64."""

from energymodels.exact.solver import Solver, TooCostlyError

__all__ = ["Solver", "TooCostlyError"]
