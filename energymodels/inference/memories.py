"""The states that an associative memory falls into, besides those that it was given."""

import itertools
from typing import Any, NamedTuple

import numpy as np

from energymodels.exact.density import Density
from energymodels.inference.denoising import descend_from
from energymodels.model.data import Rows
from energymodels.model.model import Model
from energymodels.model.target import Target
from energymodels.numerics.arrays import Array, slices
from energymodels.numerics.checks import as_count
from energymodels.numerics.streams import Seed, generator
from energymodels.units import Group

__all__ = ["Memories", "finite_visible_groups", "random_states", "spurious_memories"]


class Memories(NamedTuple):
    """Fixed points, with the most often reached first. Each array has an item for each.

    `share` is the part of all starts that ended there. `nearest` is the row of the closest stored
    pattern, and `distance` counts the visible units that differ from it. `is_mirror` marks a stored
    pattern with every unit changed. The list is `exhaustive` if every visible state was a start.
    """

    state: dict[str, Array]
    energy: Array
    share: Array
    nearest: Array
    distance: Array
    is_mirror: Array
    exhaustive: bool


def spurious_memories(
    model: Model, patterns: Any, *, n_starts: int = 4096, seed: Seed = None
) -> Memories:
    """The fixed points of `denoise` whose visible units are none of the stored `patterns`.

    Recall runs from `n_starts` random visible states, or from all of them if they are no more.

    >>> import energymodels as em
    >>> s = em.Spin("s", 3)
    >>> found = spurious_memories(em.Model(em.Coupling(s, s, weight=1.0)), [[1, 1, 1]])
    >>> found.state["s"].tolist(), found.is_mirror.tolist(), found.exhaustive
    ([[-1, -1, -1]], [True], True)
    """
    rows, rng, layout = Rows("patterns", patterns, model), generator(seed), model.layout
    groups, whole = finite_visible_groups(model), Target.of(model)
    if rows.has_probabilities or any(
        np.isnan(rows.take(slice(None))[g.name]).any() for g in groups
    ):
        raise ValueError("patterns has gaps or probabilities; expected a state for every unit")
    bits = sum(group.size * np.log2(group.n_states) for group in groups)
    exhaustive = bool(bits <= np.log2(as_count("n_starts", n_starts)))
    starts = _all_states(groups) if exhaustive else random_states(groups, n_starts, rng)
    n_starts = len(starts[groups[0].name])

    ends = np.empty((n_starts, layout.n_features), np.float32)
    for run in slices(n_starts, 2**22 // layout.n_features):
        start = layout.to_features({name: x[run] for name, x in starts.items()}, len(ends[run]))
        held = np.repeat(whole.known, len(start), axis=0)
        ends[run] = descend_from(whole.with_known(held), start, rng)
    energy = -Density(model.polynomial, model.coefficients).at(ends.astype(float)).strict_constant()
    by_energy = np.argsort(energy, kind="stable")  # So that the best hidden state stands for all.
    visible, first, counts = np.unique(
        _visible_values(model, groups, ends[by_energy]), True, return_counts=True, axis=0
    )
    stored = _visible_values(model, groups, rows.features(slice(None)))
    distances = np.array([(visible != pattern).sum(axis=1) for pattern in stored])
    order = np.argsort(-counts, kind="stable")
    order = order[distances.min(axis=0)[order] > 0]
    chosen, distances = by_energy[first[order]], distances[:, order]
    return Memories(
        state=layout.to_values(ends[chosen]),
        energy=energy[chosen],
        share=counts[order] / n_starts,
        nearest=distances.argmin(axis=0),
        distance=distances.min(axis=0),
        is_mirror=distances.max(axis=0) == stored.shape[1],
        exhaustive=exhaustive,
    )


def finite_visible_groups(model: Model) -> list[Group]:
    groups = [g for g in model.groups.values() if not g.hidden and g.name not in model.inputs]
    for group in groups:
        if not group.n_states:
            raise ValueError(
                f"the visible units {group.name!r} are continuous; a memory needs units with "
                "finitely many states, such as em.Spin"
            )
    return groups


def random_states(groups: list[Group], count: int, rng: np.random.Generator) -> dict[str, Array]:
    """Uniform states of finite groups, as (count, size)."""
    return {g.name: rng.choice(np.asarray(g.levels), (count, g.size)) for g in groups}


def _all_states(groups: list[Group]) -> dict[str, Array]:
    levels = (np.asarray(group.levels) for group in groups for _ in range(group.size))
    states = np.array(list(itertools.product(*levels)))
    parts = np.split(states, np.cumsum([group.size for group in groups])[:-1], axis=1)
    return {group.name: part for group, part in zip(groups, parts, strict=True)}


def _visible_values(model: Model, groups: list[Group], features: Array) -> Array:
    parts = (g.values(part) for g, part in model.layout.by_group(features) if g in groups)
    return np.hstack([x.reshape(len(features), -1) + 0.0 for x in parts])
