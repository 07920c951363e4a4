"""Restore noisy digits that have a hole, under a trained RBM.

Usage: python docs/examples/ppl_inpainting.py
"""

import numpy as np
from sklearn.datasets import load_digits

import energymodels as em
import energymodels_ppl as ppl
from energymodels import plot

rng = np.random.default_rng(0)
digits = rng.permutation(load_digits().images > 7)
train, test = digits[:-100], digits[-100:]
rbm = em.fit(em.rbm((8, 8), 40), train, epochs=200, seed=0).model


@ppl.program
def restore(damaged):
    image = ppl.sample("image", rbm, shape=damaged.shape)
    ppl.observe("damaged", ppl.Bernoulli(ppl.where(image, 0.9, 0.1)), damaged)


damaged = (test ^ (rng.random(test.shape) < 0.1)).astype(float)
damaged[:, 3:5] = np.nan
chances = em.marginals(restore(damaged), tolerance=0.02, seed=0)["image"].value

wrong, usual = (chances > 0.5) != test, (train.mean(axis=0) > 0.5) != test
hole = np.isnan(damaged)
print(f"Wrong in the hole: {wrong[hole].mean():.1%}; usual values get {usual[hole].mean():.1%}")
noise = (damaged != test)[~hole].mean()
print(f"Wrong elsewhere: {wrong[~hole].mean():.1%}; the noise is {noise:.1%}")
rows = np.concatenate([test[:12], np.nan_to_num(damaged[:12], nan=0.5), chances[:12]])
plot.images(rows, n_columns=12).figure.savefig("ppl_inpainting.png")
