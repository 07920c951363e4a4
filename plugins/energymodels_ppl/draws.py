"""Draws under a program's own names."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

import energymodels as em
from energymodels_ppl.algebra.expr import Expr
from energymodels_ppl.algebra.nodes import Leaf
from energymodels_ppl.algebra.sources import Array, Shape, Variable
from energymodels_ppl.compilation import CompiledModel, parameter_values
from energymodels_ppl.trace import Site

__all__ = ["Draws"]


class Draws(Mapping[str, Array]):
    """Variables and deterministic values by name, each as (chain, draw, *shape).

    `samples` is the `em.Samples` behind a posterior, with its diagnostics.
    """

    def __init__(
        self,
        model: CompiledModel,
        sites: Mapping[str, Site],
        shape: Shape,
        units: Callable[[str], Array],
        samples: em.Samples | None = None,
    ) -> None:
        self.n_chains, self.n_draws = shape
        self.samples = samples
        # The program's params as the model holds them, each as one row.
        self.learned = parameter_values(model.trace, model.parameters)
        # `units` gives a group's values as numbers, of shape (chain × draw, size).
        self._sites, self._units = sites, units
        self._arrays: dict[str, Array] = {}

    def __getitem__(self, name: str) -> Array:
        if name not in self._sites:
            raise KeyError(f"the draws have no {name!r}; they have {list(self)[:20]}")
        if name not in self._arrays:
            states, numbers = self._sites[name].values[name].states, self._numbers(name)
            self._arrays[name] = (
                em.Categorical(name, states=states).decode(numbers) if states else numbers
            )
        return self._arrays[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._sites)

    def __len__(self) -> int:
        return len(self._sites)

    def __contains__(self, name: object) -> bool:
        return name in self._sites

    def __repr__(self) -> str:
        shown = ", ".join(f"{name} {s.values[name].shape}" for name, s in self._sites.items())
        return f"Draws({self.n_chains} chains × {self.n_draws} draws: {shown})"

    def to_xarray(self) -> Any:
        """An `xarray.Dataset` that ArviZ takes, whose axes have their plates' names and labels.

        Labelled states appear as their positions, with the labels in the attribute "states".
        """
        try:
            import xarray
        except ImportError:
            raise ImportError("to_xarray needs xarray; pip install xarray") from None

        coordinates: dict[str, Any] = {"chain": range(self.n_chains), "draw": range(self.n_draws)}
        arrays = {}
        for name, site in self._sites.items():
            value, dims = site.values[name], ["chain", "draw"]
            for axis, size in enumerate(value.shape):
                plate = site.plates[axis] if axis < len(site.plates) else None
                labels = plate.labels if plate else _own_labels(value)
                found = np.fromiter(labels, object) if labels else np.arange(size)
                # Two plates may have one name and different labels, and a variable a plate's name.
                is_free = plate and plate.name not in (*self._sites, *dims)
                dim = plate.name if plate and is_free else f"{name}_dim_{axis}"
                if not np.array_equal(coordinates.get(dim, found), found):
                    dim = f"{name}_dim_{axis}"
                coordinates[dim] = found
                dims.append(dim)
            states = {"states": list(value.states)} if value.states else {}
            arrays[name] = dims, self._numbers(name), states
        return xarray.Dataset(arrays, coordinates)

    def _numbers(self, name: str) -> Array:
        value = self._sites[name].values[name]
        groups = {leaf.variable.name for leaf, _ in value.node.variables}
        rows = value.evaluate(self.learned | {group: self._units(group) for group in groups})
        rows = np.broadcast_to(rows, (self.n_chains * self.n_draws, *value.shape))
        variable = _variable(value)
        is_whole = variable and (variable.is_count or variable.group.n_states)
        dtype: type = np.float64
        if value.states or (is_whole and (rows == np.floor(rows)).all()):
            dtype = np.int8 if variable and variable.is_two_state else np.int64
        return rows.astype(dtype).reshape(self.n_chains, self.n_draws, *value.shape)


def _variable(value: Expr) -> Variable | None:
    node = value.node
    return node.source if isinstance(node, Leaf) and isinstance(node.source, Variable) else None


def _own_labels(value: Expr) -> Any:
    """The labels of the units that a value lists, as those of a graph's nodes."""
    variable = _variable(value)
    if variable and value.ndim == 1 and value.node == Leaf.whole(variable):
        return variable.group.labels if value.shape == variable.shape else None
    return None
