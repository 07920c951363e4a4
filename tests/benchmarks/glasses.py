"""Spin glasses with Gaussian couplings, as arrays that any library can be given."""

from typing import NamedTuple

import numpy as np


class Glass(NamedTuple):
    """E(s) = -sum_k weight[k] s[i[k]] s[j[k]], with s = ±1 and each pair listed once."""

    title: str
    n_spins: int
    i: np.ndarray
    j: np.ndarray
    weight: np.ndarray

    @property
    def is_complete(self):
        return len(self.weight) == self.n_spins * (self.n_spins - 1) // 2

    def energy(self, states):
        return np.array([-(s[self.i] * s[self.j]) @ self.weight.astype(float) for s in states])

    def colour_classes(self):
        """Return index arrays of spins that share no coupling: two on a bipartite graph."""
        import networkx as nx

        graph = nx.empty_graph(self.n_spins)
        graph.add_edges_from(zip(self.i.tolist(), self.j.tolist(), strict=True))
        if nx.is_bipartite(graph):
            colour_of = nx.bipartite.color(graph)
        else:
            colour_of = nx.greedy_color(graph, "smallest_last", interchange=True)
        colours = np.array([colour_of[spin] for spin in range(self.n_spins)])
        return [np.flatnonzero(colours == colour) for colour in np.unique(colours)]

    def to_model(self):
        import energymodels as em

        s = em.Spin("s", self.n_spins)
        if not self.is_complete:
            return em.Model(em.Product(s[self.i], s[self.j], weight=self.weight))
        matrix = np.zeros((self.n_spins, self.n_spins), np.float32)
        matrix[self.i, self.j] = matrix[self.j, self.i] = self.weight
        return em.Model(em.Coupling(s, s, weight=matrix))


def lattice(height, width):
    """A periodic square lattice, with σ = 1."""
    spins = np.arange(height * width).reshape(height, width)
    neighbours = np.concatenate([np.roll(spins, -1, axis).ravel() for axis in (0, 1)])
    i = np.tile(spins.ravel(), 2)
    return _glass(f"{height}×{width} spin glass", spins.size, i, neighbours, sigma=1)


def regular(n_spins, degree):
    """A random regular graph, with σ = 1/√degree."""
    import networkx as nx

    i, j = np.array(nx.random_regular_graph(degree, n_spins, seed=0).edges).T
    return _glass(f"{n_spins:,} spins of degree {degree}", n_spins, i, j, sigma=degree**-0.5)


def scale_free(n_spins):
    """A Barabási-Albert graph of mean degree 6, with σ = 1/4."""
    import networkx as nx

    i, j = np.array(nx.barabasi_albert_graph(n_spins, 3, seed=0).edges).T
    return _glass(f"{n_spins:,} spins with hubs", n_spins, i, j, sigma=0.25)


def complete(n_spins):
    """The Sherrington-Kirkpatrick model, with σ = 1/√n_spins."""
    i, j = np.triu_indices(n_spins, 1)
    return _glass(f"{n_spins} fully connected spins", n_spins, i, j, sigma=n_spins**-0.5)


def _glass(title, n_spins, i, j, sigma):
    weight = np.random.default_rng(0).normal(0, sigma, len(i)).astype(np.float32)
    return Glass(title, n_spins, i, j, weight)
