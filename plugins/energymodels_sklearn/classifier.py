"""A restricted Boltzmann machine over the features and the label."""

import numbers
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_scalar, gen_batches
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

import energymodels as em
from energymodels_sklearn.columns import Columns, categorical_mask
from energymodels_sklearn.shared import Array, check_count, draw_seed, train

__all__ = ["RBMClassifier"]

_CHECKS = {"accept_sparse": "csr", "ensure_all_finite": "allow-nan", "dtype": ["f8", "f4"]}
_CHUNK = 2**22


class RBMClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """p(y | x) ∝ Σₕ exp(−E(x, y, h)), with `n_components` hidden bits joined to x and to y.

    Training raises log p(y | x) + `generative_weight`·log p(x, y). Columns of 0 and 1 are bits, and
    so are those within [0, 1] that keep near its ends, as pixels do. `categorical_features` ("all",
    or names, positions or flags) hold numeric codes, and the others are Gaussian units, which
    `model_` sees standardised. NaN is missing, and is summed out. `max_iter` epochs,
    `learning_rate` for Adam and the weight decay `alpha` are chosen by `em.fit` if they are None.

    >>> X, y = [[0, 0], [0, 1], [1, 0], [1, 1]] * 32, ["same", "differ", "differ", "same"] * 32
    >>> classifier = RBMClassifier(16, max_iter=300, alpha=0, random_state=0).fit(X, y)
    >>> classifier.predict([[0, 1], [1, 1]]).tolist()
    ['differ', 'same']
    """

    def __init__(
        self,
        n_components: int = 100,
        *,
        generative_weight: float = 0.01,
        categorical_features: Any = None,
        max_iter: int | None = None,
        learning_rate: float | None = None,
        alpha: float | None = None,
        verbose: int = 0,
        random_state: Any = None,
    ) -> None:
        self.n_components = n_components
        self.generative_weight = generative_weight
        self.categorical_features = categorical_features
        self.max_iter = max_iter
        self.learning_rate = learning_rate
        self.alpha = alpha
        self.verbose = verbose
        self.random_state = random_state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        return tags

    def fit(self, X: Any, y: Any) -> Self:
        check_count(self, "n_components", 1)
        check_count(self, "max_iter", 1, None)
        check_scalar(self.generative_weight, "generative_weight", numbers.Real, min_val=0)
        if self.alpha is not None:
            check_scalar(self.alpha, "alpha", numbers.Real, min_val=0)
        X, y = validate_data(self, X, y, **_CHECKS)
        check_classification_targets(y)
        self.classes_, labels = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise ValueError(f"y has only one class, {self.classes_[0]!r}; expected at least two")
        X = X.toarray() if sparse.issparse(X) else X
        self._columns = Columns(X, categorical_mask(self), as_bits=True)
        self._seed = draw_seed(self.random_state)

        label = em.Categorical("label", states=len(self.classes_))
        h = em.Binary("h", self.n_components, hidden=True)
        fit = train(
            em.Model(*(em.Coupling(group, h) for group in [*self._columns.groups, label])),
            self._columns.encode(X) | {"label": labels},
            self.verbose,
            rule=em.Discriminative("label", self.generative_weight),
            optimizer=None if self.learning_rate is None else em.Adam(self.learning_rate),
            epochs=self.max_iter,
            weight_decay=self.alpha,
            seed=self._seed,
        )
        self.model_, self.history_ = fit.model, fit.history
        self.n_iter_ = int(fit.history["epoch"][-1])
        return self

    def predict_proba(self, X: Any) -> Array:
        check_is_fitted(self, "model_")
        X = validate_data(self, X, reset=False, **_CHECKS)
        chances = np.empty((X.shape[0], len(self.classes_)))
        for rows in gen_batches(X.shape[0], max(_CHUNK // X.shape[1], 1)):
            data = self._columns.encode(X[rows].toarray() if sparse.issparse(X) else X[rows])
            data["label"] = np.full(rows.stop - rows.start, np.nan)
            found = em.complete(self.model_, data, output="probabilities", seed=self._seed)
            chances[rows] = found["label"]
        return chances

    def predict_log_proba(self, X: Any) -> Array:
        with np.errstate(divide="ignore"):
            return np.asarray(np.log(self.predict_proba(X)))

    def predict(self, X: Any) -> Array:
        best = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[best])
