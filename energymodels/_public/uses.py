"""Public names."""

from energymodels.inference.completion import complete
from energymodels.inference.denoising import denoise
from energymodels.inference.feed_forward import DenseLayer, feed_forward
from energymodels.inference.memories import Memories, spurious_memories
from energymodels.learning.capacity import Capacity, capacity
from energymodels.learning.discriminative import Discriminative
from energymodels.learning.exact_gradient import ExactGradient
from energymodels.learning.pseudolikelihood import MPF, Pseudolikelihood
from energymodels.learning.storage import Hebb, Unlearning
from energymodels.model.receptive_fields import receptive_fields
from energymodels.model.sparse_table import SparseTable

__all__ = [
    "MPF",
    "Capacity",
    "DenseLayer",
    "Discriminative",
    "ExactGradient",
    "Hebb",
    "Memories",
    "Pseudolikelihood",
    "SparseTable",
    "Unlearning",
    "capacity",
    "complete",
    "denoise",
    "feed_forward",
    "receptive_fields",
    "spurious_memories",
]
