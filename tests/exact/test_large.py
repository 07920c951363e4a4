"""Models too large to list, against transfer matrices and linear algebra; extremes; costs."""

import functools
import gc
import itertools
import weakref

import networkx as nx
import numpy as np
import pytest
from scipy import sparse, stats
from scipy.special import logsumexp, softmax

import energymodels as em
from energymodels.exact import Solver, ordering
from energymodels.exact.density import Density
from energymodels.model.target import Target
from tests.exact.truth import forcing

both_methods = pytest.mark.parametrize("route", ["enumeration", "elimination"])


def glass(height, width):
    rng, s = np.random.default_rng(0), em.Spin("s", (height, width))
    down, across = rng.normal(size=(height - 1, width)), rng.normal(size=(height, width - 1))
    terms = em.Product(s[:-1], s[1:], weight=down), em.Product(s[:, :-1], s[:, 1:], weight=across)
    return em.Model(*terms), down, across


def transfer(down, across, fields, combine=logsumexp):
    """log Z of a lattice, or with `np.max` its highest log-weight, a row of spins at a time."""
    rows = np.array(list(itertools.product([-1, 1], repeat=down.shape[1])))
    own = across @ (rows[:, :-1] * rows[:, 1:]).T + fields @ rows.T
    total = own[0]
    for weights, mine in zip(down, own[1:], strict=True):
        total = combine(total[:, None] + (rows * weights) @ rows.T, axis=0) + mine
    return combine(total)


def test_a_lattice_matches_its_transfer_matrix():
    model, down, across = glass(12, 10)  # Wide enough for several blocks a message.
    fields, probe = np.random.default_rng(1).normal(size=(2, 12, 10)) / 3
    model = model.with_parameters({"s.bias": fields})
    log_z = em.log_partition(model)
    assert log_z.method.startswith("variable elimination")
    assert log_z.value == pytest.approx(transfer(down, across, fields), abs=1e-9)
    up, back = (transfer(down, across, fields + step * probe) for step in (1e-5, -1e-5))
    means = 2 * em.marginals(model)["s"].value - 1
    assert (means * probe).sum() == pytest.approx((up - back) / 2e-5, abs=1e-6)
    best = Solver(Target.of(model)).most_probable().reshape(12, 10)
    assert -model.energy({"s": best}) == pytest.approx(transfer(down, across, fields, np.max))
    draws = em.sample(model, 500, sampler=em.Exact(), seed=0)["s"].reshape(-1, 12, 10)
    assert (np.abs(draws.mean(axis=0) - means) < 5 * np.sqrt((1 - means**2) / len(draws))).all()


def test_a_huge_beta_leaves_only_the_ground_states():
    model, down, across = glass(30, 6)
    lowest = transfer(down, across, np.zeros((30, 6)), np.max)
    assert em.log_partition(model, beta=1e6).value == pytest.approx(
        1e6 * lowest + np.log(2), abs=1e-5
    )
    assert em.marginals(model, beta=1e6)["s"].value == pytest.approx(0.5)


@both_methods
def test_a_state_that_looks_hopeless_can_still_win(route):
    s = em.Spin("s", 3, bias=[1e4, 0, -2e4])
    model = em.Model(em.Table(s[:-1], s[1:], energy=[[0, np.inf], [np.inf, 0]]))
    with forcing(route):
        assert em.log_partition(model).value == 1e4
        assert em.marginals(model)["s"].value.tolist() == [0, 0, 0]


@both_methods
def test_impossible_evidence_names_its_row(route):
    x = em.Binary("x", 3)
    model = em.Model(em.Table(x[:-1], x[1:], energy=[[0, np.inf], [np.inf, 0]]))
    with forcing(route):
        solver = Solver(Target.of(model, {"x": [[1, np.nan, 1], [0, np.nan, 1]]}))
    assert solver.log_z().tolist() == [0, -np.inf]
    draw = functools.partial(solver.draws, 1, np.random.default_rng(0))
    for query in (solver.means, solver.check_possible, solver.moments, solver.most_probable, draw):
        with pytest.raises(em.ImpossibleError, match="in row 1"):
            query()


def test_units_with_one_state_or_many_and_a_hub():
    rng = np.random.default_rng(0)
    hub, one = em.Categorical("hub", states=600), em.Categorical("one", 40, states=1)
    leaves = em.Categorical("leaves", 40, states=3)
    energy = rng.normal(size=(40, 1, 3, 600))
    model = em.Model(em.Table(one, leaves, hub, energy=energy))
    log_weights = logsumexp(-energy[:, 0], axis=1).sum(axis=0)
    assert em.log_partition(model).value == pytest.approx(logsumexp(log_weights))
    expected = np.exp(log_weights - logsumexp(log_weights))
    assert em.marginals(model)["hub"].value == pytest.approx(expected)


def test_a_long_chain_is_exact():
    s = em.Spin("s", 50_000)
    log_z = em.log_partition(em.Model(em.Product(s[:-1], s[1:], weight=0.7)))
    assert log_z.exact
    assert log_z.value == pytest.approx(np.log(2) + 49_999 * np.log(2 * np.cosh(0.7)), rel=1e-11)


@pytest.mark.parametrize("n_visible", [30, 1100])
def test_an_rbm_with_different_values_missing_in_each_row(n_visible):
    rng = np.random.default_rng(0)
    weight, bias = rng.normal(size=(n_visible, 7)), rng.normal(size=n_visible)
    model = em.rbm(n_visible, 7).with_parameters({"v-h.weight": weight, "v.bias": bias})
    data = np.where(rng.random((20, n_visible)) < 0.5, 1.0, 0.0)
    data[rng.random(data.shape) < np.linspace(0, 1, 20)[:, None] ** 3] = np.nan
    fields = (np.array(list(itertools.product([0, 1], repeat=7))) @ weight.T + bias)[:, None]
    log_weights = np.where(np.isnan(data), np.logaddexp(0, fields), data * fields).sum(axis=2)
    assert em.free_energy(model, data) == pytest.approx(-logsumexp(log_weights, axis=0), abs=1e-9)


@pytest.mark.parametrize("scale", [0.3, 10, 1e3])
@pytest.mark.parametrize("kind", [em.Binary, em.Spin])
def test_a_restricted_model_at_any_strength(kind, scale):
    """The scales give long runs of odds in one product, short ones, and odds past float64."""
    rng = np.random.default_rng(0)
    weight, bias = scale * rng.normal(size=(203, 12)), rng.normal(size=203)
    v, h = kind("v", 203, bias=bias), kind("h", 12)
    model, known = em.Model(em.Coupling(v, h, weight)), np.full((2, 12), np.nan)
    known[:, 0] = v.levels
    solver = Solver(Target.of(model, {"h": known}))
    log_z, means = solver.log_z(), solver.means()
    states = np.array(list(itertools.product(v.levels, repeat=12))).reshape(2, -1, 12)
    by_level = (states @ weight.T + bias)[..., None] * v.levels
    log_weights = logsumexp(by_level, axis=3).sum(axis=2)
    features = np.concatenate([softmax(by_level, axis=3) @ v.levels, states], axis=2)
    expected = np.einsum("rs,rsf->rf", softmax(log_weights, axis=1), features)
    assert log_z == pytest.approx(logsumexp(log_weights, axis=1), rel=1e-12)
    assert means == pytest.approx(expected, abs=1e-9)
    assert np.abs(solver.draws(2000, rng).mean(axis=1) - expected).max() < 5 / np.sqrt(2000)


def test_draws_of_units_with_very_many_states():
    z, bias = em.Categorical("z", 3, states=300), np.where(np.arange(300) == 290, 0, np.inf)
    moves = np.where(np.eye(300, k=1), 0, np.inf)
    model = em.Model(em.Table(z[0], energy=bias), em.Table(z[:-1], z[1:], energy=moves))
    assert (em.sample(model, 3, seed=0)["z"] == [290, 291, 292]).all()


@pytest.mark.parametrize(("n_rows", "chunk"), [(9, 2**18), (150, 2**18), (150, 1)])
def test_rows_with_their_own_gaps_share_one_elimination(n_rows, chunk, monkeypatch):
    monkeypatch.setattr("energymodels.exact.solver._CHUNK", chunk)
    rng, z, x = np.random.default_rng(0), em.Categorical("z", 5, states=3), em.Binary("x", 5)
    emit, move = rng.normal(size=(3, 2)), np.where(np.eye(3, k=1), np.inf, rng.normal(size=(3, 3)))
    emit[1, 0] = np.inf  # This keeps it a table, which each row reads elsewhere.
    model = em.Model(em.Table(z, x, energy=emit), em.Table(z[:-1], z[1:], energy=move))
    paths, seen = np.array(list(np.ndindex((3,) * 5))), rng.integers(2, size=(n_rows, 5))
    held = np.where(rng.random((n_rows, 5)) < 0.4, rng.choice([0, 2], (n_rows, 5)), np.nan)
    logs = -emit[paths, seen[:, None]].sum(axis=2) - move[paths[:, :-1], paths[:, 1:]].sum(axis=1)
    logs[(abs(paths - held[:, None]) > 0).any(axis=2)] = -np.inf
    chances, one_hot = softmax(logs, axis=1), np.eye(3)[paths].reshape(-1, 15)

    target = Target.of(model, {"z": held, "x": seen})
    solver, mine, shares = Solver(target), model.layout.features["z"], rng.random(n_rows)
    assert solver.is_open[:, mine].all()
    log_z, means = solver.log_z(), solver.means()
    assert log_z == pytest.approx(logsumexp(logs, axis=1))
    assert means[:, mine] == pytest.approx(chances @ one_hot)
    best = solver.most_probable()[:, mine].reshape(n_rows, 5, 3).argmax(axis=2)
    assert logs[np.arange(n_rows), best @ 3 ** np.arange(5)[::-1]] == pytest.approx(logs.max(1))
    assert abs(solver.draws(1000, rng).mean(axis=1) - means).max() < 2.5 / np.sqrt(1000)
    alone = [Solver(target.with_known(row[None])).moments()[0] for row in target.known]
    assert solver.summed_moments(shares)[1] == pytest.approx(shares @ alone)


@pytest.mark.parametrize("scale", [1, 300, 1e4])
def test_lanes_of_a_chain_at_any_strength(scale):
    """In the stronger ones, a row's best state can be one that no likely move leaves."""
    rng, z, x = np.random.default_rng(0), em.Categorical("z", 4, states=5), em.Input("x", 4)
    move, weight = scale * rng.normal(size=(5, 5)), scale * rng.normal(size=(4, 4, 5))
    move[2], seen = np.inf, rng.normal(size=(40, 4))
    model = em.Model(em.Table(z[:-1], z[1:], energy=move), em.Coupling(x, z, weight=weight))
    paths = np.array(list(np.ndindex((5,) * 4)))
    one_hot = np.eye(5)[paths].reshape(-1, 20)
    logs = seen @ weight.reshape(4, 20) @ one_hot.T - move[paths[:, :-1], paths[:, 1:]].sum(axis=1)
    with forcing("elimination"):
        solver = Solver(Target.of(model, {"x": seen}))
    assert solver.log_z() == pytest.approx(logsumexp(logs, axis=1), rel=1e-12)
    means = solver.means()[:, model.layout.features["z"]]
    assert means == pytest.approx(softmax(logs, axis=1) @ one_hot, abs=1e-9)


def test_squares_that_a_product_reads_have_their_variances():
    x, gate = em.Gaussian("x", 2), em.Binary("gate", 1)
    model = em.Model(em.Product(x[0], x[1], weight=0.5), em.Product(x[0], x[0], gate, weight=-1))
    means = Solver(Target.of(model, {"gate": [1]})).means()[0, model.layout.features["x"]]
    assert means[1::2] == pytest.approx(np.linalg.inv([[3, -0.5], [-0.5, 1]]).diagonal())


def test_what_a_model_keeps_for_its_queries_goes_with_it():
    model = em.rbm(30, 5).with_parameters({"v-h.weight": 0.1})
    em.log_likelihood(model, np.ones((2, 30)))
    kept = weakref.ref(model.coefficients)
    gc.disable()
    try:
        del model
        assert kept() is None
    finally:
        gc.enable()


def test_a_search_that_auto_gives_up_is_finished_on_request(monkeypatch):
    monkeypatch.setattr(ordering, "_PIECE", 16)
    monkeypatch.setattr(ordering, "_MOST_HASTY_PAIRS", 100)
    model, down, across = glass(60, 3)
    solver = Solver(Target.of(model))
    assert not solver.is_cheap
    assert solver.log_z() == pytest.approx(transfer(down, across, np.zeros((60, 3))))


@both_methods
def test_a_probability_stands_in_a_product_as_it_is(route):
    v, h = em.Binary("v", 2), em.Spin("h", 2, hidden=True)
    model = em.Model(em.Product(v[0], h[0], h[1], weight=2.0), em.Product(v[1], h[0], weight=1.0))
    with forcing(route):
        found = em.free_energy(model, [[0.3, 0.6]])
    assert found == pytest.approx(-np.log(4 * np.cosh(0.6) * np.cosh(0.6)))


@pytest.mark.parametrize(
    "graph", [nx.grid_2d_graph(30, 25), nx.balanced_tree(3, 6)], ids=["lattice", "tree"]
)
def test_a_large_sparse_gaussian_model_matches_dense_algebra(graph):
    rng, size = np.random.default_rng(0), len(graph)
    i, j = sparse.triu(nx.to_scipy_sparse_array(graph)).nonzero()
    # Zeros are entries that a sparse factor leaves out.
    weight = rng.uniform(-0.24, 0.24, len(i)) * (rng.random(len(i)) < 0.8)
    x = em.Gaussian("x", size, bias=(bias := rng.normal(size=size)))
    model = em.Model(em.Product(x[i], x[j], weight=weight))
    precision = np.eye(size)
    precision[i, j] = precision[j, i] = -weight
    covariance = np.linalg.inv(precision)
    mean = covariance @ bias

    solver = Solver(Target.of(model))
    assert solver.n_bytes < 8 * size**2 + 2**22  # Less than one dense matrix.
    log_z = (bias @ mean + np.linalg.slogdet(2 * np.pi * covariance)[1]) / 2
    assert solver.log_z() == pytest.approx(log_z)
    moments, (first, second) = solver.moments()[0], model.polynomial.monomials[2].T // 2
    raw = covariance + np.outer(mean, mean)
    assert moments[: 2 * size] == pytest.approx(np.stack([mean, np.diag(raw)], 1).ravel())
    assert moments[model.polynomial.spans[2]] == pytest.approx(raw[first, second])
    assert solver.most_probable()[0, ::2] == pytest.approx(mean)
    draws = em.sample(model, 25, sampler=em.Exact(), seed=0)["x"].reshape(-1, size)
    white = (draws - mean) @ np.linalg.cholesky(precision)
    assert 1e-6 < stats.chi2.cdf((white**2).sum(), white.size) < 1 - 1e-6


@pytest.mark.parametrize(
    "model", [glass(64, 64)[0], glass(28, 28)[0], em.rbm(784, 500)], ids=["wide", "big", "dense"]
)
def test_too_wide_a_graph_is_refused_with_its_cost(model):
    assert not Solver(Target.of(model)).is_cheap
    with pytest.raises(em.TooCostlyError, match=r": .* seconds and .* GiB.*method='mcmc'"):
        em.log_partition(model, method="exact")


def test_a_slower_method_is_taken_if_the_quicker_needs_too_much_memory():
    s = em.Spin("s", 27)
    assert Solver(Target.of(em.Model(em.Coupling(s, s, 0.1)))).is_cheap


def test_a_model_with_no_units_has_its_constant():
    assert em.log_partition(em.Model(constant=2.0)).value == -2


def test_density_expands_about_the_closed_features():
    s, x = em.Spin("s", 2), em.Gaussian("x", 2, bias=0.5)
    gate = em.Table(s[0], s[1], energy=[[1, np.inf], [2, 3]])
    model = em.Model(s, gate, em.Coupling(x, x, 0.2), em.Product(s[0], x[0], x[1], weight=0.3))
    density = Density(model.polynomial, model.coefficients, np.arange(6) >= 2)
    expansion = density.at(np.array([[1, -1, *[np.nan] * 4], [-1, 1, *[np.nan] * 4]]))
    assert density.cross_ends.tolist() == [[0, 2], [0, 2]]
    assert (expansion.constant.tolist(), expansion.n_forbidden.tolist()) == ([-2, 0], [0, 1])
    assert expansion.field.tolist() == [[0.5, -0.5, 0.5, -0.5]] * 2
    assert expansion.cross.tolist() == [[0.2, 0.3], [0.2, -0.3]]
