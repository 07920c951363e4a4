"""Binary rows around a few centres, sorted by their centre."""

import numpy as np
from scipy import stats


def clusters(n_rows, n_columns, density, noise, seed=0):
    rng = np.random.default_rng(seed)
    centres = np.random.default_rng(9).random((4, n_columns)) < density
    labels = np.sort(rng.integers(4, size=n_rows))
    return centres[labels] ^ (rng.random((n_rows, n_columns)) < noise)


def independent_score(train, test):
    chance = (train.sum(axis=0) + 0.5) / (len(train) + 1)
    return stats.bernoulli.logpmf(test, chance).sum(axis=1).mean()


TRAIN, TEST = clusters(500, 20, 0.4, 0.05), clusters(500, 20, 0.4, 0.05, seed=1)
