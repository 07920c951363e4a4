"""Curves over time: training by epoch, and chains by draw."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from energymodels.model.model import Model
from energymodels.numerics.arrays import Array
from energymodels.numerics.checks import as_count, as_floats, unknown_name
from energymodels.plot.arguments import check_samples, main_group, select
from energymodels.plot.axes import LITERAL, axes_or_new, legend, short
from energymodels.sampling import Samples
from energymodels.sampling.diagnostics import effective_size, r_hat

if TYPE_CHECKING:
    from matplotlib.axes import Axes

__all__ = ["learning_curve", "scores_in", "traces"]

_SPLITS = ("train", "validation")
# The scores that a history may hold, the most telling first.
_TITLES = {
    "log_likelihood": "log-likelihood (nats per row)",
    "cross_entropy": "reconstruction cross-entropy (nats per row)",
}


def learning_curve(
    history: Any, ax: "Axes | None" = None, *, score: str | None = None, against: str = "epoch"
) -> "Axes":
    """A score on the training and validation data, from what `fit` returns or its history.

    `score` is "log_likelihood" if the history has it, and otherwise "cross_entropy". `against`
    may also be "seconds".

    >>> learning_curve({"epoch": [1, 2], "train_cross_entropy": [9.0, 7.0]}).get_ylabel()
    'reconstruction cross-entropy (nats per row)'
    """
    history = getattr(history, "history", history)
    if not hasattr(history, "keys"):
        raise TypeError(
            f"history is a {type(history).__name__}; expected what em.fit returns, or its .history"
        )
    if not (scores := scores_in(history)):
        raise ValueError(
            "history has no scores, as when fit solves a model outright; pass validation= to fit"
        )
    score = next(iter(scores)) if score is None else score
    if score not in scores:
        raise unknown_name("score", score, scores)
    if against not in history:
        raise unknown_name("against", against, history.keys())
    ax, times, lines = axes_or_new(ax), as_floats(against, history[against]), []
    rounds = np.asarray(history.get("round", np.zeros(len(times))))
    for split, values in scores[score].items():
        measured = np.isfinite(values)
        marker = "o" if measured.sum() <= 20 else ""
        # Each round of a search for settings has a line of its own.
        breaks = np.flatnonzero(np.diff(rounds[measured])) + 1
        x, y = (np.insert(array[measured], breaks, np.nan) for array in (times, values))
        lines += ax.plot(x, y, marker=marker, markersize=4, label=split)
    ax.set_xlabel(short(against), **LITERAL)
    ax.set_ylabel(_TITLES.get(score, score.replace("_", " ")), **LITERAL)
    ax.locator_params("x", integer=against == "epoch")
    legend(ax, lines, scores[score])
    return ax


def scores_in(history: Mapping[str, Any]) -> dict[str, dict[str, Array]]:
    """The values of each score by split, with the most telling score first."""
    scores: dict[str, dict[str, Array]] = {score: {} for score in _TITLES}
    for key in history:
        split, _, score = key.partition("_")
        if split in _SPLITS and np.isfinite(values := as_floats(key, history[key])).any():
            scores.setdefault(score, {})[split] = values
    return {score: splits for score, splits in scores.items() if splits}


def traces(
    samples: Samples, ax: "Axes | None" = None, *, of: Any = None, n_chains: int = 8
) -> "Axes":
    """A quantity along the first `n_chains` chains, titled with its R̂ and ESS over all of them.

    `of` is a model, for its energy; a group, its name or a selection, for the mean of those units;
    or a function from the samples to an array of shape (chain, draw). By default it is the largest
    visible group. For categorical units the mean is the share in their commonest state.

    >>> import energymodels as em
    >>> spins = em.Model(em.Spin("s", 5, bias=1.0))
    >>> traces(em.sample(spins, 100, seed=0), of=spins).get_ylabel()
    'energy'
    """
    check_samples(samples)
    if not samples.has_draws:
        raise ValueError("samples holds no draws to trace; sample with keep_draws=True")
    series, label = _series(samples, main_group(samples.groups) if of is None else of)
    ax, shown = axes_or_new(ax), series[: as_count("n_chains", n_chains)]
    ax.plot(shown.T, linewidth=0.8, alpha=0.8, marker="o" if samples.n_draws == 1 else "")
    ax.set_xlabel("draw")
    ax.set_ylabel(label, **LITERAL)
    ax.margins(x=0)
    title = f"{len(shown)} of " * (len(shown) < len(series))
    title += f"{len(series):,} chain{'s' * (len(series) > 1)} by {short(samples.sampler)}"
    if samples.n_draws >= 4 and np.isfinite(series).all():
        title += f": R-hat {r_hat(series):.2f}, ESS {effective_size(series):,.0f}"
    ax.set_title(title, fontsize="medium", **LITERAL)
    return ax


def _series(samples: Samples, of: Any) -> tuple[Array, str]:
    shape = samples.n_chains, samples.n_draws
    if isinstance(of, Model):
        return of.energy(samples), "energy"
    if callable(of):
        series = as_floats("of(samples)", of(samples))
        if series.shape != shape:
            raise ValueError(f"of(samples) has shape {series.shape}; expected {shape}")
        name = getattr(of, "__name__", "")
        return series, name if name.isidentifier() else "value"
    selection = select("of", of, samples.groups)
    group, units = selection.group, selection.units.ravel()
    if not len(units):
        raise ValueError("of selects no units; expected at least one")
    values = samples[group.name].reshape(*shape, -1)[..., units]
    name = short(group.unit_name(units[0]) if len(units) == 1 else group.name)
    if len(units) not in (1, group.size):
        name = f"{len(units):,} units of {name}"
    if not group.state_shape:
        return values.mean(axis=-1), name if len(units) == 1 else f"mean of {name}"
    frequencies = samples.mean[group.name].reshape(group.size, -1)[units].mean(axis=0)
    commonest = group.decode(np.argmax(frequencies, keepdims=True))
    return (values == commonest).mean(axis=-1), f"share of {name} in state {short(commonest[0])}"
