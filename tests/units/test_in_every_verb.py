"""Count, rectified and bounded units in the verbs that the property tests do not reach."""

import itertools

import cloudpickle
import networkx
import numpy as np
import pytest
from numpy.testing import assert_allclose

import energymodels as em
from energymodels.engine import plan_for

KINDS = {
    "count": lambda *arguments, **options: em.Count(*arguments, most=5, **options),
    "rectified": em.Rectified,
    "bounded": lambda *arguments, **options: em.Bounded(*arguments, lower=-1, upper=2, **options),
}
every_kind = pytest.mark.parametrize("kind", KINDS.values(), ids=KINDS)


@every_kind
def test_dense_blocks_and_annealing_agree_with_the_closed_form(kind):
    weight = np.random.default_rng(0).normal(0, 0.1, (40, 8))
    model = em.Model(em.Coupling(kind("x", 40, bias=weight[:, 0]), em.Binary("b", 8), weight))
    assert not len(plan_for(model).sparse_pairs)
    exact, annealed = (em.log_partition(model, method=m, seed=0) for m in ("exact", "mcmc"))
    assert abs(annealed.value - exact.value) < 4 * annealed.stderr < 0.2
    exact, sampled = (em.marginals(model, method=m, seed=0)["x"] for m in ("exact", "mcmc"))
    assert (np.abs(sampled.value - exact.value) < 5 * sampled.stderr).all()
    assert em.log_partition(model, method="mean_field").value < em.log_partition(model).value


@every_kind
@pytest.mark.parametrize("hidden", ["x", "s"])
def test_fit_comes_close_to_the_model_that_made_the_data(kind, hidden):
    n, m, visible = (1, 6, "s") if hidden == "x" else (6, 1, "x")
    weight, mean = 0.5 * np.resize([1, -1, 1], (n, m)), em.marginals(em.Model(kind("x")))["x"].value
    centred = em.Spin("s", m, hidden == "s", -mean * weight.sum(axis=0))
    planted = em.Model(em.Coupling(x := kind("x", n, hidden == "x"), centred, weight))
    # With fewer rows, overfitting alone costs about as much as the bound allows.
    train, test = em.sample(planted, 8000, n_chains=2, seed=0)[visible]
    s = em.Spin("s", m, hidden == "s")
    blanks = em.Model(em.Coupling(x, s)), em.Model(x if visible == "x" else s)
    trained, independent = (em.fit(blank, train, epochs=10, seed=0).model for blank in blanks)
    best, found, base = (em.log_likelihood(m, test).value for m in (planted, trained, independent))
    assert best - found < 0.2 * (best - base)


def test_annealing_finds_the_corner_of_a_box_and_the_face_of_an_orthant():
    rng = np.random.default_rng(0)
    x, r = (
        em.Bounded("x", 10, bias=rng.normal(size=10), lower=-1),
        em.Rectified("r", 2, bias=[1, 2]),
    )
    weight = np.triu(rng.normal(size=(10, 10)), 1)
    box = em.Model(em.Coupling(x, x, weight + weight.T))
    corners = np.array(list(itertools.product([-1, 1], repeat=10)))
    assert em.minimize(box, seed=0).energy == pytest.approx(box.energy({"x": corners}).min())
    rivals = em.Model(em.Coupling(r, r, -5.0))
    assert_allclose(em.minimize(rivals, seed=0).state["r"], [0, 2], atol=1e-9)
    allies = em.Model(em.Coupling(r, r, 0.999))
    expected = np.linalg.solve([[1, -0.999], [-0.999, 1]], [1, 2])
    assert_allclose(em.minimize(allies, seed=0).state["r"], expected, 1e-7)


def test_only_couplings_that_can_run_away_are_refused():
    r, n, u = em.Rectified("r", 3), em.Count("n", most=4), em.Bounded("u", 2)
    below = em.Bounded("m", lower=-np.inf, upper=0)
    fine = [em.Coupling(r, r, -9.0), em.Coupling(r[0], below, 9.0), em.Coupling(u, u, 99.0)]
    fine += [em.Product(n, r[0], r[1], weight=w) for w in (0.24, -9.0)]
    for term in fine:
        em.sample(em.Model(term), 1, sampler=em.Gibbs(), seed=0)
    runaway = [em.Coupling(r, r, 0.6), em.Coupling(r[0], below, -1.1)]
    for term in [*runaway, em.Product(n, r[0], r[1], weight=0.26)]:
        with pytest.raises(em.NotNormalisableError, match=r"unbounded units r\[0\]"):
            em.sample(em.Model(term), 1, sampler=em.Gibbs(), seed=0)


def test_graphs_keep_kinds_options_and_energies():
    n, r = em.Count("n", 2, most=3, bias=0.3), em.Rectified("r", 2, scale=[1, 2])
    u = em.Bounded("u", 2, lower=-1)
    model = em.Model(em.Coupling(n, r, -0.2), em.Coupling(r, u, 0.4), em.Product(u, u, weight=0.7))
    copy = em.from_networkx(model.graph())
    assert [*map(repr, copy.groups.values())] == [*map(repr, model.groups.values())]
    state = em.sample(model, 5, sampler=em.Gibbs(), seed=0).last
    assert_allclose(copy.energy(state), model.energy(state))
    with pytest.raises(ValueError, match="whose energy edge weights cannot hold"):
        em.from_networkx((model + em.Product(n, n, weight=0.1)).graph())
    lone = networkx.Graph()
    lone.add_node("a", kind="count")
    with pytest.raises(TypeError, match="needs the argument most="):
        em.from_networkx(lone)


def test_counts_beyond_int8_and_belief_propagation():
    n, b = em.Count("n", 2, most=300, bias=[3, -1]), em.Binary("b", bias=-1)
    model = em.Model(em.Coupling(n, b, 0.003))
    exact = em.marginals(model)["n"].value
    assert_allclose(em.marginals(model, method="belief_propagation")["n"].value, exact, 1e-6)
    draws = em.sample(model, 500, sampler=em.Gibbs(), seed=0)["n"]
    assert (draws**2 == draws.astype(float) ** 2).all()
    assert_allclose(draws.mean(axis=(0, 1)), exact, atol=0.5)


@pytest.mark.parametrize(
    ("declare", "message"),
    [
        (lambda: em.Count("n"), "needs the argument most="),
        (lambda: em.Count("n", most=0), "most of 'n' is 0"),
        (lambda: em.Count("n", most=10**12), "expected 2 to 4,096"),
        (lambda: em.Count("n", mots=3), "did you mean 'most'"),
        (lambda: em.Bounded("u", lower=1), r"ends of 'u' are \(1, 1.0\)"),
        (lambda: em.Bounded("u", lower=np.nan), "ends of 'u'"),
        (lambda: em.Bounded("u", lower=1e9, upper=1e9 + 1), "float32 can tell apart"),
        (lambda: em.Bounded("u", scale=2), "no scale"),
        (lambda: em.Count("n", most=20).encode("data", [2.5, 21]), "2.5, 21.*0, 1, 2, …, 20"),
        (lambda: em.Rectified("r").encode("data", [-1]), "holds -1.*from 0 to"),
    ],
)
def test_mistakes_are_explained(declare, message):
    with pytest.raises((TypeError, ValueError), match=message):
        declare()


def test_a_kind_stays_registered_when_it_comes_back_from_another_process(tmp_path):
    class Level(em.Discrete):
        top: int

        def domain(self):
            return [0, self.top]

    copy = cloudpickle.loads(cloudpickle.dumps(em.Model(Level("x", top=3))))
    assert em.UNITS["level"] is Level
    em.save(copy, tmp_path / "level.em")
    assert em.load(tmp_path / "level.em").groups["x"].levels.tolist() == [0, 3]
