"""The step of the parameters outside dense blocks: from coefficients to entries of θ, and back.

In NumPy, a small model's update would spend most of its time in these few short loops.
"""

import math
from typing import NamedTuple

from energymodels.engine._update_kernels import Moments, as_step, change_for
from energymodels.numerics.arrays import Array
from energymodels.numerics.jit import kernel
from energymodels.numerics.vectors import WIDTH, load, store

__all__ = ["Links", "absorb_shifts", "chain_gradient", "link", "scatter", "step_entries"]


class Links(NamedTuple):
    """Coefficient `targets[i]` receives factors[i] · θ[sources[i]]; a scale σ enters as −1/2σ²."""

    sources: Array
    targets: Array
    factors: Array
    is_scale: Array
    # The coefficients that functions add to.
    computed: Array
    # The coefficients that are centred, and the positions of their two ends.
    pairs: Array
    ends: Array
    # The first coefficients are the features', and these are their positions.
    positions: Array


@kernel
def chain_gradient(
    by_entry: Array, gradient: Array, theta: Array, links: Links, centring: Array
) -> None:
    """Complete the coefficients' `gradient` with the features', centre it, and carry it to θ."""
    means, pulls = centring[0], centring[1]
    for feature in range(len(links.positions)):
        gradient[feature] = centring[2, links.positions[feature]]
    for pair in range(len(links.pairs)):
        first, second = links.ends[0, pair], links.ends[1, pair]
        gradient[links.pairs[pair]] -= pulls[first] * means[second] + pulls[second] * means[first]
    for entry in range(len(theta)):
        by_entry[entry] = 0
    for i in range(len(links.sources)):
        by_entry[links.sources[i]] += links.factors[i] * gradient[links.targets[i]]
    for entry in range(len(theta)):
        if links.is_scale[entry]:
            by_entry[entry] /= theta[entry] ** 3  # The slope of −1/2σ².


@kernel
def step_entries(
    theta: Array, gradient: Array, is_scale: Array, room: Array, moments: Moments, numbers: Array
) -> bool:
    """Step θ, and say if the step was finite. The last row of `room` marks penalised entries."""
    change, values, penalised, step = room[0], room[1], room[2], as_step(numbers)
    for entry in range(len(theta)):
        slope = gradient[entry] * (theta[entry] if is_scale[entry] else 1.0)
        change[entry] = slope if moments.scale[entry] else 0.0  # A held entry ignores even NaN.
        values[entry] = theta[entry] if penalised[entry] else 0.0
    for at in range(0, len(theta), WIDTH):
        slopes, old, flags = load(change, at), load(values, at), load(penalised, at)
        store(change, at, change_for(slopes, old, flags, moments, at, step))
    total = 0.0
    for entry in range(len(theta)):
        amount = 0.0 + change[entry]
        total += amount
        if is_scale[entry]:
            theta[entry] *= math.exp(amount)
        elif step.l1 and penalised[entry] and change[entry] == -values[entry]:
            theta[entry] = 0  # float32 must not leave a crumb of a value that was sent to 0.
        else:
            theta[entry] += amount
    return math.isfinite(total)


@kernel
def link(coefficients: Array, theta: Array, links: Links, computed: Array) -> None:
    for index in range(len(coefficients)):
        coefficients[index] = 0
    for i in range(len(links.sources)):
        entry = links.sources[i]
        value = -0.5 / theta[entry] ** 2 if links.is_scale[entry] else theta[entry]
        coefficients[links.targets[i]] += links.factors[i] * value
    for i in range(len(computed)):
        coefficients[links.computed[i]] += computed[i]


@kernel
def scatter(target: Array, slots: Array, source: Array, origins: Array) -> None:
    for i in range(len(slots)):
        target[slots[i]] = source[origins[i]]


@kernel
def absorb_shifts(
    coefficients: Array, theta: Array, links: Links, computed: Array,
    pair_values: Array, biases: Array, shifts: Array, means: Array,
) -> bool:  # fmt: skip
    """Let the biases take up −ΔW·μ, refresh the coefficients, and say if the shifts were finite.

    `shifts` starts as the blocks' part and ends as 0. `biases` holds entries above their positions.
    """
    if len(links.pairs):
        link(coefficients, theta, links, computed)
    for pair in range(len(links.pairs)):
        first, second = links.ends[0, pair], links.ends[1, pair]
        change = coefficients[links.pairs[pair]] - pair_values[pair]
        pair_values[pair] = coefficients[links.pairs[pair]]
        shifts[first] += change * means[second]
        shifts[second] += change * means[first]
    for i in range(biases.shape[1]):
        theta[biases[0, i]] -= shifts[biases[1, i]]
    link(coefficients, theta, links, computed)
    total = 0.0
    for position in range(len(shifts)):
        total += shifts[position]
        shifts[position] = 0
    return math.isfinite(total)
