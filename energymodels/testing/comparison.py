"""Statistical tests of draws against the exact distribution.

Each quantity's error is divided by its standard error, which batch means widen for correlated
draws. Bonferroni's rule joins the tests, so the chance of a false alarm is at most the p-value.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import special

from energymodels.numerics.arrays import Array
from energymodels.testing.tallies import Tallies, Tally
from energymodels.testing.truth import Draws, Truth

__all__ = ["MANY_CHAINS", "Comparison", "Deviation", "Distance", "batch_numbers", "compare"]

# This many chains serve as batches. Fewer are cut up, as finely as their correlation allows.
MANY_CHAINS = 32
_MOST_BATCHES = 1024
_BATCH_COUNTS = (128, 64, 32, 16, 8)
# A batch must be this many autocorrelation times long.
_BATCH_LENGTH = 8
# The rarest outcomes are tested as a whole, at each of these expected counts.
_TAIL_COUNTS = np.array([10, 1, 0.1, 1e-3, 1e-6])
_INTERVAL_Z, _POWER_Z = 1.96, 1.645


class Deviation(NamedTuple):
    """A frequency or a moment, sampled and exact."""

    name: str
    exact: float
    sampled: float
    stderr: float

    @property
    def error(self) -> float:
        return self.sampled - self.exact

    @property
    def z(self) -> float:
        return self.error / self.stderr


class Distance(NamedTuple):
    """Total variation between the sampled and exact frequencies, which noise inflates.

    `low` and `high` are a 95% interval for its value with endless draws.
    """

    value: float
    low: float
    high: float


@dataclass(frozen=True)
class Comparison:
    """How some draws differ from the exact distribution. Deviations are listed worst first.

    `detectable` is the least error in a cell's probability, and `detectable_beta` the least
    relative error in β, that these tests would find 95 times in 100.
    """

    n_draws: int
    # Of the slowest quantity, in draws.
    autocorrelation_time: float
    # Whether the batches were too short for that time to be trusted.
    is_slow: bool
    p_value: float
    distance: Distance
    detectable: float
    detectable_beta: float
    frequencies: list[Deviation]
    moments: list[Deviation]

    @property
    def effective_draws(self) -> float:
        return self.n_draws / self.autocorrelation_time


class _Errors(NamedTuple):
    error: Array
    stderr: Array
    time: Array
    degrees: Array
    # Quantities that are constant under the exact distribution are left to the test of the tails.
    varies: Array

    @property
    def p_values(self) -> Array:
        t = np.abs(self.error[self.varies]) / self.stderr[self.varies]
        return np.asarray(2 * special.stdtr(self.degrees[self.varies], -t))


def batch_numbers(n_chains: int, n_draws: int, n_batches: int = _BATCH_COUNTS[0]) -> Array:
    """The batch of each draw, chain by chain. Many chains are never cut."""
    if n_chains >= MANY_CHAINS:
        return np.repeat(np.arange(n_chains) * min(n_chains, _MOST_BATCHES) // n_chains, n_draws)
    total = n_chains * n_draws
    return np.arange(total) * min(n_batches, total) // total


def compare(truth: Truth, draws: Draws, level: float, *, cautious: bool = False) -> Comparison:
    """Test allowed draws from independent chains. `level` only sets the detectable errors.

    A `cautious` test takes variance that the draws do not show to lie in modes that chains never
    enter or leave. It holds however slowly they mix, provided that they start at exact draws.
    """
    n_chains, n_draws = draws.states.shape
    total = n_chains * n_draws
    for n_batches in _BATCH_COUNTS:
        batches = batch_numbers(n_chains, n_draws, n_batches) * (n_draws > 1)
        tallies = Tallies(truth, draws, batches)
        parts = [tallies.moments, *tallies.partitions]
        found = _errors(parts, tallies.sizes, n_draws, cautious)
        time = max(float(part.time.max(initial=1, where=part.varies)) for part in found)
        length = n_draws if n_chains >= MANY_CHAINS else total / n_batches
        is_slow = n_draws > 1 and time * _BATCH_LENGTH > length
        if not is_slow or n_chains >= MANY_CHAINS:
            break

    moments, *cells = found
    n_energies = int(moments.varies[0])
    families = [
        moments.p_values[:n_energies],
        moments.p_values[n_energies:],
        np.concatenate([part.p_values for part in cells]),
        _tail_p_values(truth, draws, tallies.radii),
        _chi_square_p_values(tallies.partitions, total) if n_draws == 1 else np.zeros(0),
    ]
    families = [family for family in families if len(family)]
    p_value = min(1.0, len(families) * min(len(family) * family.min() for family in families))

    def reach(n_tests: int, degrees: float) -> float:
        """How many standard errors an error must be, to be found 95 times in 100."""
        return float(_POWER_Z - special.stdtrit(degrees, level / (2 * len(families) * n_tests)))

    n_cells = sum(len(part.error) for part in cells)
    distances, noises = zip(*map(_distance, parts[1:], cells, [total] * len(cells)), strict=True)
    degrees = np.inf if n_draws == 1 else len(tallies.sizes) - 1
    # The mean of β·E falls by its variance for each unit of log β.
    beta_noise = moments.stderr[0] / parts[0].variance[0] if n_energies else np.inf
    return Comparison(
        n_draws=total,
        autocorrelation_time=time,
        is_slow=is_slow,
        p_value=float(p_value),
        distance=Distance(*np.max(distances, axis=0).tolist()),
        detectable=min(1.0, reach(n_cells, degrees) * max(noises)),
        detectable_beta=reach(1, degrees) * float(beta_noise),
        frequencies=_deviations(parts[1:], cells),
        moments=_deviations(parts[:1], [moments]),
    )


def _errors(parts: list[Tally], sizes: Array, n_draws: int, cautious: bool) -> list[_Errors]:
    sums = np.concatenate([part.sums for part in parts], axis=1)
    exact, variance, squares = (
        np.concatenate([getattr(part, field) for part in parts])
        for field in ("exact", "variance", "squares")
    )
    total, n_batches = sizes.sum(), len(sizes)
    error = sums.sum(axis=0) / total
    seen = np.maximum(squares / total - error**2, 0)
    varies = variance > 1e-14 * np.maximum(exact**2, 1)
    time, degrees = np.ones(len(error)), np.full(len(error), np.inf)
    if n_draws > 1:
        moved = varies & (seen > 1e-9 * squares / total)
        swings = (sums[:, moved] - sizes[:, None] * error[moved]) ** 2
        spread = swings.sum(axis=0)
        time[moved] = np.maximum(spread / (total * seen[moved]) * n_batches / (n_batches - 1), 1)
        # What never moved has no time of its own, and takes the longest.
        time[~moved] = time.max() if moved.any() or not varies.any() else n_draws
        # Satterthwaite's degrees of freedom: few, if a few batches hold most of the spread.
        shares = swings / np.where(spread > 0, spread, 1)
        excess = (shares**2).sum(axis=0) - 1 / n_batches
        degrees[:] = n_batches - 1
        degrees[moved] = 2 / np.maximum(excess, 2 / (n_batches - 1))
    # Of the seen and exact variances, the larger keeps both tails of a skewed count in check.
    unseen = np.maximum(variance - seen, 0) * (n_draws if cautious else time)
    stderr = np.sqrt((time * seen + unseen) / total)
    bounds = np.cumsum([len(part.exact) for part in parts])[:-1]
    columns = (np.split(column, bounds) for column in (error, stderr, time, degrees, varies))
    return [_Errors(*part) for part in zip(*columns, strict=True)]


def _tail_p_values(truth: Truth, draws: Draws, radii: Array) -> Array:
    """Chains that reach the rarest outcomes. Counting each once holds for any correlation."""
    n_chains, n_draws = draws.states.shape
    ordered = np.sort(truth.probabilities)
    # For each draw, the chance of one at least as rare.
    at_least_as_rare = np.searchsorted(ordered, truth.probabilities, side="right") - 1
    rarest = np.cumsum(ordered)[at_least_as_rare][draws.states].min(axis=1)
    chances = np.minimum(_TAIL_COUNTS / n_chains, 1)
    reached = [rarest <= chances[:, None] / n_draws]
    if truth.real:
        edges = special.chdtri(len(truth.real), chances / n_draws)
        reached.append(radii.reshape(n_chains, -1).max(axis=1) >= edges[:, None])
    return np.asarray(special.bdtrc(np.sum(reached, axis=-1) - 1, n_chains, chances)).ravel()


def _chi_square_p_values(partitions: list[Tally], total: int) -> Array:
    """Pearson's test, which finds small errors that are spread over many cells."""
    p_values = []
    for part in partitions:
        expected = part.exact * total
        used = expected >= 10
        if used.sum() > 2:
            statistic = np.sum(part.sums.sum(axis=0)[used] ** 2 / expected[used])
            p_values.append(special.chdtrc(used.sum() - used.all(), statistic))
    return np.array(p_values)


def _distance(part: Tally, errors: _Errors, total: int) -> tuple[Distance, float]:
    """The distance on one partition, and the largest standard error of any set of its cells."""
    outside = min(0.5, 1 - min(part.exact.max(), (part.exact + errors.error).max()))
    noise = float(np.sqrt(errors.time.max() * max(outside * (1 - outside), 1 / total) / total))
    value = float(np.abs(errors.error).sum() / 2)
    inflation = float(errors.stderr.sum() / np.sqrt(2 * np.pi))
    low, high = value - inflation - _INTERVAL_Z * noise, value + _INTERVAL_Z * noise
    return Distance(value, max(low, 0.0), min(high, 1.0)), noise


def _deviations(parts: list[Tally], found: list[_Errors]) -> list[Deviation]:
    deviations = [
        Deviation(name, float(exact), float(exact + error), float(stderr))
        for part, errors in zip(parts, found, strict=True)
        for name, exact, error, stderr, varies in zip(
            part.names, part.exact, errors.error, errors.stderr, errors.varies, strict=True
        )
        if varies
    ]
    return sorted(deviations, key=lambda deviation: -abs(deviation.z))
