"""Checks that every kind of term and unit must pass, whoever wrote it."""

import functools
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import cloudpickle
import numpy as np
from scipy import special

from energymodels.engine.chains import Chains
from energymodels.engine.plan import plan_for
from energymodels.exact import Solver
from energymodels.exact.density import Density
from energymodels.inference.descent import report
from energymodels.io import load, save
from energymodels.model.model import Model
from energymodels.model.target import Target
from energymodels.numerics.arrays import Array
from energymodels.numerics.streams import Seed, generator
from energymodels.sampling import Exact, Gibbs, Metropolis, sample
from energymodels.terms import Coupling, Table, Term
from energymodels.testing.binned import truth_of
from energymodels.testing.trial import Trial
from energymodels.testing.truth import as_state
from energymodels.testing.verification import verify_draws
from energymodels.units import Group, Spin

__all__ = ["check_term", "check_unit"]

_N_STATES, _N_CHAINS = 64, 20_000
# The chance that each statistical check fails a correct kind.
_LEVEL = 1e-5
# Parameters are moved by about this share, which also takes them off any kink.
_NUDGE = 0.02


def check_term(term: Term | Model, *, given: Any = None, seed: Seed = 0) -> None:
    """Assert that a term behaves alike in every part of the library.

    `term` is an example on a handful of units, with parameters that matter, or a model that has
    it. `given` is one row of values, for inputs. An `AssertionError` lists each failed check:

    - energy: `energy` equals the form that samplers and exact inference work with, at the
      example's parameters and at nearby ones.
    - cliques: the energies of two halves of the cliques add up to the whole.
    - conditionals: a sweep's local fields agree with differences of the total energy.
    - gradients: each learnable parameter's gradient equals a finite difference.
    - samplers: Gibbs and Metropolis keep the exact distribution, and exact draws have it.
    - files: the model comes back the same from `save` and `load`, and from `cloudpickle`.

    >>> import energymodels as em
    >>> s = em.Spin("s", 3, bias=0.2)
    >>> check_term(em.Product(s[:-1], s[1:], weight=0.5))
    """
    __tracebackhide__ = True
    if not isinstance(term, Term | Model):
        raise TypeError(
            f"term is {term!r}; expected an example of it on a few units, such as "
            "my_term(s[:-1], s[1:], weight=0.5)"
        )
    model = term.joint() if isinstance(term, Model) else Model(term)
    _run(repr(term), _Example(model, given, generator(seed)).checks())


def check_unit(group: Group, *, seed: Seed = 0) -> None:
    """Assert that a kind of unit behaves alike in every part of the library.

    `group` is an example, of which only the kind and options matter. Those options must be
    enough to rebuild it, and its log-normaliser, mean, mode and draws must follow from its
    `energy`. Then one such unit, coupled to a spin, takes the checks of `check_term`.

    >>> import energymodels as em
    >>> check_unit(em.Count("c", most=3))
    """
    __tracebackhide__ = True
    if not isinstance(group, Group) or "bias" not in group.params:
        raise TypeError(f"group is {group!r}; expected a group such as em.Count('c', most=3)")
    rng, finite = generator(seed), group.levels is not None
    span = np.ptp(group.support if group.levels is None else group.levels)
    size = 1.0 if group.state_shape or span == np.inf else 1 / span
    bias, weight = size * rng.uniform(0.5, 1.5, (2, *group.state_shape))
    unit = type(group)("unit", (), False, bias, **group.options())
    terms: list[Term] = [Coupling(unit, spin := Spin("spin"), weight)]
    if finite:
        terms.append(Table(unit, spin, spin, energy=rng.normal(size=(unit.n_states, 2, 2))))
    example = _Example(Model(*terms), None, rng)
    own: dict[str, Callable[[], Iterator[str]]] = {
        "options": functools.partial(_check_options, group, unit),
        "mathematics": functools.partial(_check_mathematics, unit, rng),
    }
    _run(repr(group), own | example.checks())


def _run(subject: str, checks: dict[str, Callable[[], Iterator[str]]]) -> None:
    __tracebackhide__ = True
    failures = []
    for name, check in checks.items():
        try:
            failure = next(check(), None)
        except Exception as error:  # The other checks may show its cause.
            failure = f"{type(error).__name__}: {error}"
        failures += [f"- {name}: {failure}"] * (failure is not None)
    if failures:
        raise AssertionError("\n".join([f"{subject} does not conform:", *failures]))


def _mismatch(what: str, found: Any, expected: Any, tolerance: float = 1e-7) -> Iterator[str]:
    found, expected = np.broadcast_arrays(found, expected)
    size = np.abs(expected).max(initial=1e-3, where=np.isfinite(expected))
    if (wrong := ~np.isclose(found, expected, 0, tolerance * size)).any():
        yield f"{what} is {found[wrong][0]:.7g}; expected {expected[wrong][0]:.7g}"


class _Example:
    """A small model, with states from its distribution. Each check yields what is wrong."""

    def __init__(self, model: Model, given: Any, rng: np.random.Generator) -> None:
        self._model, self._given, self._rng = model, given, rng
        self._target = Target.of(model, given)
        if len(self._target.known) > 1:
            raise ValueError(f"given has {len(self._target.known)} rows; expected one")
        self._truth = truth = truth_of(self._target)
        self._allowed = truth.draw(_N_STATES, rng, dispersed=True)
        # Each unit's values from other states make new ones, which may be forbidden.
        self._states = np.vstack([self._allowed, rng.permuted(self._allowed, axis=0)])

    def checks(self) -> dict[str, Callable[[], Iterator[str]]]:
        names = ("energy", "cliques", "conditionals", "gradients", "samplers", "files")
        return {name: getattr(self, f"_check_{name}") for name in names}

    def _energies(self, model: Model, states: Array) -> Array:
        return np.asarray(model.energy(as_state(self._model, states)))

    def _features(self, states: Array) -> Array:
        layout = self._model.layout
        return layout.to_features({n: states[:, u] for n, u in layout.units.items()}, len(states))

    def _nudged(self) -> Model:
        theta = self._model.parameter_vector()
        return self._model.with_parameter_vector(
            theta * (1 + _NUDGE * self._rng.uniform(-1, 1, len(theta)))
        )

    def _check_energy(self) -> Iterator[str]:
        for model, when in [(self._model, ""), (self._nudged(), ", at other parameters,")]:
            lowered = Density(model.polynomial, model.coefficients).at(self._features(self._states))
            expected = self._energies(model, self._states)
            what = f"the energy that the expansion gives a state{when}"
            yield from _mismatch(what, -lowered.strict_constant(), expected)

    def _check_cliques(self) -> Iterator[str]:
        for term in self._model.terms:
            half = np.arange(np.prod(term.shape, dtype=int)).reshape(term.shape) % 2 == 0
            names, units = self._model.parameter_names(term), self._model.layout.units
            params = {role: self._model.parameters[name] for role, name in names.items()}
            values = [self._allowed[:, units[group.name]] for group in term.groups]
            parts = [part for part in map(term.keeping, (half, ~half)) if part.n_cliques]
            found = sum(part.energy(values, params) for part in parts)
            yield from _mismatch("the sum of two halves", found, term.energy(values, params))

    def _check_conditionals(self) -> Iterator[str]:
        model, truth, plan = self._model, self._truth, plan_for(self._model)
        chains = Chains(plan, plan.weights(model), _N_STATES, self._rng)
        chains.write(self._features(self._allowed))
        means = report(chains, "mean")
        for unit in truth.finite:
            levels, first = truth.levels(unit), model.layout.first_feature[unit]
            trials = np.repeat(self._allowed, len(levels), axis=0)
            trials[:, unit] = np.tile(levels, _N_STATES)
            chances = special.softmax(-self._energies(model, trials).reshape(_N_STATES, -1), axis=1)
            expected = chances @ truth.groups[unit].statistics(levels)
            what = f"the mean of {truth.name_unit(unit)} given the rest"
            yield from _mismatch(what, means[:, first : first + expected.shape[1]], expected, 1e-3)

    def _check_gradients(self) -> Iterator[str]:
        model = self._nudged()
        polynomial, theta = model.polynomial, model.parameter_vector()
        states = self._allowed[np.isfinite(self._energies(model, self._allowed))][:8]
        moments = Solver(Target(model, 1.0, self._features(states))).moments()
        gradients = np.array([polynomial.chain_rule(theta, row) for row in moments])
        for name in [name for name in model.parameters if name not in model.fixed]:
            span, step = polynomial.entries[name], np.zeros(len(theta))
            sizes = np.abs(np.nan_to_num(theta[span], posinf=0)) + 0.1
            step[span] = 1e-6 * sizes * self._rng.uniform(0.5, 1.5, len(sizes))
            up, down = (model.with_parameter_vector(theta + sign * step) for sign in (1, -1))
            expected = (self._energies(down, states) - self._energies(up, states)) / 2e-6
            what = f"the slope of −E along {name}"
            yield from _mismatch(what, gradients @ step / 1e-6, expected, 1e-3)

    def _check_samplers(self) -> Iterator[str]:
        model, given = self._model, self._given
        for sampler in (Gibbs(), Metropolis()):
            trial = Trial(sampler, self._target, _LEVEL, _N_CHAINS, 0, self._rng, [self._truth])
            (check,) = trial.invariance()
            if check.verdict == "failed":
                yield f"with {sampler!r}, {check.reason}"
        if Solver(self._target).is_cheap:
            draws = sample(
                model, 1, n_chains=_N_CHAINS, sampler=Exact(), given=given, seed=self._rng
            )
            if verify_draws(draws, model, given=given, level=_LEVEL).verdict == "failed":
                yield "exact draws do not follow the distribution that the energy gives"

    def _check_files(self) -> Iterator[str]:
        model = self._nudged()
        with tempfile.TemporaryDirectory() as folder:
            save(model, Path(folder, "model.em"))
            copies = {"loaded": load(Path(folder, "model.em"))}
        copies["unpickled"] = cloudpickle.loads(cloudpickle.dumps(model))
        for how, copy in copies.items():
            described = (
                f"{m!r} with {[*m.parameters]}, {sorted(m.fixed)} fixed" for m in (copy, model)
            )
            if (found := next(described)) != (expected := next(described)):
                yield f"the {how} model is {found}; expected {expected}"
            energies = (self._energies(m, self._states) for m in (copy, model))
            yield from _mismatch(f"the {how} model's energy", next(energies), next(energies))


def _check_options(group: Group, copy: Group) -> Iterator[str]:
    """Files keep only `options`, so those must settle everything about a group."""
    found, expected = (
        (g.support, np.asarray(g.levels).tolist(), g.base_field().tolist()) for g in (copy, group)
    )
    if found != expected:
        yield (
            f"a group made from options(), {group.options()}, has other values or another base "
            "measure; declare each argument as an annotated attribute of the class"
        )


def _check_mathematics(unit: Group, rng: np.random.Generator) -> Iterator[str]:
    """A lone unit's own functions of its field, against sums or integrals of its energy."""
    model = Model(unit)
    field, x, widths = model.coefficients[: unit.width], unit.levels, np.ones(1)
    if x is None:
        middle = np.clip(field[0], *unit.support)
        reach = 12 if unit.is_unbounded else np.inf
        low, high = np.clip([middle - reach, middle + reach], *unit.support)
        nodes, widths = special.roots_legendre(400)
        x, widths = low + (high - low) * (nodes + 1) / 2, widths * (high - low) / 2
    statistics, log_weights = unit.statistics(x), -model.energy({unit.name: unit.decode(x)})
    total = special.logsumexp(log_weights, b=widths)
    mean = (np.exp(log_weights - total) * widths) @ statistics
    yield from _mismatch("field · statistics(x)", statistics @ field, log_weights)
    yield from _mismatch("values(statistics(x))", unit.values(statistics), x)
    yield from _mismatch("log_normaliser", unit.log_normaliser(field), total)
    yield from _mismatch("mean", unit.mean(field), mean)
    yield from _mismatch("mean(field_for(mean))", unit.mean(unit.field_for(mean, 1e9)), mean, 1e-2)
    top = unit.statistics(unit.mode(field[None])) @ field
    yield from _mismatch("the mode's log-weight", top, np.maximum(top, log_weights.max()))
    draws = unit.decode(unit.draw(np.tile(field, (_N_CHAINS, 1, 1)), rng))
    if verify_draws({unit.name: draws}, model, level=_LEVEL).verdict == "failed":
        yield "draw does not follow the distribution that the energy gives"
