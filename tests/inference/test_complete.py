import itertools
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, special

import energymodels as em

NAN = np.nan


def random_rbm(n_visible, n_hidden, seed, spread=1.0):
    rng = np.random.default_rng(seed)
    shapes = {"v.bias": n_visible, "h.bias": n_hidden, "v-h.weight": (n_visible, n_hidden)}
    values = {name: spread * rng.normal(size=shape) for name, shape in shapes.items()}
    return em.rbm(n_visible, n_hidden).with_parameters(values)


def listed(model, row):
    """Each state of an RBM's visible units that agrees with a row, and its probability."""
    p = model.parameters
    states = np.array(list(itertools.product(*([0, 1] if np.isnan(x) else [x] for x in row))))
    inputs = states @ p["v-h.weight"] + p["h.bias"]
    return states, special.softmax(states @ p["v.bias"] + np.logaddexp(0, inputs).sum(axis=1))


def with_gaps(shape, share, seed):
    rng = np.random.default_rng(seed)
    return np.where(rng.random(shape) < share, NAN, rng.integers(2, size=shape))


@pytest.mark.parametrize(("method", "error"), [("auto", 1e-9), ("mcmc", 0.03)])
def test_probabilities_match_enumeration(method, error):
    model, rows = random_rbm(7, 4, 0), with_gaps((30, 7), 0.4, 1)
    truth = np.array([p @ states for states, p in (listed(model, row) for row in rows)])
    found = em.complete(model, rows, output="probabilities", method=method, budget=0.5, seed=0)
    assert np.abs(found - truth).max() < error
    best, clear = (
        em.complete(model, rows, method=method, budget=0.5, seed=0),
        abs(truth - 0.5) > 0.04,
    )
    assert np.array_equal(best[clear], truth.round()[clear])


@pytest.mark.parametrize("method", ["exact", "mcmc"])
def test_draws_follow_the_joint_distribution(method):
    model, rows = random_rbm(4, 3, 2, spread=2), np.array([[1, NAN, NAN, NAN], [0, 1, 1, 0]])
    draws = em.complete(
        model, rows, output="draws", n_draws=2000, method=method, budget=0.2, seed=0
    )
    assert draws.shape == (2000, 2, 4)
    assert (draws[:, 1] == rows[1]).all()
    states, truth = listed(model, rows[0])
    shares = (draws[:, 0, None] == states).all(axis=2).mean(axis=0)
    assert np.abs(shares - truth).max() < 0.04


def test_a_small_budget_for_many_rows_is_unbiased():
    model, row = random_rbm(7, 4, 0), np.array([1, NAN, NAN, 0, NAN, NAN, 1])
    states, truth = listed(model, row)
    options = {"output": "probabilities", "method": "mcmc", "budget": 1e-6, "seed": 0}
    found = em.complete(model, np.tile(row, (300, 1)), **options)
    assert np.abs(found.mean(axis=0) - truth @ states).max() < 0.015


def test_chains_weigh_modes_that_they_cannot_cross():
    s = em.Spin("s", 41, bias=0.01)
    magnet = em.Model(em.Coupling(s[1:], s[1:], weight=0.5), em.Product(s[0], s[1], weight=0.3))
    row = np.append(1, np.full(40, NAN))[None]
    found = em.complete(magnet, row, output="probabilities", method="mcmc", budget=1, seed=0)
    assert found[0, 1:] == pytest.approx(special.expit(2 * (0.3 + 0.4)), abs=0.05)


def test_rows_with_few_gaps_stay_exact_beside_hard_ones():
    model = random_rbm(60, 50, 3, spread=0.3)
    rows = np.vstack([with_gaps((3, 60), 0.9, 4), with_gaps((5, 60), 0.05, 5)])
    found = em.complete(model, rows, output="probabilities", budget=0.1, seed=0)
    truth = [p @ states for states, p in (listed(model, row) for row in rows[3:])]
    assert np.allclose(found[3:], truth, atol=1e-9)
    with pytest.raises(em.TooCostlyError):
        em.complete(model, rows, method="exact")


def test_regression_is_the_gaussian_conditional():
    x, y = em.Gaussian("x", 2), em.Gaussian("y", (), bias=1.0, scale=0.5)
    model = em.Model(em.Coupling(x, y, weight=[[0.8], [-0.4]]))
    inputs = np.array([[1.0, 2.0], [-3.0, 0.5]])
    found = em.complete(model, {"x": inputs})
    assert np.array_equal(found["x"], inputs)
    assert np.allclose(found["y"], 0.25 * (1 + inputs @ [0.8, -0.4]))


@pytest.fixture
def mixed():
    size = em.Gaussian("size", ())
    kind = em.Categorical("kind", (), states=["small", "large"])
    flag = em.Binary("flag", (), bias=1.0)
    return em.Model(em.Coupling(size, kind, weight=[[[0.25, 3.5]]]), flag)


@pytest.mark.parametrize("kind", [object, "string", "category"])
@pytest.mark.parametrize("size", [float, "float32", "Int64", "Float64"])
def test_a_data_frame_keeps_its_index_columns_and_types(mixed, kind, size):
    frame = pd.DataFrame(
        {
            "note": ["a", None, "c"],
            "flag": pd.array([False, None, True], "boolean"),
            "kind": pd.array(["small", None, "small"], kind),
            "size": pd.array([1, 9, None], size),
        },
        index=[7, 7, 3],
    )
    before, found = frame.copy(), em.complete(mixed, frame)
    pd.testing.assert_frame_equal(frame, before)
    assert found.index.tolist() == [7, 7, 3]
    pd.testing.assert_series_equal(found["note"], frame["note"])
    assert found["flag"].tolist() == [False, True, True]
    assert found["kind"].tolist() == ["small", "large", "small"]
    assert found["size"].tolist() == [1, 9, 0.25]
    names = [str(dtype).replace("Int", "Float") for dtype in frame.dtypes]
    assert list(map(str, found.dtypes)) == names


def test_a_polars_frame_comes_back_as_one(mixed):
    polars = pytest.importorskip("polars")
    frame = polars.DataFrame({"size": [9, None], "kind": [None, "small"], "flag": [None, False]})
    assert em.complete(mixed, frame).rows() == [(9, "large", True), (0.25, "small", False)]
    assert em.complete(mixed, frame[:1].drop("kind"))["kind"].to_list() == ["large"]


def test_a_column_that_is_left_out_is_predicted(mixed):
    frame = pd.DataFrame({"size": [-2.0, 9.0], "flag": [0, 1]}, index=["a", "b"])
    assert em.complete(mixed, frame)["kind"].to_dict() == {"a": "small", "b": "large"}
    found = em.complete(mixed, frame, output="probabilities")
    assert list(found) == ["size", "flag", "kind=small", "kind=large"]
    assert np.allclose(found["kind=large"], special.expit(3.25 * frame["size"]))
    copies = em.complete(mixed, frame, output="draws", n_draws=3, seed=0)
    assert [copy["kind"]["b"] for copy in copies] == ["large"] * 3
    with pytest.raises(ValueError, match="no column 'kind', but has 'Kind'"):
        em.complete(mixed, frame.assign(Kind="small"))


def test_arrays_keep_their_shape_and_type(mixed):
    model = em.Model(em.Binary("v", (2, 2), bias=[[1, -1], [1, -1]]))
    images = np.array([[[NAN, 1], [0.25, NAN]]], np.float32, order="F")
    found = em.complete(model, images)
    assert (found.dtype, found.tolist()) == (np.float32, [[[1, 1], [0.25, 0]]])
    masked = np.ma.array([[0, 1, 0, 1]], np.uint8, mask=[[1, 0, 0, 1]])
    found = em.complete(model, masked)
    assert (found.dtype, found.tolist()) == (np.uint8, [[1, 1, 0, 0]])
    assert em.complete(model, sparse.csr_array([[NAN, 0, 0, 1]])).toarray().tolist() == [
        [1, 0, 0, 1]
    ]
    assert em.complete(mixed, [[9, None, 0]]).tolist() == [[9, "large", 0]]


@pytest.mark.parametrize("method", ["exact", "mcmc"])
def test_a_best_guess_obeys_constraints(method):
    x = em.Binary("x", 4, bias=[0.1, 0.3, 0.2, 0])
    one_hot = np.where(np.indices((2, 2, 2, 2)).sum(axis=0) == 1, 0, np.inf)
    model = em.Model(em.Table(x[0], x[1], x[2], x[3], energy=one_hot))
    options = {"method": method, "budget": 0.1, "seed": 0}
    assert em.complete(model, [[NAN, NAN, NAN, 0]], **options).tolist() == [[0, 1, 0, 0]]
    rows = [[0, 1, 0, 0], [NAN, NAN, NAN, 0], [1, 1, NAN, 0], [NAN, 0, 0, 0]]
    with pytest.raises(em.ImpossibleError, match="row 2 of data"):
        em.complete(model, rows, **options)


def test_bad_options_are_named():
    with pytest.raises(ValueError, match="output is 'mean'"):
        em.complete(em.rbm(2, 1), [[0, NAN]], output="mean")
    with pytest.raises(ValueError, match="pass output='draws'"):
        em.complete(em.rbm(2, 1), [[0, NAN]], n_draws=5)


def test_inputs_and_evidence_are_held():
    x, y = em.Input("x", 1), em.Spin("y", 2)
    model = em.Model(em.Coupling(x, y[0], weight=3.0), em.Product(y[0], y[1], weight=1.0))
    assert em.complete(model, {"x": [[-1.0], [1.0]]})["y"].tolist() == [[-1, -1], [1, 1]]
    observed = model.given({"y": [-1, NAN]})
    assert em.complete(observed, [[1.0, NAN, NAN]]).tolist() == [[1, -1, -1]]
    replaced = model.given({"y": [-1, -1]})
    assert em.complete(replaced, [[1.0, 1, NAN]]).tolist() == [[1, 1, 1]]
    assert em.denoise(model, [[-2.5, 1, 1]]).tolist() == [[-2.5, -1, -1]]


def test_an_executor_gives_the_same_rows():
    model, rows = random_rbm(30, 20, 0), with_gaps((5, 30), 0.5, 1)
    options = {"output": "draws", "method": "mcmc", "budget": 0.01, "seed": 0}
    with ThreadPoolExecutor(2) as executor:
        found = em.complete(model, rows, executor=executor, **options)
    assert np.array_equal(found, em.complete(model, rows, **options))


@em.constraint(register=False)
def is_three(total):
    return abs(total - 3)


def test_a_function_constraint_is_obeyed():
    x = em.Binary("x", 40, bias=np.linspace(0, 1, 40))
    model, row = em.Model(is_three(em.Sum(x))), np.append([1, 0], np.full(38, NAN))[None]
    assert em.complete(model, row, budget=0.05, seed=0).sum() == 3
    for beta in (None, 1.0):
        assert em.denoise(model, np.ones((1, 40)), beta=beta, seed=0).sum() == 3


def test_counts_and_bounded_units_get_their_means():
    n, p = em.Count("n", most=10, bias=np.log(0.72 / 0.28)), em.Bounded("p", lower=2, upper=4)
    found = em.complete(em.Model(n, p), [[NAN, NAN]])
    assert np.allclose(found, [[7, 3]])
    assert np.allclose(
        em.complete(em.Model(n, p), [[NAN, NAN]], output="probabilities"), [[7.2, 3]]
    )


def test_truth_values_with_gaps_are_filled_with_truth_values():
    table = pd.DataFrame({"flag": [False, np.nan, None]})
    filled = em.complete(em.Model(em.Binary("flag", bias=3)), table)
    assert list(map(str, filled["flag"])) == ["False", "True", "True"]


def test_a_series_is_a_row_or_a_named_column():
    x, y = em.Gaussian("x"), em.Categorical("y", states=["up", "down"])
    model = em.Model(em.Coupling(x, y, weight=[[[1.0, -1.0]]]))
    frame = pd.DataFrame({"x": [-2.0, np.nan], "y": [None, "up"], "id": [7, 8]})
    assert em.complete(model, frame.iloc[0]).to_dict() == {"x": -2, "y": "down", "id": 7}
    assert em.complete(model, frame.iloc[1], output="probabilities")["x"] == pytest.approx(1)
    assert em.complete(model, frame["x"][:1])["y"].tolist() == ["down"]
    s = em.Spin("s", 2, labels=[0, 1])
    pair = em.Model(em.Coupling(s, s, weight=1.0))
    assert em.complete(pair, pd.Series([-1, None])).tolist() == [-1, -1]
    with pytest.raises(ValueError, match="both name units"):
        em.complete(pair, pd.Series([-1, None], name=0))
