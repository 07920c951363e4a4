"""Weighted graphs in the G-set format of Max-Cut benchmarks."""

import contextlib

import numpy as np

from energymodels.io.contents import PathLike
from energymodels.io.words import Words
from energymodels.model.model import Model
from energymodels.numerics.arrays import Array
from energymodels.terms import Product
from energymodels.units import Spin

__all__ = ["read_gset"]

_MOST_NODES = 10**7
_MOST_EDGES = 10**8
_LARGEST_WEIGHT = 1e100


def read_gset(path: PathLike) -> Model:
    """Read a graph as spins "s" whose energy is minus the cut: E = −Σ wᵢⱼ·(1 − sᵢ·sⱼ)/2.

    The first line has the numbers of nodes and edges, and each further line an edge `i j w`. Nodes
    count from 1, so node i is `s[i - 1]`. If no edge has a weight, all weigh 1. Repeated edges add.
    """
    words = Words(path)
    header = words.first_line()
    n_nodes = header.integer("the number of nodes", 0, _MOST_NODES)
    if (count := len(header.words)) != 2:
        raise header.error(f"expected 2 values, the numbers of nodes and edges, and found {count}")
    edges = _read_edges(words, header.integer("the number of edges", 0, _MOST_EDGES), header)
    (n_edges, n_columns), ends = edges.shape, edges[:, :2]
    valid = np.abs(edges) <= _LARGEST_WEIGHT
    valid[:, :2] = (ends >= 1) & (ends <= n_nodes) & (ends == np.floor(ends))
    if not valid.all():
        index = int(np.argmin(valid))
        if index % n_columns == 2:
            raise words.unexpected("a weight", f"a number within ±{_LARGEST_WEIGHT:g}", 2 + index)
        raise words.unexpected("a node", f"a whole number from 1 to {n_nodes:,}", 2 + index)

    weights: Array = edges[:, 2] if n_columns == 3 else np.ones(n_edges)
    s, (first, second) = Spin("s", n_nodes), ends.T.astype(np.intp) - 1
    return Model(Product(s[first], s[second], weight=-weights / 2), constant=-weights.sum() / 2)


def _read_edges(words: Words, n_edges: int, header: Words) -> Array:
    """Require a line for each edge, all alike, so that a missing value cannot shift the rest."""
    if lines := words.text[len(header.text) :].strip():
        with contextlib.suppress(ValueError):
            edges = np.loadtxt(lines.split("\n"), ndmin=2)
            if edges.shape in ((n_edges, 2), (n_edges, 3)):
                return edges
    # NumPy does not say which line of the file is wrong.
    _, *lengths = filter(None, words.line_lengths)
    n_columns = 2 if set(lengths) == {2} else 3
    for edge, length in enumerate(lengths):
        if length != n_columns:
            cause = f"expected 3 values, two nodes and a weight, and found {length}"
            raise words.error(cause, 2 + edge * n_columns)
    if len(lengths) != n_edges:
        cause = f"the file has {len(lengths):,} edges, but its header announces {n_edges:,}"
        raise words.error(cause, 2 + n_edges * n_columns)
    return words.rest_as_numbers()[2:].reshape(n_edges, n_columns)
