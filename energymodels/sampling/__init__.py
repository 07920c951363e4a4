"""Samplers, and the draws that they return."""

from energymodels.registry import SAMPLERS
from energymodels.sampling.automatic import Automatic
from energymodels.sampling.budget import ConvergenceError
from energymodels.sampling.clusters import SwendsenWang
from energymodels.sampling.independent import Exact
from energymodels.sampling.job import Job, Sampler
from energymodels.sampling.local import Gibbs, Metropolis
from energymodels.sampling.sample import sample
from energymodels.sampling.samples import Samples
from energymodels.sampling.tempering import Tempering

__all__ = [
    "Automatic",
    "ConvergenceError",
    "Exact",
    "Gibbs",
    "Job",
    "Metropolis",
    "Sampler",
    "Samples",
    "SwendsenWang",
    "Tempering",
    "sample",
]

for _name, _kind in {
    "automatic": Automatic,
    "exact": Exact,
    "gibbs": Gibbs,
    "metropolis": Metropolis,
    "swendsen_wang": SwendsenWang,
    "tempering": Tempering,
}.items():
    SAMPLERS.register(_name, _kind)
