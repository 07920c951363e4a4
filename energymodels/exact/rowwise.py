"""Enumeration where each row lists a few units of its own, beside one layer that all rows sum out.

That is a restricted machine with a few missing cells in each row. The model must be pairwise.
"""

import math
from collections.abc import Iterator

import numpy as np

from energymodels.exact.calls import OpenCalls
from energymodels.exact.graph import Graph
from energymodels.exact.layer import Layer, choose_layer
from energymodels.exact.listing import state_features
from energymodels.exact.method import Method
from energymodels.exact.remainder import Expansion
from energymodels.exact.weights import Given, Weights
from energymodels.model.polynomial import Polynomial
from energymodels.numerics.arrays import Array, slices
from energymodels.units import Group

__all__ = ["Rowwise", "plan_rowwise"]

_CHUNK = 2**17
_SECONDS_PER_FIELD = 1.5e-9
_MOST_FEATURES = 3000


def plan_rowwise(
    polynomial: Polynomial, graph: Graph, free: Array, most_seconds: float
) -> Iterator[tuple[Array, "Rowwise"]]:
    """Rows that list equally many units of each group, if one takes at most `most_seconds`."""
    layout, shared = polynomial.layout, graph.among(np.asarray(free.all(axis=0)))
    summed, joint = choose_layer(polynomial, shared, np.zeros(shared.size, bool))
    if joint.any() or not summed.any() or layout.n_features > _MOST_FEATURES:
        return
    layer, listed = shared.units[summed], free.copy()
    listed[:, layer] = False
    groups = [group for group in layout.groups if listed[:, layout.units[group.name]].any()]
    counts = [listed[:, layout.units[group.name]].sum(axis=1) for group in groups]
    shapes, shape_of = np.unique(np.reshape(counts, (-1, len(free))).T, False, True, axis=0)
    calls = OpenCalls(polynomial, free[0])
    for index, shape in enumerate(shapes.tolist()):
        units = [group for group, count in zip(groups, shape, strict=True) for _ in range(count)]
        method = Rowwise(units, layer, int(layout.widths[layer].sum()), calls)
        if all(group.n_states for group in units) and method.row_seconds <= most_seconds:
            yield np.flatnonzero(shape_of == index), method


class Rowwise(Method):
    """For rows that each list one unit from each of `groups`."""

    setup_seconds, n_bytes = 3e-4, 64.0 * _CHUNK

    def __init__(self, groups: list[Group], layer: Array, width: int, calls: OpenCalls) -> None:
        self._groups, self._layer, self.calls = groups, layer, calls
        self._n_states = math.prod(group.n_states for group in groups[:64])
        self._size = self._n_states * (width + 10 + sum(group.width for group in groups))
        self.row_seconds = _SECONDS_PER_FIELD * min(self._size, 2**60)

    def __str__(self) -> str:
        return f"enumeration of each row's gaps, with {len(self._layer):,} units summed out"

    def solve(self, weights: Weights, given: Given, n_moments: int) -> tuple[Array, Array]:
        (n_rows, n_features), (layer, states) = given.known.shape, self._prepare(weights)
        log_z, moments = np.empty(n_rows), np.zeros((n_rows, n_moments))
        moments[:, :n_features] = given.known[:, :n_moments]
        for rows, listed, expansion in self._chunks(weights, given, layer, states):
            log_z[rows], shares = _normalised(layer.log_weight(expansion).reshape(-1, len(states)))
            if n_moments:
                means = layer.mean(expansion).reshape(*shares.shape, -1)
                np.put_along_axis(moments[rows], listed, shares @ states, axis=1)
                moments[rows, layer.columns] = (shares[:, None] @ means)[:, 0]
            if n_moments > n_features:
                numbers = weights.polynomial.derived(_pair_numbers)
                row, weighted = np.r_[rows][:, None, None], shares[:, None] * states.T
                moments[row, numbers[listed[:, :, None], listed[:, None]]] = weighted @ states
                moments[row, numbers[listed[:, :, None], layer.features]] = weighted @ means
        return log_z, moments

    def most_probable(self, weights: Weights, given: Given) -> tuple[Array, Array]:
        tops, best = np.empty(len(given.known)), given.known.copy()
        layer, states = self._prepare(weights)
        for rows, listed, expansion in self._chunks(weights, given, layer, states):
            log_weights = layer.top_log_weight(expansion).reshape(-1, len(states))
            tops[rows], chosen = log_weights.max(axis=1), log_weights.argmax(axis=1)
            np.put_along_axis(best[rows], listed, states[chosen], axis=1)
            places = chosen + len(states) * np.arange(len(chosen))
            best[rows, layer.features] = layer.mode(expansion.take(places))
        return tops, best

    def draws(
        self, weights: Weights, given: Given, count: int, rng: np.random.Generator
    ) -> Iterator[tuple[slice, Array]]:
        layer, states = self._prepare(weights)
        for rows, listed, expansion in self._chunks(weights, given, layer, states):
            log_weights = layer.log_weight(expansion).reshape(-1, len(states))
            below, first = _normalised(log_weights)[1].cumsum(axis=1)[:, :-1], rows.start * count
            for piece in slices(count * len(below), 4 * _CHUNK // given.known.shape[1]):
                row = np.r_[piece] // count
                chosen = (below[row] <= rng.random((len(row), 1))).sum(axis=1)
                features = given.known[rows][row]
                np.put_along_axis(features, listed[row], states[chosen], axis=1)
                layer.draw(expansion, chosen + len(states) * row, features, rng)
                yield slice(first + piece.start, first + piece.stop), features

    def _prepare(self, weights: Weights) -> tuple[Layer, Array]:
        layer = Layer(weights, self._layer, self._layer[:0], is_sparse=False)
        return layer, state_features(self._groups, np.arange(self._n_states))

    def _chunks(
        self, weights: Weights, given: Given, layer: Layer, states: Array
    ) -> Iterator[tuple[slice, Array, Expansion]]:
        """Some rows, the features that each lists, and the expansion at each of their states."""
        is_listed = np.isnan(given.known)
        is_listed[:, layer.features] = False
        listed = is_listed.nonzero()[1].reshape(len(is_listed), states.shape[1])
        pairs = weights.dense_pairs
        onto = weights.kept(layer.features.tobytes(), lambda: pairs.take(layer.features, axis=1))
        own = np.take_along_axis(given.fields, given.column[listed], axis=1)
        fields = given.fields_on(layer.features)
        for rows in slices(len(listed), _CHUNK // self._size):
            mine = listed[rows]
            pulls = own[rows, None] + 0.5 * states @ pairs[mine[:, :, None], mine[:, None]]
            constant = given.constant[rows, None] + np.einsum("rsk,sk->rs", pulls, states)
            field = states @ onto[mine]
            field += fields[rows, None]
            yield rows, mine, Expansion.linear(constant.ravel(), field.reshape(constant.size, -1))


def _normalised(log_weights: Array) -> tuple[Array, Array]:
    """Each row's log Z and probabilities. SciPy's functions take longer than a chunk does."""
    log_z = np.logaddexp.reduce(log_weights, axis=1)
    return log_z, np.exp(log_weights - log_z[:, None])


def _pair_numbers(polynomial: Polynomial) -> Array:
    """The coefficient of each pair of features, or the constant's if they have none."""
    numbers = np.full((polynomial.layout.n_features,) * 2, polynomial.spans[0].start, np.int32)
    first, second = polynomial.monomials[2].T
    numbers[first, second] = numbers[second, first] = np.r_[polynomial.spans[2]]
    return numbers
