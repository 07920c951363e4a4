"""Functions give on the device what they give on the CPU."""

import inspect

import numpy as np
import pytest
from numba import cuda

import energymodels as em
from energymodels.model import summed_normalisers
from energymodels.terms import Formula, Operand
from energymodels.terms._call_kernels import evaluate_cliques
from energymodels_cuda.formulas import Evaluator
from energymodels_terms import agreement, counting, gating, logic, memory


@em.term(register=False)
def numpys(a, b):
    rounded = np.floor(a) + 2 * np.ceil(a) + 3 * np.rint(b) + 5 * np.trunc(b) + np.sign(a)
    curved = np.expm1(a) + np.log1p(np.square(b)) + np.sqrt(np.fabs(b)) + np.power(b, 3.0)
    return rounded + curved + np.tanh(a) + np.maximum(a, b) + (np.pi if np.isfinite(a) else 0)


@em.term(register=False, vectors=["x"])
def backwards(x, a):
    if a > 1:
        raise ValueError("too large")
    total = x.sum()
    for i in range(len(x) - 1, -1, -1):
        total = total / 2 + x[i]
    return total + x[int(4 * a)] if a > -1 else np.inf


MODULES = agreement, counting, gating, logic, memory, summed_normalisers
FORMULAS = [numpys, backwards]
FORMULAS += [x for module in MODULES for x in vars(module).values() if isinstance(x, Formula)]


@pytest.mark.parametrize("formula", FORMULAS, ids=lambda formula: formula.kind)
def test_a_formula_gives_the_cpus_numbers(gpu, formula):
    names = inspect.signature(formula.function).parameters
    operands = tuple(Operand(is_array=name in formula.vectors) for name in names)
    sizes = tuple(3 if operand.is_array else 1 for operand in operands)
    rows = np.random.default_rng(0).normal(size=(sum(sizes), 40))
    expected, found = np.zeros((1, 2, 40)), gpu.put(np.zeros(80))
    address = formula.evaluator(operands).compiled.address
    evaluate_cliques(address, rows[None], np.cumsum([0, *sizes]), expected)
    evaluate = Evaluator(formula, operands, sizes).source()

    def kernel(n_threads, rows, out):
        if cuda.grid(1) < n_threads:
            evaluate(rows, 0, out, 0, 40)

    gpu.runtime.launch(kernel, 1, gpu.put(rows.ravel()), found)
    np.testing.assert_allclose(gpu.get(found), expected.ravel(), rtol=1e-10)
    assert np.isfinite(expected[0, 0]).any()
