"""Programs from their tables or data to an answer, with every library's building on the clock."""

from functools import partial

import numpy as np

from .case import OURS, Case, Check, Contender

N_ROWS = 1000


def example_network(name, evidence):
    """Each variable's parents and its table (*parents, state), parents first, and the evidence."""
    import networkx
    from pgmpy.utils import get_example_model

    source = get_example_model(name)
    cpds = map(source.get_cpds, networkx.topological_sort(source))
    return {c.variable: (c.variables[1:], np.moveaxis(c.values, 0, -1)) for c in cpds}, evidence


def hidden_markov_model(n_steps):
    rng = np.random.default_rng(0)
    transition, emission = rng.dirichlet(np.ones(3), 3), rng.dirichlet(np.ones(4), 3)
    tables = {}
    for t in range(n_steps):
        tables[f"z{t}"] = ([f"z{t - 1}"], transition) if t else ([], transition[0])
        tables[f"y{t}"] = [f"z{t}"], emission
    return tables, {f"y{t}": int(y) for t, y in enumerate(rng.integers(4, size=n_steps))}


def our_marginals(job, share):
    import energymodels as em
    import energymodels_ppl as ppl

    tables, evidence = job()

    def network():
        values = {}
        for name, (parents, table) in tables.items():
            probs = ppl.array(table)[tuple(values[parent] for parent in parents)]
            values[name] = ppl.sample(name, ppl.Categorical(probs))

    def run(seed):
        found = em.marginals(ppl.condition(network, evidence)())
        return [found[name].value[0] for name in tables if name not in evidence]

    return run


def pgmpy_marginals(job, share):
    from pgmpy.factors.discrete import TabularCPD
    from pgmpy.inference import VariableElimination
    from pgmpy.models import DiscreteBayesianNetwork

    tables, evidence = job()

    def run(seed):
        network = DiscreteBayesianNetwork([(p, name) for name in tables for p in tables[name][0]])
        for name, (parents, table) in tables.items():
            *sizes, size = table.shape
            network.add_cpds(TabularCPD(name, size, table.reshape(-1, size).T, parents, sizes))
        query = partial(VariableElimination(network).query, evidence=evidence, show_progress=False)
        return [query([name]).values[0] for name in tables if name not in evidence]

    return run


def bayesian_data():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(N_ROWS, 5)), rng.normal(size=N_ROWS) + 4 * rng.integers(3, size=N_ROWS)
    return x, y, rng.logistic(size=N_ROWS) < x @ np.arange(-1, 4) / 2


def our_posterior(name, share):
    import energymodels as em
    import energymodels_ppl as ppl

    x, y, labels = bayesian_data()

    @ppl.program
    def program():
        size = {"mixture": 3, "logistic": 5}.get(name, 1)
        mu = ppl.sample("mu", ppl.Normal(0, 10), shape=size)
        if name == "logistic":
            ppl.observe("y", ppl.Bernoulli(logits=x @ mu), labels)
        elif name == "mixture":
            weights = ppl.sample("weights", ppl.Dirichlet(np.ones(3)))
            z = ppl.sample("z", ppl.Categorical(weights), shape=N_ROWS)
            ppl.observe("y", ppl.Normal(mu[z], 1), y)
        else:
            scale = ppl.sample("scale", ppl.HalfNormal(5)) if name == "scale" else 1
            ppl.observe("y", ppl.Normal(mu, scale), y)

    # Like PyMC's, these chains stay in one of the mixture's orders of components.
    sampler = None if name == "conjugate" else em.Gibbs()
    return lambda seed: ppl.posterior(program(), n_chains=2, sampler=sampler, seed=seed)["mu"]


def pymc_posterior(name, share):
    import pymc as pm

    x, y, labels = bayesian_data()
    quiet = {"progressbar": False, "compute_convergence_checks": False}

    def run(seed):
        with pm.Model():
            mu = pm.Normal("mu", 0, 10, shape={"mixture": 3, "logistic": 5}.get(name, 1))
            if name == "logistic":
                pm.Bernoulli("y", logit_p=x @ mu, observed=labels)
            elif name == "mixture":
                pm.NormalMixture("y", pm.Dirichlet("weights", np.ones(3)), mu, 1, observed=y)
            else:
                pm.Normal("y", mu, pm.HalfNormal("scale", 5) if name == "scale" else 1, observed=y)
            return pm.sample(chains=2, cores=1, random_seed=seed, **quiet).posterior["mu"].values

    return run


NETWORKS = {
    "asia": partial(example_network, "asia", {"xray": 0, "dysp": 1}),
    "alarm": partial(example_network, "alarm", {"HRBP": 2, "BP": 0}),
    "hmm": partial(hidden_markov_model, 50),
}
POSTERIORS = {
    "conjugate": "a Normal's mean",
    "scale": "a Normal's mean and scale",
    "mixture": "a mixture of three Normals",
    "logistic": "a logistic regression on five columns",
}
CASES = {
    f"program-{name}": Case(
        f"All the marginals of the network {name}, written as a loop",
        job,
        [Contender(OURS, our_marginals), Contender("pgmpy", pgmpy_marginals)],
        lambda outputs: Check(float(np.sum(outputs[-1][0])), 1e-5),
        "summed chances of first states",
        None,
    )
    for name, job in NETWORKS.items()
} | {
    f"program-{name}": Case(
        f"2 chains of 1,000 draws for {title}, {N_ROWS:,} rows",
        name,
        [Contender(OURS, our_posterior), Contender("pymc", pymc_posterior)],
        lambda outputs: Check(float(np.median(outputs[-1][0].max(axis=-1))), 0.02),
        "median of the largest mean",
        None,
    )
    for name, title in POSTERIORS.items()
}
