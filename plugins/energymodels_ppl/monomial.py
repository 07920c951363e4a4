"""The term for products that `em.Product` cannot state."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Self

import numpy as np

import energymodels as em
from energymodels_ppl.algebra.sources import Array, Shape

__all__ = ["Monomial"]


class Monomial(em.Term):
    """E = −Σ factor · weight.flat[entry] · Π statistic, over flat lists of cliques.

    `slots[i]` says which statistic of the i-th selection each clique reads: 0 for a unit's value,
    or the state whose indicator it is for a categorical unit. So a mixture's [z = k]·μₖ·y keeps
    Gaussian conditionals. `is_proper` vouches that such products leave the model normalisable.
    """

    kind = "ppl.monomial"

    def __init__(
        self,
        selections: Sequence[em.Selection],
        slots: Array,
        factors: Array,
        entries: Array,
        weight: em.Param,
        is_proper: bool = False,
    ) -> None:
        super().__init__(selections)
        self.members, self.shape = [selection.units for selection in selections], factors.shape
        self.params, self.is_proper = {"weight": weight}, is_proper is True
        self._slots, self._factors, self._weights = slots, factors, entries
        self._weight_shape = np.shape(weight.value)  # type: ignore[arg-type]
        limits = [np.prod(self._weight_shape), *(np.prod(g.state_shape) for g in self.groups)]
        if not (
            factors.ndim == 1
            and np.isfinite(factors).all()
            and all(array.shape == self.shape for array in (*self.members, *slots, entries))
            and all(
                array.dtype.kind == "i" and ((array >= 0) & (array < limit)).all()
                for array, limit in zip((entries, *slots), limits, strict=True)
            )
        ):
            raise ValueError(f"the arrays of {self!r} do not suit its units and its weight")

    @classmethod
    def restore(
        cls,
        selections: Sequence[em.Selection],
        params: Mapping[str, em.Param],
        arrays: Mapping[str, Any],
        **options: Any,
    ) -> Self:
        own = (arrays[key] for key in ("slots", "factors", "entries"))
        term = cls(selections, *own, weight=params["weight"], **options)  # type: ignore[misc]
        return term.keeping(arrays.get("kept", True))

    def options(self) -> dict[str, Any]:
        return {"is_proper": self.is_proper}

    def arrays(self) -> dict[str, Array]:
        own = {"slots": self._slots, "factors": self._factors, "entries": self._weights}
        return super().arrays() | own

    def param_shape(self, role: str) -> Shape:
        return self._weight_shape

    def energy(self, values: Sequence[Array], params: Mapping[str, Array]) -> Array:
        product = -self._existing(self._factors * params["weight"].ravel()[self._weights])
        parts = zip(self.groups, values, self.members, self._slots, strict=True)
        for group, x, units, slots in parts:
            read = x[:, self._existing(units)]
            product = product * (read == self._existing(slots) if group.state_shape else read)
        return np.asarray(product.sum(axis=1))

    def expand(self, params: Mapping[str, Array]) -> Iterator[em.Monomials]:
        units, slots = ([self._existing(a) for a in rows] for rows in (self.members, self._slots))
        entries, factors = self._existing(self._weights), self._existing(self._factors)
        yield em.Monomials("weight", entries, units, slots, factors)

    def _existing(self, array: Array) -> Array:
        return array if self.kept is None else array[self.kept]


em.TERMS.register(Monomial.kind, Monomial)
