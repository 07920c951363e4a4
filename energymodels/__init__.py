"""Declare a graph of units and energy terms; sampling, inference and learning follow from it."""

from energymodels.engine import Tuning, threads
from energymodels.engine.backend import FreePhase, Minibatch
from energymodels.engine.cpu_backend import CpuBackend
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
from energymodels.inference.completion import complete
from energymodels.inference.denoising import denoise
from energymodels.inference.feed_forward import DenseLayer, feed_forward
from energymodels.inference.memories import Memories, spurious_memories
from energymodels.inference.schedules import anneal, anneal_pairs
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
from energymodels.io.data import from_table, read_data
from energymodels.io.model_file import ModelFileError
from energymodels.io.spec import read_spec, write_spec
from energymodels.learning import CD, PCD, SGD, Adam, DivergenceError, Fit, fit
from energymodels.learning.capacity import Capacity, capacity
from energymodels.learning.discriminative import Discriminative
from energymodels.learning.exact_gradient import ExactGradient
from energymodels.learning.gradient_rule import GradientRule
from energymodels.learning.maximisation import EM
from energymodels.learning.natural import NaturalPCD
from energymodels.learning.pseudolikelihood import MPF, Pseudolikelihood
from energymodels.learning.rule import Rule
from energymodels.learning.rules import ChainRule
from energymodels.learning.storage import Hebb, Unlearning
from energymodels.learning.up_down import UpDown
from energymodels.learning.wake_sleep import ReweightedWakeSleep, WakeSleep
from energymodels.model.directed import Directed
from energymodels.model.from_networkx import from_networkx
from energymodels.model.model import Model
from energymodels.model.propriety import NotNormalisableError
from energymodels.model.receptive_fields import receptive_fields
from energymodels.model.shortcuts import boltzmann, dbm, hopfield, rbm
from energymodels.model.sparse_table import SparseTable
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
from energymodels.sampling.ancestral import Ancestral
from energymodels.sampling.custom import Stepper
from energymodels.terms import Coupling, Formula, FormulaError, Monomials, Product, Sum, Table, Term
from energymodels.terms.formula import constraint, term
from energymodels.testing import verify, verify_draws
from energymodels.units import (
    Binary,
    Bounded,
    Categorical,
    Continuous,
    Count,
    Discrete,
    Gaussian,
    Group,
    Rectified,
    Selection,
    Spin,
)
from energymodels.units.input import Input

__all__ = [
    "CD",
    "EM",
    "MPF",
    "PCD",
    "SAMPLERS",
    "SGD",
    "TERMS",
    "UNITS",
    "Adam",
    "Ancestral",
    "Automatic",
    "Binary",
    "Bounded",
    "Capacity",
    "Categorical",
    "ChainRule",
    "Continuous",
    "ConvergenceError",
    "Count",
    "Coupling",
    "CpuBackend",
    "DenseLayer",
    "Directed",
    "Discrete",
    "Discriminative",
    "DivergenceError",
    "Estimate",
    "Exact",
    "ExactGradient",
    "Fit",
    "Fixed",
    "FormatError",
    "Formula",
    "FormulaError",
    "FreePhase",
    "Gaussian",
    "Gibbs",
    "GradientRule",
    "Group",
    "Hebb",
    "ImpossibleError",
    "Input",
    "Memories",
    "Metropolis",
    "Minibatch",
    "Minimum",
    "Model",
    "ModelFileError",
    "Monomials",
    "NaturalPCD",
    "NotNormalisableError",
    "Param",
    "PluginError",
    "Product",
    "Pseudolikelihood",
    "Rectified",
    "ReweightedWakeSleep",
    "Rule",
    "Samples",
    "Selection",
    "Settled",
    "SparseTable",
    "Spin",
    "Stepper",
    "Sum",
    "SwendsenWang",
    "Table",
    "Tempering",
    "Term",
    "TooCostlyError",
    "Tuning",
    "Unlearning",
    "UpDown",
    "WakeSleep",
    "anneal",
    "anneal_pairs",
    "boltzmann",
    "capacity",
    "complete",
    "constraint",
    "dbm",
    "denoise",
    "encode",
    "feed_forward",
    "fit",
    "free_energy",
    "from_networkx",
    "from_table",
    "hopfield",
    "joint_marginals",
    "load",
    "log_likelihood",
    "log_partition",
    "marginals",
    "minimize",
    "moments",
    "rbm",
    "read_data",
    "read_evidence",
    "read_gset",
    "read_spec",
    "read_uai",
    "receptive_fields",
    "reconstruct",
    "sample",
    "save",
    "settle",
    "spurious_memories",
    "term",
    "threads",
    "verify",
    "verify_draws",
    "write_evidence",
    "write_spec",
    "write_uai",
]
