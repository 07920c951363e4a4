"""A restricted Boltzmann machine with the interface of scikit-learn's."""

import math
import numbers
import time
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
from energymodels_sklearn.shared import Array, check_count, draw_seed, train

__all__ = ["BernoulliRBM"]

# Sparse or scaled rows become dense this many values at a time.
_CHUNK = 2**21
# The rate falls to zero over this last share of `fit`, which removes the noise of small batches.
_SETTLING = 0.2
_MOST_EXACT_UNITS = 20
_FLOATS = [np.dtype(np.float64), np.dtype(np.float32)]


class _View:
    """A fitted attribute that reads and writes the array that training runs on."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __get__(self, estimator: Any, owner: Any = None) -> Any:
        if estimator is None:
            return self
        check_is_fitted(estimator)
        array = getattr(estimator._pair, self._name)
        return array.T if self._name == "weight" else array

    def __set__(self, estimator: Any, values: Any) -> None:
        self.__get__(estimator)[...] = values


class BernoulliRBM(ClassNamePrefixFeaturesOutMixin, TransformerMixin, DensityMixin, BaseEstimator):  # type: ignore[misc]
    """p(v, h) ∝ exp(aᵀv + bᵀh + hᵀWv) over bits, as a transformer and a density estimator.

    It takes the arguments of `sklearn.neural_network.BernoulliRBM`. With `solver="pcd"` it runs
    that algorithm: `n_iter` passes of PCD-1 with `batch_size` rows and chains at `learning_rate`.
    Rows are shuffled, and the rate has that mean but falls to 0 over the last fifth.
    `solver="auto"` ignores those three and uses the defaults of `em.fit`, which take longer.

    Values between 0 and 1 are probabilities. A column that leaves that range in the first data
    seen is mapped onto it, as (x − `data_min_`) / `data_range_`.

    `components_` is W, of shape (hidden, visible); `intercept_visible_` is a, `intercept_hidden_`
    is b, and `h_samples_` holds the chains. `log_partition_` is log Z, computed at first use.

    >>> X = np.array([[1, 1, 0, 0], [0, 0, 1, 1]] * 200)
    >>> rbm = BernoulliRBM(2, n_iter=30, random_state=0).fit(X)
    >>> rbm.transform(X).shape, rbm.score(X) > -1.2  # Independent bits get -2.77.
    ((400, 2), True)
    """

    components_ = _View("weight")
    intercept_visible_ = _View("visible_bias")
    intercept_hidden_ = _View("hidden_bias")
    h_samples_ = _View("chains")

    def __init__(
        self,
        n_components: int = 256,
        *,
        learning_rate: float = 0.1,
        batch_size: int = 10,
        n_iter: int = 10,
        verbose: int = 0,
        random_state: Any = None,
        solver: str = "pcd",
    ) -> None:
        self.n_components = n_components
        self.learning_rate = learning_rate
        self.batch_size = batch_size
        self.n_iter = n_iter
        self.verbose = verbose
        self.random_state = random_state
        self.solver = solver

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_pair")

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
        chains = getattr(fitted, "h_samples_", np.zeros((fitted.batch_size, 1)))
        biases = fitted.intercept_visible_, fitted.intercept_hidden_
        rbm._pair = em.LayerPair(fitted.components_.T, *biases, len(chains))
        rbm.h_samples_ = chains
        return rbm

    @property
    def model_(self) -> em.Model:
        """The current parameters as `em.rbm`, with the groups "v" and "h"."""
        check_is_fitted(self)
        return self._pair.model()

    @property
    def log_partition_(self) -> em.Estimate:
        """log Z with its standard error: the same for every row, until the parameters change."""
        arrays = self.components_.T, self.intercept_visible_, self.intercept_hidden_
        stamp = zlib.crc32(b"".join(array.tobytes() for array in arrays))
        if (estimate := self._log_z.get(stamp)) is None:
            estimate = em.log_partition(self.model_, seed=self._seed)
            self._log_z.clear()
            self._log_z[stamp] = estimate
        return estimate

    def fit(self, X: Any, y: Any = None) -> Self:
        X = self._start(X)
        if self.solver == "auto":
            self._fit_by_defaults(X)
            return self
        size, n_batches = self.batch_size, math.ceil(X.shape[0] / self.batch_size)
        n_rows = max(_CHUNK // (X.shape[1] * size), 1) * size
        for epoch in range(self.n_iter):
            began, order = time.perf_counter(), self._rng.permutation(X.shape[0])
            left = 1 - (epoch + np.arange(n_batches) / n_batches) / self.n_iter
            rates = self.learning_rate * np.minimum(left / _SETTLING, 1) / (1 - _SETTLING / 2)
            for first in range(0, len(order), n_rows):
                rows = self._visible(X[order[first : first + n_rows]], clip=True)
                self._pair.update(rows, rates[first // size :][: n_rows // size], size, self._rng)
            if self.verbose:
                seconds = time.perf_counter() - began
                print(f"[{type(self).__name__}] Iteration {epoch + 1}, time = {seconds:.2f}s")
        self._check_finite(self._pair.weight)
        return self

    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """One step of PCD-1 at `learning_rate`, with all of X as its batch."""
        X = self._read(X) if self.__sklearn_is_fitted__() else self._start(X)
        self._pair.update(self._visible(X, clip=True), self.learning_rate, X.shape[0], self._rng)
        self._check_finite(self._pair.hidden_bias)
        return self

    def transform(self, X: Any) -> Array:
        """p(h = 1 | v) for each row."""
        return self._by_chunks(X, lambda rows: self._pair.upward(self._visible(rows)))

    def score_samples(self, X: Any) -> Array:
        """log p(v) = −F(v) − log Z in nats for each row.

        A row of probabilities gets a lower bound on the mean score of the bits drawn from it.
        """

        def minus_free_energy(rows: Any) -> Array:
            visible = self._visible(rows, clip=True).astype(np.float32)
            fields = self._pair.upward(visible, means=False)
            softplus = np.maximum(fields, 0) + np.log1p(np.exp(-np.minimum(np.abs(fields), 50)))
            own = (visible * self._pair.visible_bias).sum(axis=1, dtype=float)
            return np.asarray(own + softplus.sum(axis=1, dtype=float))

        return self._by_chunks(X, minus_free_energy) - float(self.log_partition_)

    def score(self, X: Any, y: Any = None) -> float:
        """The mean log-likelihood in nats per row."""
        return float(self.score_samples(X).mean())

    def gibbs(self, v: Any) -> Array:
        """Visible bits after one sweep from `v`, which is one row or many on the scale of bits."""
        check_is_fitted(self)
        rows = np.atleast_2d(v.toarray() if sparse.issparse(v) else v)
        means = self._pair.upward(rows.astype(np.float32))
        hidden = self._rng.random(means.shape, np.float32) < means
        means = special.expit(hidden @ self.components_ + self.intercept_visible_)
        return np.reshape(self._rng.random(means.shape, np.float32) < means, np.shape(v))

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
        """Check everything, and begin near the model of independent bits."""
        for name, least in [("n_components", 1), ("batch_size", 1), ("n_iter", 0)]:
            check_count(self, name, least)
        rate = {"min_val": 0, "max_val": math.inf, "include_boundaries": "neither"}
        check_scalar(self.learning_rate, "learning_rate", numbers.Real, **rate)
        if self.solver not in ("pcd", "auto"):
            raise ValueError(f"solver is {self.solver!r}; expected 'pcd' or 'auto'")
        X = validate_data(self, X, accept_sparse="csr")
        low, high = np.zeros(X.shape[1]), np.ones(X.shape[1])
        if X.min() < 0 or X.max() > 1:
            low, high = (_dense(ends).ravel().astype(float) for ends in (X.min(0), X.max(0)))
            is_inside = (low >= 0) & (high <= 1)
            low, high = np.where(is_inside, 0, low), np.where(is_inside, 1, high)
        self._begin(low, high)
        means = (np.ravel(X.mean(axis=0, dtype=float)) - low) / self.data_range_
        smoothed = (means.clip(0, 1) * X.shape[0] + 0.5) / (X.shape[0] + 1)
        weight = 0.01 * self._rng.standard_normal((X.shape[1], self.n_components), np.float32)
        self._pair = em.LayerPair(weight, special.logit(smoothed), 0, self.batch_size)
        return X

    def _begin(self, low: Array, high: Array) -> None:
        self.data_min_, self.data_range_ = low, np.where(high > low, high - low, 1)
        self._is_scaled = bool(low.any() or (high != 1).any())
        self._seed = draw_seed(self.random_state)
        self._rng = np.random.default_rng(self._seed)
        self._log_z: dict[int, em.Estimate] = {}

    def _fit_by_defaults(self, X: Any) -> None:
        data = self._visible(X, clip=True) if self._is_scaled else X
        model = em.rbm(X.shape[1], self.n_components)
        values = train(model, data, self.verbose, seed=self._rng).model.parameters
        self.components_ = values["v-h.weight"].T
        self.intercept_visible_, self.intercept_hidden_ = values["v.bias"], values["h.bias"]
        rows = X[self._rng.integers(X.shape[0], size=self.batch_size)]
        self.h_samples_ = self._pair.upward(self._visible(rows, clip=True)) > 0.5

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
        n_rows = max(_CHUNK // max(self._pair.weight.shape), 1)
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

    def _check_finite(self, values: Array) -> None:
        if not np.isfinite(values).all():
            del self._pair
            raise em.DivergenceError(
                f"training diverged with learning_rate={self.learning_rate!r}; lower it"
            )


def _dense(X: Any) -> Array:
    return np.asarray(X.toarray() if sparse.issparse(X) else X)
