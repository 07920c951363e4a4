"""Two communities in Zachary's karate club, under a degree-corrected block model.

Usage: python docs/examples/ppl_communities.py
"""

import networkx
import numpy as np

import energymodels as em
import energymodels_ppl as ppl


@ppl.program
def communities(graph):
    joined = networkx.to_numpy_array(graph, weight=None)
    i, j = np.triu_indices(len(graph), 1)
    by_chance = joined.sum(0)[i] * joined.sum(0)[j] / joined.sum()

    with ppl.plate("member", graph.nodes):
        side = ppl.sample("side", ppl.Categorical([0.5, 0.5], states=["Mr. Hi", "Officer"]))
    within = ppl.param("within", 1.5, constraint="positive")
    between = ppl.param("between", 0.5, constraint="positive")
    rate = by_chance * ppl.where(side[i] == side[j], within, between)
    ppl.observe("joined", ppl.Bernoulli(1 - ppl.exp(-rate)), joined[i, j])


graph = networkx.karate_club_graph()
# The two leaders name the sides.
model = communities(graph).given({0: "Mr. Hi", 33: "Officer"})
model = em.fit(model, seed=0).model
print("Rates of friendship:", {name: f"{rate:.2f}" for name, rate in ppl.params(model).items()})

follows_officer = em.marginals(model, seed=0)["side"].value[:, 1]
truth = np.array([club == "Officer" for _, club in graph.nodes(data="club")])
print(f"{np.sum((follows_officer > 0.5) == truth)} of {len(graph)} members are on their real side")
print("In doubt:", {n: f"{p:.2f}" for n, p in enumerate(follows_officer) if 0.1 < p < 0.9})
