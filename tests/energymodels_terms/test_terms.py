"""Each term of the plugin against its formula, written out here in NumPy."""

import itertools
from importlib import metadata

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import signal

import energymodels as em
import energymodels_terms as terms
from energymodels.testing import check_term
from tests.oracle import SEARCH


def forbid(allowed):
    return np.where(allowed, 0, np.inf)


def two_state(rng, size):
    kind = [em.Binary, em.Spin][rng.integers(2)]
    return kind("x", size, bias=rng.normal(size=size) / 2)


def potts(rng):
    x, weight = em.Categorical("x", 4, states=3), rng.normal(size=3)
    return terms.potts(x[:-1], x[1:], weight=weight), lambda x: -((x[:, :-1] == x[:, 1:]) @ weight)


def different(rng):
    x = em.Categorical("x", 3, states=4, bias=rng.normal(size=4))
    return terms.different(x[:-1], x[1:]), lambda x: forbid(np.diff(x).all(axis=1))


def smoothness(rng):
    x, power = em.Categorical("x", 3, states=5), rng.choice([1, 2, 0.5])
    term = terms.truncated_smoothness(x[:-1], x[1:], weight=0.7, cap=2.5, power=power)
    return term, lambda x: 0.7 * np.minimum(np.abs(np.diff(x)) ** power, 2.5).sum(axis=1)


def cardinality(rng):
    x, k = two_state(rng, rng.integers(2, 11)), rng.uniform(0, 4)
    return terms.cardinality(x, k, 0.4), lambda x: 0.4 * ((x == 1).sum(axis=1) - k) ** 2


def bounded(declare, compare):
    def case(rng):
        x = two_state(rng, rng.integers(3, 11))
        return declare(x, 2), lambda x: forbid(compare((x == 1).sum(axis=1), 2))

    return case


def parity(rng):
    x, weight = two_state(rng, 9), [None, 1.5][rng.integers(2)]
    term = terms.parity([x[:3], x[2:6], x], odd=[1, 0, 1], weight=weight)

    def energy(x):
        fails = [
            (part == 1).sum(axis=1) % 2 != odd
            for part, odd in [(x[:, :3], 1), (x[:, 2:6], 0), (x, 1)]
        ]
        return forbid(~np.any(fails, axis=0)) if weight is None else weight * np.sum(fails, axis=0)

    return term, energy


def clauses(rng):
    x, weight = two_state(rng, 5), [None, rng.uniform(size=3)][rng.integers(2)]
    literals = [rng.choice([-1, 1], n) * rng.integers(1, 6, n) for n in (2, 3, 4)]

    def energy(x):
        fails = np.array([~((x[:, abs(c) - 1] == 1) == (c > 0)).any(axis=1) for c in literals])
        return forbid(~fails.any(axis=0)) if weight is None else weight @ fails

    return terms.clauses(x, literals, weight), energy


def memory(rng):
    size, power = rng.integers(3, 11), rng.choice([2, 3, 4, 7])
    patterns = rng.choice([-1, 1], (3, size))
    term = terms.associative_memory(em.Spin("x", size), patterns, power, 0.3)
    return term, lambda x: -0.3 * size * (np.maximum(x @ patterns.T / size, 0) ** power).sum(axis=1)


def gated(rng):
    x, factors = two_state(rng, 9), [rng.normal(size=(2, n)) / 2 for n in (2, 3, 4)]
    weight = np.einsum("fi,fj,fk->ijk", *factors)
    form = [{"weight": weight}, {"factors": factors}][rng.integers(2)]
    term = terms.gated(x[:2], x[2:5], x[5:], **form)
    return term, lambda x: -np.einsum("ijk,ri,rj,rk->r", weight, x[:, :2], x[:, 2:5], x[:, 5:])


CASES = {
    **{
        case.__name__: case
        for case in (potts, different, smoothness, cardinality, parity, clauses, memory, gated)
    },
    "exactly": bounded(terms.exactly, np.equal),
    "at_most": bounded(terms.at_most, np.less_equal),
    "at_least": bounded(terms.at_least, np.greater_equal),
}


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
@settings(SEARCH, max_examples=4)
@given(seed=st.integers(0, 2**32))
def test_energies_log_z_and_draws_follow_the_formula(case, seed):
    term, formula = case(np.random.default_rng(seed))
    model, group = em.Model(term), term.groups[0]
    states = np.array(list(itertools.product(group.levels.astype(int), repeat=group.size)))
    energy = formula(states) + em.Model(group).energy({"x": states})
    assert np.allclose(model.energy({"x": states}), energy)
    weights = np.exp(-energy)
    assert em.log_partition(model).value == pytest.approx(np.log(weights.sum()))

    sampler = em.Tempering() if np.isinf(energy).any() else em.Gibbs()
    draws = em.sample(model, 400, n_chains=32, sampler=sampler, seed=seed)["x"]
    assert np.isfinite(formula(draws.reshape(-1, group.size))).all()
    # First and second moments, with errors from the spread between the chains.
    rows, columns = np.triu_indices(group.size)
    found, exact = (
        np.concatenate([x, x[..., rows] * x[..., columns]], axis=-1) for x in (draws, states)
    )
    means = found.mean(axis=1)
    error = np.abs(means.mean(axis=0) - weights @ exact / weights.sum())
    assert (error < 6 * means.std(axis=0) / np.sqrt(len(means)) + 2e-3).all()


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_every_term_conforms(case):
    check_term(case(np.random.default_rng(0))[0])


def test_convolution_shares_its_filters():
    rng = np.random.default_rng(0)
    v, h, filters = em.Binary("v", (5, 7)), em.Spin("h", (2, 3, 2)), rng.normal(size=(2, 3, 3))
    model = em.Model(terms.convolution(v, h, filters, stride=2))
    state = {"v": rng.integers(2, size=v.shape), "h": rng.choice([-1, 1], h.shape)}
    fields = np.stack([signal.correlate(state["v"], f, "valid")[::2, ::2] for f in filters], -1)
    assert model.energy(state) == pytest.approx(-(fields * state["h"]).sum())
    assert model.parameters["v-h.weight"].shape == filters.shape
    with pytest.raises(ValueError, match=r"expected \(3, 5, 2\)"):
        terms.convolution(v, h, filters)


def test_dense_memory_holds_more_patterns_than_units():
    patterns = np.random.default_rng(0).choice([-1, 1], (200, 64))
    noisy = patterns[:20] * np.where(np.arange(64) < 6, -1, 1)
    model = em.Model(terms.associative_memory(em.Spin("s", 64), patterns, power=6))
    assert np.array_equal(em.settle(model, {"s": noisy}).state["s"], patterns[:20])


def test_every_formula_has_its_entry_point():
    offered = {point.name for point in metadata.entry_points(group="energymodels.terms")}
    names = {name for name in em.TERMS if name.startswith("terms.")}
    assert names <= offered
    assert all(getattr(em.TERMS[name], "kind", name) == name for name in names)


@pytest.mark.parametrize("literals", [[[1, 0]], [[]], [[4]]])
def test_bad_clauses_are_named(literals):
    with pytest.raises(ValueError, match="clause 0 is"):
        terms.clauses(em.Binary("x", 3), literals)


@pytest.mark.parametrize("kind", [terms.potts, terms.different])
def test_labels_in_another_order_are_not_compared_by_position(kind):
    home = em.Categorical("home", states=["red", "green"])
    kind(home, em.Categorical("work", states=["red", "green", "blue"]))
    with pytest.raises(ValueError, match="the same states in the same order"):
        kind(home, em.Categorical("work", states=["green", "red"]))
