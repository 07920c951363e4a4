"""Fill in missing pixels of binarized MNIST with an RBM, and clean up flipped ones.

Usage: python docs/examples/mnist_completion.py binarized_mnist.npz
"""

import sys
import time

import numpy as np

import energymodels as em

data, rng = np.load(sys.argv[1]), np.random.default_rng(0)
model = em.fit(em.rbm(784, 500), data["train"], epochs=15, seed=0).model
images, commonest = data["valid"][:1000], data["train"].mean(axis=0).round()

gaps = {
    "about 5 at random": rng.random(images.shape) < 5 / 784,
    "half at random": rng.random(images.shape) < 0.5,
    "the lower half": np.broadcast_to(np.arange(784) >= 392, images.shape),
}
for name, is_missing in gaps.items():
    began = time.process_time()
    filled = em.complete(model, np.where(is_missing, np.nan, images), seed=0)
    seconds = time.process_time() - began
    ours, plain = ((guess != images)[is_missing].mean() for guess in (filled, commonest))
    print(f"{name}: {ours:.1%} wrong in {seconds:.1f} CPU s; the commonest value has {plain:.1%}")

noisy = (images > 0) ^ (rng.random(images.shape) < 0.1)
left = np.mean(em.denoise(model, noisy) != images)
print(f"With 10% of the pixels flipped, denoise leaves {left:.1%}")
