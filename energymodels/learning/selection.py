"""Choosing the run's length, rate and penalties by the likelihood of held-out rows.

Each choice is a generator of rounds, which is sent their scores. It depends on nothing else, so a
resumed run finds its place by sending the recorded scores again.
"""

import math
from collections.abc import Generator
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from energymodels.learning.problem import Problem

__all__ = [
    "FEWEST_ROWS",
    "Origin",
    "Round",
    "Rounds",
    "Search",
    "affordable",
    "one_round",
    "prior_decay",
]

Origin: TypeAlias = Literal["start", "best", "last"]

# Fewer rows than this are taken for patterns to store, not for a sample to generalise from.
FEWEST_ROWS = 10
# Until held-out rows say otherwise, weights have a normal prior of this precision.
_PRIOR_PRECISION, _LEAST_NOVELTY, _PATTERN_DECAY = 4.0, 0.02, 1e-4
# A default fit takes this many seconds of one core for each cube root of rows times parameters.
_SECONDS, _LEAST_SECONDS, _MOST_SECONDS = 0.05, 1.0, 600.0
_FEWEST_UPDATES = 1600
# The first trials each take this share of it.
_TRIAL_SHARE = 1 / 16
# The steps by which the rate and the penalties are searched, and the most of them in a row.
_RATE_STEP, _PENALTY_STEP, _MOST_STEPS = 4.0, 3.0, 6
_LEAP = 100.0
# Scores are noisy and longer runs seldom hurt, so one must lose by this many margins to be dropped.
_DOUBT = 1.5


class Round(NamedTuple):
    """A run of updates along the whole schedule."""

    n_updates: int
    weight_decay: float
    l1: float
    # A factor on the optimizer's rate.
    rate: float = 1.0
    # The model that it starts from: the untrained one, or that of an earlier round.
    origin: Origin = "start"
    # A trial leaves out the held-out rows. It becomes the best if it scores above `to_beat`.
    is_trial: bool = False
    to_beat: float = -math.inf


# It returns the model to keep.
Rounds: TypeAlias = Generator[Round, float, Origin]


def one_round(only: Round) -> Rounds:
    yield only
    return "last"


class Search:
    """Short trials pick the settings. The best is then trained on until that hurts."""

    def __init__(self, first: Round, problem: Problem, open_choices: set[str]) -> None:
        """`first` has the updates of the whole search. `open_choices` names fields of a round."""
        self._left, self._open, self._problem = first.n_updates, open_choices, problem
        self._best = first._replace(n_updates=int(first.n_updates * _TRIAL_SHARE), is_trial=True)
        self._score, self._worst = -math.inf, math.inf
        # A gain smaller than this, in nats per row, is not worth a change.
        self._margin = 3e-3 + 4e-4 * sum(group.size for group in problem.rows.visible)

    def rounds(self, n_observations: float) -> Rounds:
        """If the trials' rows are fewer than `n_observations`, a last round trains on all."""
        share = self._problem.n_observations / n_observations
        yield from self._try(self._best)
        if "rate" in self._open:
            yield from self._walk("rate", 1 / _RATE_STEP)
        if "weight_decay" in self._open:
            yield from self._bracket("weight_decay")
            if self._score - self._worst < self._margin:
                # Nothing has mattered, so the decay may be holding every weight at 0.
                weak, length = self._best.weight_decay / _LEAP, 2 * self._best.n_updates
                yield from self._try(self._best._replace(n_updates=length, weight_decay=weak))
        # From small weights, L1 would silence hidden units before they had learned anything.
        if "l1" in self._open and not self._problem.model.layout.hidden.any():
            yield from self._try_sparsity()
        length = yield from self._lengthen(reserve=2 if share < 1 else 0)
        if share == 1:
            return "best"
        best = self._best
        penalties = {name: getattr(best, name) * share for name in self._open - {"rate"}}
        score = yield best._replace(n_updates=length, origin="best", is_trial=False, **penalties)
        # It has now seen the held-out rows, so a worse score on them means that it went wrong.
        return "last" if score >= self._score - 2 * _DOUBT * self._margin else "best"

    def _try(self, trial: Round, margins: float = 1.0) -> Generator[Round, float, bool]:
        self._left -= trial.n_updates
        to_beat = self._score + margins * self._margin
        score = yield trial._replace(to_beat=to_beat)
        self._worst = min(self._worst, score)
        if score > to_beat:
            self._best, self._score = trial, score
        return score > to_beat

    def _walk(self, name: str, factor: float) -> Generator[Round, float, bool]:
        """Multiply a setting for as long as that helps, and say whether it did."""
        before = self._best
        for _ in range(_MOST_STEPS):
            trial = self._best._replace(**{name: getattr(self._best, name) * factor})
            if not (yield from self._try(trial)):
                break
        return self._best != before

    def _bracket(self, name: str) -> Generator[Round, float, None]:
        if not (yield from self._walk(name, _PENALTY_STEP)):
            yield from self._walk(name, 1 / _PENALTY_STEP)

    def _try_sparsity(self) -> Generator[Round, float, None]:
        # A weight that is truly 0 has a gradient of about this size.
        noise = 0.15 / math.sqrt(self._problem.n_observations)
        decay = self._best.weight_decay / _PENALTY_STEP**2
        for l1 in (noise, noise / _PENALTY_STEP):
            if (yield from self._try(self._best._replace(l1=l1, weight_decay=decay))):
                yield from self._bracket("l1")
                return

    def _lengthen(self, reserve: int) -> Generator[Round, float, int]:
        """Double the length until that hurts or the updates run out; return a last round's."""
        length = self._best.n_updates
        while True:
            longer = self._best._replace(n_updates=(length := 2 * length), origin="best")
            helped = yield from self._try(longer, -_DOUBT)
            # A longer run fits more of the noise, but also gives the penalty longer to act.
            for power in (0.5, -0.5) if "weight_decay" in self._open else ():
                if not helped and self._left > reserve * length:
                    decay = longer.weight_decay * _PENALTY_STEP**power
                    helped = yield from self._try(longer._replace(weight_decay=decay), -_DOUBT)
            if not helped:
                return length // 2
            if self._left < (1 + reserve) * length:
                return max(length, min(self._left, 2 * length))


def affordable(problem: Problem, seconds: float) -> int:
    """The updates of a default fit, at this many `seconds` each."""
    size = problem.rows.n_rows * np.count_nonzero(problem.scales)
    total = min(max(_SECONDS * size ** (1 / 3), _LEAST_SECONDS), _MOST_SECONDS)
    return max(int(total / seconds), _FEWEST_UPDATES)


def prior_decay(problem: Problem, rng: np.random.Generator) -> float:
    """The prior's share for each row, less where rows repeat so often that few new ones can come.

    The chance of a new row is the share of rows that were seen once (Good and Turing).
    """
    rows, count = problem.rows, problem.n_observations
    if count < FEWEST_ROWS:
        return _PATTERN_DECAY
    most = min(max(next(rows.batches(2**18)).stop, 100), 4096)
    chosen = np.sort(rng.choice(rows.n_rows, min(rows.n_rows, most), replace=False))
    values = np.hstack(list(rows.take(chosen, rng).values()), dtype=np.float32)
    numbers: dict[bytes, int] = {}
    which = [numbers.setdefault(row.tobytes(), len(numbers)) for row in values]
    seen = np.bincount(which, None if problem.weights is None else problem.weights[chosen])
    novelty = seen[seen < 2].sum() / seen.sum()
    return float(_PRIOR_PRECISION * max(novelty, _LEAST_NOVELTY) / count)
