import io
import json
import os
import pickle
import stat
import tracemalloc
import zipfile
from pathlib import Path

import networkx
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import energymodels as em
from energymodels.io import model_file
from tests.model.mixtures import random_model, random_states

VERSION_1 = Path(__file__).with_name("version_1.em")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.em"


def reloaded(model, path):
    em.save(model, path)
    return em.load(path)


def rewritten(path, edit=lambda header: None, members=None, method=zipfile.ZIP_STORED):
    """Zip the fixture again, with its header edited in place and some members replaced."""
    with zipfile.ZipFile(VERSION_1) as archive:
        contents = {name: archive.read(name) for name in archive.namelist()}
    header = json.loads(contents["model.json"])
    edit(header)
    with zipfile.ZipFile(path, "w", method) as archive:
        for name, data in (contents | {"model.json": json.dumps(header)} | (members or {})).items():
            archive.writestr(name, data)
    return path


def npy(array):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


def check_version_1(model):
    assert (model.fixed, model.unset) == ({"s-s.energy"}, {"c.bias", "h.bias"})
    assert model.groups["s"].labels == ("a", 7, (0, "b"))
    state = {
        "s": [[1, -1, 1], [-1, -1, 1], [1, 1, 1]],
        "h": [[1, 1], [0, 1], [0, 0]],
        "c": ["red", "blue", "red"],
        "x": [2.0, -1.0, 0.0],
    }
    # The constant, s's and x's own energies, the two uses of J, the couplings, and the table.
    first = 0.25 - 2 + (0.5 - 1) + (1 - 1) - 3 - (1 + 6) - (1 + 4) + 2
    second = 0.25 - 0 + (0.125 + 0.5) + (0 + 0.5) - 0 - 6 - 6 + 0
    assert_allclose(model.energy(state), [first, second, np.inf])


def test_a_file_of_version_1_keeps_its_meaning():
    check_version_1(em.load(VERSION_1))


@pytest.mark.parametrize("mark", ["", "\ufeff"])
def test_a_file_that_was_unzipped_edited_and_zipped_again_loads(path, mark):
    header = zipfile.Path(VERSION_1, "model.json").read_text().replace("\n", "\r\n")
    members = {"model.json": mark + header, "__MACOSX/._model.json": b"\0"}
    check_version_1(em.load(rewritten(path, members=members, method=zipfile.ZIP_DEFLATED)))


def test_any_model_survives_with_its_names_and_is_saved_to_the_same_bytes(path):
    for seed in range(60):
        model = random_model(seed)
        loaded, state, saved = reloaded(model, path), random_states(model), path.read_bytes()
        assert_array_equal(loaded.energy(state), model.energy(state))
        assert_array_equal(loaded.coefficients, model.coefficients)
        assert list(loaded.parameters) == list(model.parameters)
        assert (repr(loaded), loaded.fixed, loaded.unset) == (repr(model), model.fixed, model.unset)
        em.save(random_model(seed), path)
        assert path.read_bytes() == saved


def test_ties_survive_and_only_given_names_tie_to_new_terms(path):
    s, shared = em.Spin("s"), em.Param(1)
    weights = shared, shared, em.Param(10, name="J")
    model = reloaded(em.Model(*(em.Product(s, weight=weight) for weight in weights)), path)
    model += em.Model(em.Product(s, weight=em.Param(name="J")), em.Product(s, weight=100))
    assert model.with_parameters({"s.weight": 2}).energy({"s": 1}) == -124


@pytest.mark.parametrize(
    "labels",
    [[(0, 1), "1", 1, ("é", (2, None)), 0.5, 2**70, "\n"], [np.int8(3), np.str_("a"), True], []],
)
def test_labels_survive_in_order(path, labels):
    loaded = reloaded(em.from_networkx(networkx.empty_graph(labels)), path)
    assert list(loaded.groups["s"].labels) == labels


@pytest.mark.parametrize("label", [frozenset("a"), b"a", np.datetime64(1, "ns")])
def test_a_label_that_would_not_survive_is_refused_before_writing(path, label):
    with pytest.raises(TypeError, match="cannot hold; use strings, numbers and tuples"):
        em.save(em.Model(em.Spin("s", 1, labels=[label])), path)
    assert not list(path.parent.iterdir())


@pytest.mark.parametrize("failure", [OSError(28, "No space left on device"), KeyboardInterrupt()])
def test_a_failed_save_leaves_the_old_file_and_nothing_else(path, monkeypatch, failure):
    def fail(descriptor):
        raise failure

    path.write_bytes(b"old")
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(type(failure)):
        em.save(em.rbm(2, 2), path)
    assert (list(path.parent.iterdir()), path.read_bytes()) == ([path], b"old")


@pytest.mark.skipif(os.name != "posix", reason="needs links, modes and pipes")
def test_saving_follows_a_link_keeps_the_mode_and_spares_a_pipe(path):
    link, pipe = path.with_name("link"), path.with_name("pipe")
    path.touch(0o600)
    link.symlink_to(path)
    em.save(em.rbm(2, 2), link)
    assert link.is_symlink()
    assert (em.load(path).family, stat.S_IMODE(path.stat().st_mode)) == ("rbm", 0o600)
    os.mkfifo(pipe)
    with pytest.raises(OSError, match="Not a regular file"):
        em.save(em.rbm(2, 2), pipe)
    assert pipe.is_fifo()


def test_a_read_only_file_is_not_replaced(path, monkeypatch):
    path.write_bytes(b"old")
    monkeypatch.setattr(os, "access", lambda *_: False)  # Modes do not bind a superuser.
    with pytest.raises(PermissionError, match="read-only"):
        em.save(em.rbm(2, 2), path)
    assert path.read_bytes() == b"old"


def test_a_bad_path_is_named(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"absent.model\.em"):
        em.save(em.rbm(2, 2), tmp_path / "absent" / "model.em")
    with pytest.raises(IsADirectoryError):
        em.save(em.rbm(2, 2), tmp_path)
    with pytest.raises(FileNotFoundError, match="absent"):
        em.load(tmp_path / "absent")
    with pytest.raises(TypeError, match="path is a BytesIO; expected a string"):
        em.load(io.BytesIO())


def test_save_refuses_what_load_would(path, monkeypatch):
    monkeypatch.setattr(model_file, "_MOST_BYTES", 1000)
    with pytest.raises(ValueError, match="a file's limit is 1,000"):
        em.save(em.rbm(20, 2), path)
    with pytest.raises(em.ModelFileError, match="the limit for a file of its size is 1,000"):
        em.load(VERSION_1)


def test_a_truncated_file_is_refused(path):
    whole = VERSION_1.read_bytes()
    for size in [*range(0, len(whole), 97), len(whole) - 1]:
        path.write_bytes(whole[:size])
        with pytest.raises(em.ModelFileError, match=r"model\.em is damaged"):
            em.load(path)


def test_an_altered_byte_is_refused_or_changes_nothing(path):
    whole, n_refused = VERSION_1.read_bytes(), 0
    for at in range(0, len(whole), 13):
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :])
        try:
            check_version_1(em.load(path))
        except em.ModelFileError:
            n_refused += 1
    assert n_refused > len(whole) / 13 / 2


def test_loading_runs_no_code(path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(path.with_name("sprung")),)

    rewritten(path, members={"0.npy": npy(np.array([Trap()]))})
    path.with_name("pickled").write_bytes(pickle.dumps(Trap()))
    for file in (path, path.with_name("pickled")):
        with pytest.raises(em.ModelFileError):
            em.load(file)
    assert not path.with_name("sprung").exists()


def many_groups(header):
    header["groups"] += [
        header["groups"][1] | {"name": str(n), "shape": [10**8]} for n in range(99)
    ]


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda h: h.update(version=3), "format version 3.*use a newer release"),
        (lambda h: h.update(version="1"), "its version is '1'"),
        (lambda h: h.update(format="other"), "its format is 'other'"),
        (lambda h: h.pop("terms"), "it lacks 'terms'"),
        (lambda h: h.update(constant=10**400), "is damaged"),
        (lambda h: h["terms"][0].update(kind="os.system"), "the term 'os.system' is not"),
        (lambda h: h["groups"][0].update(kind="no_such_kind"), "the unit 'no_such_kind' is not"),
        (lambda h: h["groups"][1].update(shape=[10**9, 10**9]), "the limit is"),
        (lambda h: h["groups"][1].update(shape=[1]), "selects units that 'h' does not have"),
        (lambda h: h["groups"][2].update(options={"states": 10**12}), "the limit is"),
        (lambda h: h["groups"].append(h["groups"][0]), "two groups named 's'"),
        (lambda h: h["terms"].extend(h["terms"]), "is damaged"),
        (lambda h: h["terms"][2].update(arrays={}), "it lacks 'kept'"),
        (many_groups, "in all; the limit is"),
    ],
)
def test_a_bad_header_is_refused_in_little_memory(path, edit, message):
    rewritten(path, edit)
    tracemalloc.start()
    with pytest.raises(em.ModelFileError, match=message):
        em.load(path)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 5e6


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"model.json": "[" * 10**5}, "is damaged"),
        ({"model.json": "[]"}, "is damaged"),
        ({"model.json": "{,}"}, r"its model\.json is not JSON: .*line 1"),
        ({"0.npy": npy(np.full(3, np.nan))}, r"s\.bias holds nan"),
        ({"0.npy": npy(np.array(["a"] * 3))}, "must hold real numbers"),
        ({"0.npy": npy(np.ones(3)).replace(b"(3,), }" + b" " * 11, b"(300000000000,), }")}, "size"),
    ],
)
def test_a_bad_member_is_refused(path, members, message):
    with pytest.raises(em.ModelFileError, match=message):
        em.load(rewritten(path, members=members))


def test_a_file_that_unpacks_to_far_more_than_its_size_is_refused(path):
    rewritten(path, members={"0.npy": bytes(2**26)}, method=zipfile.ZIP_DEFLATED)
    with pytest.raises(em.ModelFileError, match=r"unpacks to 67,.* the limit"):
        em.load(path)
    with pytest.raises(em.ModelFileError, match="unusual method"):
        em.load(rewritten(path, method=zipfile.ZIP_BZIP2))


def test_a_subclass_is_not_saved_as_its_parent(tmp_path):
    class Doubled(em.Product):
        pass

    with pytest.raises(TypeError, match="its kind 'product' belongs to Product"):
        em.save(em.Model(Doubled(em.Spin("s", 2))), tmp_path / "m.em")


def spring(a, b, *, k):
    return k * (a - b) ** 2


def fits(total, *, most):
    return total <= most


@pytest.mark.parametrize(
    ("function", "edited", "is_harmless"),
    [
        (spring, lambda a, b, *, k: k * a * a - 2 * k * a * b + k * b * b, True),
        (spring, lambda a, b, *, k: k * (a - b) ** 2 / 2, False),
        (spring, lambda a, b, *, k: min(k * (a - b) ** 2, 9.0), False),
        (fits, lambda total, *, most: total - most, True),
        (fits, lambda total, *, most: total < most, False),
    ],
)
def test_a_function_edited_since_saving_must_give_the_same_energies(
    path, monkeypatch, function, edited, is_harmless
):
    declare = em.term if function is spring else em.constraint
    old, new = (declare(f, name="edited", register=False) for f in (function, edited))
    x, b = em.Gaussian("x", 9), em.Binary("b", (3, 20))
    model = em.Model(old(x[1:], x[:-1], k=0.3) if function is spring else old(em.Sum(b), most=2))
    monkeypatch.setattr(model_file, "TERMS", {"edited": old})
    em.save(model, path)
    model_file.TERMS["edited"] = new
    if not is_harmless:
        with pytest.raises(em.ModelFileError, match="another definition of 'edited'"):
            em.load(path)
    assert em.load(path, allow_edits=not is_harmless).terms[0].formula is new
