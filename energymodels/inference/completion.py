"""`complete`: filling in missing values, which includes classification and regression."""

from concurrent.futures import Executor
from typing import Any, NamedTuple

import numpy as np

from energymodels.engine.placement import placed
from energymodels.engine.remote import run_each
from energymodels.exact.density import Density
from energymodels.exact.weights import as_index
from energymodels.inference.estimate import check_method
from energymodels.inference.posterior import Posterior, posteriors
from energymodels.inference.sparse_rbm import complete_cells
from energymodels.model.data import Rows, frame_columns
from energymodels.model.forms import as_marginals, overwritten, padded
from energymodels.model.layout import Layout
from energymodels.model.model import Model, check_model
from energymodels.model.sparse_table import SparseTable
from energymodels.model.target import ImpossibleError, Target
from energymodels.numerics.arrays import Array
from energymodels.numerics.checks import as_count, as_number, listing
from energymodels.numerics.streams import Seed, generator
from energymodels.sampling.start import is_forbidden
from energymodels.units import Group

__all__ = ["best_values", "complete", "values_of"]

_OUTPUTS = ("best", "probabilities", "draws")
_BATCH_FEATURES = 2**21


class _Request(NamedTuple):
    output: str
    n_draws: int
    method: str
    seconds_a_row: float


@placed
def complete(
    model: Model,
    data: Any,
    *,
    output: str = "best",
    n_draws: int = 1,
    method: str = "auto",
    budget: float = 4.0,
    executor: Executor | None = None,
    seed: Seed = None,
) -> Any:
    """Fill in each row's missing values from p(missing | known), in the form that `data` has.

    NaN is missing, and so is a group that a mapping leaves out or a column that a data frame does:
    leave out the label to classify, or a real value to regress. `output` is one of:

    - "best": each cell's most probable state, or its mean if it is a quantity. A row that this
      would make impossible gets its most probable allowed state.
    - "probabilities": as in `marginals`. A data frame gets a column "name=state" for each state.
    - "draws": `n_draws` completed copies, in a list, or along a first axis if they are arrays.

    A `SparseTable` has its NaN cells filled in, and gives probabilities for those cells alone.

    Rows are exact where that is cheap; `method` is "exact" or "mcmc" to choose. The others share
    `budget` seconds of one core in Markov chains, though each gets 256 sweeps at the least.

    >>> import energymodels as em
    >>> s = em.Spin("s", 3)
    >>> chain = em.Model(em.Product(s[:-1], s[1:], weight=1.0))
    >>> complete(chain, [[1, np.nan, np.nan], [np.nan, np.nan, -1]]).tolist()
    [[1.0, 1.0, 1.0], [-1.0, -1.0, -1.0]]
    >>> complete(chain, [[1, np.nan, np.nan]], output="probabilities").round(2).tolist()
    [[1.0, 0.88, 0.79]]
    """
    check_model(model)
    check_method(method)
    if output not in _OUTPUTS:
        raise ValueError(f"output is {output!r}; expected one of {listing(_OUTPUTS)}")
    if as_count("n_draws", n_draws) > 1 and output != "draws":
        raise ValueError(f"n_draws is {n_draws}, but output is {output!r}; pass output='draws'")
    if isinstance(data, SparseTable):
        return complete_cells(model, data, output)
    if hasattr(data, "to_frame") and np.count_nonzero(~model.layout.hidden) > 1:
        frame, is_row = _series_as_frame(data, model)
        options: Any = {"output": output, "n_draws": n_draws, "method": method, "budget": budget}
        filled = complete(model, frame, seed=seed, **options)
        if not is_row:
            return filled
        return [each.iloc[0] for each in filled] if output == "draws" else filled.iloc[0]
    data = padded(data, model)
    rows = Rows("data", data, model)
    seconds_a_row = as_number("budget", budget, positive=True) / rows.n_rows
    request, rng = _Request(output, n_draws, method, seconds_a_row), generator(seed)
    batches = list(rows.batches(_BATCH_FEATURES // n_draws))
    tasks = ((model, rows.features(b), b.start, request, rng.spawn(1)[0]) for b in batches)
    found: dict[str, Array] = {}
    for batch, parts in zip(batches, run_each(_answer, tasks), strict=True):
        for name, x in parts.items():
            if name not in found:
                found[name] = np.full((n_draws, rows.n_rows, *x.shape[2:]), np.nan)
            found[name][:, batch] = x
    if output == "probabilities":
        return as_marginals(data, rows.supplied, {g.name: found[g.name][0] for g in rows.supplied})

    shape = (n_draws, rows.n_rows)
    values = {g.name: np.broadcast_to(np.nan, (*shape, g.size)) for g in rows.supplied} | found
    for name, held in rows.conditions(slice(0, 1)).items():
        if name in values and name not in model.inputs:  # Evidence fills gaps too.
            values[name] = np.where(np.isnan(held), values[name], held)
    copies = [
        overwritten(data, rows.supplied, {name: x[draw] for name, x in values.items()})
        for draw in range(n_draws)
    ]
    if output == "best":
        return copies[0]
    return np.stack(copies) if isinstance(copies[0], np.ndarray) else copies


def best_values(layout: Layout, means: Array) -> Array:
    """The features of the state in which each unit has its own best guess."""
    values = {group.name: _guesses(layout, group, means) for group in layout.groups}
    return layout.to_features(values, len(means))


def values_of(layout: Layout, group: Group, features: Array) -> Array:
    """A group's values as numbers, with its units along the last axis."""
    part = features[..., layout.features[group.name]]
    return group.values(part.reshape(*features.shape[:-1], group.size, group.width))


def _series_as_frame(series: Any, model: Model) -> tuple[Any, bool]:
    """A series is a column if it is named after a unit, and otherwise a row."""
    visible, column = [g for g in model.groups.values() if not g.hidden], series.to_frame()
    if not hasattr(series, "iloc"):  # Only pandas has a series for a row.
        return column, False
    row = column.T.infer_objects()
    if series.name is None or not frame_columns("data", column, visible):
        return row, True
    if frame_columns("data", row, visible):
        raise ValueError(
            f"data is a series whose name, {series.name!r}, and index both name units; pass a row "
            "as frame.iloc[[i]], or a column as frame[[name]]"
        )
    return column, False


def _guesses(layout: Layout, group: Group, means: Array) -> Array:
    """Each unit's most probable state, or its mean or the level nearest to that."""
    mean = means[:, layout.features[group.name]].reshape(len(means), group.size, group.width)
    if group.state_shape:
        return np.asarray(mean.argmax(axis=-1), float)
    if (levels := group.levels) is None:
        return group.marginal(mean)
    middles, x = (levels[1:] + levels[:-1]) / 2, mean[..., 0]
    return np.asarray(levels.take(x > middles if len(middles) == 1 else middles.searchsorted(x)))


def _answer(
    model: Model, known: Array, first: int, request: _Request, rng: np.random.Generator
) -> dict[str, Array]:
    """By group, as (draw, row, ...): marginals, or else values for the gaps, with NaN elsewhere."""
    (output, n_draws, method, seconds_a_row), layout = request, model.layout
    is_gap = layout.unknown_units(known) & ~layout.hidden
    (open_,) = is_gap.any(axis=1).nonzero()
    target = Target(model, 1.0, known if len(open_) == len(known) else known[open_]).checked()
    runs = posteriors(target, n_draws * (output == "draws"), method, seconds_a_row, rng)
    try:
        found = list(runs) if len(open_) else []
    except ImpossibleError:
        raise _first_impossible(target, first + open_, method, rng) from None
    if output == "probabilities":
        means = known.copy()
        for each in found:
            means[as_index(open_[each.rows])] = each.means
        return {g.name: g.marginal(x)[None] for g, x in layout.by_group(means) if not g.hidden}

    groups = [group for group in layout.groups if is_gap[:, layout.units[group.name]].any()]
    values = {group.name: np.full((n_draws, len(known), group.size), np.nan) for group in groups}
    for each in found:
        rows, means = as_index(open_[each.rows]), each.means
        if output == "best" and model.polynomial.may_forbid(model.coefficients):
            means = _best_allowed(target.with_known(target.known[each.rows]), each)
        for group in groups:
            if output == "draws":
                x = values_of(layout, group, each.draws[:, :n_draws].swapaxes(0, 1))
            else:
                x = _guesses(layout, group, means)
            is_mine = is_gap[rows, layout.units[group.name]]
            values[group.name][:, rows] = np.where(is_mine, x, np.nan)
    return values


def _first_impossible(
    target: Target, numbers: Array, method: str, rng: np.random.Generator
) -> ImpossibleError:
    """Runs are out of order, so the row is found again by halving."""
    while len(numbers) > 1:
        half = slice(len(numbers) // 2)
        try:
            list(posteriors(target.with_known(target.known[half]), 0, method, 0.0, rng))
            half = slice(half.stop, None)
        except ImpossibleError:
            pass
        target, numbers = target.with_known(target.known[half]), numbers[half]
    return ImpossibleError(
        f"row {numbers[0]} of data is impossible: no state that the model allows was found to "
        "agree with its known values"
    )


def _best_allowed(target: Target, found: Posterior) -> Array:
    model, is_free = target.model, np.isnan(target.known)
    best = np.where(is_free, best_values(model.layout, found.means), target.known)
    if not (forbidden := np.flatnonzero(is_forbidden(model, best))).size:
        return best
    if found.solver:
        best[forbidden] = found.solver.most_probable()[forbidden]
    else:
        density = Density(model.polynomial, model.coefficients)
        for row, draws in zip(forbidden, found.draws[forbidden], strict=True):
            best[row] = draws[density.at(draws.astype(float)).strict_constant().argmax()]
    return best
