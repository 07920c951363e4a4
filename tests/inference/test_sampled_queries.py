"""Estimates on models that trap plain Gibbs sampling."""

from functools import partial

import numpy as np
import pytest

import energymodels as em
from energymodels.sampling.budget import Budget
from energymodels.sampling.walk import Walk
from tests import known

hard = pytest.mark.parametrize("build", known.HARD.values(), ids=known.HARD)


@hard
def test_log_z_is_within_its_error(build):
    model, log_z, _ = build(np.random.default_rng(0))
    estimate = em.log_partition(model, method="mcmc", seed=0)
    assert not estimate.exact
    assert 0 < estimate.stderr <= 0.05
    assert abs(estimate.value - log_z) < 4 * estimate.stderr


@hard
def test_marginals_are_within_their_error(build):
    model, _, probability = build(np.random.default_rng(0))
    value, stderr = known.first_marginal(model, method="mcmc", tolerance=0.01, seed=0)
    assert 0 < stderr <= 0.011
    assert abs(value - probability) < 4 * stderr


@pytest.mark.parametrize("seed", [14, 17, 18, 25])
def test_errors_allow_for_a_minor_mode_that_chains_seldom_visit(seed):
    model, _, probability = known.HARD["mixture"](np.random.default_rng(seed))
    value, stderr = known.first_marginal(model, method="mcmc", seed=seed)
    assert abs(value - probability) < 3 * stderr


def test_a_slow_row_gets_what_the_others_leave():
    model, _, probability = known.HARD["mixture"](np.random.default_rng(12))
    given = np.ones((40, 4))
    given[7] = np.nan
    found = em.marginals(model, given={"h": given}, method="mcmc", budget=0.1, seed=0)["h"]
    assert abs(found.value[7, 0] - probability) < 4 * found.stderr[7, 0] < 0.05


@pytest.mark.parametrize(("n_rows", "at_once"), [(8, 8), (8, 2), (2000, 1)])
def test_rows_share_one_budget(n_rows, at_once, monkeypatch):
    spent, advance = [], Walk.mean_features
    monkeypatch.setattr(
        Walk, "mean_features", lambda walk, n: spent.append(n * walk.cycles) or advance(walk, n)
    )
    monkeypatch.setattr("energymodels.inference.averaging._BATCH_FEATURES", 32 * 30 * at_once)
    s, given = em.Spin("s", 30), np.where(np.eye(n_rows, 30), 1, np.nan)
    model = em.Model(em.Product(s[1:], s[:-1], weight=np.resize([0.3, -0.3], 29)))
    ask = partial(em.marginals, model, given={"s": given}, method="mcmc", tolerance=1e-5, seed=0)
    if n_rows == 8:
        assert np.isfinite(ask(budget=0.1)["s"].value).all()
    else:
        with pytest.raises(em.ConvergenceError, match="of 2,000 rows") as error:
            ask(budget=0.1)
        assert np.isnan(error.value.partial["s"].value[[0, -1], 5]).tolist() == [False, True]
    assert 0.7 < sum(spent) / Budget(0.1).total < 1.1


def test_log_z_counts_both_signs_of_a_large_magnet():
    estimate = em.log_partition(known.torus(24, 0.6), method="mcmc", seed=0)
    assert abs(estimate.value - known.kaufman_log_z(24, 0.6)) < 4 * estimate.stderr < np.log(2)


def test_each_given_row_gets_its_own_answer():
    model = known.mixture(3, 1.0, np.random.default_rng(0)).model
    given = {"h": [[1, np.nan, np.nan, 0], [np.nan] * 4], "x": [[np.nan] * 3, [2, np.nan, -1]]}
    options = {"given": given, "beta": 0.7}
    estimate = em.log_partition(model, method="mcmc", seed=0, **options)
    exact = em.log_partition(model, method="exact", **options)
    assert (abs(estimate.value - exact.value) < 4 * estimate.stderr).all()
    sampled = em.marginals(model, method="mcmc", seed=0, **options)
    for name, truth in em.marginals(model, method="exact", **options).items():
        assert (abs(sampled[name].value - truth.value) <= 4.5 * sampled[name].stderr + 1e-12).all()


def test_fixed_steps_are_run_as_asked():
    model, log_z, _ = known.glass(10, 0.5, np.random.default_rng(0))
    estimate = em.log_partition(model, method="mcmc", n_steps=3000, n_chains=50, seed=0)
    assert "50 chains of 3,000 steps" in str(estimate)
    assert abs(estimate.value - log_z) < 4 * estimate.stderr


def test_queries_that_do_not_settle_raise_with_what_they_have():
    rng, s = np.random.default_rng(0), em.Spin("s", (32, 32))
    model = em.Model(
        em.Product(s[1:], s[:-1], weight=rng.normal(size=(31, 32)) * 5),
        em.Product(s[:, 1:], s[:, :-1], weight=rng.normal(size=(32, 31)) * 5),
    )
    with pytest.raises(em.ConvergenceError, match="raise the budget") as error:
        em.log_partition(model, method="mcmc", budget=0.1, seed=0)
    assert np.isfinite(float(error.value.partial))
    with pytest.raises(
        em.ConvergenceError, match=r"R-hat is .* for s\[.*raise the budget"
    ) as error:
        em.marginals(model, method="mcmc", budget=0.1, seed=0)
    assert error.value.partial["s"].value.shape == (32, 32)
    with pytest.raises(em.ConvergenceError, match="name a sampler") as error:
        em.sample(model, 5, n_chains=3, sampler=em.Automatic(budget=0.1), seed=0)
    assert error.value.partial["s"].shape == (3, 5, 32, 32)


@pytest.mark.parametrize("method", ["exact", "mcmc"])
@pytest.mark.parametrize("query", [em.log_partition, em.marginals])
def test_impossible_evidence_says_so(query, method):
    model = known.one_hot(4, np.random.default_rng(0)).model
    with pytest.raises(em.ImpossibleError, match="impossible"):
        query(model, given={"x": [1, 1, np.nan, np.nan]}, method=method)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "ais"}, "method is 'ais'; expected one of"),
        ({"tolerance": 0}, "tolerance is 0"),
        ({"budget": -1}, "budget is -1"),
        ({"beta": float("nan")}, "beta is nan"),
        ({"seed": -3}, "seed is -3"),
    ],
)
@pytest.mark.parametrize("query", [em.log_partition, em.marginals])
def test_bad_options_are_named(query, options, message):
    with pytest.raises(ValueError, match=message):
        query(em.rbm(2, 2), **options)


def test_approximations_say_what_they_are():
    model, log_z, probability = known.glass(10, 0.1, np.random.default_rng(0))
    bound, bethe = (em.log_partition(model, method=m) for m in ("mean_field", "belief_propagation"))
    assert (bound.kind, bethe.kind) == ("lower bound", "approximation")
    assert bound.value < log_z
    assert abs(bethe.value - log_z) < log_z - bound.value
    value, stderr = known.first_marginal(model, method="belief_propagation")
    assert value == pytest.approx(probability, abs=0.01)
    assert np.isnan(stderr)


def needle():
    """Eight-body terms, which give no pull until nearly all bits are on."""
    x = em.Binary("x", 60, bias=-4.0)
    cliques = np.random.default_rng(0).permuted(np.tile(np.arange(60), (120, 1)), axis=1)[:, :8]
    return em.Model(em.Product(*(x[column] for column in cliques.T), weight=2.5))


def far_centres():
    weight = 12 * np.linalg.qr(np.random.default_rng(0).normal(size=(40, 40)))[0]
    x, y = em.Binary("x", 40, bias=-70.0), em.Gaussian("y", 40, hidden=True)
    return em.Model(em.Coupling(x, y, weight))


@pytest.mark.parametrize("build", [needle, far_centres])
@pytest.mark.parametrize("constrained", [False, True])
@pytest.mark.parametrize("query", [em.log_partition, em.marginals])
def test_a_mode_that_noise_never_finds_is_not_ignored(build, constrained, query):
    b = em.Binary("b", 2)
    model = em.Model(build(), *[em.Table(b[0], b[1], energy=[[0, 0], [0, np.inf]])] * constrained)
    with pytest.raises(em.ConvergenceError):
        query(model, method="mcmc", budget=0.3, seed=0)


def test_an_unsettled_likelihood_carries_a_likelihood():
    with pytest.raises(em.ConvergenceError) as error:
        em.log_likelihood(needle(), np.zeros((2, 60)), per_row=True, budget=0.1, seed=0)
    assert error.value.partial.unit == "nats per row"
    assert (error.value.partial.value < 0).all()


@pytest.mark.parametrize("model", [em.Model(), em.hopfield(0)])
def test_an_empty_model_has_log_z_zero(model):
    assert em.log_partition(model, method="mcmc").value == 0
    assert len(em.marginals(model, method="mcmc")) == len(model.groups)


def test_a_wide_layered_model_keeps_both_of_its_modes():
    v, h = em.Spin("v", 600, bias=0.0005), em.Spin("h", 10, hidden=True)
    model = em.Model(em.Coupling(v, h, weight=0.03))
    estimate = em.log_partition(model, method="mcmc", n_steps=4000, seed=0)
    assert abs(estimate.value - em.log_partition(model).value) < 4 * estimate.stderr < 0.4
