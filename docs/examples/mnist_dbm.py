"""Train a 784-500-1000 deep Boltzmann machine on binarized MNIST, and bound its likelihood.

Usage: python docs/examples/mnist_dbm.py binarized_mnist.npz
"""

import sys
import time

import numpy as np

import energymodels as em

data = np.load(sys.argv[1])

began = time.process_time()
fit = em.fit(
    em.dbm(784, 500, 1000),
    data["train"],
    epochs=70,
    optimizer=em.Adam(0.003),
    weight_decay=1.5e-4,
    checkpoint="mnist_dbm.checkpoint",
    seed=0,
)
print(f"Trained in {time.process_time() - began:.0f} CPU seconds")
em.save(fit.model, "mnist_dbm.em")
