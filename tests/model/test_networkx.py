import itertools

import networkx as nx
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import energymodels as em
from tests.model.mixtures import random_model, random_states

LABELS = [(0, 1), "a", 7, ("a", (2,)), -1.5]


def graph_of(nodes, *edges, kind=nx.Graph):
    graph = kind()
    graph.add_nodes_from(nodes.items() if isinstance(nodes, dict) else nodes)
    graph.add_weighted_edges_from(edges)
    return graph


def test_the_energy_is_the_sum_over_nodes_and_edges():
    rng, graph = np.random.default_rng(0), nx.petersen_graph()
    nx.set_node_attributes(graph, {node: rng.normal() for node in graph}, "bias")
    nx.set_edge_attributes(graph, {edge: rng.normal() for edge in graph.edges}, "weight")
    s = rng.choice([-1, 1], (10, 20))
    expected = -sum(bias * s[i] for i, bias in graph.nodes(data="bias"))
    expected -= sum(weight * s[i] * s[j] for i, j, weight in graph.edges(data="weight"))
    assert_allclose(em.from_networkx(graph).energy({"s": s.T}), expected)


@pytest.mark.parametrize("kind", [nx.DiGraph, nx.MultiGraph, nx.MultiDiGraph])
def test_opposite_and_parallel_edges_add(kind):
    model = em.from_networkx(graph_of("ab", ("a", "b", 1), ("b", "a", 2), kind=kind))
    assert model.energy({"a": 1, "b": 1}) == -3
    assert list(model.graph().edges(data="weight")) == [("a", "b", 3)]


@pytest.mark.parametrize(
    ("attributes", "weight", "values", "energies"),
    [
        ({}, 2, [-1, 1], [-2, -2]),
        ({"kind": "binary"}, 2, [0, 1], [0, -2]),
        ({"kind": "gaussian"}, 0.25, [0, 2], [0, 1]),
        ({"states": 2}, [[1, 9], [9, 3]], [0, 1], [-1, -3]),
    ],
)
def test_a_self_loop_folds(attributes, weight, values, energies):
    model = em.from_networkx(graph_of({"a": attributes}, ("a", "a", weight)))
    assert_array_equal(model.energy({"a": values}), energies)
    assert_array_equal(em.from_networkx(model.graph()).energy({"a": values}), energies)


@pytest.mark.parametrize("labels", [LABELS, LABELS[:1], []])
def test_labels_and_their_order_are_kept_with_isolated_nodes_or_none(labels):
    edges = [(labels[3], labels[1], 1.0)] if len(labels) > 3 else []
    model = em.from_networkx(graph_of(labels, *edges))
    assert list(model.groups["s"].labels) == list(model.graph()) == labels
    assert model.energy(dict.fromkeys(labels, 1)) == -len(edges)


def test_attributes_form_groups():
    nodes = {
        0: {"kind": "binary", "hidden": True},
        1: {"states": ["x", "y"]},
        2: {},
        3: {"states": 3},
        4: {"kind": "gaussian", "scale": 2.0},
        5: {"kind": "binary", "group": "mine"},
        6: {"group": "a community"},
    }
    model = em.from_networkx(graph_of(nodes))
    labels = {name: group.labels for name, group in model.groups.items()}
    assert labels == {"b_hidden": (0,), "c": (1,), "s": (2, 6), "c2": (3,), "g": (4,), "mine": (5,)}
    assert model.parameters["g.scale"] == 2


@pytest.mark.parametrize("order", list(itertools.permutations("abc")))
def test_a_matrix_of_weights_follows_the_direction_or_else_the_order_of_nodes(order):
    nodes = {node: {"states": 3 if node == "b" else 2} for node in order}
    weight, state = np.arange(6.0).reshape(2, 3), {"a": 1, "b": 1, "c": 0}
    directed = graph_of(nodes, ("a", "b", weight), kind=nx.DiGraph)
    undirected = graph_of(
        nodes, ("b", "a", weight if order.index("a") < order.index("b") else weight.T)
    )
    assert [em.from_networkx(graph).energy(state) for graph in (directed, undirected)] == [-4, -4]


def test_edges_without_weights_are_unset_or_take_the_default():
    assert "s-s.weight" in em.from_networkx(nx.path_graph(3)).unset
    assert em.from_networkx(nx.path_graph(3), default_weight=2).energy({"s": 1}) == -4


def test_a_pairwise_model_survives_the_round_trip():
    for seed in range(100):
        model = random_model(seed, pairwise=True)
        copy, state = em.from_networkx(model.graph()), random_states(model)
        assert_allclose(copy.energy(state), model.energy(state), atol=1e-9, err_msg=str(seed))
        assert copy.family == model.family


def test_the_graph_has_the_models_edges():
    for seed in range(60):
        model = random_model(seed)
        joined = nx.to_numpy_array(model.graph(), weight=None) > 0
        np.fill_diagonal(joined, False)
        assert_array_equal(joined, model.polynomial.adjacency.toarray())


def test_the_graph_shows_current_weights_and_can_be_written_as_graphml(tmp_path):
    graph = em.rbm(2, 1).with_parameters({"v-h.weight": [[3], [4]], "h.bias": 5}).graph()
    assert graph.edges[("v", 1), ("h", 0)] == {"weight": 4}
    assert graph.nodes["h", 0] == {"group": "h", "kind": "binary", "hidden": True, "bias": 5}
    nx.write_graphml(graph, tmp_path / "rbm.graphml")
    assert (
        em.from_networkx(nx.read_graphml(tmp_path / "rbm.graphml")).energy({"v": 1, "h": 1}) == -12
    )


def test_labels_that_two_groups_share_give_way_to_positions():
    model = em.Model(em.Spin("a", 1, labels=[0]), em.Spin("b", 1, labels=[0]))
    assert list(model.graph()) == [("a", 0), ("b", 0)]


def test_larger_cliques_are_listed_and_never_silently_dropped():
    s = em.Spin("s", 3, labels="xyz")
    graph = em.Model(em.Product(s[0], s[1], s[2], weight=1)).graph()
    assert graph.graph["cliques"] == [("x", "y", "z")]
    with pytest.raises(ValueError, match=r"the clique \('x', 'y', 'z'\).*em\.save"):
        em.from_networkx(graph)


@pytest.mark.parametrize(
    ("graph", "message"),
    [
        (np.eye(2), "graph is a ndarray; expected a networkx graph"),
        (nx.Graph([(0, 1, {"weight": 1}), (1, 2)]), r"edge \(1, 2\) has no weight.*default_weight"),
        (graph_of("ab", ("a", "b", "0.5")), "between 's' and 's' must hold real numbers"),
        (graph_of("abc", ("a", "b", [1, 2]), ("a", "c", 1)), "must each be a number"),
        (graph_of("ab", ("a", "b", np.nan)), "holds nan"),
        (graph_of({0: {"kind": "binery"}}), "node 0 .*did you mean 'binary'"),
        (graph_of({0: {"kind": "categorical"}}), "categorical nodes need"),
        (graph_of({0: {"states": {"x", "y"}}}), "a count or a list of states"),
        (graph_of({0: {"hidden": "False"}}), "hidden of node 0 is 'False'"),
        (graph_of({0: {"states": 3}, 1: {"states": 3}}, (0, 1, 1.0)), r"\(3, 3\).*np\.eye"),
    ],
)
def test_a_bad_graph_says_what_to_change(graph, message):
    with pytest.raises((TypeError, ValueError), match=message):
        em.from_networkx(graph)


def test_a_directed_model_does_not_come_back_undirected():
    with pytest.raises(ValueError, match="that of a directed model"):
        em.from_networkx(em.rbm(2, 1).directed().graph())
