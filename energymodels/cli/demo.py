"""Train an RBM on scikit-learn's 8×8 digits, score it, and draw what it learned."""

import argparse
from pathlib import Path

import numpy as np

from energymodels import plot
from energymodels.cli.output import report, say
from energymodels.inference import log_likelihood, marginals, reconstruct
from energymodels.io.atomic import replacing
from energymodels.learning import fit
from energymodels.model.model import Model
from energymodels.model.shortcuts import rbm
from energymodels.numerics.streams import generator
from energymodels.sampling import Gibbs, sample

__all__ = ["add_arguments", "run"]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-o", "--output", type=Path, default="demo.png", help="the picture to write"
    )


def run(options: argparse.Namespace) -> None:
    from matplotlib.figure import Figure
    from sklearn.datasets import load_digits

    rng = generator(options.seed)
    digits = rng.permutation(load_digits().data >= 8)
    train, validation, test = np.split(digits, [1300, 1500])
    with replacing(options.output) as file:  # Opened first, so that a bad path fails at once.
        model, history = result = fit(rbm(64, 64), train, validation=validation, seed=rng)
        if result.interrupted:
            raise KeyboardInterrupt
        independent = fit(Model(model.groups["v"]), train, progress=False, seed=rng).model
        baseline, score = log_likelihood(independent, test), log_likelihood(model, test, seed=rng)
        say(
            options,
            f"Log-likelihood of {len(test)} held-out digits",
            f"  independent pixels:   {baseline}",
            f"  RBM, 64 hidden units: {score}",
        )

        figure = Figure(figsize=(11, 10), layout="constrained")
        (filters, pairs), (draws, curve) = figure.subplots(2, 2)
        plot.filters(model, filters).set_title("Filters")
        rows = [test[:32].reshape(4, 8, 64), np.reshape(reconstruct(model, test[:32]), (4, 8, 64))]  # type: ignore[arg-type]
        plot.images(np.stack(rows, axis=1).reshape(64, 64), pairs)
        pairs.set_title("Held-out digits, each above its reconstruction")
        samples = sample(model, 1, n_chains=64, sampler=Gibbs(), warmup=2000, seed=rng)
        chances = marginals(model, given={"h": samples["h"][:, 0]})["v"].value
        plot.images(chances, draws).set_title("Samples from noise, as p(v | h)")
        plot.learning_curve(history, curve).set_title("Learning curve")
        figure.savefig(file, format=options.output.suffix[1:] or "png", dpi=100)
    facts = {"output": str(options.output), "independent": baseline.value, "rbm": score.value}
    report(options, facts, f"Wrote {options.output}")
