"""`minimize`: the state of lowest energy."""

import functools
import math
import numbers
from concurrent.futures import Executor
from dataclasses import replace
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np

from energymodels.engine.placement import method_on_device, placed, placement
from energymodels.engine.plan import plan_for
from energymodels.inference.descent import read_start
from energymodels.inference.estimate import exact_solver
from energymodels.inference.search import Search
from energymodels.model.model import Model
from energymodels.model.target import ImpossibleError, Target
from energymodels.numerics.arrays import Array
from energymodels.numerics.checks import as_count, as_number
from energymodels.numerics.streams import Seed, generator
from energymodels.terms import Coupling
from energymodels.units import Spin

__all__ = ["Minimum", "minimize"]


class Minimum(NamedTuple):
    """A state by group and its energy. Only if it is `exact` is it known that none is lower."""

    state: dict[str, Array]
    energy: Any
    exact: bool

    def _repr_html_(self) -> str:
        from energymodels.plot.notebook import as_html

        return as_html(self)


@placed
def minimize(
    model: Model,
    *,
    given: Any = None,
    init: Any = None,
    method: str = "auto",
    seconds: float | None = None,
    stop_at: float | None = None,
    n_sweeps: int | None = None,
    n_chains: int | None = None,
    executor: Executor | None = None,
    device: str = "cpu",
    seed: Seed = None,
) -> Minimum:
    """The state x with the lowest E(x) that agrees with `given`, hidden units included.

    `given` may have leading axes, for one answer a row. `method` is "exact", "mcmc" for simulated
    annealing, or "auto": exact if that is cheap. Annealing returns a state that no change of one
    unit improves, and that is no higher than `init`.

    Anneals of `n_chains` for each row double in length until they agree or have had a few
    seconds' work, so one seed gives one result. With `seconds` they go on for that long instead,
    and with `n_sweeps` there is one of that length. Reaching the energy `stop_at` ends them early.

    >>> import energymodels as em
    >>> s = em.Spin("s", 4)
    >>> chain = em.Model(em.Product(s[:-1], s[1:], weight=[1.0, -2.0, 1.0]))
    >>> state, energy, exact = minimize(chain, given={"s": [1, None, None, None]})
    >>> state["s"].tolist(), float(energy)
    ([1, 1, -1, -1], -4.0)
    """
    began = perf_counter()
    target, start, rng = Target.of(model, given), None, generator(seed)
    if init is not None:
        target, start = read_start(target, init)
    limit = math.inf if seconds is None else as_number("seconds", seconds, positive=True)
    if not (stop_at is None or (isinstance(stop_at, numbers.Real) and math.isfinite(stop_at))):
        raise ValueError(f"stop_at is {stop_at!r}; expected an energy, as a finite number")
    search = Search(
        n_sweeps=None if n_sweeps is None else as_count("n_sweeps", n_sweeps),
        n_chains=None if n_chains is None else as_count("n_chains", n_chains),
        stop_at=-math.inf if stop_at is None else stop_at,
    )

    solver = exact_solver(target, method_on_device(method))
    if solver and (method == "exact" or solver.seconds <= limit):
        features, exact = solver.most_probable(), True
    elif target.free.any():
        if seconds:
            # However long it takes to get ready, half of the time is left to search in.
            _compile(model)
            search = replace(search, deadline=max(began + limit, perf_counter() + limit / 2))
        features, exact = search.lowest(target, start, rng), False
    else:
        features, exact = target.known, True
    state = model.layout.to_values(features.reshape(*target.shape, features.shape[1]))
    energy = model.energy(state)
    if np.isinf(energy).any():
        row = int(np.argmax(energy))
        if exact:
            raise target.impossible(row)
        raise ImpossibleError(
            f"annealing found no state that the model allows{f' in row {row}' * bool(target.shape)}"
            ", so the constraints, with anything given, may be impossible; allow more seconds=, "
            "or pass an allowed state as init="
        )
    return Minimum(state, energy, exact)


def _compile(model: Model) -> None:
    """Compile now what the search will run, which would otherwise upset its timing."""
    if placement().device:  # Its kernels depend on the model's kinds of unit and terms.
        Search(n_sweeps=1, n_chains=2).lowest(Target.of(model), None, generator(0))
        return
    _rehearse(plan_for(model).flips)
    for group in model.groups.values():
        for role in ("gibbs", "metropolis", "mode"):
            _ = group.kernels[role].address


@functools.cache
def _rehearse(dense: bool) -> None:
    s = Spin("s", 100 if dense else 1, bias=1.0)
    Search(n_sweeps=1).lowest(Target.of(Model(Coupling(s, s))), None, generator(0))
