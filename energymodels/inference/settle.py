"""`settle`: Hopfield's deterministic dynamics."""

from typing import Any, NamedTuple

import numpy as np

from energymodels.inference.descent import (
    cold_chains,
    cold_weights,
    finite_features,
    read_start,
    report,
    start_at,
)
from energymodels.model.model import Model
from energymodels.model.target import Target
from energymodels.numerics.arrays import Array
from energymodels.numerics.checks import as_count
from energymodels.numerics.streams import generator

__all__ = ["Settled", "settle"]

_UPDATES = ("sequential", "synchronous")
# A Gaussian unit is at rest once a sweep moves it by this share of the largest value seen.
_TOLERANCE = 1e-6
_DIVERGED = 1e15


class Settled(NamedTuple):
    """Where the dynamics led, with one `energy`, `n_sweeps` and `period` for each row.

    `n_sweeps` sweeps lead from the start to `state`. `period` is 1 if that is a fixed point, the
    length of the cycle if it is the first state of one, and 0 if neither was seen in time.
    """

    state: dict[str, Array]
    energy: Any
    n_sweeps: Any
    period: Any

    def _repr_html_(self) -> str:
        from energymodels.plot.notebook import as_html

        return as_html(self)


def settle(
    model: Model,
    init: Any,
    *,
    update: str = "sequential",
    given: Any = None,
    max_sweeps: int = 1000,
) -> Settled:
    """Run the model at zero temperature from `init`, until a state repeats.

    Each unit takes its state of lowest energy given the rest, such as sᵢ ← sign(bᵢ + Σⱼ Wᵢⱼ·sⱼ),
    and keeps its own in a tie. With `update="sequential"` units move in a fixed order and the
    energy never rises. With "synchronous" all move at once, which can end in a cycle.

    `init` and `given` may have leading axes. Units that `init` leaves out start in their best
    states given the others.

    >>> import energymodels as em
    >>> s = em.Spin("s", 2)
    >>> pair = em.Model(em.Product(s[0], s[1], weight=1.0))
    >>> settle(pair, {"s": [1, -1]}).state["s"].tolist()
    [-1, -1]
    >>> int(settle(pair, {"s": [1, -1]}, update="synchronous").period)
    2
    """
    if update not in _UPDATES:
        raise ValueError(f"update is {update!r}; expected {' or '.join(map(repr, _UPDATES))}")
    max_sweeps = as_count("max_sweeps", max_sweeps)
    target, start = read_start(Target.of(model, given), init)
    chains = cold_chains(model, cold_weights(model), target.known, generator(0))  # Draws nothing.
    start_at(chains, start, target.known)

    actions, orbits = chains.actions("mode"), _Orbits(chains.read(), finite_features(chains))
    for _ in range(max_sweeps):
        if update == "sequential":
            chains.sweep(actions, 1)
        else:
            chains.write(np.where(np.isnan(target.known), report(chains, "mode"), np.nan))
        if not orbits.extend(chains.read()):
            break

    features = np.where(np.isnan(target.known), orbits.last, target.known)
    state = model.layout.to_values(features.reshape(*target.shape, features.shape[1]))
    n_sweeps, period = (x.reshape(target.shape)[()] for x in (orbits.n_sweeps, orbits.period))
    return Settled(state, model.energy(state), n_sweeps, period)


class _Orbits:
    """The states that each row has been in, up to the first that it comes back to."""

    def __init__(self, states: Array, finite: Array | slice) -> None:
        self.last = np.array(states)
        self.n_sweeps, self.period = np.zeros((2, len(states)), int)
        self._seen = [{_digest(state): 0} for state in states]
        self._largest = np.zeros(len(states))
        # The columns of the Gaussian units' x; their x² follow from those.
        self._finite, self._real = finite, np.delete(np.arange(states.shape[1]), finite)[::2]

    def extend(self, states: Array) -> bool:
        """Add the states after one more sweep, and say whether any row is still open."""
        rows = np.flatnonzero(self.period == 0)
        old, new = self.last[rows], states[rows]
        size = np.abs([old[:, self._real], new[:, self._real]]).max(axis=(0, 2), initial=0)
        if not (size < _DIVERGED).all():
            raise ValueError(
                "the Gaussian units overshoot further on every sweep; use update='sequential'"
            )
        self._largest[rows] = np.maximum(self._largest[rows], size)
        moves = np.abs(new - old)
        at_rest = (moves[:, self._finite] == 0).all(axis=1)
        at_rest &= moves[:, self._real].max(axis=1, initial=0) <= _TOLERANCE * self._largest[rows]
        self.period[rows[at_rest]] = 1
        for row in rows[~at_rest]:
            sweep = self.n_sweeps[row] + 1
            self.n_sweeps[row] = self._seen[row].setdefault(_digest(states[row]), sweep)
            self.period[row], self.last[row] = sweep - self.n_sweeps[row], states[row]
        return not self.period.all()


def _digest(state: Array) -> int:
    return hash((state + 0.0).tobytes())  # Adding turns −0.0 into 0.0.
