"""Public names."""

from energymodels.engine.layers import LayerPair
from energymodels.inference.schedules import anneal, anneal_pairs

__all__ = ["LayerPair", "anneal", "anneal_pairs"]
