"""Values that are always supplied and never modelled."""

from collections.abc import Hashable, Iterable, Mapping
from typing import Any, Self

import numpy as np

from energymodels.numerics.arrays import Array
from energymodels.registry import UNITS
from energymodels.units.categorical import Categorical
from energymodels.units.gaussian import Gaussian
from energymodels.units.group import Group

__all__ = ["Input"]


class Input(Group):
    """Values x that every query must be given. Terms that read them define p(y | x).

    They are real, or with `states` categorical. They have no energy or parameters of their own.

    >>> import energymodels as em
    >>> x, y = em.Input("x", 2), em.Binary("y")
    >>> logistic = em.Model(em.Coupling(x, y, weight=[[1.0], [-1.0]]))
    >>> em.marginals(logistic, given={"x": [2.5, 0.5]})["y"].value.round(3).item()
    0.881
    """

    kind = "input"

    def __new__(cls, *args: Any, states: Any = None, **options: Any) -> Self:
        chosen: Any = cls if cls is not Input else _Real if states is None else _Finite
        return object.__new__(chosen)  # type: ignore[no-any-return]

    def __init__(
        self,
        name: str,
        shape: int | Iterable[int] = (),
        hidden: bool = False,
        *,
        states: int | Iterable[Hashable] | None = None,
        labels: Iterable[Hashable] | None = None,
    ) -> None:
        if hidden:
            raise ValueError(f"the input {name!r} is hidden; an input is always supplied")
        options: dict[str, Any] = {} if states is None else {"states": states}
        super().__init__(name, shape, hidden, labels=labels, **options)
        self.params = {}

    def __repr__(self) -> str:
        return "Input" + super().__repr__().removeprefix(type(self).__name__)

    def energy(self, x: Array, params: Mapping[str, Array]) -> Array:
        return np.zeros(x.shape)


class _Real(Input, Gaussian):
    def remedy(self, x: Array, probabilities: bool) -> str:
        return f"the inputs {self.name!r} take numbers within ±1e+15; rescale the values"

    def multiply(self, first: Array, second: Array) -> Array:
        if (first + second).any():
            raise ValueError(
                f"a term raises the input {self.name!r} to a power above 2; "
                "supply that power as an input of its own"
            )
        return super().multiply(first, second)


class _Finite(Input, Categorical):
    pass


UNITS.register(Input.kind, Input)
