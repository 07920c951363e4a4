"""The device's tests, then its races beside THRML and PyTorch: `python -m tests.benchmarks.gpu`."""

import argparse
import os
import subprocess
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from . import report, spins
from .__main__ import enter
from .case import OURS, Case, Check, Contender
from .fitting import plain
from .glasses import lattice, regular
from .rbms import RBM, base_rate_bias

DEVICE = "cuda"
N_CHAINS, BATCH, K, RATE = 1024, 256, 10, 0.02


class Layers(NamedTuple):
    """`n_steps` sweeps of an RBM from `rows`, or updates that train one like it on them."""

    rbm: RBM
    rows: np.ndarray
    n_steps: int


def our_glass(job, share):
    import energymodels as em

    model = job.glass.to_model()
    settings = {"n_chains": job.n_chains, "warmup": job.n_sweeps - 1, "sampler": em.Gibbs()}
    return lambda seed: em.sample(model, 1, device=DEVICE, seed=seed, **settings)["s"][:, 0]


def thrml(job, share):
    import jax

    jax.config.update("jax_platforms", DEVICE)  # Without this it would fall back on the CPU.
    return spins.jax_blocks("thrml", True, job, share)


def our_sweeps(job, share):
    import energymodels as em

    model = job.rbm.to_model()
    settings = {"warmup": job.n_steps - 1, "sampler": em.Gibbs(), "init": {"v": job.rows}}
    return lambda seed: em.sample(model, 1, device=DEVICE, seed=seed, **settings)["v"][:, 0]


def our_training(job, share):
    import energymodels as em

    model, settings = job.rbm.to_model(), plain(BATCH, RATE)
    settings |= {"rule": em.PCD(K, n_chains=BATCH, redraw=False)}
    settings |= {"epochs": job.n_steps * BATCH // len(job.rows), "device": DEVICE}
    return lambda seed: RBM.from_model(em.fit(model, job.rows, seed=seed, **settings).model)


def torch_sweeps(v, weight, visible_bias, hidden_bias):
    import torch

    for _ in range(K):
        means = hidden_bias.addmm(v, weight).sigmoid_()
        means = visible_bias.addmm(torch.rand_like(means).lt_(means), weight.T).sigmoid_()
        v = torch.rand_like(means).lt_(means)
    return v


def torch_update(chains, batch, weight, visible_bias, hidden_bias):
    """PCD with the gradient written out, and both phases in each matrix product."""
    import torch

    chains = torch_sweeps(chains, weight, visible_bias, hidden_bias)
    v, steps = torch.cat([batch, chains]), batch.new_full((len(batch),), RATE / len(batch))
    steps = torch.cat([steps, -steps])
    means = hidden_bias.addmm(v, weight).sigmoid_() * steps[:, None]
    weight.addmm_(v.T, means)
    visible_bias.addmv_(v.T, steps)
    hidden_bias += means.sum(0)
    return chains


def pytorch(trains, mode, job, share):
    import torch

    step = torch_update if trains else torch_sweeps
    step = torch.compile(step, mode=mode) if mode else step
    rows = torch.tensor(job.rows, dtype=torch.float32, device=DEVICE)
    start = [torch.tensor(array, device=DEVICE) for array in job.rbm]
    parameters, batches = [array.clone() for array in start], rows.split(BATCH)
    for array in parameters:  # CUDA graphs then need no copy of them, and may update them.
        torch._dynamo.mark_static_address(array)

    @torch.no_grad()
    def run(seed):
        torch.manual_seed(seed)
        for array, value in zip(parameters, start, strict=True):
            array.copy_(value)
        v = batches[0] if trains else rows
        for index in range(job.n_steps if trains else job.n_steps // K):
            batch = [batches[index % len(batches)]] if trains else []
            v = step(v, *batch, *parameters)
            v = v.clone() if mode else v  # A CUDA graph writes over its last output.
        return RBM(*(array.cpu().numpy() for array in parameters)) if trains else v.cpu().numpy()

    return run


def glass_race(glass, n_sweeps):
    case = spins.race(glass, n_sweeps, target=3, n_chains=N_CHAINS)
    return replace(case, contenders=[Contender(OURS, our_glass), Contender("thrml", thrml)])


def rbm_race(n_visible, n_hidden, n_steps, trains):
    """The rows are noisy copies of 16 random patterns, so that no data set is needed."""
    rng, n_rows = np.random.default_rng(0), 20 * BATCH if trains else N_CHAINS
    patterns = rng.random((16, n_visible)) < 0.2
    rows = patterns[rng.integers(16, size=n_rows)] ^ (rng.random((n_rows, n_visible)) < 0.05)
    rows, spread = rows.astype(np.uint8), 0.01 if trains else 2 / np.sqrt(n_visible)
    weight = rng.normal(0, spread, (n_visible, n_hidden)).astype(np.float32)
    rbm = RBM(weight, base_rate_bias(rows), np.zeros(n_hidden, np.float32))

    def check(outputs):
        if trains:
            scores = [found.pseudo_likelihood(rows).mean() for (found,) in outputs]
            return Check.of_mean(np.array(scores), slack=0.05)
        return Check.of_mean(rbm.free_energy(np.concatenate([v for (v,) in outputs])), slack=0)

    work = f"updates of PCD-{K}, batch {BATCH}" if trains else f"sweeps of {N_CHAINS:,} chains"
    modes = {"eager": None, "compiled": "default", "compiled, CUDA graphs": "reduce-overhead"}
    return Case(
        title=f"{n_visible:,}×{n_hidden:,} RBM, {n_steps:,} {work}",
        job=Layers(rbm, rows, n_steps),
        contenders=[
            Contender(OURS, our_training if trains else our_sweeps),
            *(Contender("torch", partial(pytorch, trains, m), name) for name, m in modes.items()),
        ],
        check=check,
        check_name="log pseudo-likelihood" if trains else "free energy",
        target=2,
        speed=lambda seconds: f"{1e3 * seconds / n_steps:.3g} ms a step",
    )


CASES = {
    "lattice": lambda: glass_race(lattice(256, 256), 5_000),
    "sparse": lambda: glass_race(regular(4096, 16), 20_000),
    "gibbs-small": lambda: rbm_race(784, 500, 20_000, trains=False),
    "gibbs-large": lambda: rbm_race(4096, 4096, 5_000, trains=False),
    "pcd-small": lambda: rbm_race(784, 500, 4_000, trains=True),
    "pcd-large": lambda: rbm_race(4096, 4096, 2_000, trains=True),
}


def main():
    parser = argparse.ArgumentParser("python -m tests.benchmarks.gpu", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=["tests", *CASES], default=["tests", *CASES])
    parser.add_argument("--repeats", type=int, default=5, help="timed runs (default: 5)")
    options = parser.parse_args(namespace=argparse.Namespace(contenders=None))
    from energymodels_cuda import NoGpuError, open_gpu

    try:
        cuda = open_gpu().runtime.xp.cuda
    except NoGpuError as error:
        sys.exit(str(error))
    if "tests" in options.only:
        command = [sys.executable, "-m", "pytest", Path(__file__).parents[1] / "energymodels_cuda"]
        if subprocess.run(command, env=os.environ | {"ENERGYMODELS_GPU": "1"}).returncode:
            sys.exit("The device's tests failed, so there is nothing worth timing.")
    print(report.header(report.RACE_COLUMNS))
    lines = []
    for name in filter(CASES.__contains__, options.only):
        case = CASES[name]()
        results = {contender: enter(case, contender, options) for contender in case.contenders}
        lines += (rows := list(report.race_rows(name, case, results)))
        print(*rows, sep="\n", flush=True)
    card = cuda.runtime.getDeviceProperties(cuda.Device().id)["name"].decode()
    print(report.machine({OURS, "numba-cuda", "cupy-cuda12x", "jax", "thrml", "torch"}), card + ".")
    if any(report.ALARM in line for line in lines):
        sys.exit(f"A run failed or gave a wrong result: see the rows marked {report.ALARM}.")


if __name__ == "__main__":
    main()
