import numpy as np
import pytest
from scipy import special
from sklearn.datasets import make_circles

import energymodels as em
from energymodels_sklearn import RBMClassifier

RNG = np.random.default_rng(0)
# A bit, a reading in the thousands, a code and a constant.
X = np.column_stack(
    [RNG.integers(2, size=400), RNG.normal(5e3, 1e3, 400), RNG.choice([3, 7, 9], 400), np.ones(400)]
)
Y = np.where(X[:, 2] == 7, "seven", np.where((X[:, 1] > 5e3) == X[:, 0], "alike", "unlike"))


@pytest.fixture(scope="module")
def classifier():
    options = {"max_iter": 200, "alpha": 1e-4, "categorical_features": [2], "random_state": 0}
    return RBMClassifier(16, **options).fit(X[:300], Y[:300])


def test_it_learns_a_rule_that_is_not_linear_from_mixed_columns(classifier):
    assert classifier.score(X[300:], Y[300:]) > 0.9


@pytest.mark.parametrize("seed", range(3))
def test_the_defaults_tell_close_rings_apart(seed):
    X, y = make_circles(300, noise=0.02, random_state=seed)
    assert RBMClassifier(8, random_state=seed).fit(X[:150], y[:150]).score(X[150:], y[150:]) > 0.9


def test_probabilities_follow_from_free_energies(classifier):
    data = classifier._columns.encode(X[:5])
    energies = [em.free_energy(classifier.model_, data | {"label": [y] * 5}) for y in range(3)]
    expected = special.softmax(-np.transpose(energies), axis=1)
    np.testing.assert_allclose(classifier.predict_proba(X[:5]), expected, atol=1e-9)


def test_missing_features_and_unseen_codes_are_summed_out(classifier):
    assert classifier.predict([[np.nan, np.nan, 7, np.nan]]).tolist() == ["seven"]
    unseen, missing = classifier.predict_proba([[1, 7e3, 8, 1], [1, 7e3, np.nan, 1]])
    np.testing.assert_allclose(unseen, missing)
    assert classifier.classes_[missing.argmin()] == "unlike"


def test_a_measurement_between_0_and_1_is_not_taken_for_a_bit():
    x = np.random.default_rng(0).random((300, 2))
    y = abs(x[:, 0] - 0.5) < 0.25
    options = {"max_iter": 500, "random_state": 0}  # The default decay must let it learn, too.
    assert RBMClassifier(**options).fit(x[:150], y[:150]).score(x[150:], y[150:]) > 0.9

    pixels = RBMClassifier(2, max_iter=1).fit((8 * x - 4).clip(0, 1), y)
    assert pixels.model_.groups["bits"].size == 2
