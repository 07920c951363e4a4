"""Choices on held-out rows."""

import numpy as np
import pytest
from scipy import stats

import energymodels as em
from energymodels.learning.held_out import hold_out
from energymodels.learning.problem import Problem
from energymodels.learning.scoring import quick_log_likelihood
from energymodels.learning.selection import Round, Search
from energymodels.model.data import Rows
from tests.learning.samples import TRAIN


def searched(model, score):
    """The rounds of a search in which each has the score that a formula gives it."""
    problem = Problem.of(model, Rows("data", TRAIN, model))
    search = Search(Round(1600, 0.01, 0.0), problem, {"rate", "weight_decay", "l1"})
    rounds, seen = search.rounds(625), []
    try:
        seen.append(next(rounds))
        while True:
            seen.append(rounds.send(score(seen[-1])))
    except StopIteration as end:
        return seen, end.value


@pytest.mark.parametrize("decay", [0.0001, 0.01, 0.3])
@pytest.mark.parametrize("rate", [1, 1 / 16])
def test_the_search_finds_the_best_settings_and_ends_on_all_the_rows(decay, rate):
    def score(trial):
        distance = abs(np.log(trial.weight_decay / decay)) + abs(np.log(trial.rate / rate))
        return np.log(trial.n_updates) - distance - trial.is_trial

    seen, kept = searched(em.rbm(20, 4), score)
    assert [trial.is_trial for trial in seen] == [True] * (len(seen) - 1) + [False]
    assert (seen[-1].rate, kept) == (rate, "last")
    assert 1 / 2 < seen[-2].weight_decay / decay < 2
    assert seen[-1].weight_decay == pytest.approx(0.8 * seen[-2].weight_decay)
    assert seen[-1].n_updates > seen[0].n_updates


def test_the_search_stops_when_longer_is_worse_and_drops_a_last_round_that_went_wrong():
    seen, kept = searched(em.rbm(20, 4), lambda trial: -trial.n_updates - (not trial.is_trial))
    assert (seen[-1].n_updates, kept) == (seen[0].n_updates, "best")


def test_the_search_leaps_off_a_plateau():
    seen, _ = searched(em.rbm(20, 4), lambda trial: float(trial.weight_decay < 5e-4))
    assert seen[-1].weight_decay < 5e-4


def test_sparsity_is_tried_only_without_hidden_units():
    for model, is_sparse in [(em.rbm(20, 4), False), (em.rbm(20, 4).without("h"), True)]:
        seen, _ = searched(model, lambda trial: -abs(trial.l1 - 0.02) * 100)
        assert (seen[-1].l1 > 0.01) == is_sparse


def test_a_few_rows_of_noise_are_not_memorised():
    train, test = np.split(np.random.default_rng(0).random((1050, 16)) < 0.3, [50])
    truth = stats.bernoulli.logpmf(test, 0.3).sum(axis=1).mean()
    chosen, unchecked = (
        em.log_likelihood(em.fit(em.rbm(16, 8), train, seed=0, **options).model, test).value
        for options in ({}, {"epochs": 500, "weight_decay": 0})
    )
    assert chosen > truth - 0.4 > unchecked + 1


def test_counts_are_split_as_the_rows_that_they_stand_for():
    model, weights = em.rbm(20, 1), np.array([1000, 500, 1, 0.5, 2000.5])
    problem = Problem.of(model, Rows("data", TRAIN[:5], model))._replace(weights=weights)
    kept, held = hold_out(problem, np.random.default_rng(0))
    parts = [np.bincount(part.rows.chosen, part.weights, 5) for part in (kept, held)]
    np.testing.assert_allclose(parts[0] + parts[1], weights)
    np.testing.assert_allclose((parts[1] / weights)[[0, 1, 4]], 0.2, atol=0.05)


def test_a_score_counts_a_mode_that_annealing_misses():
    # Two modes; the heavier has a far narrower basin than the one that annealing falls into.
    v, h = em.Binary("v", 60, bias=-3.0), em.Binary("h", 40, hidden=True, bias=-58.0)
    model = em.Model(em.Coupling(v, h, weight=np.full((60, 40), 1.05)))
    on = np.arange(61)
    sums = stats.binom.logpmf(on, 60, 0.5) + 60 * np.log(2) - 3 * on
    log_z = np.logaddexp.reduce(sums + 40 * np.logaddexp(0, 1.05 * on - 58))
    data = np.repeat([[0] * 60, [1] * 60], 20, axis=0)
    exact = -em.free_energy(model, data) - log_z
    assert log_z - em.log_partition(model, n_steps=200, method="mcmc", seed=0).value > 10
    found = quick_log_likelihood(model, Rows("data", data, model), 0.01, np.random.default_rng(0))
    np.testing.assert_allclose(found, exact, atol=2.5)
