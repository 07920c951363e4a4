"""Each rule's update is the gradient of its objective, and finds a planted distribution."""

import numpy as np
import pytest

import energymodels as em
from tests.learning.objectives import Listing, assert_follows, randomised, slope, update


@em.term(register=False)
def saturating(total, *, height):
    return -height * np.tanh(total)


def pairwise():
    b, c = em.Binary("b", 3), em.Categorical("c", 2, states=3)
    return em.Model(em.Coupling(b, b), em.Coupling(b, c), em.Coupling(c, c))


def tied():
    b = em.Binary("b", 5)
    return em.Model(em.Product(b[:-1], b[1:], weight=0.1), em.Table(b[0], b[-1]))


def higher_order():
    b, c = em.Binary("b", 5), em.Categorical("c", 1, states=3)
    return em.Model(em.Coupling(b, b), em.Product(b[0], b[1], b[2]), em.Table(b[0], b[4], c[0]))


def with_function():
    b = em.Binary("b", 4)
    return em.Model(saturating(em.Sum(b, weight=np.ones(4)), height=1.0))


def with_hidden():
    v, h = em.Binary("v", 3), em.Binary("h", 2, hidden=True)
    return em.Model(em.Coupling(v, v), em.Coupling(v, h), em.Coupling(h, h))


def crf():
    x, y = em.Input("x", 3, states=2), em.Categorical("y", 3, states=2)
    return em.Model(em.Coupling(x, y), em.Table(y[:-1], y[1:], energy=np.zeros((2, 2))))


def conditional_rbm():
    x, v, h = em.Input("x", 1, states=3), em.Binary("v", 3), em.Binary("h", 2, hidden=True)
    return em.Model(em.Coupling(x, v), em.Coupling(x, h), em.Coupling(v, h))


def classifier(hidden=em.Binary, **options):
    v, y = em.Binary("v", 3), em.Categorical("y", 1, states=3)
    h = hidden("h", 2, hidden=True, **options)
    return em.Model(em.Coupling(v, y), em.Coupling(v, h), em.Coupling(y, h))


@pytest.mark.parametrize("gaps", [False, True])
@pytest.mark.parametrize(
    "build", [pairwise, tied, higher_order, with_function, with_hidden, crf, conditional_rbm]
)
def test_exact_gradient(build, gaps):
    listing = Listing(model := randomised(build()))
    rows, weights = listing.rows(6), np.arange(1, 7) / 21
    modelled = ~np.isin(listing.names, list(model.inputs))
    if gaps:
        rows[modelled & (np.random.default_rng(0).random(rows.shape) < 0.3)] = np.nan
    expected = slope(lambda m: weights @ listing.conditional(m, rows, modelled), model)
    found = update(model, listing.data(rows), em.ExactGradient(), weights)
    assert_follows(found, expected, model, 1e-5)


def test_exact_gradient_finds_a_gaussians_moments():
    rng = np.random.default_rng(0)
    kind = rng.integers(2, size=400)
    x = (rng.normal(size=(400, 2)) @ [[1, 0.8], [0, 0.6]] + 2 * kind[:, None]) * [1, 300] + [
        5,
        4000,
    ]
    g, k = em.Gaussian("x", 2), em.Binary("k")
    model = em.Model(em.Coupling(g, g), em.Coupling(g, k))
    options = {"rule": em.ExactGradient(), "weight_decay": 0, "epochs": 400}
    trained = em.fit(model, {"x": x, "k": kind}, **options).model
    means = em.marginals(trained, given={"k": [0, 1]})["x"].value
    assert np.allclose(means, [x[kind == 0].mean(axis=0), x[kind == 1].mean(axis=0)], rtol=1e-3)
    assert em.moments(trained, g[0], g[1]).value == pytest.approx(x.prod(axis=1).mean(), rel=1e-3)


@pytest.mark.parametrize("build", [pairwise, tied])
def test_pseudolikelihood_and_flow(build):
    listing = Listing(model := randomised(build()))
    rows, weights = listing.rows(6), np.arange(1, 7) / 21
    expected = slope(lambda m: weights @ listing.pseudolikelihood(m, rows), model)
    assert_follows(update(model, rows, em.Pseudolikelihood(), weights, 0.1), expected, model, 1e-4)
    expected = slope(lambda m: -weights @ listing.flow(m, rows), model)
    assert_follows(update(model, rows, em.MPF(), weights, 0.1), expected, model, 1e-4)


@pytest.mark.parametrize("build", [higher_order, with_function, crf])
def test_pseudolikelihood_of_other_terms_in_expectation(build):
    listing = Listing(model := randomised(build()))
    rows = listing.rows(4)
    expected = slope(lambda m: listing.pseudolikelihood(m, rows).mean(), model)
    found = update(model, rows.repeat(500, axis=0), em.Pseudolikelihood(), rate=3e-4, epochs=15)
    assert_follows(found, expected, model, 0.02)


@pytest.mark.parametrize(
    ("model", "target", "generative"),
    [
        (classifier(), "y", 0),
        (classifier(), "y", 0.25),
        (classifier(em.Categorical, states=2), "y", 0),
        (classifier(), "v", 0),
    ],
)
def test_discriminative_and_hybrid_in_expectation(model, target, generative):
    listing = Listing(model := randomised(model))
    rows = listing.rows(4)

    def objective(m):
        joint = listing.conditional(m, rows, True)
        return np.mean(listing.conditional(m, rows, listing.names == target) + generative * joint)

    data, rule = listing.data(rows).repeat(300, axis=0), em.Discriminative(target, generative, k=8)
    found = update(model, data, rule, rate=2e-4, epochs=30)
    assert_follows(found, slope(objective, model), model, 0.015)


def test_rows_without_a_label_teach_a_discriminative_model_nothing():
    model = randomised(classifier())
    data = np.tile([1, 0, 1, np.nan], (2000, 1))
    assert np.abs(update(model, data, em.Discriminative("y"), epochs=5)).max() < 0.02


@pytest.mark.parametrize(
    ("build", "rule"),
    [
        (pairwise, em.ExactGradient()),
        (with_hidden, em.ExactGradient()),
        (pairwise, em.Pseudolikelihood()),
        (higher_order, em.Pseudolikelihood()),
        (pairwise, em.MPF()),
    ],
)
def test_a_planted_distribution_is_recovered(build, rule):
    listing = Listing(planted := randomised(build(), seed=3, spread=0.8))
    truth = listing.probabilities(planted)
    options = {"weights": truth, "batch_size": 1000, "weight_decay": 0, "epochs": 400, "seed": 0}
    data = listing.data(listing.states)
    if build is higher_order:  # Its gradient is drawn, and so needs more steps.
        options["epochs"] = 2000
    trained = em.fit(build(), data, rule=rule, **options).model
    gap = [em.log_likelihood(m, data, per_row=True).value @ truth for m in (planted, trained)]
    assert gap[0] - gap[1] < 0.003


@pytest.mark.parametrize("build", [tied, higher_order, with_function])
def test_ample_rows_are_fitted_at_once(build):
    listing = Listing(planted := randomised(build(), seed=3, spread=0.8))
    truth, data = listing.probabilities(planted), listing.data(listing.states)
    trained, history = em.fit(build(), data, weights=1e6 * truth, seed=0)
    gap = [em.log_likelihood(m, data, per_row=True).value @ truth for m in (planted, trained)]
    assert not history
    assert gap[0] - gap[1] < 1e-4


def test_pseudolikelihood_fills_gaps_from_the_model():
    s = em.Spin("s", 6)
    planted = em.Model(em.Product(s[:-1], s[1:], weight=0.7))
    data = em.sample(planted, 4000, n_chains=1, seed=0)["s"][0].astype(float)
    data[np.random.default_rng(0).random(data.shape) < 0.3] = np.nan
    start = planted.with_parameters({"s-s.weight": 0.0})
    trained = em.fit(start, data, rule=em.Pseudolikelihood(), epochs=15, seed=0).model
    assert trained.parameters["s-s.weight"] == pytest.approx(0.7, abs=0.04)


@pytest.mark.parametrize(
    "rule", [em.Pseudolikelihood(), em.MPF(), em.Unlearning(), em.Discriminative("y", 0.1)]
)
def test_threads_do_not_change_the_result(rule):
    v, y, h = em.Binary("v", 300), em.Binary("y"), em.Binary("h", 200, hidden=True)
    is_classifier = isinstance(rule, em.Discriminative)
    model = em.Model(
        em.Coupling(v, h if is_classifier else v), em.Coupling(y, h if is_classifier else v)
    )
    data, found = np.random.default_rng(0).integers(2, size=(256, 301)), []
    for count in (1, 2):
        with em.threads(count):
            found.append(em.fit(model, data, rule=rule, epochs=2, seed=0).model.parameter_vector())
    assert np.array_equal(*found)


def test_a_rule_refuses_a_model_that_it_cannot_train():
    with pytest.raises(ValueError, match="'h' is hidden"):
        em.fit(em.rbm(2, 1), [[0, 1]], rule=em.Pseudolikelihood())
    with pytest.raises(ValueError, match="only by pairwise"):
        em.fit(higher_order(), np.zeros((1, 6)), rule=em.MPF())
    with pytest.raises(ValueError, match="target has the unknown name 'label'"):
        em.fit(classifier(), np.zeros((1, 4)), rule=em.Discriminative("label"))
    with pytest.raises(em.TooCostlyError):
        em.fit(em.hopfield(80), np.ones((1, 80)), rule=em.ExactGradient())


@pytest.mark.parametrize(
    ("build", "rule"),
    [
        (with_hidden, em.ExactGradient()),
        (higher_order, em.Pseudolikelihood()),
        (pairwise, em.MPF()),
        (with_hidden, em.Unlearning(noise=0.3)),
        (classifier, em.Discriminative("y", 0.1)),
    ],
)
def test_a_killed_run_resumes_to_the_same_model(build, rule, tmp_path):
    listing = Listing(build())
    data = listing.data(listing.rows(40))
    options = {"rule": rule, "epochs": 6, "batch_size": 16, "seed": 0}

    def kill(fit):
        if len(fit.history["epoch"]) == 3:
            raise SystemExit

    saving = {"checkpoint": tmp_path / "run", "checkpoint_seconds": 1e-9}
    with pytest.raises(SystemExit):
        em.fit(build(), data, callbacks=kill, **options, **saving)
    resumed, whole = (em.fit(build(), data, **options, **more).model for more in (saving, {}))
    assert np.array_equal(resumed.parameter_vector(), whole.parameter_vector())


@pytest.mark.parametrize("rule", [em.ExactGradient(), em.Pseudolikelihood()])
def test_a_planted_crf_is_recovered(rule):
    planted = randomised(crf(), spread=1)
    inputs = np.random.default_rng(0).integers(2, size=(1500, 3))
    data = em.complete(planted, {"x": inputs}, output="draws", seed=0)[0]
    trained = em.fit(crf(), data, rule=rule, epochs=40, seed=0).model
    scores = [em.log_likelihood(model, data).value for model in (planted, trained)]
    assert scores[1] > scores[0] - 0.02


def test_the_default_is_exact_only_where_that_is_cheap():
    s = em.Spin("s", 200)
    assert "exact gradients" in em.Model(em.Product(s[:-1], s[1:])).explain()
    assert "exact gradients" in crf().explain()
    assert "PCD" in em.hopfield(200).explain()
