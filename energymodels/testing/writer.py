"""Drawing the parts of a generated case, as source code. It needs `hypothesis`."""

import itertools
import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from hypothesis import strategies as st

from energymodels.numerics.arrays import Array, Shape

__all__ = ["KINDS", "TERMS", "Declared", "Options", "Writer"]

# Each kind with the letter that names its groups.
KINDS = {
    "spin": "s",
    "binary": "b",
    "categorical": "c",
    "gaussian": "g",
    "count": "n",
    "rectified": "r",
    "bounded": "u",
}
TERMS = ("product", "coupling", "table", "function", "sum", "constraint")
_REALS = ("gaussian", "rectified", "bounded")
_MOST_STATES = 256
_SCALES = (1.0, 0.5, 1.25)
_LEVELS: dict[str, list[Any]] = {
    "spin": [-1, 1],
    "binary": [0, 1],
    "gaussian": [0.0, 1.0, -0.5, 1.5],
    "rectified": [0.0, 1.0, 0.25, 1.5],
    "bounded": [0.0, 1.0, 0.25, 0.5],
}


@dataclass(frozen=True)
class Options:
    kinds: list[str]
    terms: list[str]
    max_units: int
    max_groups: int
    max_terms: int
    max_order: int
    max_weight: float
    repeats: bool
    constraints: bool
    max_given_rows: int
    temperatures: bool


class Declared(NamedTuple):
    name: str
    kind: str
    size: int
    # A finite unit's values; for a continuous one, some values to clamp it to.
    levels: list[Any]
    # The position of a level that no table forbids. Every unit can always move to it, which
    # connects the allowed states.
    safe: int

    @property
    def is_unbounded(self) -> bool:
        return self.kind in ("gaussian", "rectified")

    @property
    def is_real(self) -> bool:
        return self.kind in _REALS

    @property
    def state_shape(self) -> Shape:
        return (len(self.levels),) if self.kind == "categorical" else ()


class Writer:
    """Draws the parts of a case as source code. Each choice's first option is the simplest."""

    def __init__(self, draw: st.DrawFn, options: Options) -> None:
        self.draw, self.options = draw, options
        self.groups: list[Declared] = []
        self.lines: list[str] = []
        self._n_units, self._n_states = 0, 1
        self._tie = ""
        # Quadrature allows only two continuous units, and few finite states beside them.
        self._is_rough = bool(
            {"rectified", "bounded", "function", "sum"} & {*options.kinds, *options.terms}
        )
        self._reals_left = 2 if self._is_rough else options.max_units

    def pick(self, choices: Any) -> Any:
        return self.draw(st.sampled_from(list(choices)))

    def more(self) -> bool:
        return bool(self.pick([False, True, True, True]))

    def has_room(self) -> bool:
        has_space = self._n_units < self.options.max_units and 4 * self._n_states <= _MOST_STATES
        return has_space and bool(self._kinds())

    def add_group(self) -> None:
        kind = self.pick(self._kinds())
        count = sum(group.kind == kind for group in self.groups)
        name, extras = KINDS[kind] + (str(count + 1) if count else ""), ""
        levels: list[Any] = _LEVELS.get(kind, [])
        if kind == "categorical":
            n_states, labelled = self.pick([2, 3, 4, 3]), self.pick([False, False, True])
            levels = list("zxyw"[:n_states]) if labelled else list(range(n_states))
            extras = f", states={levels if labelled else n_states}"
        elif kind == "count":
            levels = list(range(1 + self.pick([2, 1, 3])))
            extras = f", most={levels[-1]}"
        elif kind == "bounded":
            extras = self.pick(["", ", lower=-1.0, upper=1.5"])
        most, factor, is_real = self.options.max_units - self._n_units, len(levels), kind in _REALS
        if is_real:
            most, factor = min(most, 3, self._reals_left), 3 if self._is_rough else 1
        safe = [0] if is_real else [0, levels[-1]] if kind == "count" else range(factor)
        sizes = [n for n in range(1, most + 1) if self._n_states * factor**n <= _MOST_STATES]
        group = Declared(name, kind, self.pick(sizes), levels, self.pick(safe))
        self._reals_left -= group.size * is_real
        self._n_units += group.size
        self._n_states *= factor**group.size
        if self.more():
            extras += f", bias={self._parameter((group.size,), group.state_shape)}"
        if group.is_unbounded and self.more():
            extras += f", scale={[self.pick(_SCALES) for _ in range(group.size)]}"
        if self.pick([False, False, True]):
            extras += ", hidden=True"
        self.groups.append(group)
        self.lines.append(f"{name} = em.{kind.title()}({name!r}, {group.size}{extras})")

    def term(self) -> list[str]:
        """One term, or none if no kind of term suits the groups."""
        unsuitable = {"product": ["categorical"], "table": _REALS, "constraint": _REALS}
        suitable = {
            term: [group for group in self.groups if group.kind not in unsuitable.get(term, ())]
            for term in self.options.terms
        }
        if not any(suitable.values()):
            return []
        term = self.pick(term for term, groups in suitable.items() if groups)
        if term == "coupling":
            return [self._coupling(self.pick(self.groups), self.pick(self.groups))]
        n_cliques = self.pick([1, 2, 3])
        if term in ("function", "sum", "constraint"):
            return [f"formulas.{getattr(self, f'_{term}')(suitable[term], n_cliques)}"]
        groups, selections = self._cliques(suitable[term], n_cliques)
        if term == "product":
            weight = self._parameter((n_cliques,), (), _strength(groups))
            return [f"em.Product({selections}, weight={weight})"]
        return [f"em.Table({selections}, energy={self._table(groups, n_cliques)})"]

    def given_rows(self) -> list[dict[str, Any]]:
        n_rows = self.pick([0, *range(self.options.max_given_rows + 1)])
        return [self._given_row() for _ in range(n_rows)]

    def _kinds(self) -> list[str]:
        return [kind for kind in self.options.kinds if self._reals_left or kind not in _REALS]

    def _function(self, choices: list[Declared], n_cliques: int) -> str:
        weight = self._parameter((n_cliques,), ())
        if self.pick([False, True]):
            group = self.pick(choices)
            return f"ripple({self._members(group, n_cliques)[1]}, weight={weight})"
        ends = [self.pick(choices) for _ in range(2)]
        columns = [[self.pick(range(group.size)) for _ in range(n_cliques)] for group in ends]
        a, b = (f"{group.name}[{column}]" for group, column in zip(ends, columns, strict=True))
        return f"blend({a}, {b}, weight={weight}, slant={self._parameter((n_cliques,), ())})"

    def _sum(self, choices: list[Declared], n_cliques: int) -> str:
        group = self.pick(choices)
        shape, arguments = self._members(group, n_cliques)
        if group.state_shape or self.more():
            arguments += f", weight={self._parameter(shape, group.state_shape)}"
        if self.more():
            arguments += f", offset={self._parameter((n_cliques,), ())}"
        return f"saturation(em.Sum({arguments}), weight={self._parameter((n_cliques,), ())})"

    def _constraint(self, choices: list[Declared], n_cliques: int) -> str:
        """A bound on a sum that is least where the units are at their safe levels."""
        group = self.pick(choices)
        shape, members = self._members(group, n_cliques)
        weight: Any = -1 if group.safe else 1
        if group.state_shape:
            weight = [int(state != group.safe) for state in range(len(group.levels))]
        least = 0 if group.state_shape else weight * group.levels[group.safe] * shape[1]
        total = f"em.Sum({members}, weight=em.Fixed({weight}))"
        return f"at_most({total}, bound={least + self.pick([1, 2, 3, 0])})"

    def _members(self, group: Declared, n_cliques: int) -> tuple[Shape, str]:
        """A selection with a row for each clique. The longest are too wide to be tabulated."""
        length = (
            self.pick([2, 1, 3, 9]) if self.options.repeats else self.pick(range(1, group.size + 1))
        )
        rows = [
            [self.pick(range(group.size)) for _ in range(length)]
            if self.options.repeats
            else self.draw(st.permutations(range(group.size)))[:length]
            for _ in range(n_cliques)
        ]
        return (n_cliques, length), f"{group.name}[{rows},]"

    def _given_row(self) -> dict[str, Any]:
        row: dict[str, Any] = {group.name: [math.nan] * group.size for group in self.groups}
        units = [(group, index) for group in self.groups for index in range(group.size)]
        clamped = [unit for unit in units if self.pick([False, False, True])]
        for group, index in clamped[: len(units) - 1]:
            row[group.name][index] = self.pick(group.levels)
        return row

    def _cliques(self, choices: list[Declared], n_cliques: int) -> tuple[list[Declared], str]:
        groups: list[Declared] = []
        columns: list[list[int]] = []
        may_repeat = self.options.repeats and self.pick([False, True])
        # Chance alone seldom puts two continuous units beside finite ones that gate them.
        has_reals = any(group.is_real for group in choices)
        gated = has_reals and self.options.max_order > 2 and self.pick([False, True])
        for _ in range(3 if gated else self.pick([2, *range(1, self.options.max_order + 1)])):
            n_real = sum(group.is_real for group in groups)
            n_cells = math.prod(len(group.levels) for group in groups)
            fitting = [
                group
                for group in choices
                if (may_repeat or groups.count(group) < group.size)
                and (n_real < 2 if group.is_real else n_cells * len(group.levels) <= 64)
            ]
            if not fitting:
                break
            reals = [group for group in fitting if gated and group.is_real]
            group = self.pick(reals or fitting)
            mine = [c for g, c in zip(groups, columns, strict=True) if g is group]
            taken = [() if may_repeat else [c[k] for c in mine] for k in range(n_cliques)]
            columns.append([self.pick(u for u in range(group.size) if u not in t) for t in taken])
            groups.append(group)
        return groups, ", ".join(f"{g.name}[{c}]" for g, c in zip(groups, columns, strict=True))

    def _coupling(self, a: Declared, b: Declared) -> str:
        strength, states = _strength([a, b]), a.state_shape + b.state_shape
        storage, shape = self.pick(["full", "masked", "sparse"]), (a.size, b.size)
        extras = ""
        if storage != "full":
            mask = np.array([self.more() for _ in range(a.size * b.size)]).reshape(shape)
            mask = np.triu(mask, 1) if a is b else mask
            rows = mask.astype(int).tolist()
            extras = f", mask={rows if storage == 'masked' else f'sparse.csr_array({rows})'}"
        if storage == "sparse":
            weight = self._parameter((int(mask.sum()),) if mask.any() else (), states, strength)
        else:
            weight = self._parameter(shape, states, strength, symmetric=a is b)
        return f"em.Coupling({a.name}, {b.name}, weight={weight}{extras})"

    def _table(self, groups: list[Declared], n_cliques: int) -> str:
        states = tuple(len(group.levels) for group in groups)
        energy = self._numbers(self.pick([states, (n_cliques, *states)]))
        if self.options.constraints and self.pick([False, True]):
            unsafe = [[k for k in range(len(g.levels)) if k != g.safe] for g in groups]
            for cell in itertools.product(*unsafe):
                if self.more():
                    energy.T[cell[::-1]] = np.inf
        return self._declared(energy)

    def _parameter(
        self, shape: Shape, states: Shape, strength: float = 1.0, symmetric: bool = False
    ) -> str:
        sharing = self.pick(["shared", "each", "each", *["tied"] * (not states and strength == 1)])
        if sharing == "tied":
            if not self._tie:
                self._tie = "J"
                self.lines.append(f"J = em.Param({self._numbers(()).tolist()}, name='J')")
            return self._tie
        values = self._numbers(shape * (sharing == "each") + states, strength)
        if symmetric and values.ndim:
            swapped = values.transpose(np.arange(values.ndim) ^ 1)
            numbers = np.arange(values.size).reshape(values.shape)
            values = np.where(
                numbers <= numbers.transpose(np.arange(values.ndim) ^ 1), values, swapped
            )
        return self._declared(values)

    def _declared(self, values: Array) -> str:
        return str(self.pick(["{}", "{}", "em.Fixed({})"]).format(values.tolist()))

    def _numbers(self, shape: Shape, strength: float = 1.0) -> Array:
        # Round numbers read well. They shrink to 0, and then to the largest, which shows a fault
        # most clearly.
        quarters = [self.pick([0, 4, -4, 2, -2, 3, -3, 1, -1]) for _ in range(math.prod(shape))]
        step = strength * self.options.max_weight / 4
        return np.array(np.round(np.reshape(quarters, shape) * step, 10))


def _strength(groups: list[Declared]) -> float:
    """Weights between continuous units are smaller, or few models could be normalised."""
    return 0.4 if sum(group.is_real for group in groups) == 2 else 1.0
