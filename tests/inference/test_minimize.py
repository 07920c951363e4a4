import itertools
import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import energymodels as em
from energymodels.inference import cooling, search
from energymodels.inference.crossover import Crossover
from energymodels.inference.minimize import minimize
from energymodels.io.gset import read_gset

INF = float("inf")


def all_states(model):
    groups = model.groups.values()
    rows = np.array(list(itertools.product(*(g.levels for g in groups for _ in range(g.size)))))
    parts = np.split(rows, np.cumsum([g.size for g in groups])[:-1], axis=1)
    return dict(zip(model.groups, parts, strict=True))


def mixed_model(seed, forbid=0.0):
    rng = np.random.default_rng(seed)
    s = em.Spin("s", 4, bias=rng.normal(size=4))
    b = em.Binary("b", 3, hidden=True, bias=rng.normal(size=3))
    c = em.Categorical("c", 3, states=3, bias=rng.normal(size=(3, 3)))
    table = np.where(rng.random((3, 3, 2, 2)) < forbid, INF, rng.normal(size=(3, 3, 2, 2)))
    return em.Model(
        em.Coupling(s, b, weight=rng.normal(size=(4, 3))),
        em.Coupling(b, c, weight=rng.normal(size=(3, 3, 3))),
        em.Product(s[:-2], s[1:-1], s[2:], weight=rng.normal(size=2)),
        em.Table(c, s[1:], b, energy=table),
        constant=rng.normal(),
    )


def glass(n, degree, seed=0):
    rng = np.random.default_rng(seed)
    i = rng.integers(n, size=n * degree // 2)
    return i, (i + rng.integers(1, n, size=len(i))) % n, rng.choice([-1.0, 1.0], len(i))


def spin_glass(n, degree, scale=1.0):
    (i, j, w), s = glass(n, degree), em.Spin("s", n)
    return em.Model(em.Product(s[i], s[j], weight=scale * w))


def bit_glass(n, degree):
    """`spin_glass` with s = 2b − 1."""
    i, j, w = glass(n, degree)
    b = em.Binary("s", n, bias=-2 * (np.bincount(i, w, n) + np.bincount(j, w, n)))
    return em.Model(em.Product(b[i], b[j], weight=4 * w), constant=-w.sum())


def planted_lattice(side):
    """A ferromagnet in disguise, whose lowest state satisfies every bond."""
    rng = np.random.default_rng(1)
    truth, s = rng.choice([-1, 1], (side, side)), em.Spin("s", (side, side))
    sizes = rng.uniform(0.5, 1.5, (2, side - 1, side))
    down = em.Product(s[:-1], s[1:], weight=sizes[0] * truth[:-1] * truth[1:])
    across = em.Product(s[:, :-1], s[:, 1:], weight=sizes[1].T * truth[:, :-1] * truth[:, 1:])
    return em.Model(down, across), -sizes.sum()


@pytest.mark.parametrize("method", ["exact", "mcmc"])
@settings(max_examples=20, deadline=None, derandomize=True)
@given(seed=st.integers(0, 10**6), forbid=st.sampled_from([0.0, 0.3, 0.7]))
def test_matches_enumeration(method, seed, forbid):
    model = mixed_model(seed, forbid)
    lowest = model.energy(all_states(model)).min()
    if lowest == INF:
        with pytest.raises(em.ImpossibleError):
            minimize(model, method=method, n_sweeps=100, seed=seed)
        return
    found = minimize(model, method=method, seed=seed)
    assert found.energy == pytest.approx(lowest)
    assert model.energy(found.state) == found.energy
    assert found.exact == (method == "exact")


@pytest.mark.parametrize("method", ["auto", "mcmc"])
def test_each_row_of_given_gets_its_own_minimum(method, monkeypatch):
    monkeypatch.setattr(search, "_BATCH_FEATURES", 4000)  # Several batches.
    model, rng = mixed_model(3), np.random.default_rng(0)
    known = rng.choice([-1, 1, np.nan], (2, 5, 4))
    found = minimize(model, given={"s": known}, method=method, seed=0)
    states = all_states(model)
    agrees = ((states["s"] == known[..., None, :]) | np.isnan(known)[..., None, :]).all(axis=-1)
    assert found.energy == pytest.approx(np.where(agrees, model.energy(states), INF).min(axis=-1))
    assert ((found.state["s"] == known) | np.isnan(known)).all()
    assert found.state["c"].shape == (2, 5, 3)


@pytest.mark.parametrize("method", ["auto", "mcmc"])
def test_gaussian_units_reach_their_joint_minimum(method):
    rng = np.random.default_rng(0)
    bias, weight = rng.normal(size=40), 0.05 * rng.normal(size=(40, 6))
    x, s = em.Gaussian("x", 40, bias=bias), em.Spin("s", 6)
    model = em.Model(em.Product(x[:-1], x[1:], weight=0.5), em.Coupling(x, s, weight=weight))
    precision = np.eye(40) - 0.5 * (np.eye(40, k=1) + np.eye(40, k=-1))
    fields = bias + np.array(list(itertools.product([-1, 1], repeat=6))) @ weight.T
    means = np.linalg.solve(precision, fields.T).T
    energies = -0.5 * (means * fields).sum(axis=1)
    found = minimize(model, method=method, seed=0)
    assert found.energy == pytest.approx(energies.min(), rel=1e-10)
    assert found.state["x"] == pytest.approx(means[energies.argmin()], abs=1e-6)


def test_a_stiff_gaussian_chain_is_interpolated():
    n, ends = 300, np.full(300, np.nan)
    ends[[0, -1]] = 0.1, 7.3
    x = em.Gaussian("x", n, scale=0.5**0.5)
    model = em.Model(em.Product(x[:-1], x[1:], weight=1.0))
    found = minimize(model, given={"x": ends}, method="mcmc", seed=0)
    assert found.state["x"] == pytest.approx(np.linspace(0.1, 7.3, n), abs=1e-8)
    assert found.state["x"][0] == 0.1


def test_finds_a_planted_state_that_descent_misses():
    model, lowest = planted_lattice(40)
    assert minimize(model, method="mcmc", seed=0).energy == pytest.approx(lowest)


def test_hard_constraints_colour_a_graph():
    rng = np.random.default_rng(0)
    i, j = rng.integers(150, size=(2, 450))
    i, j = i[i % 3 != j % 3], j[i % 3 != j % 3]
    c = em.Categorical("c", 150, states=list("rgb"), bias=rng.normal(size=(150, 3)))
    model = em.Model(em.Table(c[i], c[j], energy=np.where(np.eye(3), INF, 0)))
    colours = minimize(model, method="mcmc", seed=0).state["c"]
    assert (colours[i] != colours[j]).all()


def test_constraints_that_no_single_move_respects():
    bias = np.random.default_rng(0).normal(size=(30, 4))
    b = em.Binary("b", (30, 4), bias=bias)
    model = em.Model(em.Table(b[:, :-1], b[:, 1:], energy=[[0, INF], [INF, 0]]))
    lowest = -np.maximum(bias.sum(axis=1), 0).sum()
    assert minimize(model, method="mcmc", seed=0).energy == pytest.approx(lowest)


@pytest.mark.parametrize(
    "other",
    [
        em.Binary("pinned", 2000, bias=-1e4),
        em.Binary("pinned", 1, bias=-1e18),
        em.Gaussian("wide", 1, scale=1e9),
    ],
)
def test_units_on_another_scale_do_not_hide_the_rest(other):
    model, lowest = planted_lattice(24)
    assert minimize(model + other, method="mcmc", seed=0).energy == pytest.approx(lowest)


def test_the_schedule_ignores_scale_and_encoding(monkeypatch):
    def schedule(model):
        seen = []
        monkeypatch.setattr(search, "anneal", lambda *arguments: seen.append(arguments[1]))
        minimize(model, method="mcmc", n_sweeps=1, seed=0)
        return np.interp(np.linspace(0, 1, 9), seen[0].progress, seen[0].log_betas)

    plain = schedule(spin_glass(300, 6))
    assert plain[-1] - plain[0] > 1
    for scale in (1e-60, 0.37, 1e60):
        assert schedule(spin_glass(300, 6, scale)) == pytest.approx(plain)
    # The engine's unit of energy is the step of the weights: 1 for the spins, and 2 for the bits.
    assert schedule(bit_glass(300, 6)) - np.log(2) == pytest.approx(plain)


def test_one_seed_gives_one_result_at_any_thread_count():
    model, states = spin_glass(1500, 8), []
    for count, seed in [(1, 0), (3, 0), (1, 1)]:
        with em.threads(count):
            states.append(minimize(model, method="mcmc", n_sweeps=700, seed=seed).state["s"])
    assert (states[0] == states[1]).all()
    assert (states[0] != states[2]).any()


@pytest.mark.parametrize("n_chains", [1, 5, 64])
def test_no_single_flip_improves_the_result(n_chains):
    model = spin_glass(200, 8)
    found = minimize(model, method="mcmc", n_sweeps=2, n_chains=n_chains, seed=0)
    assert (model.energy({"s": found.state["s"] * (1 - 2 * np.eye(200))}) >= found.energy).all()


def test_the_result_is_never_above_init():
    model = spin_glass(600, 8)
    good = minimize(model, method="mcmc", n_sweeps=2000, seed=0)
    hasty = {"method": "mcmc", "n_sweeps": 1, "n_chains": 1, "seed": 0}
    assert minimize(model, **hasty).energy > good.energy
    assert minimize(model, init=good.state, **hasty).energy <= good.energy


class Clock:
    """Time that passes only while chains sweep, a millisecond for each."""

    def __init__(self, monkeypatch):
        self.now, sweep = 0.0, em.engine.Chains.sweep

        def timed_sweep(chains, actions, n_sweeps, *arguments, **options):
            self.now += n_sweeps / 1000
            sweep(chains, actions, n_sweeps, *arguments, **options)

        minimize(spin_glass(5, 2), method="mcmc", seconds=1e-6)  # Only a first call compiles.
        monkeypatch.setattr(em.engine.Chains, "sweep", timed_sweep)
        for namespace in (vars(cooling), vars(search), minimize.__wrapped__.__globals__):
            monkeypatch.setitem(namespace, "perf_counter", lambda: self.now)


@pytest.mark.parametrize("seconds", [0.3, 2, 9])
def test_a_time_limit_is_used_and_kept(seconds, monkeypatch):
    clock = Clock(monkeypatch)
    minimize(spin_glass(200, 8), method="mcmc", seconds=seconds, seed=0)
    assert 0.9 * seconds < clock.now < seconds + 0.02


def test_stop_at_ends_the_search(monkeypatch):
    clock, (model, lowest) = Clock(monkeypatch), planted_lattice(12)
    found = minimize(model, method="mcmc", seconds=100, stop_at=lowest, seed=0)
    assert found.energy == pytest.approx(lowest)
    assert clock.now < 10


@settings(max_examples=30, deadline=None, derandomize=True)
@given(seed=st.integers(0, 10**6))
def test_crossover_is_no_worse_than_either_parent(seed):
    model = mixed_model(seed, forbid=0.15)
    states, layout = all_states(model), model.layout
    picks = np.random.default_rng(seed).integers(len(states["s"]), size=(2, 200))
    parents = [layout.to_features({k: x[rows] for k, x in states.items()}, 200) for rows in picks]
    children = Crossover(model, np.ones((1, layout.n_units), bool)).cross(*parents)
    lower = model.energy(states)[picks].min(axis=0)
    assert (model.energy(layout.to_values(children)) <= lower + 1e-12).all()


def test_crossover_mends_each_parent_from_the_other_or_its_mirror_image():
    s = em.Spin("s", 8)
    crossover = Crossover(em.Model(em.Product(s[:-1], s[1:], weight=1.0)), np.ones((1, 8), bool))
    first, second = np.ones((2, 1, 8))
    first[0, 1] = second[0, 5] = -1
    for donor in (second, -second):
        assert abs(crossover.cross(first, donor).sum()) == 8


@pytest.mark.parametrize("method", ["auto", "mcmc"])
def test_trivial_models(method):
    assert minimize(em.Model(constant=2.0), method=method) == ({}, 2.0, True)
    assert minimize(em.rbm(5, 3), method=method, seed=0).energy == 0
    lone = em.Model(em.Categorical("c", 2, states=1), em.Spin("none", 0), em.Spin("s", bias=-3.0))
    assert minimize(lone, method=method, seed=0).energy == -3
    assert minimize(lone, given={"s": 1, "c": 0}, method=method).energy == 3


@pytest.mark.parametrize("method", ["exact", "mcmc"])
def test_impossible_evidence_names_its_row(method):
    b = em.Binary("b", 3)
    model = em.Model(em.Table(b[:-1], b[1:], energy=[[0, INF], [INF, 0]]))
    with pytest.raises(em.ImpossibleError, match="in row 1"):
        minimize(model, given={"b": [[1, np.nan, 1], [1, np.nan, 0]]}, method=method, n_sweeps=50)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"seconds": 0}, "seconds is 0"),
        ({"seconds": float("nan")}, "seconds is nan"),
        ({"stop_at": "low"}, "stop_at is 'low'"),
        ({"method": "anneal"}, "method is 'anneal'"),
        ({"n_sweeps": 0}, "n_sweeps is 0"),
        ({"n_chains": 10**12, "method": "mcmc"}, "n_chains is 1,000,000,000,000; the limit"),
        ({"init": {"s": np.ones((2, 9))}, "given": {"s": np.ones((3, 9))}}, "init has the leading"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(ValueError, match=message):
        minimize(spin_glass(9, 2), **options)


@pytest.mark.skipif("ENERGYMODELS_DATA" not in os.environ, reason="needs ENERGYMODELS_DATA")
@pytest.mark.parametrize(("name", "cut"), [("G1", 11624), ("G11", 564), ("G43", 6660)])
def test_best_known_cuts(name, cut):
    model = read_gset(Path(os.environ["ENERGYMODELS_DATA"], "gset", f"{name}.txt"))
    assert minimize(model, stop_at=-cut, seed=0).energy == -cut
