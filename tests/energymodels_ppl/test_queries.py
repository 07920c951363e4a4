"""Energy models as priors, handlers, predictions, learning, labels and drawings."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import special

import energymodels as em
import energymodels_ppl as ppl

rng = np.random.default_rng(0)
RBM = em.rbm(4, 2).with_parameters(
    {"v-h.weight": rng.normal(size=(4, 2)), "v.bias": rng.normal(size=4), "h.bias": [1, -1]}
)
IMAGES = np.array(list(np.ndindex(2, 2, 2, 2)))


@ppl.program
def restore(prior, noisy):
    image = ppl.sample("image", prior, shape=noisy.shape)
    ppl.observe("noisy", ppl.Bernoulli(ppl.where(image, 0.9, 0.1)), noisy)


@pytest.mark.parametrize("prior", [RBM, RBM.directed()], ids=["rbm", "directed"])
def test_energy_model_as_a_prior(prior):
    noisy = np.array([[[1, 0], [np.nan, 1]], [[0, 0], [1, 1]], [[1, 1], [1, np.nan]]])
    rows = noisy.reshape(3, 1, 4)
    likelihoods = np.where(np.isnan(rows), 1, np.where(rows == IMAGES, 0.9, 0.1)).prod(axis=-1)
    joint = likelihoods * np.exp(em.log_likelihood(prior, IMAGES, per_row=True).value)
    model = restore(prior, noisy)
    expected = joint @ IMAGES / joint.sum(axis=1, keepdims=True)
    np.testing.assert_allclose(em.marginals(model)["image"].value, expected.reshape(3, 2, 2))
    assert ppl.log_evidence(model).value == pytest.approx(np.log(joint.sum(axis=1)).sum())
    assert list(model.groups) == ["image", "image.h", "noisy"]
    assert model.fixed == model.parameters.keys()


def test_prior_with_several_groups_evidence_and_learning():
    a, b, x = em.Binary("a"), em.Categorical("b", states=["u", "v"]), em.Input("x")
    prior = em.Model(em.Table(a, b, energy=[[0, 1], [2, 0]]), em.Product(x, a, weight=0.5))

    @ppl.program
    def program():
        parts = ppl.sample("p", ppl.Energy(prior.given({"x": 3}), learn=True))
        ppl.observe("y", ppl.Bernoulli(0.2 + 0.5 * (parts["b"] == "v")), 1)

    model = program().with_parameters({"p.x-a.weight": 1})
    chance = em.marginals(prior, given={"x": 6})["b"].value[1]
    assert ppl.log_evidence(model).value == pytest.approx(np.log(0.2 + 0.5 * chance))
    assert "p.a-b.energy" not in model.fixed


def test_predictions_under_a_prior_model():
    model = restore(RBM, np.array([1, 0, np.nan, 1]))
    prior = ppl.prior_predictive(model, 4000, seed=0)
    np.testing.assert_allclose(
        prior["noisy"].mean((0, 1)), 0.1 + 0.8 * em.marginals(RBM)["v"].value, atol=0.03
    )
    draws = ppl.posterior(model, 500, seed=0)
    replicas = ppl.posterior_predictive(model, draws, seed=0)
    assert list(replicas) == ["noisy"]
    assert np.mean(replicas["noisy"] == draws["image"]) == pytest.approx(0.9, abs=0.01)


def test_predictions_respect_factors_on_observations():
    @ppl.program
    def truncated():
        n = ppl.sample("n", ppl.Binomial(3, 0.5))
        ppl.constrain(ppl.observe("k", ppl.Binomial(n, 0.5), 1) >= 1)

    replicas = ppl.posterior_predictive(
        truncated(), draws := ppl.posterior(truncated(), 200, seed=0)
    )
    assert ((replicas["k"] >= 1) & (replicas["k"] <= draws["n"])).all()
    assert replicas["k"].max() > 1
    # Three trials with a chance of 1/4, given at least one success.
    prior = ppl.prior_predictive(truncated(), 4000, seed=0)
    assert prior["k"].mean() == pytest.approx(0.75 / (1 - 0.75**3), abs=0.03)


@ppl.program
def line(x, y=None):
    slope = ppl.sample("slope", ppl.Normal(0, 10))
    with ppl.plate("point", len(x)):
        ppl.observe("y", ppl.Normal(ppl.deterministic("mean", slope * x), 0.5), y)


def test_predictions_at_new_inputs():
    draws = ppl.posterior(line(np.arange(4), [0.1, 2, 4.1, 5.9]), 500, seed=0)
    assert list(draws) == ["slope", "mean"]
    new = ppl.posterior_predictive(line(np.array([10, 20])), draws, seed=0)
    np.testing.assert_allclose(new["mean"], draws["slope"][..., None] * [10, 20])
    assert np.std(new["y"] - new["mean"]) == pytest.approx(0.5, abs=0.02)


def test_interventions_on_real_and_deterministic_values():
    @ppl.program
    def chain():
        cause = ppl.sample("cause", ppl.Normal(1, 1))
        middle = ppl.sample("middle", ppl.Normal(cause, 1), shape=2)
        ppl.sample("effect", ppl.Normal(ppl.deterministic("total", middle.sum()), 1))

    def means(program):
        found = em.marginals(program())
        return found["cause"].value, found["effect"].value

    assert means(ppl.do(chain, {"middle": [5, np.nan]})) == pytest.approx((1, 6))
    assert means(ppl.condition(chain, {"middle": [5, np.nan]})) == pytest.approx((3, 8))
    assert means(ppl.do(chain, {"total": -4})) == pytest.approx((1, -4))
    partly = ppl.do(chain, {"middle": [5, np.nan]})()
    assert em.log_partition(partly).value == pytest.approx(0, abs=1e-9)
    assert (ppl.prior_predictive(partly, 3)["middle"][..., 0] == 5).all()


def test_condition_on_a_deterministic_value_in_nested_programs():
    @ppl.program
    def die():
        return ppl.sample("face", ppl.Categorical(np.ones(6) / 6, states=range(1, 7)))

    @ppl.program
    def dice():
        with ppl.scope("first"):
            first = die()
        with ppl.scope("second"):
            ppl.deterministic("total", first + die())

    model = ppl.condition(dice, {"second.total": 11})()
    np.testing.assert_allclose(em.marginals(model)["first.face"].value, [0, 0, 0, 0, 0.5, 0.5])
    assert ppl.log_evidence(model).value == pytest.approx(np.log(2 / 36))


def test_fit_finds_the_maximum_at_any_scale_and_keeps_the_evidence():
    y = rng.normal(5000, 30, 200)

    @ppl.program
    def gauge():
        scale = ppl.param("scale", 1.0, constraint="positive")
        ppl.observe("y", ppl.Normal(ppl.param("loc", 0.0), scale), y)

    model = em.fit(gauge(), seed=0).model
    assert ppl.params(model) == pytest.approx({"loc": y.mean(), "scale": y.std()}, rel=1e-5)
    np.testing.assert_array_equal(model.evidence["y"], y)


def test_fit_to_rows_with_a_hidden_variable():
    @ppl.program
    def survey():
        truth = ppl.sample("truth", ppl.Bernoulli(ppl.param("p", 0.5, constraint="unit_interval")))
        ppl.observe("answer", ppl.Bernoulli(ppl.where(truth, 0.75, 0.25)), None)

    model = em.fit(survey(), {"answer": [1] * 35 + [0] * 65}, seed=0).model
    assert ppl.params(model)["p"] == pytest.approx(0.2, abs=1e-5)


def test_fit_by_sampling_real_hidden_variables():
    y = rng.normal(7, 2, 100)

    @ppl.program
    def effects():
        spread = ppl.param("spread", 1.0, constraint="positive")
        ppl.observe("y", ppl.Normal(ppl.sample("a", ppl.Normal(7, spread), shape=100), 1), y)

    found = ppl.params(em.fit(effects(), seed=0).model)["spread"]
    assert found == pytest.approx(np.sqrt(np.mean((y - 7) ** 2) - 1), rel=0.02)


def test_fit_normalises_factors():
    @ppl.program
    def pair():
        s = ppl.sample("s", ppl.Spins(), shape=2)
        ppl.factor(2 * ppl.param("J", 0.0) * s[0] * s[1])

    data = [[1, 1], [-1, -1]] * 4 + [[1, -1], [-1, 1]]
    model = em.fit(pair(), data, epochs=200, weight_decay=0, seed=0).model
    assert 4 * ppl.params(model)["J"] == pytest.approx(special.logit(0.8), abs=0.02)


@ppl.program
def survey(answers):
    with ppl.plate("person", ["ann", "bob", "cy"]):
        mood = ppl.sample("mood", ppl.Categorical([0.5, 0.5], states=["glad", "sad"]))
        ppl.deterministic("is_glad", mood == "glad")
        with ppl.plate("question", ["q1", "q2"]):
            ppl.observe("$yes$", ppl.Bernoulli(ppl.where(mood == "glad", 0.999, 0.001)), answers)


ANSWERS = pd.DataFrame({"cy": [0, 0], "ann": [1, None], "bob": [0, 0]}, index=["q2", "q1"])


def test_results_have_names_and_labels():
    arviz = pytest.importorskip("arviz")
    draws = ppl.posterior(survey(ANSWERS), 20, seed=0)
    assert draws["mood"][0, 0].tolist() == ["glad", "sad", "sad"]
    dataset = draws.to_xarray()
    assert dataset["$yes$"].dims == ("chain", "draw", "question", "person")
    assert dataset["mood"].attrs["states"] == ["glad", "sad"]
    summary = arviz.summary(dataset, var_names=["is_glad"], kind="stats")
    assert (
        float(summary.loc["is_glad[ann]", "mean"]) > 0.9 > float(summary.loc["is_glad[cy]", "mean"])
    )


def test_pandas_values_never_go_to_the_wrong_label():
    table = pd.DataFrame({"y": [0.9, 0.2], "other": [0.1, 0.8]}, index=["b", "a"])

    def total(distribution, values):
        @ppl.program
        def program():
            with ppl.plate("school", ["a", "b"]):
                ppl.observe("y", distribution(), values)

        return em.log_partition(program()).value

    for make, values in [
        (lambda: ppl.Beta([0.3, 2], 1), table.y),
        (lambda: ppl.Dirichlet([[1, 3], [2, 1]]), table),
    ]:
        assert total(make, values) == total(make, values.to_numpy()[::-1])
    with pytest.raises(ValueError, match="labels of 'school' in another order"):
        total(lambda: ppl.Normal(0, table.other), table.y)
    with pytest.raises(ValueError, match="no values for 'a' of the plate 'school'"):
        total(ppl.Normal, table.y.rename({"a": "c"}))


def test_only_equalities_that_reals_can_meet_are_taken():
    def cut(r):
        return ppl.take([1, 0], r > 0)

    @ppl.program
    def program():
        r, gate = ppl.sample("r", ppl.Normal()), ppl.sample("gate", ppl.Bernoulli(0.5))
        for name, value in {"smooth": 2 * r + gate, "gated": gate * r, "cut": cut(r)}.items():
            ppl.deterministic(name, value)

    with pytest.raises(ValueError, match="'smooth' asks for an exact equality"):
        ppl.condition(program, {"smooth": 0})()
    model = ppl.condition(program, {"gated": 0, "cut": 0})()
    assert np.isfinite(model.energy({"r": [0.5, 0.5], "gate": [0, 1]})).tolist() == [True, False]


def test_predictions_keep_what_was_learned_and_counts_do_not_overflow():
    @ppl.program
    def program(n_rows, y=None):
        is_open = ppl.sample("is_open", ppl.Bernoulli(0.5))
        rate = ppl.param("rate", 1.0, constraint="positive")
        ppl.observe("y", ppl.Poisson(rate + is_open, most=99), y, shape=n_rows)

    fitted = program(2, [29, 32]).with_parameters({"rate.log": np.log(30)})
    y = ppl.posterior_predictive(program(3), ppl.posterior(fitted, 100, seed=0), seed=0)["y"]
    assert np.mean(y**2) == pytest.approx(30.5**2 + 30.5, rel=0.04)


def test_drawing():
    ax = ppl.draw(survey(ANSWERS), Figure().subplots())
    ax.figure.draw_without_rendering()
    texts = {text.get_text(): text.get_position()[1] for text in ax.texts}
    assert texts["mood\n3 categorical"] > texts["table ×6"] > texts["$yes$\n2×3 binary"]


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("ppl.sample('x', ppl.Bits())", "'x' is used twice"),
        ("ppl.sample(ppl.Bits(), 'y')", "name is <Bits"),
        ("ppl.sample('y', ppl.Bernoulli)", "expected one such as ppl.Bernoulli"),
        ("ppl.sample('y', RBM, shape=5)", r"expected it to end in \(4,\)"),
        ("ppl.sample('y', ppl.Bernoulli(0.4 * x.sum()))", "probs of Bernoulli can be 1.2"),
        ("ppl.sample('y', ppl.Bernoulli(ppl.param('p', 0.5)))", "unit_interval"),
        (
            "ppl.sample('y', ppl.Normal(0, ppl.sample('s', ppl.Normal())))",
            "scale of Normal can be -",
        ),
        ("ppl.sample('y', ppl.Categorical([0.5, 0.3]))", "sums to 0.8"),
        ("ppl.sample('y', ppl.Poisson(1e6))", "the limit is 4,095"),
        ("ppl.observe('y', ppl.Normal(ppl.sample('n', ppl.Poisson(2))), 30)", "unknown count 'n'"),
        ("ppl.observe('y', ppl.Bernoulli(0.5), [0, 255])", "holds 255"),
        ("ppl.observe('y', ppl.Poisson(2), [1.5])", "value 1.5; expected whole numbers"),
        ("ppl.observe('y', ppl.Normal(x), np.ones((3, 1)))", r"\(3, 1\); expected \(3, 3\)"),
        ("ppl.observe('y', ppl.Normal(), x)", "log_prob"),
        ("ppl.observe('y', ppl.Dirichlet([1, 1]), [0.2, 0.2])", "to sum to 1"),
        ("ppl.factor('f', ppl.log(x - 1))", "log-weight of 'f' is nan"),
        ("ppl.constrain('c', x > 1)", "'c' is impossible"),
        (
            "ppl.constrain('c', (ppl.sample('r', ppl.Normal(), shape=3) + x).sum() == 1)",
            "real .*'r'",
        ),
        ("ppl.sample('y', ppl.Poisson(20 * x, most=15))", "leaves out 84.3% of 'y'"),
        ("ppl.observe('y', ppl.Normal(x, 0.1), 1e6)", "'y' lies more than 1,000,000 standard"),
        ("np.sum(x, 0, float)", "positional arguments"),
        ("ppl.param('p', -1, constraint='positive')", "inside the range of 'positive'"),
        ("ppl.condition(lambda: None, {'q': 1})()", "condition names 'q'"),
    ],
)
def test_mistakes(code, message):
    def program():
        eval(code, globals() | {"x": ppl.sample("x", ppl.Bits(), shape=3)})

    with pytest.raises((ValueError, TypeError), match=message):
        ppl.program(program)()
    with pytest.raises(RuntimeError, match="outside a program"):
        program()


def test_expressions_cannot_leak_between_runs():
    kept = []

    @ppl.program
    def program():
        kept.append(ppl.sample("x", ppl.Bits()))
        ppl.factor(kept[0])

    program()
    with pytest.raises(ValueError, match="from another run"):
        program()
