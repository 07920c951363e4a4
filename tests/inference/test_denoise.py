import numpy as np
import pandas as pd
import pytest

import energymodels as em


def test_an_rbm_cleans_up_its_patterns():
    patterns = np.array([[1] * 6 + [0] * 6, [0, 1] * 6], np.uint8)
    weight = 4.0 * (2 * patterns.T.astype(int) - 1)
    values = {"v-h.weight": weight, "h.bias": -10.0, "v.bias": -1.0}
    noisy = patterns ^ np.eye(2, 12, 3, np.uint8)
    for options in [{}, {"beta": 1.0, "seed": 0}]:
        found = em.denoise(em.rbm(12, 2).with_parameters(values), noisy, **options)
        assert found.dtype == np.uint8
        assert np.array_equal(found, patterns)


def test_annealing_leaves_a_valley_that_descent_stays_in():
    s = em.Spin("s", 4, bias=0.6)
    magnet, start = em.Model(em.Coupling(s, s, weight=0.5)), -np.ones((50, 4), int)
    assert (em.denoise(magnet, start) == -1).all()
    recalled = em.denoise(magnet, start, beta=np.linspace(0.5, 1.2, 300), vote=25, seed=0)
    assert (recalled == 1).all()
    # One state at that temperature still has thermal noise, which the vote removes.
    assert (em.denoise(magnet, start, beta=np.linspace(0.5, 1.2, 300), vote=1, seed=0) < 1).any()


def test_the_vote_is_taken_at_the_last_temperature():
    model = em.Model(em.Spin("s", 2000, bias=1.0))
    found = em.denoise(model, np.ones((1, 2000)), beta=[5, 0.25], vote=1, seed=0)
    assert found.mean() == pytest.approx(np.tanh(0.25), abs=0.07)


@pytest.mark.parametrize("beta", [None, 3.0])
def test_labels_and_constraints_are_kept(beta):
    c = em.Categorical("c", 2, states=["x", "long"], labels=["a", "b"], bias=[0, 2])
    model = em.Model(em.Table(c[0], c[1], energy=np.where(np.eye(2), 0, np.inf)))
    frame = pd.DataFrame({"b": ["long", None], "id": [4, 5], "a": ["x", "long"]})
    found = em.denoise(model, frame, beta=beta, seed=0)
    assert found["id"].tolist() == [4, 5]
    assert found["a"].tolist() == found["b"].tolist()
    assert found["b"][1] == "long"


def test_a_bad_schedule_is_refused():
    with pytest.raises(ValueError, match="beta is"):
        em.denoise(em.hopfield(2), [[1, 1]], beta=[1, 0])
