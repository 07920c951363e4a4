"""Specs: models declared in TOML."""

from energymodels.io.spec.reader import read_spec
from energymodels.io.spec.writer import write_spec

__all__ = ["read_spec", "write_spec"]
