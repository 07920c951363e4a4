"""From what a user asked for, with some choices left open, to a job and its rounds."""

from typing import NamedTuple

import numpy as np

from energymodels.learning.checkpoint import digest, digest_rows
from energymodels.learning.feed import count_batches
from energymodels.learning.held_out import HeldOut, hold_out
from energymodels.learning.loop import Job
from energymodels.learning.optimizers import SGD, Adam, Schedule
from energymodels.learning.preparation import refuse_forbidden_rows, released
from energymodels.learning.problem import Problem
from energymodels.learning.rule import Rule
from energymodels.learning.selection import (
    FEWEST_ROWS,
    Round,
    Rounds,
    Search,
    affordable,
    one_round,
    prior_decay,
)
from energymodels.model.data import Rows
from energymodels.model.directed import Directed

__all__ = ["Request"]


class Request(NamedTuple):
    """The checked arguments of `fit`. None leaves a choice open."""

    problem: Problem
    validation: Rows | None
    rule: Rule
    optimizer: SGD | Adam | None
    schedule: Schedule
    epochs: int | None
    weight_decay: float | None
    l1: float | None
    centering: bool

    def planned(self, seed: int) -> tuple[Job, Rounds]:
        rng, whole, rule = np.random.default_rng(seed), self.problem, self.rule
        if not isinstance(whole.model, Directed):
            refuse_forbidden_rows(whole.model, whole.rows)
        searches = rule.selects and not self.epochs and whole.n_observations >= FEWEST_ROWS
        trials = whole
        held_out = HeldOut.sample_of(self.validation, rng) if self.validation else None
        if searches and not held_out:
            trials, held_out = hold_out(whole, rng) or (whole, None)

        penalises = rule.selects and self.weight_decay is None and self.l1 is None
        decay = self.weight_decay or 0.0
        if penalises:
            decay = rule.decay_factor * prior_decay(trials, rng)
        n_updates = (self.epochs or 0) * count_batches(whole) or affordable(
            trials, rule.seconds(trials)
        )
        first = Round(n_updates, decay, self.l1 or 0.0)
        trials = trials._replace(weight_decay=decay, l1=first.l1, n_updates=n_updates)
        trials = rule.prepare(trials, rng)
        if not self.centering:
            trials = trials._replace(biases=np.full_like(trials.biases, -1))
        whole = trials._replace(rows=whole.rows, weights=whole.weights, batch_size=whole.batch_size)
        if trials.rows is not whole.rows:
            whole = released(whole, self.problem.scales > 0)

        job = Job(whole, trials, held_out, rule, self.optimizer, self.schedule, self.epochs, seed)
        if not (searches and held_out):
            return job, one_round(first)
        choices = {"weight_decay", "l1"} if penalises and trials.decays.any() else set()
        choices |= set() if self.optimizer else {"rate"}
        return job, Search(first, trials, choices).rounds(whole.n_observations)

    def identity(self) -> dict[str, str]:
        """What a checkpoint must have been written for, by argument."""
        problem, model, facts = self.problem, self.problem.model, self._asdict()
        del facts["problem"]
        facts |= {
            "model": (model, digest([model.parameter_vector(), *model.encoded_evidence.values()])),
            "data": digest_rows(problem.rows),
            "validation": self.validation and digest_rows(self.validation),
            "weights": problem.weights is not None and digest([problem.weights]),
            "frozen": digest([problem.scales]),
            "batch_size": problem.batch_size,
            "schedule": [self.schedule(done / 7) for done in range(7)],
        }
        return {name: repr(fact) for name, fact in facts.items()}
