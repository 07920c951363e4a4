import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import energymodels as em

dimod = pytest.importorskip("dimod")

from energymodels_dimod import (  # noqa: E402
    from_dimod,
    from_sampleset,
    to_bqm,
    to_polynomial,
    to_sampleset,
)

LABELS = ["s", ("x", 0), 3, "x", frozenset("a")]
VARTYPES = st.sampled_from([dimod.SPIN, dimod.BINARY])
QUICK = settings(max_examples=40, derandomize=True, deadline=None)


def polynomials(order):
    terms = st.lists(st.sampled_from(LABELS), max_size=order, unique=True).map(tuple)
    biases = st.integers(-40, 40).map(lambda n: n / 7)
    return st.builds(dimod.BinaryPolynomial, st.dictionaries(terms, biases, max_size=8), VARTYPES)


def states(labels, vartype):
    for values in itertools.product(sorted(vartype.value), repeat=len(labels)):
        yield dict(zip(labels, values, strict=True))


def recoded(state, vartype):
    return {label: 1 if value == 1 else min(vartype.value) for label, value in state.items()}


@QUICK
@given(polynomials(4), VARTYPES)
def test_polynomials_keep_their_energies_both_ways(polynomial, vartype):
    model = from_dimod(polynomial)
    back = to_polynomial(model, vartype)
    assert back.variables == polynomial.variables
    for state in states(list(polynomial.variables), polynomial.vartype):
        energy = sum(b * np.prod([state[v] for v in term]) for term, b in polynomial.items())
        assert model.energy(state) == pytest.approx(energy)
        if state:
            assert back.energy(recoded(state, vartype)) == pytest.approx(energy)


@QUICK
@given(polynomials(2), VARTYPES, st.sampled_from([np.float32, np.float64, object]))
def test_quadratic_models_keep_their_order_and_energies(polynomial, vartype, dtype):
    bqm = dimod.BQM(polynomial.vartype, dtype=dtype)
    bqm.add_linear_from((label, polynomial.get((label,), 0)) for label in LABELS[::-1])
    bqm.add_quadratic_from((*term, b) for term, b in polynomial.items() if len(term) == 2)
    bqm.offset = polynomial.get((), 0)
    model = from_dimod(bqm)
    back = to_bqm(model, vartype)
    assert list(back.variables) == LABELS[::-1]
    for state in states(LABELS, bqm.vartype):
        assert model.energy(state) == pytest.approx(bqm.energy(state), abs=1e-4)
        assert back.energy(recoded(state, vartype)) == pytest.approx(model.energy(state))


def test_a_quadratic_model_may_mix_spins_and_bits():
    (a, b), (s, t) = dimod.Binaries("ab"), dimod.Spins("st")
    mixed = 2 * a * s - 3 * t * b + 5 * a * b - 7 * s * t + 11 * b - s + 0.5
    model = from_dimod(mixed)
    for bits, spins in itertools.product(states("ab", dimod.BINARY), states("st", dimod.SPIN)):
        assert model.energy(bits | spins) == mixed.energy(bits | spins)


@pytest.mark.parametrize("vartype", [dimod.SPIN, dimod.BINARY])
def test_tables_functions_and_evidence_are_multiplied_out(vartype):
    @em.term(register=False)
    def largest(a, b, c, *, weight):
        return weight * max(a * b, c)

    rng, s, x = np.random.default_rng(0), em.Spin("s", 3), em.Binary("x", 2, hidden=True)
    model = em.Model(
        em.Coupling(s, x, rng.normal(size=(3, 2))),
        em.Table(x[0], s[2], s[0], energy=rng.normal(size=(2, 2, 2))),
        em.Table(s[1], x[1], s[1], energy=rng.normal(size=(2, 2, 2))),
        largest(s[0], x[1], s[1], weight=0.3),
        constant=2.0,
    ).given({"s": [np.nan, np.nan, -1]})
    polynomial, labels = to_polynomial(model, vartype), [("s", 0), ("s", 1), ("x", 0), ("x", 1)]
    assert polynomial.variables == set(labels)
    for state in states(labels, vartype):
        upper = np.equal(list(state.values()), 1)
        energy = model.energy({"s": [*(2 * upper[:2] - 1), -1], "x": upper[2:]})
        assert polynomial.energy(state) == pytest.approx(energy)


def test_a_wide_table_that_is_really_pairwise_makes_a_quadratic_model():
    s, values = em.Spin("s", 3), np.array([-0.1, 0.1])
    energy = np.add.outer(np.outer(values, values), 3 * values)
    assert to_bqm(em.Model(em.Table(s[0], s[1], s[2], energy=energy))).num_interactions == 1


def test_sample_sets_go_both_ways():
    model = em.Model(em.Coupling(em.Spin("s", (1, 2)), em.Binary("x", 2), [[1, -2], [0.5, 1]]))
    samples = em.sample(model, 10, n_chains=3, seed=0)
    reads = to_sampleset(samples, model)
    dimod.testing.assert_sampleset_energies(reads, to_bqm(model))
    np.testing.assert_array_equal(from_sampleset(reads, model)["s"], samples["s"].reshape(30, 1, 2))
    merged = from_sampleset(reads.aggregate().change_vartype("SPIN"), model)
    np.testing.assert_allclose(np.sort(model.energy(merged)), np.sort(reads.record.energy))


def test_a_sample_set_has_the_variables_of_its_problem():
    model = em.Model(em.Coupling(em.Spin("s", 2), em.Binary("x", 2), [[1, -2], [0.5, 1]]))
    model = model.given({"s": [None, -1], "x": [1, 0]})
    reads = to_sampleset({"s": [[1, -1], [-1, -1]]}, model)
    assert list(reads.variables) == list(to_bqm(model).variables) == [("s", 0)]
    dimod.testing.assert_sampleset_energies(reads, to_bqm(model))
    assert from_sampleset(reads, model)["x"].tolist() == [[1, 0]] * 2


S = em.Spin("s", 3)


@pytest.mark.parametrize(
    ("convert", "message"),
    [
        (lambda: to_bqm(em.Model(em.Product(S[0], S[1], S[2], weight=1))), "Use to_polynomial"),
        (lambda: to_bqm(em.Model(em.Gaussian("g"))), "only em.Spin and em.Binary"),
        (lambda: to_bqm(em.Model(em.Table(S[0], energy=[0, np.inf]))), r"forbids states of s\[0\]"),
        (lambda: from_dimod(dimod.Integer("i") + 1), "'i' is INTEGER"),
        (lambda: from_dimod(dimod.CQM()), "cqm_to_bqm"),
        (lambda: from_sampleset(dimod.ExactSolver().sample_ising([1], {}), em.Model(S)), "no var"),
    ],
)
def test_what_cannot_be_converted_is_named(convert, message):
    with pytest.raises((TypeError, ValueError), match=message):
        convert()
