"""Fit a Markov network to the `dna` density benchmark, with exact gradients and an exact score.

Usage: python docs/examples/dna_markov.py FOLDER_OF_DNA_FILES
"""

import sys
import time

import numpy as np

import energymodels as em

train, valid, test = (
    np.loadtxt(f"{sys.argv[1]}/dna.{split}.data.gz", np.uint8, delimiter=",")
    for split in ("train", "valid", "test")
)

# Three bits stand for a base. Joining only near bits keeps elimination cheap.
v, places = em.Binary("v", 180), np.arange(180)
band = em.Model(em.Coupling(v, v, mask=np.abs(places[:, None] - places) <= 8))

began = time.process_time()
model = em.fit(band, train, rule=em.ExactGradient(), weight_decay=1e-4, epochs=40, seed=0).model
print(f"Trained in {time.process_time() - began:.1f} CPU s")
print("Validation:", em.log_likelihood(model, valid))
print("Test:", em.log_likelihood(model, test))
