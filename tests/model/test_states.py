import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import energymodels as em
from energymodels.model.states import read_state
from energymodels.model.target import Target

NAN = np.nan
S, V = em.Spin("s", 3, labels=["a", (0, 1), 2]), em.Binary("v", (2, 2))
GROUPS = {"s": S, "v": V, "c": em.Categorical("c", 2, states=["x", "y"])}


def read(state, name, groups=GROUPS):
    return read_state("given", state, groups)[0][name]


@pytest.mark.parametrize(
    "state",
    [
        {"s": [1, NAN, -1]},
        {S: [1, None, -1]},
        {"s": np.ma.array([1, 1, -1], mask=[0, 1, 0])},
        {2: -1, "a": 1},
        {2: -1, "s": [1, NAN, 1]},
        pd.Series({2: -1, "a": 1}),
        pd.DataFrame({2: [-1], "a": [1]}),
        {"s": pd.Series([-1, 1, None], pd.Index([2, "a", (0, 1)]), dtype="Int8")},
        {"s": pd.DataFrame([[-1, 1, NAN]], columns=pd.Index([2, "a", (0, 1)]))},
    ],
)
def test_every_form_of_a_partial_state_reads_alike(state):
    assert_array_equal(read(state, "s"), [[1, NAN, -1]])


@pytest.mark.parametrize(
    "values", [["y", None], np.ma.array(["y", "x"], mask=[0, 1]), pd.Series(["y", None])]
)
def test_labelled_states_may_have_gaps(values):
    assert_array_equal(read({"c": values}, "c"), [[1, NAN]])


@pytest.mark.parametrize("shape", [(), 1])
def test_a_column_of_a_frame_is_rows_of_a_group_of_one(shape):
    groups = {"y": em.Binary("y", shape)}
    values, leading = read_state("given", pd.DataFrame({"y": [0, 1, 1]}), groups)
    assert (values["y"].tolist(), leading) == ([[0], [1], [1]], (3,))


def test_rows_broadcast_and_values_may_be_flat_or_one_number():
    values, shape = read_state(
        "given", {"v": np.ones((5, 1, 4)), "s": -1, "c": [["x", "y"]] * 2}, GROUPS
    )
    assert shape == (5, 2)
    assert [x.shape for x in values.values()] == [(10, 4), (10, 3), (10, 2)]
    assert (values["s"] == -1).all()


@pytest.mark.parametrize(
    ("state", "expected"),
    [
        ({"s": 1}, [[1, NAN]]),
        ({"s": [1, -1, 1]}, [[1, NAN], [-1, NAN], [1, NAN]]),
        ({"s": [1, 1], "t": [-1, -1]}, [[1, -1], [1, -1]]),
        ({"s": [1, -1]}, [[1, -1]]),
        ({em.Spin("s", 2): 1}, [[1, 1]]),
    ],
)
def test_a_node_named_like_its_group_does_not_set_the_whole_group(state, expected):
    assert_array_equal(read(state, "s", {"s": em.Spin("s", 2, labels="st")}), expected)


def test_the_nodes_of_a_models_graph_are_keys():
    model = em.Model(V, em.Spin("one"), em.Product(V[1, 0], weight=3))
    state = {node: int(node[1:] in ((1, 0), ())) for node in model.graph()}
    assert model.energy(state) == -3
    with pytest.raises(ValueError, match=r"unknown name \('v', 2, 0\)"):
        model.energy({("v", 2, 0): 1})


def test_single_units_keep_their_precision_beside_float32():
    groups = {"x": em.Gaussian("x", 2, labels="ab")}
    assert read({"x": np.zeros(2, np.float32), "b": 0.1}, "x", groups).tolist() == [[0, 0.1]]


@pytest.mark.parametrize(
    ("state", "message"),
    [
        (np.ones(3), r"given is a ndarray; expected a mapping from group names \('s', 'v', 'c'\)"),
        ({"vv": 1}, "given has the unknown name 'vv'; did you mean 'v'"),
        ({"v": [1, 0, 1]}, r"given\['v'\] has shape \(3,\); expected \(2, 2\)"),
        ({"v": 0.5}, r"given\['v'\] holds 0\.5"),
        ({"a": 0}, r"given\['a'\] holds 0, but the spins"),
        ({"a": [1, 1], "v": np.ones((3, 4))}, r"rows: \(3,\) for 'v', \(2,\) for 's'"),
        ({"s": pd.Series([1, 1, 1])}, r"no values for the labels 'a', \(0, 1\).*to_numpy"),
    ],
)
def test_a_bad_state_says_what_to_change(state, message):
    with pytest.raises((TypeError, ValueError), match=message):
        read_state("given", state, GROUPS)


def test_energy_names_a_unit_that_has_no_value():
    with pytest.raises(ValueError, match=r"state lacks values for 'v', such as v\[1, 0\]"):
        em.Model(V).energy({"v": [[1, 1], [NAN, 1]]})


def test_a_target_scales_the_energy_and_keeps_forbidden_states_forbidden():
    model = em.Model(em.Table(V, energy=[1, np.inf]))
    for beta in (0, 2):
        target = Target.of(model, {"v": [[0, NAN], [NAN, 0]]}, beta)
        assert target.coefficients[model.polynomial.cells].tolist() == [-beta, -np.inf]
        assert target.free.tolist() == [[False, True, True, False]]


def test_a_row_of_a_frame_may_have_other_columns_too():
    model = em.Model(em.Spin("s", 2, labels=["left", "right"], bias=[1, 2]))
    assert model.energy(pd.DataFrame({"id": [7], "right": [1], "left": [-1]}).iloc[0]) == -1
