"""One plain step of `fit` is the gradient of the exact log-likelihood."""

import math
from functools import partial

import numpy as np
import pytest
from scipy.special import expit

import energymodels as em
from energymodels.engine.cpu_backend import CpuBackend

RNG = np.random.default_rng(0)
TUNINGS = {
    "sparse": em.Tuning(lanes=32, block_size=10**9),
    "dense": em.Tuning(lanes=1, segment_size=1, block_size=1, block_density=0),
}
v, h, g = em.Binary("v", 3), em.Binary("h", 2, hidden=True), em.Spin("g", 2, hidden=True)
c, k = em.Categorical("c", 2, states=3), em.Categorical("k", 1, states=3, hidden=True)
x, s, tied = em.Gaussian("x", 2), em.Spin("s", 4), em.Param(0.2, "tied")
BITS = [[1, 0, 0], [1, 1, 0], [0, 0, 1], [1, 1, 0]]
u, n = em.Input("u", 2), em.Count("n", 2, most=3)


@em.term(register=False)
def bent(a, b, *, weight, slope):
    return -weight * math.tanh(slope * a + b)


CASES = {
    "conditional": (
        em.Model(em.Coupling(v, h), em.Coupling(u, h), em.Coupling(u, v)),
        [[1, 0, 0, 0.5, -1], [1, 1, 0, 2, 0], [0, np.nan, 1, -1, 1]],
    ),
    "evidence": (
        em.Model(em.Coupling(v, h), em.Coupling(v, v)).given({"v": [1, None, None]}),
        BITS[:2],
    ),
    "count": (em.Model(em.Coupling(n, h)), [[0, 3], [1, 1], [3, 3]]),
    "tabulated": (em.Model(bent(v[:2], h, weight=1.0, slope=1.0)), BITS),
    "called": (em.Model(bent(em.Sum(v, weight=np.ones(3)), h, weight=1.0, slope=1.0)), BITS),
    "rbm": (em.Model(em.Coupling(v, h)), BITS),
    "missing": (em.Model(em.Coupling(v, h)), [[1, np.nan, 0], [np.nan, 1, 1], [0, 0, 1]]),
    "deep": (em.Model(em.Coupling(v, h), em.Coupling(h, g), em.Coupling(v, v)), BITS),
    "categorical": (em.Model(em.Coupling(c, k), em.Coupling(c, c)), [[0, 2], [1, 1], [0, 1]]),
    "gaussian": (em.Model(em.Coupling(x, h)), [[0.5, -1], [2, 0], [-1, 0.3]]),
    "tied": (
        em.Model(em.Product(s[1:], s[:-1], weight=tied), em.Product(s[0], s[1], s[3], weight=tied)),
        [[1, 1, -1, 1], [-1, 1, 1, 1]],
    ),
    "tables": (
        em.Model(em.Table(v[0], v[1], h[0]), em.Table(v[2], k[0]), em.Coupling(v, h)),
        BITS,
    ),
}


def one_step(model, data, tuning, **options):
    """The change in θ for each unit of rate, and the scales that the step was taken in."""
    seen = []

    def backend(training, rng):
        seen.append(training.scales)
        return CpuBackend(training, rng, tuning)

    rows = np.tile(data, (20_000 // len(data), 1))
    trained = em.fit(
        model, rows, rule=em.PCD(20, n_chains=40_000), optimizer=em.SGD(1e-3, momentum=0), epochs=1,
        batch_size=len(rows), backend=backend, seed=0, **{"weight_decay": 0} | options,
    ).model  # fmt: skip
    return (trained.parameter_vector() - model.parameter_vector()) / 1e-3, seen[0]


def at_random(model):
    theta = np.random.default_rng(1).normal(size=len(model.parameter_vector())) * 0.5
    return model.with_parameter_vector(np.where(model.polynomial.is_scale, 1.3, theta))


@pytest.mark.parametrize("tuning", TUNINGS.values(), ids=TUNINGS)
@pytest.mark.parametrize(("model", "data"), CASES.values(), ids=CASES)
def test_the_step_equals_finite_differences(model, data, tuning):
    model = at_random(model)
    theta = model.parameter_vector()
    change, scales = one_step(model, data, tuning, centering=False)
    # A scale steps as its logarithm.
    found = change / np.where(model.polynomial.is_scale, theta, scales) ** 2
    score = partial(em.log_likelihood, data=data, method="exact")
    checked = 0
    for entry, nudge in enumerate(np.eye(len(theta)) * 1e-5):
        up, down = (model.with_parameter_vector(theta + sign * nudge) for sign in (1, -1))
        if up.parameter_vector()[entry] != theta[entry]:  # Not the mirror of another entry.
            slope = (score(up).value - score(down).value) / 2e-5
            assert found[entry] == pytest.approx(slope, abs=0.03), entry
            checked += abs(slope) > 0.06
    assert checked >= 3


@pytest.mark.parametrize("tuning", TUNINGS.values(), ids=TUNINGS)
def test_centering_and_weight_decay_follow_their_formulas(tuning):
    model = at_random(CASES["rbm"][0])
    weight, data = model.parameters["v-h.weight"], np.array(BITS)
    plain = one_step(model, data, tuning, centering=False)[0]
    dv, dh, dw = plain[:3], plain[3:5], plain[5:].reshape(3, 2)
    mv, mh = data.mean(axis=0), expit(data @ weight + model.parameters["h.bias"]).mean(axis=0)
    dw = dw - np.outer(dv, mh) - np.outer(mv, dh) - 0.3 * weight
    expected = np.concatenate([dv - dw @ mh, dh - mv @ dw, dw.ravel()])
    np.testing.assert_allclose(
        one_step(model, data, tuning, weight_decay=0.3)[0], expected, atol=2e-3
    )


@pytest.mark.parametrize("optimizer", [em.SGD(0.1, 0.7), em.Adam(0.05, 0.8, 0.9)], ids=str)
def test_optimizers_follow_their_formulas(optimizer):
    # With no hidden units and one colour, both phases are exact.
    data, bias = np.array(BITS), np.zeros(3)
    model = em.Model(em.Binary("v", 3, bias=bias))
    first = second = 0
    for count in range(1, 7):
        gradient, rate = data.mean(axis=0) - expit(bias), optimizer.rate * (1 - (count - 1) / 6)
        if isinstance(optimizer, em.SGD):
            first = 0.7 * first + gradient
            bias = bias + rate * first
        else:
            first, second = 0.8 * first + 0.2 * gradient, 0.9 * second + 0.1 * gradient**2
            bias = bias + rate * first / (1 - 0.8**count) / (
                np.sqrt(second / (1 - 0.9**count)) + 1e-8
            )
    trained = em.fit(model, data, optimizer=optimizer, epochs=6).model
    np.testing.assert_allclose(trained.parameters["v.bias"], bias, atol=1e-5)


@pytest.mark.parametrize("n_rows", [1, 70])
def test_blocks_that_share_a_source_get_their_own_gradients(n_rows):
    # Given the inputs, the outputs are independent, so the gradient has no noise.
    source, sizes = em.Input("u", 150), {"a": 40, "b": 33, "c": 137}
    model = at_random(em.Model(*(em.Coupling(source, em.Binary(*item)) for item in sizes.items())))
    rng = np.random.default_rng(0)
    data = {name: rng.random((n_rows, size)) < 0.3 for name, size in ({"u": 150} | sizes).items()}
    options = {"optimizer": em.SGD(1.0, momentum=0), "centering": False, "weight_decay": 0}
    scales = []

    def backend(training, rng):
        scales.append(training.scales)
        return CpuBackend(training, rng)

    trained = em.fit(model, data, rule=em.CD(1), epochs=1, backend=backend, **options).model
    for name in sizes:
        key, inputs = f"u-{name}.weight", data["u"].astype(float)
        weight, steps = model.parameters[key], scales[0][model.entries[key]].reshape(150, -1)
        errors = data[name] - expit(inputs @ weight + model.parameters[f"{name}.bias"])
        found = (trained.parameters[key] - weight) / steps**2
        np.testing.assert_allclose(found, inputs.T @ errors / n_rows, atol=1e-4)
