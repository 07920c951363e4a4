"""Missing values from a Boltzmann machine's conditional distributions."""

import itertools
import math
import numbers
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

import energymodels as em
from energymodels_sklearn.columns import Columns, categorical_mask
from energymodels_sklearn.shared import Array, check_count, draw_seed, train

__all__ = ["BoltzmannImputer"]

# The limits of `em.EM`: joint states of the categorical columns, and states of the hidden unit.
_MOST_JOINT_STATES, _MOST_STATES = 4096, 32
# Otherwise, up to this many columns are coupled to each other as well as to the hidden units.
_NARROW = 32


class BoltzmannImputer(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Fill each gap with its mean, or its most probable category, given the rest of its row.

    Real columns are Gaussian units. `categorical_features` ("all", or names, positions or flags)
    hold numeric codes. All columns are coupled, under one hidden unit with `n_components` states,
    and `em.EM` learns that in up to `max_iter` passes. If the categorical columns have over 4,096
    joint states, there are `n_components` hidden bits, and `em.fit` runs for `max_iter` epochs.
    Both numbers are chosen if they are None.

    `sample_posterior` fills in draws. It and `missing_values`, `min_value`, `max_value`,
    `add_indicator` and `keep_empty_features` are as in scikit-learn's `IterativeImputer`. Known
    values never change. `model_` sees real columns standardised, as its group "x".

    >>> X = np.arange(40.0).reshape(20, 2)
    >>> BoltzmannImputer(1).fit(X).transform([[100, np.nan]]).round(1).tolist()
    [[100.0, 101.0]]
    """

    def __init__(
        self,
        n_components: int | None = None,
        *,
        categorical_features: Any = None,
        missing_values: float = np.nan,
        sample_posterior: bool = False,
        max_iter: int | None = None,
        min_value: Any = -np.inf,
        max_value: Any = np.inf,
        add_indicator: bool = False,
        keep_empty_features: bool = False,
        verbose: int = 0,
        random_state: Any = None,
    ) -> None:
        self.n_components = n_components
        self.categorical_features = categorical_features
        self.missing_values = missing_values
        self.sample_posterior = sample_posterior
        self.max_iter = max_iter
        self.min_value = min_value
        self.max_value = max_value
        self.add_indicator = add_indicator
        self.keep_empty_features = keep_empty_features
        self.verbose = verbose
        self.random_state = random_state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self._gaps_are_nan()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        tags.non_deterministic = bool(self.sample_posterior)
        return tags

    def fit(self, X: Any, y: Any = None) -> Self:
        check_count(self, "n_components", 1, None)
        check_count(self, "max_iter", 1, None)
        if isinstance(self.missing_values, str):
            raise ValueError(f"missing_values is {self.missing_values!r}; expected NaN or a number")
        X = self._read(X, reset=True)
        self._bounds = self._checked_bounds()
        self._seed = draw_seed(self.random_state)
        self._rng = np.random.default_rng(self._seed)
        self._columns = columns = Columns(X.astype(float, copy=False), categorical_mask(self))
        self._kept = ~np.isnan(columns.constants) | bool(self.keep_empty_features)
        self._flagged = np.isnan(X).any(axis=0) & bool(self.add_indicator)
        self.model_, self.n_iter_ = em.Model(), 1
        if columns.groups:
            model, options = self._untrained(columns.groups, len(X))
            fit = train(model, columns.encode(X), self.verbose, seed=self._rng, **options)
            self.model_, self.n_iter_ = fit.model, int(fit.history.get("epoch", [1])[-1])
        return self

    def transform(self, X: Any) -> Array:
        check_is_fitted(self)
        X = self._read(X, reset=False)
        gaps = np.isnan(X)
        if len(rows := np.flatnonzero(gaps.any(axis=1))):
            guesses = self._columns.decode(self._complete(self._columns.encode(X[rows])), len(rows))
            X[rows] = np.where(gaps[rows], np.nan_to_num(guesses).clip(*self._bounds), X[rows])
        return np.hstack([X[:, self._kept], gaps[:, self._flagged]])

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        names = super().get_feature_names_out(input_features)
        flags = [f"missingindicator_{name}" for name in names[self._flagged]]
        return np.array([*names[self._kept], *flags], object)

    def _complete(self, data: dict[str, Array]) -> Any:
        if not data:
            return data
        if self.sample_posterior:
            return em.complete(self.model_, data, output="draws", seed=self._rng)[0]
        return em.complete(self.model_, data, seed=self._seed)

    def _untrained(self, groups: list[em.Group], n_rows: int) -> tuple[em.Model, dict[str, Any]]:
        """The graph, and the options of `em.fit`."""
        pairs = list(itertools.combinations_with_replacement(groups, 2))
        pairs, size = (
            [(a, b) for a, b in pairs if a is not b or a.size > 1],
            sum(g.size for g in groups),
        )
        hidden: em.Group
        if math.prod(max(g.n_states, 1) ** g.size for g in groups) <= _MOST_JOINT_STATES:
            count = self.n_components or min(math.isqrt(n_rows), _MOST_STATES)
            hidden = em.Categorical("h", hidden=True, states=count)
            options: dict[str, Any] = {"rule": em.EM(self.max_iter) if self.max_iter else em.EM()}
        else:
            count = self.n_components or (8 if size <= _NARROW else min(size, 256))
            hidden, pairs = em.Binary("h", count, hidden=True), pairs * (size <= _NARROW)
            options = {"epochs": self.max_iter}
        pairs += [(group, hidden) for group in groups]
        return em.Model(*itertools.starmap(em.Coupling, pairs)), options

    def _gaps_are_nan(self) -> bool:
        """So they are for None and pandas' NA too, once the data is an array of floats."""
        marker = self.missing_values
        return not isinstance(marker, numbers.Real) or math.isnan(marker)

    def _read(self, X: Any, reset: bool) -> Array:
        """A copy with NaN in its gaps."""
        finite = "allow-nan" if self._gaps_are_nan() else True
        options = {"dtype": [np.float64, np.float32], "ensure_all_finite": finite, "copy": True}
        values: Array = validate_data(self, X, reset=reset, **options)
        if not self._gaps_are_nan():
            values[values == self.missing_values] = np.nan
        return values

    def _checked_bounds(self) -> tuple[Array, Array]:
        low, high = np.asarray(self.min_value, float), np.asarray(self.max_value, float)
        if {low.shape, high.shape} - {(), (self.n_features_in_,)} or not (low <= high).all():
            raise ValueError(
                f"min_value is {self.min_value!r} and max_value is {self.max_value!r}; expected "
                f"numbers in order, or one for each of the {self.n_features_in_} columns"
            )
        return low, high
