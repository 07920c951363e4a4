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
# The default run has this many epochs, though no fewer updates than this.
_EPOCHS, _FEWEST_UPDATES, _BATCH_SIZE = 50, 400, 128
# The precision of the weights' prior. Few columns cannot overfit much, and may need large weights.
_PRIOR_A_COLUMN, _MOST_PRIOR = 0.01, 0.3


class RBMClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """p(y | x) ∝ Σₕ exp(−E(x, y, h)), with `n_components` hidden bits joined to x and to y.

    Training raises log p(y | x) + `generative_weight`·log p(x, y). Columns of 0 and 1 are bits, and
    so are those within [0, 1] that keep near its ends, as pixels do. `categorical_features` ("all",
    or names, positions or flags) hold numeric codes, and the others are Gaussian units, which
    `model_` sees standardised. NaN is missing, and is summed out.

    It makes one run of `max_iter` epochs, with Adam's `learning_rate` and the weight decay `alpha`
    following from the data's size unless they are given. With `max_iter=None`, `em.fit` chooses all
    three on held-out rows, which takes seconds.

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
        max_iter: int | str | None = "auto",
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
        check_count(self, "max_iter", 1, None, "auto")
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
            rule=em.Discriminative("label", self.generative_weight, k=1, n_chains=32),
            **self._options(*X.shape),
            seed=self._seed,
        )
        self.model_, self.history_ = fit.model, fit.history
        self.n_iter_ = int(fit.history["epoch"][-1])
        return self

    def _options(self, n_rows: int, n_columns: int) -> dict[str, Any]:
        rate, options = self.learning_rate, {"weight_decay": self.alpha}
        if self.max_iter is None:
            return options | {"optimizer": None if rate is None else em.Adam(rate)}
        # Adam moves all of a unit's weights at once, so the more it has, the lower the rate.
        rate = min(0.1, 10 / max(self.n_components, n_columns)) if rate is None else rate
        epochs = max(_EPOCHS, _FEWEST_UPDATES // -(-n_rows // _BATCH_SIZE))
        decay = min(_PRIOR_A_COLUMN * n_columns, _MOST_PRIOR) / n_rows
        return {
            "optimizer": em.Adam(rate, momentum=0.9),
            "epochs": epochs if self.max_iter == "auto" else self.max_iter,
            "weight_decay": decay if self.alpha is None else self.alpha,
        }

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
