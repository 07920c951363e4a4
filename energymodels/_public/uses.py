"""Public names."""

from energymodels.inference.completion import complete
from energymodels.inference.denoising import denoise

__all__ = ["complete", "denoise"]
