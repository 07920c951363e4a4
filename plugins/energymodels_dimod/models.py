"""Quadratic and polynomial models, both ways."""

import itertools
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from typing import Any

import dimod
import numpy as np

import energymodels as em
from energymodels_dimod.variables import (
    KINDS,
    Array,
    free_variables,
    known_values,
    lower_value,
    vartype_for,
)

__all__ = ["from_dimod", "to_bqm", "to_polynomial"]

_NAMES = {dimod.SPIN: "s", dimod.BINARY: "x"}
# What is left of a coefficient that should cancel, relative to the terms that made it.
_ROUNDING = 1e-13
_MOST_PRODUCTS = 10**8
# Stands for the number 1 among a product's variables.
_ONE = -1


def from_dimod(problem: Any) -> em.Model:
    """A model with the energy of a binary quadratic, quadratic or binary polynomial model.

    Spins form the group "s" and bits the group "x", in dimod's order and with its labels. Every
    bias becomes a learnable parameter.

    >>> bqm = dimod.BQM({"a": 1.0}, {("a", "b"): -2.0}, 0.5, "SPIN")
    >>> state = {"a": 1, "b": -1}
    >>> float(from_dimod(bqm).energy(state)), float(bqm.energy(state))
    (3.5, 3.5)
    """
    if isinstance(problem, dimod.BinaryQuadraticModel):
        labels = list(problem.variables)
        # The offset that comes with the vectors is truncated if the biases are Python's ints.
        linear, (first, second, biases), _ = problem.to_numpy_vectors(sort_labels=False)
        products = [(np.stack([first, second], axis=1), biases)]
        return _model(labels, [problem.vartype] * len(labels), linear, products, problem.offset)
    if isinstance(problem, dimod.QuadraticModel):
        labels = list(problem.variables)
        terms = [((), problem.offset), *(((v,), bias) for v, bias in problem.linear.items())]
        terms += problem.quadratic.items()
        vartypes = list(map(problem.vartype, labels))
    elif isinstance(problem, dimod.BinaryPolynomial):
        # Terms are sets, whose order changes from one process to the next.
        labels, terms = _in_order(problem.variables), list(problem.items())
        vartypes = [problem.vartype] * len(labels)
    else:
        is_constrained = isinstance(problem, dimod.ConstrainedQuadraticModel)
        raise TypeError(
            f"problem is a {type(problem).__name__}; expected dimod's BinaryQuadraticModel, "
            "QuadraticModel or BinaryPolynomial" + ", as from dimod.cqm_to_bqm" * is_constrained
        )
    number = {label: index for index, label in enumerate(labels)}
    linear, offset = np.zeros(len(labels)), 0.0
    by_order: defaultdict[int, dict[tuple[int, ...], float]] = defaultdict(dict)
    for variables, bias in terms:
        units = tuple(sorted(number[label] for label in variables))
        if len(units) > 1:
            by_order[len(units)][units] = bias
        elif units:
            linear[units] += bias
        else:
            offset += bias
    products = [(np.array(list(p)), np.array(list(p.values()))) for p in by_order.values()]
    return _model(labels, vartypes, linear, products, offset)


def to_bqm(model: em.Model, vartype: Any = None) -> Any:
    """A `dimod.BinaryQuadraticModel` with the energy of a pairwise model of spins and bits.

    Variables have the units' labels, or else are (group name, *index). They are spins if all the
    units are, unless `vartype` says otherwise. Units that the model's evidence fixes are left out.

    >>> s = em.Spin("s", 2, labels=["a", "b"])
    >>> float(to_bqm(em.Model(em.Product(s[0], s[1], weight=2.0))).quadratic["a", "b"])
    -2.0
    """
    vartype = vartype_for(model, vartype)
    labels, products = _expand(model, vartype)
    if (order := max(products)) > 2:
        clique = [labels[variable] for variable in products[order][0][0]]
        raise ValueError(
            f"the model multiplies {order} units, such as {clique}; a quadratic model has at most "
            "two. Use to_polynomial, then dimod.make_quadratic if you need one"
        )
    (pairs, biases), offset = products[2], products[0][1].sum()
    linear = np.bincount(products[1][0][:, 0], products[1][1], len(labels)).astype(float)
    return dimod.BinaryQuadraticModel.from_numpy_vectors(
        linear, (*pairs.T.copy(), biases), offset, vartype, variable_order=labels
    )


def to_polynomial(model: em.Model, vartype: Any = None) -> Any:
    """Like `to_bqm`, as a `dimod.BinaryPolynomial` of any order.

    >>> s = em.Spin("s", 3, labels="abc")
    >>> to_polynomial(em.Model(em.Product(s[0], s[1], s[2], weight=2.0)))["a", "b", "c"]
    -2.0
    """
    vartype = vartype_for(model, vartype)
    labels, products = _expand(model, vartype)
    terms: dict[tuple[Hashable, ...], float] = {(label,): 0.0 for label in labels}
    for cliques, biases in products.values():
        for clique, bias in zip(cliques.tolist(), biases.tolist(), strict=True):
            terms[tuple(labels[variable] for variable in clique)] = bias
    return dimod.BinaryPolynomial(terms, vartype)


def _in_order(labels: Any) -> list[Any]:
    try:
        return sorted(labels)
    except TypeError:
        return sorted(labels, key=repr)


def _model(
    labels: Sequence[Hashable],
    vartypes: Sequence[Any],
    linear: Array,
    products: Sequence[tuple[Array, Array]],
    offset: float,
) -> em.Model:
    if others := [index for index, vartype in enumerate(vartypes) if vartype not in KINDS]:
        raise ValueError(
            f"the variable {labels[others[0]]!r} is {vartypes[others[0]].name}; "
            "expected only SPIN and BINARY variables"
        )
    is_bit = np.array([vartype is dimod.BINARY for vartype in vartypes], bool)
    groups, place = {}, np.zeros(len(labels), np.intp)
    for vartype in dict.fromkeys(vartypes):
        members = np.flatnonzero(is_bit == (vartype is dimod.BINARY))
        place[members] = np.arange(len(members))
        groups[vartype is dimod.BINARY] = KINDS[vartype](
            _NAMES[vartype],
            len(members),
            bias=-linear[members].astype(float),
            labels=[labels[member] for member in members.tolist()],
        )
    terms = []
    for cliques, biases in products:
        if len(groups) > 1:
            cliques = np.take_along_axis(cliques, np.argsort(is_bit[cliques], axis=1), axis=1)
        n_bits = is_bit[cliques].sum(axis=1)
        for count in np.flatnonzero(np.bincount(n_bits)):
            columns = cliques[n_bits == count].T
            selections = [groups[is_bit[column[0]]][place[column]] for column in columns]
            terms.append(em.Product(*selections, weight=-biases[n_bits == count].astype(float)))
    return em.Model(*groups.values(), *terms, constant=float(offset))


def _expand(model: em.Model, vartype: Any) -> tuple[list[Hashable], dict[int, tuple[Array, Array]]]:
    """The free variables, and by order the products of their numbers in E, with their biases."""
    layout, lower = model.layout, lower_value(vartype)
    # Each unit's value is slope · variable + intercept; evidence leaves only the intercept.
    own = np.array([group.setting for group in layout.groups])[layout.group_of]
    slope, known = (1 - own) / (1 - lower), known_values(model)
    free = np.isnan(known)
    slope, intercept = slope * free, np.where(free, 1 - slope, known)
    number = np.append(np.cumsum(free) - 1, _ONE)

    parts = defaultdict(list)
    for units, biases in _products(model, own):
        for column in range(units.shape[1]):
            present = units[:, column] != _ONE
            without = np.flatnonzero(present & (intercept[units[:, column]] != 0))
            _check_count(len(units) + len(without))
            kept = np.where(present, slope[units[:, column]], 1)
            biases = np.append(biases * kept, biases[without] * intercept[units[without, column]])
            units = np.concatenate([units, units[without]])
            units[len(kept) :, column] = _ONE
            units, biases = units[biases != 0], biases[biases != 0]
        variables = _folded(number[units], vartype)
        orders = (variables != _ONE).sum(axis=1)
        for order in np.unique(orders).tolist():
            rows = orders == order
            parts[order].append((variables[rows, variables.shape[1] - order :], biases[rows]))
    merged = {order: _merged(order, parts[order]) for order in sorted({0, 1, 2, *parts})}
    labels = free_variables(model)
    return labels, {order: part for order, part in merged.items() if order < 3 or len(part[1])}


def _products(model: em.Model, lower: Array) -> Iterator[tuple[Array, Array]]:
    """E as products of the units' own values, whose lower ones are given."""
    polynomial, energies = model.polynomial, -model.coefficients
    if polynomial.functions:
        raise ValueError(
            "the model has function terms that are too wide to tabulate, or directed edges; "
            "dimod takes only polynomials"
        )
    yield np.zeros((1, 0), np.intp), energies[polynomial.spans[0]]
    yield np.arange(len(lower))[:, None], energies[polynomial.spans[1]]
    for order, units in polynomial.monomials.items():
        yield units.copy(), energies[polynomial.spans[order]]
    for units, strides, starts in polynomial.tables:
        _check_count(len(units) * 2 ** len(strides))
        states = np.array(list(itertools.product((0, 1), repeat=len(strides))))
        cells = energies[starts[:, None] + states @ strides]
        if np.isinf(cells).any():
            names = model.layout.name_units(units[np.isinf(cells).any(axis=1)][0])
            raise ValueError(
                f"the model forbids states of {names}, and dimod's biases are finite; "
                "give those states a large energy in place of inf"
            )
        # One axis at a time, a unit's two cells become an intercept and a slope.
        size = np.abs(cells).max(axis=1, keepdims=True)
        for axis, low in enumerate(lower[units].T):
            halves = cells.reshape(len(units), 2**axis, 2, 2 ** (len(strides) - axis - 1))
            slopes = (halves[:, :, 1] - halves[:, :, 0]) / (1 - low[:, None, None])
            cells = np.stack([halves[:, :, 1] - slopes, slopes], axis=2).reshape(cells.shape)
        cells[np.abs(cells) < _ROUNDING * size] = 0
        yield np.where(states, units[:, None], _ONE).reshape(-1, len(strides)), cells.ravel()


def _folded(variables: Array, vartype: Any) -> Array:
    """Sorted rows with no repeats: s² = 1 and x² = x."""
    variables = np.sort(variables, axis=1)
    for left, right in itertools.pairwise(variables.T):
        same = left == right
        left[same] = _ONE
        if vartype is dimod.SPIN:
            right[same] = _ONE
    return np.sort(variables, axis=1)


def _merged(order: int, parts: list[tuple[Array, Array]]) -> tuple[Array, Array]:
    """Each distinct product once, without those whose biases cancel."""
    cliques = np.concatenate([np.zeros((0, order), np.intp), *(part[0] for part in parts)])
    biases = np.concatenate([[], *(part[1] for part in parts)])
    if not len(biases):
        return cliques, biases
    ranks = np.lexsort(cliques.T[::-1]) if order else np.arange(len(biases))
    cliques, biases = cliques[ranks], biases[ranks]
    starts = np.flatnonzero(np.append(True, (cliques[1:] != cliques[:-1]).any(axis=1)))
    totals = np.add.reduceat(biases, starts)
    kept = np.abs(totals) > _ROUNDING * np.add.reduceat(np.abs(biases), starts)
    return cliques[starts[kept]], totals[kept]


def _check_count(n_products: int) -> None:
    if n_products > _MOST_PRODUCTS:
        raise ValueError(
            f"the polynomial would have over {_MOST_PRODUCTS:,} terms, since a table or a change "
            "of vartype turns k units into 2^k products; keep the units' own vartype"
        )
