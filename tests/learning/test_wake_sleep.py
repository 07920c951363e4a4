"""Directed models' expected updates are their objectives' gradients, and they learn."""

import itertools

import numpy as np
import pytest
from scipy.special import logsumexp

import energymodels as em
from energymodels.engine.backend import Minibatch
from energymodels.learning.problem import Problem
from energymodels.model.data import Rows
from tests.directed_models import ZOO, all_states, log_weights, randomised

NAN = np.nan
N_COPIES = 60_000


def mean_update(model, rule, row, n_copies=N_COPIES):
    """The step of plain gradient ascent, at rate 1, on many copies of one row."""
    rows = Rows("data", {name: np.repeat([x], n_copies, axis=0) for name, x in row.items()}, model)
    learner = rule.learner(Problem.of(model, rows), np.random.default_rng(0))
    batch = Minibatch(rows.take(slice(None)), np.full(n_copies, 1 / n_copies), np.arange(n_copies))
    assert learner.step(batch, em.SGD(1.0, momentum=0).step(1, 1.0, 0.0, 0.0))
    learned = ~Problem.of(model, rows).scales.astype(bool)
    return np.subtract(
        learner.parameters(), model.parameter_vector(), where=~learned, out=0.0 * learned
    )


def slopes(model, generative, recognition=None):
    """Finite differences of one objective by p's parameters, and of another by q's."""
    theta = model.parameter_vector()
    found = np.zeros(len(theta))
    for name, span in model.entries.items():
        objective = recognition if name.startswith("recognition.") else generative
        if objective and name not in model.fixed:
            centre = objective(model)
            for entry in range(span.start, span.stop):
                moved = model.with_parameter_vector(theta + 1e-6 * (np.arange(len(theta)) == entry))
                found[entry] = (objective(moved) - centre) / 1e-6
    return found


def first_row(model):
    positions, state = all_states(model)
    index = np.argmax(log_weights(model))
    visible = [name for name, group in model.groups.items() if not group.hidden]
    mask = np.all([(positions[name] == positions[name][index]).all(axis=1) for name in visible], 0)
    return {name: state[name][index] for name in visible}, mask


def log_p(model, state):
    return -model.energy(state)


def log_q(model):
    """log q(h | v) for all states."""
    others = [name for name in model.order if name not in model.recognised]
    inverse = model.recognition
    total = log_weights(inverse, (*others, *model.recognised), top=others)
    return total + inverse.only(others).energy(pick(model, others))


def pick(model, names):
    state = all_states(model)[1]
    return {name: state[name] for name in names}


def part(state, mask):
    return {name: x[mask] for name, x in state.items()}


@pytest.mark.parametrize("name", ["skip", "kinds", "lateral", "tied", "gated", "function"])
def test_wake_sleep_follows_its_two_objectives(name):
    model = randomised(ZOO[name], spread=0.6)
    (row, mask), state = first_row(model), all_states(model)[1]
    awake = part(state, mask)
    q, p = np.exp(log_q(model)[mask]), np.exp(log_weights(model))
    expected = slopes(model, lambda m: q @ log_p(m, awake), lambda m: p @ log_q(m))
    assert mean_update(model, em.WakeSleep(), row) == pytest.approx(expected, 0.02, 0.025)


@pytest.mark.parametrize("name", ["skip", "tables"])
def test_reweighted_wake_sleep_follows_the_bound_of_two_draws(name):
    model = randomised(ZOO[name], spread=0.6)
    row, mask = first_row(model)
    awake = part(all_states(model)[1], mask)
    q = np.exp(log_q(model)[mask])
    weights = np.exp(log_p(model, awake)) / q
    shares = 2 * q * (weights[:, None] / (weights[:, None] + weights) @ q)

    def objective(m):
        ratios = np.exp(log_p(m, awake)) / q
        return q @ np.log(ratios[:, None] + ratios) @ q

    found = mean_update(model, em.ReweightedWakeSleep(2), row)
    expected = slopes(model, objective, lambda m: shares @ log_q(m)[mask])
    assert found == pytest.approx(expected, abs=0.015)


@pytest.mark.parametrize("name", ["deep", "autoregressive"])
def test_many_draws_give_the_likelihood_s_gradient_despite_gaps(name):
    model = randomised(ZOO[name], spread=0.6)
    row = first_row(model)[0] | {"v": np.array([NAN, 1, 0])}
    state = all_states(model)[1]
    agree = [((state[key] == x) | (x != x)).all(axis=1) for key, x in row.items()]
    awake = part(state, np.all(agree, axis=0))
    generative = slice(model.undirected().parameter_vector().size)
    expected = slopes(model, lambda m: logsumexp(log_p(m, awake)))[generative]
    found = mean_update(model, em.ReweightedWakeSleep(200), row, 400)[generative]
    assert found == pytest.approx(expected, abs=0.02)


def test_a_fully_visible_model_has_its_exact_gradient():
    x, y = em.Input("x", 2), em.Gaussian("y", 3, scale=[0.5, 1, 2])
    r, b = em.Rectified("r", 2), em.Binary("b", 2)
    model = em.Model(
        em.Coupling(x, y), em.Coupling(y, r), em.Coupling(r, b), em.Coupling(y, y)
    ).directed()
    weights = {
        n: np.random.default_rng(0).normal(size=w.shape) / 4
        for n, w in model.parameters.items()
        if "-" in n
    }
    model = model.with_parameters(weights | {"y-y.weight": 0.1 - 0.1 * np.eye(3)})
    model = model.with_parameters(
        {n: em.Fixed(model.parameters[n]) for n in ("y.scale", "r.scale")}
    )
    row = {"x": [1.0, -0.5], "y": [0.3, 1.0, -1.0], "r": [0.2, 1.5], "b": [1, 0]}
    data = {name: [values] for name, values in row.items()}
    expected = slopes(model, lambda m: em.log_likelihood(m, data).value)
    assert mean_update(model, em.WakeSleep(), row, 1) == pytest.approx(expected, abs=1e-4)


def test_a_scale_steps_with_its_unit_s_mean_held():
    x, y = em.Input("x"), em.Gaussian("y", bias=1.0, scale=2.0)
    model = em.Model(em.Coupling(x, y, weight=0.5)).directed()
    bias, scale, weight = model.parameter_vector() + mean_update(
        model, em.WakeSleep(), {"x": 1.0, "y": 7.0}, 1
    )
    # The mean is 6, so the slopes are 1 by the bias and the weight, and 1/4 - 1 by log σ. Natural
    # steps of 1 stand for a spread of 1, and so the former are taken at (1/σ)⁴ of their size.
    assert scale == pytest.approx(2 * np.exp(-0.75))
    assert np.array([bias, weight]) * scale**2 == pytest.approx([4 + 1 / 4, 2 + 1 / 4])


def test_up_down_follows_the_variational_bound_and_the_dreams():
    model = randomised(ZOO["dbn"], spread=0.6)
    (row, mask), state = first_row(model), all_states(model)[1]
    mask &= (state["g"] == 0).all(axis=1)
    lower = part(state, mask)
    q, truth = np.exp(log_q(model)[mask]), log_weights(model)
    p = np.exp(truth - logsumexp(truth))

    def objective(m):
        joint = em.log_partition(m, given={"v": lower["v"], "h": lower["h"]}).value
        return q @ joint - em.log_partition(m).value

    found = mean_update(model, em.UpDown(k=10, n_chains=N_COPIES), row)
    assert found == pytest.approx(slopes(model, objective, lambda m: p @ log_q(m)), abs=0.02)


def divergence(planted, trained):
    rows = np.array(list(itertools.product([0, 1], repeat=planted.groups["v"].size)))
    p, q = (em.log_likelihood(m, rows, per_row=True).value for m in (planted, trained))
    return np.exp(p) @ (p - q)


@pytest.mark.parametrize(
    ("model", "rule", "missing", "most"),
    [
        (em.dbm(6, 3, 2).directed(), None, 0, 0.02),
        (em.dbm(6, 3, 2).directed(), None, 0.3, 0.04),
        (em.dbm(6, 3, 2).directed(), em.WakeSleep(), 0, 0.08),
        (
            em.dbm(6, 4, 3).directed(keep_top=True),
            em.UpDown(pretraining={"epochs": 40, "batch_size": 400}),
            0,
            0.05,
        ),
        (em.boltzmann(6, 1).without("h").directed(), None, 0.3, 0.04),
    ],
)
def test_a_planted_distribution_is_recovered(model, rule, missing, most):
    planted = randomised(model, seed=3, spread=3)
    # With each unit's field centered, none is nearly constant.
    graph = planted.graph()
    for name, group in model.groups.items():
        pulls = [graph.in_degree((name, unit), "weight") for unit in range(group.size)]
        planted = planted.with_parameters({f"{name}.bias": -np.array(pulls) / 2})
    data = em.sample(planted, 500, seed=0)["v"].reshape(-1, 6).astype(float)
    independent = em.Model(em.Binary("v", 6, bias=np.log(data.mean(0) / (1 - data.mean(0)))))
    data[np.random.default_rng(0).random(data.shape) < missing] = NAN
    quick = {"optimizer": None if model.top else em.Adam(0.1, 0.9), "epochs": 40, "batch_size": 400}
    trained = em.fit(model, data, rule=rule, seed=0, **quick).model
    assert divergence(planted, trained) < most < divergence(planted, independent) / 4


def test_a_hidden_chain_is_learned_from_its_exact_posterior(tmp_path):
    def hmm(stay, emit):
        h = em.Binary("h", 12, hidden=True, bias=em.Fixed(0))
        v = em.Categorical("v", 12, states=3, bias=em.Fixed(np.zeros(3)))
        tables = em.Table(h[:-1], h[1:], energy=-np.log(stay)), em.Table(h, v, energy=-np.log(emit))
        return em.Model(*tables).directed()

    def interrupt(fit):
        raise KeyboardInterrupt

    planted = hmm([[9, 1], [2, 8]], [[16, 3, 1], [1, 5, 14]])
    start, data = hmm(np.ones((2, 2)), [[3, 2, 2], [2, 2, 3]]), em.sample(planted, 50, seed=0)["v"]
    data, options = data.reshape(-1, 12)[:384], {"epochs": 60, "optimizer": em.Adam(0.1), "seed": 0}
    trained = em.fit(start, data, **options).model
    assert em.log_likelihood(trained, data).value > em.log_likelihood(planted, data).value - 0.05
    options["epochs"] = 5
    trained = em.fit(start, data, **options).model
    with pytest.warns(UserWarning, match="interrupted"):
        em.fit(start, data, checkpoint=tmp_path / "run", callbacks=interrupt, **options)
    resumed = em.fit(start, data, checkpoint=tmp_path / "run", **options).model
    np.testing.assert_array_equal(resumed.parameter_vector(), trained.parameter_vector())


def test_regression_recovers_weights_and_noise_in_any_units():
    rng, x, y = np.random.default_rng(0), em.Input("x", 2), em.Gaussian("y")
    inputs = rng.normal([500, 0], [20, 0.1], size=(2000, 2))
    data = {"x": inputs, "y": inputs @ [0.5, 100] + 1000 + rng.normal(size=2000)}
    trained = em.fit(em.Model(em.Coupling(x, y)).directed(), data, epochs=60, seed=0).model
    assert em.log_likelihood(trained, data).value > -1.45  # The noise alone gives -1.42.


@pytest.mark.parametrize("rule", [None, em.WakeSleep()])
def test_a_run_is_the_same_on_any_threads_and_after_a_checkpoint(rule, tmp_path):
    data = np.random.default_rng(0).integers(2, size=(256, 300))
    model, options = em.dbm(300, 150, 70).directed(), {"rule": rule, "epochs": 3, "seed": 0}
    with em.threads(1):
        whole = em.fit(model, data, **options).model.parameter_vector()

    def interrupt(fit):
        raise KeyboardInterrupt

    with em.threads(3):
        with pytest.warns(UserWarning, match="interrupted"):
            em.fit(model, data, checkpoint=tmp_path / "run", callbacks=interrupt, **options)
        resumed = em.fit(model, data, checkpoint=tmp_path / "run", **options).model
    np.testing.assert_array_equal(resumed.parameter_vector(), whole)


def test_a_wide_top_starts_with_the_likelihood_of_the_rbm_below():
    first, rows = randomised(em.dbm(5, 3)), np.random.default_rng(0).integers(2, size=(50, 5))
    model = em.dbm(5, 3, 6).with_parameters(first.parameters).directed(keep_top=True)
    still = {"optimizer": em.SGD(1e-12), "epochs": 1}
    stack = em.fit(model, rows, rule=em.UpDown(pretraining=still), seed=0, **still).model
    bound = em.log_likelihood(stack, rows, n_draws=1, seed=0)
    assert bound.value == pytest.approx(em.log_likelihood(first, rows).value, abs=0.01)


def test_greedy_layers_start_q_at_each_rbm_s_posterior():
    data = np.random.default_rng(0).integers(2, size=(200, 2)).repeat(3, axis=1)
    rule, model = em.UpDown(pretraining={"epochs": 100}), em.dbm(6, 5, 4, 3).directed(keep_top=True)
    values = em.fit(
        model, data, rule=rule, optimizer=em.SGD(1e-12), epochs=1, seed=0
    ).model.parameters
    for name in ("v-h1.weight", "h1-h2.weight"):
        assert abs(values[name]).max() > 0.5
        assert values[f"recognition.{name}"] == pytest.approx(values[name], abs=1e-6)


@pytest.mark.parametrize(
    ("model", "rule", "message"),
    [
        (em.dbm(3, 2), em.WakeSleep(), "trains directed models"),
        (ZOO["deep"], em.PCD(), "trains undirected models"),
        (ZOO["deep"], em.UpDown(), "needs an undirected top"),
        (ZOO["dbn"], em.WakeSleep(), "use em.UpDown"),
        (ZOO["deep"].given({"g": 1}), None, "holds evidence about 'g'"),
    ],
)
def test_a_rule_that_does_not_fit_says_so(model, rule, message):
    with pytest.raises((TypeError, ValueError), match=message):
        em.fit(model, [[0, 1, 1]], rule=rule)


def test_units_that_are_drawn_in_order_are_the_same_on_any_threads():
    y, c = em.Gaussian("y", 70), em.Categorical("c", 40, states=3)
    model = em.Model(em.Coupling(c, c), em.Coupling(c, y)).directed()
    model = model.with_parameters({"c-y.weight": 0.01})
    found = []
    for count in (1, 3):
        with em.threads(count):
            found.append(em.sample(model, 333, n_chains=1, seed=0)["y"])
    np.testing.assert_array_equal(*found)


@pytest.mark.parametrize("keep_top", [False, True])
def test_a_missing_value_stands_as_its_mean_after_training(keep_top):
    data = (np.random.default_rng(0).random((300, 2)) < 0.2).repeat(3, axis=1)
    trained = em.fit(em.dbm(6, 3, 3).directed(keep_top=keep_top), data, epochs=20, seed=0).model
    means = trained.stand_ins[trained.layout.features["v"]]
    np.testing.assert_allclose(means, data.mean(axis=0), atol=0.01)
