"""Writing networks and evidence in the UAI inference competition's format."""

import decimal
import graphlib
import itertools
from collections.abc import Iterable
from typing import Any

import numpy as np

from energymodels.exact.factors import state_numbers
from energymodels.exact.stacks import stack_factors
from energymodels.io.contents import PathLike, writing
from energymodels.io.uai import DECIMALS, KINDS, units_in_file_order
from energymodels.model.model import Model
from energymodels.model.target import read_features
from energymodels.numerics.arrays import Array
from energymodels.numerics.checks import unknown_name
from energymodels.terms import Table

__all__ = ["write_evidence", "write_uai"]

# Entries are plain decimals, since not every reader takes exponents. This one has 43,430 digits.
_LARGEST_ENERGY = 1e5
# Tables are often typed with a few digits.
_ROUNDING = 1e-3

# The units of each table, and its log-weights.
_Tables = list[tuple[list[int], Array]]


def write_uai(model: Model, path: PathLike, *, kind: str = "MARKOV") -> None:
    """Write a model of finite units as tables of exp(−E), which keep its log Z.

    For `kind="BAYES"`, the model must consist of `Table`s only: one for each unit, with that unit
    last and the weights of its states summing to 1.
    """
    units = units_in_file_order(model)
    if kind not in KINDS:
        raise unknown_name("kind", kind, KINDS)
    if model.encoded_evidence:
        raise ValueError(
            "a UAI network holds no evidence; write model.given(None), and give model.evidence to "
            "write_evidence"
        )
    model, variable = model.joint(), np.argsort(units)
    if kind == "BAYES":
        tables = sorted(_conditionals(model), key=lambda table: variable[table[0][-1]])
    else:
        tables = _factors(model)
    lines = [kind, str(len(units)), _line(model.layout.n_states[units]), str(len(tables))]
    numbers = variable.tolist()
    lines += (_line([len(scope), *map(numbers.__getitem__, scope)]) for scope, _ in tables)
    weights = iter(_weights(np.concatenate([[], *(table.ravel() for _, table in tables)])))
    lines += (f"\n{t.size}\n{' '.join(itertools.islice(weights, t.size))}" for _, t in tables)
    _write(path, lines)


def write_evidence(given: Any, path: PathLike, model: Model) -> None:
    """Write a `given=` mapping. Several rows take the older form, which counts its cases."""
    units, layout = units_in_file_order(model), model.layout
    known, _ = read_features("given", given, model)
    if not len(known):
        raise ValueError("given has no rows; expected at least one")
    lines = [str(len(known))] if len(known) > 1 else []
    by_unit = (layout.unknown_units(known)[:, units], state_numbers(layout, known)[:, units])
    for unknown, states in zip(*by_unit, strict=True):
        pairs = np.stack([np.arange(len(units)), states], axis=1)[~unknown]
        lines.append(_line([len(pairs), *pairs.ravel()]))
    _write(path, lines)


def _factors(model: Model) -> _Tables:
    polynomial, coefficients = model.polynomial, model.coefficients
    stacks = stack_factors(polynomial, coefficients, "write_uai")
    layout, constant, tables = model.layout, coefficients[polynomial.spans[0]], _Tables()
    if not layout.n_units:
        return [([], constant)]
    for group, fields in layout.by_group(coefficients[polynomial.spans[1]]):
        own = fields.reshape(-1, group.width) @ group.statistics(np.asarray(group.levels)).T
        units = np.r_[layout.units[group.name]][:, None].tolist()
        # Spread out, a large constant leaves every entry within the range that other readers have.
        tables += zip(units, own + constant / layout.n_units, strict=True)
    for stack in stacks:
        tables += zip(stack.units.tolist(), stack.log_weights, strict=True)
    return tables


def _conditionals(model: Model) -> _Tables:
    layout, advice = model.layout, "; write it with kind='MARKOV'"
    biases = (model.parameters[model.parameter_names(g)["bias"]] for g in model.groups.values())
    if model.constant or any(map(np.any, biases)) or {type(t) for t in model.terms} - {Table}:
        raise ValueError(f"a BAYES network has only Table terms, with no bias or constant{advice}")
    tables: _Tables = []
    for term in model.terms:
        kept = np.ones(term.shape, bool) if term.kept is None else term.kept
        firsts = (layout.units[group.name].start for group in term.groups)
        members = np.broadcast_arrays(*map(np.add, term.members, firsts))
        energy = model.parameters[model.parameter_names(term)["energy"]]
        energy = np.broadcast_to(energy, term.param_shape("energy"))
        tables += zip(np.stack(members, axis=-1)[kept].tolist(), -energy[kept], strict=True)
    counts = np.bincount([scope[-1] for scope, _ in tables], minlength=layout.n_units)
    if (counts != 1).any():
        names = layout.name_units(np.flatnonzero(counts != 1))
        raise ValueError(f"in a BAYES network each unit ends one table, unlike {names}{advice}")
    for scope, log_weights in tables:
        if (np.abs(np.logaddexp.reduce(log_weights, axis=-1)) > _ROUNDING).any():
            name = layout.name_units(scope[-1:])
            raise ValueError(f"the table of {name} does not sum to 1 over its states{advice}")
    try:
        graphlib.TopologicalSorter({scope[-1]: scope[:-1] for scope, _ in tables}).prepare()
    except graphlib.CycleError as error:
        names = layout.name_units(error.args[1][1:])
        raise ValueError(f"a BAYES network has no cycle, and {names} form one{advice}") from None
    return tables


def _weights(log_weights: Array) -> list[str]:
    # Within this range the quick format has no exponent.
    is_plain = (log_weights > -9) & (log_weights < 34)
    weights = np.exp(np.where(is_plain, log_weights, -np.inf)).tolist()
    texts = ("%.15g " * len(weights) % tuple(weights)).split()
    for index in np.flatnonzero(~is_plain & (log_weights > -np.inf)).tolist():
        texts[index] = _weight(float(log_weights[index]))
    return texts


def _weight(log_weight: float) -> str:
    if abs(log_weight) > _LARGEST_ENERGY:
        raise ValueError(
            f"the model has an energy of {-log_weight:g}, and a UAI file holds those within "
            f"±{_LARGEST_ENERGY:g}; scale the model down, or forbid the state with inf"
        )
    return f"{DECIMALS.exp(decimal.Decimal(log_weight)):f}"


def _line(words: Iterable[Any]) -> str:
    return " ".join(map(str, words))


def _write(path: PathLike, lines: list[str]) -> None:
    with writing(path) as file:
        file.write("\n".join([*lines, ""]).encode())
