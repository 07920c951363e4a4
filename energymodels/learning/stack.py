"""Starting a deep Boltzmann machine from a stack of RBMs.

From small random weights, wide hidden layers soon lock each other into one state that ignores the
data, and no gradient leads out of it.
"""

import copy
import itertools
from typing import Any

import numpy as np

from energymodels.learning.feed import count_batches
from energymodels.learning.interrupt import Interrupted
from energymodels.learning.preparation import fields_at, own_entries
from energymodels.learning.problem import Problem, entries_of
from energymodels.model.data import Rows
from energymodels.model.model import Model
from energymodels.model.order import group_graph
from energymodels.model.target import Target
from energymodels.numerics.arrays import Array
from energymodels.sampling.start import start_chains

__all__ = ["is_deep", "stacked"]

# Narrower machines train well from random weights, and their posteriors are cheap to sample.
_FEWEST_HIDDEN = 64
# Each RBM has this share of the machine's updates, and codes with this many values at most.
_SHARE, _MOST_CODES = 0.25, 2**25
# A layer in the machine hears from both sides, where in its RBM it heard from one.
_DAMPING = 0.75


def is_deep(model: Model) -> bool:
    if sum(group.hidden for group in model.groups.values()) < 2:
        return False
    polynomial = model.polynomial
    is_pairwise = polynomial.order == 2 and not (polynomial.tables or polynomial.functions)
    return is_pairwise and model.layout.hidden.sum() >= _FEWEST_HIDDEN and model.family == "dbm"


def stacked(problem: Problem, prepared: Problem, rng: np.random.Generator) -> Model:
    """The `prepared` model with pretrained weights, if all of `problem`'s are unset and its own."""
    import networkx

    from energymodels.learning.fit import fit

    model, rows = problem.model, problem.rows
    names = [name for term in model.terms for name in model.parameter_names(term).values()]
    is_new = entries_of(model, model.unset) & (problem.scales > 0)
    layers = list(networkx.bfs_layers(group_graph(model), [group.name for group in rows.groups]))
    is_plain = len(set(names)) == len(names) and len(layers) > 2 and not rows.is_conditional
    if not (is_plain and is_new[entries_of(model, frozenset(names))].all()):
        return prepared.model

    layout, theta = model.layout, prepared.model.parameter_vector()
    means, wanted = np.zeros((2, layout.n_features))
    codes, weights = dict[str, Array](), problem.weights
    for lower, upper in itertools.pairwise(layers):
        part = model.only([*lower, *upper], visible=lower)
        data = Rows("codes", codes, part) if codes else copy.copy(rows)
        data.layout = part.layout
        n_batches = count_batches(problem._replace(rows=data))
        options: dict[str, Any] = {
            "epochs": max(round(_SHARE * problem.n_updates / n_batches), 1),
            "weight_decay": problem.weight_decay,
            "frozen": [n for n in part.parameters if not problem.scales[model.entries[n]].any()],
        }
        result = fit(part, data, weights=weights, backend=problem.backend, seed=rng, **options)
        codes, mean = _codes(part := result.model, data, upper, rng)
        weights = None if weights is None else weights[_coded(data.n_rows, part)]
        field, own = fields_at(part, part.coefficients, mean), lower * (lower is layers[0]) + upper
        for name in own:
            mine, theirs = layout.features[name], part.layout.features[name]
            means[mine], wanted[mine] = mean[theirs], field[theirs]
            for key in model.parameter_names(model.groups[name]).values():
                theta[model.entries[key]] = part.parameters[key].ravel()
        for key in part.parameters.keys() & names:
            theta[model.entries[key]] = _DAMPING * part.parameters[key].ravel()
        if result.interrupted:
            break

    # Each unit keeps the mean field that it had in its RBM.
    shifts = wanted - fields_at(model, model.polynomial.coefficients(theta), means)
    biases = own_entries(model, "bias")
    features = np.flatnonzero((biases >= 0) & is_new[biases])
    theta[biases[features]] += shifts[features]
    if result.interrupted:
        raise Interrupted(model.with_parameter_vector(theta))
    return model.with_parameter_vector(theta)


def _coded(n_rows: int, part: Model) -> Array:
    """The rows that get a code."""
    count = min(n_rows, max(_MOST_CODES // int(part.layout.hidden.sum()), 1))
    return np.arange(count) * n_rows // count


def _codes(
    part: Model, rows: Rows, names: list[str], rng: np.random.Generator
) -> tuple[dict[str, Array], Array]:
    """A draw of these hidden groups for each row, and the mean of all the features."""
    chosen, total = _coded(rows.n_rows, part), np.zeros(part.layout.n_features)
    pieces = []
    for batch in np.array_split(chosen, 1 + len(chosen) * len(total) // 2**20):
        chains = start_chains(Target(part, 1.0, rows.features(batch, rng)), len(batch), rng)
        chains.sweep(chains.actions("gibbs"), 10 if rows.has_missing else 1)
        total += (states := chains.read()).sum(axis=0)
        pieces.append({k: x for k, x in part.layout.to_values(states).items() if k in names})
    return {name: np.concatenate([p[name] for p in pieces]) for name in names}, total / len(chosen)
