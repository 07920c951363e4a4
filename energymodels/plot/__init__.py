"""Pictures of models and results. Each function draws on the axes it is given, and returns them.

With no axes it makes a new pyplot figure. matplotlib is imported only then, or when drawing.
"""

from energymodels.plot.curves import learning_curve, traces
from energymodels.plot.graphs import architecture, factor_graph
from energymodels.plot.grids import completions, images, samples
from energymodels.plot.weights import couplings, filters

__all__ = [
    "architecture",
    "completions",
    "couplings",
    "factor_graph",
    "filters",
    "images",
    "learning_curve",
    "samples",
    "traces",
]
