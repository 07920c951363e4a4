"""What a sweep does at each stage."""

from typing import NamedTuple, TypeAlias
from weakref import WeakKeyDictionary

import numpy as np

from energymodels.engine._sweep_kernels import REPORT_FIELD
from energymodels.engine.ordering import Stage
from energymodels.engine.plan import Plan
from energymodels.numerics.arrays import Array
from energymodels.units._unit_kernels import PIECE

__all__ = ["Actions", "Roles", "roles_at", "table_for"]

# For each stage, the roles of the unit kernels that move it and report on it, or None.
Roles: TypeAlias = tuple[tuple[str | None, str | None], ...]

# They hold addresses, so they are kept beside their plans, which may go to other processes.
_TABLES = WeakKeyDictionary[Plan, dict[tuple[Roles, int], Array]]()
_MOST_TABLES = 16


class Actions(NamedTuple):
    roles: Roles
    # For each stage: the addresses of those kernels in this process or 0, whether the move only
    # ever lowers the energy, and how many units of how many statistics the kernels are to see.
    table: Array
    # If the moves can run as flips: the kernel that draws their thresholds, and `Flips.sums`.
    threshold: int = 0
    sums: Array = np.zeros((0, 0), np.float32)


def roles_at(
    stage: Stage, mover: str | None, reporter: str | None
) -> tuple[str | None, str | None]:
    if stage.serial and not stage.group.n_states:
        # Functions hide such a unit's mean, so a draw stands in for it.
        return "gibbs" if mover == "mean" else mover, reporter if reporter == "field" else None
    return mover, reporter


def table_for(plan: Plan, roles: Roles, lanes: int) -> Array:
    tables = _TABLES.setdefault(plan, {})
    if (table := tables.get((roles, lanes))) is None:
        if len(tables) >= _MOST_TABLES:
            tables.clear()
        table = tables[roles, lanes] = _new_table(plan, roles, lanes)
    return table.copy()


def _new_table(plan: Plan, roles: Roles, lanes: int) -> Array:
    rows: list[list[int]] = []
    leader = 0
    for index, (stage, (mover, reporter)) in enumerate(zip(plan.stages, roles, strict=True)):
        group, kernels = stage.group, stage.group.kernels
        count, width = len(stage.units), group.width
        has_across = {mover, reporter} <= {None, "field", *group.kernels_across}
        if lanes == count == 1 < width <= PIECE and has_across and _is_plain(plan, stage):
            kernels, count, width = group.kernels_across, width, 1
        report = REPORT_FIELD if reporter == "field" else reporter and kernels[reporter].address
        rows.append(
            [kernels[mover].address if mover else 0, report or 0, mover == "mode", 0, width]
        )
        if not (plan.joins_last[index] and roles[index] == roles[leader]):
            leader = index
        rows[leader][3] += count
    return np.array(rows, np.int64).reshape(-1, 5)


def _is_plain(plan: Plan, stage: Stage) -> bool:
    starts = plan.graph.lookup_starts
    return not stage.serial and starts[stage.start] == starts[stage.stop]
