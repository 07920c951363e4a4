"""Decode a low-density parity-check code: each check is a constraint, and the channel a bias."""

import numpy as np

import energymodels as em
import energymodels_terms as terms

N_BITS, BITS_PER_CHECK, CHECKS_PER_BIT, FLIP_CHANCE = 600, 6, 3, 0.04
rng = np.random.default_rng(0)
# Gallager's construction: each shuffle of the bits is cut into checks.
checks = np.concatenate([rng.permutation(N_BITS) for _ in range(CHECKS_PER_BIT)])
checks = checks.reshape(-1, BITS_PER_CHECK)

# The receiver has the noisy bits, and the parities that the true ones had.
sent = rng.integers(2, size=N_BITS)
parities = sent[checks].sum(axis=1) % 2
received = sent ^ (rng.random(N_BITS) < FLIP_CHANCE)

bits = em.Binary("bits", N_BITS, bias=(2 * received - 1) * np.log(1 / FLIP_CHANCE - 1))
code = em.Model(terms.parity(bits[checks], odd=parities))
print("Wrong bits received:", np.count_nonzero(received != sent))

decoded = {
    "belief propagation": em.marginals(code, method="belief_propagation")["bits"].value > 0.5,
    "annealing": em.minimize(code, init={"bits": received}, seed=0).state["bits"],
}
for method, guess in decoded.items():
    print(f"Wrong bits after {method}:", np.count_nonzero(guess != sent))
    assert (guess == sent).all()
