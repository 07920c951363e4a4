"""scikit-learn's own checks, with no expected failures."""

import pytest
from sklearn.utils import estimator_checks

from energymodels_sklearn import BernoulliRBM, BoltzmannImputer, RBMClassifier

ESTIMATORS = [BernoulliRBM(), BoltzmannImputer(), RBMClassifier(8, max_iter=15, learning_rate=0.2)]


@estimator_checks.parametrize_with_checks(ESTIMATORS)
def test_check_estimator(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore:X (has|does not have valid) feature names")
@pytest.mark.parametrize("estimator", ESTIMATORS[:2], ids=repr)
@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_dataframe_column_names_consistency,
        estimator_checks.check_get_feature_names_out_error,
        estimator_checks.check_set_output_transform_pandas,
        estimator_checks.check_transformer_get_feature_names_out_pandas,
    ],
)
def test_names_of_features(estimator, check):
    check(type(estimator).__name__, estimator)
