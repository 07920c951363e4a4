"""Drawing a variable from its distribution, once its parents have values."""

from collections.abc import Mapping

import numpy as np

from energymodels_ppl.algebra.sources import Array, as_numbers
from energymodels_ppl.trace import Site

__all__ = ["draw_forward"]


def draw_forward(
    site: Site, values: Mapping[str, Array], count: int, rng: np.random.Generator
) -> dict[str, Array]:
    """The site's units as (row, size), given its parents and the params in that form."""
    (variable,), distribution = site.variables, site.distribution
    assert distribution is not None
    batch = variable.shape[: len(variable.shape) - len(distribution.event_shape)]
    arguments = {}
    for name, (argument, n_inner) in distribution.arguments.items():
        shape = batch + argument.shape[argument.ndim - n_inner :]
        rows = argument.broadcast_to(shape).evaluate(values)
        arguments[name] = np.broadcast_to(rows, (count, *shape))
    drawn = np.asarray(distribution.draw(rng, (count, *batch), **arguments), np.float64)
    if site.held:
        held = as_numbers(variable.group, site.held)
        drawn = np.where(np.isnan(held), drawn, held)
    return {variable.name: drawn.reshape(count, variable.group.size)}
