"""The record of one run of a program."""

import contextlib
import itertools
from collections.abc import Hashable, Iterable, Iterator, Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from energymodels_ppl.algebra.expr import PANDAS_AXES, Expr
from energymodels_ppl.algebra.sources import Array, Parameter, Shape, Variable
from energymodels_ppl.compiler.pieces import Piece
from energymodels_ppl.distributions.base import Distribution
from energymodels_ppl.distributions.energy import Copies

__all__ = ["Plate", "Site", "Trace", "Tracer", "current", "is_tracing"]


class Plate(NamedTuple):
    name: str
    size: int
    labels: tuple[Hashable, ...] | None
    # Its axis, counted back from the end of a batch shape.
    dim: int


@dataclass(eq=False)
class Site:
    """One named statement: a variable, a factor, a constraint or a deterministic value."""

    name: str
    # Its part of the program's log-weight.
    pieces: list[Piece] = field(default_factory=list)
    variables: list[Variable] = field(default_factory=list)
    # What draws hold for it, by name, and the plates of their first axes.
    values: dict[str, Expr] = field(default_factory=dict)
    plates: tuple[Plate | None, ...] = ()
    distribution: Distribution | None = None
    copies: Copies | None = None
    # None leaves it to the compiler.
    hidden: bool | None = None
    # Evidence by variable; None if this is no observation. Predictions set it aside.
    observed: dict[str, Array] | None = None
    # Log-weights that belong to the observation, and not to the program's distribution.
    observed_pieces: list[Piece] = field(default_factory=list)
    # Evidence that stays in every query: interventions, and a prior model's own.
    held: dict[str, Array] = field(default_factory=dict)

    def __repr__(self) -> str:
        return f"<site {self.name!r}>"

    @property
    def parents(self) -> list[Variable]:
        """The other variables that its distribution or its log-weight reads."""
        nodes = [factor for piece in self.pieces for factor in piece.factors]
        if self.distribution:
            nodes += [argument.node for argument, _ in self.distribution.arguments.values()]
        read = dict.fromkeys(leaf.variable for node in nodes for leaf, _ in node.variables)
        return [variable for variable in read if variable not in self.variables]

    @property
    def is_factor(self) -> bool:
        return bool(self.pieces) and not self.variables

    @property
    def is_normalised(self) -> bool:
        if self.distribution:
            return self.distribution.is_normalised
        return not (self.is_factor or self.copies)

    @property
    def is_directed(self) -> bool:
        """Whether its variable can be drawn from its parents alone."""
        return self.distribution is not None and not (self.held and self.distribution.event_shape)


@dataclass
class Trace:
    sites: dict[str, Site] = field(default_factory=dict)
    owners: dict[Variable, Site] = field(default_factory=dict)
    # By the user's name: what is learned, and the value that follows from it.
    params: dict[str, tuple[Parameter, Expr]] = field(default_factory=dict)

    @property
    def weighted(self) -> list[Site]:
        """The sites that decide Z. Any other variable sums to 1, whatever its parents are."""
        sites = self.sites.values()
        return self.with_ancestors((site for site in sites if not site.is_normalised), sites)

    def with_ancestors(self, sites: Iterable[Site], within: Iterable[Site]) -> list[Site]:
        """These sites and their ancestors among some others, in the program's order."""
        chosen, allowed = set(sites), set(within)
        for site in reversed(self.sites.values()):
            if site in chosen:
                chosen |= allowed & {self.owners[parent] for parent in site.parents}
        return [site for site in self.sites.values() if site in chosen]


_TRACER: ContextVar["Tracer | None"] = ContextVar("tracer", default=None)


class Tracer:
    """A trace in the making, with the plates, scopes and handlers that are open."""

    def __init__(self) -> None:
        self.trace = Trace()
        self.plates: list[Plate] = []
        self.prefix = ""
        self.conditions: dict[str, Any] = {}
        self.interventions: dict[str, Any] = {}
        self._sources: dict[str, Variable | Parameter | None] = {}
        self._cut_off: set[Variable] = set()
        self._unnamed: dict[str, Iterator[str]] = {}

    @contextlib.contextmanager
    def active(self) -> Iterator[None]:
        tracer, axes = _TRACER.set(self), PANDAS_AXES.set([])
        try:
            yield
            self._check_orders(PANDAS_AXES.get())
        finally:
            _TRACER.reset(tracer)
            PANDAS_AXES.reset(axes)

    @contextlib.contextmanager
    def changed(self, **settings: Any) -> Iterator[None]:
        before = {key: getattr(self, key) for key in settings}
        vars(self).update(settings)
        try:
            yield
        finally:
            vars(self).update(before)

    def full_name(self, name: Any) -> str:
        if not (isinstance(name, str) and name):
            raise TypeError(f"name is {name!r}; expected a non-empty string as the first argument")
        return self.prefix + name

    def unused_name(self, stem: str) -> str:
        names = self._unnamed.setdefault(
            self.prefix + stem, (f"{stem}.{n}" if n > 1 else stem for n in itertools.count(1))
        )
        return next(name for name in names if self.prefix + name not in self._sources)

    def claim(self, names: Mapping[str, Variable | Parameter | None]) -> None:
        for name in names.keys() & self._sources.keys():
            raise ValueError(
                f"the name {name!r} is used twice; in a loop, number it, as in f'{name}_{{i}}', "
                "or declare one array with shape=. To call a program twice, use ppl.scope"
            )
        self._sources |= names

    def add(self, site: Site) -> None:
        """Record a site, whose expressions must come from this run."""
        nodes = [value.node for value in site.values.values()]
        nodes += [factor for piece in site.pieces for factor in piece.factors]
        self.claim({site.name: None} | {variable.name: variable for variable in site.variables})
        for leaf, _ in (use for node in nodes for use in node.uses):
            if leaf.source and self._sources.get(leaf.source.name) is not leaf.source:
                raise ValueError(
                    f"{site.name!r} reads {leaf.source.name!r} from another run of a program; "
                    "declare it inside this one"
                )
        for parent in self._cut_off.intersection(site.parents if self._cut_off else ()):
            raise ValueError(
                f"{site.name!r} reads the unknown count {parent.name!r}, and could make any value "
                "of it likely; say how large it can be, as in ppl.Poisson(rate, most=100)"
            )
        if site.distribution and site.distribution.is_cut_off:
            self._cut_off.update(site.variables)
        self.trace.sites[site.name] = site
        self.trace.owners |= dict.fromkeys(site.variables, site)

    @property
    def plate_shape(self) -> Shape:
        rank = max((-plate.dim for plate in self.plates), default=0)
        return tuple(plate.size if plate else 1 for plate in self.plates_of(rank))

    def plates_of(self, rank: int) -> tuple[Plate | None, ...]:
        """The plate of each axis of a batch."""
        by_dim = {plate.dim: plate for plate in self.plates}
        return tuple(by_dim.get(dim) for dim in range(-rank, 0))

    def _check_orders(self, axes: list[Any]) -> None:
        """Expressions go by position, so pandas' labels must be in the program's own order."""
        plates = {id(p): p for site in self.trace.sites.values() for p in site.plates if p}
        orders = {plate.labels: plate.name for plate in plates.values()}
        orders |= {variable.states: variable.name for variable in self.trace.owners}
        owners = {frozenset(labels): name for labels, name in orders.items() if labels}
        found = {tuple(axis) for axis in axes if owners and type(axis).__name__ != "RangeIndex"}
        for labels in found - orders.keys():
            if len(set(labels)) == len(labels) and (name := owners.get(frozenset(labels))):
                raise ValueError(
                    f"an expression reads pandas values that have the labels of {name!r} in "
                    f"another order, starting with {list(labels[:3])}; reorder them with "
                    ".loc[labels], or pass .to_numpy() to go by position"
                )


def is_tracing() -> bool:
    return _TRACER.get() is not None


def current(primitive: str) -> Tracer:
    if (tracer := _TRACER.get()) is None:
        raise RuntimeError(
            f"ppl.{primitive} is called outside a program; put it in a function that is marked "
            "@ppl.program, and call that"
        )
    return tracer
