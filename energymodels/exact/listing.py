"""The states of some finite units, a chunk at a time, each with the fields that it puts on a layer.

A state's number has a digit for each unit. The low digits run through the same values in every
chunk, so their share of the fields is computed once, and a state costs one addition a field.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from energymodels.exact.calls import OpenCalls
from energymodels.exact.layer import Layer
from energymodels.exact.odds import MOST_LOG_ODDS, Odds
from energymodels.exact.remainder import Expansion
from energymodels.exact.weights import Given, Weights
from energymodels.numerics.arrays import Array, slices
from energymodels.units import Group

__all__ = ["Chunk", "Listing", "state_features"]

# Tables of odds pay once each is used this often, and a chunk then takes this many high states.
_LEAST_FACTORED, _FACTORED_AT_ONCE = 6, 64


class _Digits(NamedTuple):
    """Rows of listed features, with their pairs' log-weight and their fields on the layer."""

    features: Array
    constant: Array
    field: Array


class Chunk(NamedTuple):
    """The expansion has a row for each row of `known`, each row of `high` and each of `low`."""

    known: Array
    high: Array
    low: Array
    first_state: int
    expansion: Expansion
    # If these are given, the expansion's fields leave out `low`, and have no rows for it.
    odds: Odds | None = None

    @property
    def n_rows(self) -> int:
        return len(self.known)

    def listed(self) -> Array:
        """The listed features of each state."""
        return _sums_of(self.high, self.low)


class Listing:
    def __init__(
        self, weights: Weights, units: Array, layer: Layer, at_once: int, calls: OpenCalls
    ) -> None:
        self._weights, self._units, self.layer, self._at_once = weights, units, layer, at_once
        layout = weights.polynomial.layout
        self._groups = [layout.groups[index] for index in layout.group_of[units]]
        spans = zip(layout.first_feature[units].tolist(), self._groups, strict=True)
        self.features = np.array([f + i for f, group in spans for i in range(group.width)], np.intp)
        self._within = weights.block(self.features, self.features)
        self._onto = weights.block(self.features, layer.features)
        # The shared calls are renumbered to read just the listed features.
        place = np.full(layout.n_features + 1, -1)
        place[self.features] = np.arange(len(self.features))
        self._mixed = calls.mixed
        self._shared = [
            run._replace(calls=replace(run.calls, features=place[run.calls.features]))
            for run in calls.shared
        ]
        sizes = [group.n_states for group in self._groups]
        self._n_low = int(np.searchsorted(np.cumprod(sizes, dtype=float), at_once, "right"))
        n_lows, self._n_highs = math.prod(sizes[: self._n_low]), math.prod(sizes[self._n_low :])
        self._low = self._digits(self.features_of(np.arange(n_lows), slice(self._n_low)))

    def chunks(self, given: Given, may_factor: bool = False) -> Iterator[tuple[slice, Chunk]]:
        """Every row with every state. Factored chunks serve only `log_weights` and plain means."""
        low, n_lows, coefficients = self._low, len(self._low.constant), self._weights.coefficients
        may_factor &= n_lows >= _LEAST_FACTORED and not (self._shared or self._mixed)
        odds = self._odds(given, low) if may_factor else None
        at_once = max(self._at_once // n_lows, _FACTORED_AT_ONCE * bool(odds))
        for batch in slices(self._n_highs, max(at_once, 2**17 // (1 + len(self.features)))):
            highs = self.features_of(np.arange(batch.start, batch.stop), slice(self._n_low, None))
            for part in slices(len(highs), at_once):
                high, first = self._digits(highs[part]), (batch.start + part.start) * n_lows
                listed = _sums_of(high.features, low.features) if self._shared else low.features
                shared = sum(run.log_weights(listed, coefficients) for run in self._shared)
                for rows in slices(len(given.known), at_once // len(high.features)):
                    chunk = self._chunk(given.take(rows), high, low, first, odds)
                    if self._shared:
                        chunk.expansion.constant.reshape(chunk.n_rows, -1)[...] += shared
                    for run in self._mixed:
                        chunk.expansion.constant[...] += run.log_weights(
                            self.fill(chunk), coefficients
                        )
                    yield rows, chunk

    def at(self, given: Given, states: Array) -> tuple[Array, Expansion]:
        """Each row with its own numbered state: its features but the layer's, and the fields."""
        features, field = given.known.astype(np.float64), given.fields_on(self.layer.features)
        if len(self.features):
            features[:, self.features] = listed = self.features_of(states)
            field += listed @ self._onto
        expansion = Expansion.linear(np.zeros(len(states)), field)
        return features, self.layer.remainder.add_to(expansion, features)

    def features_of(self, states: Array, digits: slice = slice(None)) -> Array:
        """The listed features of numbered states. Units outside `digits` have zeros."""
        features = np.zeros((len(states), len(self.features)))
        first = sum(group.width for group in self._groups[: digits.start or 0])
        found = state_features(self._groups[digits], states)
        features[:, first : first + found.shape[1]] = found
        return features

    def fill(self, chunk: Chunk) -> Array:
        """All the features of each row of a chunk's expansion, but for the layer's."""
        listed = chunk.listed()
        features = np.repeat(chunk.known[:, None], len(listed), axis=1)
        features[:, :, self.features] = listed
        return features.reshape(chunk.n_rows * len(listed), chunk.known.shape[1])

    def log_weights(self, chunk: Chunk) -> Array:
        """With the layer summed out, as (row, state)."""
        if chunk.odds is None:
            return self.layer.log_weight(chunk.expansion).reshape(chunk.n_rows, -1)
        summed = chunk.odds.log_normalisers(chunk.expansion.field).ravel()
        return np.asarray(chunk.expansion.constant + summed).reshape(chunk.n_rows, -1)

    def sums(self, chunk: Chunk, shares: Array, n_moments: int) -> Array:
        """Weighted sums over each row's states, of what the first coefficients multiply."""
        sums = np.zeros((chunk.n_rows, n_moments))
        sums[:, : chunk.known.shape[1]] = chunk.known * shares.sum(axis=1, keepdims=True)
        by_digits = shares.reshape(chunk.n_rows, len(chunk.high), len(chunk.low))
        sums[:, self.features] = by_digits.sum(2) @ chunk.high + by_digits.sum(1) @ chunk.low
        if chunk.odds is not None:
            by_high = chunk.odds.sums(chunk.expansion.field, shares.reshape(-1, len(chunk.low)))
            sums[:, self.layer.columns] = by_high.reshape(*by_digits.shape[:2], -1).sum(axis=1)
            return sums
        means = self.layer.mean(chunk.expansion, n_moments > chunk.known.shape[1])
        sums[:, self.layer.columns] = _weighted(shares, means)
        if n_moments > chunk.known.shape[1]:
            features = self.fill(chunk)
            features[:, self.layer.features] = means
            self._add_clique_sums(chunk, shares, features, sums)
            self._add_call_sums(chunk, shares, features, sums)
        return sums

    def _add_clique_sums(self, chunk: Chunk, shares: Array, features: Array, sums: Array) -> None:
        polynomial, layer = self._weights.polynomial, self.layer
        for cells in polynomial.cells_at(features):
            rows = np.repeat(np.arange(chunk.n_rows), shares.shape[1])[:, None]
            np.add.at(sums, (rows, cells), shares.reshape(-1, 1))
        place, is_joint = np.full(features.shape[1], -1), np.zeros(features.shape[1], bool)
        place[self.features], is_joint[layer.joint] = np.arange(len(self.features)), True
        for order, members in polynomial.monomials.items():
            found, plain = sums[:, polynomial.spans[order]], np.ones(len(members), bool)
            if order == 2:  # Those with a listed feature come from one matrix product.
                gram = (shares[:, None] * chunk.listed().T) @ features.reshape(*shares.shape, -1)
                for end, other in (members.T, members.T[::-1]):
                    mine = (place[end] >= 0) & np.isnan(chunk.known[0, other])
                    found[:, mine] = gram[:, place[end[mine]], other[mine]]
                plain &= is_joint[members].all(axis=1)
            found[:, plain] = _weighted(shares, features[:, members[plain]].prod(axis=2))
            if len(layer.joint) and (mine := is_joint[members].sum(axis=1) == 2).any():
                joint = is_joint[members[mine]]
                cofactors = features[:, members[mine]].prod(axis=2, where=~joint)
                covariances = layer.covariances(
                    chunk.expansion, members[mine][joint].reshape(-1, 2)
                )
                found[:, mine] += _weighted(shares, cofactors * covariances)

    def _add_call_sums(self, chunk: Chunk, shares: Array, features: Array, sums: Array) -> None:
        if not (self._shared or self._mixed):
            return
        listed, coefficients = chunk.listed(), self._weights.coefficients
        for row, whole in enumerate(features.reshape(*shares.shape, -1)):
            for runs, read in [(self._shared, listed), (self._mixed, whole)]:
                for run in runs:
                    run.add_moments(sums[row], read, shares[row, :, None], coefficients)

    def _digits(self, features: Array) -> _Digits:
        constant = 0.5 * np.einsum("ij,ij->i", features @ self._within, features)
        return _Digits(features, constant, np.ascontiguousarray(features @ self._onto))

    def _odds(self, given: Given, low: _Digits) -> Odds | None:
        """Tables of odds, if the layer suits them and no field is too strong."""
        lower = self.layer.lower
        if lower is None or not self.layer.remainder.is_empty:
            return None
        own = np.abs(given.fields_on(self.layer.features)).max(axis=0)
        reach = (1 - lower) * (own + abs(self._onto).sum(axis=0)).max()
        return Odds(low.field, lower, reach) if reach < MOST_LOG_ODDS / 2 else None

    def _chunk(
        self, given: Given, high: _Digits, low: _Digits, first_state: int, odds: Odds | None
    ) -> Chunk:
        own = given.fields_on(self.features)
        constant = (own[:, None] + high.features @ self._within) @ low.features.T + low.constant
        constant += (given.constant[:, None] + own @ high.features.T + high.constant)[:, :, None]
        field = given.fields_on(self.layer.features)
        if len(self.features):
            field = field[:, None] + high.field
            field = field if odds else field[:, :, None] + low.field
        field = field.reshape(math.prod(field.shape[:-1]), len(self.layer.features))
        expansion = Expansion.linear(constant.ravel(), field)
        chunk = Chunk(given.known, high.features, low.features, first_state, expansion, odds)
        if self.layer.remainder.is_empty:
            return chunk
        return chunk._replace(expansion=self.layer.remainder.add_to(expansion, self.fill(chunk)))


def state_features(groups: Sequence[Group], states: Array) -> Array:
    """The features of one unit from each group, in numbered states. The first varies fastest."""
    parts = [np.zeros((len(states), 0))]
    for group in groups:
        states, digit = np.divmod(states, group.n_states)
        parts.append(group.statistics(np.asarray(group.levels))[digit])
    return np.concatenate(parts, axis=1)


def _sums_of(high: Array, low: Array) -> Array:
    both: Array = high[:, None] + low
    return both.reshape(len(high) * len(low), low.shape[1])


def _weighted(shares: Array, values: Array) -> Array:
    """Sum values of shape (row × state, n) over the states, with shares of shape (row, state)."""
    return np.asarray((shares[:, None] @ values.reshape(*shares.shape, values.shape[1]))[:, 0])
