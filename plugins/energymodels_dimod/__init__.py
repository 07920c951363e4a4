"""dimod's models and sample sets, to and from those of energymodels, and a `dimod.Sampler`.

Energies are the same on both sides, offset included, so dimod's biases are our weights negated.
"""

from energymodels_dimod.models import from_dimod, to_bqm, to_polynomial
from energymodels_dimod.sampler import SimulatedAnnealingSampler
from energymodels_dimod.samplesets import from_sampleset, to_sampleset

__all__ = [
    "SimulatedAnnealingSampler",
    "from_dimod",
    "from_sampleset",
    "to_bqm",
    "to_polynomial",
    "to_sampleset",
]
