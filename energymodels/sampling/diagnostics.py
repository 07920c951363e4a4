"""Whether chains agree, and how many independent draws they are worth."""

import math
from collections.abc import Iterable

import numpy as np

from energymodels.model.layout import Layout
from energymodels.numerics.arrays import Array

__all__ = ["effective_size", "r_hat", "r_hat_of_means", "ranges"]


def r_hat(series: Array) -> Array:
    """Split R̂ of (chain, draw, ...): 1 if the halves of all chains agree, inf if each is stuck."""
    deviations, between = _halves(series)
    length = deviations.shape[1]
    within = np.einsum("rd...,rd...->r...", deviations, deviations).mean(axis=0) / (length - 1)
    return _root_ratio(within * (1 - 1 / length) + between, within)


def r_hat_of_means(layout: Layout, means: Array) -> Array:
    """R̂ of each feature, from its means in runs of equal length, of shape (run, ..., feature)."""
    total = variances(layout, means.mean(axis=0))
    return _root_ratio(total, np.maximum(total - means.var(axis=0), 0))


def variances(layout: Layout, means: Array) -> Array:
    """Each feature's variance, which its mean implies. A real unit's x² gets 0."""
    return _joined(means, (group.variances(mean) for group, mean in layout.by_group(means)))


def ranges(layout: Layout, means: Array) -> Array:
    """How far each feature moves as a probability moves by 1; for reals, two deviations."""
    spread = _joined(means, (group.ranges(mean) for group, mean in layout.by_group(means)))
    return np.where(spread > 0, spread, np.inf)


def effective_size(series: Array) -> Array:
    """How many independent draws would estimate the mean of (chain, draw, ...) as well.

    Autocorrelations, pooled over split chains, are summed in pairs while those are positive and
    falling (Geyer's initial monotone sequence).
    """
    from scipy import fft

    deviations, between = _halves(series)
    n_runs, length = deviations.shape[:2]
    size = fft.next_fast_len(2 * length - 1, real=True)
    spectrum = fft.rfft(deviations, size, axis=1)
    power = np.einsum("rf...,rf...->f...", spectrum.real, spectrum.real)
    power += np.einsum("rf...,rf...->f...", spectrum.imag, spectrum.imag)
    covariances = fft.irfft(power, size, axis=0)[:length] / (n_runs * (length - 1))
    pooled = covariances[0] * (1 - 1 / length) + between
    correlations = 1 - (covariances[0] - covariances) / np.where(pooled > 0, pooled, 1)
    pairs = correlations[: length - 1 : 2] + correlations[1::2]
    time = 2 * np.maximum(np.minimum.accumulate(pairs), 0).sum(axis=0) - 1
    count = n_runs * length
    return np.asarray(count / np.where(pooled > 0, np.maximum(time, 1 / np.log10(count + 10)), 1))


def _joined(like: Array, parts: Iterable[Array]) -> Array:
    leading = like.shape[:-1]
    flat = (part.reshape(*leading, math.prod(part.shape[len(leading) :])) for part in parts)
    return np.concatenate([like[..., :0], *flat], axis=-1)


def _halves(series: Array) -> tuple[Array, Array]:
    """Each half chain less its mean, and the variance of those means, in units of their spread."""
    length = series.shape[1] // 2
    if length < 2:
        raise ValueError(f"chains have {series.shape[1]} draws; diagnostics need at least 4")
    halves = np.concatenate([series[:, :length], series[:, -length:]])
    means = halves.mean(axis=1, dtype=np.float64)
    # Once they are centred and scaled, float32 holds them well, and transforms them twice as fast.
    scales = halves.max(axis=(0, 1)).astype(np.float64) - halves.min(axis=(0, 1))
    scales = np.where(scales > 0, scales, 1)
    deviations = np.subtract(halves, means[:, None], out=np.empty(halves.shape, np.float32))
    deviations /= scales.astype(np.float32)
    return deviations, (means / scales).var(axis=0, ddof=1)


def _root_ratio(total: Array, within: Array) -> Array:
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(total > 0, np.sqrt(total / within), 1.0)
