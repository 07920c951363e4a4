"""Evidence that a model holds, and inputs that it is conditional on."""

import itertools

import numpy as np
import pandas as pd
import pytest
from scipy.special import log_softmax, logsumexp

import energymodels as em
from energymodels.io.model_file import read_notes
from energymodels.model.data import Rows

NAN = np.nan
RNG = np.random.default_rng(0)
W, B = RNG.normal(size=(3, 2)), RNG.normal(size=3)
V, H = em.Binary("v", 3, bias=B), em.Binary("h", 2, hidden=True)
RBM = em.Model(em.Coupling(V, H, weight=W))
STATES = np.array(list(itertools.product([0, 1], repeat=5)))
LOG_WEIGHTS = STATES[:, :3] @ B + ((STATES[:, :3] @ W) * STATES[:, 3:]).sum(axis=1)
SEEN = {"v": [1, NAN, NAN], "h": [NAN, 0]}
AGREES = (STATES[:, 0] == 1) & (STATES[:, 4] == 0)


def test_every_query_respects_the_evidence():
    model, log_z = RBM.given(SEEN), logsumexp(LOG_WEIGHTS[AGREES])
    means = np.exp(LOG_WEIGHTS[AGREES] - log_z) @ STATES[AGREES]
    assert em.log_partition(model).value == pytest.approx(log_z)
    assert em.marginals(model)["v"].value == pytest.approx(means[:3])
    assert em.moments(model, V[0], H).value == pytest.approx(means[3:])
    draws = em.sample(model, 2000, sampler=em.Gibbs(), seed=0)
    assert draws.mean["h"] == pytest.approx(means[3:], abs=0.02)
    assert em.minimize(model).energy == pytest.approx(-LOG_WEIGHTS[AGREES].max())
    assert em.encode(model, [[NAN, 0, 1]])[0, 1] == 0
    assert em.verify(em.Gibbs(), model, seed=0).passed
    row = AGREES & (STATES[:, 1:3] == [0, 1]).all(axis=1)
    found = em.log_likelihood(model, [[1, 0, 1], [NAN, 0, 1]], per_row=True).value
    assert found == pytest.approx([logsumexp(LOG_WEIGHTS[row]) - log_z] * 2)


def test_energy_fills_from_the_evidence_and_forbids_contradictions():
    model = RBM.given({"h": [1, 0]})
    assert model.energy({"v": [0, 0, 1]}) == pytest.approx(-LOG_WEIGHTS[0b00110])
    assert model.energy({"v": [0, 0, 1], "h": [1, 1]}) == np.inf


def test_data_take_the_place_of_a_wholly_observed_group():
    model = RBM.given({"v": [1, 1, 0]})
    assert em.log_likelihood(model, [[0, NAN, 1]]) == em.log_likelihood(RBM, [[0, NAN, 1]])
    assert em.encode(model, [[NAN] * 3]) == pytest.approx(em.encode(RBM, [[1, 1, 0]]))


def test_evidence_accumulates_and_survives_edits():
    model = RBM.given({"v": [1, NAN, NAN]}).given({"v": [NAN, 0, NAN], "h": [NAN, NAN]})
    for edited in (model + em.Coupling(V, V), model.with_parameters({"v.bias": 0}), RBM + model):
        np.testing.assert_equal(edited.evidence, {"v": [1, 0, NAN]})
    assert not RBM.evidence
    assert not model.given(None).evidence
    assert not model.without("v").evidence


@pytest.mark.parametrize(
    "contradict",
    [
        lambda model: model.given({"v": 0}),
        lambda model: model + RBM.given({"v": 0}),
        lambda model: em.marginals(model, given={"v": 0}),
        lambda model: em.log_likelihood(model, [[0, 0, 0]]),
    ],
)
def test_a_contradiction_is_named(contradict):
    with pytest.raises(em.ImpossibleError, match=r"contradicts the model's evidence about v\[0\]"):
        contradict(RBM.given(SEEN))


def test_a_model_holds_one_row():
    with pytest.raises(ValueError, match="2 rows; a model holds one"):
        RBM.given({"v": np.zeros((2, 3))})


def test_evidence_and_inputs_are_saved(tmp_path):
    c, x = em.Categorical("c", 2, states=["a", "b"]), em.Input("x", 2)
    k = em.Input("k", states=["p", "q", "r"])
    model = em.Model(em.Coupling(x, c, weight=RNG.normal(size=(2, 2, 2))), em.Coupling(k, c))
    model = model.given({"c": [None, "b"], "x": [0.1, 3], "k": "q"})
    em.save(model, tmp_path / "m.em", notes={"columns": ["x", 1]})
    assert read_notes(tmp_path / "m.em") == {"columns": ["x", 1]}
    loaded = em.load(tmp_path / "m.em")
    assert repr(loaded) == repr(model)
    assert loaded.evidence["c"][1] == "b"
    assert em.log_partition(loaded).value == em.log_partition(model).value


def test_evidence_is_a_row_of_data():
    rows = Rows.of_evidence(RBM.given(SEEN))
    np.testing.assert_equal(rows.features(slice(None)), [[1, NAN, NAN, NAN, 0]])
    assert rows.has_missing
    assert not rows.conditions(slice(None))


X, Y, U = em.Input("x", 2), em.Categorical("y", states=3), RNG.normal(size=(2, 1, 3))
SOFTMAX = em.Model(em.Coupling(X, Y, weight=U))


def test_the_likelihood_is_conditional_on_inputs():
    x, y = RNG.normal(size=(6, 2)).repeat(2, axis=0), RNG.integers(3, size=12)
    expected = log_softmax(x @ U[:, 0], axis=1)[np.arange(12), y]
    for data in ({"x": x, "y": y}, np.column_stack([x, y])):
        assert em.log_likelihood(SOFTMAX, data, per_row=True).value == pytest.approx(expected)
    sampled = em.log_likelihood(SOFTMAX, {"x": x, "y": y}, method="mcmc", seed=0)
    assert sampled.value == pytest.approx(expected.mean(), abs=0.03)
    held = SOFTMAX.given({"x": [9, 9]}).given({"x": x[0]})
    assert em.log_likelihood(held, y[:2]).value == pytest.approx(expected[:2].mean())
    assert em.reconstruct(SOFTMAX, {"x": x, "y": y})["y"] == pytest.approx(
        np.exp(log_softmax(x @ U[:, 0], axis=1)), abs=1e-5
    )


@pytest.mark.parametrize(
    "query",
    [
        em.sample,
        em.log_partition,
        em.minimize,
        lambda model: em.marginals(model, given={"x": [1, NAN]}),
        lambda model: em.log_likelihood(model, {"y": [0]}),
        lambda model: em.log_likelihood(model, [[0.5, NAN, 0]]),
    ],
)
def test_an_absent_input_is_an_error(query):
    with pytest.raises(ValueError, match="lacks the input 'x'"):
        query(SOFTMAX)


def test_inputs_do_not_change_the_family():
    assert (RBM + em.Coupling(X, V) + em.Coupling(X, H)).family == "rbm"
    assert em.Model(em.Product(X[0], V[:-1], V[1:])).family == "hopfield"
    assert list((RBM + em.Coupling(X, V)).parameters)[2:] == ["v-h.weight", "x-v.weight"]


def test_given_ignores_other_columns_but_not_misspelt_ones():
    s = em.Spin("s", 3, labels=["rain", "wet", "sprinkler"])
    model = em.Model(em.Coupling(s, s, weight=0.5))
    frame = pd.DataFrame({"day": ["Mon", "Tue"], "rain": [1, -1]})
    expected = em.marginals(model, given=frame[["rain"]])["s"].value
    assert em.marginals(model, given=frame)["s"].value == pytest.approx(expected)
    for bad in (frame.assign(Sprinker=1), frame[["day"]]):
        with pytest.raises(ValueError, match=r"Sprinker|day"):
            em.marginals(model, given=bad)
