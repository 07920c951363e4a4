"""Parameters: the numbers in a model that can be named, tied, fixed and learned."""

import abc
from collections.abc import Hashable, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from energymodels.numerics.arrays import Array, Shape, frozen
from energymodels.numerics.checks import as_count, as_floats, by_label, listing

__all__ = [
    "Fixed",
    "Labels",
    "Param",
    "ParamLike",
    "Parametrised",
    "as_param",
    "entry_numbers",
    "in_order",
]

# What users call the places along an axis, if anything.
Labels: TypeAlias = Sequence[Hashable] | Array | None


class Param:
    """A learnable parameter.

    A plain number or array is learnable too. Use `Param` to give it a `name`, or to tie it: one
    `Param` in several terms, or several with one name, are a single parameter. With no value it
    reads as zero until `fit` initialises it. `event_ndim` states how many trailing axes belong to
    one clique, and is checked against the term that takes it.

    >>> Param(0.44, name="J")
    Param(0.44, name='J')
    """

    learnable = True

    def __init__(
        self,
        value: ArrayLike | None = None,
        name: str | None = None,
        event_ndim: int | None = None,
    ) -> None:
        if name is not None and not (isinstance(name, str) and name):
            raise TypeError(f"name is {name!r}; expected a non-empty string")
        self.name = name
        # What a model file called it. Unlike `name`, this ties it to nothing.
        self.default_name: str | None = None
        self.value = None if value is None else frozen(as_floats(name or "a parameter", value))
        # A pandas value's labels, by axis.
        self.axes = list(map(list, getattr(value, "axes", ())))
        self.event_ndim = None if event_ndim is None else as_count("event_ndim", event_ndim, 0)

    def __repr__(self) -> str:
        if self.value is None:
            shown = "unset"
        else:
            shown = f"shape {self.value.shape}" if self.value.ndim else f"{self.value:g}"
        return f"{type(self).__name__}({shown}{f', name={self.name!r}' if self.name else ''})"


class Fixed(Param):
    """A parameter that `fit` never changes. A weight fixed at zero makes no edge."""

    learnable = False

    def __init__(
        self, value: ArrayLike, name: str | None = None, event_ndim: int | None = None
    ) -> None:
        if value is None:
            raise TypeError("Fixed needs a value, and got None")
        super().__init__(value, name, event_ndim)


ParamLike: TypeAlias = Param | ArrayLike | None


def in_order(argument: str, value: Any, *labels: Labels) -> Any:
    """A pandas value with its last axes in the order of `labels`; anything else as it is.

    Labels in an array are plain numbers, such as a spin's values, which an axis need not have.
    """
    is_param = isinstance(value, Param)
    axes = value.axes if is_param or hasattr(value, "reindex") else []
    for back, (found, wanted) in enumerate(zip(axes[::-1], labels[::-1], strict=False), 1):
        if wanted is None or list(found) == list(wanted):
            continue
        is_shuffled = set(found) == set(wanted)
        if is_param and is_shuffled:
            # Other terms may share the parameter, so it cannot be rearranged for this one.
            raise ValueError(
                f"{argument} has its labels in the order {listing(found)}; expected "
                f"{listing(wanted)}. Reorder them with .loc inside {type(value).__name__}()"
            )
        if not is_param and (is_shuffled or not isinstance(wanted, np.ndarray)):
            value = by_label(argument, value, list(wanted), -back)
    return value


def as_param(
    argument: str, value: Any, shape: Shape, meaning: str, event_ndim: int | None = 0
) -> Param:
    """Check that an argument broadcasts to `shape`, whose axes `meaning` explains."""
    param = value
    if not isinstance(param, Param):
        param = Param(None if value is None else as_floats(argument, value))
    if event_ndim is not None and param.event_ndim not in (None, event_ndim):
        raise ValueError(f"{argument} has event_ndim={param.event_ndim}; expected {event_ndim}")
    if param.value is not None and not _broadcasts(param.value.shape, shape):
        raise _misfit(argument, param.value.shape, shape, meaning)
    return param


class Parametrised(abc.ABC):
    """A group or a term: something that has parameters, each in a role such as "bias"."""

    params: dict[str, Param]

    @abc.abstractmethod
    def param_shape(self, role: str) -> Shape:
        """The shape that a parameter broadcasts to."""

    def axis_labels(self) -> list[Labels]:
        """What the last axes of a parameter from pandas go by."""
        return []

    def default(self, role: str) -> float:
        """What a parameter that was never set reads as."""
        return 0.0

    def reading(self, role: str, value: Array) -> str:
        """How a parameter is read. Only those that are read alike can be tied."""
        return "a weight"

    def check_shape(self, role: str, name: str, shape: Shape) -> None:
        """Refuse a parameter of a shape that cannot fill this role."""
        if not _broadcasts(shape, self.param_shape(role)):
            raise _misfit(name, shape, self.param_shape(role), f"to suit {self!r}")

    def check(self, role: str, name: str, value: Array) -> None:
        """Refuse a value that has no meaning in this role."""
        if not np.isfinite(value).all():
            raise ValueError(
                f"{name} holds {value[~np.isfinite(value)].flat[0]}; expected finite numbers. "
                "To forbid a state, use em.Table with an energy of inf"
            )


def entry_numbers(value: Array, shape: Shape) -> Array:
    """For each place in `shape`, the flat index of the entry of `value` that broadcasts there."""
    numbers = np.arange(value.size).reshape(value.shape)
    return numbers if value.shape == shape else np.broadcast_to(numbers, shape)


def _broadcasts(found: Shape, shape: Shape) -> bool:
    pairs = zip(found[::-1], shape[::-1], strict=False)
    return len(found) <= len(shape) and all(size in (1, full) for size, full in pairs)


def _misfit(name: str, found: Shape, shape: Shape, meaning: str) -> ValueError:
    return ValueError(
        f"{name} has shape {found}; expected {shape}, {meaning}, or a shape that broadcasts to it"
    )
