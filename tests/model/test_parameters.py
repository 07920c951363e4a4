import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import energymodels as em

S = em.Spin("s", (3, 3))


def lattice(down, across):
    return em.Model(
        em.Product(S[:-1], S[1:], weight=down), em.Product(S[:, :-1], S[:, 1:], weight=across)
    )


def test_default_names_are_numbered_and_list_groups_before_terms():
    assert list(lattice(1, 1).parameters) == ["s.bias", "s-s.weight", "s-s.weight.2"]
    x, h, g = em.Gaussian("x", 2), em.Binary("h", 2), em.Binary("g", 2)
    names = ["x.bias", "x.scale", "h.bias", "g.bias", "x-h.weight", "h-g.energy"]
    assert list((em.Model(em.Coupling(x, h)) + em.Table(h, g)).parameters) == names


@pytest.mark.parametrize(
    "weights",
    [
        [em.Param(0.5)] * 2,
        [em.Param(0.5, name="J"), em.Param(0.5, name="J")],
        [em.Param(0.5, name="J"), em.Param(name="J")],
        [em.Param(name="J"), em.Param(0.5, name="J")],
    ],
)
def test_one_param_or_one_name_is_one_parameter(weights):
    model = lattice(*weights)
    _, name = model.parameters
    assert model.energy({"s": 1}) == -6
    assert model.with_parameters({name: 2}).energy({"s": 1}) == -24


def test_a_plain_array_used_twice_is_two_parameters_and_is_copied():
    weight = np.ones(())
    model = lattice(weight, weight)
    weight[...] = 5
    assert model.with_parameters({"s-s.weight": 0}).energy({"s": 1}) == -6


def test_parameters_are_read_only():
    model = lattice(1, None)
    assert not any(value.flags.writeable for value in model.parameters.values())
    with pytest.raises(TypeError):
        model.parameters["s.bias"] = 1


def test_fixed_and_unset_are_reported_and_can_be_changed():
    model = lattice(em.Fixed(1, name="J"), None)
    assert (model.fixed, model.unset) == ({"J"}, {"s.bias", "s-s.weight"})
    assert model.with_parameters({"J": 2}).fixed == {"J"}
    swapped = model.with_parameters({"J": em.Param(1), "s.bias": em.Fixed(0.5)})
    assert (swapped.fixed, swapped.unset) == ({"s.bias"}, {"s-s.weight"})
    assert (swapped + em.Product(S, weight=em.Fixed(3, name="J"))).fixed == {"s.bias"}
    assert (model.fixed, model.unset) == ({"J"}, {"s.bias", "s-s.weight"})


def test_with_parameters_broadcasts_and_leaves_the_original_alone():
    model = em.rbm(3, 2)
    assert not model.coefficients.any()
    changed = model.with_parameters({"v-h.weight": [1, 2]})
    assert_array_equal(changed.parameters["v-h.weight"], [[1, 2]] * 3)
    assert (changed.coefficients.sum(), model.coefficients.sum()) == (9, 0)


def test_a_parameter_vector_sets_only_what_is_learnable():
    model = lattice(em.Fixed(1), 2)
    changed = model.with_parameter_vector(np.arange(11.0))
    assert changed.parameter_vector().tolist() == [*range(9), 1, 10]
    with pytest.raises(ValueError, match=r"theta has shape \(12,\); expected \(11,\)"):
        model.with_parameter_vector(np.zeros(12))


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"s.bais": 0}, r"unknown name 's\.bais'; did you mean 's\.bias'"),
        ({"s.bias": [1, 2]}, r"s\.bias has shape \(2,\); expected \(3,\)"),
        ({"s.bias": None}, r"s\.bias is None; expected numbers"),
        ({"s.bias": np.nan}, r"s\.bias holds nan"),
        ({"s-s.weight": np.tri(3)}, "not symmetric"),
        ([1, 2], "values is a list; expected names mapped to arrays"),
    ],
)
def test_bad_values_say_what_to_change(values, message):
    with pytest.raises((TypeError, ValueError), match=message):
        em.hopfield(3).with_parameters(values)


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ([em.Param(1, name="J"), em.Param(2, name="J")], "J is declared twice, with different"),
        ([em.Param(1, name="J"), em.Fixed(1, name="J")], "J is declared both Fixed and learnable"),
        ([em.Param(name="J")] * 2, r"J has shape \(2, 3\); expected \(3, 2\).*share one number"),
        ([em.Param(name="J"), em.Param(np.ones((3, 2)), name="J")], r"J has shape \(3, 2\)"),
    ],
)
def test_a_tie_must_suit_all_its_uses(weights, message):
    with pytest.raises(ValueError, match=message):
        lattice(*weights)


def test_a_value_that_arrives_later_is_checked_against_earlier_terms():
    s = em.Spin("s", 2)
    model = em.Model(em.Product(s, weight=em.Param(name="J")))
    with pytest.raises(ValueError, match="J holds inf"):
        model + em.Table(s, energy=em.Param([0, np.inf], name="J"))


def test_a_scale_cannot_be_tied_to_a_weight():
    shared = em.Param(1, name="p")
    with pytest.raises(ValueError, match="p is used both as a weight and as a scale"):
        em.Model(em.Gaussian("x", bias=shared, scale=shared))


def test_new_values_in_pandas_match_units_by_label():
    s, other_order = em.Spin("s", 3, labels="abc"), list("cab")
    weight = pd.DataFrame([[0, 0, 0], [0, 0, 2], [0, 2, 0]], other_order, other_order)
    values = {"s-s.weight": weight, "s.bias": pd.Series([1, 0, 0], other_order)}
    assert em.Model(em.Coupling(s, s)).with_parameters(values).energy({"s": [1, 1, -1]}) == -1
