"""A sampler from a plain function that takes one step."""

import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import numpy as np

from energymodels.model.model import Model
from energymodels.model.states import read_state
from energymodels.numerics.arrays import Array
from energymodels.numerics.checks import listing
from energymodels.sampling.job import Job
from energymodels.sampling.samples import Samples
from energymodels.sampling.start import start_chains

__all__ = ["InvalidStateError", "Step", "Stepper", "unit_values"]

Step: TypeAlias = Callable[..., Mapping[str, Any]]

_KEYWORDS = ("model", "beta", "free")


class InvalidStateError(ValueError):
    """A unit has a value that its kind, or its clamp, does not allow."""


class Stepper:
    """A sampler that calls `step(states, rng)` once for each sweep.

    `states` maps each group's name to values of shape (chain, *shape), and the step returns the
    next states in that form; it may change its argument. `rng` is a NumPy generator. A step that
    names any of these keyword arguments receives them too:

    - `model` and `beta`: the distribution is p(x) ∝ exp(−beta·model.energy(x));
    - `free`: for each group, a mask like its states that is False where a unit is clamped.

    >>> import energymodels as em
    >>> def flip(states, rng, *, model, beta):
    ...     new = {"s": -states["s"]}
    ...     gain = beta * (model.energy(states) - model.energy(new))
    ...     return {"s": np.where(rng.logistic(size=len(gain)) < gain, new["s"], states["s"])}
    >>> spin = em.Model(em.Spin("s", bias=0.5))
    >>> samples = em.sample(spin, 200, n_chains=500, sampler=Stepper(flip), seed=0)
    >>> round(float(samples.mean["s"]), 1)  # tanh 0.5
    0.5
    """

    def __init__(self, step: Step) -> None:
        if isinstance(step, type) or not callable(step):
            raise TypeError(f"step is {step!r}; expected a function step(states, rng)")
        self.step, signature = step, inspect.signature(step)
        bound = step.keywords if isinstance(step, functools.partial) else {}
        # The keywords to pass, with their defaults.
        self._keywords = {
            name: None if parameter.default is parameter.empty else parameter.default
            for name, parameter in signature.parameters.items()
            if name in _KEYWORDS and name not in bound
        }
        try:
            signature.bind("states", "rng", **dict.fromkeys(self._keywords))
        except TypeError:
            raise TypeError(
                f"the step {self!r} takes {signature}; expected (states, rng), "
                f"then any of {listing(_KEYWORDS)}"
            ) from None

    def __repr__(self) -> str:
        function = self.step.func if isinstance(self.step, functools.partial) else self.step
        return getattr(function, "__name__", type(function).__name__)

    def run(self, job: Job) -> Samples:
        target, layout = job.target, job.target.model.layout
        shape = (job.n_chains, layout.n_features)
        known = np.broadcast_to(target.known, shape)
        start = known if job.init is None else np.where(np.isnan(known), job.init, known)
        if np.isnan(start).any():
            begun = start_chains(target, job.n_chains, job.rng, job.init).read()
            start = np.where(np.isnan(start), begun, start)
        states: Mapping[str, Any] = layout.to_values(start.copy())
        first = unit_values("init", states, target.model)
        clamped = ~layout.unknown_units(known)
        free = {
            name: ~clamped[:, units].reshape(states[name].shape)
            for name, units in layout.units.items()
        }
        offered = {"model": target.model, "beta": target.beta, "free": free}
        keywords = {name: offered[name] for name in self._keywords}
        for name, default in self._keywords.items():
            if default is not None and (name == "free" or default != keywords[name]):
                raise ValueError(
                    f"{self!r} has the default {name}={default!r}, which this run's {name} would "
                    "replace; remove the default, or keep that value with functools.partial"
                )

        draws = np.empty((job.n_chains, job.n_draws * job.keep_draws, layout.n_units))
        totals = np.zeros(shape)
        for draw in range(job.n_draws):
            for _ in range(job.thin + job.warmup * (draw == 0)):
                states = self._checked(self.step(states, job.rng, **keywords), free)
            x = unit_values(f"{self!r}(states, rng)", states, target.model)
            if clamped.any() and (moved := clamped & ~np.isclose(x, first, 1e-6, 0)).any():
                raise InvalidStateError(
                    f"{self!r} changed {layout.name_units(np.flatnonzero(moved.any(axis=0)))}, "
                    "which given clamps; take the argument `free`, and update only where it is True"
                )
            if job.keep_draws:
                draws[:, draw] = x
            else:
                totals += layout.to_features({n: x[:, u] for n, u in layout.units.items()}, len(x))
        if job.keep_draws:
            return Samples(layout, repr(self), draws)
        return Samples(layout, repr(self), x[:, None]).with_means(totals / job.n_draws, job.n_draws)

    def _checked(self, states: Any, like: Mapping[str, Array]) -> dict[str, Any]:
        if not isinstance(states, Mapping) or states.keys() != like.keys():
            found = f"the groups {list(states)}" if isinstance(states, Mapping) else type(states)
            raise TypeError(
                f"{self!r} returned {found}; expected a mapping with the new states of "
                f"{listing(like)}"
            )
        for name, mask in like.items():
            if np.shape(states[name]) != mask.shape:
                raise ValueError(
                    f"{self!r} returned shape {np.shape(states[name])} for {name!r}; "
                    f"expected {mask.shape}, a row for each chain"
                )
        return dict(states)


def unit_values(argument: str, states: Any, model: Model) -> Array:
    """Complete states as numbers, of shape (..., unit)."""
    try:
        values, leading = read_state(argument, states, model.groups, complete=True)
    except ValueError as error:
        raise InvalidStateError(str(error)) from None
    x = np.empty((int(np.prod(leading)), model.layout.n_units))
    for name, units in model.layout.units.items():
        x[:, units] = values[name]
    return x.reshape(*leading, x.shape[1])
