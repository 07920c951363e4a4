"""Train a 784×500 RBM on binarized MNIST with `fit`'s defaults, score it, and draw from it.

Usage: python docs/examples/mnist_rbm.py binarized_mnist.npz
"""

import sys
import time

import numpy as np
from annealed_score import annealed_score

import energymodels as em
from energymodels import plot

data = np.load(sys.argv[1])
train, valid, test = data["train"], data["valid"], data["test"]

began = time.perf_counter()
model = em.fit(em.rbm(784, 500), train, validation=valid, seed=0).model
print(f"Trained in {time.perf_counter() - began:.1f} s")
em.save(model, "mnist_rbm.em")

print("Test log-likelihood:", annealed_score(model, test))

draws = em.sample(model, 1, n_chains=100, sampler=em.Gibbs(), warmup=20_000, seed=0)
pixels = em.marginals(model, given={"h": draws.last["h"]})["v"].value
plot.images(pixels, n_columns=20).figure.savefig("mnist_rbm.png", bbox_inches="tight", dpi=140)
