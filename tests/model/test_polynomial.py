import gc
import itertools
import weakref

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import energymodels as em
from tests.model.mixtures import polynomial_energy, random_model, random_states

S, B = em.Spin("s", 3), em.Binary("b", 3)


def test_the_polynomial_is_the_energy_at_any_parameters():
    for seed in range(300):
        model = random_model(seed)
        state, theta = random_states(model), model.parameter_vector()
        moved = model.with_parameter_vector(theta + np.random.default_rng(seed).random(len(theta)))
        for each in (model, moved):
            expected = each.energy(state)
            assert_allclose(polynomial_energy(each, state), expected, atol=1e-9, err_msg=str(seed))


def test_monomials_are_distinct_sorted_and_of_different_units():
    for seed in range(100):
        model = random_model(seed)
        for features in model.polynomial.monomials.values():
            assert_array_equal(features, np.unique(features, axis=0))
            assert (np.diff(model.layout.unit_of[features], axis=1) > 0).all()


@pytest.mark.parametrize(
    ("selections", "linear", "constant"),
    [
        ([S[0], S[0]], [0, 0, 0], 2),
        ([S[0], S[1], S[0]], [0, 2, 0], 0),
        ([S[2]] * 3, [0, 0, 2], 0),
        ([B[1]] * 4, [0, 2, 0], 0),
    ],
)
def test_a_repeated_unit_folds_by_algebra(selections, linear, constant):
    model = em.Model(em.Product(*selections, weight=2))
    assert model.coefficients.tolist() == [*linear, constant]
    assert model.polynomial.adjacency.nnz == 0


def test_an_edge_declared_from_both_ends_is_one_monomial_with_both_weights():
    model = em.Model(em.Product(S[0], B[1], weight=2), em.Product(B[1], S[0], weight=3))
    assert model.polynomial.monomials[2].tolist() == [[0, 4]]
    assert model.coefficients[model.polynomial.spans[2]].tolist() == [5]


def test_the_adjacency_joins_all_the_units_of_a_clique_and_none_to_itself():
    model = em.Model(em.Product(S[0], S[1], S[2]), em.Table(S[0], B[2], B[2]))
    expected = {*itertools.permutations(range(3), 2), (0, 5), (5, 0)}
    assert set(zip(*model.polynomial.adjacency.nonzero(), strict=True)) == expected


def test_structure_is_shared_until_a_value_changes_it():
    model = em.Model(em.Table(S[0], S[1], energy=np.eye(2)), em.Product(B[0], B[1], weight=1))
    assert model.with_parameters({"b-b.weight": 0}).polynomial is model.polynomial
    for values in ({"s-s.energy": [[np.inf, 0], [0, 1]]}, {"b-b.weight": em.Fixed(0)}):
        changed, state = model.with_parameters(values), random_states(model)
        assert changed.polynomial is not model.polynomial
        assert_allclose(polynomial_energy(changed, state), changed.energy(state))


def test_one_model_in_spins_and_in_bits_has_the_same_energies():
    rng = np.random.default_rng(0)
    half, field = np.triu(rng.normal(size=(3, 3)), 1), rng.normal(size=3)
    weight = half + half.T
    s, x = em.Spin("x", 3, bias=field), em.Binary("x", 3, bias=2 * field - 2 * weight.sum(axis=1))
    spins = em.Model(em.Coupling(s, s, weight))
    bits = em.Model(em.Coupling(x, x, 4 * weight), constant=field.sum() - half.sum())
    states = np.array(list(itertools.product([0, 1], repeat=3)))
    assert_allclose(bits.energy({"x": states}), spins.energy({"x": 2 * states - 1}))
    assert em.log_partition(bits).value == pytest.approx(em.log_partition(spins).value)


def test_a_dropped_model_is_freed_with_what_was_derived_from_it():
    model = em.rbm(3, 2)
    holder = model.polynomial.derived(Holder)
    assert holder.polynomial.derived(Holder) is holder
    gone = weakref.ref(holder)
    gc.disable()
    try:
        del model, holder
        assert gone() is None
    finally:
        gc.enable()


class Holder:
    def __init__(self, polynomial):
        self.polynomial = polynomial
