import itertools

import numpy as np
import pytest

from energymodels.io import FormatError
from energymodels.io.gset import read_gset

EDGES = [(1, 2, 1), (3, 2, -2), (1, 4, 0.5), (2, 1, 3), (4, 4, 7)]
CLEAN = "5 5\n" + "".join(f"{i} {j} {w}\n" for i, j, w in EDGES)
STATES = np.array(list(itertools.product([-1, 1], repeat=5)))


def read(tmp_path, text):
    path = tmp_path / "graph.txt"
    path.write_bytes(text.encode())
    return read_gset(path)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", " \r\n"),
        "# A graph\n\n" + CLEAN.replace(" ", "\t").replace("\n", "\n\n").rstrip(),
        CLEAN.replace("3 2 -2", "3.0 2.0 -2e0"),
    ],
)
def test_the_energy_is_minus_the_cut(tmp_path, text):
    cuts = sum(w * (STATES[:, i - 1] != STATES[:, j - 1]) for i, j, w in EDGES)
    assert read(tmp_path, text).energy({"s": STATES}) == pytest.approx(-cuts)


def test_edges_without_weights_weigh_one(tmp_path):
    assert read(tmp_path, "3 2\n1 2\n2 3\n").energy({"s": [1, -1, 1]}) == -2


def test_a_graph_without_edges(tmp_path):
    assert read(tmp_path, "2 0\n").energy({"s": [1, -1]}) == 0


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "line 1: the file ends before the number of nodes"),
        ("three 1\n1 2 1\n", "line 1: the number of nodes is 'three'"),
        ("99999999999 1\n1 2 1\n", "line 1: the number of nodes is '99999999999'"),
        ("1 2 1\n2 3 1\n", "line 1: expected 2 values, .* found 3"),
        ("3 2\n1 2\n2 3 1\n", "line 2: expected 3 values, .* found 2"),
        ("3 2\n1 2 1\n\n2 3 1 1\n", "line 4: expected 3 values, .* found 4"),
        ("3 3\n1 2 1\n2 3 1\n", "line 3: the file has 2 edges, but its header announces 3"),
        ("3 1\n1 2 1\n2 3 1\n1 3 1", "line 3: the file has 3 edges, but its header announces 1"),
        ("3 2\n1 2 1\n0 2 1\n", "line 3: a node is '0'; expected a whole number from 1 to 3"),
        ("3 2\n1 4 1\n2 3 1\n", "line 2: a node is '4'"),
        ("3 2\n1 2.5 1\n2 3 1\n", "line 2: a node is '2.5'"),
        ("3 2\n1 2 1\n2 3 nan\n", "line 3: a weight is 'nan'"),
        ("3 2\n1 2 1\n2 3 0,5\n", "line 3: a weight is '0,5'"),
    ],
)
def test_a_malformed_file_gets_its_line_and_cause(tmp_path, text, message):
    with pytest.raises(FormatError, match=f"graph.txt, {message}"):
        read(tmp_path, text)
