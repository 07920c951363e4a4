"""Public names."""

from energymodels.io.data import from_table, read_data

__all__ = ["from_table", "read_data"]
