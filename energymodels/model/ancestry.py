"""Queries on a directed model in which nothing flows back from children to parents."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from energymodels.model.conditional import FORBIDDEN
from energymodels.model.directed import Directed
from energymodels.model.target import Target
from energymodels.numerics.arrays import Array

__all__ = ["is_ancestral", "known_log_weights", "top_features", "top_target"]


def is_ancestral(target: Target) -> bool:
    """Whether the model is directed, β is 1, and no known unit below the top has a free parent."""
    model = target.model
    if not isinstance(model, Directed) or target.beta != 1:
        return False
    is_free = np.isnan(target.known)
    sometimes, always = np.asarray(is_free.any(axis=0)), np.asarray(is_free.all(axis=0))
    for conditional in model.conditionals.values():
        if always[conditional.own].all() or not sometimes.any():
            continue
        places, parents = conditional.edges()
        children = conditional.own[places, 0]
        doubtful = sometimes[parents] & ~always[children]
        ends = parents[doubtful], children[doubtful]
        edges = sparse.csr_array((np.ones(len(ends[0]), bool), ends), (len(always),) * 2)
        # The first row settles most cases, at a fraction of the cost.
        if any(((rows @ edges) & ~rows).any() for rows in (is_free[:1], is_free)):
            return False
    return True


def top_features(model: Directed) -> Array:
    """Where the features of `top_model` lie among the model's."""
    spans = (np.r_[model.layout.features[name]] for name in model.top_model().groups)
    return np.concatenate([np.zeros(0, np.intp), *spans])


def top_target(target: Target) -> Target:
    assert isinstance(target.model, Directed)
    known = target.known[:, top_features(target.model)]
    return replace(target, model=target.model.top_model(), known=known)


def known_log_weights(target: Target) -> Array:
    """Σ log p(x | parents) over the known units below the top, for an ancestral target."""
    model, total = target.model, np.zeros(len(target.known))
    assert isinstance(model, Directed)
    is_known, features = ~np.isnan(target.known), np.nan_to_num(target.known)
    for conditional in model.conditionals.values():
        if (counts := is_known[:, conditional.own[:, 0]]).any():
            field = conditional.checked(
                conditional.field(features, model.undirected().coefficients)
            )
            log_p = np.einsum("rus,rus->ru", field, features[:, conditional.own])
            total += (log_p - conditional.group.log_normaliser(field)).sum(axis=1, where=counts)
    return np.where(total < FORBIDDEN / 10, -np.inf, total)
