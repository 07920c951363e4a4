import itertools

import numpy as np
import pytest
from scipy import stats

import energymodels as em
from energymodels.inference import schedules

BIAS, PAIRS, WEIGHT = [0.3, -4.0, 1.0], ([0, 2, 1, 1], [1, 1, 2, 0]), [3.0, -1.0, -1.5, 2.0]


@pytest.mark.parametrize("by_matrix", [False, True])
@pytest.mark.parametrize(("kind", "values"), [(em.Spin, (-1, 1)), (em.Binary, (0, 1))])
def test_both_routes_end_at_the_last_temperature(monkeypatch, by_matrix, kind, values):
    monkeypatch.setattr(schedules, "_matrix_is_quicker", lambda *sizes: by_matrix)
    betas = [5.0] * 5 + [0.2] * 40
    draws = em.anneal_pairs(BIAS, PAIRS, WEIGHT, betas, kind=kind, n_chains=5000, seed=0)
    states = np.array(list(itertools.product(values, repeat=3)))
    weights = np.exp(0.2 * (states @ BIAS + (states[:, PAIRS[0]] * states[:, PAIRS[1]]) @ WEIGHT))
    counts = (draws[:, None] == states).all(axis=2).sum(axis=0)
    assert stats.chisquare(counts, 5000 * weights / weights.sum()).pvalue > 1e-3


def test_constraints_and_clamps_hold_at_any_temperature():
    c = em.Categorical("c", 3, states=list("abc"))
    model = em.Model(em.Table(c[:-1], c[1:], energy=np.diag([np.inf] * 3)))
    states = em.anneal(model, [0.0] * 5, n_chains=200, given={"c": [None, "a", None]}, seed=0)["c"]
    assert {"".join(state) for state in states} == {"bab", "bac", "cab", "cac"}


@pytest.mark.parametrize(
    ("run", "message"),
    [
        (lambda: em.anneal(em.Model(em.Gaussian("g")), [1.0]), "finitely many states"),
        (lambda: em.anneal(em.hopfield(2), [1.0, np.nan]), "betas holds nan"),
        (lambda: em.anneal(em.hopfield(2), [1.0], sampler=em.Tempering()), "expected em.Metro"),
        (lambda: em.anneal_pairs([0, 0], ([0], [2]), [1], [1.0]), "from 0 to 1"),
        (lambda: em.anneal_pairs([0, 0], ([0], [1]), [np.nan], [1.0]), "expected finite"),
        (lambda: em.anneal_pairs([0, 0], ([0], [1]), [1], [1.0], init=[[0, 1]]), "take -1 or 1"),
    ],
)
def test_mistakes_are_named(run, message):
    with pytest.raises((TypeError, ValueError), match=message):
        run()
