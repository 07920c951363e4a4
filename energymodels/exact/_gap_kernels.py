"""Exact sums over each row's own gaps, for the log-weight l·u + ½ uᵀWu.

The columns u hold Gaussian values y and the indicators z of finite units. Given z, the free y are
N(μ + R·z, Σ). Integrating them out leaves a pairwise log-weight on z, whose states are listed.
"""

import math
from typing import NamedTuple

from energymodels.numerics.arrays import Array
from energymodels.numerics.jit import kernel, subroutine

__all__ = ["Scratch", "solve_rows"]


class Scratch(NamedTuple):
    """Room for one row. Its g free values come first among its n free columns."""

    columns: Array
    # Where each free finite unit's columns begin, and the column of its present state.
    bounds: Array
    state: Array
    # (n, n + 1): Σ, R and μ in the first g rows; the log-weight on z in the others.
    matrix: Array
    # The same shape: mean products, with the means in the last column.
    moments: Array
    chances: Array
    partial: Array


@kernel
def solve_rows(
    pairs: Array, starts: Array, is_real: Array, free: Array, fields: Array, shares: Array,
    noise: Array, log_z: Array, filled: Array, squares: Array, products: Array, scratch: Scratch,
) -> None:  # fmt: skip
    """Add the gaps' log Z, and fill them with their means or, given `noise`, with a draw.

    A row of `noise` has a uniform number, and then normal ones. Without it, `squares` gets E[y²],
    and `products` gains Σ shares·E[uuᵀ] over pairs of free columns, in one triangle or the other.
    """
    columns, matrix, moments = scratch.columns, scratch.matrix, scratch.moments
    for row in range(len(free)):
        g, n_units, n = _gather(pairs, starts, is_real, free[row], fields[row], scratch)
        log_z[row] += _integrate(pairs, fields[row], g, n_units, n, scratch)
        log_sum, n_states = _list_states(n_units, n, scratch)
        log_z[row] += log_sum
        if len(noise):
            _choose(scratch.chances, n_states, noise[row, 0])
        _finite_moments(n_states, n_units, n, scratch)
        for i in range(g):
            mean = matrix[i, n]
            for j in range(g, n):
                mean += matrix[i, j] * moments[j, n]
            moments[i, n] = mean
        if len(noise):
            _add_noise(g, n, noise[row, 1:], scratch)
        else:
            _add_products(products, squares[row], shares[row], g, n_units, n, scratch)
        for i in range(n):
            filled[row, columns[i]] = moments[i, n]


@subroutine
def _gather(
    pairs: Array, starts: Array, is_real: Array, free: Array, field: Array, scratch: Scratch
) -> tuple[int, int, int]:
    """List the free columns, and set the matrix's first rows to the precision and the pulls."""
    columns, n, n_units = scratch.columns, 0, 0
    for unit in range(len(free)):
        if free[unit] and is_real[unit]:
            columns[n] = starts[unit]
            n += 1
    g = n
    for unit in range(len(free)):
        if free[unit] and not is_real[unit]:
            scratch.bounds[n_units] = scratch.state[n_units] = n
            n_units += 1
            for column in range(starts[unit], starts[unit + 1]):
                columns[n] = column
                n += 1
    scratch.bounds[n_units] = n
    for i in range(g):
        mine, weights = scratch.matrix[i], pairs[columns[i]]
        for j in range(n):
            mine[j] = -weights[columns[j]] if j < g else weights[columns[j]]
        mine[n] = field[columns[i]]
    return g, n_units, n


@subroutine
def _integrate(pairs: Array, field: Array, g: int, n_units: int, n: int, scratch: Scratch) -> float:
    """Sum out y by Gauss-Jordan elimination, and return the constant that it leaves."""
    columns, matrix, total = scratch.columns, scratch.matrix, 0.0
    for pivot in range(g):
        lead = matrix[pivot]
        variance, lead[pivot] = 1 / lead[pivot], 1.0
        total += 0.5 * math.log(2 * math.pi * variance)
        for j in range(n + 1):
            lead[j] *= variance
        for i in range(g):
            if i != pivot:
                mine = matrix[i]
                factor, mine[pivot] = mine[pivot], 0.0
                for j in range(n + 1):
                    mine[j] -= factor * lead[j]
    for k in range(g):
        total += 0.5 * field[columns[k]] * matrix[k, n]
    for unit in range(n_units):
        for i in range(scratch.bounds[unit], scratch.bounds[unit + 1]):
            mine, weights = matrix[i], pairs[columns[i]]
            own = field[columns[i]] + 0.5 * weights[columns[i]]
            for j in range(g, scratch.bounds[unit]):
                mine[j] = weights[columns[j]]
            for k in range(g):
                weight = weights[columns[k]]
                own += weight * (matrix[k, n] + 0.5 * matrix[k, i])
                for j in range(g, scratch.bounds[unit]):
                    mine[j] += weight * matrix[k, j]
            mine[n] = own
    return total


@subroutine
def _list_states(n_units: int, n: int, scratch: Scratch) -> tuple[float, int]:
    """Set each joint state's chance. Returns the log of their weights' sum, and their number."""
    state, partial, chances = scratch.state, scratch.partial, scratch.chances
    count, changed, top, partial[0] = 0, 0, -math.inf, 0.0
    while changed >= 0:
        for unit in range(changed, n_units):
            total = partial[unit] + scratch.matrix[state[unit], n]
            for other in range(unit):
                total += scratch.matrix[state[unit], state[other]]
            partial[unit + 1] = total
        chances[count], top = partial[n_units], max(top, partial[n_units])
        count += 1
        changed = n_units - 1
        while changed >= 0 and _carries(changed, scratch):
            changed -= 1
    total = 0.0
    for index in range(count):
        # The floor keeps out subnormal numbers, which are slow.
        chances[index] = math.exp(max(chances[index] - top, -200.0))
        total += chances[index]
    for index in range(count):
        chances[index] /= total
    return top + math.log(total), count


@subroutine
def _carries(unit: int, scratch: Scratch) -> bool:
    """Move a unit to its next state, and say whether that is its first again."""
    scratch.state[unit] += 1
    if scratch.state[unit] < scratch.bounds[unit + 1]:
        return False
    scratch.state[unit] = scratch.bounds[unit]
    return True


@subroutine
def _choose(chances: Array, count: int, uniform: float) -> None:
    """Give one state all the chance."""
    chosen = 0
    while chosen < count - 1 and uniform >= chances[chosen]:
        uniform -= chances[chosen]
        chosen += 1
    for index in range(count):
        chances[index] = index == chosen


@subroutine
def _finite_moments(n_states: int, n_units: int, n: int, scratch: Scratch) -> None:
    """A unit's state is credited once for the whole run of joint states that it lasts."""
    state, masses, moments, bounds = scratch.state, scratch.partial, scratch.moments, scratch.bounds
    for unit in range(n_units):
        masses[unit] = 0.0
        for i in range(bounds[unit], bounds[unit + 1]):
            moments[i, n] = 0.0
            for j in range(bounds[0], bounds[unit]):
                moments[i, j] = 0.0
    for index in range(n_states):
        mass = scratch.chances[index]
        for unit in range(n_units - 1, -1, -1):
            mass, masses[unit] = mass + masses[unit], 0.0
            moments[state[unit], n] += mass
            for other in range(unit):
                moments[state[unit], state[other]] += mass
            if not _carries(unit, scratch):
                if unit:
                    masses[unit - 1] += mass
                break


@subroutine
def _add_noise(g: int, n: int, normals: Array, scratch: Scratch) -> None:
    """Draw each value in turn, and condition the later ones on it."""
    matrix = scratch.matrix
    for pivot in range(g):
        spread = math.sqrt(max(matrix[pivot, pivot], 1e-300))
        for i in range(pivot, g):
            scratch.moments[i, n] += matrix[i, pivot] / spread * normals[pivot]
            for j in range(pivot + 1, i + 1):
                matrix[i, j] -= matrix[i, pivot] * matrix[j, pivot] / spread**2


@subroutine
def _add_products(
    products: Array, squares: Array, share: float, g: int, n_units: int, n: int, scratch: Scratch
) -> None:
    columns, matrix, moments = scratch.columns, scratch.matrix, scratch.moments
    for k in range(g):
        for i in range(g, n):
            moments[k, i] = (matrix[k, n] + matrix[k, i]) * moments[i, n]
    for unit in range(n_units):
        for i in range(scratch.bounds[unit], scratch.bounds[unit + 1]):
            products[columns[i], columns[i]] += share * moments[i, n]
            for j in range(g, scratch.bounds[unit]):
                products[columns[i], columns[j]] += share * moments[i, j]
                for k in range(g):
                    moments[k, i] += matrix[k, j] * moments[i, j]
                    moments[k, j] += matrix[k, i] * moments[i, j]
    for k in range(g):
        sums = products[columns[k]]
        for i in range(g, n):
            sums[columns[i]] += share * moments[k, i]
        for other in range(k + 1):
            total = matrix[k, other] + moments[k, n] * matrix[other, n]
            for i in range(g, n):
                total += moments[k, i] * matrix[other, i]
            sums[columns[other]] += share * total
        squares[columns[k]] = total
