"""Likelihoods, free energies, codes and reconstructions, against a list of all states."""

import itertools

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logsumexp, softmax

import energymodels as em

RNG = np.random.default_rng(0)
A, B, W = RNG.normal(size=4), RNG.normal(size=3), RNG.normal(size=(4, 3))
LATERAL = np.array([[0, 1.5, -1], [1.5, 0, 0.5], [-1, 0.5, 0]])
V, H = (np.array(list(itertools.product([0, 1], repeat=n))) for n in (4, 3))


def machine(lateral):
    v, h = em.Binary("v", (2, 2), bias=A.reshape(2, 2)), em.Binary("h", 3, hidden=True, bias=B)
    model = em.Model(em.Coupling(v, h, W), *[em.Coupling(h, h, LATERAL)] * lateral)
    return model, V @ W @ H.T + (V @ A)[:, None] + H @ B + lateral * ((H @ LATERAL) * H).sum(1) / 2


@pytest.fixture(params=[0, 1], ids=["rbm", "lateral"])
def case(request):
    return machine(request.param)


def test_free_energy_and_likelihood(case):
    model, logs = case
    np.testing.assert_allclose(em.free_energy(model, V), -logsumexp(logs, axis=1))
    each = em.log_likelihood(model, V, per_row=True)
    np.testing.assert_allclose(each.value, logsumexp(logs, axis=1) - logsumexp(logs))
    mean = em.log_likelihood(model, V)
    assert (mean.value, mean.stderr, mean.exact) == (pytest.approx(each.value.mean()), 0, True)
    assert "nats per row (exact" in str(mean)


def test_annealed_likelihood_is_labelled_and_close(case):
    model, logs = case
    estimate = em.log_likelihood(model, V, method="mcmc", seed=0)
    assert "estimate" in str(estimate)
    assert (
        abs(estimate.value - logsumexp(logs, axis=1).mean() + logsumexp(logs)) < 4 * estimate.stderr
    )


def test_codes_are_posterior_means(case):
    model, logs = case
    np.testing.assert_allclose(em.encode(model, V), softmax(logs, axis=1) @ H, atol=1e-6)


def test_missing_values_are_summed_out(case):
    model, logs = case
    rows, agree = [[1, np.nan, 0, np.nan], [0, 0, 1, 1]], (V[:, 0] == 1) & (V[:, 2] == 0)
    found = em.log_likelihood(model, rows, per_row=True).value
    np.testing.assert_allclose(
        found + logsumexp(logs), [logsumexp(logs[agree]), logsumexp(logs[3])]
    )
    posterior = softmax(logsumexp(logs[agree], axis=0))
    np.testing.assert_allclose(em.encode(model, rows)[0], posterior @ H, atol=1e-6)
    assert np.isfinite(em.reconstruct(model, rows)).all()


def test_reconstructions_keep_the_form_of_the_data(case):
    model, logs = case
    expected = expit(softmax(logs, axis=1) @ H @ W.T + A)
    np.testing.assert_allclose(em.reconstruct(model, V), expected, atol=1e-6)
    images = V.reshape(-1, 2, 2)
    np.testing.assert_allclose(em.reconstruct(model, images), expected.reshape(-1, 2, 2), atol=1e-6)
    assert em.reconstruct(model, {"v": images})["v"].shape == images.shape


def test_probabilities_score_as_the_bits_drawn_from_them():
    model, logs = machine(0)
    chances = np.array([0.2, 0.9, 0.5, 1.0])
    weights = np.where(V, chances, 1 - chances).prod(axis=1)
    estimate = em.log_likelihood(model, np.tile(chances, (500, 1)), seed=0)
    assert not estimate.exact
    assert (
        abs(estimate.value - weights @ logsumexp(logs, axis=1) + logsumexp(logs))
        < 4 * estimate.stderr
    )


def test_many_rows_of_mixed_kinds_match_the_formula():
    rng = np.random.default_rng(1)
    x, c = em.Gaussian("x", 70, scale=2.0), em.Categorical("c", 5, states=3)
    s = em.Spin("s", 150, hidden=True)
    wx, wc = rng.normal(size=(70, 150)) * 0.1, rng.normal(size=(5, 150, 3))
    model = em.Model(em.Coupling(x, s, wx), em.Coupling(c, s, wc))
    data = {"x": rng.normal(size=(5001, 70)), "c": rng.integers(3, size=(5001, 5))}
    means = np.tanh(data["x"] @ wx + np.einsum("nik,ijk->nj", np.eye(3)[data["c"]], wc))
    np.testing.assert_allclose(em.encode(model, data), (means + 1) / 2, atol=1e-5)
    back = em.reconstruct(model, data)
    np.testing.assert_allclose(back["x"], 4 * means @ wx.T, atol=1e-4)
    np.testing.assert_allclose(
        back["c"], softmax(np.einsum("nj,ijk->nik", means, wc), -1), atol=1e-4
    )


def test_deep_models_fall_back_on_chains():
    # Zero weights between the hidden layers keep the edges, and leave an answer to compare with.
    rng = np.random.default_rng(2)
    weight = rng.normal(size=(6, 40)) * 0.5
    model = em.dbm(6, 40, 40).with_parameters({"v-h1.weight": weight})
    data = rng.integers(2, size=(20, 6))
    assert abs(em.encode(model, data, seed=0)[:, :40] - expit(data @ weight)).mean() < 0.03
    estimate = em.log_likelihood(model, data, seed=0)
    truth = em.log_likelihood(model.without("h2"), data)
    assert truth.exact
    assert not estimate.exact
    assert abs(estimate.value - truth.value) < 4 * estimate.stderr


def test_encode_needs_hidden_units():
    with pytest.raises(ValueError, match="no hidden units"):
        em.encode(em.hopfield(2), [[1, -1]])


def test_a_frame_is_reconstructed_by_group_whatever_its_columns():
    model = em.Model(em.Gaussian("x", 2, labels=["a", "b"], bias=[1, 100]))
    frame = pd.DataFrame({"b": [0.0], "note": ["spare"], "a": [0.0]})
    assert em.reconstruct(model, frame)["x"].tolist() == [[1, 100]]


def test_rows_with_a_few_gaps_each_match_their_completions():
    rng = np.random.default_rng(3)
    weight, bias = rng.normal(size=(200, 60)) * 0.3, rng.normal(size=200)
    model = em.rbm(200, 60).with_parameters({"v-h.weight": weight, "v.bias": bias})
    rows = np.where(rng.random((60, 200)) < 0.02, np.nan, rng.random((60, 200)) < 0.1)
    rows[0] = np.where(np.arange(200) < 14, np.nan, 0)
    assert "each row's gaps" in em.marginals(model, given={"v": rows[1:]})["v"].method
    energies, codes = em.free_energy(model, rows), em.encode(model, rows)
    draws = em.complete(model, rows, output="draws", n_draws=200, seed=0).mean(axis=0)
    for row, energy, code, drawn in zip(rows, energies, codes, draws, strict=True):
        gaps = np.isnan(row)
        whole = np.tile(row, (2 ** gaps.sum(), 1))
        whole[:, gaps] = np.arange(len(whole))[:, None] >> np.arange(gaps.sum()) & 1
        logs = whole @ bias + np.logaddexp(0, whole @ weight).sum(axis=1)
        assert energy == pytest.approx(-logsumexp(logs), abs=1e-9)
        np.testing.assert_allclose(code, softmax(logs) @ expit(whole @ weight), atol=1e-6)
        np.testing.assert_allclose(drawn, softmax(logs) @ whole, atol=0.16)
