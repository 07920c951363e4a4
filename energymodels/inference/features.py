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
from energymodels.inference.recognition import is_recognised, recognition_means
from energymodels.model.ancestry import top_target
from energymodels.model.data import Loaded, Rows
from energymodels.model.directed import Directed
from energymodels.model.model import Model
from energymodels.model.target import Target
from energymodels.numerics.arrays import Array, slices
from energymodels.numerics.streams import Seed, generator

__all__ = ["encode", "has_independent_hidden_units", "passes", "reconstruct"]

# The chains that stand in for a posterior with no closed form.
_AVERAGING = Averaging(tolerance=0.05, n_chains=4)
_BATCH_FEATURES = 2**20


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
    codes = np.empty((rows.n_rows, sum(g.size * len(g.slots("bias")) for g in hidden)), np.float32)
    for where, found in _by_batch(model, rows, seed, reconstructs=False):
        parts = [group.marginal(found[group.name]) for group in hidden]
        np.concatenate([x.reshape(len(x), -1) for x in parts], axis=1, out=codes[where])
    return codes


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
    means = {
        group.name: np.empty((rows.n_rows, *group.param_shape("bias")), np.float32)
        for group in rows.visible
    }
    for where, found in _by_batch(model, rows, seed, reconstructs=True):
        for group in rows.visible:
            mine = means[group.name][where]
            mine[...] = found[group.name][..., group.slots("bias")].reshape(mine.shape)
    categorical = any(group.state_shape for group in rows.visible)
    is_mapping = isinstance(data, Mapping) and not sparse.issparse(data)
    if is_mapping or hasattr(data, "columns") or (categorical and len(means) > 1):
        return means
    if categorical:
        return means[rows.visible[0].name]
    matrix = np.hstack([part.reshape(rows.n_rows, -1) for part in means.values()])
    shape = getattr(data, "shape", ())
    return matrix.reshape(shape) if shape and math.prod(shape) == matrix.size else matrix


def has_independent_hidden_units(plan: Plan) -> bool:
    """Whether the hidden units' means given the visible ones have a closed form."""
    hidden = [stage for stage in plan.stages if stage.group.hidden]
    return len({stage.colour for stage in hidden}) <= 1 and not any(s.serial for s in hidden)


def passes(
    model: Model,
    rows: Rows,
    chosen: Array,
    rng: np.random.Generator,
    reporter: str | None,
    quick: bool = False,
) -> Iterator[tuple[Batch, slice]]:
    """Batches of the chosen rows with their hidden means, and the reporter's word on each visible
    unit. Means with no closed form are `quick` mean-field ones, or else proper marginals.
    """
    plan, layout = plan_for(model), model.layout
    size = min(len(chosen), max(_BATCH_FEATURES // plan.n_positions, 1))
    chains = Chains(plan, plan.weights(model), size, rng)
    batch, shares = Batch(chains), split(chains.n_tiles, chains.cycles)
    is_closed = has_independent_hidden_units(plan) and not rows.has_missing
    if quick and rows.has_missing:
        chains.allow_clamps()
    up = chains.actions("mean", moves=lambda stage: stage.group.hidden or rows.has_missing)
    down = chains.actions(None, reporter, reports=lambda stage: not stage.group.hidden)
    if layout.hidden.any() and not (layout.n_states > 0).all():
        Target(model, 1.0, rows.features(chosen[:1])).checked()

    def infer(part: int) -> None:
        batch.load(shares[part], values)
        batch.run(part, shares[part], up, 1 if is_closed else 10)

    for where in slices(len(chosen), size):
        values = rows.take(chosen[where])
        if is_closed or quick:
            run_parts(infer, len(shares))
        else:
            target = Target(model, 1.0, rows.features(chosen[where])).checked()
            chains.write(mean_features(target, "auto", _AVERAGING, rng).value)
        if reporter or not (is_closed or quick):
            chains.tiles.clamps[...] = np.nan
            run_parts(lambda part: batch.run(part, shares[part], down, 1), len(shares))
        yield batch, where


def _by_batch(
    model: Model, rows: Rows, seed: Seed, reconstructs: bool
) -> Iterator[tuple[slice, dict[str, Array]]]:
    batches, means = (
        list(rows.batches(4 * _BATCH_FEATURES)),
        _directed_means if isinstance(model, Directed) else _means,
    )
    rngs = generator(seed).spawn(len(batches))
    tasks = (
        (model, Loaded(rows, batch), rng, reconstructs)
        for batch, rng in zip(batches, rngs, strict=True)
    )
    return zip(batches, run_each(means, tasks), strict=True)


def _means(
    model: Model, rows: Rows, rng: np.random.Generator, reconstructs: bool
) -> dict[str, Array]:
    """The means of the visible groups, or of the hidden ones, as (row, unit, statistic)."""
    groups = rows.visible if reconstructs else [g for g in model.groups.values() if g.hidden]
    means = {g.name: np.empty((rows.n_rows, g.size, g.width), np.float32) for g in groups}
    reporter = "mean" if reconstructs else None
    for batch, where in passes(model, rows, np.arange(rows.n_rows), rng, reporter):
        for group in groups:
            means[group.name][where] = batch.read(group, slice(where.stop - where.start))
    return means


def _directed_means(
    model: Directed, rows: Rows, rng: np.random.Generator, reconstructs: bool
) -> dict[str, Array]:
    target = Target(model, 1.0, rows.features(slice(None))).checked()
    if not target.free.any():
        means = target.known
    elif is_recognised(target):
        means = recognition_means(model, target.known)
    else:
        # Tables of normalisers have no meaning between states, so probabilities become bits.
        bits = target.with_known(rows.features(slice(None), rng))
        means = mean_features(bits, "auto", _AVERAGING, rng).value
    means = _seen_back(model, means, rng) if reconstructs else means
    return {g.name: x.reshape(len(x), g.size, g.width) for g, x in model.layout.by_group(means)}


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
