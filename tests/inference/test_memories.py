import itertools

import numpy as np
import pytest

import energymodels as em


def hebbian(patterns):
    s = em.Spin("s", patterns.shape[1])
    return em.Model(em.Coupling(s, s, weight=patterns.T @ patterns))


def test_every_local_minimum_of_a_small_network_is_listed():
    rng = np.random.default_rng(0)
    weight = np.triu(rng.normal(size=(10, 10)), 1)
    weight += weight.T
    states = np.array(list(itertools.product([-1, 1], repeat=10)))
    minima = states[((states @ weight) * states > 0).all(axis=1)]
    s = em.Spin("s", 10)
    model = em.Model(em.Coupling(s, s, weight=weight))
    found = em.spurious_memories(model, minima[:1])
    assert found.exhaustive
    assert sorted(found.state["s"].tolist()) == minima[1:].tolist()
    assert np.allclose(found.energy, model.energy(found.state))
    assert np.array_equal(found.distance, (found.state["s"] != minima[0]).sum(axis=1))
    assert found.state["s"][found.is_mirror].tolist() == [(-minima[0]).tolist()]
    assert (np.diff(found.share) <= 0).all()
    assert not len(em.spurious_memories(model, minima).energy)


def test_three_hebbian_patterns_leave_their_mixture():
    patterns = np.random.default_rng(1).choice([-1, 1], (3, 100))
    found = em.spurious_memories(hebbian(patterns), patterns, n_starts=1000, seed=0)
    assert not found.exhaustive
    assert found.is_mirror.sum() == 3
    assert np.sign(patterns.sum(axis=0)).tolist() in found.state["s"].tolist()


def test_hidden_units_are_listed_with_each_state():
    values = {"v-h.weight": 2.0, "v.bias": -1.0, "h.bias": -3.0}
    found = em.spurious_memories(em.rbm(3, 1).with_parameters(values), [[1, 1, 1]])
    assert (found.state["v"].tolist(), found.state["h"].tolist()) == ([[0, 0, 0]], [[0]])
    assert found.share.tolist() == [0.5]


def test_patterns_must_be_whole_and_finite():
    with pytest.raises(ValueError, match="gaps"):
        em.spurious_memories(em.hopfield(2), [[1, np.nan]])
    with pytest.raises(ValueError, match="continuous"):
        em.spurious_memories(em.Model(em.Gaussian("x", 1)), [[0.5]])
