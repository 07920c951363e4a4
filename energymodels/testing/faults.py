"""Faults that need no statistics: impossible draws, and chains that are frozen or periodic."""

import numpy as np
from scipy import sparse, special

from energymodels.numerics.arrays import Array
from energymodels.testing.transitions import periods
from energymodels.testing.truth import Draws, Truth

__all__ = ["find_fault", "is_within_reach"]

# A move that is never made, where Gibbs updates would have made it this often, is missing from the
# sampler. One that is only 500 times slower than those is misjudged once in 20,000 runs.
_OVERDUE = 5_000
# How many states are tried to find that rate.
_PROBES = 4096
# Chains are periodic if this many steps, and this many for each state, all keep to one rhythm.
_PERIODIC_AFTER, _PERIODIC_AFTER_EACH = 10_000, 50


def find_fault(truth: Truth, values: Array, draws: Draws) -> str | None:
    """What is plainly wrong with values of shape (chain, draw, unit), if anything."""
    return (
        _moved_clamp(truth, values)
        or _forbidden_state(truth, values, draws)
        or _frozen_units(truth, values)
        or _period(truth, draws)
    )


def is_within_reach(truth: Truth, values: Array, states: Array) -> bool:
    """Whether Gibbs updates would often have led from these draws into a mask of states."""
    rate = 0.0
    for unit in truth.finite:
        old, new, chances = _gibbs_moves(truth, values, unit)
        enters = states[truth.locate(new).states] & ~states[truth.locate(old).states]
        rate += (chances * enters).sum(axis=1).mean()
    return bool(rate * values[..., 0].size >= _OVERDUE)


def _moved_clamp(truth: Truth, values: Array) -> str | None:
    for unit in np.flatnonzero(~np.isnan(truth.known)).tolist():
        x, clamp = values[..., unit], truth.known[unit]
        if (moved := ~np.isclose(x, clamp, 1e-6, 0)).any():  # Samplers may work in float32.
            return (
                f"{truth.name_unit(unit)} is clamped to {truth.name_value(unit, clamp)}, but is "
                f"{truth.name_value(unit, x[moved][0])} in a draw, and differs in {moved.sum():,}"
            )
    return None


def _forbidden_state(truth: Truth, values: Array, draws: Draws) -> str | None:
    if not (forbidden := draws.states < 0).any():
        return None
    state = truth.name_state(values[forbidden][0])
    return f"the model forbids {forbidden.sum():,} of the draws, such as {state}"


def _frozen_units(truth: Truth, values: Array) -> str | None:
    n_steps = len(values) * (values.shape[1] - 1)
    if n_steps < _OVERDUE:
        return None
    still = [
        u for u in truth.finite + truth.continuous if (values[..., u] == values[:, :1, u]).all()
    ]
    frozen = [u for u in still if n_steps * _change_rate(truth, values, u) >= _OVERDUE]
    if not frozen:
        return None
    return (
        f"{truth.model.layout.name_units(frozen)} never changed in {n_steps:,} steps, "
        "though nothing in the model holds " + ("it" if len(frozen) == 1 else "them")
    )


def _change_rate(truth: Truth, values: Array, unit: int) -> float:
    """How often a Gibbs update would change a unit in these states."""
    if unit in truth.continuous:
        return 1.0
    old, new, chances = _gibbs_moves(truth, values, unit)
    return float((chances * (new != old)[..., unit]).sum(axis=1).mean())


def _gibbs_moves(truth: Truth, values: Array, unit: int) -> tuple[Array, Array, Array]:
    """Some of the draws, each with the unit at each level, and those levels' probabilities."""
    rows, levels = values.reshape(-1, values.shape[-1]), truth.levels(unit)
    old = rows[np.linspace(0, len(rows) - 1, -(-_PROBES // len(levels))).astype(np.intp), None]
    new = np.repeat(old, len(levels), axis=1)
    new[..., unit] = levels
    energies = truth.energy(new.reshape(-1, rows.shape[1])).reshape(new.shape[:2]).copy()
    np.multiply(energies, truth.beta, out=energies, where=np.isfinite(energies))
    return old, new, special.softmax(-energies, axis=1)


def _period(truth: Truth, draws: Draws) -> str | None:
    tails, heads = draws.states[:, :-1].ravel(), draws.states[:, 1:].ravel()
    if len(tails) < _PERIODIC_AFTER or (tails == heads).mean() > 0.5:
        return None
    n = len(truth.values)
    classes, lengths = periods(sparse.csr_array((np.ones(len(tails)), (tails, heads)), (n, n)))
    is_periodic = lengths[classes] > 1
    least = max(_PERIODIC_AFTER, _PERIODIC_AFTER_EACH * is_periodic.sum(), len(tails) / 2)
    if is_periodic[tails].sum() < least:
        return None
    return (
        f"the chains are periodic: in {len(tails):,} steps, they returned to a state only after "
        f"multiples of {lengths.max()} steps"
    )
