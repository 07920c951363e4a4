"""Parallel tempering on the device: the engine's swaps, with a thread for each ladder."""

from typing import cast

import numpy as np

from energymodels.engine.ladders import LadderSweeps
from energymodels.engine.source import Rungs
from energymodels_cuda._sweep_kernels import swap
from energymodels_cuda.chains import GpuChains
from energymodels_cuda.recorder import Recorder

__all__ = ["run_ladders"]


def run_ladders(work: LadderSweeps) -> None:
    replicas, top = cast(GpuChains, work.replicas), cast(GpuChains, work.top)
    device, xp, n_ladders = replicas.device, replicas.device.runtime.xp, top.n_chains
    rungs = Rungs._make(map(device.put, work.rungs))
    summed = top.tiles._replace(
        path=xp.zeros((replicas.n_chains, 2, 1), np.float32),
        scores=xp.zeros((replicas.n_chains, 3, 1), np.float64),
    )
    launch, recorder = device.runtime.bind(swap, summed, rungs), Recorder(top, work.outputs)
    path = replicas.by_worker(replicas.tiles.path[0, :, 0])
    firsts = device.put(np.arange(n_ladders) * len(rungs.points))

    launch(n_ladders, 0)
    for sweep in range(work.n_sweeps):
        path[...] = summed.path.transpose(1, 2, 0)
        replicas.sweep_once(work.actions)
        summed.scores[:, :, 0] = replicas.summed_scores().T
        launch(n_ladders, 1)
        if recorder.is_due(sweep) or sweep == work.n_sweeps - 1:
            holders = firsts + rungs.holders[:n_ladders, -1]
            top.tiles.state[...] = replicas.tiles.state.take(holders, axis=2)
        if recorder.is_due(sweep):
            recorder.record()
    recorder.finish()
    for host, array in zip(work.rungs[1:], rungs[1:], strict=True):
        host[...] = device.get(array)
    replicas.check()
