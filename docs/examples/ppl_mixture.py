"""A Gaussian mixture, with a posterior over its parameters and by maximum likelihood.

Usage: python docs/examples/ppl_mixture.py
"""

import arviz
import numpy as np

import energymodels as em
import energymodels_ppl as ppl


@ppl.program
def points(y, weights, means):
    with ppl.plate("point", len(y)):
        cluster = ppl.sample("cluster", ppl.Categorical(weights))
        ppl.observe("y", ppl.Normal(means[cluster], 1), y)


@ppl.program
def bayesian(y):
    weights = ppl.sample("weights", ppl.Dirichlet(np.ones(3)))
    means = ppl.sample("means", ppl.Normal(0, 10), shape=3)
    # Without an order, the posterior has a mode for each way of numbering the clusters.
    ppl.constrain("ordered", means[:-1] < means[1:])
    points(y, weights, means)


@ppl.program
def classical(y):
    weights = ppl.param("weights", np.ones(3) / 3, constraint="simplex")
    points(y, weights, ppl.param("means", np.quantile(y, [0.1, 0.5, 0.9])))


rng = np.random.default_rng(0)
y = rng.normal(rng.choice([-4, 0, 5], 300, p=[0.2, 0.5, 0.3]))

best = ppl.params(em.fit(classical(y), seed=0).model)
print("Maximum likelihood:", {name: value.round(2).tolist() for name, value in best.items()})

model = bayesian(y)
draws = ppl.posterior(model, seed=0)
print(arviz.summary(draws.to_xarray(), var_names=["means", "weights"]))
replicas = ppl.posterior_predictive(model, draws, seed=0)["y"]
print(f"Standard deviation: {y.std():.2f} in the data, {replicas.std(-1).mean():.2f} in replicas")
