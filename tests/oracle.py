"""The exact distribution of a generated case, in plain NumPy.

The case's code is run against the declarations below in place of the library's. They follow the
documented formulas one clique at a time, and import nothing from energymodels.
"""

import itertools
from types import SimpleNamespace

import numpy as np
from hypothesis import HealthCheck, settings
from scipy import sparse, special, stats

SEARCH = settings(
    derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)


class Group:
    support, trials = (-np.inf, np.inf), None

    def __init__(self, name, size, levels, bias=0.0, scale=None, hidden=False, labelled=False):
        self.name, self.size, self.levels, self.labelled = name, size, levels, labelled
        self.bias = np.broadcast_to(bias, (size, len(levels)) if labelled else (size,))
        self.scale = None if scale is None else np.broadcast_to(scale, size)

    def __getitem__(self, indices):
        if isinstance(indices, tuple):
            return [self[row] for row in indices[0]]
        return [(self, index) for index in indices]

    def __call__(self, x):
        energy = 0.0
        for index in range(self.size):
            value = x[self, index]
            if self.labelled:
                energy = energy - self.bias[index, value.astype(int)]
            else:
                energy = energy - self.bias[index] * value
            if self.scale is not None:
                energy = energy + value**2 / (2 * self.scale[index] ** 2)
            if self.trials:
                energy = energy - np.log(special.comb(self.trials, value))
        return energy

    def position(self, value):
        return value.astype(int) if self.labelled or self.trials else (value == 1).astype(int)

    def number(self, values):
        """Users' values as numbers: a categorical state's is its position."""
        if not self.labelled:
            return np.asarray(values, float)
        values = np.asarray(values, object if isinstance(values, list) else None)
        numbers = np.full(values.shape, np.nan)
        for position, level in enumerate(self.levels):
            numbers[values == level] = position
        return numbers


def categorical(name, size, states, **options):
    levels = list(range(states)) if isinstance(states, int) else states
    return Group(name, size, levels, labelled=True, **options)


def count(name, size, most, **options):
    group = Group(name, size, list(range(most + 1)), **options)
    group.trials = most
    return group


def bounded(name, size, lower=0.0, upper=1.0, **options):
    group = Group(name, size, [], **options)
    group.support = lower, upper
    return group


def weighted_sum(rows, weight=1.0, offset=0.0):
    """For each row of units, a function that gives its sum."""
    group = rows[0][0][0]
    states = [len(group.levels)] * group.labelled
    weights = np.broadcast_to(weight, (len(rows), len(rows[0]), *states))

    def total(row, weights, offset):
        pairs = list(zip(row, weights, strict=True))
        return lambda x: offset + sum(w[x[u].astype(int)] if states else w * x[u] for u, w in pairs)

    return list(map(total, rows, weights, np.broadcast_to(offset, len(rows))))


def formula(function):
    """A kind of term. Arguments are units, rows of units or sums, one for each clique."""

    def read(x, argument):
        if isinstance(argument, list):
            return [x[unit] for unit in argument]
        return argument(x) if callable(argument) else x[argument]

    def declare(*arguments, **params):
        params = {name: np.broadcast_to(p, len(arguments[0])) for name, p in params.items()}

        def energy(x):
            return sum(
                function(*(read(x, a) for a in clique), **{n: p[k] for n, p in params.items()})
                for k, clique in enumerate(zip(*arguments, strict=True))
            )

        energy.is_function = True
        return energy

    return declare


def product(*selections, weight):
    cliques = list(zip(*selections, strict=True))
    weights = np.broadcast_to(weight, len(cliques))
    return lambda x: sum(
        -w * np.prod([x[unit] for unit in clique], axis=0)
        for w, clique in zip(weights, cliques, strict=True)
    )


def table(*selections, energy):
    cliques = list(zip(*selections, strict=True))
    tables = np.broadcast_to(energy, (len(cliques), *(len(g.levels) for g, _ in cliques[0])))
    return lambda x: sum(
        cells[tuple(group.position(x[group, index]) for group, index in clique)]
        for cells, clique in zip(tables, cliques, strict=True)
    )


def coupling(a, b, weight, mask=None):
    states = [len(group.levels) for group in (a, b) if group.labelled]
    joined = mask.toarray() if sparse.issparse(mask) else np.array(1 if mask is None else mask)
    joined = np.broadcast_to(joined, (a.size, b.size))
    pairs = [(i, j) for i, j in np.argwhere(joined).tolist() if a is not b or i < j]
    if sparse.issparse(mask):
        weights = np.broadcast_to(weight, (len(pairs), *states))
    else:
        weights = [np.broadcast_to(weight, (a.size, b.size, *states))[pair] for pair in pairs]

    def energy(x):
        total = 0.0
        for (i, j), w in zip(pairs, weights, strict=True):
            ends = [(a, x[a, i]), (b, x[b, j])]
            part = w[tuple(value.astype(int) for group, value in ends if group.labelled)]
            for group, value in ends:
                part = part if group.labelled else part * value
            total = total - part
        return total

    return energy


DECLARATIONS = SimpleNamespace(
    Binary=lambda name, size, **options: Group(name, size, [0, 1], **options),
    Spin=lambda name, size, **options: Group(name, size, [-1, 1], **options),
    Gaussian=lambda name, size, scale=1.0, **options: Group(name, size, [], scale=scale, **options),
    Categorical=categorical,
    Count=count,
    Bounded=bounded,
    Rectified=lambda name, size, scale=1.0, **more: bounded(
        name, size, 0, np.inf, scale=scale, **more
    ),
    Sum=weighted_sum,
    Param=lambda value, name: value,
    Fixed=lambda value: value,
    Product=product,
    Table=table,
    Coupling=coupling,
    Model=lambda *parts: parts,
)
FORMULAS = SimpleNamespace(
    blend=formula(lambda a, b, weight, slant: weight * np.tanh(a * b + slant * a - b / 2)),
    ripple=formula(lambda x, weight: weight * np.sin(0.5 + sum(v / k for k, v in enumerate(x, 1)))),
    saturation=formula(lambda total, weight: 4 * weight / (2 + (total - 0.5) ** 2)),
    at_most=formula(lambda total, bound: np.where(total <= bound, 0, np.inf)),
)


class Oracle:
    """A case as declared by its code. States are matrices with a column for each unit."""

    def __init__(self, code):
        namespace = {"em": DECLARATIONS, "formulas": FORMULAS}
        exec("\n".join(line for line in code.splitlines() if "energymodels" not in line), namespace)
        self.parts, self.beta = namespace["model"], namespace["beta"]
        self.groups = [part for part in self.parts if isinstance(part, Group)]
        self.units = [(group, index) for group in self.groups for index in range(group.size)]
        nothing = {group.name: [np.nan] * group.size for group in self.groups}
        self.known = np.atleast_2d(self.matrix(nothing | namespace["given"]))

    def matrix(self, state):
        parts = [group.number(state[group.name]) for group in self.groups]
        leading = np.broadcast_shapes(*(part.shape[:-1] for part in parts))
        return np.concatenate([np.broadcast_to(p, (*leading, p.shape[-1])) for p in parts], -1)

    def state(self, matrix):
        state = {}
        for group in self.groups:
            x = matrix[:, [g is group for g, _ in self.units]]
            if group.labelled and isinstance(group.levels[0], str):
                x = np.array([*group.levels, None])[np.nan_to_num(x, nan=-1).astype(int)]
            state[group.name] = x
        return state

    def energy(self, matrix):
        x = dict(zip(self.units, matrix.T, strict=True))
        return sum(part(x) for part in self.parts)

    def distributions(self):
        has_functions = any(hasattr(part, "is_function") for part in self.parts)
        is_cut = [np.isfinite(group.support).any() for group, _ in self.units]
        is_rough = np.array([not g.levels for g, _ in self.units]) & np.logical_or(
            is_cut, has_functions
        )
        return [
            (GridDistribution if np.isnan(row[is_rough]).any() else Distribution)(self, row)
            for row in self.known
        ]


class Distribution:
    """For one row of clamps: each finite state's probability, and the normal law given it."""

    def __init__(self, oracle, known):
        self.oracle, self.known = oracle, known
        is_real = np.array([not group.levels for group, _ in oracle.units])
        self.finite = np.flatnonzero(np.isnan(known) & ~is_real)
        self.real = np.flatnonzero(np.isnan(known) & is_real)
        groups = [oracle.units[unit][0] for unit in self.finite]
        self.levels = [group.number(group.levels) for group in groups]
        combinations = list(itertools.product(*self.levels))
        self.states = np.tile(np.nan_to_num(known), (len(combinations), 1))
        self.states[:, self.finite] = combinations
        self.solve()

    def solve(self):
        oracle, known = self.oracle, self.known
        allowed = np.isfinite(oracle.energy(self.states))
        axes = np.eye(len(known))[self.real]

        def energy(shift):
            return oracle.beta * np.where(allowed, oracle.energy(self.states + shift), 0)

        # The energy is quadratic in the real units, so differences give its derivatives exactly.
        n, d = len(self.states), len(axes)
        slope = np.reshape([energy(u) - energy(-u) for u in axes], (d, n)).T / 2
        curves = [energy(u + v) - energy(u) - energy(v) + energy(0) for u in axes for v in axes]
        precision = np.reshape(curves, (d, d, n)).T
        precision[~allowed] = np.eye(d)
        covariance = np.linalg.inv(precision)
        self.means = -np.einsum("kij,kj->ki", covariance, slope)
        self.roots = np.linalg.cholesky(covariance)
        log_weights = -energy(0) - (slope * self.means).sum(axis=1) / 2
        log_weights += np.linalg.slogdet(covariance)[1] / 2
        weights = np.where(allowed, np.exp(log_weights - log_weights[allowed].max()), 0)
        self.probabilities = weights / weights.sum()
        self.log_volumes = np.linalg.slogdet(np.sqrt(2 * np.pi) * self.roots)[1]

    def cells(self, draws):
        """The cell of each draw, and the cells' probabilities."""
        which = np.zeros(len(draws), int)
        for unit, levels in zip(self.finite, self.levels, strict=True):
            assert np.isin(draws[:, unit], levels).all()
            which = which * len(levels) + np.searchsorted(levels, draws[:, unit])
        return which, self.probabilities

    def draw(self, count, rng):
        which = rng.choice(len(self.states), count, p=self.probabilities)
        noise = rng.normal(size=(count, len(self.real)))
        draws = self.states[which]
        draws[:, self.real] = self.means[which] + np.einsum("nij,nj->ni", self.roots[which], noise)
        return draws

    def p_value(self, draws):
        """Of independent draws, by Bonferroni over several tests; 0 for an impossible draw."""
        clamped, (which, p), n = ~np.isnan(self.known), self.cells(draws), len(draws)
        if (draws[:, clamped] != self.known[clamped]).any() or not p[which].all():
            return 0.0
        counts = np.bincount(which, minlength=len(p))
        # Single states, and the likeliest k together, which is where a wrong β shows.
        order = np.argsort(-p)
        counts, p = np.append(counts, counts[order].cumsum()), np.append(p, p[order].cumsum())
        p = np.minimum(p, 1)
        values = [*2 * np.minimum(stats.binom.cdf(counts, n, p), stats.binom.sf(counts - 1, n, p))]
        if not len(self.real):
            return min(values) * len(values)
        residuals = draws[:, self.real] - self.means[which]
        white = np.einsum("nij,nj->ni", np.linalg.inv(self.roots)[which], residuals)
        mixtures = [(a + b) / np.sqrt(2) for a, b in itertools.combinations(white.T, 2)]
        for z in [*white.T, *mixtures]:
            by_state = np.bincount(which, z)[np.unique(which)]
            squares = [(z @ z, n), (z.sum() ** 2 / n, 1)]
            squares.append((by_state**2 @ (1 / np.unique_counts(which).counts), len(by_state)))
            values += [2 * min(stats.chi2.cdf(*s), stats.chi2.sf(*s)) for s in squares]
            deciles = np.searchsorted(stats.norm.ppf(np.arange(1, 10) / 10), z)
            values.append(stats.chisquare(np.bincount(deciles, minlength=10)).pvalue)
        return min(values) * len(values)


class GridDistribution(Distribution):
    """With the continuous units on Gauss-Legendre nodes, which count as further finite states."""

    def solve(self):
        self.gridded, self.real = self.real, self.real[:0]
        finite_states = self.states
        windows = [np.clip(self.oracle.units[unit][0].support, -70, 70) for unit in self.gridded]
        # The first pass only finds where the weight is.
        for n_panels, n_nodes in [(70, 1), (24, 5) if len(windows) > 1 else (120, 6)]:
            nodes, weights = np.polynomial.legendre.leggauss(n_nodes)
            shares = (np.arange(n_panels)[:, None] + (nodes + 1) / 2).ravel() / n_panels
            which, *places = np.indices([len(finite_states)] + [len(shares)] * len(windows))
            self.states, self.log_volumes = finite_states[which.ravel()], 0
            for unit, (low, high), place in zip(self.gridded, windows, places, strict=True):
                self.states[:, unit] = low + (high - low) * shares[place.ravel()]
                widths = weights[place.ravel() % n_nodes] * (high - low) / n_panels / 2
                self.log_volumes = self.log_volumes + np.log(widths)
            energies = self.oracle.energy(self.states)
            scaled = self.oracle.beta * np.where(np.isinf(energies), 0, energies)
            p = special.softmax(np.where(np.isinf(energies), -np.inf, self.log_volumes - scaled))
            self.edges = [np.linspace(*window, 13)[1:-1] for window in windows]
            heavy = self.states[p > 1e-11][:, self.gridded].T
            windows = [
                np.clip([x.min() - 2, x.max() + 2], *window)
                for x, window in zip(heavy, windows, strict=True)
            ]
        self.probabilities = p
        self.means, self.roots = np.zeros((len(p), 0)), np.zeros((len(p), 0, 0))

    def cells(self, draws):
        both = np.concatenate([draws, self.states])
        which = super().cells(both)[0]
        for unit, edges in zip(self.gridded, self.edges, strict=True):
            lower, upper = self.oracle.units[unit][0].support
            assert ((lower <= both[:, unit]) & (both[:, unit] <= upper)).all()
            which = which * (len(edges) + 1) + np.searchsorted(edges, both[:, unit])
        return which[: len(draws)], np.bincount(which[len(draws) :], self.probabilities)
