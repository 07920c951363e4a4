"""What the engine's backend is built from."""

from collections.abc import Callable
from typing import Any, NamedTuple

from energymodels.engine.arithmetic import CPU, Arithmetic
from energymodels.engine.batch import Batch
from energymodels.engine.chains import Chains
from energymodels.engine.updates import BlockUpdate

__all__ = ["CPU_PARTS", "Parts"]


class Parts(NamedTuple):
    """A device that has its own of these shares the phases and the order of an update."""

    where: Arithmetic
    chains: Callable[..., Chains]
    batch: Callable[..., Batch]
    blocks: Callable[..., Any]


CPU_PARTS = Parts(CPU, Chains, Batch, BlockUpdate)
