"""Train a Helmholtz machine or a deep belief network on binarized MNIST, and score it.

Usage: python docs/examples/mnist_directed.py binarized_mnist.npz NAME [SPLIT]

NAME is wake-sleep, reweighted or dbn. The model is saved under that name in the current folder, and
a later run only scores it. SPLIT is "test", the default, or "valid" for choosing settings.
"""

import pathlib
import sys
import time

import numpy as np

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
    first = em.fit(em.dbm(784, 500), train, epochs=80, seed=0).model
    model = em.dbm(784, 500, 2000).with_parameters(first.parameters).directed(keep_top=True)
    rule = em.UpDown(pretraining={"epochs": 15})
    return em.fit(model, train, rule=rule, epochs=1, seed=0).model


# Each with the draws in the bound that its published figure has: 1 is the variational bound.
RECIPES = {"wake-sleep": (wake_sleep, 1), "reweighted": (reweighted, 1000), "dbn": (dbn, 1)}

data, name = np.load(sys.argv[1]), sys.argv[2]
split = sys.argv[3] if len(sys.argv) > 3 else "test"
(recipe, n_draws), path = RECIPES[name], pathlib.Path(f"mnist_{name}.em")
if not path.exists():
    began = time.process_time()
    em.save(recipe(data["train"]), path)
    print(f"Trained in {time.process_time() - began:.0f} s of processor time")
model = em.load(path)

# Short annealing runs flatter a top's log Z, so double the steps until it stands still.
n_steps, earlier, log_z = 10_000, np.inf, em.log_partition(model, n_steps=10_000, seed=0)
while not log_z.exact and abs(log_z.value - earlier) > 0.1:
    n_steps, earlier = 2 * n_steps, log_z.value
    log_z = em.log_partition(model, n_steps=n_steps, seed=0)
print(split, em.log_likelihood(model, data[split], n_draws=n_draws, n_steps=n_steps, seed=0))
