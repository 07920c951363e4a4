"""Parameters that come from pandas go by their labels, never silently by position."""

import numpy as np
import pandas as pd
import pytest

import energymodels as em
from energymodels_terms import different, truncated_smoothness

S = em.Spin("s", 3, labels=["a", "b", "c"])
C = em.Categorical("k", states=["x", "y"])
STATE = {"s": [1, -1, -1], "k": "y"}
BY_UNIT = pd.Series({"c": 4.0, "a": 1.0, "b": 2.0})


@em.term(register=False)
def scaled(x, *, weight=1.0):
    return -weight * x


@pytest.mark.parametrize(
    ("declare", "value", "energy"),
    [
        (lambda w: em.Product(S, weight=w), BY_UNIT, 5),
        (lambda w: scaled(S, weight=w), BY_UNIT, 5),
        (lambda w: scaled(em.Sum(S, weight=w)), BY_UNIT, 5),
        (lambda w: em.Categorical("k", bias=w, states=["x", "y"]), pd.Series({"y": 2, "x": 0}), -2),
        (
            lambda w: em.Table(S[0], C, energy=w),
            pd.DataFrame([[1, 2], [3, 4]], [1, -1], [*"yx"]),
            1,
        ),
        (
            lambda w: em.Coupling(S, S, w),
            pd.DataFrame([[0, 1, 2], [1, 0, 4], [2, 4, 0]], [*"cab"], [*"cab"]),
            3,
        ),
    ],
    ids=["product", "function", "sum", "bias", "table", "coupling"],
)
def test_labels_in_another_order_are_matched_or_refused(declare, value, energy):
    model = em.Model(declare(value))
    assert model.energy({name: STATE[name] for name in model.groups}) == energy
    with pytest.raises(ValueError, match=r"labels in the order .* Fixed\(\)"):
        declare(em.Fixed(value))


def test_a_frame_without_labels_fills_a_table_of_spins_in_order():
    table = em.Table(S[0], S[1], energy=pd.DataFrame(np.arange(4).reshape(2, 2)))
    assert em.Model(table).energy({"s": STATE["s"]}) == 2


def test_terms_refuse_states_whose_positions_would_mislead():
    with pytest.raises(ValueError, match="compared by position"):
        different(em.Categorical("a", states=[1, 2, 3]), em.Count("n", most=3))
    grey = em.Categorical("g", 2, states=[0, 10, 20])
    with pytest.raises(ValueError, match="between their positions"):
        truncated_smoothness(grey[0], grey[1], weight=1)
