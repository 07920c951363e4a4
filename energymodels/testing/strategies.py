"""Hypothesis strategies for models small enough to enumerate. They need `hypothesis`."""

import math
from collections.abc import Collection
from typing import Any

import numpy as np
from hypothesis import assume, note
from hypothesis import strategies as st

from energymodels.model.model import Model
from energymodels.model.propriety import NotNormalisableError
from energymodels.model.target import Target
from energymodels.numerics.checks import as_count, as_number, unknown_name
from energymodels.terms import Coupling, Product, Table
from energymodels.testing.case import Case
from energymodels.testing.writer import KINDS, TERMS, Declared, Options, Writer

__all__ = ["cases", "models"]

_KINDS = ("spin", "binary", "categorical", "gaussian")
_TERMS = ("product", "coupling", "table")
_BETAS = (1.0, 0.5, 2.0, 1.5, 0.25)
# A model must stay normalisable with its unbounded units this much wider, so that none is
# nearly singular.
_MARGIN = 1.2
_IMPORTS = {
    "inf": "from numpy import inf",
    "nan": "from numpy import nan",
    "sparse.": "from scipy import sparse",
    "em.": "import energymodels as em",
    "formulas.": "from energymodels.testing import formulas",
}


def cases(
    *,
    kinds: Collection[str] = _KINDS,
    terms: Collection[str] = _TERMS,
    max_units: int = 6,
    max_groups: int = 3,
    max_terms: int = 4,
    max_order: int = 4,
    max_weight: float = 1.0,
    repeats: bool = True,
    constraints: bool = True,
    max_given_rows: int = 3,
    temperatures: bool = True,
) -> st.SearchStrategy[Case]:
    """Models, each with values to clamp and a β. They shrink towards one spin with no terms.

    `kinds` may also have "count", "rectified" and "bounded". `terms` may also have "function",
    "sum" and "constraint", which come from `energymodels.testing.formulas`. If those could leave
    a continuous unit with no closed form, a case has at most two continuous units.

    Groups are one-dimensional, and named s, b, c, g, n, r or u by kind, then "s2" and so on.
    Parameters are per clique, shared, tied or fixed, and couplings are full, masked or sparse.
    `repeats` lets a unit stand twice in a clique, and `constraints` puts `inf` in tables. A
    `given` with several rows clamps each chain in its own way; `max_given_rows=0` clamps nothing.

    Every case is normalisable and possible, has a free unit, and has allowed states that
    single-unit moves connect.

    >>> from hypothesis import find
    >>> print(find(cases(), lambda case: True).code)
    import energymodels as em
    <BLANKLINE>
    s = em.Spin('s', 1)
    model = em.Model(s)
    given = {}
    beta = 1.0
    """
    options = Options(
        _choose("kinds", kinds, tuple(KINDS)),
        _choose("terms", terms, TERMS),
        as_count("max_units", max_units),
        as_count("max_groups", max_groups),
        as_count("max_terms", max_terms, 0),
        as_count("max_order", max_order, 2),
        as_number("max_weight", max_weight, positive=True),
        repeats,
        constraints,
        as_count("max_given_rows", max_given_rows, 0),
        temperatures,
    )
    return _cases(options)


def models(**options: Any) -> st.SearchStrategy[Model]:
    """The models of `cases`, with the same options. A failing test prints the model's code."""

    def noted(case: Case) -> Model:
        note(case.code)
        return case.model

    return cases(**options, max_given_rows=0, temperatures=False).map(noted)


def _choose(argument: str, chosen: Collection[str], known: tuple[str, ...]) -> list[str]:
    if isinstance(chosen, str) or not chosen:
        raise ValueError(f"{argument} is {chosen!r}; expected a list with some of {list(known)}")
    for name in chosen:
        if name not in known:
            raise unknown_name(argument, name, known)
    return [name for name in known if name in chosen]


@st.composite
def _cases(draw: st.DrawFn, options: Options) -> Case:
    writer = Writer(draw, options)
    writer.add_group()
    while len(writer.groups) < options.max_groups and writer.has_room() and writer.more():
        writer.add_group()
    parts = [group.name for group in writer.groups]
    for _ in range(options.max_terms):
        if writer.more():
            parts += writer.term()
    arguments = ", ".join(parts)
    if len(arguments) > 80:
        arguments = "\n" + "".join(f"    {part},\n" for part in parts)
    rows = writer.given_rows()
    given = {
        group.name: [row[group.name] for row in rows] if len(rows) > 1 else rows[0][group.name]
        for group in writer.groups
        if any(value is not math.nan for row in rows for value in row[group.name])
    }
    betas = _BETAS if any(group.is_unbounded for group in writer.groups) else (*_BETAS, 0.0)
    beta = writer.pick(betas) if options.temperatures else 1.0
    body = "\n".join([*writer.lines, f"model = em.Model({arguments})", f"{given = }", f"{beta = }"])
    imports = [line for sign, line in _IMPORTS.items() if sign in body]
    case = Case("\n".join([*imports, "", body]))
    assume(_is_well_posed(case.model, writer.groups, rows))
    return case


def _is_well_posed(model: Model, groups: list[Declared], rows: list[dict[str, Any]]) -> bool:
    scales = {name: value for name, value in model.parameters.items() if name.endswith(".scale")}
    # The functions are bounded, so the rest must keep the units in check.
    plain = [term for term in model.terms if isinstance(term, Coupling | Product | Table)]
    rest = Model(*model.groups.values(), *plain)
    try:
        Target.of(rest.with_parameters({name: _MARGIN * s for name, s in scales.items()}))
    except NotNormalisableError:
        return False
    for row in rows:
        safest = {
            g.name: [g.levels[g.safe] if x is math.nan else x for x in row[g.name]] for g in groups
        }
        if np.isinf(model.energy(safest)):
            return False
    return True
