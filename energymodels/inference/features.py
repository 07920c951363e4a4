"""Hidden features of data, and the data seen back through them."""

import math
from collections.abc import Iterator, Mapping
from concurrent.futures import Executor
from typing import Any

import numpy as np
from scipy import sparse

from energymodels.engine.batch import Batch
from energymodels.engine.chains import Chains
from energymodels.engine.placement import placed
from energymodels.engine.plan import Plan, plan_for
from energymodels.engine.remote import run_each
from energymodels.engine.threads import run_parts, split
from energymodels.inference.averaging import Averaging
from energymodels.inference.marginals import mean_features
from energymodels.inference.posterior import exact_runs
from energymodels.inference.recognition import is_recognised, recognition_means
from energymodels.model.ancestry import top_target
from energymodels.model.data import Loaded, Rows
from energymodels.model.directed import Directed
from energymodels.model.model import Model
from energymodels.model.target import Target
from energymodels.numerics.arrays import Array, slices
from energymodels.numerics.streams import Seed, generator
from energymodels.sampling.budget import BUDGET
from energymodels.units import Group

__all__ = ["encode", "has_independent_hidden_units", "passes", "reconstruct"]

# The chains that stand in for a posterior with no closed form. The rows that are worked on at a
# time make four batches of them.
_AVERAGING = Averaging(tolerance=0.05, budget=4 * BUDGET, n_chains=4)
# The features of the rows that are worked on at a time, and of those whose means are closed.
_BATCH_FEATURES, _CLOSED_FEATURES = 2**20, 2**19
# A batch is worth solving exactly in this time, however few its rows.
_EXACT_SECONDS = 0.3


@placed
def encode(
    model: Model, data: Any, *, executor: Executor | None = None, seed: Seed = None
) -> Array:
    """The hidden units' marginals given each row, as a float32 matrix of (row, feature).

    Groups follow the model's order. A two-state unit has one column, the probability of its upper
    state; a Gaussian unit has its mean; a categorical unit has a column for each state. Where a
    directed model's exact marginals are costly, its trained recognition network gives the means.

    >>> import energymodels as em
    >>> em.encode(em.rbm(3, 2), [[0, 1, 1]]).tolist()
    [[0.5, 0.5]]
    """
    rows = Rows("data", data, model)
    hidden = [group for group in model.groups.values() if group.hidden]
    if not hidden:
        raise ValueError("the model has no hidden units to encode with; declare some hidden=True")
    return _side_by_side(_by_group(model, rows, hidden, seed))


@placed
def reconstruct(
    model: Model, data: Any, *, executor: Executor | None = None, seed: Seed = None
) -> Array | dict[str, Array]:
    """Each visible unit's mean, given the hidden units' means and the rest of its row.

    In a directed model it is the mean given its parents alone.

    Categorical units have a last axis of probabilities. For a mapping or a data frame, or for
    several groups with a categorical one among them, the result is a mapping by group; otherwise
    it is an array like `data`. A missing value stands in its row as its own mean.

    >>> import energymodels as em
    >>> em.reconstruct(em.rbm(3, 2), [[0, 1, 1]]).tolist()
    [[0.5, 0.5, 0.5]]
    """
    rows = Rows("data", data, model)
    means = _by_group(model, rows, rows.visible, seed)
    categorical = any(group.state_shape for group in rows.visible)
    is_mapping = isinstance(data, Mapping) and not sparse.issparse(data)
    if is_mapping or hasattr(data, "columns") or (categorical and len(means) > 1):
        return means
    if categorical:
        return means[rows.visible[0].name]
    matrix = _side_by_side(means)
    shape = getattr(data, "shape", ())
    return matrix.reshape(shape) if shape and math.prod(shape) == matrix.size else matrix


def has_independent_hidden_units(plan: Plan) -> bool:
    """Whether the hidden units' means given the visible ones have a closed form."""
    hidden = [stage for stage in plan.stages if stage.group.hidden]
    return len({stage.colour for stage in hidden}) <= 1 and not any(s.serial for s in hidden)


def passes(
    model: Model,
    rows: Rows,
    chosen: Array | None,
    rng: np.random.Generator,
    reporter: str | None,
    quick: bool = False,
) -> Iterator[tuple[Batch, slice]]:
    """Batches of the chosen rows, or all, with their hidden means and the reporter's word on each
    visible unit. Means with no closed form are `quick` mean-field ones, or else proper marginals.
    """
    plan, layout = plan_for(model), model.layout
    n_rows = rows.n_rows if chosen is None else len(chosen)
    is_closed = has_independent_hidden_units(plan) and not rows.has_missing
    n_features = _CLOSED_FEATURES if is_closed else _BATCH_FEATURES
    size = min(n_rows, max(n_features // plan.n_positions, 1))
    chains = Chains(plan, plan.weights(model), size, rng)
    batch, shares = Batch(chains), split(chains.n_tiles, chains.cycles)
    if quick and rows.has_missing:
        chains.allow_clamps()
    up = chains.actions("mean", moves=lambda stage: stage.group.hidden or rows.has_missing)
    down = chains.actions(None, reporter, reports=lambda stage: not stage.group.hidden)
    if layout.hidden.any() and not (layout.n_states > 0).all():
        Target(model, 1.0, rows.features(slice(1))).checked()

    def infer(part: int) -> None:
        batch.load(shares[part], values)
        batch.run(part, shares[part], up, 1 if is_closed else 10)

    for where in slices(n_rows, size):
        values = rows.take(where if chosen is None else chosen[where])
        if is_closed or quick:
            run_parts(infer, len(shares))
        else:
            known = layout.to_features(values, where.stop - where.start)
            chains.write(_posterior_means(Target(model, 1.0, known).checked(), rng))
        if reporter or not (is_closed or quick):
            chains.tiles.clamps[...] = np.nan
            run_parts(lambda part: batch.run(part, shares[part], down, 1), len(shares))
        yield batch, where


def _side_by_side(parts: dict[str, Array]) -> Array:
    flat = [x.reshape(len(x), -1) for x in parts.values()]
    return flat[0] if len(flat) == 1 else np.hstack(flat)


def _by_group(model: Model, rows: Rows, groups: list[Group], seed: Seed) -> dict[str, Array]:
    """Hidden groups' marginals, or visible groups' means, as (row, *shape, *states)."""
    batches, names = list(rows.batches(4 * _BATCH_FEATURES)), [group.name for group in groups]
    rngs = generator(seed).spawn(len(batches))
    tasks = ((model, Loaded(rows, b), names, rng) for b, rng in zip(batches, rngs, strict=True))
    if len(batches) == 1:
        return next(run_each(_read_out, tasks))
    found = _room_for(groups, rows.n_rows)
    for batch, parts in zip(batches, run_each(_read_out, tasks), strict=True):
        for name, part in parts.items():
            found[name][batch] = part
    return found


def _room_for(groups: list[Group], n_rows: int) -> dict[str, Array]:
    return {g.name: np.empty((n_rows, *g.param_shape("bias")), np.float32) for g in groups}


def _read_out(
    model: Model, rows: Rows, names: list[str], rng: np.random.Generator
) -> dict[str, Array]:
    groups = [model.groups[name] for name in names]
    found, reconstructs = _room_for(groups, rows.n_rows), not groups[0].hidden

    def write(group: Group, where: slice, mean: Array) -> None:
        x = mean[..., : len(group.slots("bias"))] if reconstructs else group.marginal(mean)
        found[group.name][where] = x.reshape(found[group.name][where].shape)

    if isinstance(model, Directed):
        for group, mean in model.layout.by_group(_directed_means(model, rows, rng, reconstructs)):
            if group.name in found:
                write(group, slice(None), mean)
        return found
    for batch, where in passes(model, rows, None, rng, "mean" if reconstructs else None):
        for group in groups:
            write(group, where, batch.read(group, slice(where.stop - where.start)))
    return found


def _posterior_means(target: Target, rng: np.random.Generator) -> Array:
    means = np.empty(target.known.shape)
    for rows, solver in exact_runs(target, "auto", _EXACT_SECONDS / len(means)):
        if solver:
            means[rows] = solver.means()
        else:
            means[rows] = _AVERAGING.means(target.with_known(target.known[rows]), rng).value
    return means


def _directed_means(
    model: Directed, rows: Rows, rng: np.random.Generator, reconstructs: bool
) -> Array:
    target = Target(model, 1.0, rows.features(slice(None))).checked()
    if not target.free.any():
        means = target.known
    elif is_recognised(target):
        means = recognition_means(model, target.known)
    else:
        # Tables of normalisers have no meaning between states, so probabilities become bits.
        bits = target.with_known(rows.features(slice(None), rng))
        means = mean_features(bits, "auto", _AVERAGING, rng).value
    return _seen_back(model, means, rng) if reconstructs else means


def _seen_back(model: Directed, means: Array, rng: np.random.Generator) -> Array:
    """The means of visible units given those of their parents, or in the top their neighbours."""
    seen = means.copy()
    for name, conditional in model.conditionals.items():
        if not model.groups[name].hidden:
            field = conditional.checked(conditional.field(means, model.undirected().coefficients))
            seen[:, conditional.own] = conditional.group.mean(field)
    for name in model.top:
        if not model.groups[name].hidden:
            known, span = means.copy(), model.layout.features[name]
            known[:, span] = np.nan
            top = top_target(Target(model, 1.0, known))
            found = mean_features(top, "auto", _AVERAGING, rng).value
            seen[:, span] = found[:, top.model.layout.features[name]]
    return seen
