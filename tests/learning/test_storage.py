import numpy as np
import pytest

import energymodels as em
from tests.learning.objectives import randomised, update


def spins(count, size, seed=0):
    return np.random.default_rng(seed).choice([-1, 1], (count, size))


def recalled(model, patterns, cues=None):
    return (em.denoise(model, patterns if cues is None else cues) == patterns).all(axis=1).mean()


def test_hebbian_weights_are_the_sum_of_outer_products():
    patterns, counts = spins(4, 6).astype(float), np.array([1, 2, 1, 3])
    patterns[0, 2] = np.nan
    known = np.nan_to_num(patterns)
    expected = (known.T * counts) @ known / 6 * (1 - np.eye(6))
    model = em.fit(em.hopfield(6), patterns[:2], weights=counts[:2], rule=em.Hebb()).model
    model = em.fit(model, patterns[2:], weights=counts[2:], rule=em.Hebb()).model
    assert np.allclose(model.parameters["s-s.weight"], expected)
    assert not model.parameters["s.bias"].any()


def test_hebbian_bits_have_the_energies_of_spins():
    patterns, states, b = spins(3, 7), spins(20, 7, seed=1), em.Binary("b", 7)
    in_spins = em.fit(em.hopfield(7), patterns, rule=em.Hebb()).model
    in_bits = em.fit(em.Model(em.Coupling(b, b)), patterns > 0, rule=em.Hebb()).model
    assert np.ptp(in_spins.energy({"s": states}) - in_bits.energy({"b": states > 0})) < 1e-12


def test_a_tied_hebbian_weight_is_the_mean_over_its_edges():
    s = em.Spin("s", 4)
    chain = em.Model(em.Product(s[:-1], s[1:], weight=0.0))
    stored = em.fit(chain, [[1, 1, 1, -1]], rule=em.Hebb()).model
    assert stored.parameters["s-s.weight"] == pytest.approx(1 / 3 / 4)


@pytest.mark.parametrize("rule", [em.Hebb(), em.MPF(), em.Unlearning()])
def test_a_potts_memory_corrects_errors(rule):
    c = em.Categorical("c", 30, states=list("abcd"))
    patterns = np.random.default_rng(0).choice(list("abcd"), (6, 30))
    memory = em.fit(em.Model(em.Coupling(c, c)), patterns, rule=rule, epochs=200, seed=0).model
    assert recalled(memory, patterns, np.where(np.arange(30) < 3, "a", patterns)) == 1


@pytest.mark.parametrize("rule", [em.MPF(), em.Unlearning()])
def test_a_hundred_units_hold_a_hundred_patterns(rule):
    patterns = spins(100, 100)
    memory = em.fit(em.hopfield(100), patterns, rule=rule, epochs=1000, seed=0).model
    fields = patterns @ memory.parameters["s-s.weight"] + memory.parameters["s.bias"]
    assert (fields * patterns > 0).all()


def test_unlearning_lowers_the_pattern_and_raises_its_valley():
    b = em.Binary("b", 8)
    model, pattern = randomised(em.Model(em.Coupling(b, b)), spread=2), np.array([1, 0] * 4)
    valley = em.settle(model, {"b": pattern}).state["b"]
    assert (valley != pattern).any()
    pairs = (np.outer(pattern, pattern) - np.outer(valley, valley)) * (1 - np.eye(8))
    found = update(model, pattern[None], em.Unlearning(noise=0, n_sweeps=20))
    assert np.allclose(found, np.append(pattern - valley, pairs), atol=1e-3)


def test_noise_widens_the_basins():
    patterns = spins(30, 100)
    cues = patterns * np.where(np.random.default_rng(1).random(patterns.shape) < 0.08, -1, 1)
    rules = (em.Unlearning(noise=0), em.Unlearning(noise=0.15))
    fits = (em.fit(em.hopfield(100), patterns, rule=rule, epochs=600, seed=0) for rule in rules)
    narrow, wide = (fit.model for fit in fits)
    assert recalled(narrow, patterns, cues) < 0.8 < 0.95 < recalled(wide, patterns, cues)


def test_hidden_units_raise_the_capacity():
    options = {"epochs": 300, "seed": 0}
    plain = em.capacity(em.hopfield(16), em.Unlearning(), **options)
    assert 8 <= plain.n_patterns < 32  # Two for each unit is the limit.
    assert (plain.recalled[plain.loads <= plain.n_patterns] >= 0.95).all()
    assert plain.recalled[plain.loads > plain.n_patterns].max() < 0.95
    assert em.capacity(em.rbm(16, 64), em.Unlearning(), most=40, **options).n_patterns == 40


def test_noise_lowers_the_measured_capacity():
    clean, noisy = (em.capacity(em.hopfield(60), em.Hebb(), noise=x, seed=0) for x in (0, 0.4))
    assert noisy.n_patterns < clean.n_patterns


def test_hebb_refuses_hidden_units():
    with pytest.raises(ValueError, match="no hidden units"):
        em.fit(em.rbm(2, 1), [[0, 1]], rule=em.Hebb())
