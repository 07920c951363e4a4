"""Train a Boltzmann machine on binarized MNIST, and score it on the test set.

Usage: python docs/examples/mnist_boltzmann.py binarized_mnist.npz rbm16|rbm500|dbm
"""

import sys
import time

import numpy as np
from annealed_score import annealed_score

import energymodels as em

# The settings were chosen on the validation set.
MACHINES = {
    "rbm16": (em.rbm(784, 16), {"epochs": 50}),
    "rbm500": (
        em.rbm(784, 500),
        {"epochs": 120, "rule": em.PCD(8, redraw=False), "weight_decay": 2.5e-4},
    ),
    "dbm": (
        em.dbm(784, 500, 1000),
        {"epochs": 80, "optimizer": em.Adam(0.003), "weight_decay": 1e-4},
    ),
}

data, name = np.load(sys.argv[1]), sys.argv[2]
machine, settings = MACHINES[name]
with em.threads(1):
    began = time.process_time()
    model = em.fit(machine, data["train"], seed=0, **settings).model
    print(f"Trained in {time.process_time() - began:.0f} s of one core", flush=True)
    em.save(model, f"mnist_{name}.em")
    posterior = "mean_field" if model.family == "dbm" else "exact"
    print("Test log-likelihood:", annealed_score(model, data["test"], posterior=posterior))
