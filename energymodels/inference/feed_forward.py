"""Trained layers as the plain arrays of a feed-forward network."""

import itertools
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from energymodels.exact.weights import Weights
from energymodels.inference.features import encode
from energymodels.model.directed import Directed
from energymodels.model.model import Model, check_model
from energymodels.model.pairwise import is_pairwise
from energymodels.numerics.arrays import Array
from energymodels.numerics.checks import listing, unknown_name
from energymodels.numerics.streams import Seed
from energymodels.units import Group

__all__ = ["DenseLayer", "feed_forward"]

_ACTIVATIONS = {
    "binary": "logistic",
    "spin": "tanh",
    "categorical": "softmax",
    "gaussian": "identity",
    "rectified": "relu",
}


class DenseLayer(NamedTuple):
    """activation(x @ weight + bias), which stands for the means of `groups`."""

    weight: Array
    bias: Array
    activation: str
    groups: tuple[str, ...]


def feed_forward(
    model: Model, data: Any = None, *, output: str | None = None, seed: Seed = None
) -> list[DenseLayer]:
    """A layer for each depth of hidden groups, from the visible units up, and one for `output`.

    The first reads the visible values, with a column for each state of a categorical unit. Edges
    from above and within a layer have no place in such a network. With `data`, their mean pull on
    those rows is added to the bias, so that a deep machine's layers keep their working range.
    A directed model gives its recognition weights.

    >>> import energymodels as em
    >>> [(layer.weight.shape, layer.activation) for layer in feed_forward(em.dbm(784, 50, 20))]
    [((784, 50), 'logistic'), ((50, 20), 'logistic')]
    """
    check_model(model)
    if output is not None and output not in model.groups:
        raise unknown_name("output", output, model.groups)
    plain = model.undirected()
    if not is_pairwise(plain):
        raise ValueError(
            "the model has tables, functions or products of more than two units, which no weight "
            "matrix can hold; remove them with model.without"
        )
    stack = list(_depths(model, output))
    if len(stack) < 2:
        raise ValueError("the model has no layer above its visible units; add a hidden group")
    means, hidden = (
        np.zeros(model.layout.n_features),
        [g for g in plain.groups.values() if g.hidden],
    )
    if data is not None and hidden:
        is_spin = np.concatenate([[g.kind == "spin"] * len(_values(model, [g])) for g in hidden])
        codes = encode(model, data, seed=seed).mean(axis=0, dtype=float)
        means[_values(model, hidden)] = np.where(is_spin, 2 * codes - 1, codes)

    layers = []
    for below, groups in itertools.pairwise(stack):
        if inverse := _recognition(model, groups):
            layers.append(_layer(inverse, below, groups, np.zeros(inverse.layout.n_features)))
        else:
            layers.append(_layer(plain, below, groups, means))
    return layers


def _recognition(model: Model, groups: list[Group]) -> Model | None:
    if isinstance(model, Directed) and all(group.name in model.recognised for group in groups):
        return model.recognition if model.has_recognition else None
    return None


def _layer(model: Model, below: list[Group], groups: list[Group], means: Array) -> DenseLayer:
    weights, activation = Weights(model.polynomial, model.coefficients), _activation(groups)
    sources, targets, others = _values(model, below), _values(model, groups), means.copy()
    others[sources] = 0
    weight = weights.pairs[sources][:, targets].toarray()
    bias = weights.linear[targets] + weights.pairs[targets] @ others
    if not groups[0].n_states:  # A real unit's mean is its field times its variance.
        variance = -0.5 / weights.linear[targets + 1]
        weight, bias = weight * variance, bias * variance
    return DenseLayer(weight, bias, activation, tuple(group.name for group in groups))


def _depths(model: Model, output: str | None) -> Iterator[list[Group]]:
    left = [g for g in model.groups.values() if g.hidden and g.name != output]
    layer = [g for g in model.groups.values() if not g.hidden and g.name != output]
    while layer:
        yield layer
        reached = {
            g.name for term in model.terms if _joins(term.groups, layer) for g in term.groups
        }
        layer = [group for group in left if group.name in reached]
        left = [group for group in left if group.name not in reached]
    if output is not None:
        yield [model.groups[output]]


def _joins(members: Iterable[Group], layer: list[Group]) -> bool:
    return not {group.name for group in members}.isdisjoint(group.name for group in layer)


def _values(model: Model, groups: list[Group]) -> Array:
    return np.concatenate([model.layout.features_of(group) for group in groups])


def _activation(groups: list[Group]) -> str:
    kinds = {group.kind for group in groups}
    if len(kinds) > 1 or not kinds <= _ACTIVATIONS.keys():
        raise ValueError(
            f"the layer of {listing(group.name for group in groups)} has {listing(sorted(kinds))} "
            f"units; expected one kind in a layer, among {listing(_ACTIVATIONS)}"
        )
    return _ACTIVATIONS[kinds.pop()]
