"""Specs: models declared in TOML. Reader and writer load on first use, to spare start-up."""

from energymodels.io.contents import PathLike
from energymodels.model.model import Model

__all__ = ["read_spec", "write_spec"]


def read_spec(path: PathLike) -> Model:
    """Read a model from a TOML file of groups and terms, whose keys are the Python arguments.

    >>> import pathlib, tempfile
    >>> path = pathlib.Path(tempfile.mkdtemp(), "chain.toml")
    >>> _ = path.write_text('''
    ... groups.s = { kind = "spin", shape = 8 }
    ... terms = [{ kind = "product", units = ["s[:-1]", "s[1:]"], weight = 0.5 }]
    ... ''')
    >>> read_spec(path)
    Model(Spin('s', 8), Product(s, s; 7 cliques))
    """
    from energymodels.io.spec.reader import read

    return read(path)


def write_spec(model: Model, path: PathLike, *, values: bool = True) -> None:
    """Write the TOML that `read_spec` turns back into this model.

    With `values=False` it holds the architecture: what `fit` would learn for each unit and edge is
    left out, and fixed or shared values stay.
    """
    from energymodels.io.spec.writer import write

    write(model, path, values)
