"""Checking samplers, terms and kinds of unit against exact distributions.

`assert_correct`, `cases` and `models` need `hypothesis`, which is imported when they are.
"""

import importlib
from typing import TYPE_CHECKING, Any

from energymodels.testing.case import Case
from energymodels.testing.report import Check, Report
from energymodels.testing.verification import verify, verify_draws

if TYPE_CHECKING:
    from energymodels.testing.conformance import check_term, check_unit
    from energymodels.testing.search import assert_correct
    from energymodels.testing.strategies import cases, models

__all__ = [
    "Case",
    "Check",
    "Report",
    "assert_correct",
    "cases",
    "check_term",
    "check_unit",
    "models",
    "verify",
    "verify_draws",
]

_LAZY = {
    "assert_correct": "search",
    "cases": "strategies",
    "check_term": "conformance",
    "check_unit": "conformance",
    "models": "strategies",
}


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_LAZY[name]}"), name)
