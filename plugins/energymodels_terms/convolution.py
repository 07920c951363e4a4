"""A coupling whose weights are the same at every position."""

from collections.abc import Iterable
from typing import Any

import numpy as np

import energymodels as em

__all__ = ["convolution"]


def convolution(
    image: em.Group | em.Selection, maps: em.Group, filters: Any, stride: int | Iterable[int] = 1
) -> em.Term:
    """E = −Σ maps[p, m]·(filters[m]·window(p)), over the windows of `image` that fit whole.

    `filters` has shape (m, *window), and `maps` has (*positions, m). A window takes whole any
    axes of the image past those of the positions, such as colours.

    >>> v, h = em.Binary("v", (6, 6)), em.Binary("h", (4, 4, 2), hidden=True)
    >>> em.Model(convolution(v, h, np.ones((2, 3, 3)))).family
    'rbm'
    """
    shape = np.shape(getattr(filters, "value", filters))
    if len(shape) != 1 + len(image.shape) or not 1 < len(maps.shape) <= len(shape):
        raise ValueError(
            f"filters has shape {shape} and maps has {maps.shape}; expected (m, *window) and "
            f"(*positions, m), for an image of shape {image.shape}"
        )
    size = shape[1 : len(maps.shape)]
    layer = em.receptive_fields(image, f"{maps.name} ", size, stride=stride, n_maps=shape[0])
    windows, hidden = layer.terms[0].selections
    if hidden.group.shape != maps.shape:
        raise ValueError(f"{maps.name!r} has shape {maps.shape}; expected {hidden.group.shape}")
    return em.Product(windows, em.Selection(maps, hidden.units), weight=filters)
