"""Mostly empty tables, whose absent cells are no part of their row's model."""

from typing import Any

import numpy as np
from scipy import sparse

from energymodels.model.data import Rows
from energymodels.model.directed import Directed
from energymodels.model.model import Model, check_model
from energymodels.numerics.arrays import Array
from energymodels.numerics.checks import as_floats

__all__ = ["SparseRows", "SparseTable"]


class SparseRows(Rows):
    """An absent unit is held where no weight sees it, which leaves each row a model of its own."""

    def __init__(self, argument: str, data: "SparseTable", model: Model) -> None:
        check_model(model)
        if isinstance(model, Directed):
            raise ValueError(
                f"{argument} is a SparseTable, and units cannot be dropped from a directed model; "
                "pass an array with NaN, whose missing leaves drop out exactly"
            )
        self.groups = self.visible = [g for g in model.groups.values() if not g.hidden]
        if len(self.groups) != 1 or model.inputs or model.encoded_evidence:
            raise ValueError(
                f"{argument} is a SparseTable, whose columns are one visible group; the model has "
                f"{len(self.groups)} groups that are not hidden, or has evidence"
            )
        if model.polynomial.tables or model.polynomial.functions:
            raise ValueError(
                f"{argument} is a SparseTable, and units cannot be dropped from the model's tables "
                "or functions; join them with em.Coupling or em.Product"
            )
        (self.group,), self.layout, self.n_rows = self.groups, model.layout, data.shape[0]
        if data.shape[1] != self.group.size or not self.n_rows:
            raise ValueError(
                f"{argument} has shape {data.shape}; expected (rows, {self.group.size}), a column "
                f"for each unit of {self.group.name!r}; SparseTable.from_cells takes a shape="
            )
        is_known = ~np.isnan(data.values)
        distinct, which = np.unique(data.values[is_known], return_inverse=True)
        values = self.group.encode(argument, distinct)[which]
        # The known cells, with values as numbers. Zeros are stored like any other value.
        self.cells = sparse.csr_array(
            (values, (data.rows[is_known], data.columns[is_known])), data.shape
        )
        self._sources = {self.group.name: (self.cells, slice(None))}
        self._unseen = -1.0 if self.group.state_shape else 0.0
        self.is_conditional, self.has_missing, self.has_probabilities = True, False, False

    @property
    def conditions_vary(self) -> bool:
        return True

    def take(self, rows: Array | slice, rng: np.random.Generator | None = None) -> dict[str, Array]:
        return self._dense(rows, is_open=False)

    def conditions(self, rows: Array | slice) -> dict[str, Array]:
        return self._dense(rows, is_open=True)

    def _dense(self, rows: Array | slice, is_open: bool) -> dict[str, Array]:
        cells = self.cells[rows].tocoo()
        values = np.full(cells.shape, self._unseen, np.float32 if self.group.n_states else float)
        values[cells.coords] = np.nan if is_open else cells.data
        return {self.group.name: values}


class SparseTable:
    """Data in which only some cells exist, such as ratings with a row for each user.

    The cells are a SciPy matrix's stored entries, zeros included. Each row is modelled by the
    graph less the units that it has no cell for, so `fit` and `complete` cost time and memory for
    the cells alone. A stored NaN asks `complete` for that cell, and is otherwise absent.

    >>> table = SparseTable.from_cells([0, 0, 2], [1, 3, 0], [5, 4, 1])
    >>> table, table.values.tolist()
    (SparseTable(3 × 4, 3 cells), [5.0, 4.0, 1.0])
    """

    rows_type = SparseRows

    def __init__(self, matrix: Any) -> None:
        if not (sparse.issparse(matrix) and matrix.ndim == 2):
            raise TypeError(
                f"matrix is a {type(matrix).__name__}; expected a SciPy sparse matrix, "
                "or use SparseTable.from_cells(rows, columns, values)"
            )
        cells = matrix.tocoo()
        self.shape: tuple[int, int] = cells.shape
        self.rows, self.columns = (np.array(index) for index in cells.coords)
        self.values: Array = np.array(as_floats("values", cells.data), np.float64)
        places = np.sort(self.rows.astype(np.int64) * self.shape[1] + self.columns)
        if len(repeats := places[1:][places[1:] == places[:-1]]):
            cell = divmod(int(repeats[0]), self.shape[1])
            raise ValueError(f"the cell {cell} has more than one value; keep one for each cell")

    @classmethod
    def from_cells(
        cls, rows: Any, columns: Any, values: Any, shape: tuple[int, int] | None = None
    ) -> "SparseTable":
        """From each cell's row, column and value. The cells keep this order."""
        coordinates = np.asarray(rows), np.asarray(columns)
        for name, index in zip(("rows", "columns"), coordinates, strict=True):
            if index.dtype.kind not in "iu" or index.ndim != 1 or index.min(initial=0) < 0:
                raise ValueError(
                    f"{name} holds {index.dtype} values such as {index.flat[:1].tolist()}; "
                    "expected positions from 0, as np.unique(ids, return_inverse=True)[1] gives"
                )
        return cls(sparse.coo_array((as_floats("values", values), coordinates), shape))

    def __repr__(self) -> str:
        return f"SparseTable({self.shape[0]:,} × {self.shape[1]:,}, {len(self.values):,} cells)"
