"""Public names."""

from energymodels.units.input import Input

__all__ = ["Input"]
