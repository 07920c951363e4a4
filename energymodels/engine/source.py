"""The kernels' source, for plugins that compile it for another device.

The functions are plain Python in the language of `energymodels.numerics.vectors`. A device gives
its own meaning to `WIDTH`, `PIECE`, the primitives that make vectors, and the calls by address.
"""

from energymodels.engine._band_kernels import Bands
from energymodels.engine._call_kernels import Bench, Wiring, refresh_sums
from energymodels.engine._field_kernels import Graph, Weights
from energymodels.engine._ladder_kernels import Rungs, place_on_path, swap_rungs
from energymodels.engine._lookup_kernels import value_of
from energymodels.engine._serial_kernels import visit as visit_functions
from energymodels.engine._sweep_kernels import (
    REPORT_FIELD,
    Scratch,
    Tiles,
    step_along_path,
    update_piece,
)
from energymodels.engine._table_kernels import visit as visit_tables
from energymodels.engine._update_kernels import Moments, change_for
from energymodels.terms._call_kernels import call_evaluator, split_energy, split_violation
from energymodels.units._unit_kernels import call_unit_kernel

__all__ = [
    "REPORT_FIELD",
    "Bands",
    "Bench",
    "Graph",
    "Moments",
    "Rungs",
    "Scratch",
    "Tiles",
    "Weights",
    "Wiring",
    "call_evaluator",
    "call_unit_kernel",
    "change_for",
    "place_on_path",
    "refresh_sums",
    "split_energy",
    "split_violation",
    "step_along_path",
    "swap_rungs",
    "update_piece",
    "value_of",
    "visit_functions",
    "visit_tables",
]
