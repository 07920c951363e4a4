"""Models whose edges point from parents to children."""

import copy
import functools
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from energymodels.model.conditional import Conditional, conditionals
from energymodels.model.family import Family
from energymodels.model.layout import Layout
from energymodels.model.model import Model
from energymodels.model.normalisers import NoJointError, normalisers
from energymodels.model.order import Direction, read_direction
from energymodels.model.polynomial import Polynomial
from energymodels.model.recognition import derive_recognition, recognised_groups
from energymodels.numerics.arrays import Array
from energymodels.numerics.checks import listing, unknown_name
from energymodels.parameters import Fixed, Param
from energymodels.terms import Calls, Coupling, Product, Term
from energymodels.units import Group, Selection

__all__ = ["Directed"]


class Directed(Model):
    """p(x) = p(top) · Πᵢ p(xᵢ | parents of i), as `Model.directed` makes it.

    Each conditional is the undirected model's, with only the cliques whose last unit is i. The
    energy is the undirected one plus each child's log-normaliser, and `polynomial` is of that.
    """

    def __init__(self, model: Model, direction: Direction) -> None:
        model = _with_whole_cliques(model, direction)
        self._direction, self._evidence = direction, model._evidence
        # The hidden groups that the recognition model draws, in its order.
        self.recognised = recognised_groups(model, direction)
        recognition = derive_recognition(model, self.recognised) if self.recognised else None
        if recognition and (taken := model.parameters.keys() & recognition.parameters.keys()):
            raise ValueError(
                f"the names {listing(taken)} belong to the recognition model; rename them"
            )
        self._hold(model.given(None), recognition)

    def __add__(self, other: Term | Group | Model) -> Model:
        return self._rebuilt(self.undirected() + other)

    def __radd__(self, other: Term | Group | Model) -> Model:
        return self._rebuilt(Model(other, self.undirected()))

    def __repr__(self) -> str:
        top = f", keep_top={list(self.top)}" if self.top else ""
        return f"{self._base!r}.directed({list(self.order)}{top})"

    @property
    def order(self) -> tuple[str, ...]:
        """All the groups' names, parents first."""
        return self._direction.order

    @property
    def top(self) -> tuple[str, ...]:
        """The groups that stay undirected."""
        return self._direction.top

    @property
    def conditionals(self) -> dict[str, Conditional]:
        """Those of the groups below the top, parents first, in `undirected().coefficients`."""
        found = self._base.polynomial.derived(conditionals, self.order)
        return {name: found[name] for name in self.order[len(self.inputs) + len(self.top) :]}

    @property
    def recognition(self) -> Model | None:
        """q's groups and terms, whose edges point upwards; None if q has nothing to draw."""
        return self._recognition

    @property
    def stand_ins(self) -> Array:
        """The features that q reads in place of missing values: its own means of visible units."""
        means = np.zeros(self.layout.n_features)
        if inverse := self._recognition:
            for group, own in inverse.layout.by_group(inverse.coefficients):
                if group.params and not group.hidden:
                    means[inverse.layout.features[group.name]] = group.mean(own).ravel()
        return means

    @property
    def has_recognition(self) -> bool:
        """Whether `fit`, or the user, has given the recognition model values."""
        return bool(
            self._recognition and self._recognition.unset != self._recognition.parameters.keys()
        )

    @property
    def has_joint(self) -> bool:
        """Whether `joint`, and so every query that needs it, can be had."""
        try:
            self.joint()
        except NoJointError:
            return False
        return True

    @property
    def arrows(self) -> frozenset[tuple[str, str]]:
        names, layout = list(self.groups), self.layout
        return frozenset(
            (names[parent], child)
            for child, conditional in self.conditionals.items()
            for parent in np.unique(layout.group_of[layout.unit_of[conditional.edges()[1]]])
        )

    @functools.cached_property
    def fixed(self) -> frozenset[str]:
        return frozenset().union(*(half.fixed for half in self._halves))

    @functools.cached_property
    def unset(self) -> frozenset[str]:
        return frozenset().union(*(half.unset for half in self._halves))

    @property
    def classification(self) -> Family:
        flow = " → ".join(self.conditionals)
        if self.top:
            return Family(
                "dbn", f"an undirected top of {listing(self.top)}, then {flow or 'nothing'}"
            )
        return Family("helmholtz", f"directed, in the order {flow}")

    @property
    def polynomial(self) -> Polynomial:
        return self._joint.polynomial

    @property
    def layout(self) -> Layout:
        return self._base.layout

    @property
    def coefficients(self) -> Array:
        return self._joint.coefficients

    def undirected(self) -> Model:
        return self._with_evidence(self._base)

    def joint(self) -> Model:
        return self._with_evidence(self._joint)

    def top_model(self) -> Model:
        """The inputs and the top, with the terms among them. Its Z is the whole model's."""
        return self._top

    def with_parameter_vector(self, theta: Array) -> Model:
        sizes = [sum(value.size for value in half.parameters.values()) for half in self._halves]
        if np.shape(theta) != (sum(sizes),):
            raise ValueError(f"theta has shape {np.shape(theta)}; expected {(sum(sizes),)}")
        parts = np.split(theta, sizes[:1])
        return self.with_halves(*map(Model.with_parameter_vector, self._halves, parts))

    def with_parameters(self, values: Mapping[str, ArrayLike | Param]) -> "Directed":
        if not isinstance(values, Mapping):
            raise TypeError(f"values is a {type(values).__name__}; expected names mapped to arrays")
        for name in values:
            if name not in self._values:
                raise unknown_name("with_parameters", name, self._values)
        shares = ({n: v for n, v in values.items() if n in h.parameters} for h in self._halves)
        return self.with_halves(*map(Model.with_parameters, self._halves, shares))

    def with_halves(self, undirected: Model, recognition: Model | None = None) -> "Directed":
        """The model with the values of these two, which have the structure of its own."""
        model = copy.copy(self)
        model._hold(undirected.given(None), recognition)
        return model

    def without(
        self, a: Group | Selection | str, b: Group | Selection | str | None = None
    ) -> Model:
        return self._rebuilt(self.undirected().without(a, b))

    def graph(self) -> Any:
        from energymodels.model.arrows import to_digraph

        return to_digraph(self)

    @functools.cached_property
    def _joint(self) -> Model:
        base = self._base
        parts = (normalisers(each, base) for each in self.conditionals.values())
        return Model(base, *(part for group in parts for part in group))

    @functools.cached_property
    def _top(self) -> Model:
        return self._base.only([*self.inputs, *self.top])

    @functools.cached_property
    def _values(self) -> dict[str, Array]:
        return {name: value for half in self._halves for name, value in half.parameters.items()}

    @property
    def _halves(self) -> list[Model]:
        return [self._base] if self._recognition is None else [self._base, self._recognition]

    def _hold(self, base: Model, recognition: Model | None) -> None:
        self._forget("_joint", "_top")
        self._base, self._recognition = base, recognition
        self._groups, self._terms = base._groups, base._terms
        self._store, self._constant = base._store, base._constant

    def _energies(self, values: Mapping[str, Array], n_rows: int) -> Array:
        energy, features = (
            super()._energies(values, n_rows),
            self.layout.to_features(values, n_rows),
        )
        for conditional in self.conditionals.values():
            energy += conditional.log_normaliser(features, self._base.coefficients).sum(axis=1)
        return energy

    def _with_evidence(self, model: Model) -> Model:
        model = copy.copy(model)
        model._evidence = self._evidence
        return model

    def _rebuilt(self, model: Model) -> Model:
        """An edited graph in the same order, with new hidden groups first and others last."""
        new = [name for name in read_direction(model, None, False).order if name not in self.order]
        first = [name for name in new if model.groups[name].hidden]
        old = [name for name in self.order if name in model.groups]
        order = [*first, *old, *(name for name in new if name not in first)]
        rebuilt = model.directed(order, keep_top=[name for name in self.top if name in old])
        kept = {
            name: Fixed(value) if name in self.fixed else value
            for name, value in (self._recognition.parameters if self._recognition else {}).items()
            if name in rebuilt.unset - self.unset and rebuilt.parameters[name].shape == value.shape
        }
        return rebuilt.with_parameters(kept)


def _with_whole_cliques(model: Model, direction: Direction) -> Model:
    """The model with each clique below the top in one piece, all of which goes to its child."""
    above, terms = {*model.inputs, *direction.top}, list(model.terms)
    for index, term in enumerate(terms):
        if type(term) in (Coupling, Product) or above.issuperset(g.name for g in term.groups):
            continue
        params = {role: model.parameters[key] for role, key in model.parameter_names(term).items()}
        if any(isinstance(part, Calls) for part in term.expand(params)):
            raise ValueError(
                f"{term!r} is too large to tabulate, or continuous, so its children's normalisers "
                "have no closed form; name its groups in keep_top, or leave it out"
            )
        terms[index] = copy.copy(term)
        terms[index].keeps_tables = True
    return model if tuple(terms) == model.terms else model._keeping(dict(model.groups), terms)
