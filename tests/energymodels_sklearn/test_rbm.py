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
    assert neural_network.BernoulliRBM().get_params().keys() == BernoulliRBM().get_params().keys()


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


def test_single_steps_learn_whatever_the_sizes_of_their_batches():
    rbm = BernoulliRBM(8, learning_rate=0.3, random_state=0)
    for size in [5, 20] + [20, 20, 7] * 200:
        rbm.partial_fit(STRIPES[RNG.integers(600, size=size)])
    assert rbm.score(STRIPES) > -2.8


def test_a_step_starts_from_attributes_that_the_user_changed():
    rbm = BernoulliRBM(4, learning_rate=1e-9, random_state=0).partial_fit(STRIPES[:9])
    rbm.components_[1, 2] = 3
    assert rbm.partial_fit(STRIPES[:9]).components_[1, 2] == pytest.approx(3)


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


@pytest.mark.parametrize(
    "options", [{"n_iter": 40}, {"learning_rate": 0.1, "n_iter": 40}, {"n_iter": None}]
)
def test_it_learns_from_sorted_rows(options):
    ordered = STRIPES[np.lexsort(STRIPES.T)]
    rbm = BernoulliRBM(8, random_state=0, **options).fit(ordered)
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


def test_a_pickled_machine_carries_on():
    rbm = BernoulliRBM(4, random_state=0).fit(STRIPES)
    copy = pickle.loads(pickle.dumps(rbm)).partial_fit(STRIPES)
    assert 0 < np.abs(copy.components_ - rbm.components_).max() < 0.1


def test_a_search_selects_by_likelihood():
    search = GridSearchCV(BernoulliRBM(6, random_state=0), {"n_iter": [1, 60]}, cv=2).fit(STRIPES)
    assert search.best_params_ == {"n_iter": 60}


def test_divergence_is_an_error():
    with pytest.raises(em.DivergenceError, match="diverged"):
        BernoulliRBM(4, learning_rate=1e30, random_state=0).fit(STRIPES)
