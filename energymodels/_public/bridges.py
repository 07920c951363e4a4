"""Public names."""

from energymodels.inference.schedules import anneal, anneal_pairs

__all__ = ["anneal", "anneal_pairs"]
