"""The kernels' tests under numba's CUDA simulator, which is chosen when numba is imported."""

import os
import subprocess
import sys
from pathlib import Path


def test_the_kernels_pass_under_the_simulator():
    tests = Path(__file__).with_name("test_kernels.py")
    environment = os.environ | {"NUMBA_ENABLE_CUDASIM": "1", "ENERGYMODELS_GPU": ""}
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", str(tests)]
    run = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout[-5000:]
    assert "skipped" not in run.stdout
