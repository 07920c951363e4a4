"""Putting groups, terms and other models together: groups match by name, and parameters tie."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from energymodels.model.store import ParameterStore
from energymodels.terms import Term
from energymodels.units import Group

if TYPE_CHECKING:
    from energymodels.model.model import Model

__all__ = ["assemble", "check_alike"]


def assemble(
    parts: Sequence["Term | Group | Model"], models: Sequence[tuple["Model", ParameterStore]]
) -> tuple[dict[str, Group], tuple[Term, ...], ParameterStore]:
    """The groups, terms and parameters of the parts. `models` are those that are models."""
    # The first model is taken whole, so that adding a term does not revisit all the others.
    groups = dict(models[0][0].groups.items()) if models else {}
    store = models[0][1].copy() if models else ParameterStore()
    was_unset = set(store.unset)

    def first_of(part: Group | Term) -> Group | Term:
        """The part itself, unless it is a group and there already is one of that name."""
        if isinstance(part, Term):
            return part
        check_alike(groups.setdefault(part.name, part), part)
        return groups[part.name]

    # Models come first, since their values win.
    added: dict[Group | Term, Group | Term] = {}
    for model, source in models[1:]:
        pairs = {part: first_of(part) for part in model.parts}
        store.inherit(source, pairs.items())
        added |= pairs
    declared = [part for part in parts if isinstance(part, Group | Term)]
    for part in [*(group for each in declared for group in _groups_of(each)), *declared]:
        if part not in added and not (isinstance(part, Group) and groups.get(part.name) is part):
            added[part] = first_of(part)
            store.declare(part, added[part])

    groups = {group.name: groups[group.name] for part in parts for group in _groups_of(part)}
    terms: list[Term] = []
    for each in parts:
        terms += [each] if isinstance(each, Term) else getattr(each, "terms", ())
    has_new_values = not was_unset <= store.unset
    store.check([*groups.values(), *terms] if has_new_values else dict.fromkeys(added.values()))
    return groups, tuple(terms), store


def check_alike(known: Group, group: Group) -> None:
    if known is group:
        return
    if repr(known) != repr(group):
        raise ValueError(
            f"two different groups are named {group.name!r}: {known!r} and {group!r}; "
            "rename one, or declare them alike"
        )
    if group.labels not in (None, known.labels):
        raise ValueError(
            f"two groups named {group.name!r} have different labels; "
            "rename one, or declare them alike"
        )


def _groups_of(part: "Term | Group | Model") -> Iterable[Group]:
    if isinstance(part, Group):
        return (part,)
    return part.groups if isinstance(part, Term) else part.groups.values()
