"""A restricted Boltzmann machine with the interface of scikit-learn's."""

import math
import numbers
import zlib
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from scipy import sparse, special
from sklearn.base import (
    BaseEstimator,
    ClassNamePrefixFeaturesOutMixin,
    DensityMixin,
    TransformerMixin,
)
from sklearn.utils import check_scalar, gen_batches
from sklearn.utils.validation import check_is_fitted, validate_data

import energymodels as em
from energymodels_sklearn.shared import Array, check_count, draw_seed
from energymodels_sklearn.steps import Steps, plain_run

__all__ = ["BernoulliRBM"]

# Rows are worked through in chunks of about this many values, which stay in the cache.
_CHUNK = 2**17
_MOST_EXACT_UNITS = 20
_FLOATS = [np.dtype(np.float64), np.dtype(np.float32)]


class BernoulliRBM(ClassNamePrefixFeaturesOutMixin, TransformerMixin, DensityMixin, BaseEstimator):  # type: ignore[misc]
    """p(v, h) ∝ exp(aᵀv + bᵀh + hᵀWv) over bits, as a transformer and a density estimator.

    It takes the arguments of `sklearn.neural_network.BernoulliRBM`, and runs `n_iter` passes of
    centered PCD-1 with `batch_size` rows and chains. A `learning_rate` is the mean rate of plain
    gradient steps, in batches of 10 by default; with "auto", Adam takes fewer and larger batches.
    `n_iter=None` leaves the rule, the length and the penalties to `em.fit`.

    Values between 0 and 1 are probabilities. A column that leaves that range in the first data
    seen is mapped onto it, as (x − `data_min_`) / `data_range_`.

    `components_` is W, of shape (hidden, visible); `intercept_visible_` is a, `intercept_hidden_`
    is b, and `h_samples_` holds the chains. `log_partition_` is log Z, computed at first use.

    >>> X = np.array([[1, 1, 0, 0], [0, 0, 1, 1]] * 200)
    >>> rbm = BernoulliRBM(2, n_iter=30, random_state=0).fit(X)
    >>> rbm.transform(X).shape, rbm.score(X) > -1.2  # Independent bits get -2.77.
    ((400, 2), True)
    """

    def __init__(
        self,
        n_components: int = 256,
        *,
        learning_rate: float | str = "auto",
        batch_size: int | str = "auto",
        n_iter: int | None = 10,
        verbose: int = 0,
        random_state: Any = None,
    ) -> None:
        self.n_components = n_components
        self.learning_rate = learning_rate
        self.batch_size = batch_size
        self.n_iter = n_iter
        self.verbose = verbose
        self.random_state = random_state

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "components_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    @classmethod
    def from_sklearn(cls, fitted: Any) -> Self:
        """A copy of a fitted `sklearn.neural_network.BernoulliRBM`, with its chains."""
        if not hasattr(type(fitted), "gibbs"):
            raise TypeError(f"fitted is a {type(fitted).__name__}; expected a BernoulliRBM")
        check_is_fitted(fitted)
        rbm = cls(**fitted.get_params())
        rbm.n_features_in_ = fitted.components_.shape[1]
        if hasattr(fitted, "feature_names_in_"):
            rbm.feature_names_in_ = fitted.feature_names_in_
        rbm._begin(np.zeros(rbm.n_features_in_), np.ones(rbm.n_features_in_))
        rbm._dtype = fitted.components_.dtype
        for name in ("components_", "intercept_visible_", "intercept_hidden_", "h_samples_"):
            setattr(rbm, name, np.array(getattr(fitted, name)))
        return rbm

    @property
    def model_(self) -> em.Model:
        """The current parameters as `em.rbm`, with the groups "v" and "h"."""
        check_is_fitted(self)
        values = self.intercept_visible_, self.intercept_hidden_, self.components_.T
        model = em.rbm(*self.components_.T.shape)
        return model.with_parameters(dict(zip(model.parameters, values, strict=True)))

    @property
    def log_partition_(self) -> em.Estimate:
        """log Z with its standard error: the same for every row, until the parameters change."""
        check_is_fitted(self)
        stamp = zlib.crc32(self._theta().data)
        if (estimate := self._log_z.get(stamp)) is None:
            estimate = em.log_partition(self.model_, seed=self._seed)
            self._log_z.clear()
            self._log_z[stamp] = estimate
        return estimate

    def fit(self, X: Any, y: Any = None) -> Self:
        X = self._start(X)
        if self.n_iter == 0:
            self._start_plainly(X)
        else:
            data = self._visible(X, clip=True) if self._is_scaled else X
            options = plain_run(self.learning_rate, self.batch_size, self.n_iter, X.shape[0])
            model = em.rbm(X.shape[1], self.n_components)
            if self.learning_rate != "auto":  # Plain steps are slow to leave fit's sparse start.
                model = model.with_parameters({"h.bias": 0.0})
            self._steps.fit(model, data, None, verbose=self.verbose, seed=self._rng, **options)
            self._take_results()
        return self

    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """One plain step at `learning_rate`, or at 0.1 for "auto", with all of X as its batch."""
        if not self.__sklearn_is_fitted__():
            self._start_plainly(self._start(X))
        rows = self._visible(self._read(X), clip=True)
        if self._steps.holds(self._theta(), len(rows)):
            self._steps.step(rows, self.learning_rate)
        else:
            start = np.hstack([self._draw_visible(self.h_samples_), self.h_samples_])
            self._steps.begin(
                self.model_, rows, start, self.learning_rate, verbose=0, seed=self._rng
            )
        self._take_results()
        return self

    def transform(self, X: Any) -> Array:
        """p(h = 1 | v) for each row."""
        return self._by_chunks(X, lambda rows: _sigmoid(self._fields(self._visible(rows))))

    def score_samples(self, X: Any) -> Array:
        """log p(v) = −F(v) − log Z in nats for each row.

        A row of probabilities gets a lower bound on the mean score of the bits drawn from it.
        """

        def minus_free_energy(rows: Any) -> Array:
            visible = self._visible(rows, clip=True).astype(float, copy=False)
            fields = self._fields(visible)
            softplus = np.maximum(fields, 0) + np.log1p(np.exp(-np.minimum(np.abs(fields), 50)))
            return np.asarray(visible @ self.intercept_visible_ + softplus.sum(axis=1))

        return self._by_chunks(X, minus_free_energy) - float(self.log_partition_)

    def score(self, X: Any, y: Any = None) -> float:
        """The mean log-likelihood in nats per row."""
        return float(self.score_samples(X).mean())

    def gibbs(self, v: Any) -> Array:
        """Visible bits after one sweep from `v`, which is one row or many on the scale of bits."""
        check_is_fitted(self)
        means = _sigmoid(self._fields(_dense(v).astype(float)))
        return self._draw_visible(self._rng.random(means.shape) < means)

    def sample(self, n_samples: int = 1, *, n_sweeps: int = 2000) -> Array:
        """Independent rows of bits: exact if a layer is small, and otherwise from anneals."""
        model = self.model_
        if min(self.components_.shape) <= _MOST_EXACT_UNITS:
            draws = em.sample(model, n_samples, n_chains=1, sampler=em.Exact(), seed=self._rng)
            return draws["v"].reshape(n_samples, -1)
        betas = np.minimum(np.linspace(0, 1.1, n_sweeps), 1)
        return em.anneal(model, betas, n_chains=n_samples, sampler=em.Gibbs(), seed=self._rng)["v"]

    @property
    def _n_features_out(self) -> int:
        return len(self.intercept_hidden_)

    def _start(self, X: Any) -> Any:
        """Check the parameters and the data, and forget any earlier fit."""
        check_count(self, "n_components", 1)
        check_count(self, "batch_size", 1, "auto")
        check_count(self, "n_iter", 0, None)
        if self.learning_rate != "auto":
            rate = {"min_val": 0, "max_val": math.inf, "include_boundaries": "neither"}
            check_scalar(self.learning_rate, "learning_rate", numbers.Real, **rate)
        if self.__sklearn_is_fitted__():
            delattr(self, "components_")
        X = validate_data(self, X, accept_sparse="csr")
        low, high = np.zeros(X.shape[1]), np.ones(X.shape[1])
        if X.min() < 0 or X.max() > 1:
            low, high = (_dense(ends).ravel().astype(float) for ends in (X.min(0), X.max(0)))
            is_inside = (low >= 0) & (high <= 1)
            low, high = np.where(is_inside, 0, low), np.where(is_inside, 1, high)
        self._begin(low, high)
        self._dtype: Any = np.float32 if X.dtype == np.float32 else np.float64
        n_chains = 10 if self.batch_size == "auto" else int(self.batch_size)
        self.h_samples_ = np.zeros((n_chains, self.n_components), self._dtype)
        return X

    def _begin(self, low: Array, high: Array) -> None:
        self.data_min_, self.data_range_ = low, np.where(high > low, high - low, 1)
        self._is_scaled = bool(low.any() or (high != 1).any())
        self._seed = draw_seed(self.random_state)
        self._rng = np.random.default_rng(self._seed)
        self._steps = Steps()
        self._log_z: dict[int, em.Estimate] = {}

    def _start_plainly(self, X: Any) -> None:
        """Small weights, under the biases of independent bits."""
        means = (np.ravel(X.mean(axis=0, dtype=float)) - self.data_min_) / self.data_range_
        biases = special.logit((means.clip(0, 1) * X.shape[0] + 0.5) / (X.shape[0] + 1))
        weights = self._rng.normal(0, 0.01, X.shape[1] * self.n_components)
        self._set_theta(np.concatenate([biases, np.zeros(self.n_components), weights]))

    def _take_results(self) -> None:
        self._set_theta(self._steps.theta)
        if len(self._steps.chains):
            self.h_samples_ = self._steps.chains[:, self.n_features_in_ :].astype(self._dtype)

    def _set_theta(self, theta: Array) -> None:
        n_visible, n_hidden = self.n_features_in_, self.h_samples_.shape[1]
        values = theta.astype(self._dtype)
        self.intercept_visible_ = values[:n_visible]
        self.intercept_hidden_ = values[n_visible : n_visible + n_hidden]
        self.components_ = values[n_visible + n_hidden :].reshape(n_visible, n_hidden).T

    def _theta(self) -> Array:
        """The attributes as they stand, which a user may have changed, in the model's order."""
        biases = self.intercept_visible_, self.intercept_hidden_
        return np.concatenate([*biases, self.components_.T.ravel()])

    def _fields(self, visible: Array) -> Array:
        fields: Array = visible @ self.components_.T.astype(visible.dtype, copy=False)
        fields += self.intercept_hidden_
        return fields

    def _draw_visible(self, hidden: Array) -> Array:
        means = _sigmoid(hidden @ self.components_.astype(float) + self.intercept_visible_)
        return self._rng.random(means.shape) < means

    def _read(self, X: Any) -> Any:
        """`validate_data` takes longer than a small batch does, so plain arrays go round it."""
        is_plain = type(X) is np.ndarray and X.dtype in _FLOATS and X.ndim == 2 and X.size
        is_expected = self.__sklearn_is_fitted__() and "feature_names_in_" not in vars(self)
        if is_plain and is_expected and X.shape[1] == self.n_features_in_ and np.isfinite(X).all():
            return X
        check_is_fitted(self)
        return validate_data(self, X, accept_sparse="csr", reset=False)

    def _by_chunks(self, X: Any, compute: Callable[[Any], Array]) -> Array:
        X = self._read(X)
        n_rows = max(_CHUNK // max(self.components_.shape), 256)
        first = compute(X[:n_rows])
        if len(first) == X.shape[0]:
            return first
        result = np.empty((X.shape[0], *first.shape[1:]), first.dtype)
        for rows in gen_batches(X.shape[0], n_rows):
            result[rows] = compute(X[rows]) if rows.start else first
        return result

    def _visible(self, X: Any, *, clip: bool = False) -> Array:
        rows = _dense(X)
        dtype = np.float32 if rows.dtype == np.float32 else np.float64
        if self._is_scaled:
            rows = (rows - self.data_min_) / self.data_range_
        rows = rows.astype(dtype, copy=False)
        return rows.clip(0, 1) if clip else rows


def _sigmoid(fields: Array) -> Array:
    """In place. NumPy's exp is vectorised, and several times as fast as SciPy's expit."""
    np.negative(np.maximum(fields, -80, out=fields), out=fields)
    np.exp(fields, out=fields)
    fields += 1
    return np.reciprocal(fields, out=fields)


def _dense(X: Any) -> Array:
    return np.asarray(X.toarray() if sparse.issparse(X) else X)
