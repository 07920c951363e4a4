"""Probabilistic programs: effective draws a second beside PyMC, and the time to compile.

Run `python -m tests.benchmarks.programs` in an environment that has PyMC and ArviZ.
"""

import argparse
import statistics
from functools import partial

import numpy as np

from . import report
from .case import OURS, Case, Check, Contender
from .measure import measure, timed

SIDE, COUPLING, NOISE = 16, 0.4, 0.1
TARGET = 1000
COLUMNS = (
    "Contender",
    "Median s (min–max)",
    "Effective draws",
    "A second",
    "Peak MB",
    "Largest error",
    "× PyMC",
)


def noisy_disc(side):
    rows, columns = np.indices((side, side)) - (side - 1) / 2
    flips = np.random.default_rng(0).random((side, side)) < NOISE
    return ((np.hypot(rows, columns) < side / 3) ^ flips).astype(np.int64)


def denoising(noisy):
    import energymodels_ppl as ppl

    @ppl.program
    def program():
        image = ppl.sample("image", ppl.Bernoulli(0.5), shape=noisy.shape)
        s = 2 * image - 1
        ppl.factor("smooth", COUPLING * ((s[1:] * s[:-1]).sum() + (s[:, 1:] * s[:, :-1]).sum()))
        ppl.observe("noisy", ppl.Bernoulli(ppl.where(image, 1 - NOISE, NOISE)), noisy)

    return program()


def ours(use_gibbs, noisy, share):
    """Compiling the program and warming up are on the clock."""
    import energymodels as em

    settings = {"n_chains": 64, "sampler": em.Gibbs() if use_gibbs else None}
    return lambda seed: em.sample(denoising(noisy), 1000, seed=seed, **settings)["image"]


def pymc(mode, noisy, share):
    """Compiling and warming up are off the clock, and the step is called with no trace."""
    import pymc as pm

    with pm.Model() as model:
        image = pm.Bernoulli("image", 0.5, shape=noisy.shape)
        s = 2 * image - 1
        pm.Potential("smooth", COUPLING * ((s[1:] * s[:-1]).sum() + (s[:, 1:] * s[:, :-1]).sum()))
        pm.Bernoulli("noisy", pm.math.where(image, 1 - NOISE, NOISE), observed=noisy)
        step = pm.BinaryGibbsMetropolis([image], rng=share.seed(0), compile_kwargs={"mode": mode})
    point = model.initial_point()

    def run(seed, n_draws=1000):
        nonlocal point
        draws = np.empty((1, n_draws, *noisy.shape), np.int8)
        for draw in draws[0]:
            point, _ = step.step(point)
            draw[...] = point["image"]
        return draws

    run(0, 100)
    return run


def effective_draws(exact, outputs):
    """The median pixel's effective size in the last run, and the largest error of a marginal."""
    import arviz
    import xarray

    draws = np.concatenate(outputs[-1]).reshape(-1, 1000, exact.size)
    dataset = xarray.Dataset({"image": (("chain", "draw", "pixel"), draws)})
    size = np.median(arviz.ess(dataset, method="mean")["image"])
    return Check(float(size), float(np.abs(draws.mean(axis=(0, 1)) - exact.ravel()).max()))


def race(n_repeats):
    import energymodels as em

    noisy = noisy_disc(SIDE)
    exact = em.marginals(denoising(noisy), method="exact")["image"].value
    contenders = [
        Contender("pymc", partial(pymc, "NUMBA"), "numba", per_core=True),
        Contender("pymc", partial(pymc, "CVM"), "C", per_core=True),
        Contender(OURS, partial(ours, True), "Gibbs"),
        Contender(OURS, partial(ours, False), "default, which is exact"),
    ]
    case = Case("", noisy, contenders, partial(effective_draws, exact), "", TARGET)
    yield report.header(COLUMNS)
    best = 0.0
    for contender in contenders:
        result = measure(case, contender, n_repeats)
        size, error = result.check
        rate = size / result.median
        best = best if contender.package == OURS else max(best, rate)
        seconds = f"{result.median:.3g} ({min(result.seconds):.3g}–{max(result.seconds):.3g})"
        figures = (f"{x:,.0f}" for x in (size, rate, result.peak_bytes / 1e6))
        ratio = f"{rate / best:,.0f}" if contender.package == OURS else ""
        yield report.row([contender.name, seconds, *figures, f"{error:.3f}", ratio])
    yield f"\nThe target is {TARGET:,}×."


def compile_times(n_repeats):
    noisy = noisy_disc(512)
    steps = {
        "compiles": lambda: denoising(noisy),
        "compiles and is lowered for the samplers": lambda: denoising(noisy).coefficients,
    }
    for title, step in steps.items():
        seconds = statistics.median(timed(step)[0] for _ in range(n_repeats))
        yield f"The program on 512×512 pixels {title} in {seconds:.2g} s."


def rbm_times(n_repeats):
    import energymodels as em
    import energymodels_ppl as ppl

    weight = np.random.default_rng(0).normal(0, 0.05, (784, 500))

    @ppl.program
    def program():
        v = ppl.sample("v", ppl.Bits(), shape=784)
        ppl.factor(v @ weight @ ppl.sample("h", ppl.Bits(), shape=500, hidden=True))

    models = {
        "program": program(),
        "model": em.rbm(784, 500).with_parameters({"v-h.weight": weight}),
    }
    for title, model in models.items():
        run = partial(em.sample, model, 1, n_chains=256, warmup=299, sampler=em.Gibbs(), seed=0)
        run()
        seconds = statistics.median(timed(run)[0] for _ in range(n_repeats))
        yield f"A 784×500 RBM as a {title} takes {seconds / 0.3:.2f} ms a sweep of 256 chains."


def main():
    parser = argparse.ArgumentParser("python -m tests.benchmarks.programs", description=__doc__)
    parser.add_argument("--repeats", type=int, default=3, metavar="N", help="timed runs")
    n_repeats = parser.parse_args().repeats
    for part in (race, compile_times, rbm_times):
        for line in part(n_repeats):
            print(line, flush=True)
    print(report.machine({OURS, "arviz", "numba", "numpy", "pymc"}))


if __name__ == "__main__":
    main()
