"""What every group of units has, and selections of its units."""

import abc
import functools
import math
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np

from energymodels.numerics.arrays import Array
from energymodels.numerics.checks import as_count, as_floats, listing, unknown_name
from energymodels.numerics.jit import Callback
from energymodels.parameters import Labels, Parametrised, ParamLike, as_param, in_order

__all__ = ["LARGEST_VALUE", "MAX_UNITS", "ONE", "ZERO", "Group", "Selection", "as_selection"]

MAX_UNITS = 10**8
# x² must fit in float32 with room for sums.
LARGEST_VALUE = 1e15

# The products of two statistics of one unit that are no statistic.
ONE, ZERO = -1, -2


class Group(Parametrised):
    """Units of one kind, with a name, a shape and their own bias.

    A kind is an exponential family: p(x) ∝ exp(field · statistics(x)), where a unit's neighbours
    shift its field. Fields and statistics have a last axis of length `width`. Values `x` are
    numbers; a categorical unit's is the position of its state.
    """

    kind: ClassVar[str]
    # Compiled functions by role: "gibbs" and "metropolis" move units, "mean" averages them.
    kernels: ClassVar[Mapping[str, Callback]]
    # The same for a lone unit, whose `count` statistics lie side by side. Any role may be absent.
    kernels_across: ClassVar[Mapping[str, Callback]] = {}
    # The attributes that hold the arguments particular to this kind.
    option_names: ClassVar[tuple[str, ...]] = ()
    width = 1
    # What a finite unit's values are, in order; None for a continuous unit.
    levels: Array | None = None
    # The least and greatest values of a continuous unit, whose first statistics are x and x².
    support = (-math.inf, math.inf)
    # Where the one-hot statistics of a finite unit begin, unless it has only one statistic.
    first_indicator = 0
    # The axes that a bias or coupling has for one unit's states.
    state_shape: tuple[int, ...] = ()
    # Whether users write labels in place of numbers.
    has_state_labels = False
    # The lower value of a two-state unit, or the number of states of a categorical one.
    setting = 0.0

    def __init__(
        self,
        name: str,
        shape: int | Iterable[int] = (),
        hidden: bool = False,
        bias: ParamLike = None,
        *,
        labels: Iterable[Hashable] | None = None,
    ) -> None:
        if not (isinstance(name, str) and name):
            raise TypeError(f"name is {name!r}; a group needs a non-empty string, such as 'v'")
        if not isinstance(hidden, bool | np.bool_):
            raise TypeError(f"hidden of {name!r} is {hidden!r}; expected True or False")
        sizes = shape if isinstance(shape, Iterable) and not isinstance(shape, str) else (shape,)
        self.name = name
        self.shape = tuple(as_count(f"the shape of {name!r}", size, 0) for size in sizes)
        self.size = math.prod(self.shape)
        if (count := max(self.size, 1) * self.width) > MAX_UNITS:
            raise ValueError(f"{name!r} has {count:,} units and states; the limit is {MAX_UNITS:,}")
        self.hidden = bool(hidden)
        self.labels = None if labels is None else _as_labels(name, labels, self.size)
        bias = in_order(f"bias of {name!r}", bias, *self.axis_labels())
        meaning = "one for each unit" + (" and state" if self.state_shape else "")
        self.params = {
            "bias": as_param(
                f"bias of {name!r}", bias, self.param_shape("bias"), meaning, len(self.state_shape)
            )
        }

    def __getitem__(self, index: Any) -> "Selection":
        return as_selection(self)[index]

    def __repr__(self) -> str:
        options = {**self.options(), **({"hidden": True} if self.hidden else {})}
        shown = "".join(f", {key}={value!r}" for key, value in options.items())
        shape = self.shape[0] if len(self.shape) == 1 else self.shape
        return f"{type(self).__name__}({self.name!r}, {shape}{shown})"

    @functools.cached_property
    def _numbers(self) -> Array:
        return np.arange(self.size).reshape(self.shape)

    @functools.cached_property
    def _unit_with_label(self) -> dict[Hashable, int]:
        return {label: unit for unit, label in enumerate(self.labels or ())}

    def at(self, *labels: Hashable) -> "Selection":
        """The units with these labels, in this order."""
        units = self._unit_with_label
        for label in labels:
            if label not in units:
                raise unknown_name(f"the selection from the labels of {self.name!r}", label, units)
        return Selection(self, np.array([units[label] for label in labels], np.intp))

    def options(self) -> dict[str, Any]:
        """The arguments particular to this kind, parameters aside."""
        return {name: getattr(self, name) for name in self.option_names}

    def settings(self) -> Sequence[float]:
        """The constants that `kernels` receive."""
        return [self.setting]

    def unit_name(self, unit: int) -> str:
        if self.labels is not None:
            return repr(self.labels[unit])
        index = ", ".join(map(str, np.unravel_index(unit, self.shape)))
        return f"{self.name}[{index}]" if self.shape else self.name

    @property
    def n_states(self) -> int:
        """How many values a unit has; 0 if it is continuous."""
        return 0 if self.levels is None else len(self.levels)

    @property
    def state_labels(self) -> Labels:
        """What users call a finite unit's states."""
        return self.levels

    @property
    def is_unbounded(self) -> bool:
        return self.levels is None and math.isinf(self.support[1] - self.support[0])

    @property
    def is_gaussian(self) -> bool:
        """Whether a unit takes every real number."""
        return self.levels is None and all(map(math.isinf, self.support))

    def param_shape(self, role: str) -> tuple[int, ...]:
        return self.shape + self.state_shape

    def axis_labels(self) -> list[Labels]:
        return [self.labels, self.state_labels] if self.state_shape else [self.labels]

    def slots(self, role: str) -> Array:
        """The statistics that a parameter multiplies, one for each place in `state_shape`."""
        return np.arange(math.prod(self.state_shape))

    def base_field(self) -> Array:
        """The part of every unit's field that is no parameter, such as a base measure."""
        return np.zeros(self.width)

    def energy(self, x: Array, params: Mapping[str, Array]) -> Array:
        """Each unit's own energy, for values of shape (rows, *shape)."""
        energy: Array = -params["bias"] * x
        return energy

    def encode(self, argument: str, values: Any, *, probabilities: bool = False) -> Array:
        """Check users' values and return them as numbers. NaN stays, and means missing."""
        x = as_floats(argument, values)
        invalid = ~(self.allows(x, probabilities) | np.isnan(x))
        if invalid.any():
            found = listing((f"{value:g}" for value in np.unique(x[invalid])), quote=False)
            raise ValueError(f"{argument} holds {found}, but {self.remedy(x, probabilities)}")
        return x

    def decode(self, x: Array) -> Array:
        """Numbers as the values that users see."""
        return x.astype(np.float64 if self.levels is None else np.int8, copy=False)

    def statistics(self, x: Array) -> Array:
        return x[..., None]

    def summed(self, x: Array) -> Array:
        """The statistics of known values (chain, draw, unit), summed over the draws."""
        return np.asarray(x.sum(axis=1, dtype=np.float64)[..., None])

    def values(self, statistics: Array) -> Array:
        """The inverse of `statistics`."""
        return statistics[..., 0]

    def marginal(self, mean: Array) -> Array:
        """Mean statistics as users see them: a probability for each upper state, or a mean."""
        return mean[..., 0]

    def positions(self, x: Array) -> Array:
        """Where a finite unit's values stand among its `levels`."""
        return x.astype(np.intp)

    def indicators(self) -> list[tuple[int, int, float]]:
        """[x is in state a] = Σ factor · statistic, as triples (a, statistic or `ONE`, factor)."""
        return [(state, state, 1.0) for state in range(self.width)]

    def indicator_matrix(self) -> Array:
        """`indicators` as (state, statistic), with a last column for `ONE`."""
        matrix = np.zeros((self.n_states, self.width + 1))
        for state, slot, factor in self.indicators():
            matrix[state, slot] = factor
        return matrix

    def variances(self, mean: Array) -> Array:
        """Each statistic's variance as far as the means imply it, and otherwise 0."""
        return np.asarray(mean * (1 - mean))

    def ranges(self, mean: Array) -> Array:
        """How far each statistic moves as a probability moves by 1; for x, two deviations."""
        return np.ones(mean.shape)

    def mode(self, field: Array) -> Array:
        """The most probable value under a field."""
        raise NotImplementedError

    @abc.abstractmethod
    def allows(self, x: Array, probabilities: bool) -> Array:
        """Which of these numbers a unit can take."""

    @abc.abstractmethod
    def remedy(self, x: Array, probabilities: bool) -> str:
        """What would work in place of these values."""

    @abc.abstractmethod
    def multiply(self, first: Array, second: Array) -> Array:
        """The statistic, `ONE` or `ZERO` that is the product of two statistics of one unit."""

    @abc.abstractmethod
    def log_normaliser(self, field: Array) -> Array:
        """log Σₓ exp(field · statistics(x))."""

    @abc.abstractmethod
    def mean(self, field: Array) -> Array:
        """The mean statistics under a field."""

    @abc.abstractmethod
    def field_for(self, mean: Array, count: float) -> Array:
        """The field that gives these means of `count` observations, smoothed to stay finite."""

    @abc.abstractmethod
    def draw(self, field: Array, rng: np.random.Generator) -> Array:
        """Independent values under a field."""


class Selection:
    """Units of one group, arranged as NumPy's indexing arranges them."""

    def __init__(self, group: Group, units: Array) -> None:
        self.group = group
        self.units = units
        self.shape: tuple[int, ...] = units.shape
        self.size = int(units.size)

    def __getitem__(self, index: Any) -> "Selection":
        try:
            return Selection(self.group, np.asarray(self.units[index]))
        except IndexError as error:
            hint = "; to select by label, use the group's .at(label)" if self.group.labels else ""
            where = f"{self.group.name!r} with shape {self.shape}"
            raise IndexError(f"{where}: {error}{hint}") from None

    @functools.cached_property
    def holds(self) -> Array:
        """Whether each unit of the group is selected."""
        return np.bincount(self.units.ravel(), minlength=self.group.size) > 0

    @property
    def labels(self) -> list[Hashable] | None:
        """The units' labels in row-major order, if their group has any."""
        labels = self.group.labels
        return None if labels is None else [labels[unit] for unit in self.units.flat]

    def __repr__(self) -> str:
        return f"<units of {self.group.name!r}, shape {self.shape}>"


def as_selection(units: Any) -> Selection:
    if isinstance(units, Selection):
        return units
    if isinstance(units, Group):
        return Selection(units, units._numbers)
    if isinstance(units, str):
        hint = f"pass the group itself, such as model.groups[{units!r}]"
    elif isinstance(units, list | tuple) and units and isinstance(units[0], Group | Selection):
        hint = "unpack it with *, or select several units at once, as in s[[0, 2]]"
    else:
        hint = "pass parameters by keyword, as in weight=0.5"
    raise TypeError(
        f"expected a group of units or a selection such as s[:-1], and got {type(units).__name__}; "
        + hint
    )


def _as_labels(name: str, labels: Iterable[Hashable], size: int) -> tuple[Hashable, ...]:
    if isinstance(labels, set | frozenset):
        raise TypeError(f"labels of {name!r} is a set, which has no order; pass sorted(labels)")
    try:
        ordered = tuple(labels)
        n_distinct = len(set(ordered))
    except TypeError as error:
        raise TypeError(
            f"labels of {name!r} must be a flat sequence of strings, numbers or tuples ({error})"
        ) from None
    if not n_distinct == len(ordered) == size:
        raise ValueError(
            f"labels of {name!r} has {len(ordered)} items, {n_distinct} of them distinct; "
            f"expected {size} distinct labels, one for each unit"
        )
    return ordered
