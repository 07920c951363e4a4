"""A directed network's own sweeps find the posterior of its definition."""

import numpy as np
import pytest
from scipy.special import logsumexp, softmax

import energymodels as em
from energymodels.engine.beliefs import BeliefNetwork
from tests.directed_models import ZOO, all_states, log_weights, randomised

v, s = em.Spin("v", 3), em.Spin("s", 3, hidden=True)
MODELS = {name: ZOO[name] for name in ("skip", "lateral", "tied", "dbn")}
MODELS["spins"] = em.Model(em.Coupling(v, s), em.Coupling(s, s)).directed()


def agreeing(model):
    state = all_states(model)[1]
    return state, (state["v"][:, 1:] == 1).all(axis=1)


@pytest.mark.parametrize("name", MODELS)
def test_completion_has_the_posterior_s_mean(name):
    model = randomised(MODELS[name], spread=1.5)
    state, agrees = agreeing(model)
    expected = softmax(log_weights(model)[agrees]) @ (state["v"][agrees, 0] == 1)
    options = {"method": "mcmc", "budget": 0.02, "seed": 0}
    found = em.complete(model, [[np.nan, 1, 1]], output="probabilities", **options)
    assert found[0, 0] == pytest.approx(expected, abs=0.02)


@pytest.mark.parametrize("name", ["lateral", "spins"])
def test_annealing_s_weights_average_to_the_evidence(name):
    model = randomised(MODELS[name], spread=1.5)
    known = model.layout.to_features({"v": np.array([[np.nan, 1, 1]])}, 4000)
    found = BeliefNetwork.of(model).anneal(known, 10, np.random.default_rng(0))[1]
    expected = logsumexp(log_weights(model)[agreeing(model)[1]])
    assert logsumexp(found, b=1 / 4000) == pytest.approx(expected, abs=0.05)
