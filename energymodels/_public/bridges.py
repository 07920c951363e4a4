"""Public names."""

from energymodels.engine.backend import Minibatch
from energymodels.engine.cpu_backend import CpuBackend
from energymodels.inference.schedules import anneal, anneal_pairs

__all__ = ["CpuBackend", "Minibatch", "anneal", "anneal_pairs"]
