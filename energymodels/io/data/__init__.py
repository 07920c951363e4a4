"""Users' data: tables, arrays and alignments, and the models that suit them."""

from energymodels.io.data.formats import from_table, open_data, read_data
from energymodels.io.data.source import Options, Source

__all__ = ["Options", "Source", "from_table", "open_data", "read_data"]
