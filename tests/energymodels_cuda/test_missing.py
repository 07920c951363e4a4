"""Asking for a GPU that is not there."""

import sys
from types import SimpleNamespace
from unittest import mock

import pytest

import energymodels as em
from energymodels.registry import DEVICES
from energymodels_cuda import NoGpuError, open_gpu

VERBS = {
    "sample": em.sample,
    "log_partition": em.log_partition,
    "minimize": em.minimize,
    "fit": lambda model, device: em.fit(model, [[0, 1]], device=device),
}


@pytest.fixture(autouse=True)
def _registered(monkeypatch):
    """As the entry point has it, even if the project runs from its folder."""
    monkeypatch.setitem(DEVICES._offers, "cuda", [])
    monkeypatch.setitem(DEVICES._defined, "cuda", open_gpu)


@pytest.mark.parametrize("verb", VERBS.values(), ids=VERBS)
def test_missing_libraries_are_named(verb, monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    with pytest.raises(NoGpuError, match=r"needs numba-cuda and CuPy.*pip install 'numba-cuda"):
        verb(em.rbm(2, 1), device="cuda")


def test_a_missing_card_is_named(monkeypatch):
    cuda = SimpleNamespace(
        Device=mock.Mock(side_effect=OSError("cudaErrorNoDevice")),
        runtime=SimpleNamespace(CUDARuntimeError=OSError),
    )
    pytest.importorskip("numba_cuda")
    monkeypatch.setitem(sys.modules, "cupy", SimpleNamespace(cuda=cuda))
    with pytest.raises(NoGpuError, match=r"no usable NVIDIA GPU was found \(cudaErrorNoDevice\)"):
        em.sample(em.rbm(2, 1), device="cuda")


def test_an_unknown_device_is_no_reason_to_use_the_cpu():
    with pytest.raises(ValueError, match=r"'gpu' is not defined.*'cuda'"):
        em.sample(em.rbm(2, 1), device="gpu")
