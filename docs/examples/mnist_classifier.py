"""Classify MNIST by completing the label of an RBM that was trained on the hybrid objective.

Usage: python docs/examples/mnist_classifier.py FOLDER_OF_IDX_FILES
"""

import gzip
import sys
import time
from pathlib import Path

import numpy as np

import energymodels as em


def read(split):
    """Grey levels as the probabilities of bits, and labels."""
    images, labels = (
        np.frombuffer(gzip.decompress(Path(sys.argv[1], file).read_bytes()), np.uint8, offset=skip)
        for file, skip in [
            (f"{split}-images-idx3-ubyte.gz", 16),
            (f"{split}-labels-idx1-ubyte.gz", 8),
        ]
    )
    return {"image": images.reshape(-1, 784) / np.float32(255), "digit": labels}


image, digit = em.Binary("image", 784), em.Categorical("digit", states=10)
h = em.Binary("h", 1000, hidden=True)
model, train = em.Model(em.Coupling(image, h), em.Coupling(digit, h)), read("train")

began = time.process_time()
with em.threads(1):
    rule = em.Discriminative("digit", generative=0.01, k=1)
    trained = em.fit(model, train, rule=rule, epochs=20, seed=0).model
print(f"Trained in {time.process_time() - began:.0f} CPU s")

test, began = read("t10k"), time.process_time()
guesses = em.complete(trained, {"image": test["image"]})["digit"]
seconds = time.process_time() - began
print(f"Test error {np.mean(guesses != test['digit']):.2%}, in {seconds:.1f} CPU s")
