"""The recognition model q(hidden | visible) of a directed model: its edges, turned around."""

import copy
import itertools
from collections.abc import Iterator, Mapping

from energymodels.model.model import Model
from energymodels.model.order import Direction, group_graph
from energymodels.parameters import Param
from energymodels.terms import Coupling, Product, Term
from energymodels.units import Group, Selection

__all__ = ["PREFIX", "derive_recognition", "recognised_groups"]

PREFIX = "recognition."
_MOST_EXTRA_WEIGHTS = 2**22


def recognised_groups(model: Model, direction: Direction) -> tuple[str, ...]:
    """The hidden groups that q draws, lowest first. The others, in the top, are summed out."""
    graph, summed = group_graph(model), set[str]()
    read = ([group.name for group in term.groups] for term in model.terms)
    lateral = {name for names in read for name in names if names.count(name) > 1}
    above = {*direction.top, *model.inputs}
    for name in direction.top:
        neighbours = graph[name].keys()
        if model.groups[name].hidden and name not in lateral and neighbours <= above - summed:
            summed.add(name)
    hidden = (name for name in reversed(direction.order) if model.groups[name].hidden)
    return tuple(name for name in hidden if name not in summed)


def derive_recognition(model: Model, recognised: tuple[str, ...]) -> Model:
    """A model over the same groups, whose parameters are all unset.

    Each recognised group reads its neighbours below and the inputs, and its units are independent
    given those. A visible group's own parameters give the means that stand in for missing values.
    """
    groups = {}
    for name, group in model.groups.items():
        groups[name] = twin = copy.copy(group)
        twin.params = {role: Param(name=f"{PREFIX}{name}.{role}") for role in group.params}
    known = {name for name, group in groups.items() if not group.hidden}
    readable = known.union(recognised)

    def is_edge(first: str, second: str) -> bool:
        return first != second and {first, second} <= readable and not {first, second} <= known

    terms, joined = [], set()
    for term in model.terms:
        names = [group.name for group in term.groups]
        if type(term) in (Coupling, Product) and len(names) == 2 and is_edge(*names):
            terms.append(_mirrored(term, groups))
            joined.add(frozenset(names))
    for pair in group_graph(model).edges:
        if is_edge(*pair) and frozenset(pair) not in joined:
            rows, columns = (model.layout.units[name] for name in pair)
            mask = model.polynomial.adjacency[rows, columns]
            terms.append(Coupling(groups[pair[0]], groups[pair[1]], mask=mask))
            joined.add(frozenset(pair))
    # An input that shifts a child also changes what that child says about its parents.
    for pair in itertools.product(model.inputs, recognised):
        first, second = (groups[name] for name in pair)
        if frozenset(pair) not in joined and first.size * second.size <= _MOST_EXTRA_WEIGHTS:
            terms.append(Coupling(first, second))
    for term, name in zip(terms, _weight_names(terms), strict=True):
        term.params = {"weight": Param(name=name)}
    return Model(*groups.values(), *terms)


def _mirrored(term: Term, groups: Mapping[str, Group]) -> Term:
    selections = [Selection(groups[part.group.name], part.units) for part in term.selections]
    return term.restore(selections, {"weight": Param()}, term.arrays())


def _weight_names(terms: list[Term]) -> Iterator[str]:
    names = ["-".join(group.name for group in term.groups) for term in terms]
    for index, name in enumerate(names):
        count = names[: index + 1].count(name)
        yield f"{PREFIX}{name}.weight" + f".{count}" * (count > 1)
