"""Reading files, converting graphs, building models and finding energies."""

from functools import partial
from pathlib import Path

import numpy as np

from .case import OURS, Case, Check, Contender
from .commands import write_table


def race(title, job, **ways):
    """Each way takes the job and gives a function, whose result sums to the same number."""
    contenders = [
        Contender(name.replace("ours", OURS), partial(_start, w), once=name == "pgmpy")
        for name, w in ways.items()
    ]

    def check(outputs):
        return Check(float(outputs[0][0]), 1e-6 * abs(outputs[0][0]))

    return Case(title, job, contenders, check, "sum", None)


def _start(way, job, share):
    run = way(job)
    return lambda seed: run()


def _path(options, name):
    options.cache.mkdir(parents=True, exist_ok=True)
    return str(Path(options.cache, name))


def table(shape, options):
    path, rng = _path(options, f"{shape}.csv"), np.random.default_rng(0)
    if shape == "mixed":
        write_table(path, 200_000, rng)
    else:
        values, form = {
            "floats": (rng.normal(size=(200_000, 10)), "%.17g"),
            "bits": (rng.random((20_000, 784)) < 0.13, "%d"),
            "wide": (rng.normal(size=(200, 10_000)), "%.4f"),
        }[shape]
        names = ",".join(["a", *(f"x{column}" for column in range(1, values.shape[1]))])
        np.savetxt(path, values, form, ",", header=names, comments="")
    return race(f"reading a CSV of {shape}", path, ours=our_table, pandas=pandas_table)


def our_table(path):
    import energymodels as em

    model = em.from_table(path, hidden=1)
    name = next(name for name, group in model.groups.items() if "a" in (group.labels or ()))
    return lambda: np.nansum(em.read_data(path, model)[name][:, 0])


def pandas_table(path):
    import pandas

    return lambda: pandas.read_csv(path)["a"].sum()


def gset(options):
    path, ends = _path(options, "graph.txt"), np.random.default_rng(0).integers(1, 20_001, 400_000)
    edges = np.column_stack([ends.reshape(-1, 2), np.ones(200_000)])
    np.savetxt(path, edges, "%d", header="20000 200000", comments="")
    return race("reading 200,000 edges as a G-set", path, ours=our_gset, numpy=numpy_gset)


def our_gset(path):
    import energymodels as em

    return lambda: -2 * em.read_gset(path).constant


def numpy_gset(path):
    return lambda: np.loadtxt(path, skiprows=1)[:, 2].sum()


def uai(options):
    import energymodels as em

    s, path = em.Categorical("s", 101, states=4), _path(options, "chain.uai")
    energy = np.random.default_rng(0).normal(size=(100, 4, 4))
    em.write_uai(em.Model(em.Table(s[1:], s[:-1], energy=energy)), path)
    return race("reading 201 tables in the UAI format", path, ours=our_uai, pgmpy=pgmpy_uai)


def our_uai(path):
    import energymodels as em

    def run():
        tables = em.read_uai(path).parameters.items()
        return sum(np.exp(-x).sum() for name, x in tables if name.endswith("energy"))

    return run


def pgmpy_uai(path):
    from pgmpy.readwrite import UAIReader

    return lambda: sum(f.values.sum() for f in UAIReader(path).get_model().get_factors())


def scale_free():
    import networkx

    graph, rng = networkx.barabasi_albert_graph(50_000, 4, seed=0), np.random.default_rng(0)
    networkx.set_edge_attributes(graph, {edge: rng.normal() for edge in graph.edges}, "weight")
    return graph


def our_graph(job):
    """`job` is "from", "to", or a number of states."""
    import energymodels as em

    model = em.from_networkx(graph := scale_free())
    if job == "from":
        return lambda: em.from_networkx(graph).parameters["s-s.weight"].sum()
    if job == "to":
        return lambda: len(model.graph())
    states = _states(job)
    return lambda: -model.energy({"s": states}).sum()


def dimod_graph(job):
    import dimod

    read = partial(dimod.from_networkx_graph, scale_free(), "SPIN", edge_attribute_name="weight")
    bqm = read()
    if job == "from":
        return lambda: read().to_numpy_vectors(sort_labels=False).quadratic.biases.sum()
    if job == "to":
        return lambda: len(dimod.to_networkx_graph(bqm))
    states = _states(job)
    return lambda: bqm.energies((states, range(50_000))).sum()


def _states(count):
    return np.random.default_rng(0).choice(np.int8([-1, 1]), (count, 50_000))


def graph(title, job, options):
    title = f"{title}, scale-free graph of 200,000 edges"
    return race(title, job, ours=our_graph, dimod=dimod_graph)


def small_terms(options):
    weights = np.random.default_rng(0).normal(size=10_000).tolist()
    return race("building 10,000 terms, one by one", weights, ours=our_terms, dimod=dimod_terms)


def our_terms(weights):
    import energymodels as em

    def run():
        s = em.Spin("s", len(weights) + 1)
        terms = (em.Product(s[i], s[i + 1], weight=w) for i, w in enumerate(weights))
        return em.Model(*terms).coefficients.sum()

    return run


def dimod_terms(weights):
    import dimod

    def run():
        bqm = dimod.BQM("SPIN")
        for i, weight in enumerate(weights):
            bqm.add_quadratic(i, i + 1, weight)
        return bqm.to_numpy_vectors().quadratic.biases.sum()

    return run


CASES = {
    **{f"read-{shape}": partial(table, shape) for shape in ("mixed", "floats", "bits", "wide")},
    "read-gset": gset,
    "read-uai": uai,
    "graph-from": partial(graph, "from networkx", "from"),
    "graph-to": partial(graph, "to networkx", "to"),
    **{f"energy-{n}": partial(graph, f"energies of {n} states", n) for n in (1, 65, 1000)},
    "small-terms": small_terms,
}
