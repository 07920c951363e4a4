"""polars frames and sparse matrices give what pandas frames and dense arrays give."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse

import energymodels as em

COLUMNS = {
    "mass": [3.5, None, 4.25, 5.0, 3.0, 4.5],
    "legs": [2, 4, None, 6, 7, 9],
    "flies": [True, False, None, True, False, True],
    "swims": [True, False, False, True, False, False],
    "home": ["sea", None, "land", "sea", "land", "sea"],
}
BITS = np.random.default_rng(0).integers(2, size=(12, 5))


def randomised(model):
    rng = np.random.default_rng(1)
    weights = {name: x.shape for name, x in model.parameters.items() if name.endswith("weight")}
    return model.with_parameters(
        {name: 0.1 * rng.normal() * np.ones(s) for name, s in weights.items()}
    )


@pytest.mark.parametrize("text", [pl.String, pl.Categorical, pl.Enum(["land", "sea"])], ids=str)
def test_polars(text):
    frame, reference = pl.DataFrame(COLUMNS, schema_overrides={"home": text}), pd.DataFrame(COLUMNS)
    model = em.from_table(frame, hidden=2)
    assert repr(model) == repr(em.from_table(reference, hidden=2))
    assert [g.kind for g in model.groups.values()] == [
        "gaussian",
        "binary",
        "categorical",
        "binary",
    ]
    model = randomised(model)
    expected = em.free_energy(model, reference)
    np.testing.assert_allclose(em.free_energy(model, frame[:, ::-1]), expected)
    np.testing.assert_allclose(em.free_energy(model, em.read_data(frame, model)), expected)
    by_row = [em.log_partition(model, given=rows).value for rows in (frame, reference)]
    np.testing.assert_allclose(by_row, [-expected] * 2)
    fits = [em.fit(model, rows, epochs=2, seed=0).model for rows in (frame, reference)]
    np.testing.assert_array_equal(*(fit.parameter_vector() for fit in fits))
    completed = em.complete(model, frame, seed=0)
    assert completed.null_count().sum_horizontal().item() == 0
    assert (completed.row(0), completed.schema["home"]) == (frame.row(0), frame.schema["home"])
    assert completed["mass"][1] == pytest.approx(em.complete(model, reference, seed=0)["mass"][1])


@pytest.mark.parametrize("layout", ["csr", "csc", "coo", "lil", "dok", "bsr", "dia"])
@pytest.mark.parametrize("family", ["array", "matrix"])
def test_sparse(layout, family):
    matrix, model = getattr(sparse, f"{layout}_{family}")(BITS), randomised(em.rbm(5, 2))
    assert repr(em.from_table(matrix)) == repr(em.from_table(BITS))
    for query in (em.free_energy, em.encode, em.reconstruct):
        np.testing.assert_equal(query(model, matrix), query(model, BITS))
    fits = [em.fit(model, rows, epochs=1, seed=0).model for rows in ({"v": matrix}, BITS)]
    np.testing.assert_array_equal(*(fit.parameter_vector() for fit in fits))
