"""Default fits of tables whose columns predict each other closely."""

import itertools

import numpy as np
import pandas as pd
import pytest

import energymodels as em


def started(model, data):
    return em.fit(model, data, optimizer=em.SGD(1e-12), epochs=1, seed=0).model


@pytest.mark.parametrize("kind", [em.Binary, em.Spin, em.Categorical])
def test_the_start_is_a_regression_on_the_states(kind):
    rng, g = np.random.default_rng(0), em.Gaussian("g", 2)
    z = em.Categorical("z", 2, states=3) if kind is em.Categorical else kind("z", 2)
    values = rng.choice(z.levels, (2000, 2), p=[0.6, 0.3, 0.1] if z.state_shape else [0.7, 0.3])
    y = values @ [[9, -3], [4, 5]] + rng.normal(size=(2000, 2)) @ [[1, 0.8], [0, 0.6]] + [50, 0]
    model = em.Model(em.Coupling(g, g), em.Coupling(g, z), em.Coupling(z, z))
    model = started(model, {"g": y, "z": values})
    means = em.marginals(model, given={"z": values[:20]})["g"].value
    assert np.allclose(means, values[:20] @ [[9, -3], [4, 5]] + [50, 0], atol=0.2)
    shares = [(values == level).mean(axis=0) for level in z.levels]
    expected = np.transpose(shares) if z.state_shape else shares[1]
    assert np.allclose(em.marginals(model)["z"].value, expected, atol=0.01)


@pytest.mark.parametrize(("hidden", "epochs"), [(0, 200), (8, 200), (None, 200), (None, None)])
def test_far_clusters_and_close_correlations_are_filled_in(hidden, epochs):
    rng = np.random.default_rng(0)
    kind, price = rng.integers(2, size=300), rng.normal(100, 20, 300)
    truth = pd.DataFrame(
        {
            "kind": np.array(["tit", "jay"])[kind],
            "mass": 10 + 80 * kind + rng.normal(0, 3, 300),
            "price": price,
            "taxed": 1.2 * price + rng.normal(0, 0.5, 300),
        }
    )
    table = truth.mask(np.arange(300)[:, None] % 10 == np.arange(4))
    model = em.fit(em.from_table(table, hidden=hidden), table, epochs=epochs, seed=0).model
    found = em.complete(model, table)
    assert (found["kind"] == truth["kind"]).all()
    errors = (found.iloc[:, 1:] - truth.iloc[:, 1:]).where(table.isna())
    assert (np.sqrt((errors**2).mean()) < 1.4 * np.array([3, 0.5 / 1.2, 0.5])).all()


def test_parameters_that_were_set_start_where_they_are():
    g, data = em.Gaussian("g", 2), np.random.default_rng(0).normal(size=(50, 1))
    model = started(em.Model(em.Coupling(g, g, weight=0.1)), data + np.eye(50, 2))
    assert model.parameters["g-g.weight"] == pytest.approx(0.1)


def joined(*groups):
    pairs = itertools.combinations_with_replacement(groups, 2)
    return em.Model(*(em.Coupling(a, b) for a, b in pairs if a is not b or a.size > 1))


@pytest.mark.parametrize("missing", [0, 0.3])
def test_em_recovers_a_planted_mixture(missing):
    g, s, c = em.Gaussian("g", 2), em.Spin("s", 2), em.Categorical("c", states=3)
    model, rng = (
        joined(g, s, c, em.Categorical("h", hidden=True, states=3)),
        np.random.default_rng(0),
    )
    values = {name: rng.normal(0, 0.3, x.shape) for name, x in model.parameters.items()}
    values |= {"g.scale": 1.0, "g-g.weight": 0.3, "s-s.weight": 0.5}
    values |= {"g-h.weight": [[[4, -4, 0]], [[0, 0, 4]]], "h.bias": [0, 0, 0]}
    planted = model.with_parameters(values)
    draws = em.sample(planted, 5000, n_chains=2, seed=0)
    train, test = ({name: draws[name][half] * 1.0 for name in "gsc"} for half in (0, 1))
    for x in train.values():
        x[rng.random(x.shape) < missing] = np.nan
    trained = em.fit(model, train, rule=em.EM(), seed=0).model
    truth, found = (em.log_likelihood(each, test).value for each in (planted, trained))
    assert truth - found < 0.02


def test_em_counts_a_row_as_often_as_its_weight():
    rng, model = np.random.default_rng(0), joined(em.Gaussian("g", 2), em.Binary("b"))
    rows, counts = np.c_[rng.normal(size=(40, 2)), np.arange(40) % 2], rng.integers(1, 4, 40)
    weighted = em.fit(model, rows, weights=counts, rule=em.EM()).model
    repeated = em.fit(model, rows.repeat(counts, axis=0), rule=em.EM()).model
    np.testing.assert_allclose(weighted.parameter_vector(), repeated.parameter_vector())


def test_em_refuses_what_it_cannot_train():
    g, rows = em.Gaussian("g", 2), np.eye(20, 2)
    for model, options in [
        (em.Model(g), {}),
        (em.Model(em.Coupling(g, g, weight=0.1)), {}),
        (joined(g, em.Binary("h", 2, hidden=True)), {}),
        (joined(g), {"frozen": "g.bias"}),
        (joined(g), {"l1": 0.1}),
    ]:
        with pytest.raises(ValueError, match="EM"):
            em.fit(model, rows, rule=em.EM(), **options)


@pytest.mark.parametrize("epochs", [None, 10])
def test_a_sparse_graph_of_close_correlations_reaches_its_maximum(epochs):
    g, steps = em.Gaussian("g", 4), np.random.default_rng(0).normal(size=(500, 4))
    x = 50 + np.cumsum(steps * [10, 0.3, 0.3, 0.3], axis=1)
    best = -2 * np.log(2 * np.pi * np.e) - np.log([x[:, 0].std(), *np.diff(x).std(axis=0)]).sum()
    trained = em.fit(em.Model(em.Product(g[1:], g[:-1])), x, epochs=epochs, seed=0).model
    assert em.log_likelihood(trained, x).value > best - 0.02


def test_a_precise_regression_on_inputs_finds_its_noise():
    rng = np.random.default_rng(0)
    x = rng.normal(5, 1, (500, 2))
    data = {"x": x, "y": x @ [3, -2] + 100 + rng.normal(0, 0.005, 500)}
    trained = em.fit(em.Model(em.Coupling(em.Input("x", 2), em.Gaussian("y"))), data, seed=0).model
    assert trained.parameters["y.scale"] == pytest.approx(0.005, rel=0.1)


def test_a_column_that_repeats_another_in_other_units_leaves_the_rest_right():
    rng = np.random.default_rng(0)
    bits = rng.integers(2, size=(300, 6))
    celsius = 10 + 3 * bits[:, 0] + rng.normal(size=300)
    model = joined(em.Gaussian("g", 2), em.Binary("b", 6))
    trained = em.fit(model, np.c_[celsius, 1.8 * celsius + 32, bits], seed=0).model
    np.testing.assert_allclose(em.marginals(trained)["b"].value, bits.mean(axis=0), atol=0.02)


def test_a_constant_column_keeps_the_scale_that_it_starts_with():
    rng = np.random.default_rng(0)
    data = {"g": rng.normal(size=(200, 3)) * [1, 1, 0] + 2, "b": rng.integers(2, size=(200, 2))}
    g = em.Gaussian("g", 3)
    model = joined(g, em.Binary("b", 2)) + em.Coupling(g, em.Binary("h", 2, hidden=True))
    trained = em.fit(model, data, epochs=100, seed=0).model
    start = started(model, data).parameters["g.scale"][2]
    assert trained.parameters["g.scale"][2] == pytest.approx(start)
