"""Declare a graph of units and energy terms; sampling, inference and learning follow from it."""

from energymodels._public import *  # noqa: F403
from energymodels.engine import Tuning, threads
from energymodels.exact import TooCostlyError
from energymodels.inference import (
    Estimate,
    Minimum,
    Settled,
    encode,
    free_energy,
    joint_marginals,
    log_likelihood,
    log_partition,
    marginals,
    minimize,
    moments,
    reconstruct,
    settle,
)
from energymodels.io import (
    FormatError,
    load,
    read_evidence,
    read_gset,
    read_uai,
    save,
    write_evidence,
    write_uai,
)
from energymodels.io.model_file import ModelFileError
from energymodels.learning import CD, PCD, SGD, Adam, DivergenceError, Fit, fit
from energymodels.model.from_networkx import from_networkx
from energymodels.model.model import Model
from energymodels.model.propriety import NotNormalisableError
from energymodels.model.shortcuts import boltzmann, dbm, hopfield, rbm
from energymodels.model.target import ImpossibleError
from energymodels.parameters import Fixed, Param
from energymodels.sampling import (
    Automatic,
    ConvergenceError,
    Exact,
    Gibbs,
    Metropolis,
    Samples,
    SwendsenWang,
    Tempering,
    sample,
)
from energymodels.sampling.custom import Stepper
from energymodels.terms import Coupling, Product, Table
from energymodels.testing import verify, verify_draws
from energymodels.units import Binary, Categorical, Gaussian, Spin

__all__ = [
    "CD",
    "PCD",
    "SGD",
    "Adam",
    "Automatic",
    "Binary",
    "Categorical",
    "ConvergenceError",
    "Coupling",
    "DivergenceError",
    "Estimate",
    "Exact",
    "Fit",
    "Fixed",
    "FormatError",
    "Gaussian",
    "Gibbs",
    "ImpossibleError",
    "Metropolis",
    "Minimum",
    "Model",
    "ModelFileError",
    "NotNormalisableError",
    "Param",
    "Product",
    "Samples",
    "Settled",
    "Spin",
    "Stepper",
    "SwendsenWang",
    "Table",
    "Tempering",
    "TooCostlyError",
    "Tuning",
    "boltzmann",
    "dbm",
    "encode",
    "fit",
    "free_energy",
    "from_networkx",
    "hopfield",
    "joint_marginals",
    "load",
    "log_likelihood",
    "log_partition",
    "marginals",
    "minimize",
    "moments",
    "rbm",
    "read_evidence",
    "read_gset",
    "read_uai",
    "reconstruct",
    "sample",
    "save",
    "settle",
    "threads",
    "verify",
    "verify_draws",
    "write_evidence",
    "write_uai",
]
