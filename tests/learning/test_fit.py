import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats
from scipy.special import expit

import energymodels as em
from tests import known
from tests.learning.samples import TEST, TRAIN, clusters, independent_score


@pytest.mark.parametrize(
    "options",
    [
        {"epochs": None},
        {"rule": em.CD(5)},
        {"optimizer": em.SGD(0.05), "centering": False},
        {"batch_size": 499, "epochs": 600},
    ],
    ids=str,
)
def test_rows_sorted_by_class_train_to_near_the_truth(options):
    truth = -np.log(4) + 20 * (0.05 * np.log(0.05) + 0.95 * np.log(0.95))
    trained = em.fit(em.rbm(20, 8), TRAIN, seed=0, **{"epochs": 200} | options).model
    assert em.log_likelihood(trained, TEST).value > truth - 1.2 > independent_score(TRAIN, TEST) + 3


def test_sparse_rows_with_constant_columns_beat_the_independent_model():
    train, test = (clusters(400, 300, 0.01, 0.001, seed) for seed in (0, 1))
    train[:, :2] = test[:, :2] = [True, False]
    trained = em.fit(em.rbm(300, 8), sparse.csr_array(train), epochs=150, seed=0).model
    assert em.log_likelihood(trained, test).value > independent_score(train, test) + 1


def test_columns_in_the_thousands_beside_tiny_ones_beat_the_independent_model():
    rng = np.random.default_rng(0)
    standard = rng.choice([-1, 1], (1600, 1)) + rng.normal(size=(1600, 4)) * 0.4
    data = np.column_stack([standard * [800, 1e-3, 2, 1] + [4000, 0, 2008, 0]])
    train, test = data[:800], data[800:]
    model = em.Model(em.Coupling(em.Gaussian("x", 4), em.Binary("h", 4, hidden=True)))
    trained = em.fit(model, train, seed=0).model
    independent = stats.norm.logpdf(test, train.mean(axis=0), train.std(axis=0)).sum(axis=1).mean()
    assert em.log_likelihood(trained, test).value > independent + 2


def test_a_constant_real_column_trains():
    data = np.column_stack(
        [np.random.default_rng(0).normal(size=200), np.full(200, 7.0), np.zeros(200)]
    )
    model = em.Model(em.Coupling(em.Gaussian("x", 3), em.Binary("h", 2, hidden=True)))
    means = em.marginals(em.fit(model, data, seed=0).model)["x"].value
    np.testing.assert_allclose(means, data.mean(axis=0), atol=0.1)


def test_a_narrow_column_under_a_fixed_scale_trains():
    rng = np.random.default_rng(0)
    data = (rng.choice([-2, 2], (600, 1)) + rng.normal(size=(600, 4))) * [1, 1, 1e-4, 0]
    x = em.Gaussian("x", 4, scale=em.Fixed(1.0))
    model = em.Model(em.Coupling(x, em.Binary("h", 2, hidden=True)))
    trained = em.fit(model, data, epochs=60, seed=0).model
    best = 4 * stats.norm.logpdf(0) - 1 - np.log(2)
    assert em.log_likelihood(trained, data).value > best - 0.3


def test_one_row_trains():
    trained = em.fit(em.rbm(6, 2), [[1, 0, 0, 1, 1, 0]], seed=0).model
    assert em.log_likelihood(trained, [[1, 0, 0, 1, 1, 0]]).value > -0.5


def test_a_short_last_batch_counts_no_more_than_its_rows():
    data = np.arange(129)[:, None] < 13
    trained = em.fit(em.Model(em.Binary("v", 1, bias=0.0)), data, batch_size=128, seed=0).model
    assert expit(trained.parameters["v.bias"]) == pytest.approx(13 / 129, abs=0.003)


def test_a_tied_coupling_is_recovered_and_fixed_parameters_stay():
    data = em.sample(known.torus(4, 0.25), 4000, n_chains=1, sampler=em.Exact(), seed=0)["s"][0]
    start = known.torus(4, 0.0, bias=em.Fixed(0.0))
    trained = em.fit(start, data, epochs=30, seed=0).model
    assert trained.parameters["J"] == pytest.approx(0.25, abs=0.015)
    assert trained.parameters["s.bias"] == 0
    assert start.parameters["J"] == 0


def test_masked_and_fixed_weights_in_dense_blocks_stay():
    rng = np.random.default_rng(0)
    v, h, g = em.Binary("v", 20), em.Binary("h", 40, hidden=True), em.Binary("g", 40, hidden=True)
    mask, frozen = rng.random((20, 40)) < 0.6, rng.normal(size=(40, 40)) * 0.1
    model = em.Model(em.Coupling(v, h, mask=mask), em.Coupling(h, g, em.Fixed(frozen)))
    start = model.with_parameters({"v-h.weight": 0.0})
    trained = em.fit(start, TRAIN, epochs=3, seed=0).model
    np.testing.assert_array_equal(trained.parameters["h-g.weight"], frozen)
    np.testing.assert_array_equal(trained.parameters["v-h.weight"] != 0, mask)


def test_forbidden_cells_are_never_learned_and_forbidden_rows_are_named():
    x = em.Binary("x", 3)
    model = em.Model(em.Table(x[:-1], x[1:], energy=[[0, 0], [0, np.inf]]))
    data = [[1, 0, 1]] * 6 + [[0, 1, 0]] * 3 + [[0, 0, 0]]
    trained = em.fit(model, data, weight_decay=0, seed=0).model
    assert trained.parameters["x-x.energy"][1, 1] == np.inf
    best = np.log([0.7 * (6 / 7) ** 2, 0.3, 0.7 / 49]) @ [0.6, 0.3, 0.1]
    assert em.log_likelihood(trained, data).value == pytest.approx(best, abs=0.01)
    with pytest.raises(ValueError, match="row 10 of data is impossible"):
        em.fit(model, [*data, [1, 1, 0]])


def test_bits_and_spins_learn_alike():
    spins = em.Model(em.Coupling(em.Spin("v", 20), em.Spin("h", 8, hidden=True)))
    cases = [(em.rbm(20, 8), TRAIN), (spins, 2 * TRAIN - 1)]
    scores = [em.log_likelihood(em.fit(m, x, epochs=10, seed=0).model, x).value for m, x in cases]
    assert scores[0] == pytest.approx(scores[1], abs=0.1)


def test_probabilities_and_missing_values_train():
    rng = np.random.default_rng(0)
    for data in (
        np.where(TRAIN, 0.97, 0.03),
        np.where(rng.random(TRAIN.shape) < 0.3, np.nan, TRAIN),
    ):
        trained, history = em.fit(em.rbm(20, 8), data, epochs=100, seed=0)
        assert em.log_likelihood(trained, TEST).value > independent_score(TRAIN, TEST) + 3
        assert np.isfinite(history["train_cross_entropy"]).all()


FORMS = {
    "int8": lambda x: x.astype("i1"),
    "Fortran float64": lambda x: np.asfortranarray(x, float),
    "read-only": lambda x: np.broadcast_to(x, x.shape),
    "sparse": sparse.coo_matrix,
    "images": lambda x: x.reshape(-1, 4, 5),
    "mapping": lambda x: {"v": x},
    "frame": pd.DataFrame,
    "lists": lambda x: x.tolist(),
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_the_form_of_the_data_changes_nothing(form):
    clean, other = (em.fit(em.rbm(20, 8), x, epochs=2, seed=0).model for x in (TRAIN, form(TRAIN)))
    np.testing.assert_array_equal(clean.parameter_vector(), other.parameter_vector())


def test_the_history_holds_the_cross_entropy_of_reconstructions(capsys):
    options = {"epochs": 4, "schedule": "cosine", "seed": 0}
    trained, history = em.fit(em.rbm(20, 8), TRAIN, validation=TEST, progress=True, **options)
    assert "100%" in capsys.readouterr().err
    assert history["epoch"].tolist() == [1, 2, 3, 4]
    assert (np.diff(history["rate"]) < 0).all()
    for name, data in [("train", TRAIN), ("validation", TEST)]:
        expected = -stats.bernoulli.logpmf(data, em.reconstruct(trained, data)).sum(axis=1).mean()
        assert history[f"{name}_cross_entropy"][-1] == pytest.approx(expected, rel=1e-4)
    unwatched = em.fit(em.rbm(20, 8), TRAIN, **options).model
    np.testing.assert_array_equal(unwatched.parameter_vector(), trained.parameter_vector())
    assert capsys.readouterr().err == ""


@pytest.mark.parametrize("kind", [em.Binary, em.Gaussian])
@pytest.mark.parametrize("size", [8, 64])
def test_a_diverging_run_stops_and_keeps_the_last_good_model(kind, size):
    model = em.Model(em.Coupling(kind("v", 20), kind("h", size, hidden=True)))
    options = {"optimizer": em.SGD(1e-3), "schedule": lambda done: 1 if done < 0.5 else 1e9}
    with pytest.raises(em.DivergenceError, match=r"diverged in epoch 3.*Lower the rate") as error:
        em.fit(model, TRAIN, epochs=4, seed=0, **options)
    kept = error.value.fit
    assert kept.history["epoch"].tolist() == [1, 2]
    assert np.isfinite(kept.model.parameter_vector()).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"data": TRAIN * 255}, r"data holds 255.*x / 255"),
        ({"data": 2 * TRAIN - 1}, r"data holds -1.*em.Spin"),
        ({"data": TRAIN[:, :5]}, r"data has shape \(500, 5\); expected \(rows, 20\)"),
        ({"validation": TRAIN[:0]}, "validation has no rows"),
        ({"rule": "cd"}, "rule is 'cd'; expected em.PCD"),
        ({"optimizer": "adam"}, "optimizer is 'adam'"),
        ({"epochs": 0}, "epochs is 0"),
        ({"batch_size": 1.5}, "batch_size is 1.5"),
        ({"schedule": "step"}, "schedule is 'step'; expected 'linear'"),
        ({"weight_decay": -1}, "weight_decay is -1"),
        ({"l1": np.nan}, "l1 is nan"),
        ({"weights": [1, 2]}, r"weights has shape \(2,\); expected \(500,\)"),
        ({"weights": np.arange(500) - 1}, "weights holds -1 at row 0"),
        ({"weights": np.zeros(500)}, "weights are all 0"),
        (
            {"data": pd.DataFrame(TRAIN), "weights": pd.Series(np.ones(500))[::-1]},
            "different indexes",
        ),
        ({"frozen": "v-h.weights"}, "did you mean 'v-h.weight'"),
        ({"callbacks": [3]}, r"callbacks is \[3\]"),
        ({"checkpoint": True}, "checkpoint is True"),
        ({"data": None}, "no evidence"),
        ({"model": em.Model(em.Binary("v", 20, bias=em.Fixed(0)))}, "nothing to learn"),
        (
            {"model": em.Model(em.Gaussian("x", 1)), "data": [[1e6], [1e6 + 9]], "epochs": 1},
            "subtract their mean",
        ),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        em.fit(**{"model": em.rbm(20, 8), "data": TRAIN} | options)


def test_explain_says_what_will_run():
    small, large = em.rbm(6, 3).explain(), em.dbm(100, 80, 60).explain()
    assert "rbm (every edge joins a visible and a hidden unit)" in small
    assert "independent exact draws" in small
    assert "data phase in closed form" in small
    assert "estimated" in large
    assert "Gibbs over 3 colours" in large
    assert "mean-field sweeps" in large


@pytest.mark.parametrize("n_hidden", [4, 40])
def test_far_apart_clusters_get_their_right_weights(n_hidden):
    rng = np.random.default_rng(0)
    data = (rng.random((1000, 1)) < 0.7) ^ (rng.random((1000, 100)) < 0.05)
    trained = em.fit(em.rbm(100, n_hidden), data, epochs=125, seed=0).model
    # The true model scores -20.5, and independent units -64.
    assert em.log_likelihood(trained, data, n_steps=5000, seed=0).value > -25


@pytest.mark.parametrize("epochs", [2, 5, 10])
@pytest.mark.parametrize("gaps", [0, 0.2])
def test_a_short_run_gives_far_apart_clusters_their_right_weights(epochs, gaps):
    rng = np.random.default_rng(epochs)
    data = (np.arange(1000)[:, None] < 700) ^ (rng.random((1000, 60)) < 0.05)
    data = np.where(rng.random(data.shape) < gaps, np.nan, data)
    trained = em.fit(em.rbm(60, 8), data, epochs=epochs, seed=0).model
    draws = em.sample(trained, 2000, n_chains=1, sampler=em.Exact(), seed=0)["v"][0]
    assert (draws.mean(axis=1) > 0.5).mean() == pytest.approx(0.7, abs=0.07)


def test_states_that_constraints_keep_apart_get_their_right_weights():
    rule = known.one_hot(3, np.random.default_rng(0)).model
    data = np.eye(3).repeat([300, 150, 50], axis=0)
    marginals = em.marginals(em.fit(rule, data, seed=0).model)["x"].value
    np.testing.assert_allclose(marginals, [0.6, 0.3, 0.1], atol=0.03)


def test_factor_analysis_backs_off_in_place_of_diverging():
    rng = np.random.default_rng(0)
    data = rng.normal(size=(400, 2)) @ rng.normal(size=(2, 6)) + rng.normal(size=(400, 6)) * 0.3
    model = em.Model(em.Coupling(em.Gaussian("x", 6), em.Gaussian("z", 2, hidden=True)))
    best = stats.multivariate_normal(data.mean(axis=0), np.cov(data.T)).logpdf(data).mean()
    independent = stats.norm.logpdf(data, data.mean(axis=0), data.std(axis=0)).sum(axis=1).mean()
    score = em.log_likelihood(em.fit(model, data, seed=0).model, data).value
    assert score > independent + 0.7 * (best - independent)


def test_a_table_is_learned_from_a_start_that_has_another_form():
    a, b = em.Binary("a", bias=em.Fixed(0.0)), em.Binary("b", bias=em.Fixed(0.0))
    start = em.Model(em.Table(a, b, energy=[[0, 100], [0, 0]]))
    data = {
        "a": np.repeat([0, 0, 1, 1], [10, 20, 30, 40]),
        "b": np.repeat([0, 1, 0, 1], [10, 20, 30, 40]),
    }
    trained = em.fit(start, {name: np.tile(x, 50) for name, x in data.items()}, seed=0).model
    assert np.allclose(em.marginals(trained)["b"].value, 0.6, atol=0.01)


@pytest.mark.parametrize("n_rows", [100, 1000])
@pytest.mark.parametrize("n_hidden", [0, 2])
def test_a_value_that_was_never_seen_keeps_some_probability(n_hidden, n_rows):
    data = np.random.default_rng(0).random((n_rows, 3)) < [0, 0.4, 0.7]
    trained = em.fit(
        em.boltzmann(3, n_hidden) if n_hidden else em.Model(em.Binary("v", 3)), data, seed=0
    ).model
    assert 0.005 < n_rows * em.marginals(trained)["v"].value[0] < 2


def test_a_state_that_only_held_out_rows_show_is_learned():
    states = np.append(np.zeros(80, int), np.arange(1, 21))[:, None]
    trained = em.fit(em.Model(em.Categorical("c", 1, states=60)), states, seed=0).model
    np.testing.assert_allclose(em.marginals(trained)["c"].value[0, 1:21], 0.01, rtol=0.3)


def test_l1_alone_also_holds_the_bias_of_an_unseen_value():
    data = np.random.default_rng(0).random((100, 3)) < [0, 0.4, 0.7]
    trained = em.fit(em.Model(em.Binary("v", 3)), data, l1=0.01, epochs=300, seed=0).model
    assert em.marginals(trained)["v"].value[0] > 1e-3
