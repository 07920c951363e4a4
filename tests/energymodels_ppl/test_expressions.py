"""Expressions mean what NumPy means by the same code."""

import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from scipy import sparse, special

import energymodels as em
import energymodels_ppl as ppl
from energymodels_ppl.algebra.operations import OPERATIONS, calculate
from energymodels_ppl.algebra.sources import Variable

rng = np.random.default_rng(0)
GROUPS = {
    "x": em.Gaussian("x", (2, 3, 4)),
    "b": em.Binary("b", (3, 4)),
    "z": em.Categorical("z", 3, states=2),
}
VALUES = {"x": rng.normal(size=(2, 3, 4)), "b": rng.random((3, 4)) < 0.5, "z": np.array([1, 0, 1])}
EXPRESSIONS = {name: ppl.Expr.of(Variable(group)) for name, group in GROUPS.items()}
MATRIX = rng.normal(size=(4, 4)) * np.array(
    [[1, 0, 0, 1], [0, 0, 0, 0], [0, 1, 0, 0], [1, 0, 1, 0]]
)
NAMES = {"np": np, "ppl": ppl, "special": special, "A": MATRIX, "S": sparse.csr_array(MATRIX)}


def value(expression):
    return expression.evaluate({k: x.reshape(1, -1) * 1.0 for k, x in VALUES.items()})[0]


@pytest.mark.parametrize(
    "code",
    """
    2 - x / 3 + x ** 2 * b - (x // 0.3) % 2 + 2 ** -abs(x)
    (b & (x > 0)) | ~b ^ (0.5 >= x)
    np.logical_and(x, b) * 1 + np.logical_not(b) + np.greater(A[0], x) + (A[0] == x)
    np.exp(x) + np.log1p(abs(x)) + np.sign(x) * np.sqrt(np.square(x)) + special.expit(x)
    np.where(b, x, A[0]) + np.clip(x, -0.5, None) + np.floor(x) + (3 * x).astype(int)
    x[z] + x[z[0], z[1]] + x[-z[2], :, z[0]][:, None]
    x[z, :, z] - x[:, z, 1].T.sum(-1, keepdims=True)
    x[None, z[:, None], ..., [0, 3]]
    x[z[0], np.array([True, False, True]), ::-2] + x[z][z][1, :2, :2]
    x.sum(1)[z] + x.max((0, 1)) + x.mean(axis=0) * x.prod(0) + b.any(0) - np.min(x)
    x @ A + (A @ x.mT).mT + x[0] @ S + (x @ A[0])[..., None] + np.dot(A[0, :3], x[0])
    (x.T @ x[:, 0]).ravel() + np.outer(x[0, 0], x[1]).reshape(-1)
    np.concatenate([x, b[None], np.ones((1, 3, 4))]) + np.stack([x[0], b, x[1], b], 0)
    np.roll(x, 1, 2) + np.flip(x) + np.cumsum(x, 1) + np.moveaxis(x.swapaxes(0, 1), 1, 0)
    np.diff(x) + np.take(x, z, axis=2) + np.diag(x[0]) + np.isin(z, [1]) + np.tile(z[0], 3)
    np.diag(x[0, 0]) + np.diag(x[1, 0, :3], -1) + x[(x[0, 0] > 0).astype(int), 1]
    x[:, :0].sum(1) + x[:0].prod() + b[:0].all()
    """.strip().splitlines(),
)
def test_numpy_code(code):
    found, expected = (eval(code.strip(), NAMES | names) for names in (EXPRESSIONS, VALUES))
    assert found.shape == expected.shape
    np.testing.assert_allclose(value(found), expected, atol=1e-12)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(arrays.basic_indices((2, 3, 4), allow_newaxis=True), st.data())
def test_any_index_with_some_parts_random(key, data):
    key = key if isinstance(key, tuple) else (key,)
    is_random = [k is not None and k is not Ellipsis and data.draw(st.booleans()) for k in key]

    def indexed(x, b, z):
        return x[tuple(z if chosen else k for k, chosen in zip(key, is_random, strict=True))]

    np.testing.assert_array_equal(value(indexed(**EXPRESSIONS)), indexed(**VALUES), strict=True)


def test_own_functions():
    x, z = EXPRESSIONS["x"], EXPRESSIONS["z"]
    np.testing.assert_allclose(value(ppl.softmax(x, 1)), special.softmax(VALUES["x"], 1))
    np.testing.assert_allclose(value(ppl.matmul(NAMES["S"], x[0].T)), MATRIX @ VALUES["x"][0].T)
    np.testing.assert_array_equal(value(ppl.one_hot(z, 2)), np.eye(2)[VALUES["z"]])
    np.testing.assert_array_equal(value(pd.Series([1, 2, 3]) * z), [1, 0, 3])


@pytest.mark.parametrize("name", sorted(OPERATIONS.keys() - {"choose"}))
def test_source_of_each_operation_agrees_with_its_function(name):
    source, numbers = OPERATIONS[name].source, np.array([-2.5, -1, 0, 0.25, 3, -np.inf])
    a, b = (np.tile(numbers, 6), numbers.repeat(6))
    scalar = eval("lambda a, b: " + source.format("a", "b"), {"np": np, "math": math})
    with np.errstate(all="ignore"):
        found = list(map(scalar, a, b))
    np.testing.assert_allclose(found, calculate(name, *([a, b] if "{1}" in source else [a])))


def test_labels():
    @ppl.program
    def weather():
        sky = ppl.sample("sky", ppl.Categorical([0.5, 0.3, 0.2], states=["sun", "rain", "snow"]))
        other = ppl.sample("other", ppl.Categorical([0.25, 0.75], states=["snow", "fog"]))
        die = ppl.sample("die", ppl.Categorical([0.1, 0.9], states=[10, 20]))
        ppl.constrain(ppl.isin(sky, ["rain", "snow"]) & (sky != other) & (die + 1 > 15))
        with pytest.raises(ValueError, match=r"compared with 'hail'; its states are \['sun'"):
            _ = sky == "hail"
        with pytest.raises(TypeError, match="which are not numbers"):
            _ = sky + 1

    assert em.log_partition(weather()).value == pytest.approx(np.log((0.3 + 0.2 * 0.75) * 0.9))


@pytest.mark.parametrize(
    ("code", "error", "message"),
    [
        ("1 if b[0, 0] else 0", TypeError, r"ppl.where\(condition, a, b\)"),
        ("max(x[0, 0, 0], 0)", TypeError, "ppl.maximum"),
        ("A[z[0]]", TypeError, r"ppl.array\(table\)\[index\]"),
        ("[1, 2][z[0]]", TypeError, r"ppl.array\(table\)\[index\]"),
        ("S @ x[0, 0]", TypeError, "ppl.matmul"),
        ("np.sort(x)", TypeError, "sort does not take random variables"),
        ("x[z + 1]", IndexError, "from 1 to 2, on an axis of length 2"),
        ("x[np.tile(b, 9).sum()]", IndexError, "from 0 to 108"),
        ("x[0][(x[0] > 0) & (b == 1)]", IndexError, "random mask"),
        ("ppl.array([1, 2, 3])[b.any(1)[::-1]]", IndexError, "random mask"),
        ("x[z / 2]", IndexError, "can be 0.5"),
        ("[y := b] and [y := y ^ b for _ in range(300)]", ValueError, "more than 200 deep"),
        ("x & b", TypeError, "takes truth values"),
        ("x + z", ValueError, r"\(2, 3, 4\), \(3,\)"),
        ("x @ z", ValueError, "cannot be multiplied"),
        ("z == 'rain'", TypeError, "'rain'"),
    ],
)
def test_mistakes(code, error, message):
    with pytest.raises(error, match=message):
        eval(code, NAMES | EXPRESSIONS)
