"""The one training loop: rounds of updates, with their history, callbacks and checkpoints."""

import contextlib
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from energymodels.learning.checkpoint import Checkpoint
from energymodels.learning.feed import count_batches
from energymodels.learning.held_out import HeldOut
from energymodels.learning.interrupt import deferred_interrupt
from energymodels.learning.monitor import Monitor
from energymodels.learning.optimizers import SGD, Adam, Schedule
from energymodels.learning.problem import Problem
from energymodels.learning.result import DivergenceError, Fit
from energymodels.learning.rule import Rule
from energymodels.learning.run import Run
from energymodels.learning.runaway import RunawayError
from energymodels.learning.selection import Round, Rounds
from energymodels.model.model import Model
from energymodels.numerics.arrays import Array
from energymodels.terms import FormulaError

__all__ = ["Job", "Loop"]

# How often the default optimizer halves its rate and repeats a stretch that diverged.
_RETREATS = 10
# A round that is not counted in epochs has this many records.
_N_RECORDS = 4
# A plain run has one each epoch, while they take this share of it, or this long if any is read.
_RECORDING_SHARE, _RECORDING_SECONDS = 0.15, 0.1
# Scoring takes about this share of the work, and a plain run is scored this often at most.
_SCORING_SHARE, _MOST_SCORES = 0.25, 10


class Job(NamedTuple):
    # All the rows, and those that trials train on.
    problem: Problem
    trials: Problem
    held_out: HeldOut | None
    rule: Rule
    optimizer: SGD | Adam | None
    schedule: Schedule
    epochs: int | None
    seed: int


class Loop:
    def __init__(
        self,
        job: Job,
        rounds: Rounds,
        callbacks: Sequence[Callable[[Fit], object]],
        checkpoint: Checkpoint | None,
    ) -> None:
        self._job, self._rounds, self._callbacks = job, rounds, callbacks
        self._checkpoint, self._began = checkpoint, time.perf_counter()
        self._optimizer = job.optimizer or job.rule.optimizer(job.problem)
        watched = {"train": job.trials.rows} | (
            {"validation": job.held_out.rows} if job.held_out else {}
        )
        self._monitors = {
            f"{name}_cross_entropy": Monitor(rows)
            for name, rows in watched.items()
            if job.rule.reconstructs
        }
        self._history: dict[str, list[float]] = {}
        self._models = {"start": job.problem.model}
        # For each finished round: its score, and the epochs and halvings of the rate up to its end.
        self._outcomes: list[tuple[float, float, int]] = []
        self._round: Round = next(rounds)
        self._n_records = self._count_records()
        self._run: Run | None = None
        self._kept: str | None = None
        self._score = np.nan

    def run(self, progress: bool | None) -> Fit:
        from tqdm import tqdm

        stop, interrupted = False, True
        with (
            deferred_interrupt() as pressed,
            tqdm(unit="update", disable=None if progress is None else not progress) as bar,
        ):
            try:
                while not (self._kept or stop or pressed.is_set()):
                    stop = self._advance(bar)
                    if self._checkpoint and self._checkpoint.is_due:
                        self._save(self._checkpoint)
                if self._checkpoint:
                    self._save(self._checkpoint)
                interrupted = pressed.is_set()
            except KeyboardInterrupt:
                pass  # It came in mid-update, so the last checkpoint is the one to resume from.
        return self._fit(self._result(), interrupted)

    def restore(self, facts: Mapping[str, Any], arrays: Mapping[str, Array]) -> None:
        for outcome in facts["outcomes"]:
            self._next_round(*outcome)
        for origin in facts["models"]:
            theta = arrays[f"{origin} model"]
            self._models[origin] = self._job.problem.model.with_parameter_vector(theta)
        self._history, self._score = facts["history"], facts["score"]
        self._began -= facts["seconds"]
        if "run" in facts:
            self._run = self._new_run()
            self._run.restore(facts["run"], arrays)

    def _save(self, checkpoint: Checkpoint) -> None:
        facts = {
            "seed": self._job.seed,
            "outcomes": self._outcomes,
            "models": list(self._models),
            "history": self._history,
            "score": self._score,
            "seconds": time.perf_counter() - self._began,
        }
        arrays = {f"{key} model": model.parameter_vector() for key, model in self._models.items()}
        if self._run:
            facts["run"], state = self._run.state()
            arrays |= state
        checkpoint.write(facts, arrays)

    def _advance(self, bar: Any) -> bool:
        """Make a few updates, and say whether a callback wants no more."""
        run = self._run = self._run or self._new_run()
        n_updates, n_records = self._round.n_updates, self._n_records
        mark = -(-(run.done * n_records // n_updates + 1) * n_updates // n_records)
        if bar.total is None or not run.done:
            bar.reset(n_updates)
            bar.set_description(f"round {len(self._outcomes) + 1}" * (not self._job.epochs))
        try:
            run.advance(mark - run.done)
            bar.update(run.done - bar.n)
            if run.done < mark:
                return False
            run.check()
        except (RunawayError, FormulaError) as error:
            self._retreat(run, error)
            return False
        bar.set_postfix(self._record(run), refresh=False)
        if run.done == n_updates:
            self._finish_round(run)
        wishes = [callback(self._fit(run.model)) for callback in self._callbacks]
        return any(wish is True or wish is np.True_ for wish in wishes)

    def _count_records(self) -> int:
        job, problem = self._job, self._job.problem
        if not job.epochs:
            return _N_RECORDS
        if self._callbacks:  # One may be waiting for a certain epoch.
            return job.epochs
        allowed = _RECORDING_SHARE * self._round.n_updates * job.rule.seconds(problem)
        if self._monitors or job.held_out:
            allowed = max(allowed, _RECORDING_SECONDS)
        return min(job.epochs, max(int(allowed / (1e-3 + 3e-8 * len(problem.scales))), 2))

    def _new_run(self) -> Run:
        job, round_ = self._job, self._round
        problem = (job.trials if round_.is_trial else job.problem)._replace(
            model=self._models[round_.origin],
            weight_decay=round_.weight_decay,
            l1=round_.l1,
            n_updates=round_.n_updates,
        )
        factor = round_.rate / 2 ** self._before()[2]
        seed = job.seed + 1 + len(self._outcomes)
        return Run(problem, job.rule, self._optimizer, lambda t: factor * job.schedule(t), seed)

    def _retreat(self, run: Run, error: Exception) -> None:
        if isinstance(error, FormulaError) and not (run.done or self._outcomes):
            raise error  # No step is to blame.
        if self._job.optimizer or self._before()[2] + run.n_retreats == _RETREATS:
            epoch = int(self._epoch(run, run.checked)) + 1
            raise DivergenceError(
                f"training diverged in epoch {epoch} at the rate {run.optimizer.rate:g}: {error}. "
                "Lower the rate; this error's .fit holds the last good model",
                self._fit(run.model),
            ) from None
        run.retreat()

    def _record(self, run: Run) -> dict[str, float]:
        """Add to the history, and return the scores."""
        job, round_ = self._job, self._round
        scores = {
            name: monitor.cross_entropy(run.model) for name, monitor in self._monitors.items()
        }
        if job.held_out:
            n_records = self._n_records
            n_scores = min(n_records, _MOST_SCORES) if job.epochs else 1
            number = run.done * n_records // round_.n_updates
            self._score = np.nan
            if _is_mark(number, n_records, n_scores):
                self._score = self._held_out_score(run, job.held_out, n_scores)
            scores[f"validation_{job.rule.score_name}"] = self._score
        facts = {
            "epoch": self._epoch(run, run.done),
            "round": len(self._outcomes) + 1,
            "seconds": time.perf_counter() - self._began,
            "rate": run.rate,
            "weight_decay": round_.weight_decay,
            "l1": round_.l1,
        }
        for name, value in (facts | scores).items():
            self._history.setdefault(name, []).append(value)
        return {name: score for name, score in scores.items() if not np.isnan(score)}

    def _held_out_score(self, run: Run, held_out: HeldOut, n_scores: int) -> float:
        rule, problem = self._job.rule, run.problem
        seconds = _SCORING_SHARE * problem.n_updates * rule.seconds(problem) / n_scores
        # The same stream every time, so that two models' errors partly cancel.
        rng = np.random.default_rng(self._job.seed)
        scores = rule.score(problem, run.model, held_out.rows, seconds, rng)
        return float(np.average(scores, weights=held_out.weights))

    def _finish_round(self, run: Run) -> None:
        self._run, self._models["last"] = None, run.model
        score = self._score if self._score > -np.inf else -np.inf
        if self._round.is_trial and (score > self._round.to_beat or "best" not in self._models):
            self._models["best"] = run.model
        self._next_round(score, self._epoch(run, run.done), self._before()[2] + run.n_retreats)

    def _next_round(self, score: float, epoch: float, n_retreats: int) -> None:
        self._outcomes.append((score, epoch, n_retreats))
        try:
            self._round = self._rounds.send(score)
        except StopIteration as end:
            self._kept = end.value

    def _before(self) -> tuple[float, float, int]:
        return self._outcomes[-1] if self._outcomes else (-np.inf, 0.0, 0)

    def _epoch(self, run: Run, n_updates: int) -> float:
        return self._before()[1] + n_updates / count_batches(run.problem)

    def _result(self) -> Model:
        """The chosen model, or the most promising one of a run that was cut short."""
        if self._kept:
            return self._models[self._kept]
        if not self._run or (self._round.is_trial and "best" in self._models):
            return self._models.get("best", self._models["start"])
        with contextlib.suppress(RunawayError):
            self._run.check()
        return self._run.model

    def _fit(self, model: Model, interrupted: bool = False) -> Fit:
        history = {name: np.array(values) for name, values in self._history.items()}
        return Fit.of(model, history, interrupted)


def _is_mark(count: int, total: int, n_marks: int) -> bool:
    """Whether `count` ends one of `n_marks` even parts of `total`."""
    return count * n_marks // total > (count - 1) * n_marks // total
