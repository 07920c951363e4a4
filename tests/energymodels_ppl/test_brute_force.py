"""Generated programs have the posteriors and evidence that a brute-force interpreter finds."""

import numpy as np
import pytest
from hypothesis import HealthCheck, assume, given, settings

import energymodels as em
import energymodels_ppl as ppl
from energymodels_ppl.algebra import evaluation
from tests.energymodels_ppl.interpreter import interpret
from tests.energymodels_ppl.programs import programs

seeded = settings(derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))


def check(source, interventions):
    namespace = {"np": np, "nan": np.nan}
    exec(source, namespace)
    with np.errstate(over="ignore"):
        truth = interpret(namespace["program"], interventions)
    program = ppl.do(namespace["program"], interventions)
    assume(truth.total == 0 or 1e-100 < truth.total < 1e100)
    if truth.total == 0:
        with pytest.raises(em.ImpossibleError):
            em.log_partition(program(ppl))
        return
    model = program(ppl)
    assert em.log_partition(model).value == pytest.approx(np.log(truth.total), abs=1e-7)
    if model.evidence:
        expected = np.log(truth.total / truth.total_unobserved)
        assert ppl.log_evidence(model).value == pytest.approx(expected, abs=1e-7)
    found = em.marginals(model)
    for name in truth.marginals.keys() - interventions.keys():
        chances = truth.marginals[name]
        if isinstance(model.groups[name], em.Categorical):
            zero = np.zeros(model.groups[name].shape)
            expected = np.stack([chances.get(state, zero) for state in range(3)], axis=-1)
        else:  # A count's mean, or the chance of the upper state.
            expected = sum(max(value, 0) * chance for value, chance in chances.items())
        np.testing.assert_allclose(found[name].value, expected, atol=1e-7)


@settings(seeded, max_examples=60)
@given(programs())
def test_tables_and_products(program):
    check(*program)


@settings(seeded, max_examples=12)
@given(programs(with_params=True))
def test_params(program):
    check(*program)


@settings(seeded, max_examples=12)
@given(programs())
def test_function_terms(program):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(evaluation, "_MOST_CELLS_REDUCED", 0)
        check(*program)
