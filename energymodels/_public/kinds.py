"""Public names."""

from energymodels.units import Bounded, Continuous, Count, Discrete, Rectified

__all__ = ["Bounded", "Continuous", "Count", "Discrete", "Rectified"]
