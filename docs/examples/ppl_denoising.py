"""Denoise a 512×512 black-and-white image under an Ising prior.

Usage: python docs/examples/ppl_denoising.py
"""

import numpy as np

import energymodels as em
import energymodels_ppl as ppl
from energymodels import plot


@ppl.program
def denoise(noisy, noise, smoothness=0.7):
    s = ppl.sample("image", ppl.Spins(), shape=noisy.shape)
    ppl.factor("rows", smoothness * s[1:] * s[:-1])
    ppl.factor("columns", smoothness * s[:, 1:] * s[:, :-1])
    ppl.observe("noisy", ppl.Bernoulli(ppl.where(s > 0, 1 - noise, noise)), noisy)


y, x = np.indices((512, 512)) - 256
clean = np.sin(np.hypot(x, y) / 9 + 3 * np.arctan2(y, x)) > 0
noisy = clean ^ (np.random.default_rng(0).random(clean.shape) < 0.25)

samples = em.sample(denoise(noisy, 0.25), 100, sampler=em.Gibbs(), keep_draws=False, seed=0)
restored = samples.mean["image"] > 0
print(f"Wrong pixels: {np.mean(noisy != clean):.1%} before, {np.mean(restored != clean):.1%} after")
plot.images(np.array([clean, noisy, restored]), n_columns=3).figure.savefig("ppl_denoising.png")
