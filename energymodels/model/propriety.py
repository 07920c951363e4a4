"""Whether a model with unbounded units can be normalised."""

import functools
import itertools
import math
import weakref
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse

from energymodels.model.layout import Layout
from energymodels.model.model import Model
from energymodels.model.polynomial import Polynomial
from energymodels.numerics.arrays import Array

__all__ = ["NotNormalisableError", "check_normalisable"]

# The units that gate a precision matrix are tried in every setting, if there are no more than this.
_MOST_SETTINGS = 2**12
# A pivot this small a share of its diagonal entry is rounding error.
_SINGULAR = 1e-12
# The units of each model that last passed, since queries ask again and again.
_PASSED = weakref.WeakKeyDictionary[Model, Array]()


class NotNormalisableError(ValueError):
    """exp(−β·E) has no finite integral over the continuous units."""


def check_normalisable(model: Model, free: Array, beta: float) -> None:
    """Require a positive definite precision of the free unbounded units, whatever the others are.

    Units that keep to one side of a bound may also hold each other back, however strongly.
    """
    layout = model.layout
    units = np.flatnonzero(free & layout.is_unbounded)
    if len(units) and beta == 0:
        raise NotNormalisableError(
            f"beta is 0, where the {_named(layout, units)} have no distribution; "
            "expected a beta above 0"
        )
    if not len(units) or np.array_equal(units, _PASSED.get(model, ())):
        return
    squares = model.coefficients[layout.first_feature[units] + 1]
    is_plain = not model.polynomial.derived(_has_quadratic_products) and (squares < 0).all()
    if not is_plain and len(doubtful := units[~_vouched_for(model)[units]]):
        _check_precision(model, doubtful)
    _PASSED[model] = units


def _has_quadratic_products(polynomial: Polynomial) -> bool:
    """Whether any product is quadratic in the unbounded units."""
    layout = polynomial.layout
    powers = _powers(layout, np.flatnonzero(layout.is_unbounded))
    return any((powers.take(f.T).sum(axis=0) > 1).any() for f in polynomial.monomials.values())


def _powers(layout: Layout, units: Array) -> Array:
    """Each feature's degree in these units."""
    powers = np.zeros(layout.n_features, np.int8)
    powers[layout.first_feature[units, None] + [0, 1]] = 1, 2
    return powers


def _check_precision(model: Model, units: Array) -> None:
    layout = model.layout
    rows, columns, values, gates = _precision_entries(model, units)
    sides = np.array([np.isinf(g.support) @ [-1, 1] for g in layout.groups])[layout.group_of[units]]
    helps = sides[rows] * sides[columns] * (rows != columns)

    def symmetric(entries: Array) -> Any:
        half = sparse.csc_array((entries, (rows, columns)), (len(units), len(units)))
        return half + half.T

    def suspects_in(entries: Array, slack: Array | float = 0.0) -> Array:
        matrix = symmetric(entries)
        matrix = matrix - sparse.diags_array(slack) if np.any(slack) else matrix
        if len(found := _indefinite(matrix)) and helps.any():
            signs = sparse.diags_array(sides, dtype=float)
            helping = signs @ (signs @ symmetric(entries * abs(helps)) @ signs).maximum(0) @ signs
            return _indefinite(matrix - helping)
        return found

    is_gated = functools.reduce(np.maximum, gates.T) >= 0
    # A bound for all settings, from how large each gate can be, and whether it can be negative.
    gated = np.flatnonzero(is_gated)
    least, size = (part[gates[gated]] for part in _extremes(layout))
    pulls = (np.where(rows == columns, 1, helps) * values)[gated]
    harms = ~((least >= 0).all(axis=1) & (pulls > 0)) * abs(values[gated]) * size.prod(axis=1)
    slack = np.bincount(np.append(rows[gated], columns[gated]), np.tile(harms, 2), len(units))
    suspects = suspects_in(values * ~is_gated, slack)
    if len(suspects) and is_gated.any():
        for features in _settings(layout, gates, units[suspects]):
            if len(suspects := suspects_in(values * features[gates].prod(axis=1))):
                break
    if len(suspects):
        # Whether a quadratic has a minimum over an orthant is NP-hard to tell for sure.
        verdict = "may not" if sides[suspects].any() else "cannot"
        raise NotNormalisableError(
            f"the model {verdict} be normalised: the couplings of the "
            f"{_named(layout, units[suspects])} outweigh their own x²/2σ², so the energy has no "
            "minimum; weaken those couplings, or lower the units' scale"
        )


def _named(layout: Layout, units: Array) -> str:
    kind = "Gaussian" if layout.is_gaussian[units].all() else "unbounded"
    return f"{kind} units {layout.name_units(units)}"


def _vouched_for(model: Model) -> Array:
    """The units that a term promises to keep in check, or that a function may."""
    vouched = model.polynomial.functions.units.copy()
    for term in model.terms:
        if getattr(term, "is_proper", False):
            for selection in term.selections:
                vouched[model.layout.units[selection.group.name]][selection.units] = True
    return vouched


def _extremes(layout: Layout) -> tuple[Array, Array]:
    """Each finite feature's least value and greatest size. The last stands for no gate."""
    least, size = np.zeros(layout.n_features + 1), np.ones(layout.n_features + 1)
    for group in layout.groups:
        if group.levels is not None and not group.state_shape:
            x = layout.first_feature[layout.units[group.name]]
            least[x], size[x] = group.levels[0], np.abs(group.levels).max()
    return least, size


def _settings(layout: Layout, gates: Array, suspects: Array) -> Iterator[Array]:
    """The features, and a last 1 for no gate, in each joint state of the units that are gates."""
    units = np.unique(layout.unit_of[gates[gates >= 0]])
    if not 0 < math.prod(layout.n_states[units[:64]].tolist()) <= _MOST_SETTINGS:
        raise NotNormalisableError(
            f"the terms that gate the {_named(layout, suspects)} may "
            "outweigh their own x²/2σ²; weaken those terms, or lower the units' scale"
        )
    features, groups = (
        np.ones(layout.n_features + 1),
        [layout.groups[i] for i in layout.group_of[units]],
    )
    for setting in itertools.product(*(g.statistics(np.asarray(g.levels)) for g in groups)):
        for first, statistics in zip(layout.first_feature[units], setting, strict=True):
            features[first : first + len(statistics)] = statistics
        yield features


def _precision_entries(model: Model, units: Array) -> tuple[Array, Array, Array, Array]:
    """Entries of A, for the precision A + Aᵀ, each with the features that multiply it or −1."""
    layout, polynomial = model.layout, model.polynomial
    index, power = np.full(layout.n_features, -1), _powers(layout, units)
    index[layout.first_feature[units] + [[0], [1]]] = np.arange(len(units))
    parts = []
    singles = np.arange(layout.n_features)[:, None]
    for order, features in {1: singles, **polynomial.monomials}.items():
        # With factors first, since NumPy is slow along a short last axis.
        quadratic = power.take(features.T).sum(axis=0) == 2
        features = features.T.compress(quadratic, axis=1)
        ends = index.take(features)
        rows, columns = np.where(ends < 0, len(units), ends).min(axis=0), ends.max(axis=0)
        gates = np.full((len(rows), max(polynomial.monomials)), -1)
        gates[:, :order] = np.where(ends < 0, features, -1).T
        values = -model.coefficients[polynomial.spans[order]][quadratic]
        parts.append((rows, columns, values, gates))
    rows, columns, values, gates = map(np.concatenate, zip(*parts, strict=True))
    return rows, columns, values, gates


def _indefinite(matrix: Any) -> Array:
    """The rows of a connected part of a symmetric matrix that is not positive definite, if any."""
    from scipy.sparse import csgraph, linalg

    diagonal = matrix.diagonal()
    # A part is positive definite if each of its diagonal entries outweighs the rest of its row.
    weak = (2 - _SINGULAR) * diagonal <= abs(matrix).sum(axis=1)
    if not weak.any() or (diagonal <= 0).any():
        return np.flatnonzero(diagonal <= 0)
    _, parts = csgraph.connected_components(matrix, directed=False)
    rows = np.flatnonzero(np.isin(parts, parts[weak]))
    block = matrix[rows][:, rows] - sparse.diags_array(_SINGULAR * diagonal[rows])
    try:
        # With no pivoting, the diagonal of U has the signs of the eigenvalues.
        lu = linalg.splu(block.tocsc(), "MMD_AT_PLUS_A", 0, options={"SymmetricMode": True})
    except RuntimeError:  # It is singular.
        return rows
    failed = rows[(lu.perm_r != lu.perm_c) | (lu.U.diagonal()[lu.perm_c] <= 0)]
    return np.flatnonzero(np.isin(parts, parts[failed[:1]]))
