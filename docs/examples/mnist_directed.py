"""Train a Helmholtz machine or a deep belief network on binarized MNIST, and score it.

Usage: python docs/examples/mnist_directed.py binarized_mnist.npz NAME [SPLIT]

NAME is wake-sleep, reweighted or dbn. The model is saved under that name in the current folder, and
a later run only scores it. SPLIT is "test", the default, or "valid" for choosing settings.
"""

import pathlib
import sys
import time

import numpy as np
from annealed_score import annealed_score

import energymodels as em


def wake_sleep(train):
    # Wake-sleep ends higher if its hidden units start out nearly silent.
    silent = {f"{side}{name}.bias": -4 for side in ("", "recognition.") for name in ("h1", "h2")}
    model = em.dbm(784, 200, 200).directed().with_parameters(silent)
    settings = {"optimizer": em.Adam(0.03, momentum=0.9), "centering": False, "weight_decay": 2e-5}
    return em.fit(model, train, rule=em.WakeSleep(), epochs=300, seed=0, **settings).model


def reweighted(train):
    return em.fit(em.dbm(784, 200, 200, 200).directed(), train, epochs=120, seed=0).model


def dbn(train):
    # The first layer is trained apart only so that it can have more epochs than the second.
    settings = {"rule": em.PCD(8, redraw=False), "weight_decay": 2.5e-4}
    first = em.fit(em.rbm(784, 500), train, epochs=120, seed=0, **settings).model
    stack = first + em.Coupling(first.groups["h"], em.Binary("g", 2000, hidden=True))
    rule = em.UpDown(8, pretraining=settings | {"epochs": 8, "optimizer": em.Adam(5e-4)})
    settings |= {"rule": rule, "optimizer": em.Adam(1e-4)}
    return em.fit(stack.directed(keep_top=True), train, epochs=1, seed=0, **settings).model


# Each with the draws in the bound that its published figure has: 1 is the variational bound.
RECIPES = {"wake-sleep": (wake_sleep, 1), "reweighted": (reweighted, 1000), "dbn": (dbn, 1)}

data, name = np.load(sys.argv[1]), sys.argv[2]
split = sys.argv[3] if len(sys.argv) > 3 else "test"
(recipe, n_draws), path = RECIPES[name], pathlib.Path(f"mnist_{name}.em")
with em.threads(1):
    if not path.exists():
        began = time.process_time()
        em.save(recipe(data["train"]), path)
        print(f"Trained in {time.process_time() - began:.0f} s of one core", flush=True)
    model = em.load(path)
    if model.top:
        print(split, annealed_score(model, data[split], n_draws=n_draws))
    else:
        print(split, em.log_likelihood(model, data[split], n_draws=n_draws, seed=0))
