import itertools
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, special
from sklearn import neural_network
from sklearn.model_selection import GridSearchCV

import energymodels as em
from energymodels_sklearn import BernoulliRBM

RNG = np.random.default_rng(0)
STRIPES = RNG.integers(2, size=(600, 3)).repeat(2, axis=1).astype(float)
STATES = np.array(list(itertools.product((0.0, 1.0), repeat=6)))


def test_it_takes_the_arguments_of_scikit_learn():
    assert neural_network.BernoulliRBM().get_params().items() <= BernoulliRBM().get_params().items()


def test_an_imported_machine_keeps_its_features_and_gains_likelihoods():
    frame = pd.DataFrame(STRIPES, columns=list("abcdef"))
    theirs = neural_network.BernoulliRBM(37, n_iter=3, random_state=0).fit(frame)
    ours = BernoulliRBM.from_sklearn(theirs)
    np.testing.assert_allclose(ours.transform(frame), theirs.transform(frame), rtol=1e-5)
    np.testing.assert_array_equal(ours.h_samples_, theirs.h_samples_)
    np.testing.assert_array_equal(ours.get_feature_names_out(), theirs.get_feature_names_out())
    expected = special.log_softmax(-theirs._free_energy(STATES))
    found = ours.score_samples(pd.DataFrame(STATES, columns=frame.columns))
    np.testing.assert_allclose(found, expected, atol=1e-4)
    with pytest.raises(ValueError, match="feature names should match"):
        ours.transform(frame[list("bacdef")])


@pytest.mark.parametrize(
    ("n_visible", "n_hidden", "n_rows"), [(1, 1, 1), (70, 33, 7), (40, 260, 45)]
)
def test_a_step_follows_the_gradient(n_visible, n_hidden, n_rows):
    """Biases of ±200 fix the visible units of the chains, so that the step has no noise."""
    X, negative = RNG.random((n_rows, n_visible)), RNG.integers(2, size=n_visible)
    rbm = BernoulliRBM(n_hidden, batch_size=35, n_iter=0, random_state=0).fit(X)
    rbm.components_ = weight = RNG.normal(0, 0.2, (n_hidden, n_visible))
    rbm.intercept_visible_ = bias = 400.0 * negative - 200
    rbm.partial_fit(X)
    up, down = special.expit(X @ weight.T), special.expit(weight @ negative)
    step = up.T @ X / n_rows - np.outer(down, negative)
    np.testing.assert_allclose(rbm.components_, weight + 0.1 * step, atol=1e-5)
    np.testing.assert_allclose(rbm.intercept_hidden_, 0.1 * (up.mean(0) - down), atol=1e-6)
    np.testing.assert_allclose(
        rbm.intercept_visible_, bias + 0.1 * (X.mean(0) - negative), atol=2e-3
    )


def test_chains_and_draws_follow_the_model():
    rbm = BernoulliRBM(3, batch_size=4000, learning_rate=1e-12, n_iter=0, random_state=0).fit(
        STRIPES
    )
    rbm.components_, rbm.intercept_hidden_ = RNG.normal(size=(3, 6)), RNG.normal(size=3)
    exact, v = em.marginals(rbm.model_), np.zeros((4000, 6))
    for _ in range(20):
        v = rbm.partial_fit(STRIPES[:1]).gibbs(v)
    np.testing.assert_allclose(rbm.h_samples_.mean(0), exact["h"].value, atol=0.03)
    for draws in (v, rbm.sample(4000)):
        np.testing.assert_allclose(draws.mean(0), exact["v"].value, atol=0.03)
    assert rbm.gibbs(v[0]).shape == (6,)


@pytest.mark.parametrize("solver", ["pcd", "auto"])
def test_it_learns_from_sorted_rows(solver):
    ordered = STRIPES[np.lexsort(STRIPES.T)]
    rbm = BernoulliRBM(8, n_iter=40, random_state=0, solver=solver).fit(ordered)
    assert rbm.score(ordered) > -2.6  # The truth is −2.08, and independent bits get −4.16.
    assert rbm.score(ordered) == pytest.approx(em.log_likelihood(rbm.model_, ordered).value, 1e-5)


@pytest.mark.parametrize(
    "form", [sparse.csr_array, np.asfortranarray, np.bool_, lambda X: 255 * X, lambda X: 2 * X - 1]
)
def test_the_form_and_scale_of_the_data_do_not_matter(form):
    clean, other = (BernoulliRBM(4, n_iter=1, random_state=0) for _ in range(2))
    expected = clean.fit_transform(STRIPES)
    np.testing.assert_allclose(other.fit_transform(form(STRIPES)), expected, rtol=1e-4)


def test_scores_stay_normalised_as_the_parameters_change():
    rbm = BernoulliRBM(4, random_state=0).fit(STRIPES)
    for _ in range(2):
        assert special.logsumexp(rbm.score_samples(STATES)) == pytest.approx(0, abs=1e-5)
        rbm.components_ *= 2


def test_a_pickled_machine_carries_on_alike():
    rbm = BernoulliRBM(4, random_state=0).partial_fit(STRIPES[:10])
    copy = pickle.loads(pickle.dumps(rbm))
    first, second = (each.partial_fit(STRIPES[10:20]).components_ for each in (rbm, copy))
    np.testing.assert_array_equal(first, second)


def test_a_search_selects_by_likelihood():
    search = GridSearchCV(BernoulliRBM(6, random_state=0), {"n_iter": [1, 60]}, cv=2).fit(STRIPES)
    assert search.best_params_ == {"n_iter": 60}


def test_divergence_is_an_error():
    with pytest.raises(em.DivergenceError, match="learning_rate"):
        BernoulliRBM(4, learning_rate=1e300, random_state=0).fit(STRIPES)
