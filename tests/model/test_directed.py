"""Directed models: their order, their distribution, and every query on them."""

import networkx
import numpy as np
import pytest
from scipy import integrate, stats
from scipy.special import logsumexp

import energymodels as em
from energymodels.model import normalisers
from tests.directed_models import ZOO, all_states, log_weights, randomised

NAN = np.nan
each_model = pytest.mark.parametrize("name", ZOO)


def visible_rows(model, state, chosen):
    return {name: state[name][chosen] for name, g in model.groups.items() if not g.hidden}


def agreeing(model, positions, index):
    same = [(x == x[index]).all(axis=1) for n, x in positions.items() if not model.groups[n].hidden]
    return np.all(same, axis=0)


@each_model
def test_exact_queries_follow_the_definition(name):
    model = randomised(ZOO[name])
    (positions, state), truth = all_states(model), log_weights(model)
    log_z, chosen = logsumexp(truth), np.argsort(-truth)[[0, 5, 11]]
    assert model.top or log_z == pytest.approx(0)
    for form in (model, model.joint()):
        assert -form.energy(state) == pytest.approx(truth)
        assert em.log_partition(form).value == pytest.approx(log_z, abs=1e-9)
    assert em.log_partition(model, beta=0.5).value == pytest.approx(logsumexp(truth / 2))
    assert em.minimize(model).energy == pytest.approx(-truth.max())

    rows, masks = (
        visible_rows(model, state, chosen),
        [agreeing(model, positions, i) for i in chosen],
    )
    expected = np.array([logsumexp(truth[mask]) for mask in masks])
    found = em.log_likelihood(model, rows, per_row=True)
    assert found.exact
    assert found.value == pytest.approx(expected - log_z)
    assert em.free_energy(model, rows) == pytest.approx(-expected)
    posterior = np.exp(truth - expected[0]) * masks[0]
    for key, found in em.marginals(model, given={n: x[0] for n, x in rows.items()}).items():
        if model.groups[key].width == 1:
            assert found.value == pytest.approx(posterior @ positions[key])


@each_model
def test_sums_give_the_normalisers_that_tables_do(name, monkeypatch):
    monkeypatch.setattr(normalisers, "_FEW_CELLS", 0)
    monkeypatch.setattr(normalisers, "_FEW_CELLS_EACH", 0)
    model = randomised(ZOO[name], seed=1)
    assert -model.joint().energy(all_states(model)[1]) == pytest.approx(log_weights(model))
    if name == "deep":
        assert model.polynomial.functions
        assert em.verify_draws(
            em.sample(model, 2000, sampler=em.Gibbs(), thin=4, seed=0), model
        ).passed


@each_model
def test_ancestral_draws_have_the_distribution(name):
    model = randomised(ZOO[name], seed=2, spread=0.7)
    samples = em.sample(model, 3000, seed=0)
    assert samples.sampler.startswith("Ancestral")
    assert em.verify_draws(samples, model).passed


def test_given_roots_keep_sampling_ancestral_and_given_children_do_not():
    model = randomised(ZOO["skip"])
    for given, is_ancestral in [({"g": [1, NAN]}, True), ({"v": [1, NAN, 0]}, False)]:
        samples = em.sample(model, 2000, given=given, seed=0).extend(1000)
        assert (samples.sampler == "Ancestral") == is_ancestral
        assert em.verify_draws(samples, model.given(given)).passed
    with pytest.raises(ValueError, match="every parent of a given unit"):
        em.sample(model, given={"v": 1}, sampler=em.Ancestral())
    assert em.verify(em.Ancestral(), model, seed=0).passed


@pytest.mark.parametrize("name", ["deep", "dbn"])
def test_sampled_marginals_and_moments_match_exact_ones(name):
    model = randomised(ZOO[name])
    v = model.groups["v"]
    for query in (
        lambda **o: em.marginals(model, **o)["v"],
        lambda **o: em.moments(model, v[0], v, **o),
    ):
        sampled = query(method="mcmc", seed=0)
        assert sampled.method.startswith("Ancestral")
        assert (abs(sampled.value - query().value) < 4 * sampled.stderr).all()


@pytest.mark.parametrize("name", [name for name in ZOO if name != "function"])
def test_the_bound_rises_to_the_likelihood_even_with_gaps(name):
    model = randomised(ZOO[name], spread=0.5)
    rows = {n: x[0] for n, x in em.sample(model, 6, seed=0).items() if not model.groups[n].hidden}
    rows = {key: x.astype(object) for key, x in rows.items()}
    rows["v" if "v" in rows else "c"][::2, 0] = NAN
    exact = em.log_likelihood(model, rows, per_row=True).value
    tight = em.log_likelihood(
        model, rows, posterior="recognition", n_draws=8000, per_row=True, seed=0
    )
    assert tight.kind == "lower bound"
    assert tight.value == pytest.approx(exact, abs=0.08)


def test_one_draw_gives_the_variational_bound():
    model = randomised(ZOO["deep"])
    (positions, state), p = all_states(model), log_weights(model)
    q, mask = log_weights(model.recognition, ("v", "h", "g")), agreeing(model, positions, 70)
    q = q[mask] - logsumexp(q[mask])
    found = em.log_likelihood(model, visible_rows(model, state, [70] * 500), n_draws=1, seed=0)
    assert abs(found.value - np.exp(q) @ (p[mask] - q)) < 4 * found.stderr < 0.2


def test_a_linear_gaussian_model_is_factor_analysis():
    z, x = em.Gaussian("z", 2, hidden=True), em.Gaussian("x", 3, bias=[1, 0, -1], scale=[0.5, 1, 2])
    weight, variances = np.random.default_rng(0).normal(size=(2, 3)) * 3, np.array([0.25, 1, 4])
    model = em.Model(em.Coupling(z, x, weight=weight)).directed()
    loadings = weight * variances
    law = stats.multivariate_normal(
        variances * [1, 0, -1], loadings.T @ loadings + np.diag(variances)
    )
    rows = law.rvs(4, random_state=0)
    found = em.log_likelihood(model, rows, per_row=True)
    assert found.exact
    assert found.value == pytest.approx(law.logpdf(rows))
    draws = em.sample(model, 5000, seed=0)["x"].reshape(-1, 3)
    assert np.cov(draws.T) == pytest.approx(law.cov, rel=0.05, abs=0.3)


@pytest.mark.parametrize(
    "child",
    [em.Rectified("x", bias=-1, scale=0.7), em.Bounded("x", lower=-1, upper=2), em.Binary("x")],
)
def test_a_continuous_parent_has_its_posterior(child):
    z = em.Gaussian("z", hidden=True)
    model = em.Model(em.Coupling(z, child, weight=1.5)).directed()
    own = em.Model(child)

    def density(value, power):
        shifted = own.with_parameters({"x.bias": own.parameters["x.bias"] + 1.5 * value})
        log_p = -shifted.energy({"x": 1}) - em.log_partition(shifted).value
        return value**power * stats.norm.pdf(value) * np.exp(log_p)

    grid = np.linspace(-6, 7, 53)
    total, first = (
        integrate.simpson([density(t, power) for t in grid], x=grid) for power in (0, 1)
    )
    assert np.exp(-model.joint().energy({"z": 0.4, "x": 1})) == pytest.approx(density(0.4, 0))
    found = em.marginals(model, given={"x": 1}, seed=0)["z"]
    assert found.value == pytest.approx(first / total, abs=0.04)
    bound = em.log_likelihood(model, [1], n_draws=20000, seed=0)
    assert bound.value == pytest.approx(np.log(total), abs=0.02)


def test_a_long_hidden_chain_is_exact_and_samples_in_order():
    h, v = em.Binary("h", 300, hidden=True), em.Binary("v", 300)
    stay, emit = np.array([[0.9, 0.1], [0.3, 0.7]]), np.array([[0.8, 0.2], [0.1, 0.9]])
    tables = em.Table(h[:-1], h[1:], energy=-np.log(stay)), em.Table(h, v, energy=-np.log(emit))
    model = em.Model(*tables).directed()
    samples = em.sample(model, 20, seed=0)
    assert samples.mean["h"].mean() == pytest.approx(0.25, abs=0.02)
    row, forward = samples["v"][0, 0], np.full(2, 0.5)
    for x in row:
        forward = forward * emit[:, x] @ stay
    assert em.log_likelihood(model, [row]).value == pytest.approx(np.log(forward.sum()))


def test_inputs_are_roots():
    x, y, h = em.Input("x", 2), em.Binary("y", 2), em.Binary("h", 2, hidden=True)
    model = randomised(em.Model(em.Coupling(y, h), em.Coupling(x, h), em.Coupling(x, y)).directed())
    assert model.order == ("x", "h", "y")
    rows = {"x": [[0.5, -2]] * 4, "y": [[0, 0], [0, 1], [1, 0], [1, 1]]}
    chances = np.exp(em.log_likelihood(model, rows, per_row=True).value)
    assert chances.sum() == pytest.approx(1)
    draws = em.sample(model, 4000, given={"x": [0.5, -2]}, seed=0)["y"].reshape(-1, 2)
    assert np.bincount(draws @ [2, 1], minlength=4) / len(draws) == pytest.approx(chances, abs=0.01)


def test_codes_and_reconstructions():
    model, rows = randomised(ZOO["deep"]), np.array([[1, 0, 1], [0, NAN, 1]])
    found = em.marginals(model, given={"v": rows})
    assert em.encode(model, rows) == pytest.approx(np.hstack([found["h"].value, found["g"].value]))
    field = model.parameters["v.bias"] + found["h"].value @ model.parameters["v-h.weight"].T
    assert em.reconstruct(model, rows) == pytest.approx(1 / (1 + np.exp(-field)))

    wide = randomised(em.dbm(40, 40, 40).directed(), spread=0.2)
    codes = x = np.random.default_rng(0).integers(2, size=(3, 40))
    for lower, upper in [("v", "h1"), ("h1", "h2")]:
        weight, bias = (
            wide.parameters[f"recognition.{key}"]
            for key in (f"{lower}-{upper}.weight", f"{upper}.bias")
        )
        codes = 1 / (1 + np.exp(-codes @ weight - bias))
    assert em.encode(wide, x)[:, 40:] == pytest.approx(codes, abs=1e-6)
    assert em.log_likelihood(wide, x, budget=0.1, seed=0).kind == "lower bound"


def test_the_default_order_leads_to_the_visible_units():
    v, w = em.Binary("v", 2), em.Binary("w", 2)
    a, b, c = (em.Binary(name, 2, hidden=True) for name in "abc")

    def order(*pairs):
        return "".join(em.Model(*(em.Coupling(*pair) for pair in pairs)).directed().order)

    assert order((v, a), (a, b), (b, c), (v, c)) == "cbav"
    assert order((c, b), (b, a), (a, v), (c, v)) == "cbav"
    for pairs in [((v, a), (a, c), (c, b), (b, w)), ((v, a), (w, b), (a, c), (b, c))]:
        assert order(*pairs)[0] == "c"
    model = ZOO["deep"].directed(["v", "h", "g"])
    assert model.arrows == {("v", "h"), ("h", "g")}
    assert (model.family, ZOO["dbn"].family, ZOO["dbn"].arrows) == (
        "helmholtz",
        "dbn",
        {("h", "v")},
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"order": ["g", "v"]}, "order lacks 'h'"),
        ({"order": ["g", "h", "h", "v"]}, "'h' more than once"),
        ({"keep_top": ["gg"]}, "did you mean 'g'"),
        ({"keep_top": 2}, "expected True, or a list"),
    ],
)
def test_bad_orders_are_explained(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        ZOO["deep"].directed(**options)


def test_edits_keep_the_direction_and_the_recognition_values():
    model = randomised(ZOO["deep"]).given({"g": [1, NAN]})
    v, g = model.groups["v"], model.groups["g"]
    for edited in (model + em.Coupling(v, g), em.Coupling(v, g) + model, model.without("h", "g")):
        assert edited.order == model.order
        assert "g" in edited.evidence
        assert (
            edited.parameters["recognition.v-h.weight"]
            == model.parameters["recognition.v-h.weight"]
        ).all()
    with pytest.raises(TypeError, match="directed model cannot be a part"):
        em.Model(model)


@pytest.mark.parametrize("name", ["kinds", "tables", "tied", "labelled dbn"])
def test_files_keep_everything(name, tmp_path):
    for model in (ZOO[name], randomised(ZOO[name])):
        em.save(model, tmp_path / "m.em")
        loaded = em.load(tmp_path / "m.em")
        assert (repr(loaded), loaded.unset, loaded.fixed) == (repr(model), model.unset, model.fixed)
        np.testing.assert_equal(dict(loaded.parameters), dict(model.parameters))
        np.testing.assert_equal(loaded.coefficients, model.coefficients)


def test_the_graph_has_arrows():
    model = randomised(ZOO["skip"])
    graph = model.graph()
    assert networkx.is_directed_acyclic_graph(graph)
    assert graph.edges[("g", 1), ("v", 2)]["weight"] == model.parameters["v-g.weight"][2, 1]
    top = ZOO["dbn"].graph()
    assert [top.has_edge(("h", 0), (name, 0)) for name in "gv"] == [True, True]
    assert [top.has_edge((name, 0), ("h", 0)) for name in "gv"] == [True, False]


def test_a_child_needs_an_allowed_state():
    x = em.Binary("x", 2)
    model = em.Model(em.Table(x[0], x[1], energy=[[0, 0], [np.inf, np.inf]])).directed()
    with pytest.raises(ValueError, match="each child needs an allowed state"):
        em.sample(model, seed=0)


def test_a_model_with_no_joint_is_still_scored_and_sampled():
    v, h, g = em.Binary("v", 2), em.Binary("h", 30, hidden=True), em.Binary("g", 30, hidden=True)
    gated = em.Model(em.Coupling(v, h), em.Coupling(h, g), em.Product(v[:, None], h, g))
    model, rows = randomised(gated.directed(), spread=0.05), [[0, 0], [0, 1], [1, 0], [1, 1]]
    chances = np.exp(em.log_likelihood(model, rows, per_row=True, seed=0).value)
    assert em.marginals(model, seed=0)["v"].value == pytest.approx(chances @ rows, abs=0.05)
    assert em.encode(model, rows).shape == (4, 60)
    with pytest.raises(ValueError, match="needs the normalisers of 'v' as tables"):
        em.sample(model, given={"v": 1})
