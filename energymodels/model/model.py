"""The model: groups of units, energy terms and the values of their parameters."""

import copy
import functools
import math
import numbers
from collections.abc import Iterable, Mapping
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from energymodels.model.assembly import assemble, check_alike
from energymodels.model.evidence import Evidence, as_shown, contradicts, merged
from energymodels.model.family import Family, classify
from energymodels.model.layout import Layout
from energymodels.model.polynomial import Polynomial
from energymodels.model.states import read_state
from energymodels.model.store import ParameterStore
from energymodels.numerics.arrays import Array, offsets, slices
from energymodels.numerics.checks import listing, unknown_name
from energymodels.parameters import Param
from energymodels.terms import Term
from energymodels.units.group import MAX_UNITS, Group, Selection, as_selection
from energymodels.units.input import Input

if TYPE_CHECKING:
    import networkx

    from energymodels.model.directed import Directed

__all__ = ["Model", "check_model", "check_size"]

# `energy` works through this many values at a time.
_CHUNK = 2**22


class Model:
    """The distribution p(x) ∝ exp(−β·E(x)), where E = constant + the units' own energies + terms.

    Pass terms, models to merge, and any group that no term mentions. A model never changes: `+`,
    `without` and `with_parameters` return new ones. Groups match by name, and where a model and a
    term both give a parameter, the model's value wins.

    >>> from energymodels import Binary, Coupling
    >>> v, h = Binary("v", 6), Binary("h", 3, hidden=True)
    >>> full = Model(Coupling(v, v), Coupling(v, h), Coupling(h, h))
    >>> full.family, full.without(v, v).without(h, h).family
    ('boltzmann', 'rbm')
    """

    def __init__(self, *parts: "Term | Group | Model", constant: float = 0.0) -> None:
        if not (isinstance(constant, numbers.Real) and math.isfinite(constant)):
            raise ValueError(f"constant is {constant!r}; expected a finite number")
        for part in parts:
            _check_part(part)
        models = [part for part in parts if isinstance(part, Model)]
        groups, terms, store = assemble(parts, [(model, model._store) for model in models])
        self._groups: dict[str, Group] = groups
        self._terms: tuple[Term, ...] = terms
        self._store: ParameterStore = store
        self._constant: float = float(constant) + sum(model.constant for model in models)
        self._evidence: Evidence = {}
        for model in models:
            self._evidence = merged("the sum", self._evidence, model._evidence, self._groups)
        # Holds the polynomial, once built, for all the models that differ only in their values.
        self._structure: list[Polynomial] = []
        check_size(sum(group.size * group.width for group in self._groups.values()))

    def __add__(self, other: "Term | Group | Model") -> "Model":
        return Model(self, other)

    def __radd__(self, other: Term | Group) -> "Model":
        return Model(other, self)

    def _repr_html_(self) -> str:
        from energymodels.plot.notebook import as_html

        return as_html(self)

    def __repr__(self) -> str:
        parts = (listing(parts, most=12) for parts in (self._groups.values(), self._terms) if parts)
        return f"Model({', '.join(parts)})"

    @property
    def groups(self) -> Mapping[str, Group]:
        """The groups of units by name, in the order that data's columns follow."""
        return MappingProxyType(self._groups)

    @property
    def inputs(self) -> Mapping[str, Group]:
        """The groups that the model is conditional on."""
        return MappingProxyType(self._inputs)

    @property
    def evidence(self) -> Mapping[str, Array]:
        """The values that `given` has set, by group. NaN marks a unit that is not observed."""
        return {name: as_shown(self._groups[name], x) for name, x in self._evidence.items()}

    @property
    def encoded_evidence(self) -> Evidence:
        """`evidence` as flat arrays of numbers, in which a state's position stands for it."""
        return MappingProxyType(self._evidence)

    @property
    def terms(self) -> tuple[Term, ...]:
        return self._terms

    @property
    def parts(self) -> list[Group | Term]:
        """Everything that has parameters: the groups, then the terms."""
        return [*self._groups.values(), *self._terms]

    @property
    def constant(self) -> float:
        return self._constant

    @property
    def parameters(self) -> Mapping[str, Array]:
        """The current values by name, read-only: those of the groups, then of the terms."""
        return MappingProxyType(self._values)

    @functools.cached_property
    def entries(self) -> Mapping[str, slice]:
        """Where each parameter lies in `parameter_vector`."""
        bounds = offsets([value.size for value in self._values.values()]).tolist()
        return dict(zip(self._values, map(slice, bounds, bounds[1:]), strict=True))

    @functools.cached_property
    def fixed(self) -> frozenset[str]:
        """The names of the parameters that are never learned."""
        return frozenset(self._store.fixed)

    @functools.cached_property
    def unset(self) -> frozenset[str]:
        """The names of the parameters that were never given a value."""
        return frozenset(self._store.unset)

    @property
    def family(self) -> str:
        """`hopfield`, `markov`, `rbm`, `dbm`, `boltzmann`, `helmholtz` or `dbn`, from the graph."""
        return self.classification.name

    @property
    def classification(self) -> Family:
        """The family, with the reason for it."""
        return self.polynomial.derived(classify)

    @property
    def arrows(self) -> frozenset[tuple[str, str]]:
        """The names of each parent group and its child group. An undirected model has none."""
        return frozenset()

    @property
    def polynomial(self) -> Polynomial:
        if not self._structure:
            groups, names = list(self._groups.values()), self._store.names
            self._structure.append(Polynomial(groups, self.terms, names, self._values, self.fixed))
        return self._structure[0]

    @property
    def layout(self) -> Layout:
        return self.polynomial.layout

    @functools.cached_property
    def coefficients(self) -> Array:
        """The coefficients of `polynomial` at the current parameters."""
        coefficients = self.polynomial.coefficients(self.parameter_vector())
        coefficients[self.polynomial.spans[0]] -= self.constant
        coefficients.flags.writeable = False
        return coefficients

    def parameter_names(self, part: Group | Term) -> Mapping[str, str]:
        """What the model calls each parameter of one of its groups or terms."""
        return self._store.names(part)

    def parameter_vector(self) -> Array:
        """All the parameters end to end."""
        return np.concatenate([[], *(value.ravel() for value in self.parameters.values())])

    def with_parameter_vector(self, theta: Array) -> "Model":
        """The model with its learnable parameters read from a `parameter_vector`."""
        entries, shape = self.entries, (sum(value.size for value in self._values.values()),)
        if np.shape(theta) != shape:
            raise ValueError(f"theta has shape {np.shape(theta)}; expected {shape}")
        values = {
            name: np.reshape(theta[entries[name]], value.shape)
            for name, value in self._values.items()
            if name not in self._store.fixed
        }
        for term in self.terms:
            for name in self.parameter_names(term).values():
                if name in values:
                    values[name] = term.mirrored(values[name])
        return self.with_parameters(values)

    def with_parameters(self, values: Mapping[str, ArrayLike | Param]) -> "Model":
        """The model with new values, each of which broadcasts to its parameter's shape.

        A value wrapped in `Fixed` stops being learned, and one wrapped in `Param` starts. A pandas
        object matches units by their labels.

        >>> from energymodels import rbm
        >>> rbm(3, 2).with_parameters({"h.bias": -1}).parameters["h.bias"]
        array([-1., -1.])
        """
        model = copy.copy(self)
        model._forget("coefficients")
        model._store = self._store.updated(values, self.parts)
        # Which fixed weights are zero decides which edges there are.
        if (self.fixed | model.fixed) & values.keys() or model._forms() != self._forms():
            model._structure = []
        return model

    def given(self, state: Any) -> "Model":
        """The model with these values added to its evidence; `None` drops all the evidence.

        Every query then takes them as given, and Z is the weight of the states that agree with
        them. `state` is one row, as `given=` takes it. New values replace an input's old ones.

        >>> from energymodels import rbm
        >>> rbm(3, 2).given({"v": [1, None, 0]}).evidence
        {'v': array([ 1., nan,  0.])}
        """
        model = copy.copy(self)
        model._evidence = {}
        if state is not None:
            values, leading = read_state("the evidence", state, self.groups)
            if math.prod(leading) != 1:
                raise ValueError(
                    f"the evidence has {math.prod(leading)} rows; a model holds one. "
                    "Pass several rows to a query as given=, or to fit as data"
                )
            new = {name: x[0] for name, x in values.items()}
            model._evidence = merged("the new evidence", self._evidence, new, self._groups)
        return model

    def directed(
        self,
        order: Iterable[Group | str] | None = None,
        keep_top: bool | Iterable[Group | str] = False,
    ) -> "Directed":
        """The model with each edge pointing from the earlier of its units to the later one.

        `order` lists the groups, parents first. By default hidden groups come before visible ones,
        the furthest from them first. Within a group, units follow their numbers. `keep_top` names
        groups that stay undirected and come before all others; True means the first two.

        >>> from energymodels import dbm
        >>> dbm(6, 4, 2).directed().order, dbm(6, 4, 2).directed(keep_top=True).family
        (('h2', 'h1', 'v'), 'dbn')
        """
        from energymodels.model.directed import Directed
        from energymodels.model.order import read_direction

        model = self.undirected()
        return Directed(model, read_direction(model, order, keep_top))

    def undirected(self) -> "Model":
        """The same terms and values with no directions, which is another distribution."""
        return self

    def joint(self) -> "Model":
        """The same distribution as an undirected model, with terms for any child's normaliser."""
        return self

    def top_model(self) -> "Model":
        """The part that is undirected, which has the whole model's Z if it holds no evidence."""
        return self

    def only(self, names: Iterable[str], visible: Iterable[str] = ()) -> "Model":
        """These groups and the terms among them, undirected. Those in `visible` are not hidden."""
        groups, visible = {name: self._groups[name] for name in names}, set(visible)
        for name in visible.intersection(groups):
            groups[name] = copy.copy(groups[name])
            groups[name].hidden = False
        return self._keeping(
            groups, [t for t in self.terms if all(g.name in groups for g in t.groups)]
        )

    def without(
        self, a: Group | Selection | str, b: Group | Selection | str | None = None
    ) -> "Model":
        """The model without any clique that joins a unit of `a` to another unit of `b`.

        With one argument, the model without that group and the terms that mention it.
        """
        first = self._select(a)
        if b is None:
            if isinstance(a, Selection):
                raise TypeError(
                    f"without has the one argument {a!r}; expected a whole group to remove, "
                    "or two selections to separate"
                )
            return self.only(name for name in self._groups if name != first.group.name)
        second = self._select(b)
        rests = ((term, term.keeping(~term.joins(first, second))) for term in self.terms)
        kept = (rest for term, rest in rests if rest is term or rest.n_cliques)
        return self._keeping(dict(self._groups), kept)

    def energy(self, state: Mapping[str, ArrayLike]) -> Any:
        """E(state), for arrays of shape (..., *group.shape); `inf` if the state is forbidden.

        The evidence fills any gaps, and forbids a state that contradicts it.
        """
        values, leading = read_state(
            "state", state, self.groups, complete=True, defaults=self._evidence
        )
        n_rows = math.prod(leading)
        energy = np.full(n_rows, self.constant)
        for name in self._evidence.keys() - self.inputs.keys():
            energy[contradicts(values[name], self._evidence[name]).any(axis=1)] = np.inf
        sizes = [group.size * group.width for group in self._groups.values()]
        widest = max([1, sum(sizes), *(term.working_size for term in self.terms)])
        for rows in slices(n_rows, _CHUNK // widest):
            # Terms gather units, so each unit's values lie together.
            x = {name: np.array(array[rows], float, order="F") for name, array in values.items()}
            energy[rows] += self._energies(x, rows.stop - rows.start)
        return energy.reshape(leading)[()]

    def graph(self) -> "networkx.Graph":
        """The unit-level graph, with labels and current weights."""
        from energymodels.model.to_networkx import to_networkx

        return to_networkx(self)

    def explain(self) -> str:
        """The family and why, what is exact, and which sampler and learning rule will run."""
        from energymodels.learning.explanation import explain

        return explain(self)

    @functools.cached_property
    def _inputs(self) -> dict[str, Group]:
        return {name: group for name, group in self._groups.items() if isinstance(group, Input)}

    @functools.cached_property
    def _values(self) -> dict[str, Array]:
        """The parameters in an order that does not depend on how the model was put together."""
        names = (name for part in self.parts for name in self._store.names(part).values())
        return {name: self._store.values[name] for name in names}

    def _forget(self, *others: str) -> None:
        """Drop what was cached about the parameters."""
        for cached in ("_values", "entries", "fixed", "unset", *others):
            vars(self).pop(cached, None)

    def _energies(self, values: Mapping[str, Array], n_rows: int) -> Array:
        energy = np.zeros(n_rows)
        for name, group in self._groups.items():
            own = group.energy(values[name].reshape(n_rows, *group.shape), self._store.of(group))
            energy += own.reshape(values[name].shape).sum(axis=1)
        for term in self.terms:
            energy += term.energy([values[g.name] for g in term.groups], self._store.of(term))
        return energy

    def _keeping(self, groups: dict[str, Group], terms: Iterable[Term]) -> "Model":
        model = Model(constant=self.constant)
        model._groups, model._terms = groups, tuple(terms)
        model._store = self._store.only(model.parts)
        model._evidence = {name: x for name, x in self._evidence.items() if name in groups}
        return model

    def _select(self, units: Group | Selection | str) -> Selection:
        name = units if isinstance(units, str) else as_selection(units).group.name
        if name not in self._groups:
            raise unknown_name("without", name, self._groups)
        selection = as_selection(self._groups[name] if isinstance(units, str) else units)
        check_alike(self._groups[name], selection.group)
        return selection

    def _forms(self) -> list[Any]:
        return [term.form(self._store.of(term)) for term in self.terms]


def check_model(model: Any) -> None:
    if not isinstance(model, Model):
        hint = "; pass its .model" if hasattr(model, "model") else ""
        raise TypeError(f"model is a {type(model).__name__}; expected an em.Model{hint}")


def check_size(n_features: int) -> None:
    if n_features > MAX_UNITS:
        raise ValueError(
            f"the groups have {n_features:,} units and states in all; the limit is {MAX_UNITS:,}"
        )


def _check_part(part: Any) -> None:
    if isinstance(part, Model) and part.undirected() is not part:
        raise TypeError(
            "a directed model cannot be a part of another; add terms to it with +, or pass its "
            ".undirected() for its terms, or its .joint() for its distribution"
        )
    if not isinstance(part, Term | Group | Model):
        hint = ""
        if isinstance(part, Iterable):
            hint = "; unpack terms with Model(*terms), or read a graph with em.from_networkx"
        raise TypeError(
            f"Model takes terms, groups and models, and got {type(part).__name__}{hint}"
        )
