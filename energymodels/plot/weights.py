"""Pictures of pairwise weights: the whole matrix, and its columns as filters."""

from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from energymodels.model.model import Model, check_model
from energymodels.numerics.arrays import Array, Shape
from energymodels.numerics.checks import as_count
from energymodels.plot.arguments import main_group, select, unit_label, unit_numbers
from energymodels.plot.axes import LITERAL, axes_or_new, short
from energymodels.plot.diagram import group_graph
from energymodels.plot.grids import images
from energymodels.units.group import Group

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis

__all__ = ["couplings", "filters"]

_MOST_CELLS = 4096**2
_MOST_TICKS = 40


def couplings(
    model: Model, ax: "Axes | None" = None, *, rows: Any = None, columns: Any = None, **style: Any
) -> "Axes":
    """The total weight J between each pair of units, where E = −Σ_{i<j} Jᵢⱼ xᵢ xⱼ + ….

    `rows` and `columns` are groups, their names, selections or lists of those. By default they
    are an RBM's visible and hidden units, or else all units. Pairwise tables count by their
    interaction, and a pair with a forbidden state is black. If any unit is categorical, the
    picture shows strengths: the Frobenius norm of each pair's weights, centred over states. A real
    unit is measured in its standard deviation given the rest, so that two of them show their
    partial correlation. `style` goes to `imshow`.

    >>> import energymodels as em
    >>> s = em.Spin("s", 3)
    >>> ax = couplings(em.Model(em.Product(s[:-1], s[1:], weight=[1.0, -2.0])))
    >>> ax.images[0].get_array()[1].tolist()
    [1.0, 0.0, -2.0]
    """
    check_model(model)
    ax, layout, model = axes_or_new(ax), model.layout, model.undirected()
    if rows is None and columns is None:
        sides = [np.flatnonzero(layout.hidden == hidden) for hidden in (False, True)]
        is_rbm = model.family == "rbm" and all(map(len, sides))
        down, across = sides if is_rbm else [unit_numbers("model", list(model.groups), model)] * 2
    else:
        down = unit_numbers("rows", columns if rows is None else rows, model)
        across = down if columns is None else unit_numbers("columns", columns, model)
    if len(down) * len(across) > _MOST_CELLS:
        raise ValueError(
            f"the matrix would be {len(down):,} × {len(across):,}; the limit is {_MOST_CELLS:,} "
            "cells. Choose fewer units with rows= and columns="
        )
    shown = np.unique(layout.group_of[np.concatenate([down, across])])
    spreads = sparse.diags_array(_spreads(model))
    weights = spreads @ _pair_weights(model) @ spreads
    # One number cannot stand for weights on several states, as a table over counts has.
    further = np.isin(layout.unit_of, [*down, *across]) & (layout.n_states[layout.unit_of] > 0)
    further[layout.first_feature] = False
    has_states = any(layout.groups[index].state_shape for index in shown)
    if signed := not (has_states or weights[np.flatnonzero(further)].count_nonzero()):
        matrix = weights[layout.first_feature[down]][:, layout.first_feature[across]].toarray()
    else:
        matrix = _strengths(model, weights)[down][:, across].toarray()

    from matplotlib import colormaps

    limit = float(np.nanmax(np.abs(matrix), initial=0)) or 1.0
    defaults: dict[str, Any] = {
        "cmap": colormaps["RdBu_r" if signed else "Purples"].with_extremes(bad="black"),
        "aspect": "equal" if len(down) == len(across) else "auto",
    }
    if "norm" not in style:
        defaults |= {"vmin": -limit * signed, "vmax": limit}
    image = ax.imshow(matrix, **defaults | style)
    label = "weight" if signed else "strength"
    if any(not layout.groups[index].n_states for index in shown):
        label = f"standardised {label}"
    ax.figure.colorbar(image, ax=ax, shrink=0.8, label=label)
    _mark_units(ax.yaxis, model, down, ax.axhline)
    _mark_units(ax.xaxis, model, across, ax.axvline)
    return ax


def filters(
    model: Model,
    ax: "Axes | None" = None,
    *,
    hidden: Any = None,
    visible: Any = None,
    count: int = 100,
    shape: Shape | None = None,
    **style: Any,
) -> "Axes":
    """The weights of the first `count` hidden units, each as an image of the visible units.

    `hidden` and `visible` are groups, their names or selections: by default the largest visible
    group and the nearest hidden one. A deeper layer is drawn through the product of the weights
    below it. Red is positive. `shape` and `style` are as for `images`.

    >>> import energymodels as em
    >>> filters(em.rbm((2, 3), 4)).images[0].get_array().shape
    (5, 7)
    """
    import networkx

    check_model(model)
    groups, count, model = model.groups, as_count("count", count), model.undirected()
    below = select("visible", main_group(groups) if visible is None else visible, groups)
    paths = networkx.shortest_path(group_graph(model), below.group.name)
    if hidden is None:
        hidden = next((name for name, path in paths.items() if groups[name].hidden), None)
    if hidden is None:
        raise ValueError(
            f"no hidden units are joined to {below.group.name!r}, so there are no filters; "
            "plot.couplings draws the weights of any model"
        )
    above = select("hidden", hidden, groups)
    if above.group.name not in paths:
        raise ValueError(
            f"hidden is {above.group.name!r}, which no terms join to the visible units"
        )
    if below.group.state_shape:
        raise ValueError(
            f"the categorical units {below.group.name!r} make no image; use plot.couplings"
        )
    # The weights within one group count if it is asked for as both.
    path = paths[above.group.name] * (2 if above.group is below.group else 1)
    weights, features = _pair_weights(model), _features(model, above.group, above.units)[:count]
    product = sparse.eye_array(len(features), format="csr")
    for name in path[-2::-1]:
        lower = _features(model, groups[name], np.arange(groups[name].size))
        product, features = product @ weights[features][:, lower], lower
    stack = product.toarray()[:, below.units]
    sizes = np.abs(stack[np.isfinite(stack) & (stack != 0)])
    limit = np.quantile(sizes, 0.995) if len(sizes) else 1.0
    defaults: dict[str, Any] = {"cmap": "RdBu_r", "vmin": -limit, "vmax": limit}
    return images(stack, ax, shape=shape, **defaults | style)


def _features(model: Model, group: Group, units: Array) -> Array:
    """The features that weights multiply: a unit's value, or each of its states."""
    first = model.layout.first_feature[model.layout.units[group.name]]
    features: Array = (first[units.ravel(), None] + group.slots("bias")).ravel()
    return features


def _pair_weights(model: Model) -> Any:
    """A sparse symmetric matrix over features. It is NaN where a table forbids a state."""
    polynomial, layout = model.polynomial, model.layout
    parts = [(*polynomial.monomials[2].T, model.coefficients[polynomial.spans[2]])]
    for units, strides, starts in polynomial.tables:
        if units.shape[1] != 2 or not len(units):
            continue
        a, b = (layout.groups[index] for index in layout.group_of[units[0]])
        cells = np.add.outer(np.arange(a.n_states) * strides[0], np.arange(b.n_states) * strides[1])
        distinct = units[:, 0] != units[:, 1]
        tables = model.coefficients[starts[distinct, None, None] + cells]
        weights = _slopes(a) @ np.where(np.isinf(tables), np.nan, tables) @ _slopes(b).T
        first = layout.first_feature[units[distinct]]
        ends = first[:, :1, None] + np.arange(a.width)[:, None], first[:, 1:, None] + range(b.width)
        parts.append(tuple(array.ravel() for array in np.broadcast_arrays(*ends, weights)))
    left, right, values = map(np.concatenate, zip(*parts, strict=True))
    half = sparse.csr_array((values, (left, right)), (layout.n_features,) * 2)
    return half + half.T


def _spreads(model: Model) -> Array:
    """For each feature: a real unit's standard deviation given the rest, if it has one, or 1."""
    layout = model.layout
    reals, spreads = layout.first_feature[layout.n_states == 0], np.ones(layout.n_features)
    squares = model.coefficients[reals + 1]
    spreads[reals[squares < 0]] = (-2 * squares[squares < 0]) ** -0.5
    return spreads


def _slopes(group: Group) -> Array:
    """The map from a function of a unit's state to its coefficients on the unit's statistics."""
    assert group.levels is not None
    statistics = group.statistics(group.levels)
    return np.linalg.pinv(statistics - statistics.mean(axis=0), rtol=1e-9)


def _strengths(model: Model, weights: Any) -> Any:
    layout = model.layout
    features = np.arange(layout.n_features)
    by_unit = sparse.csr_array((np.ones(len(features)), (layout.unit_of, features)))
    # What all of a unit's states share is only a bias of its neighbour.
    shares = np.array([bool(group.state_shape) / group.width for group in layout.groups])
    means = by_unit.T @ sparse.diags_array(shares[layout.group_of])
    for _ in range(2):
        weights = (weights - means @ (by_unit @ weights)).T
    return (by_unit @ weights.power(2) @ by_unit.T).sqrt()


def _mark_units(axis: "Axis", model: Model, units: Array, rule: Any) -> None:
    """Name the units if they are few and have labels, and otherwise their groups."""
    layout = model.layout
    bounds = [0, *np.flatnonzero(np.diff(layout.group_of[units])) + 1, len(units)]
    groups = [layout.groups[layout.group_of[units[start]]] for start in bounds[:-1]]
    ticks: Array
    if len(units) <= _MOST_TICKS and any(group.labels or not group.shape for group in groups):
        ticks, names = np.arange(len(units)), [unit_label(model, unit) for unit in units]
    elif len(groups) > 1:
        ticks = (np.add(bounds[:-1], bounds[1:]) - 1) / 2
        names = [group.name for group in groups]
    else:
        ticks = np.intersect1d(axis.get_ticklocs(), np.arange(len(units))).astype(int)
        names = list(map(str, units[ticks] - layout.units[groups[0].name].start))
        axis.set_label_text(short(groups[0].name), **LITERAL)
    labels = list(map(short, names))
    upright = axis is axis.axes.xaxis and max(map(len, labels)) * len(labels) > _MOST_TICKS
    size = "x-small" if len(labels) > _MOST_TICKS / 3 else "medium"
    axis.set_ticks(ticks, labels, rotation=90 * upright, fontsize=size, **LITERAL)
    for bound in bounds[1:-1]:
        rule(bound - 0.5, color="0.5", linewidth=0.6)
