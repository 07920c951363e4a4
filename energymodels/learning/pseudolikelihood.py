"""Rules that compare each row with its neighbours, the states that differ from it in one unit.

They need no log Z and no chains that must mix.
"""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from energymodels.engine._contrast_kernels import MOST_LOG_FLOW, part_rows, take_flows
from energymodels.engine._matrix_kernels import transpose_tiles
from energymodels.engine.backend import FreePhase
from energymodels.engine.chains import Actions
from energymodels.engine.plan import plan_for
from energymodels.engine.tape import issue, issued
from energymodels.learning.contrast import Contrast, ContrastRule
from energymodels.learning.monitor import conditional_log_likelihoods
from energymodels.learning.optimizers import Adam
from energymodels.learning.problem import Problem
from energymodels.model.data import Rows
from energymodels.model.model import Model
from energymodels.model.pairwise import is_pairwise
from energymodels.numerics.arrays import Array
from energymodels.numerics.checks import listing
from energymodels.units import Binary, Group, Spin

__all__ = ["MPF", "Pseudolikelihood"]

# How many colours of the graph are redrawn in an update, where means will not do.
_COLOURS_AT_ONCE = 4


class _NeighbourRule(ContrastRule):
    score_name: ClassVar[str] = "pseudolikelihood"
    reconstructs: ClassVar[bool] = False

    def score(
        self, problem: Problem, model: Model, rows: Rows, seconds: float, rng: np.random.Generator
    ) -> Array:
        return conditional_log_likelihoods(model, rows, rng)

    def describe(self, model: Model) -> str:
        return f"centered {self!r}"

    def optimizer(self, problem: Problem) -> Adam:
        """No chains lag behind the model, so momentum does no harm."""
        return Adam(super().optimizer(problem).rate, momentum=0.9)

    def _refuse_hidden_units(self, model: Model) -> None:
        if hidden := [name for name, group in model.groups.items() if group.hidden]:
            raise ValueError(
                f"{self!r} needs a value for every unit, and {listing(hidden)} is hidden; "
                "use em.PCD(), em.ExactGradient() or em.Unlearning()"
            )


@dataclass(frozen=True)
class Pseudolikelihood(_NeighbourRule):
    """Raise Σᵢ log p(xᵢ | all the other units), in a model with no hidden units.

    With enough rows it finds the same parameters as the likelihood. It learns nothing about units
    that hard constraints tie together, since one of those can never change alone.

    >>> import energymodels as em
    >>> data = [[1, 1], [-1, -1]] * 3 + [[1, -1], [-1, 1]]
    >>> pair = em.fit(em.hopfield(2), data, rule=Pseudolikelihood(), weight_decay=0, epochs=999)
    >>> pair.model.parameters["s-s.weight"][0, 1].round(2).item()  # artanh(1/2)
    0.55
    """

    def free_phases(self, problem: Problem) -> list[FreePhase]:
        self._refuse_hidden_units(problem.model)
        if is_pairwise(problem.model):
            return [FreePhase(1)]
        n_colours = len(_colours(problem.model))
        count = min(n_colours, _COLOURS_AT_ONCE)
        return [FreePhase(1, weight=n_colours / count)] * count

    def contrast(self, problem: Problem) -> Any:
        return _Means if is_pairwise(problem.model) else _Redrawn

    def optimizer(self, problem: Problem) -> Adam:
        """A weight's noise reaches two conditionals, so dense graphs need short steps."""
        degree = np.diff(problem.model.polynomial.adjacency.indptr).max(initial=1)
        return Adam(float(f"{min(0.05, 0.15 / np.sqrt(degree)):.2g}"), momentum=0.9)


@dataclass(frozen=True)
class MPF(_NeighbourRule):
    """Minimum probability flow: lower Σ exp((E(x) − E(x′))/2) over each row's neighbours x′.

    In a pairwise network of finite units a long enough run makes every row a strict fixed point,
    if any weights can. As a way to store patterns, it has no held-out rows or default penalty.

    >>> import energymodels as em
    >>> patterns = np.random.default_rng(0).choice([-1, 1], (15, 20))
    >>> memory = em.fit(em.hopfield(20), patterns, rule=MPF(), epochs=300, seed=0).model
    >>> np.array_equal(em.denoise(memory, patterns), patterns)
    True
    """

    selects: ClassVar[bool] = False

    def free_phases(self, problem: Problem) -> list[FreePhase]:
        model = problem.model
        self._refuse_hidden_units(model)
        finite = all(g.n_states for name, g in model.groups.items() if name not in model.inputs)
        if not (finite and is_pairwise(model)):
            raise ValueError(
                "MPF() needs finite units joined only by pairwise weights; "
                "use em.Pseudolikelihood(), or em.Unlearning() to store patterns"
            )
        return [FreePhase(1)]

    def contrast(self, problem: Problem) -> Any:
        return _Flows


class _Means(Contrast):
    """Each unit's field has the slope d = x − mean, so a pair's weight has dᵢxⱼ + xᵢdⱼ.

    That is the difference of the products in the rows x + d/2 and x − d/2, which stand as the two
    phases. The engine then needs nothing new to center and apply it.
    """

    report = "mean"

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._look = self.chains.actions(None, self.report)
        self._halves = self.is_modelled / np.float32(2)

    def run(self, part: int, tiles: slice) -> None:
        self.batch.copy(tiles, self.data)
        self.batch.run(part, tiles, self._look, 1)
        rows = self.batch.rows(tiles)
        x, reports = self.data.matrix[rows], self.batch.matrix[rows]
        # The data's own rows may hold means in place of the draws of missing values.
        issue(transpose_tiles, x, self.chains.tiles.state[tiles], x.shape[1], self.chains.lanes)
        self.as_means(x, reports)
        issue(part_rows, x, reports, self._halves)

    def as_means(self, x: Array, reports: Array) -> None:
        """Issue what turns the reports into x less the slopes."""


class _Flows(_Means):
    report = "field"

    def as_means(self, x: Array, reports: Array) -> None:
        sums = np.full(x.shape[1], np.nan, np.float32)
        for group, positions in self.positions.items():
            if type(group) in (Binary, Spin):
                sums[positions] = 1 + group.setting
            else:
                issue(_flows_of_many_states, group, positions, x, reports)
        issue(take_flows, x, reports, sums)


def _flows_of_many_states(group: Group, positions: Array, x: Array, reports: Array) -> None:
    states = group.statistics(np.asarray(group.levels, np.float32)).astype(np.float32)
    own, field = x[:, positions], reports[:, positions]
    gaps = field @ states.T - np.einsum("rus,rus->ru", field, own)[..., None]
    # A unit's flow to its own state has no slope.
    flows = np.exp(np.minimum(gaps / 2, MOST_LOG_FLOW)) / 2
    reports[:, positions] = own - flows.sum(axis=2, keepdims=True) * own + flows @ states


class _Redrawn(Contrast):
    """The row with the units of one colour redrawn, for terms that a mean cannot stand in.

    They are independent given the rest, so one draw serves all their conditionals. The phases take
    the colours in turn.
    """

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._moves = [self._redrawing(colour) for colour in _colours(self.model)]
        self._turn = np.array(self.rows.start // len(self.batch.matrix))

    @issued
    def run(self, part: int, tiles: slice) -> None:
        self.batch.copy(tiles, self.data)
        self.data.matrix[self.data.rows(tiles)] = self.data.states(tiles)
        self.batch.run(part, tiles, self._moves[self._turn % len(self._moves)], 1)

    @issued
    def remember(self) -> None:
        self._turn += min(len(self._moves), _COLOURS_AT_ONCE)

    def arrays(self) -> dict[str, Array]:
        return super().arrays() | {"turn": self._turn}

    def _redrawing(self, colour: int) -> Actions:
        return self.actions("gibbs", lambda stage: stage.colour == colour)


def _colours(model: Model) -> list[int]:
    stages = plan_for(model, learning=True).stages
    return sorted({stage.colour for stage in stages if stage.group.name not in model.inputs})
