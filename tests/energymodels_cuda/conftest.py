"""The device that the tests run on.

With ENERGYMODELS_GPU=1 it is the card. Otherwise it is the simulator if NUMBA_ENABLE_CUDASIM=1 is
set, and else the emulator, for which numba-cuda must be installed. ENERGYMODELS_GPU=emulator runs
the slow tests on that too.
"""

import os
from unittest import mock

import pytest

from energymodels.registry import DEVICES
from energymodels_cuda import open_gpu


@pytest.fixture(scope="session")
def any_gpu():
    if os.environ.get("ENERGYMODELS_GPU", "") not in ("", "emulator"):
        yield open_gpu()
    elif os.environ.get("NUMBA_ENABLE_CUDASIM"):
        from tests.energymodels_cuda.simulator import simulated_gpu

        yield simulated_gpu()
    else:
        pytest.importorskip("numba_cuda")
        from tests.energymodels_cuda.emulator import emulated_gpu

        with emulated_gpu() as gpu:
            yield gpu


@pytest.fixture(scope="module")
def gpu(any_gpu):
    """It is also what `device="cuda"` finds."""
    with (
        mock.patch.dict(DEVICES._offers, cuda=[]),
        mock.patch.dict(DEVICES._defined, cuda=lambda: any_gpu),
    ):
        yield any_gpu
