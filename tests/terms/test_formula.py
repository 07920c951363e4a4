"""Declaring function terms: what they compute, and what they refuse."""

import itertools
import math
import pickle
import subprocess
import sys

import numba
import numpy as np
import pytest
from scipy import sparse

import energymodels as em

s = em.Spin("s", 6)
SPINS = np.array(list(itertools.product([-1, 1], repeat=6)))


@em.term
def bends(total, *, weight=1.0):
    return weight * math.cos(total)


@em.term(vectors=["x", "filter"])
def matches(x, state, *, filter, table):
    return np.abs(x - filter[: len(x)]).max() * table[state, 1]


def test_sums_broadcast_against_their_weights():
    rng = np.random.default_rng(0)
    weight, offset = rng.normal(size=(3, 6)), rng.normal(size=3)
    model = em.Model(bends(em.Sum(s, weight, offset), weight=[1, 2, 3]))
    assert np.allclose(model.energy({"s": SPINS}), np.cos(SPINS @ weight.T + offset) @ [1, 2, 3])
    assert list(model.parameters) == ["s.bias", "s.weight", "s.total_weight", "s.total_offset"]


def test_every_way_to_write_ragged_sums_agrees():
    mask = np.array([[1, 1, 0, 0, 0, 0], [0, 1, 1, 1, 0, 1], [0, 0, 0, 0, 0, 0]], bool)
    expected = np.cos(SPINS @ mask.T).sum(axis=1)
    for total in [
        em.Sum([s[row] for row in mask]),
        em.Sum(s, mask=mask),
        em.Sum(s, mask=sparse.csr_array(mask)),
        em.Sum(s, weight=sparse.coo_matrix(1.0 * mask)),
        em.Sum(s[:, None], weight=mask.T, axis=0),
    ]:
        assert np.allclose(em.Model(bends(total)).energy({"s": SPINS}), expected)


def test_categorical_units_add_the_weight_of_their_state():
    c = em.Categorical("c", 2, states=list("xyz"))
    model = em.Model(bends(em.Sum(c, weight=[0.5, 0, 2])))
    assert model.energy({"c": list("xz")}) == pytest.approx(math.cos(2.5))


def vector_model():
    table = em.Param([[0, 1], [0, 2], [0, 5]], event_ndim=2)
    c = em.Categorical("c", 2, states=3)
    return em.Model(matches([s[:2], s[1:4]], c, filter=[1, 0.5, -1], table=table))


def test_vectors_of_different_lengths_and_array_parameters():
    first = np.abs(SPINS[:, :2] - [1, 0.5]).max(axis=1)
    second = np.abs(SPINS[:, 1:4] - [1, 0.5, -1]).max(axis=1)
    assert np.allclose(vector_model().energy({"s": SPINS, "c": [2, 1]}), 5 * first + 2 * second)


def test_terms_survive_files_and_pickles(tmp_path):
    sums = em.Sum([s[:2], s[2:]], weight=em.Fixed(0.5), offset=[1, 2])
    model, state = vector_model() + bends(sums, weight=0.3), {"s": SPINS, "c": [0, 2]}
    em.save(model, tmp_path / "model.em")
    for copy in (em.load(tmp_path / "model.em"), pickle.loads(pickle.dumps(model))):
        assert np.array_equal(copy.energy(state), model.energy(state))
        assert (list(copy.parameters), copy.fixed) == (list(model.parameters), model.fixed)


def test_without_drops_the_cliques_that_join_two_selections():
    model = (
        em.Model(bends(em.Sum([s[:2], s[1:4], s[4:]]))).without(s[1], s[1:3:1]).without(s[5], s[5])
    )
    expected = np.cos(SPINS[:, :2].sum(axis=1)) + np.cos(SPINS[:, 4:].sum(axis=1))
    assert np.allclose(model.energy({"s": SPINS}), expected)


def test_a_constraint_learns_nothing():
    @em.constraint
    def affordable(cost, *, budget):
        return cost - budget

    model = em.Model(affordable(em.Sum(s, weight=np.arange(6)), budget=2))
    assert model.fixed == {"s.budget", "s.cost_weight"}
    assert np.array_equal(np.isinf(model.energy({"s": SPINS})), SPINS @ np.arange(6) > 2)


def test_the_structure_follows_a_parameter_that_changes_the_form():
    @em.term
    def switches(a, b, *, mode):
        return math.inf if mode == 7 and a == b else a * mode

    model = em.Model(switches(s[0], s[1], mode=1)).with_parameters({"s-s.mode": 7})
    draws = em.sample(model, 50, sampler=em.Gibbs(), seed=0)["s"]
    assert (draws[..., 0] != draws[..., 1]).all()


def test_a_function_may_call_compiled_ones():
    @numba.njit
    def cube(x):
        return x**3

    formula = em.term(lambda a, b: cube(a + b), register=False)
    assert em.Model(formula(s[0], s[1])).energy({"s": [1] * 6}) == 8


def undefined(a):
    b = 2 * a
    return b + nowhere  # noqa: F821


def uncompilable(a):
    b = 2 * a
    return b + len(a)


def returns_nothing(a):
    if a > 0:
        return 1.0
    return None


@pytest.mark.parametrize(
    ("function", "line"),
    [
        (undefined, "return b + nowhere"),
        (uncompilable, "return b + len(a)"),
        (returns_nothing, "def returns_nothing"),
    ],
)
def test_a_function_that_cannot_compile_gets_a_short_error_with_its_line(function, line):
    with pytest.raises(em.FormulaError) as caught:
        em.term(function, register=False)(s)
    assert line in str(caught.value)
    assert __file__ in str(caught.value)
    assert len(str(caught.value).splitlines()) == 4


def test_nan_is_an_error_that_names_the_term():
    @em.term(vectors=["table"])
    def reads(x, *, table):
        return table[int(x > 1)]

    with pytest.raises(em.FormulaError, match=r"reads\(x=2\., table=1\.\) is NaN"):
        em.Model(reads(em.Sum(s[:2]), table=[1.0])).energy({"s": [1] * 6})
    with pytest.raises(em.FormulaError, match=r"the energy reads.* is NaN"):
        em.sample(em.Model(reads(em.Gaussian("g"), table=[1.0])), sampler=em.Gibbs(), seed=0)


@pytest.mark.parametrize(
    ("declare", "message"),
    [
        (lambda: em.term(lambda *x: 0.0), "vectors="),
        (lambda: em.term(lambda a, w=1: 0.0), r"put a \* before"),
        (lambda: em.term("name"), "takes a function"),
        (lambda: em.term(lambda a: 0.0, vectors=["b"]), "vectors of"),
        (lambda: bends(s, 0.5), "pass parameters by keyword"),
        (lambda: bends(s, wieght=1), "weight"),
        (lambda: bends(s, weight=[1, 2]), r"shape \(2,\); expected \(6,\)"),
        (lambda: bends([s[:2], s[2:]]), "em.Sum of the list"),
        (lambda: em.Sum(s, weight=np.ones((6, 3))), "last axis"),
        (lambda: em.Sum(em.Categorical("c", 2, states=3)), "over their 3 states"),
        (lambda: em.Sum([s[:2], em.Spin("t", 2)]), "2 groups"),
        (lambda: bends(em.Sum(em.Spin("t", 10**5)[None], mask=np.ones((10**4, 1)))), "the limit"),
    ],
)
def test_mistakes_are_named(declare, message):
    with pytest.raises((TypeError, ValueError), match=message):
        declare()


def test_a_term_typed_at_the_prompt_works():
    lines = [
        "import energymodels as em",
        "f = em.term(lambda a, b, *, w: w * max(a, b))",
        "s = em.Spin('s', 2)",
        "print('energy', em.Model(f(s[0], s[1], w=3)).energy({'s': [1, -1]}))",
    ]
    run = subprocess.run(
        [sys.executable, "-i"],
        input="\n".join(lines) + "\n",
        capture_output=True,
        text=True,
        check=True,
    )
    assert "energy 3.0" in run.stdout


@pytest.mark.parametrize("size", [4, 12])  # As a table, and as calls.
def test_a_constraint_adds_decimals_exactly(size):
    @em.constraint(register=False)
    def affordable(cost, *, budget):
        return cost <= budget

    items = em.Binary("items", size)
    for price, budget in [(0.1, 0.3), (1e-15, 3.5e-15)]:
        model = em.Model(affordable(em.Sum(items, weight=price), budget=budget))
        n_allowed = sum(math.comb(size, k) for k in range(4))
        assert np.exp(em.log_partition(model).value) == pytest.approx(n_allowed)
        assert em.sample(model, 50, sampler=em.Gibbs(), seed=0)["items"].sum(axis=-1).max() == 3


@pytest.mark.parametrize("write", [em.save, em.write_spec])
def test_a_term_whose_name_was_taken_over_is_not_saved(write, tmp_path):
    def scaled(factor):
        @em.term
        def scaled_bond(a, b):
            return factor * a * b

        return em.Model(scaled_bond(s[0], s[1]))

    first = scaled(1.0)
    scaled(1.0)  # As when a notebook's cell is run again.
    write(first, tmp_path / "same")
    scaled(-2.0)
    with pytest.raises(TypeError, match="has since taken the name 'scaled_bond'"):
        write(first, tmp_path / "other")
