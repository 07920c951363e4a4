"""Reading and writing UAI networks and evidence."""

import re

import numpy as np
import pytest
from hypothesis import given, settings

import energymodels as em
from energymodels.io import FormatError, read_evidence, read_uai, words, write_evidence, write_uai
from energymodels.testing.strategies import cases
from tests.exact.truth import FINITE, SEARCH
from tests.io.networks import NETWORK, WEIGHTS, saved
from tests.oracle import Oracle

BAYES = "BAYES\n2\n3 2\n2\n2 1 0\n1 1\n\n6\n0.5 0.5 0 0.1 0.2 0.7\n\n2\n0.4 0.6\n"


def energies(model, shape):
    return model.energy(dict(enumerate(np.indices(shape))))


@pytest.mark.parametrize(
    "content",
    [
        NETWORK,
        NETWORK.encode("utf-16"),
        "\ufeff" + NETWORK.replace("\n", "\r\n"),
        NETWORK.replace("\n", "\r").replace(" ", "\t"),
        NETWORK.replace("\n", " ").lower(),
        "# Made for a test\n\n" + NETWORK.replace("\n", "  # 1 2 3\n").replace(" 2", "\xa02"),
    ],
)
def test_the_last_variable_varies_fastest_however_the_file_was_saved(content, tmp_path):
    model = read_uai(saved(tmp_path, content))
    assert np.exp(-energies(model, WEIGHTS.shape)) == pytest.approx(WEIGHTS)


def test_tables_of_one_shape_share_a_term(tmp_path):
    scopes = "".join(f"2 {i} {i + 1}\n" for i in range(99))
    content = f"MARKOV 100 {'2 ' * 100} 99 {scopes}" + "4 2 1 1 2\n" * 99
    assert len(read_uai(saved(tmp_path, content)).terms) == 1


def test_entries_beyond_float64_constants_and_repeats(tmp_path):
    model = read_uai(saved(tmp_path, "MARKOV 1 2 2 2 0 0 0 4 1e-400 7 7 1e999 1 10"))
    assert energies(model, (2,)) == pytest.approx(np.log(10) * np.array([399, -1000]))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (NETWORK, "", "line 1: the file ends before the kind of network"),
        ("MARKOV", "CSP", "line 1: the kind of network is 'CSP'; expected MARKOV or BAYES"),
        ("3 2 4", "3 0 4", "line 3: the number of states of variable 1 is '0'"),
        ("2 2 0", "2 3 0", "line 6: a variable in scope 1 is '3'; expected .* from 0 to 2"),
        ("12\n", "11\n", r"line 11: the length of table 1, .* \(4, 3\), is '11'; expected 12"),
        ("0.25", "0,25", "line 10: a value in table 0 is '0,25'"),
        ("4 0 6", "4 -1 6", "line 13: a value in table 1 is '-1'"),
        ("4 0 6", "4 nan 6", "line 13: a value in table 1 is 'nan'"),
        ("4 0 6", "4 inf 6", "line 13: a value in table 1 is 'inf'"),
        (" 5 6\n", "\n\n", "line 17: the file ends in table 2, after 22 of 24 values"),
        (" 5 6\n", " 5 6\n\n7", "line 19: the word after the last table is '7'"),
        ("MARKOV\n3", "MARKOV\n99999999999", "line 2: the number of variables .* 100,000,000"),
        ("3 2 4", "999 999 999", "line 7: table 2 has 997,002,999 entries; the limit is"),
        (NETWORK, "MARKOV 7" + " 16000000" * 7, "line 1: the variables exceed the limit"),
        (NETWORK, "MARKOV 1 2 1 0 1 0", "line 1: table 0, a constant factor, is '0'"),
    ],
)
def test_a_malformed_network_gets_its_line_and_cause(old, new, message, tmp_path):
    with pytest.raises(FormatError, match=f"network.uai, {message}"):
        read_uai(saved(tmp_path, NETWORK.replace(old, new)))


def test_binary_and_oversized_files_are_refused(tmp_path, monkeypatch):
    with pytest.raises(FormatError, match="save it as UTF-8"):
        read_uai(saved(tmp_path, NETWORK.encode("utf-32")))
    monkeypatch.setattr(words, "_MOST_BYTES", 10)
    with pytest.raises(FormatError, match="limit of 10 bytes"):
        read_uai(saved(tmp_path, NETWORK))


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("0", WEIGHTS.sum()),
        ("1\n0\n", WEIGHTS.sum()),
        ("1\n0\n0\n", WEIGHTS[0].sum()),
        ("2 2 3 0 1", WEIGHTS[1, :, 3].sum()),
        ("2\n2 3\n0 1\n", WEIGHTS[1, :, 3].sum()),
        ("1\n2 2 3 0 1\n", WEIGHTS[1, :, 3].sum()),
        ("1\n2\n2 3\n0 1\n", WEIGHTS[1, :, 3].sum()),
        ("2\n1 1 0\n0\n", np.array([WEIGHTS[:, 0].sum(), WEIGHTS.sum()])),
    ],
)
def test_both_forms_of_evidence(content, expected, tmp_path):
    model = read_uai(saved(tmp_path, NETWORK))
    known = read_evidence(saved(tmp_path, content, "evidence"), model)
    assert np.exp(em.log_partition(model, given=known).value) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("\n", "line 1: the file is empty; write 0"),
        ("1 3 0", "line 1: an observed variable is '3'; expected .* from 0 to 2"),
        ("2\n0 0\n1 2", "line 3: the state of variable 1 is '2'; expected .* from 0 to 1"),
        ("2 0 0 0 1", "line 1: variable 0 has two states, 0 and 1"),
        ("1 0", "line 1: the file ends before the state of variable 0"),
        ("1 0 0 1 1", "line 1: the word after the last observed variable"),
    ],
)
def test_malformed_evidence_gets_its_line_and_cause(content, message, tmp_path):
    with pytest.raises(FormatError, match=message):
        read_evidence(saved(tmp_path, content, "evidence"), read_uai(saved(tmp_path, NETWORK)))


@settings(SEARCH, max_examples=40)
@given(case=cases(kinds=FINITE, temperatures=False))
def test_any_finite_model_keeps_its_energies_and_evidence(case, tmp_path):
    write_uai(case.model, tmp_path / "model")
    write_evidence(case.given, tmp_path / "evidence", case.model)
    model, oracle = read_uai(tmp_path / "model"), Oracle(case.code)
    oracle.known = np.full_like(oracle.known[:1], np.nan)
    expected = oracle.energy(oracle.distributions()[0].states)
    assert energies(model, case.model.layout.n_states).ravel() == pytest.approx(expected, abs=1e-12)
    log_z = em.log_partition(case.model, given=case.given).value
    for reader in (model, case.model):
        known = read_evidence(tmp_path / "evidence", reader)
        assert np.ravel(em.log_partition(reader, given=known).value - log_z) == pytest.approx(0)


def test_writing_keeps_the_order_of_variables_and_uses_plain_decimals(tmp_path):
    model = read_uai(saved(tmp_path, NETWORK.replace("0.25 2", "1e-20 1e4000")))
    model = em.Model(model, constant=3.0)
    write_uai(model, tmp_path / "copy")
    assert re.fullmatch(r"MARKOV[\d.\s]*", (tmp_path / "copy").read_text())
    copy = read_uai(tmp_path / "copy")
    assert energies(copy, WEIGHTS.shape) == pytest.approx(energies(model, WEIGHTS.shape))


def test_a_bayes_network_is_written_back_as_it_was(tmp_path):
    write_uai(read_uai(saved(tmp_path, BAYES)), tmp_path / "copy", kind="BAYES")
    assert (tmp_path / "copy").read_text() == BAYES


X = em.Binary("x", 2)
FAIR = np.full((2, 2), np.log(2))


@pytest.mark.parametrize(
    ("model", "kind", "message"),
    [
        (em.Model(em.Gaussian("g", 1)), "MARKOV", "'g' is continuous"),
        (em.Model(em.Spin("s", 1, bias=1e9)), "MARKOV", "within ±100000"),
        (em.Model(X), "MRF", "kind has the unknown name"),
        (em.Model(em.Coupling(X, X)), "BAYES", "only Table terms"),
        (em.Model(em.Table(X[0], X[1], energy=FAIR)), "BAYES", r"one table, unlike x\[0\]"),
        (em.Model(em.Table(X, energy=[0, 0])), "BAYES", r"x\[0\] does not sum to 1"),
        (em.Model(em.Table(X[::-1], X, energy=FAIR)), "BAYES", "no cycle"),
    ],
)
def test_what_cannot_be_written_leaves_the_old_file(model, kind, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        write_uai(model, saved(tmp_path, "old"), kind=kind)
    assert (tmp_path / "network.uai").read_text() == "old"


def test_a_directed_model_is_written_as_its_joint_law_and_evidence_is_not_dropped(tmp_path):
    model = em.rbm(2, 1).with_parameters({"v-h.weight": 1.5}).directed()
    write_uai(model, tmp_path / "a.uai.gz")
    assert em.log_partition(read_uai(tmp_path / "a.uai.gz")).value == pytest.approx(0, abs=1e-9)
    with pytest.raises(ValueError, match="holds no evidence"):
        write_uai(model.given({"h": 1}), tmp_path / "a.uai")
