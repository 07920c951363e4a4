"""The kernel for a stage: the engine's update, with its calls by address made direct."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from energymodels import Group
from energymodels.engine.source import (
    REPORT_FIELD,
    call_evaluator,
    call_unit_kernel,
    visit_functions,
    visit_tables,
)
from energymodels.numerics.vectors import call_address
from energymodels_cuda._sweep_kernels import TABLES, Shape, stage_kernel
from energymodels_cuda.formulas import Evaluator
from energymodels_cuda.porting import Port

__all__ = ["kernel_for"]

# A thread keeps four numbers for each statistic, and the driver sets that aside for every thread.
_MOST_STATISTICS = 2048
_MOVER, _REPORTER = 1, 2

Function = Callable[..., None]


def kernel_for(
    port: Port,
    group: Group,
    mover: str | None,
    reporter: str | None,
    evaluators: tuple[Evaluator, ...],
) -> Any:
    """The ported kernel for units in these roles. An evaluator's address is its index."""
    if group.width > _MOST_STATISTICS:
        raise ValueError(
            f"{group.name!r} has {group.n_states:,} states; the limit on a GPU is "
            f"{_MOST_STATISTICS - group.first_indicator:,}. Use device='cpu'"
        )
    shape = Shape(
        group.width,
        group.first_indicator,
        group.n_states,
        tuple(map(float, group.settings())),
        is_serial=bool(evaluators),
        mover=_MOVER if mover else 0,
        reporter=REPORT_FIELD if reporter == "field" else _REPORTER if reporter else 0,
        climbs=mover == "mode",
    )
    move, report = (
        group.kernels[role].function if role and role != "field" else _nothing
        for role in (mover, reporter)
    )
    return _ported(port, shape, move, report, evaluators)


@functools.lru_cache(maxsize=256)
def _ported(
    port: Port, shape: Shape, move: Function, report: Function, evaluators: tuple[Evaluator, ...]
) -> Any:
    def call_unit(
        address: int, field: Any, value: Any, stream: Any, _: int, n: int, settings: Any, at: int
    ) -> None:
        if address == _MOVER:
            move(field, value, stream, n, settings[0])
        else:
            report(field, value, stream, n, settings[0])

    calls = {call_unit_kernel: call_unit, call_address: _visit_tables}
    if evaluators:
        calls |= {call_address: _visit_either, call_evaluator: _caller(evaluators)}
    return port.where(calls)(stage_kernel(shape))


def _nothing(*arguments: Any) -> None:
    pass


def _visit_tables(address: int, arguments: Any) -> None:
    if address == TABLES:
        visit_tables(*arguments)


def _visit_either(address: int, arguments: Any) -> None:
    _visit_tables(address, arguments)
    if address != TABLES:
        visit_functions(*arguments)


@functools.lru_cache(maxsize=256)
def _caller(evaluators: tuple[Evaluator, ...]) -> Function:
    choose = _chooser([each.source() for each in evaluators], 0)

    def call(
        address: int, rows: Any, at: int, bounds: Any, _: int, out: Any, to: int, count: int
    ) -> None:
        choose(address, (rows, at, out, to, count))

    return call


def _chooser(functions: Sequence[Function], first: int) -> Function:
    """`f(index, arguments)`, which calls one of some functions that are numbered from `first`."""
    if len(functions) == 1:
        only = functions[0]
        return lambda index, arguments: only(*arguments)
    half = len(functions) // 2
    middle = first + half
    lower, upper = _chooser(functions[:half], first), _chooser(functions[half:], middle)
    return lambda index, arguments: (
        lower(index, arguments) if index < middle else upper(index, arguments)
    )
