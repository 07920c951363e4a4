"""What kinds of unit that are declared by one small class have in common."""

import abc
import inspect
from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np

from energymodels.numerics.arrays import Array
from energymodels.numerics.checks import unknown_name
from energymodels.parameters import ParamLike
from energymodels.registry import UNITS
from energymodels.units.group import Group

__all__ = ["CustomGroup"]

# Halving a range of ±_LARGEST_BIAS on a logarithmic scale this often leaves 11 digits.
_LARGEST_BIAS, _HALVINGS = 1e12, 44
_NO_OPTIONS = frozenset(inspect.get_annotations(Group))


class CustomGroup(Group):
    """A subclass is registered as its `kind`, by default its name in lower case.

    One that adds nothing, starts with an underscore or is declared with `base=True` is not.
    Its annotated attributes are its options: keyword arguments that are saved with it.
    """

    def __init_subclass__(cls, base: bool = False) -> None:
        super().__init_subclass__()
        own_names = inspect.get_annotations(cls)
        # cloudpickle rebuilds a class from an empty one, which must not take the original's place.
        is_empty = all(name.startswith("_") for name in vars(cls)) and not own_names
        if base or is_empty or cls.__name__.startswith("_"):
            return
        own = [name for name in own_names if name not in _NO_OPTIONS]
        cls.option_names = tuple(dict.fromkeys([*cls.option_names, *own]))
        cls.kind = vars(cls).get("kind", cls.__name__.lower())
        UNITS.register(cls.kind, cls)

    def __init__(
        self,
        name: str,
        shape: int | Iterable[int] = (),
        hidden: bool = False,
        bias: ParamLike = None,
        *,
        labels: Iterable[Hashable] | None = None,
        **options: Any,
    ) -> None:
        self.name = name
        for option, value in options.items():
            if option not in self.option_names:
                raise TypeError(str(unknown_name(type(self).__name__, option, self.option_names)))
            is_numpy = isinstance(value, np.generic | np.ndarray)
            setattr(self, option, _as_tuples(value.tolist() if is_numpy else value))
        for option in self.option_names:
            if not hasattr(self, option):
                raise TypeError(f"{type(self).__name__}({name!r}) needs the argument {option}=")
        self._adopt(self.domain())
        super().__init__(name, shape, hidden, bias, labels=labels)

    @abc.abstractmethod
    def domain(self) -> Any:
        """The values that a unit can take."""

    @abc.abstractmethod
    def _adopt(self, domain: Any) -> None:
        """Check the domain, and set what follows from it."""

    def _field_with_mean(self, mean: Array, count: float, lower: float, upper: float) -> Array:
        """The base field plus the bias that gives x this mean, with one central value added."""
        wanted = (mean[..., 0] * count + (lower + upper) / 2) / (count + 1)
        field = np.tile(self.base_field(), (*wanted.shape, 1))
        place, step = np.zeros(wanted.shape), np.arcsinh(_LARGEST_BIAS)
        for _ in range(_HALVINGS):
            step /= 2
            place += step * np.sign(wanted - self.mean(field)[..., 0])
            field[..., 0] = np.sinh(place) / (upper - lower)
        return field


def _as_tuples(value: Any) -> Any:
    """Lists as they come back from a file, so that a saved group equals its declaration."""
    return tuple(map(_as_tuples, value)) if isinstance(value, list | tuple) else value
