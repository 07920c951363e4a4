"""Public names."""

from energymodels.io.data import from_table, read_data
from energymodels.io.spec import read_spec, write_spec

__all__ = ["from_table", "read_data", "read_spec", "write_spec"]
