"""The runs that put a sampler to the test: from exact draws, and from dispersed starts."""

from dataclasses import replace

import numpy as np

from energymodels.model.target import Target
from energymodels.numerics.arrays import Array, slices
from energymodels.sampling import Sampler, sample
from energymodels.sampling.custom import InvalidStateError, unit_values
from energymodels.testing.binned import truth_of
from energymodels.testing.comparison import MANY_CHAINS
from energymodels.testing.judgement import judge
from energymodels.testing.report import Check
from energymodels.testing.transitions import MatrixOf, Transitions, transitions_of
from energymodels.testing.truth import Truth, as_state

__all__ = ["Trial"]

_SHORT_STEPS = 10
_LEAST_CHAINS = 400
# More would only cost memory, and leave the processor's cache.
_CHAINS_AT_ONCE = 25_000
# The long runs have this fraction of the chains.
_LONG_SHARE = 1 / 200
# Long runs that settle nothing are repeated with more steps between their draws.
_THINNINGS = (1, 5, 25)
# Only runs from exact draws can raise a false alarm. This is each long one's part of the level.
_LEVEL_SHARE = 0.1


class Trial:
    """A sampler on a target. Each method returns checks by row of `given`.

    The rows' chains run together, interleaved, so that a clamp on the wrong chain shows.
    """

    def __init__(
        self,
        sampler: Sampler,
        target: Target,
        level: float,
        n_chains: int,
        n_steps: int,
        rng: np.random.Generator,
        truths: list[Truth] | None = None,
    ) -> None:
        self._sampler, self._model, self._beta = sampler, target.model, target.beta
        self.truths = truths or [truth_of(target, row) for row in range(len(target.known))]
        n_rows = len(self.truths)
        self._level, self._n_steps = level / n_rows, n_steps
        # For each row.
        self._n_chains = max(n_chains // n_rows, _LEAST_CHAINS)
        self._n_long_chains = max(round(self._n_chains * _LONG_SHARE), 2 * MANY_CHAINS)
        self._rng = rng
        n_draws = max(self._n_chains, self._n_long_chains * n_steps)
        # The most that one run keeps.
        self.n_values = n_draws * n_rows * target.model.layout.n_units

    def run(self, matrix_of: MatrixOf | None = None) -> list[list[Check]]:
        if not getattr(self._sampler, "markov", True):
            return [self._own_draws()]
        analyses = [transitions_of(self._sampler, truth, matrix_of) for truth in self.truths]
        exact = [_judge_transitions(analysis) for analysis in analyses if analysis]
        invariance = self.invariance()
        is_settled = _any_failed(invariance + exact)
        start = self._starts(self._n_long_chains, dispersed=True)
        for thin in _THINNINGS:
            mixing, start = self._long_run("mixing", start, thin)
            if is_settled or any(check.comparison is None for check in mixing):
                break
            if any(self._is_off(check) for check in mixing):
                # Slow mixing or a slow drift? Chains that start at exact draws can only drift.
                long, _ = self._long_run("invariance", self._starts(self._n_long_chains), thin)
                steps = f"{2 * self._n_steps * thin:,}"
                invariance = [
                    _reworded(new, steps) if new.verdict == "failed" else old
                    for old, new in zip(invariance, long, strict=True)
                ]
                is_settled = _any_failed(long)
            if is_settled or not any(map(self._is_unmixed, mixing)):
                break
        mixing = [
            self._judge_mixing(check, before.verdict == "failed", self._n_steps * thin)
            for check, before in zip(mixing, invariance, strict=True)
        ]
        return [invariance, mixing, *[exact] * (len(exact) == len(self.truths))]

    def invariance(self) -> list[Check]:
        """A few steps from exact draws leave independent draws, however slowly chains mix."""
        level = self._level * (1 - len(_THINNINGS) * _LEVEL_SHARE)
        start = self._starts(self._n_chains)
        checks, _ = self._judged("invariance", start, len(start), _SHORT_STEPS - 1, 1, 1, level)
        return [_reworded(check, _SHORT_STEPS) for check in checks]

    def _own_draws(self) -> list[Check]:
        """A sampler with more state than the units' values is judged on its longest run."""
        for thin in _THINNINGS:
            checks, _ = self._long_run("draws", None, thin)
            if any(check.comparison is None for check in checks):
                break
            if not any(map(self._is_unmixed, checks)):
                break
        return [
            self._judge_mixing(check, True, self._n_steps * thin)
            if check.verdict == "passed" and self._is_unmixed(check)
            else check
            for check in checks
        ]

    def _starts(self, n_chains: int, dispersed: bool = False) -> Array:
        rows = [truth.draw(n_chains, self._rng, dispersed=dispersed) for truth in self.truths]
        return np.stack(rows, axis=1).reshape(n_chains * len(rows), len(self.truths[0].known))

    def _long_run(self, name: str, start: Array | None, thin: int) -> tuple[list[Check], Array]:
        n_chains, n_steps = self._n_long_chains * len(self.truths), self._n_steps
        level = self._level * (_LEVEL_SHARE if name == "invariance" else 1)
        return self._judged(name, start, n_chains, n_steps * thin, n_steps, thin, level)

    def _judged(
        self, name: str, start: Array | None, n_chains: int,
        warmup: int, n_draws: int, thin: int, level: float,
    ) -> tuple[list[Check], Array]:  # fmt: skip
        """Run the sampler, and return the checks and the chains' last values."""
        known, n_rows = np.array([truth.known for truth in self.truths]), len(self.truths)

        def run(chains: slice) -> Array:
            count = chains.stop - chains.start
            given = known if n_rows == 1 else np.tile(known, (count // n_rows, 1))
            samples = sample(
                self._model,
                n_draws,
                n_chains=count,
                sampler=self._sampler,
                warmup=warmup,
                thin=thin,
                given=as_state(self._model, given),
                init=None if start is None else as_state(self._model, start[chains]),
                beta=self._beta,
                seed=self._rng,
            )
            return unit_values("samples", samples, self._model)

        try:
            parts = slices(n_chains, _CHAINS_AT_ONCE // n_rows * n_rows)
            values = np.concatenate([run(chains) for chains in parts])
        except InvalidStateError as error:
            return [Check(name, "failed", str(error))] * n_rows, known
        checks = [
            judge(name, truth, values[row::n_rows], level, from_exact=name == "invariance")
            for row, truth in enumerate(self.truths)
        ]
        return checks, values[:, -1]

    def _is_off(self, check: Check) -> bool:
        return check.comparison is not None and check.comparison.p_value < self._level

    def _is_unmixed(self, check: Check) -> bool:
        return check.verdict != "passed" or bool(check.comparison and check.comparison.is_slow)

    def _judge_mixing(self, check: Check, drifts: bool, n_steps: int) -> Check:
        """An invariant sampler that is off has only not arrived yet, which is no failure."""
        if check.comparison is None:
            return check
        subject, advice = "chains from dispersed starts", "; raise n_steps, or use a warmer model"
        if check.verdict == "failed" and drifts:
            return replace(check, reason=f"{subject} settle on another distribution")
        if not self._is_unmixed(check):
            time = check.comparison.autocorrelation_time * n_steps / self._n_steps
            reason = f"{subject} converge, with autocorrelation times up to {time:,.1f}"
            return replace(check, reason=reason)
        if not (check.comparison.is_slow or self._is_off(check)):
            return check
        reason = f"{subject} had not mixed after {2 * n_steps:,} steps" + advice * (not drifts)
        return replace(check, verdict="inconclusive", reason=reason)


def _any_failed(checks: list[Check]) -> bool:
    return any(check.verdict == "failed" for check in checks)


def _reworded(check: Check, n_steps: int | str) -> Check:
    if check.comparison is None or check.verdict == "inconclusive":
        return check
    verb = "keep" if check.verdict == "passed" else "drift from"
    return replace(check, reason=f"exact draws {verb} the exact distribution over {n_steps} steps")


def _judge_transitions(found: Transitions) -> Check:
    properties = [
        "stationary" if found.stationary else f"not stationary (by {found.stationarity_error:.2g})",
        "irreducible" if found.irreducible else f"reducible ({found.n_classes} classes of states)",
        "aperiodic" if found.aperiodic else f"periodic (period {found.period})",
        f"spectral gap {found.spectral_gap:.3g}",
        "detailed balance" if found.detailed_balance else "no detailed balance (none is needed)",
    ]
    is_right = found.stationary and found.irreducible and found.aperiodic
    return Check(
        "transitions", "passed" if is_right else "failed", ", ".join(properties), None, found
    )
