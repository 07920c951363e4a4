"""Public names."""

from energymodels.inference.completion import complete
from energymodels.inference.denoising import denoise
from energymodels.inference.feed_forward import DenseLayer, feed_forward
from energymodels.inference.memories import Memories, spurious_memories
from energymodels.model.receptive_fields import receptive_fields

__all__ = [
    "DenseLayer",
    "Memories",
    "complete",
    "denoise",
    "feed_forward",
    "receptive_fields",
    "spurious_memories",
]
