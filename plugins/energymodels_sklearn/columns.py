"""A matrix's columns as groups of units."""

from collections.abc import Mapping
from typing import Any

import numpy as np

import energymodels as em
from energymodels_sklearn.shared import Array

__all__ = ["Columns", "categorical_mask"]

_MOST_STATES = 1000
# Variance, against that which drawing bits adds. Uniform numbers have 0.5, and 8×8 digits 1.
_LEAST_SIGNAL = 0.75


class Columns:
    """Real columns are the standardised group "x", and categorical ones are "c2", "c3" and so on,
    by their numbers of states. With `as_bits`, columns of bits or pixels are the group "bits".

    A column with fewer than two distinct values says nothing, and has no unit.
    """

    def __init__(self, X: Array, is_categorical: Array, *, as_bits: bool = False) -> None:
        low, high = np.fmin.reduce(X, axis=0), np.fmax.reduce(X, axis=0)
        # What to fill a column with if it has no unit; NaN if it is empty.
        self.constants, varies = low, low < high
        self._states = {j: _states(X, j) for j in np.flatnonzero(is_categorical & varies).tolist()}
        is_bit = varies & ~is_categorical & (low >= 0) & (high <= 1) & as_bits
        is_bit[is_bit] = _are_like_bits(X[:, is_bit])
        reals = np.flatnonzero(varies & ~is_categorical & ~is_bit)
        self._low, self._range = low[reals], high[reals] - low[reals]
        # Within [0, 1] first, so that squares neither overflow nor vanish.
        shares = (X[:, reals] - self._low) / self._range
        self._mean, self._spread = np.nanmean(shares, axis=0), np.nanstd(shares, axis=0)

        self.members: dict[str, Array] = {"x": reals, "bits": np.flatnonzero(is_bit)}
        groups = [em.Gaussian("x", len(reals)), em.Binary("bits", int(is_bit.sum()))]
        for count in sorted({len(states) for states in self._states.values()}):
            members = [j for j, states in self._states.items() if len(states) == count]
            self.members[f"c{count}"] = np.array(members)
            groups.append(
                em.Categorical(f"c{count}", len(members), states=count)
                if count > 2
                else em.Binary("c2", len(members))
            )
        self.groups = [group for group in groups if group.size]

    def encode(self, X: Array) -> dict[str, Array]:
        """Each group's values. A category that training never saw counts as missing."""
        data = {group.name: X[:, self.members[group.name]].astype(float) for group in self.groups}
        for name, values in data.items():
            if name == "x":
                values[...] = ((values - self._low) / self._range - self._mean) / self._spread
            elif name == "bits":
                values.clip(0, 1, out=values)
            else:
                for column, j in zip(values.T, self.members[name].tolist(), strict=True):
                    places = np.searchsorted(self._states[j][:-1], column)
                    column[...] = np.where(self._states[j][places] == column, places, np.nan)
        return data

    def decode(self, data: Mapping[str, Array], n_rows: int) -> Array:
        X = np.tile(self.constants.astype(float), (n_rows, 1))
        for name, values in data.items():
            if name == "x":
                values = (values * self._spread + self._mean) * self._range + self._low
            X[:, self.members[name]] = values
        for j, states in self._states.items():
            X[:, j] = states[X[:, j].astype(int)]
        return X


def categorical_mask(estimator: Any) -> Array:
    """Which columns `categorical_features` names: by "all", names, positions or a mask."""
    chosen, mask = estimator.categorical_features, np.zeros(estimator.n_features_in_, bool)
    if chosen is None or (isinstance(chosen, str) and chosen == "all"):
        return np.full(len(mask), chosen is not None)
    places = {name: j for j, name in enumerate(getattr(estimator, "feature_names_in_", ()))}
    try:
        mask[[places[item] if isinstance(item, str) else item for item in chosen]] = True
    except (KeyError, IndexError, TypeError) as error:
        raise ValueError(
            f"categorical_features is {chosen!r:.200}; expected 'all', or a list of names, "
            f"positions or flags for the {len(mask)} columns ({error!r})"
        ) from None
    return mask


def _are_like_bits(X: Array) -> Array:
    """Which columns within [0, 1] survive being drawn as bits, as pixels do.

    The draws would drown a measurement that merely lies in that range.
    """
    noise = np.nanmean(X * (1 - X), axis=0)
    signal = np.nanvar(X[:, noise > 0], axis=0)
    return np.asarray((noise == 0) | (signal.sum() > _LEAST_SIGNAL * noise.sum()))


def _states(X: Array, column: int) -> Array:
    states = np.unique(X[~np.isnan(X[:, column]), column])
    if len(states) > _MOST_STATES:
        raise ValueError(
            f"the categorical column {column} has {len(states):,} distinct values; the limit is "
            f"{_MOST_STATES:,}. Leave it out of categorical_features, or drop it"
        )
    return states
