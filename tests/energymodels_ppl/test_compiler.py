"""Programs become the smallest cliques and built-in terms, and save like any model."""

import json
import pickle
import zipfile

import numpy as np
import pytest

import energymodels as em
import energymodels_ppl as ppl
from energymodels_ppl.functions import formula_of

rng = np.random.default_rng(0)


def structure(model):
    return sorted((t.kind, "".join(g.name for g in t.groups), t.n_cliques) for t in model.terms)


def test_ising_model_is_the_declared_one():
    @ppl.program
    def ising():
        s, coupling = ppl.sample("s", ppl.Spins(), shape=(5, 4)), ppl.param("J", 0.44)
        ppl.factor(coupling * ((s[:-1] * s[1:]).sum() + (s[:, :-1] * s[:, 1:]).sum()))

    s, weight = em.Spin("s", (5, 4)), em.Param(0.44, "J")
    declared = em.Model(
        em.Product(s[:-1], s[1:], weight=weight), em.Product(s[:, :-1], s[:, 1:], weight=weight)
    )
    assert structure(ising()) == structure(declared)
    np.testing.assert_array_equal(ising().coefficients, declared.coefficients)
    assert (ising().family, ising().parameters["J"]) == ("hopfield", 0.44)


@pytest.mark.parametrize("code", ["v @ W @ h", "h @ W.T @ v", "v[:, None] * W * h", "v * (W @ h)"])
@pytest.mark.parametrize("is_learned", [True, False])
def test_rbm_is_the_declared_one(code, is_learned):
    values = {"W": rng.normal(size=(6, 4)), "a": rng.normal(size=6), "b": rng.normal(size=4)}

    @ppl.program
    def rbm():
        names = {name: ppl.param(name, x) if is_learned else x for name, x in values.items()}
        names["v"] = ppl.sample("v", ppl.Bits(), shape=6)
        names["h"] = ppl.sample("h", ppl.Bits(), shape=4, hidden=True)
        ppl.factor(eval(f"({code}).sum() + a @ v + b @ h", names))

    declared = dict(zip(["v-h.weight", "v.bias", "h.bias"], values.values(), strict=True))
    assert (structure(rbm()), rbm().family) == ([("coupling", "vh", 24)], "rbm")
    np.testing.assert_allclose(
        rbm().coefficients, em.rbm(6, 4).with_parameters(declared).coefficients
    )


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("ppl.factor(-((x.sum() - 9) ** 2))", [("product", "xx", 900)]),
        ("ppl.factor((2 * x[1:] - 1) * (2 * x[:-1] - 1))", [("product", "xx", 29)]),
        ("ppl.factor(x[:-2] * x[1:-1] * x[2:])", [("product", "xxx", 28)]),
        ("ppl.factor(z[1:] == z[:-1])", [("table", "zz", 29)]),
        ("ppl.factor(ppl.exp(z) + ppl.where(x, 2, 3))", []),
        ("ppl.factor(x[:3][z])", [("table", "xz", 90)]),
        ("ppl.factor(ppl.tanh(np.eye(30) @ x + z))", [("table", "xz", 30)]),
        ("ppl.constrain(((z != 0) & (z > x)).all())", [("table", "xz", 30), ("table", "z", 30)]),
    ],
)
def test_cliques_are_the_smallest(code, expected):
    @ppl.program
    def program():
        x, z = ppl.sample("x", ppl.Bits(), shape=30), ppl.sample("z", ppl.States(3), shape=30)
        eval(code, {"ppl": ppl, "np": np, "x": x, "z": z})

    assert structure(program()) == expected


def test_lattice_shares_its_table():
    @ppl.program
    def potts():
        z = ppl.sample("z", ppl.States(4), shape=(100, 100))
        ppl.factor(0.5 * (z[1:] == z[:-1]))

    assert potts().parameters["z-z.energy"].shape == (4, 4)


def test_large_constraint_is_a_cached_sum_that_chains_find():
    @ppl.program
    def team():
        ppl.constrain((ppl.sample("z", ppl.States(3), shape=200) == 1).sum() == 3)

    (term,) = team().terms
    assert isinstance(term.arguments["units0"], em.Sum)
    draws = em.sample(team(), 5, sampler=em.Gibbs(), warmup=0, seed=0)["z"]
    assert ((draws == 1).sum(axis=-1) == 3).all()


TABLE = np.array([[0.5, -np.inf, 1.0], [0.0, 2.0, -1.0]])
START, GATHER = rng.normal(size=(20, 2)), rng.integers(20, size=5)


def tangle(ppl, x, z, r, w):
    """Reaches every way that a function term has of reading units and numbers."""
    hidden = ppl.tanh(x @ w + r.max())
    gathered = ppl.tanh(w[GATHER, 1] * r[z[0]] * x[:5].prod())
    return (hidden * r[:2]).sum() + gathered.sum() + np.minimum(ppl.array(TABLE)[x[0], z[1]], r[0])


@pytest.fixture(scope="module")
def tangled():
    @ppl.program
    def program():
        x, z = ppl.sample("x", ppl.Bits(), shape=20), ppl.sample("z", ppl.States(3), shape=2)
        r = ppl.sample("r", ppl.Normal(), shape=3)
        ppl.factor(tangle(ppl, x, z, r, ppl.param("w", START)))
        ppl.observe("y", ppl.Normal(r[z], 1), [0.5, np.nan])

    return program()


def test_generated_terms_survive_files_and_pickles(tangled, tmp_path):
    from scipy.stats import norm

    assert {"ppl.expression", "ppl.monomial"} <= {term.kind for term in tangled.terms}
    w = START + 1
    em.save(model := tangled.with_parameters({"w": w}), tmp_path / "model.em")
    copies = [model, em.load(tmp_path / "model.em"), pickle.loads(pickle.dumps(model))]
    for _ in range(12):
        x, z, r = rng.integers(2, size=20), rng.integers(3, size=2), rng.normal(size=3)
        y = np.array([0.5, rng.normal()])
        expected = tangle(np, x, z, r, w) + norm.logpdf(r).sum() + norm.logpdf(y, r[z]).sum()
        for copy in copies:
            assert copy.energy({"x": x, "z": z, "r": r, "y": y}) == pytest.approx(-expected)
            np.testing.assert_array_equal(copy.evidence["y"], [0.5, np.nan])


@pytest.mark.parametrize(
    "step",
    [
        ["print('code')", 0],
        ["number", "print('code')"],
        ["units", "0 + print('code')"],
        ["units", 1],
        ["exp", 1],
        ["counter", 0],
        ["reduce", "exp", 0, 2, 0],
        ["reduce", "add", 0, "print('code')", 0],
        ["reduce", "add", 0, 10**12, 0],
    ],
)
def test_invalid_trees_are_refused(step):
    tree = {"units": [False], "numbers": [], "steps": [["units", 0], step], "is_constraint": False}
    with pytest.raises(ValueError, match=r"an expression has|could not convert"):
        formula_of(tree)


def test_damaged_tree_in_a_file(tangled, tmp_path):
    em.save(tangled, tmp_path / "good.em")
    with zipfile.ZipFile(tmp_path / "good.em") as good:
        members = {name: good.read(name) for name in good.namelist()}
    members["model.json"] = json.dumps(json.loads(members["model.json"])).replace(
        '"tanh"', '"open"'
    )
    with zipfile.ZipFile(tmp_path / "bad.em", "w") as bad:
        for name, contents in members.items():
            bad.writestr(name, contents)
    with pytest.raises(em.ModelFileError, match="unknown operation 'open'"):
        em.load(tmp_path / "bad.em")
