"""A few energies that a model file keeps, to tell whether the code behind its kinds has changed."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from energymodels.model.model import Model
from energymodels.numerics.arrays import Array
from energymodels.terms import FormulaError, Term
from energymodels.units import Group

__all__ = ["agree", "probe", "probed_parts"]

# The numbers and the stream below are part of the file format.
_MOST_OF_A_KIND = 8
# Single cliques show what a constraint allows, and a sum over many shows rarer changes.
_CLIQUE_COUNTS = (1, 1, 1, 256)
_MOST_STATES, _LEAST_STATES, _MOST_VALUES = 32, 4, 2**22


def probed_parts(model: Model) -> Iterator[int]:
    """The positions among `model.parts` of a few of each kind that is defined elsewhere."""
    by_kind = defaultdict(list)
    for position, part in enumerate(model.parts):
        if not str(getattr(part, "formula", type(part)).__module__).startswith("energymodels."):
            by_kind[part.kind].append(position)
    for positions in by_kind.values():
        yield from positions[:: math.ceil(len(positions) / _MOST_OF_A_KIND)]


def probe(model: Model, part: Group | Term) -> Array:
    """The part's energies, at its parameters and in states that are the same every time."""
    params = {role: model.parameters[name] for role, name in model.parameter_names(part).items()}
    groups = [part] if isinstance(part, Group) else part.groups
    width = sum(group.size * group.width for group in groups)
    n_states = max(_LEAST_STATES, min(_MOST_STATES, _MOST_VALUES // max(width, 1)))
    stream = np.random.RandomState(0)  # Unlike a Generator's, its numbers never change.
    named = {group.name: group for group in groups}
    states = {name: _states(group, n_states, stream) for name, group in named.items()}
    if isinstance(part, Group):
        energies = part.energy(states[part.name].reshape(n_states, *part.shape), params)
        return np.asarray(energies.reshape(n_states, part.size).sum(axis=1))
    cliques = np.arange(part.n_cliques) if part.kept is None else np.flatnonzero(part.kept)
    found, values = [np.zeros(0)], [states[group.name] for group in groups]
    for count in _CLIQUE_COUNTS if len(cliques) > 1 else [1] * len(cliques):
        kept = np.zeros(part.shape, bool)
        kept.flat[cliques[(stream.random_sample(count) * len(cliques)).astype(int)]] = True
        try:
            found.append(part.keeping(kept).energy(values, params))
        except FormulaError:
            found.append(np.full(n_states, np.nan))
    return np.concatenate(found)


def agree(first: Array, second: Sequence[float] | Array) -> bool:
    """Whether two probes differ by no more than another order of operations explains."""
    floor = 1e-9 * np.abs(first).max(initial=0, where=np.isfinite(first)) + 1e-12
    return first.shape == np.shape(second) and np.allclose(first, second, 1e-6, floor, True)


def _states(group: Group, n_states: int, stream: np.random.RandomState) -> Array:
    u = stream.random_sample((n_states, group.size))
    if group.levels is None:
        low, high = group.support
        start = max(low, min(high - 8, -4))
        return np.asarray(start + u * (min(high, start + 8) - start))
    # From rows with every unit in its first state to rows with none, as counts need both.
    shares = np.linspace(1e-9, 1, n_states)[:, None] ** 2
    positions = np.where(u < shares, np.ceil(u / shares * (group.n_states - 1)), 0)
    return np.asarray(group.levels[positions.astype(np.intp)], np.float64)
