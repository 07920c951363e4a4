import numpy as np
import pandas as pd
import pytest

from energymodels_sklearn import BoltzmannImputer

RNG = np.random.default_rng(0)
COVARIANCE = np.array([[1.0, 0.8, 0.3], [0.8, 1, 0.5], [0.3, 0.5, 1]])
NORMAL = RNG.multivariate_normal([0, 0, 0], COVARIANCE, 3000)


def with_gaps(X, share=0.2):
    return np.where(np.random.default_rng(1).random(X.shape) < share, np.nan, X)


def test_gaps_that_depend_on_other_columns_bias_nothing():
    damaged = NORMAL.copy()
    damaged[NORMAL[:, 0] > 0, 1] = np.nan
    imputer = BoltzmannImputer(random_state=0).fit(damaged)
    # E[x₁ | x₀ = 1] is 0.8, where the known values of x₁ have the mean −0.64.
    assert imputer.transform([[1, np.nan, np.nan]])[0, 1] == pytest.approx(0.8, abs=0.12)


def test_hidden_states_capture_what_no_line_can():
    corners = RNG.integers(2, size=(600, 2))
    X = np.column_stack([corners, corners.sum(axis=1) % 2]) + RNG.normal(0, 0.05, (600, 3))
    filled = BoltzmannImputer(12, random_state=0).fit(X).transform([[0, 1, np.nan], [1, 1, np.nan]])
    np.testing.assert_allclose(filled[:, 2], [1, 0], atol=0.05)
    chosen = BoltzmannImputer(random_state=0).fit(X).transform([[0, 1, np.nan], [1, 1, np.nan]])
    np.testing.assert_allclose(chosen[:, 2], [1, 0], atol=0.05)


def test_units_of_measurement_do_not_matter_and_known_values_stay():
    damaged, scales = with_gaps(NORMAL[:200]), np.array([1e-200, 1, 1e200])
    plain = BoltzmannImputer(random_state=0).fit_transform(damaged)
    scaled = BoltzmannImputer(random_state=0).fit_transform((damaged + 1e4) * scales)
    np.testing.assert_allclose(scaled / scales - 1e4, plain, atol=1e-6)
    np.testing.assert_array_equal(plain[~np.isnan(damaged)], damaged[~np.isnan(damaged)])


def test_draws_have_the_conditional_spread():
    imputer = BoltzmannImputer(1, sample_posterior=True, random_state=0).fit(NORMAL)
    rows = np.tile([1, np.nan, np.nan], (1000, 1))
    first, second = (imputer.transform(rows)[:, 1] for _ in range(2))
    assert (first.mean(), first.std()) == pytest.approx((0.8, 0.6), abs=0.07)
    assert (first != second).all()


def test_empty_constant_and_repeated_columns():
    x = np.arange(6.0)
    frame = pd.DataFrame({"a": x, "empty": -1.0, "constant": 7.0, "twin": x})
    frame.loc[5, ["a", "constant"]] = -1
    options = {"missing_values": -1, "add_indicator": True, "max_value": [4.5, 9, 9, 9]}
    filled = BoltzmannImputer(**options).set_output(transform="pandas").fit_transform(frame)
    assert filled.loc[5].to_dict() == {
        "a": 4.5, "constant": 7, "twin": 5,
        "missingindicator_a": 1, "missingindicator_empty": 1, "missingindicator_constant": 1,
    }  # fmt: skip
    kept = BoltzmannImputer(keep_empty_features=True).fit_transform([[np.nan, 2], [np.nan, np.nan]])
    assert kept.tolist() == [[0, 2], [0, 2]]


def test_many_categorical_columns_get_hidden_bits():
    X = RNG.integers(3, size=(200, 1)).repeat(9, axis=1) * 2.0
    imputer = BoltzmannImputer(categorical_features="all", max_iter=30, random_state=0).fit(X)
    assert imputer.model_.groups["h"].kind == "binary"
    np.testing.assert_array_equal(imputer.transform(with_gaps(X[:20])), X[:20])


def test_categories_are_filled_with_their_own_codes():
    kind = RNG.integers(3, size=400)
    size = np.array([0, 10, 5])[kind] + RNG.normal(size=400)
    frame = pd.DataFrame({"kind": 10.0 * kind, "large": 2.0 + (kind == 1), "size": size})
    imputer = BoltzmannImputer(categorical_features=["kind", "large"], max_iter=100, random_state=0)
    rows = [[np.nan, np.nan, 10], [20, np.nan, np.nan], [99, np.nan, 0]]
    filled = imputer.fit(frame).transform(pd.DataFrame(rows, columns=frame.columns))
    np.testing.assert_allclose(filled, [[10, 3, 10], [20, 2, 5], [99, 2, 0]], atol=0.6)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"categorical_features": ["kind"]}, "categorical_features is"),
        ({"categorical_features": [7]}, "for the 3 columns"),
        ({"categorical_features": "all"}, "3,000 distinct values"),
        ({"min_value": 2, "max_value": 1}, "min_value is 2"),
        ({"n_components": 0}, "n_components == 0"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        BoltzmannImputer(**options).fit(NORMAL)
