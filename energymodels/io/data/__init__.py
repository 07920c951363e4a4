"""Users' data: tables, arrays and alignments. The readers load on first use, to spare start-up."""

from collections.abc import Collection, Hashable, Mapping
from typing import Any

from energymodels.model.model import Model, check_model

__all__ = ["from_table", "read_data"]


def from_table(
    table: Any,
    *,
    hidden: int | None = None,
    kinds: str | Mapping[Any, str] | None = None,
    ignore: Collection[Hashable] = (),
    **options: Any,
) -> Model:
    """An untrained model with a unit for each useful column, ready for `fit`.

    `table` is a pandas or polars frame, a mapping from names to columns, an array or a path.
    Text and numbers with few values are categorical, 0 and 1 binary, and other numbers Gaussian.
    Identifiers, dates, free text and constants are left out, as is whatever `ignore` names.
    `kinds` maps columns to other kinds of unit, such as "gaussian" or "input". `hidden` is the
    number of hidden bits; by default the hidden layer follows from the table.
    The `options` are those of `read_data`.

    >>> table = {"id": [7, 8, 9], "mass": [3.1, 4.7, 4.2], "sex": ["f", "m", "m"]}
    >>> list(from_table(table, hidden=0).groups.values())
    [Gaussian('mass', ()), Categorical('sex', (), states=('f', 'm'))]
    """
    from energymodels.io.data.formats import model_for, open_data
    from energymodels.io.data.source import Options

    return model_for(open_data(table, Options(**options)), hidden, kinds, ignore)


def read_data(source: Any, model: Model, **options: Any) -> dict[str, Any]:
    """A file's rows as a mapping by group, which `fit` and every query take.

    It reads delimited text, Parquet, npy, npz ("file.npz:name" for one array), IDX and FASTA, or a
    table as `from_table` takes it. Columns match units by name. For text, `encoding`, `delimiter`,
    `decimal`, `header` and `missing`, a list of texts, override what is found from the file.

    >>> table = {"Sex": ["F", None], "mass": [3.1, 4.7]}
    >>> from energymodels import Categorical
    >>> read_data(table, Model(Categorical("sex", states=["f", "m"])))["sex"].tolist()
    [['f'], [None]]
    """
    from energymodels.io.data.formats import open_data
    from energymodels.io.data.source import Options

    check_model(model)
    return open_data(source, Options(**options)).values(model)
