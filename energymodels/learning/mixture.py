"""EM in closed form, for Gaussian values y and finite units z with a weight between every two.

Such a model is p(z)·N(y; c + B·z, Σ), so a regression gives its Gaussian part, and proportional
fitting its p(z). One of the finite units may be hidden, which makes it a mixture.
"""

import itertools
import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from energymodels.exact.gaps import Columns, Quadratic, count_states, fill
from energymodels.learning.problem import Problem
from energymodels.numerics.arrays import Array, slices

__all__ = ["MOST_JOINT_STATES", "maximised"]

# Visible finite units with more joint states than this are taken as independent, and a row that
# leaves more open is passed over.
MOST_JOINT_STATES = 4096
# EM runs on a sample of the rows, and then makes a few passes over all.
_SAMPLE_ROWS, _LAST_PASSES, _BATCH_VALUES = 4000, 2, 2**17
# The share of the sample that says when a mixture stops gaining, and how often it may fail to.
_HELD_OUT, _PATIENCE = 0.2, 2
# A pass must gain this many nats for each pair of columns, over all the rows.
_TOLERANCE = 0.01
# A hidden state needs this many rows to start. Each table of counts gets this many more.
_FEWEST_ROWS, _PRIOR_ROWS = 5, 3.0
# Hidden states are chosen to fit the noise, so James and Stein's own factor of 1 is too little.
_SHRINKAGE = 2.0


class _Moments(NamedTuple):
    mean: Array
    products: Array
    # The rows' total weight, and the share of their Gaussian values that were known.
    n_rows: float
    known: float


class _Density(NamedTuple):
    """log p(u) = `form` + `constant`. Its p(z) is also kept as a `table`, and as a `prior` form."""

    form: Quadratic
    constant: float
    table: Array
    prior: Array
    mean: Array


def maximised(
    problem: Problem, columns: Columns, floor: float, max_iter: int, rng: np.random.Generator
) -> tuple[Quadratic, Array]:
    """The log-weight of the groups in `columns`, and their means.

    No value is explained to within less than the share `floor` of its variance.
    """
    rows, weights, steps = problem.rows, problem.weights, _Steps(columns, floor)
    scale = 1 if weights is None else problem.n_observations / weights.sum()

    def read(chosen: Array) -> tuple[Array, Array]:
        u = columns.of(columns.layout.to_features(rows.take(chosen, rng), len(chosen)))
        u[:, steps.hidden] = steps.hidden == steps.hidden[:1]
        n_open = count_states(np.isnan(u[:, columns.starts[:-1]]), columns.widths)
        counts = np.ones(len(u)) if weights is None else scale * weights[chosen]
        return u[n_open <= MOST_JOINT_STATES], counts[n_open <= MOST_JOINT_STATES]

    def batches() -> Iterator[tuple[Array, Array]]:
        for run in slices(rows.n_rows, max(_BATCH_VALUES // columns.size, columns.size)):
            u, counts = read(np.r_[run])
            u[:, steps.hidden if mixture else []] = np.nan
            yield (u - centre) / spread, counts

    u, counts = read(np.sort(rng.choice(rows.n_rows, min(rows.n_rows, _SAMPLE_ROWS), False)))
    centre, spread = _standards(u, counts, columns.reals)
    u = (u - centre) / spread
    is_held = rng.permutation(len(u)) < _HELD_OUT * len(u) * bool(len(steps.hidden)) - 1
    single = steps.converge(u, counts * ~is_held, max_iter)
    mixture = steps.mix(single, u, counts, is_held, max_iter, rng) if is_held.any() else None
    density = mixture or single
    for _ in range(_LAST_PASSES if is_held.any() or rows.n_rows > _SAMPLE_ROWS else 0):
        density = steps.maximise(density, steps.expect(density, batches())[0])
    pairs = density.form.pairs / np.outer(spread, spread)
    form = Quadratic(density.form.linear / spread - pairs @ centre, pairs)
    return form, density.mean * spread + centre


class _Steps:
    """The rows here are standardised. While there is no mixture, all are in the first state."""

    def __init__(self, columns: Columns, floor: float) -> None:
        self._columns, layout = columns, columns.layout
        self.hidden = np.flatnonzero(layout.hidden.repeat(columns.widths))
        self._y, self._z = columns.reals, np.flatnonzero(~columns.is_real.repeat(columns.widths))
        self._units = [slice(*columns.starts[u : u + 2]) for u in np.flatnonzero(~columns.is_real)]
        is_listed = count_states(~layout.hidden, columns.widths) <= MOST_JOINT_STATES
        self._shape = tuple(columns.widths[~columns.is_real]) if is_listed else ()
        # What may be added to the variances.
        self._ridges = np.geomspace(floor, 10, 33)[:, None]

    def converge(self, u: Array, counts: Array, max_iter: int) -> _Density:
        size, score = self._columns.size, -np.inf
        form = Quadratic(np.zeros(size), np.zeros((size, size)))
        form.pairs[self._y, self._y] = -1
        density = _Density(form, -np.inf, np.ones(self._shape), 0 * form.pairs, form.linear)
        for count in range(max_iter if np.isnan(u).any() or len(self._units) > 2 else 1):
            moments, scores, _ = self.expect(density, [(u, counts)])
            before, score = score, float(counts @ scores) if count else -np.inf
            density = self.maximise(density, moments)
            if count > 2 and score < before + _TOLERANCE * (size - len(self.hidden)) ** 2:
                break
        return density

    def mix(
        self, single: _Density, u: Array, counts: Array, is_held: Array, max_iter: int,
        rng: np.random.Generator,
    ) -> _Density | None:  # fmt: skip
        """The mixture that explains held-out rows best, if it clearly beats the `single` state."""
        kept, held = counts * ~is_held, counts[is_held] / counts[is_held].sum()
        _, plain, filled = self.expect(single, [(u, kept)])
        u, density, best, gains, n_idle = u.copy(), single, None, None, 0
        u[:, self.hidden] = _clusters(filled, len(self.hidden), rng)
        moments = self.expect(single, [(u, kept)])[0]
        u[:, self.hidden] = np.nan
        for _ in range(max_iter):
            density = self.maximise(density, moments)
            moments, scores, _ = self.expect(density, [(u, kept)])
            latest = (scores - plain)[is_held]
            progress = np.inf if gains is None else held @ (latest - gains)
            if progress > 0:
                best, gains = density, latest
            n_idle = (n_idle + 1) * (progress < _TOLERANCE * u.shape[1] ** 2 / moments.n_rows)
            if n_idle == _PATIENCE:
                break
        assert gains is not None
        return best if held @ gains > gains.std() / math.sqrt(len(gains)) else None

    def expect(
        self, density: _Density, batches: Iterable[tuple[Array, Array]]
    ) -> tuple[_Moments, Array, Array]:
        """The moments of all the batches; the last one's log-likelihoods and filled rows."""
        columns, total = self._columns, 1e-300
        sums, products = np.zeros(columns.size), np.zeros((columns.size, columns.size))
        n_missing = 0.0
        for u, counts in batches:
            found, gaps = (
                fill(density.form, columns.widths, columns.is_real, u, counts),
                np.isnan(u),
            )
            whole = found.rows * np.sqrt(counts)[:, None]
            guesses = whole * gaps
            products += whole.T @ whole - guesses.T @ guesses + found.products
            sums += counts @ found.rows
            total, n_missing = total + counts.sum(), n_missing + (counts @ gaps)[self._y].sum()
        known = 1 - n_missing / total / max(len(self._y), 1)
        moments = _Moments(sums / total, products / total, total, known)
        return moments, found.log_z + density.constant, found.rows

    def maximise(self, density: _Density, moments: _Moments) -> _Density:
        table, prior = self._fit_table(density, moments)
        residual, variances = self._regress(moments)
        whitened = residual / np.sqrt(variances)
        precision, centre = whitened @ whitened.T, moments.mean @ whitened
        form = Quadratic(whitened @ centre, prior - precision)
        constant = -0.5 * (centre @ centre + np.log(variances).sum())
        return _Density(form, constant, table, prior, moments.mean)

    def _regress(self, moments: _Moments) -> tuple[Array, Array]:
        """The matrix that takes centred rows to independent residuals, and their variances."""
        y, z, count = self._y, self._z, max(moments.n_rows, 1)
        covariance = moments.products - np.outer(moments.mean, moments.mean)
        spreads, directions = np.linalg.eigh(covariance[z[:, None], z])
        is_seen = spreads * count > 1e-3
        whitening = directions[:, is_seen] / np.sqrt(spreads[is_seen])
        pulls = whitening.T @ covariance[z[:, None], y]
        # B is shrunk as James and Stein would, along each direction in which z moves y.
        variances, axes = np.linalg.eigh(covariance[y[:, None], y] - pulls.T @ pulls)
        noise = axes / np.sqrt(variances.clip(self._ridges[0, 0]))
        signals, turns = np.linalg.eigh(count * (pulls @ noise) @ (pulls @ noise).T)
        kept = 1 - _SHRINKAGE * len(pulls) / signals.clip(1e-9)
        residual = np.eye(len(covariance))[:, y]
        residual[z] = -whitening @ (turns * kept.clip(0)) @ turns.T @ pulls
        variances, axes = np.linalg.eigh(residual.T @ covariance @ residual)
        # Σ's ridge is the one with the best leave-one-out likelihood, at the rows' mean leverage.
        n_spare = max(count - 1 - len(pulls), 1)
        widened = variances.clip(0) + self._ridges
        leverage = ((1 - self._ridges / widened).sum(axis=1) / n_spare).clip(max=1 - 1e-9)
        losses = np.log(widened).sum(axis=1) + n_spare * leverage / (1 - leverage)
        # The gaps' own variances already hold their share of the last ridge.
        added = max(self._ridges[losses.argmin(), 0] * moments.known, self._ridges[0, 0])
        return residual @ axes, variances.clip(0) + added

    def _fit_table(self, density: _Density, moments: _Moments) -> tuple[Array, Array]:
        """A pass of proportional fitting: make each unit's and each pair's marginal the data's."""
        table, prior, count = density.table.copy(), density.prior.copy(), moments.n_rows
        widths = self._columns.widths.repeat(self._columns.widths)
        even = (count * moments.mean + 1 / widths) / (count + 1)
        wanted = (count * moments.products + _PRIOR_ROWS * np.outer(even, even)) / (
            count + _PRIOR_ROWS
        )
        if table.ndim < 2:
            shares = (count * moments.mean + _PRIOR_ROWS * even)[self._z] / (count + _PRIOR_ROWS)
            prior[self._z, self._z] = 2 * np.log(shares)
            return np.ones(()), prior
        for (i, first), (j, second) in itertools.combinations(enumerate(self._units), 2):
            others = tuple(axis for axis in range(table.ndim) if axis not in (i, j))
            marginal = table.sum(axis=others, keepdims=True)
            factors = wanted[first, second] / marginal.reshape(table.shape[i], -1)
            table *= factors.reshape(marginal.shape)
            prior[first, second] += np.log(factors)
            prior[second, first] = prior[first, second].T
        return table, prior


def _standards(u: Array, counts: Array, reals: Array) -> tuple[Array, Array]:
    """Each column's centre and spread: 0 and 1 unless it has values."""
    centre, spread = np.zeros(u.shape[1]), np.ones(u.shape[1])
    shares = counts[:, None] * ~np.isnan(u[:, reals])
    shares /= np.maximum(shares.sum(axis=0), 1e-300)
    centre[reals] = np.nansum(shares * u[:, reals], axis=0)
    spread[reals] = np.sqrt(np.nansum(shares * (u - centre)[:, reals] ** 2, axis=0))
    is_constant = spread <= 1e-12 * np.abs(centre)
    return centre, np.where(is_constant, np.maximum(np.abs(centre), 1), spread)


def _clusters(x: Array, count: int, rng: np.random.Generator) -> Array:
    """The indicators of the states that a few steps of k-means give the rows."""
    lengths, seeds, distances = (x**2).sum(axis=1), [], np.full(len(x), 1e9)
    for _ in range(count):  # Of a few rows far from the seeds so far, take the most useful.
        tried = rng.choice(len(x), 4, p=distances / distances.sum())
        options = (lengths + lengths[tried, None] - 2 * x[tried] @ x.T).clip(1e-12, distances)
        seeds.append(tried[best := options.sum(axis=1).argmin()])
        distances = options[best]
    centres = x[seeds]
    for _ in range(5):
        nearest = (x @ centres.T - 0.5 * (centres**2).sum(axis=1)).argmax(axis=1)
        members = np.eye(count)[nearest]
        sizes = members.sum(axis=0)
        # A state for a few outliers would only memorise them.
        centres = (members.T @ x / sizes.clip(1)[:, None])[sizes >= min(_FEWEST_ROWS, sizes.max())]
    return np.asarray(members)
