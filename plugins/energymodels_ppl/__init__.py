"""Write a model as a Python function, and get an `em.Model` on which every verb works."""

from energymodels_ppl.algebra.expr import Expr, array, matmul
from energymodels_ppl.algebra.functions import (
    clip,
    concatenate,
    exp,
    isin,
    log,
    log1p,
    logsumexp,
    maximum,
    minimum,
    one_hot,
    roll,
    sigmoid,
    softmax,
    softplus,
    sqrt,
    stack,
    take,
    tanh,
    where,
)
from energymodels_ppl.compilation import CompiledModel
from energymodels_ppl.distributions.continuous import Beta, Dirichlet, HalfNormal, Normal, Uniform
from energymodels_ppl.distributions.counts import Binomial, Poisson
from energymodels_ppl.distributions.energy import Energy
from energymodels_ppl.distributions.finite import (
    Bernoulli,
    Bits,
    Categorical,
    MarkovChain,
    Spins,
    States,
)
from energymodels_ppl.drawing import draw
from energymodels_ppl.draws import Draws
from energymodels_ppl.primitives import constrain, deterministic, factor, param, plate, scope
from energymodels_ppl.programs import Program, condition, do, program
from energymodels_ppl.queries import (
    log_evidence,
    params,
    posterior,
    posterior_predictive,
    prior_predictive,
)
from energymodels_ppl.variables import observe, sample

__all__ = [
    "Bernoulli",
    "Beta",
    "Binomial",
    "Bits",
    "Categorical",
    "CompiledModel",
    "Dirichlet",
    "Draws",
    "Energy",
    "Expr",
    "HalfNormal",
    "MarkovChain",
    "Normal",
    "Poisson",
    "Program",
    "Spins",
    "States",
    "Uniform",
    "array",
    "clip",
    "concatenate",
    "condition",
    "constrain",
    "deterministic",
    "do",
    "draw",
    "exp",
    "factor",
    "isin",
    "log",
    "log1p",
    "log_evidence",
    "logsumexp",
    "matmul",
    "maximum",
    "minimum",
    "observe",
    "one_hot",
    "param",
    "params",
    "plate",
    "posterior",
    "posterior_predictive",
    "prior_predictive",
    "program",
    "roll",
    "sample",
    "scope",
    "sigmoid",
    "softmax",
    "softplus",
    "sqrt",
    "stack",
    "take",
    "tanh",
    "where",
]
