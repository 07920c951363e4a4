"""Whole families, trained with no code of their own."""

import itertools

import numpy as np
import pytest
from scipy import stats
from scipy.special import expit, logsumexp

import energymodels as em
from energymodels.learning.preparation import fields_at, own_entries
from tests.learning.samples import clusters, independent_score

v, h, g = em.Binary("v", 5), em.Binary("h", 2, hidden=True), em.Binary("g", 2, hidden=True)
c, s = em.Categorical("c", 2, states=3), em.Spin("s", 2, hidden=True)
FLAT = {"gaussian": [0, -0.5]}
PLANTED = {
    "boltzmann": em.boltzmann(5, 2),
    "dbm": em.dbm(5, 3, 2, 2),
    "categorical": em.Model(em.Coupling(c, s), em.Coupling(v[:2], s)),
    "count": em.Model(em.Coupling(em.Count("n", 3, most=4), h)),
    "gaussian": em.Model(em.Coupling(em.Gaussian("x", 2), h), em.Coupling(v[:2], h)),
    "two modalities": em.Model(
        em.Coupling(v, h), em.Coupling(c, g), em.Coupling(h, s), em.Coupling(g, s)
    ),
    "third order": em.Model(em.Coupling(v, h), em.Product(v[:-1], v[1:], h[0])),
}


@pytest.mark.parametrize("model", PLANTED.values(), ids=PLANTED)
def test_planted_distributions_are_recovered(model):
    # Biases that balance the couplings keep the units from settling at one end.
    rng, values = np.random.default_rng(3), dict(model.parameters)
    for name in values:
        if name.endswith("weight"):
            values[name] = 1.5 * rng.choice([-1, 1], values[name].shape)
    planted = model.with_parameter_vector(np.concatenate([x.ravel() for x in values.values()]))
    means = np.concatenate(
        [
            g.mean(np.tile(FLAT.get(g.kind, np.zeros(g.width)), (g.size, 1))).ravel()
            for g in model.groups.values()
        ]
    )
    theta, biases = planted.parameter_vector(), own_entries(model, "bias")
    theta[biases[biases >= 0]] -= fields_at(planted, planted.coefficients, means)[biases >= 0]
    planted = model.with_parameter_vector(theta)
    draws = em.sample(planted, 3000, n_chains=2, sampler=em.Exact(), seed=0)
    visible = [group for group in model.groups.values() if not group.hidden]
    train, test = ({group.name: draws[group.name][half] for group in visible} for half in (0, 1))
    truth, found, independent = (
        em.log_likelihood(each, test).value
        for each in (
            planted,
            em.fit(model, train, epochs=30, seed=0).model,
            em.fit(em.Model(*visible), train, epochs=1, seed=0).model,
        )
    )
    assert truth - found < 0.03 < truth - independent


def test_a_full_machine_solves_the_4_2_4_encoder():
    a, b = em.Binary("a", 4), em.Binary("b", 4)
    pairs = [(a, a), (b, b), (h, h), (a, h), (b, h)]
    encoder = em.Model(a, b, *itertools.starmap(em.Coupling, pairs))
    trained = em.fit(encoder, {"a": np.eye(4), "b": np.eye(4)}, seed=0).model
    found = em.marginals(trained, given={"a": np.eye(4)})
    np.testing.assert_allclose(found["b"].value, np.eye(4), atol=0.1)
    assert len(np.unique(found["h"].value > 0.5, axis=0)) == 4


@pytest.mark.parametrize(
    ("centres", "scale", "shares", "n_hidden"),
    [([-3, 3], 0.5, [0.5, 0.5], 8), ([4000, 4900], 20, [0.8, 0.2], 1)],
)
def test_one_bimodal_column_is_fitted(centres, scale, shares, n_hidden):
    rng = np.random.default_rng(0)
    train, test = rng.normal(rng.choice(centres, (2, 500, 1), p=shares), scale)
    truth = logsumexp(stats.norm.logpdf(test, centres, scale), b=shares, axis=1).mean()
    model = em.Model(em.Coupling(em.Gaussian("x", 1), em.Binary("h", n_hidden, hidden=True)))
    assert em.log_likelihood(em.fit(model, train, seed=0).model, test).value > truth - 0.05


def test_a_conditional_machine_learns_what_no_regression_can():
    # The two outputs are random, and equal or opposite as the input says.
    rng = np.random.default_rng(0)
    x, first = rng.integers(2, size=(2, 400, 1))
    data = {"x": 1000 + 50.0 * x, "y": np.hstack([first, first ^ x])}
    u, y, hidden = em.Input("x", 1), em.Binary("y", 2), em.Binary("h", 6, hidden=True)
    model = em.Model(em.Coupling(u, hidden), em.Coupling(y, hidden), em.Coupling(u, y))
    trained = em.fit(model, data, epochs=400, seed=0).model
    assert em.log_likelihood(trained, data).value > -np.log(2) - 0.2


def test_a_models_evidence_is_its_data():
    x = em.Binary("x", 400, bias=em.Param(0.0, "b"))
    observed = np.where(np.arange(400) < 300, np.arange(400) % 5 == 0, np.nan)
    trained = em.fit(em.Model(x).given({"x": observed}), rule=em.PCD(1), epochs=300, seed=0).model
    assert expit(trained.parameters["b"]) == pytest.approx(0.2, abs=0.01)
    np.testing.assert_array_equal(trained.evidence["x"], observed)


def test_a_wide_deep_machine_is_pretrained_and_its_layers_follow_the_data():
    train, test = (clusters(512, 30, 0.4, 0.2, seed) for seed in (0, 1))
    model = em.dbm(30, 8, 40, 40)
    assert "mean-field" in model.explain()
    trained = em.fit(model, train, epochs=60, seed=0).model
    score = em.log_likelihood(trained, test, posterior="mean_field", n_steps=500, seed=0)
    assert score.value > independent_score(train, test) + 1.5
