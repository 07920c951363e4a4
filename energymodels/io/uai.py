"""The UAI inference competition's files: networks of tables, and evidence."""

import decimal
import math
import os
from collections import defaultdict
from typing import Any

import numpy as np

from energymodels.io.words import Words
from energymodels.model.model import Model, check_model
from energymodels.numerics.arrays import Array
from energymodels.parameters import Fixed
from energymodels.terms import Table
from energymodels.terms.table import MAX_CELLS
from energymodels.units import Binary, Categorical, Group
from energymodels.units.group import MAX_UNITS

__all__ = ["DECIMALS", "KINDS", "read_evidence", "read_uai", "units_in_file_order"]

KINDS = ("MARKOV", "BAYES")
_MOST_IN_SCOPE = 32
_MOST_EVIDENCE_VALUES = 2**27
# Entries beyond the range of float64 still have an energy within it.
DECIMALS = decimal.Context(prec=17, Emin=decimal.MIN_EMIN, Emax=decimal.MAX_EMAX, traps=[])


def read_uai(path: str | os.PathLike[str]) -> Model:
    """Read a MARKOV or BAYES network, as p(x) ∝ the product of its tables.

    The variables with k states form the group `f"x{k}"`, which is binary for k = 2 and otherwise
    categorical. Each unit's label is its variable's number. Tables of one shape share a term.
    """
    words = Words(path)
    if words.take("the kind of network")[0].upper() not in KINDS:
        raise words.unexpected("the kind of network", " or ".join(KINDS))
    sizes = _read_sizes(words)
    n_tables = words.integer("the number of tables", 0, MAX_UNITS)
    scopes = [_read_scope(words, number, sizes) for number in range(n_tables)]
    # Tables with no zero are kept apart from the others, since they can be sampled faster.
    alike: defaultdict[tuple[tuple[int, ...], bool], list[Any]] = defaultdict(list)
    for number, scope in enumerate(scopes):
        shape = tuple(sizes[variable] for variable in scope)
        energy = _read_energies(words, number, shape)
        forbids = bool(np.isinf(energy).any())
        if forbids and not scope:
            raise words.unexpected(f"table {number}, a constant factor,", "a number above 0")
        alike[shape, forbids].append((scope, energy))
    words.finish("the last table")

    groups: dict[int, Group] = {}
    n_states, place = np.array(sizes), np.empty(len(sizes), np.intp)
    for size in sorted(set(sizes)):
        labels = np.flatnonzero(n_states == size)
        place[labels] = np.arange(len(labels))
        options: dict[str, Any] = {"bias": Fixed(0.0), "labels": labels.tolist()}
        if size == 2:
            groups[size] = Binary("x2", len(labels), **options)
        else:
            groups[size] = Categorical(f"x{size}", len(labels), states=size, **options)
    constant = sum(energy.item() for _, energy in alike.pop(((), False), []))
    terms = []
    for (shape, _), tables in alike.items():
        variables, energies = map(np.array, zip(*tables, strict=True))
        selections = (groups[size][place[variables[:, axis]]] for axis, size in enumerate(shape))
        terms.append(Table(*selections, energy=energies))
    return Model(*groups.values(), *terms, constant=constant)


def read_evidence(path: str | os.PathLike[str], model: Model) -> dict[str, Array]:
    """Read the observed variables of a model, as a mapping for `given=`.

    The file holds a count and then pairs of variable and state. In the older form, a line with
    the number of cases comes first; several cases give the values a leading axis.
    """
    units, layout, words = units_in_file_order(model), model.layout, Words(path)
    if not words.n_left:
        raise words.error("the file is empty; write 0 if no variable is observed")
    n_cases = 1
    if _counts_cases(words):
        most = max(_MOST_EVIDENCE_VALUES // max(layout.n_features, 1), 1)
        n_cases = words.integer("the number of cases", 1, most)
    states = np.full((n_cases, layout.n_units), -1, np.int32)
    for case in states:
        for _ in range(words.integer("the number of observed variables", 0, MAX_UNITS)):
            variable = words.integer("an observed variable", 0, len(units) - 1)
            unit = units[variable]
            state = words.integer(f"the state of variable {variable}", 0, layout.n_states[unit] - 1)
            if case[unit] not in (-1, state):
                raise words.error(f"variable {variable} has two states, {case[unit]} and {state}")
            case[unit] = state
    words.finish("the last observed variable")
    given = {}
    for name, group in model.groups.items():
        mine = states[:, layout.units[name]].reshape((n_cases,) * (n_cases > 1) + group.shape)
        if (mine >= 0).any():
            assert group.levels is not None
            values = group.decode(group.levels[mine])
            missing: Any = None if group.has_state_labels else np.nan
            given[name] = np.where(mine >= 0, values, missing)
    return given


def units_in_file_order(model: Model) -> Array:
    """The unit that each variable of a UAI file stands for.

    Units whose labels number them all from 0 follow those; otherwise they go group by group.
    """
    check_model(model)
    for group in model.groups.values():
        if not group.n_states:
            raise ValueError(f"UAI files hold finite units, and {group.name!r} is continuous")
    labels: list[Any] = [label for group in model.groups.values() for label in group.labels or ()]
    if set(labels) == set(range(model.layout.n_units)):
        return np.argsort(labels)
    return np.arange(model.layout.n_units)


def _read_sizes(words: Words) -> list[int]:
    sizes, total = [], 0
    for variable in range(words.integer("the number of variables", 0, MAX_UNITS)):
        sizes.append(words.integer(f"the number of states of variable {variable}", 1, MAX_CELLS))
        if (total := total + sizes[-1]) > MAX_UNITS:
            raise words.error(f"the variables exceed the limit of {MAX_UNITS:,} states in all")
    return sizes


def _read_scope(words: Words, number: int, sizes: list[int]) -> list[int]:
    length = words.integer(f"the number of variables in scope {number}", 0, _MOST_IN_SCOPE)
    what = f"a variable in scope {number}"
    scope = [words.integer(what, 0, len(sizes) - 1) for _ in range(length)]
    if (n_cells := math.prod(sizes[variable] for variable in scope)) > MAX_CELLS:
        raise words.error(f"table {number} has {n_cells:,} entries; the limit is {MAX_CELLS:,}")
    return scope


def _read_energies(words: Words, number: int, shape: tuple[int, ...]) -> Array:
    count = math.prod(shape)
    words.integer(f"the length of table {number}, which has the shape {shape},", count, count)
    entries = words.numbers(f"table {number}", count)
    plain = (entries > 1e-300) & (entries < np.inf)
    energy: Array = -np.log(np.where(plain, entries, 1))
    for index in np.flatnonzero(~plain).tolist():
        position = words.position - count + index
        entry = DECIMALS.create_decimal(words.words[position])
        if not (entry.is_finite() and entry >= 0):
            expected = "a finite number of at least 0, since tables hold weights and not their logs"
            raise words.unexpected(f"a value in table {number}", expected, position)
        energy[index] = -float(DECIMALS.ln(entry))
    return energy.reshape(shape)


def _counts_cases(words: Words) -> bool:
    """Whether evidence is in the older form. One case is an odd number of words."""
    lengths = [length for length in words.line_lengths if length]
    if len(words.words) > 2 and len(words.words) % 2 == 0 and words.words[0] == "1":
        return True
    one_a_line = len(lengths) > 1 and lengths[0] == 1 and all(length % 2 for length in lengths)
    return one_a_line and words.words[0] == str(len(lengths) - 1)
