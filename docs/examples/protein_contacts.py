"""Predict a protein's contacts from a Potts model of its family's aligned sequences.

Usage: python docs/examples/protein_contacts.py PF00014_mgap6.fasta.gz PF00014_struct.dat

The second file has a line "i j _ distance" for each pair of positions, counted from 1.
"""

import sys
import time

import numpy as np

import energymodels as em

potts = em.from_table(sys.argv[1], hidden=0)
((name, sites),) = potts.groups.items()
sequences = em.read_data(sys.argv[1], potts)[name]

# Sequences that agree at 80% of their positions share one vote.
one_hot = (sequences[..., None] == np.array(sites.states)).reshape(len(sequences), -1)
one_hot = one_hot.astype(np.float32)
n_alike = [(part @ one_hot.T >= 0.8 * sites.size).sum(1) for part in np.array_split(one_hot, 16)]
weights = 1 / np.concatenate(n_alike)

# The penalty 0.01·ΣW² is PlmDCA.jl's default.
began = time.process_time()
trained = em.fit(
    potts, sequences, weights=weights, rule=em.Pseudolikelihood(), weight_decay=0.02, epochs=10,
    seed=0,
).model  # fmt: skip
print(f"Trained on {sequences.shape} in {time.process_time() - began:.1f} CPU s")

# A pair's strength is the norm of its centered weights, less the part that each end explains.
couplings = trained.parameters[f"{name}-{name}.weight"]
for axis in (2, 3):
    couplings = couplings - couplings.mean(axis, keepdims=True)
is_residue = np.array(sites.states) != "-"
norms = np.linalg.norm(couplings[:, :, is_residue][..., is_residue], axis=(2, 3))
np.fill_diagonal(norms, 0)
scores = norms - np.outer(norms.sum(0), norms.sum(0)) / norms.sum()

i, j, _, distance = np.loadtxt(sys.argv[2]).T
is_far = np.abs(i - j) > 4
ranks = np.argsort(-scores[i.astype(int) - 1, j.astype(int) - 1][is_far])
is_contact = distance[is_far][ranks[: sites.size]] < 8
print(f"{is_contact.sum()} of the top {sites.size} pairs are contacts ({is_contact.mean():.1%})")
