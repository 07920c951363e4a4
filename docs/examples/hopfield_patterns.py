"""Store 100 random patterns in 100 units, and measure each storage rule's capacity.

Usage: python docs/examples/hopfield_patterns.py
"""

import time

import numpy as np

import energymodels as em

network, rules = em.hopfield(100), [em.Hebb(), em.MPF(), em.Unlearning()]
pattern_sets = np.random.default_rng(0).choice([-1, 1], (10, 100, 100))

for rule in rules:
    began, n_perfect = time.process_time(), 0
    for patterns in pattern_sets:
        memory = em.fit(network, patterns, rule=rule, epochs=1000, seed=0).model
        n_perfect += np.array_equal(em.denoise(memory, patterns), patterns)
    seconds = (time.process_time() - began) / len(pattern_sets)
    print(f"{rule}: all 100 are fixed points in {n_perfect} of 10 sets; {seconds:.2f} CPU s a set")

print("Patterns held, from exact cues and from cues with a tenth of the units flipped")
for model, rule in [*((network, rule) for rule in rules), (em.rbm(100, 100), em.Unlearning())]:
    held = [em.capacity(model, rule, noise=noise, epochs=300, seed=0) for noise in (0, 0.1)]
    print(f"{model.family}, {rule}: {held[0].n_patterns} and {held[1].n_patterns}")
