"""Hide a fifth of a table's cells, and fill them in with the defaults and with scikit-learn.

Usage: python docs/examples/penguins.py penguins.csv
"""

import sys
import time

import numpy as np
import pandas as pd
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer

import energymodels as em

truth = pd.read_csv(sys.argv[1])
numbers, categories = list(truth.filter(regex="_(mm|g)$")), ["species", "island", "sex"]


def with_energy_model(table):
    model = em.fit(em.from_table(table), table, seed=0).model
    return em.complete(model, table, seed=0)


def with_scikit_learn(table):
    """IterativeImputer on scaled numbers and one-hot categories; the most frequent category."""
    one_hot = [pd.get_dummies(table[c], dtype=float).mask(table[c].isna()) for c in categories]
    matrix = pd.concat([table[[*numbers, "year"]], *one_hot], axis=1)
    imputer = IterativeImputer(max_iter=50, random_state=0).set_output(transform="pandas")
    imputed = imputer.fit_transform((matrix - matrix.mean()) / matrix.std())
    filled = table.fillna((imputed * matrix.std() + matrix.mean())[numbers])
    return filled.fillna(table.mode().iloc[0])


for fill in (with_energy_model, with_scikit_learn):
    began, errors, hits = time.process_time(), [], []
    for seed in range(10):
        is_hidden = truth.notna() & (np.random.default_rng(seed).random(truth.shape) < 0.2)
        filled = fill(truth.mask(is_hidden))
        errors.append(((filled[numbers] - truth[numbers]) / truth[numbers].std())[is_hidden])
        hits.append((filled[categories] == truth[categories]).astype(float)[is_hidden])
    print(f"{fill.__name__}: {(time.process_time() - began) / 10:.3f} CPU s a table")
    print(
        "  RMSE in standard deviations", (pd.concat(errors).pow(2).mean() ** 0.5).round(3).to_dict()
    )
    print("  Share right", pd.concat(hits).mean().round(3).to_dict())
