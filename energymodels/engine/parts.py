"""What the engine's backend is built from."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from energymodels.engine.batch import Batch
from energymodels.engine.block_update import BlockUpdate
from energymodels.engine.chains import Chains
from energymodels.engine.statistics import Statistics
from energymodels.numerics.arrays import Array

__all__ = ["Parts"]


class Parts(NamedTuple):
    """The CPU's. A device with its own shares the phases, centering and the order of an update."""

    # The host's array where the run's lie, and back. Either may return the array itself.
    put: Callable[[Array], Array] = np.asarray
    get: Callable[[Array], Array] = np.asarray
    chains: Callable[..., Chains] = Chains
    batch: Callable[..., Batch] = Batch
    statistics: Callable[..., Statistics] = Statistics
    blocks: Callable[..., Any] = BlockUpdate
