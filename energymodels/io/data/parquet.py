"""Parquet files, through pyarrow."""

from collections.abc import Sequence
from decimal import Decimal
from typing import IO, Any

import pyarrow
from pyarrow import parquet, types

from energymodels.io.contents import FormatError, PathLike
from energymodels.io.data.column import Column
from energymodels.io.data.labels import as_text
from energymodels.io.data.table import Gaps, Table

__all__ = ["Parquet"]

_MOST_CELLS = 2**30


class Parquet(Table):
    def __init__(self, path: PathLike) -> None:
        with open(path, "rb") as file:
            try:
                reader = parquet.ParquetFile(file, page_checksum_verification=True)
                if (count := reader.metadata.num_rows * reader.metadata.num_columns) > _MOST_CELLS:
                    raise FormatError(f"{path} has {count:,} cells; the limit is {_MOST_CELLS:,}")
                self._table = reader.read()
            except (pyarrow.ArrowException, OSError) as error:
                raise FormatError(f"{path} is damaged, or is not Parquet: {error}") from None
        indexes = (self._table.schema.pandas_metadata or {}).get("index_columns", [])
        columns = [
            Column.from_values("" if name in indexes else name, _plain(values))
            for name, values in zip(self._table.column_names, self._table.columns, strict=True)
        ]
        super().__init__(str(path), columns)

    def write_filled(self, file: IO[bytes], gaps: Sequence[Gaps]) -> None:
        table = self._table
        for (group, _, name, position), rows, x, style in gaps:
            new = group.decode(x if group.n_states else style.rounded(x)).tolist()
            if position is None:
                table = table.append_column(as_text(name), pyarrow.array(new))
                continue
            field, values = table.field(position), table.column(position).to_pylist()
            for row, value in zip(rows.tolist(), new, strict=True):
                values[row] = _as_type(value, field.type)
            if types.is_null(field.type):
                field = field.with_type(pyarrow.array(values).type)
            try:
                table = table.set_column(position, field, pyarrow.array(values, field.type))
            except (pyarrow.ArrowException, OverflowError) as error:
                raise self.error(f"column {name!r} cannot hold its new values: {error}") from None
        parquet.write_table(table, file)


def _plain(values: Any) -> Any:
    """Numbers as an array, and anything else as a list, so that no null becomes a value."""
    is_number = types.is_integer(values.type) or types.is_floating(values.type)
    return values.to_numpy() if is_number else values.to_pylist()


def _as_type(value: Any, kind: Any) -> Any:
    if types.is_boolean(kind):
        return bool(value)
    if types.is_decimal(kind):
        return round(Decimal(value), kind.scale)
    return round(value) if types.is_integer(kind) and isinstance(value, float) else value
