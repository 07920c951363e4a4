"""Files."""

from energymodels.io.contents import FormatError
from energymodels.io.gset import read_gset
from energymodels.io.model_file import load, save
from energymodels.io.uai import read_evidence, read_uai
from energymodels.io.uai_writer import write_evidence, write_uai

__all__ = [
    "FormatError",
    "load",
    "read_evidence",
    "read_gset",
    "read_uai",
    "save",
    "write_evidence",
    "write_uai",
]
