"""Specs, both ways."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

import energymodels as em
import energymodels_terms as terms
from energymodels.io.spec.indexing import as_index_text, select
from energymodels.testing.strategies import cases

SPEC = """
constant = 1.5
without = [["s[0]", "s[0]"]]

[parameters]
J = 0.44

[groups]
s = { kind = "Spin", shape = [3, 4], bias = { value = 0.25, fixed = true } }
c = { kind = "categorical", states = ["red", "dark blue"], labels = ["left eye", "right"] }
x = { kind = "input", shape = 2 }
n = { kind = "count", most = 3, hidden = true }

[[terms]]
kind = "product"
units = ["s[:-1]", "s[1:]"]
weight = "J"

[[terms]]
kind = "product"
units = ["s[:, :-1]", "s[..., 1:]"]
weight = "J"

[[terms]]
kind = "table"
units = ["left eye", "s[-1][[0, 2]]"]
energy = [[0, 1], [inf, 2]]

[[terms]]
kind = "coupling"
units = ["x", "s[0]"]
weight = { file = "w.npy" }
mask = { shape = [2, 4], edges = [[0, 1], [1, 3]] }

[[terms]]
kind = "terms.cardinality"
units = [{ sum = "s", axis = 0, weight = { value = 2, fixed = true } }]
k = 1
weight = { value = 0.5, name = "pull" }

[[terms]]
kind = "terms.at_most"
units = [["s[0, :2]", "s[1]"]]
k = 3

[evidence]
x = [0.5, -2]
"""
WEIGHTS = np.arange(8.0).reshape(2, 4)


def in_python():
    s, tied = em.Spin("s", (3, 4), bias=em.Fixed(0.25)), em.Param(0.44, name="J")
    c = em.Categorical("c", 2, states=["red", "dark blue"], labels=["left eye", "right"])
    x, mask = em.Input("x", 2), sparse.csr_array([[0, 1, 0, 0], [0, 0, 0, 1]])
    model = em.Model(
        *(s, c, x, em.Count("n", most=3, hidden=True)),
        em.Product(s[:-1], s[1:], weight=tied),
        em.Product(s[:, :-1], s[:, 1:], weight=tied),
        em.Table(c[0], s[2, [0, 2]], energy=[[0, 1], [np.inf, 2]]),
        em.Coupling(x, s[0], WEIGHTS, mask),
        terms.cardinality(em.Sum(s, em.Fixed(2), axis=0), 1, em.Param(0.5, name="pull")),
        terms.at_most([s[0, :2], s[1]], 3),
        constant=1.5,
    )
    return model.without(s[0], s[0]).given({"x": [0.5, -2]})


@pytest.fixture
def read(tmp_path):
    def read(text):
        np.save(tmp_path / "w.npy", WEIGHTS)
        (tmp_path / "spec.toml").write_bytes(text.encode())
        return em.read_spec(tmp_path / "spec.toml")

    return read


def assert_alike(first, second):
    def facts(model):
        groups = [(repr(group), group.labels) for group in model.groups.values()]
        names = [dict(model.parameter_names(part)) for part in model.parts]
        return repr(model), groups, names, model.fixed, model.unset, dict(model.encoded_evidence)

    np.testing.assert_equal(facts(first), facts(second))
    np.testing.assert_equal(dict(first.parameters), dict(second.parameters))
    rng, state = np.random.default_rng(0), {}
    for name, group in first.groups.items():
        shape = (30, *group.shape)
        x = rng.random(shape) if group.levels is None else rng.choice(group.levels, shape)
        state[name] = group.decode(x)
    np.testing.assert_allclose(*(model.given(None).energy(state) for model in (first, second)))


def again(model, folder, **options):
    em.write_spec(model, folder / "written.toml", **options)
    return em.read_spec(folder / "written.toml")


@pytest.mark.parametrize("text", [SPEC, "\ufeff" + SPEC.replace("\n", "\r\n")], ids=["LF", "CRLF"])
def test_a_spec_says_what_python_says(read, text):
    assert_alike(read(text), in_python())


def awkward():
    names = em.Categorical('a "b".\x7f\n[0]', 2, states=[(0, "x"), 1.5], labels=[(1, 2), "é"])
    v, shared = em.Binary("v", 4), em.Param([0.1, 0.2, 0.3])
    model = em.Model(
        em.Coupling(v, v, mask=np.eye(4, k=1)),
        em.Coupling(names, v[[3, 0, 1]]),
        em.Product(v[1:], weight=shared),
        em.Product(v[:-1], weight=shared),
        em.Product(v[:0], v[:0]),
        terms.potts(v[0], v[1]),
        terms.truncated_smoothness(v[0], v[1], weight=1, power=em.Param(2)),
        em.Bounded("b", 2, lower=-1, upper=np.inf),
    )
    return model.given({(1, 2): (0, "x")})


@pytest.mark.parametrize(
    "build",
    [
        in_python,
        awkward,
        em.Model,
        lambda: em.dbm(3, 2, 2).directed(keep_top=True).given({"v": [1, None, 0]}),
        lambda: em.rbm(3, 2).directed().with_parameters({"recognition.h.bias": [0.5, 1]}),
        lambda: em.boltzmann(3, 2).without("h", "h"),
        lambda: em.receptive_fields(em.Binary("v", (4, 4)), "h", 2, shared=True),
    ],
)
def test_a_model_writes_its_own_spec(build, tmp_path):
    assert_alike(again(build(), tmp_path), build())


@settings(derandomize=True, deadline=None, max_examples=40, database=None)
@given(case=cases())
def test_any_model_survives(case, tmp_path_factory):
    assert_alike(again(case.model, tmp_path_factory.getbasetemp()), case.model)


def test_without_values_the_architecture_and_its_ties_remain(tmp_path):
    model = in_python().with_parameters({"c.bias": 1.0})
    blank = again(model, tmp_path, values=False)
    assert blank.unset - model.unset == {"c.bias", "x-s.weight"}
    assert repr(blank) == repr(model)
    assert blank.parameters["J"] == 0.44


def test_directed_takes_the_default_order(read):
    model = read("""
        directed = true
        groups.v = { kind = "binary", shape = 3 }
        groups.h = { kind = "binary", shape = 2, hidden = true }
        terms = [{ kind = "coupling", units = ["v", "h"] }]
    """)
    assert_alike(model, em.rbm(3, 2).directed())


def test_receptive_fields_declare_their_layer(read):
    model = read("""
        groups.v = { kind = "binary", shape = [4, 4] }
        terms = [
            { kind = "receptive_fields", units = ["v"], name = "h", size = 2, stride = 2 },
            { kind = "coupling", units = ["h", "h"] },
        ]
    """)
    layer = em.receptive_fields(em.Binary("v", (4, 4)), "h", 2, stride=2)
    assert_alike(model, layer + em.Coupling(layer.groups["h"], layer.groups["h"]))


@settings(derandomize=True, deadline=None, max_examples=100, database=None)
@given(st.tuples(*[st.integers(-5, 4) | st.slices(5) | st.none()] * 3))
def test_slices_are_written_as_slices(index):
    group = em.Binary("v", (5, 5, 5))
    if (selection := group[index]).size:
        written = select(as_index_text(selection), {"v": group})
        np.testing.assert_array_equal(written[...].units, selection.units, strict=True)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("constant", "constnat", "unknown key 'constnat'; did you mean 'constant'"),
        ("hidden", "hiden", "at groups.n: .*'hiden'; did you mean 'hidden'"),
        ('"Spin"', '"spins"', "at groups.s: kind .*'spins'; did you mean 'spin'"),
        ('kind = "count"', 'type = "count"', "lacks the key 'kind'; rename 'type'"),
        (" most = 3,", "", "at groups.n: it lacks the key 'most'"),
        ('"table"', '"tabel"', r"at terms\[3\]: kind .*did you mean 'table'"),
        ("energy =", "energie =", r"at terms\[3\]: .*did you mean 'energy'"),
        ("k = 1", "kk = 1", r"at terms\[5\]: .*did you mean 'k'"),
        ('weight = "J"', 'weight = "JJ"', r"at terms\[1\]: weight.*did you mean 'J'"),
        ("J = 0.44", "J = 0.44\nK = 1", "parameters.K is used by no group or term"),
        ("fixed = true", "fixd = true", "at groups.s.bias: .*did you mean 'fixed'"),
        ("value = 0.25, fixed = true", "fixed = 0.25", "write { value = 0.25, fixed = true }"),
        ('"left eye", "s', '"left eyes", "s', r"terms\[3\].units: .*did you mean 'left eye'"),
        ("s[1:]", "s[9]", "index 9 is out of bounds"),
        ("w.npy", "absent.npy", r"at terms\[4\].weight: .*absent.npy"),
        ("[evidence]", "[evidence", r"is not TOML: .*line 46"),
        ("shape = 2", "shape = 10_000_000_000", "the limit is 100,000,000"),
        ("value = 0.25", "value = 0, shape = [100000, 100000]", "limit of 1,000,000,000"),
    ],
)
def test_a_mistake_names_its_key(read, old, new, message):
    with pytest.raises(em.FormatError, match=message):
        read(SPEC.replace(old, new, 1))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("s[1:]", "s[open('ran', 'w').write('')]"),
        ("s[1:]", "s[0].__class__"),
        ("s[1:]", "s[0]; open('ran', 'w')"),
        ('"table"', '"os:system"'),
        ('weight = "J"', "weight = \"open('ran', 'w')\""),
        ("w.npy", "pickled.npy"),
    ],
)
def test_a_spec_runs_no_code(read, old, new, tmp_path, monkeypatch):
    class Opens:
        def __reduce__(self):
            return open, ("ran", "w")

    monkeypatch.chdir(tmp_path)
    np.save("pickled.npy", np.array([Opens()]))
    with pytest.raises(em.FormatError):
        read(SPEC.replace(old, new, 1))
    assert not (tmp_path / "ran").exists()


def test_a_short_index_cannot_select_a_vast_number_of_units():
    zeros = [0] * 1000
    text = f"v[{zeros}, {[[0]] * 1000}, {[[[0]]] * 1000}]"
    with pytest.raises(ValueError, match="has 1,000,000,000 units"):
        select(text, {"v": em.Binary("v", (1, 1, 1))})
