"""A mangled file gives a model that works, or an error that names the file."""

import contextlib
import copy
import json
import re
import tomllib
import tracemalloc
import zipfile

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import energymodels as em
from energymodels.io.spec.writer import _toml
from tests.io.data import tables
from tests.io.networks import NETWORK, saved

SPEC = """
constant = 1.5
without = [["s[0]", "s[1]"]]
parameters.J = { value = 0.4, fixed = true }
groups.s = { kind = "spin", shape = [2, 2], bias = [0.1, 0.2] }
groups.c = { kind = "categorical", states = ["a", "b", "c"], labels = ["x", "y"] }
groups.g = { kind = "gaussian", shape = 2, scale = 2, hidden = true }
evidence.c = ["a", nan]
terms = [
    { kind = "product", units = ["s[:, :1]", { group = "s", units = [[1], [3]] }], weight = "J" },
    { kind = "table", units = ["x", "s[0]"], energy = [[0, 1], [inf, 2], [1, 1]], keep = [1, 0] },
    { kind = "coupling", units = ["g", "s"], mask = { shape = [2, 4], edges = [[0, 1]] } },
]
"""
NUMBERS = [-1, 0, 1, 2, 3, 0.5, 2**31, 2**63, -(2**63), 10**30, 1e300, float("inf"), float("nan")]
WORDS = [*map(str, NUMBERS), "", "\n", "#", '"', ",", ";", "\0", "٣", "1_0", "1e-999", "9" * 5000]
VALUES = st.recursive(
    st.sampled_from([*NUMBERS, True, "", "s", "c", "J", "s[9]", "s[::0]", "table", "binary"]),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(
            st.sampled_from(["value", "shape", "sum", "group", "fixed"]), inner, max_size=2
        )
    ),
    max_leaves=4,
)
briefly = settings(derandomize=True, deadline=None, database=None, max_examples=100)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("fuzz")


@st.composite
def mangled_text(draw, text):
    parts = re.split(r"([\s,]+)", text)
    for _ in range(draw(st.integers(1, 3))):
        place, count = draw(st.integers(0, len(parts))), draw(st.sampled_from([0, 1, 1, 1, 4, 999]))
        parts[place : place + count] = [draw(st.sampled_from(WORDS + parts))]
    return "".join(parts)


@st.composite
def mangled_tree(draw, tree):
    """Nested tables and lists with one entry replaced or removed."""
    tree = copy.deepcopy(tree)

    def places(node):
        for key in node if isinstance(node, dict) else range(len(node)):
            yield node, key
            if isinstance(node[key], dict | list):
                yield from places(node[key])

    found = list(places(tree))
    node, key = found[draw(st.integers(0, len(found) - 1))]
    node[key] = draw(VALUES)
    if draw(st.integers(0, 5)) == 5:
        del node[key]
    return tree


def assert_model_or_error(read, path):
    try:
        model = read(path)
    except (em.FormatError, em.ModelFileError) as error:
        assert str(path) in str(error)  # noqa: PT017
        return
    # Whatever was accepted reaches the kernels. It may have no allowed state, or no normal law.
    if sum(group.size * group.width for group in model.groups.values()) < 1000:
        with contextlib.suppress(ValueError, em.ConvergenceError):
            em.sample(model, 1, n_chains=1, sampler=em.Gibbs(), warmup=1, seed=0)


@pytest.mark.parametrize(
    ("read", "text"),
    [(em.read_uai, NETWORK), (em.read_gset, "4 3\n1 2 1\n2 3 -2\n4 1 0.5\n"), (em.read_spec, SPEC)],
    ids=["UAI", "G-set", "spec"],
)
@briefly
@given(data=st.data())
def test_text(read, text, folder, data):
    assert_model_or_error(read, saved(folder, data.draw(mangled_text(text))))


@briefly
@given(text=mangled_text("2\n1 0 1\n2 1 0 2 1\n"))
def test_evidence(folder, text):
    model = em.read_uai(saved(folder, NETWORK))
    with contextlib.suppress(em.FormatError):
        known = em.read_evidence(saved(folder, text), model)
        assert not np.isnan(em.log_partition(model, given=known).value).any()


@briefly
@given(spec=mangled_tree(tomllib.loads(SPEC)))
def test_spec_values(folder, spec):
    text = "\n".join(f"{key} = {_toml(value)}" for key, value in spec.items())
    assert_model_or_error(em.read_spec, saved(folder, text))


@pytest.fixture(scope="module")
def members(folder):
    em.save(em.read_spec(saved(folder, SPEC)), folder / "good.em")
    with zipfile.ZipFile(folder / "good.em") as archive:
        return {name: archive.read(name) for name in archive.namelist()}


@briefly
@given(data=st.data())
def test_model_files_with_valid_checksums(members, folder, data):
    name = data.draw(st.just("model.json") | st.sampled_from(sorted(members)))
    if name == "model.json":
        changed = json.dumps(data.draw(mangled_tree(json.loads(members[name]))))
    else:
        changed = bytearray(members[name])
        changed[-data.draw(st.integers(1, len(changed)))] = data.draw(st.integers(0, 255))
    with zipfile.ZipFile(folder / "bad.em", "w") as archive:
        for member, content in (members | {name: changed}).items():
            archive.writestr(member, content)
    assert_model_or_error(em.load, folder / "bad.em")


@briefly
@given(text=mangled_text(tables.text(tables.cells()[:6])))
def test_tables(folder, text):
    path = tables.saved(folder, text)
    with contextlib.suppress(em.FormatError):
        model = em.from_table(path, hidden=0)
        before = em.read_data(path, model)
        after = em.read_data(tables.saved(folder, tables.filled(path, model, 1)[0]), model)
        assert {k: x.shape for k, x in after.items()} == {k: x.shape for k, x in before.items()}


@pytest.mark.parametrize(
    ("read", "text"),
    [
        (em.read_uai, "MARKOV 100000001"),
        (em.read_uai, "MARKOV 100000000 2"),
        (em.read_uai, "MARKOV 1 16777217 0"),
        (em.read_uai, "MARKOV 2 5000 5000 1 2 0 1 25000000"),
        (em.read_uai, "MARKOV 1 2 100000000 1 0"),
        (em.read_gset, "10000001 0"),
        (em.read_gset, "10000000 100000000\n1 2 1"),
        (em.read_spec, "groups.v = { kind = 'spin', shape = [100000, 100000] }"),
        (em.read_spec, "groups.v = { kind = 'categorical', states = 1000000000 }"),
        (em.read_spec, "groups = {}\nconstant = " + "[" * 5000),
        (
            em.read_spec,
            "groups.v = { kind = 'spin', shape = 100000 }\n"
            "terms = [{ kind = 'coupling', units = ['v', 'v'] }]",
        ),
    ],
    ids=lambda value: str(value)[:30] if isinstance(value, str) else "",
)
def test_a_vast_claim_is_refused_before_it_is_allocated(read, text, folder):
    tracemalloc.start()
    try:
        with pytest.raises(em.FormatError):
            read(saved(folder, text))
        assert tracemalloc.get_traced_memory()[1] < 2e7
    finally:
        tracemalloc.stop()
