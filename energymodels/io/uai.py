"""The UAI inference competition's files: networks of tables, and evidence."""

import decimal
import functools
import math
from collections import defaultdict
from typing import Any

import numpy as np

from energymodels.io.contents import PathLike
from energymodels.io.words import Words
from energymodels.model.model import Model, check_model
from energymodels.numerics.arrays import Array, Shape, offsets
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


def read_uai(path: PathLike) -> Model:
    """Read a MARKOV or BAYES network, as p(x) ∝ the product of its tables.

    The variables with k states form the group `f"x{k}"`, which is binary for k = 2 and otherwise
    categorical. Each unit's label is its variable's number. Tables of one shape share a term.
    """
    words = Words(path)
    if words.take("the kind of network").upper() not in KINDS:
        raise words.unexpected("the kind of network", " or ".join(KINDS))
    sizes = _read_sizes(words)
    n_tables = words.integer("the number of tables", 0, MAX_UNITS)
    scopes = [_read_scope(words, number, sizes) for number in range(n_tables)]
    shapes = [tuple(map(sizes.__getitem__, scope)) for scope in scopes]
    energies, starts = _read_tables(words, shapes)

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
    # Tables with no zero are kept apart from the others, since they can be sampled faster.
    forbids = np.logical_or.reduceat(np.isinf(energies), starts).tolist()
    alike: defaultdict[tuple[Shape, bool], list[int]] = defaultdict(list)
    for number, key in enumerate(zip(shapes, forbids, strict=True)):
        alike[key].append(number)
    constant, terms = float(energies[starts[alike.pop(((), False), [])]].sum()), []
    for (shape, _), numbers in alike.items():
        variables = place[np.array([scopes[number] for number in numbers])]
        selections = (groups[size][variables[:, axis]] for axis, size in enumerate(shape))
        tables = energies[starts[numbers, None] + np.arange(math.prod(shape))]
        terms.append(Table(*selections, energy=tables.reshape(-1, *shape)))
    return Model(*groups.values(), *terms, constant=constant)


def read_evidence(path: PathLike, model: Model) -> dict[str, Array]:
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


def _read_tables(words: Words, shapes: list[Shape]) -> tuple[Array, Array]:
    """The energy that each further word stands for, and where each table's first one is."""
    first, entries = words.position, words.rest_as_numbers()
    counts = np.array([math.prod(shape) for shape in shapes], np.int64)
    *_, total = bounds = offsets(counts + 1)
    heads = bounds[:-1][bounds[:-1] < len(entries)]
    for number in np.flatnonzero(entries[heads] != counts[: len(heads)])[:1]:
        what = f"the length of table {number}, which has the shape {shapes[number]},"
        raise words.unexpected(what, f"{counts[number]:,}", first + heads[number])
    if len(entries) < total:
        number = bounds.searchsorted(len(entries), "right") - 1
        found = f"{max(len(entries) - bounds[number] - 1, 0):,} of {counts[number]:,} values"
        raise words.error(f"the file ends in table {number}, after {found}", len(words.words))
    words.position += total
    words.finish("the last table")

    is_plain = (entries > 1e-300) & (entries < np.inf)
    energies = -np.log(np.where(is_plain, entries, 1))
    others = np.flatnonzero(~is_plain)
    energies[others] = [_energy_of(words.words[first + index]) for index in others.tolist()]
    for index in np.flatnonzero(np.isnan(energies))[:1]:
        what = f"a value in table {heads.searchsorted(index) - 1}"
        expected = "a weight such as 0.25 or 1e-3, which is finite and at least 0, and not its log"
        raise words.unexpected(what, expected, first + index)
    for number in np.flatnonzero(np.isinf(energies[heads + 1])):
        if not shapes[number]:
            what = f"table {number}, a constant factor,"
            raise words.unexpected(what, "a number above 0", first + heads[number] + 1)
    return energies, heads + 1


@functools.lru_cache(maxsize=64)
def _energy_of(word: str) -> float:
    entry = DECIMALS.create_decimal(word)
    return -float(DECIMALS.ln(entry)) if entry.is_finite() and entry >= 0 else math.nan


def _counts_cases(words: Words) -> bool:
    """Whether evidence is in the older form. One case is an odd number of words."""
    lengths = [length for length in words.line_lengths if length]
    if len(words.words) > 2 and len(words.words) % 2 == 0 and words.words[0] == "1":
        return True
    one_a_line = len(lengths) > 1 and lengths[0] == 1 and all(length % 2 for length in lengths)
    return one_a_line and words.words[0] == str(len(lengths) - 1)
