"""Fit an RBM with 100 hidden units to binary density benchmarks, with nothing but the defaults.

Usage: python docs/examples/density.py FOLDER nltcs plants jester mushrooms nips dna
"""

import sys
import time

import numpy as np
from annealed_score import annealed_score

import energymodels as em

for name in sys.argv[2:]:
    train, valid, test = (
        np.loadtxt(f"{sys.argv[1]}/{name}.{split}.data.gz", delimiter=",", dtype=np.uint8)
        for split in ("train", "valid", "test")
    )
    with em.threads(1):
        began = time.process_time()
        model = em.fit(em.rbm(train.shape[1], 100), train, validation=valid, seed=0).model
        seconds = time.process_time() - began
        print(f"{name}: {seconds:.0f} s of one core, {annealed_score(model, test)}", flush=True)
