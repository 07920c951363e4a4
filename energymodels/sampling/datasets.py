"""Draws as an xarray dataset, the form that ArviZ reads."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from energymodels.numerics.arrays import Array
from energymodels.units import Group

__all__ = ["as_dataset"]


def as_dataset(draws: Mapping[Group, Array], one_hot: bool, attributes: Mapping[str, Any]) -> Any:
    """A variable for each group, from its values as numbers of shape (chain, draw, size)."""
    import xarray

    variables = {
        group.name: xarray.DataArray(**_variable(group, values, one_hot))
        for group, values in draws.items()
    }
    for variable in variables.values():
        if taken := variables.keys() & variable.coords.keys():
            raise ValueError(
                f"the group {taken.pop()!r} has the name of one of the dataset's coordinates; "
                "rename it, or leave it out with groups="
            )
    return xarray.Dataset(variables, attrs=attributes)


def _variable(group: Group, values: Array, one_hot: bool) -> dict[str, Any]:
    values = values.reshape(*values.shape[:2], *group.shape)
    axes = [f"{group.name}_dim_{axis}" for axis in range(len(group.shape))]
    dims = ["chain", "draw", *axes]
    coords: dict[str, Any] = dict(zip(dims, map(np.arange, values.shape), strict=True))
    attrs: dict[str, Any] = {"kind": group.kind}
    if group.labels and len(axes) == 1:
        coords[axes[0]] = _coordinate(group.labels)
    elif group.labels:  # ArviZ 1 fails on a coordinate that spans several dimensions.
        attrs["labels"] = _coordinate(group.labels).tolist()

    states = group.decode(np.arange(group.n_states)) if group.state_shape else np.zeros(0)
    if one_hot and group.state_shape:
        dims.append(f"{group.name}_state")
        coords[dims[-1]] = _coordinate(states.tolist())
        data = (values[..., None] == np.arange(group.n_states)).view(np.int8)
    elif states.dtype.kind in "iuf":
        data = np.array(group.decode(values))
    else:
        attrs["states"] = list(map(str, states))
        data = values.astype(np.min_scalar_type(-group.n_states))
    return {"data": data, "dims": dims, "coords": coords, "attrs": attrs}


def _coordinate(labels: Sequence[Hashable]) -> Array:
    """Labels of one plain type as they are, and others as text: a tuple would read as an index."""
    plain = [label.item() if isinstance(label, np.generic) else label for label in labels]
    if set(map(type, plain)) in ({str}, {int}, {float}):
        return np.array(plain)
    texts = list(map(str, plain))
    return np.array(texts if len(set(texts)) == len(texts) else list(map(repr, plain)))
