"""Learning to predict some visible groups from the others."""

import functools
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from energymodels.engine._contrast_kernels import clear_positions, draw_labels, weigh_labels
from energymodels.engine.backend import FreePhase
from energymodels.engine.batch import Batch
from energymodels.engine.chains import Chains
from energymodels.engine.plan import plan_for
from energymodels.engine.tape import issue
from energymodels.inference.features import has_independent_hidden_units
from energymodels.learning.contrast import Contrast, ContrastRule
from energymodels.learning.preparation import prepare
from energymodels.learning.problem import Problem
from energymodels.learning.scoring import quick_log_z
from energymodels.learning.stack import is_deep
from energymodels.model.data import Rows
from energymodels.model.model import Model
from energymodels.model.pairwise import is_pairwise
from energymodels.model.target import Target
from energymodels.numerics.arrays import Array
from energymodels.numerics.checks import as_count, as_number, unknown_name
from energymodels.numerics.vectors import WIDTH
from energymodels.units import Binary, Group, Spin

__all__ = ["Discriminative"]

# Small weights are a saddle point on which a label with no linear cue, such as a ring's, stays. So
# hidden units start with fields this many times as wide as usual.
_BOLDNESS = 5.0


@dataclass(frozen=True)
class Discriminative(ContrastRule):
    """Raise log p(`target` | the other visible groups) + `generative`·log p(all of them).

    `target` names one group or several. A small `generative` weight, such as 0.01, makes the hybrid
    objective, which regularises and also learns from rows whose target is missing.

    A target of one finite unit, in a pairwise model whose hidden units are independent given the
    visible ones, is drawn from its exact distribution. Any other has a chain for each row, which
    runs `k` sweeps an update, as the generative part's `n_chains` persistent ones do.

    >>> import energymodels as em
    >>> x, y, h = em.Binary("x", 2), em.Binary("y"), em.Binary("h", 8, hidden=True)
    >>> model = em.Model(em.Coupling(x, h), em.Coupling(y, h))
    >>> xor = {"x": [[0, 0], [0, 1], [1, 0], [1, 1]] * 32, "y": [0, 1, 1, 0] * 32}
    >>> trained = em.fit(model, xor, rule=Discriminative("y"), weight_decay=0, epochs=999, seed=0)
    >>> em.complete(trained.model, {"x": xor["x"][:4]})["y"].tolist()
    [0.0, 1.0, 1.0, 0.0]
    """

    target: str | tuple[str, ...]
    generative: float = 0.0
    k: int = 4
    n_chains: int = 128
    score_name: ClassVar[str] = "conditional_log_likelihood"
    reconstructs: ClassVar[bool] = False
    # A label says far less than a whole row, and the usual decay would hold the weights at 0.
    decay_factor: ClassVar[float] = 0.075
    # The guard against locked chains would slow every step, for the sake of the lesser objective.
    redraw = False

    def __post_init__(self) -> None:
        as_number("generative", self.generative)
        as_count("k", self.k)
        as_count("n_chains", self.n_chains)
        several = isinstance(self.target, Iterable) and not isinstance(self.target, str)
        names = tuple(getattr(g, "name", g) for g in (self.target if several else [self.target]))
        if not (names and all(isinstance(name, str) for name in names)):
            raise TypeError(f"target is {self.target!r}; expected a group's name, or several")
        object.__setattr__(self, "target", names)

    def prepare(self, problem: Problem, rng: np.random.Generator) -> Problem:
        layout = problem.model.layout
        if is_deep(problem.model) or layout.is_unbounded[layout.hidden].any():
            return super().prepare(problem, rng)
        # The usual spread suits the widest layer, and here only the visible one counts.
        ratio = layout.hidden.sum() / (~layout.hidden).sum()
        return prepare(problem, rng, _BOLDNESS * max(ratio, 1) ** 0.5)

    def free_phases(self, problem: Problem) -> list[FreePhase]:
        visible = {group.name for group in problem.rows.visible}
        if self._label(problem.model):
            phases = [FreePhase(1, given=frozenset(visible))]
        else:
            phases = [FreePhase(self.k, given=frozenset(visible - {*self.target}), resumes=True)]
        hybrid = [FreePhase(self.k, self.n_chains, weight=self.generative)]
        return phases + hybrid * bool(self.generative)

    def contrast(self, problem: Problem) -> Any:
        label = self._label(problem.model)
        return label and functools.partial(_ExactLabels, label=label)

    def score(
        self, problem: Problem, model: Model, rows: Rows, seconds: float, rng: np.random.Generator
    ) -> Array:
        scores = []
        for batch in rows.batches():
            known = rows.features(batch, rng)
            others, share = known.copy(), seconds * len(known) / rows.n_rows / 2
            for name in self.target:
                others[:, model.layout.features[name]] = np.nan
            whole, rest = (quick_log_z(Target(model, 1.0, x), share, rng) for x in (known, others))
            scores.append(whole - rest)
        return np.concatenate(scores)

    def _label(self, model: Model) -> Group | None:
        """The target, if its distribution has a closed form."""
        visible = [n for n, g in model.groups.items() if not g.hidden and n not in model.inputs]
        for name in self.target:
            if name not in visible:
                raise unknown_name("target", name, visible)
        label, *others = (model.groups[name] for name in self.target)
        if others or label.size != 1 or not label.n_states or model.encoded_evidence:
            return None
        is_closed = has_independent_hidden_units(plan_for(model, learning=True))
        return label if is_closed and is_pairwise(model) else None


class _ExactLabels(Contrast):
    """Each row with its label drawn from p(label | the rest), the hidden units summed out."""

    def __init__(self, *arguments: Any, label: Group) -> None:
        super().__init__(*arguments)
        self._label, own = label, self.positions[label][0]
        self._states = label.statistics(np.asarray(label.levels))
        # The label's positions, above the statistics of each of its states.
        self._own = np.vstack([own, self._states])
        self._hidden = {group: at for group, at in self.positions.items() if group.hidden}
        self._cleared = np.concatenate([own, *(at.ravel() for at in self._hidden.values())])
        self._look = self.chains.actions(
            None, "field", reports=lambda stage: stage.group.hidden or stage.group is label
        )
        self._lowers = np.ones(self.plan.n_positions, np.float32)
        for group in [group for group in self._hidden if type(group) in (Binary, Spin)]:
            self._lowers[self._hidden.pop(group)] = group.setting

    def run(self, part: int, tiles: slice) -> None:
        # With inputs, the generative part has a chain for each row too.
        if self._label.name not in self.settings.given:
            return super().run(part, tiles)
        batch, own = self.batch, self.chains.tiles
        state, fields = own.state[tiles], batch.matrix[batch.rows(tiles)]
        batch.copy(tiles, self.data)
        issue(clear_positions, state, self.chains.lanes, self._cleared)
        batch.run(part, tiles, self._look, 1)
        probes, totals = self._probes(part), np.zeros((len(fields), len(self._states)))
        summed, room = np.flatnonzero(self._lowers < 1), np.zeros(WIDTH, np.float32)
        span = (int(summed[0]) // WIDTH * WIDTH, int(summed[-1]) + 1) if len(summed) else (0, 0)
        issue(weigh_labels, totals, fields, probes, self._own, self._lowers, *span, room)
        if self._hidden:
            issue(self._sum_other_kinds, totals, fields, probes)
        batch.copy(tiles, self.data)
        clamps = self.data.chains.tiles.clamps[tiles]
        issue(draw_labels, state, clamps, own.streams[tiles], totals, self._own, room)
        return batch.run(part, tiles, self._actions, 1)

    def _probes(self, part: int) -> Array:
        """The fields in a row with no label, and in one with each of its states."""
        count, rng = len(self._own), np.random.default_rng(0)
        chains = Chains(self.plan, self.plan.weights(self.model), count, rng, lanes=1)
        chains.weights, chains.tiles.state[...] = self.chains.weights, 0
        chains.tiles.state[1:, self.positions[self._label][0]] = self._states
        probe = Batch(chains)
        probe.run(part, slice(0, count), chains.resolved(self._look.roles), 1)
        return probe.matrix

    def _sum_other_kinds(self, totals: Array, fields: Array, probes: Array) -> None:
        for group, positions in self._hidden.items():
            field, pulls = (
                fields[:, positions].astype(np.float64),
                (probes[1:] - probes[0])[:, positions],
            )
            totals += np.transpose([group.log_normaliser(field + p).sum(axis=1) for p in pulls])
