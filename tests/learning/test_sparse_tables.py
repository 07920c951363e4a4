import tracemalloc

import numpy as np
import pytest
from scipy import sparse

import energymodels as em
from tests.learning.objectives import randomised, slope, update

NAN = np.nan
KINDS = {
    "stars": (lambda n: em.Categorical("v", n, states=[1, 2, 5]), [5, 1, 2, 2, 1]),
    "bits": (lambda n: em.Binary("v", n), [1, 0, 0, 1, 1]),
    "reals": (lambda n: em.Gaussian("v", n), [0.5, 0, -1.2, 2, 1]),
}
ROWS, COLUMNS = np.array([0, 0, 1, 1, 1]), np.array([3, 0, 1, 2, 3])


def machine(kind, size=4):
    return em.Model(em.Coupling(KINDS[kind][0](size), em.Binary("h", 3, hidden=True)))


def own_model(model, kind, columns):
    """The model with only these visible units."""
    values = {name: x if name == "h.bias" else x[columns] for name, x in model.parameters.items()}
    return machine(kind, len(columns)).with_parameters(values)


def trained(kind):
    model = machine(kind)
    rng = np.random.default_rng(0)
    values = {name: rng.normal(0, 0.7, x.shape) for name, x in model.parameters.items()}
    return model.with_parameters({n: np.exp(x) if "scale" in n else x for n, x in values.items()})


def log_likelihoods(model, kind):
    values = np.array(KINDS[kind][1])
    return [
        em.log_likelihood(own_model(model, kind, COLUMNS[mine]), values[None, mine]).value
        for mine in (ROWS == 0, ROWS == 1)
    ]


@pytest.mark.parametrize("kind", KINDS)
def test_queries_use_each_rows_own_model(kind):
    model, values = trained(kind), KINDS[kind][1]
    table = em.SparseTable.from_cells(ROWS, COLUMNS, values)
    assert np.allclose(
        em.log_likelihood(model, table, per_row=True).value, log_likelihoods(model, kind)
    )
    codes = em.encode(own_model(model, kind, [3, 0]), [values[:2]])
    assert np.allclose(em.encode(model, table)[0], codes, atol=1e-6)

    asked = em.SparseTable.from_cells([0, 0, *ROWS], [2, 1, *COLUMNS], [NAN, NAN, *values])
    found, best = em.complete(model, asked, output="probabilities"), em.complete(model, asked)
    assert best.values[2:].tolist() == values
    for cell, column in enumerate([2, 1]):
        own, row = own_model(model, kind, [3, 0, column]), [[*values[:2], NAN]]
        expected = em.marginals(own, given={"v": row})["v"].value[0, 2]
        assert np.allclose(found[cell], expected)
        assert best.values[cell] == pytest.approx(em.complete(own, row)[0, 2])


def test_the_expected_update_is_the_gradient_of_the_rows_own_likelihoods():
    model, copies = randomised(machine("stars")), np.arange(4000)[:, None]
    cells = (ROWS + 2 * copies).ravel(), np.tile(COLUMNS, 4000), np.tile(KINDS["stars"][1], 4000)
    found = update(model, em.SparseTable.from_cells(*cells), em.CD(12))
    expected = slope(lambda m: np.mean(log_likelihoods(m, "stars")), model)
    assert np.abs(found - expected).max() < 0.02 < 0.2 < np.abs(expected).max()


@pytest.mark.parametrize("kind", ["stars", "reals"])
def test_tastes_are_learned(kind):
    rng = np.random.default_rng(0)
    taste = np.outer(rng.choice([-1, 1], 600), rng.choice([-1, 1], 60))
    truth = 3 + 2 * taste if kind == "stars" else 20 * taste + rng.normal(0, 4, taste.shape)
    rows, columns = np.nonzero(rng.random(truth.shape) < 0.15)
    asked = rng.random(len(rows)) < 0.1
    table = em.SparseTable.from_cells(rows, columns, np.where(asked, NAN, truth[rows, columns]))
    model = em.fit(machine(kind, 60), table, epochs=60, validation=table, seed=0)
    errors = (em.complete(model.model, table).values - truth[rows, columns])[asked]
    assert np.sqrt(np.mean(errors**2)) < 0.4 * truth.std()
    scores = model.history["validation_pseudolikelihood"]
    assert scores[-1] > scores[~np.isnan(scores)][0]


def test_a_large_table_stays_sparse():
    table = em.SparseTable(sparse.random_array((40_000, 5000), density=3e-4, rng=0).astype(bool))
    tracemalloc.start()
    em.fit(machine("bits", 5000), table, epochs=1, seed=0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 40_000 * 5000 / 3


def test_what_cannot_be_dropped_or_read_is_refused():
    table = em.SparseTable.from_cells([0, 1], [0, 3], [1, 3])
    with pytest.raises(ValueError, match=r"cell \(0, 1\) has more than one value"):
        em.SparseTable.from_cells([0, 0], [1, 1], [2, 3])
    with pytest.raises(ValueError, match="positions from 0"):
        em.SparseTable.from_cells(["ann"], [1], [2])
    with pytest.raises(ValueError, match="holds 3"):
        em.fit(machine("stars"), table)
    with pytest.raises(ValueError, match=r"expected \(rows, 5\)"):
        em.fit(machine("reals", 5), table)
    with pytest.raises(ValueError, match=r"em\.CD"):
        em.fit(machine("reals"), table, rule=em.PCD())
    with pytest.raises(ValueError, match="directed model"):
        em.log_likelihood(machine("bits").directed(), table)
    with pytest.raises(ValueError, match="restricted machine"):
        em.fit(em.boltzmann(4, 2), em.SparseTable.from_cells([0], [3], [1]))
