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
from energymodels.registry import SAMPLERS, TERMS, UNITS, PluginError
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
from energymodels.terms import Coupling, Formula, FormulaError, Monomials, Product, Sum, Table, Term
from energymodels.terms.formula import constraint, term
from energymodels.testing import verify, verify_draws
from energymodels.units import Binary, Categorical, Gaussian, Group, Selection, Spin

__all__ = [
    "CD",
    "PCD",
    "SAMPLERS",
    "SGD",
    "TERMS",
    "UNITS",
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
    "Formula",
    "FormulaError",
    "Gaussian",
    "Gibbs",
    "Group",
    "ImpossibleError",
    "Metropolis",
    "Minimum",
    "Model",
    "ModelFileError",
    "Monomials",
    "NotNormalisableError",
    "Param",
    "PluginError",
    "Product",
    "Samples",
    "Selection",
    "Settled",
    "Spin",
    "Stepper",
    "Sum",
    "SwendsenWang",
    "Table",
    "Tempering",
    "Term",
    "TooCostlyError",
    "Tuning",
    "boltzmann",
    "constraint",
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
    "term",
    "threads",
    "verify",
    "verify_draws",
    "write_evidence",
    "write_uai",
]
