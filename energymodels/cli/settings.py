"""Options that stand for objects: `--sampler gibbs`, `--rule pcd:k=10` and `--given sex=male`."""

import argparse
import ast
import inspect
from collections.abc import Mapping
from typing import Any

import numpy as np

import energymodels
from energymodels.io.data.column import CellError, Column
from energymodels.io.data.form import Form
from energymodels.io.data.labels import name_key
from energymodels.io.data.matching import column_names, encode, finder
from energymodels.io.data.numerals import Style, fits
from energymodels.model.model import Model
from energymodels.model.states import decoded
from energymodels.numerics.arrays import Array
from energymodels.numerics.checks import unknown_name
from energymodels.registry import SAMPLERS
from energymodels.units import Group

__all__ = ["add_target", "build", "given_of", "public_classes", "sampler_of"]


def public_classes(*bases: type) -> dict[str, type]:
    """The library's usable classes of these kinds, by their names in lower case."""
    return {
        name.lower(): kind
        for name, kind in vars(energymodels).items()
        if isinstance(kind, type) and issubclass(kind, bases) and not inspect.isabstract(kind)
    }


def build(option: str, text: str | None, kinds: Mapping[str, Any]) -> Any:
    """The object that NAME, NAME:VALUE or NAME:KEY=VALUE,KEY=VALUE describes."""
    if text is None:
        return None
    name, _, settings = text.partition(":")
    known = {name_key(key).replace("-", ""): key for key in kinds}
    if (key := name_key(name).replace("-", "")) not in known:
        raise unknown_name(option, name, kinds)
    kind, values, keywords = kinds[known[key]], [], {}
    for setting in filter(None, settings.split(",")):
        keyword, _, value = setting.rpartition("=")
        keyword, names = keyword.strip().replace("-", "_"), inspect.signature(kind).parameters
        if not keyword:
            values.append(_literal(value))
        elif keyword in names:
            keywords[keyword] = _literal(value)
        else:
            raise unknown_name(f"{option} {name}", keyword, names)
    try:
        return kind(*values, **keywords)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{option} {text}: {error}") from None


def add_target(parser: argparse.ArgumentParser, default_sampler: str) -> None:
    add = parser.add_argument
    add(
        "--sampler",
        metavar="NAME[:KEY=VALUE,…]",
        default=default_sampler,
        help="such as gibbs, tempering or automatic:budget=60 (default: %(default)s)",
    )
    add(
        "--given",
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="hold a column at a value, or a group at values such as 1,0,?,1; may be repeated",
    )
    add("--beta", type=float, default=1.0, help="the inverse temperature (default: 1)")


def sampler_of(options: argparse.Namespace) -> Any:
    return build("--sampler", options.sampler, SAMPLERS)


def given_of(options: argparse.Namespace, model: Model, form: Form) -> dict[str, Array] | None:
    if not options.given:
        return None
    places: list[tuple[Any, Group, slice]] = []
    for group in model.groups.values():
        places += [(name, group, slice(i, i + 1)) for i, name in enumerate(column_names(group))]
        places += [(group.name, group, slice(None))] * (group.size > 1)
    find, given = finder(name for name, _, _ in places), dict[Group, Array]()
    for setting in options.given:
        # A name or a value may itself hold "=".
        splits = [(setting[:i], setting[i + 1 :]) for i, c in enumerate(setting) if c == "="]
        if not splits:
            raise ValueError(f"--given is {setting!r}; expected NAME=VALUE")
        name, text = next((split for split in splits if find(split[0])), splits[0])
        if not find(name):
            raise unknown_name("--given", name, (name for name, _, _ in places))
        column, group, units = places[find(name)[0]]
        x = given.setdefault(group, np.full(group.size, np.nan))[units]
        cells = text.split(",") if len(x) > 1 else [text]
        if len(cells) not in (1, len(x)):
            raise ValueError(f"--given {name} has {len(cells)} values; expected {len(x)}, or one")
        x[:] = _numbers(f"--given {setting}", cells, group, form.styles.get(column))
    return {group.name: decoded(group, x) for group, x in given.items()}


def _numbers(option: str, cells: list[str], group: Group, trained: Style | None) -> Array:
    """Cells are read with the training column's decimal mark, if they are written as it was."""
    from energymodels.io.data.texts import Texts

    style, text = trained or Style(), ",".join(cells)
    is_alike = fits(text, style.mark) and ("." not in text or style.thousands == ".")
    mark = style.mark if is_alike else "."
    column = Column.from_text("", Texts(cells), np.arange(len(cells)), mark, None)
    if conflict := trained and column.conflict_with(trained):
        raise ValueError(f"{option} {conflict}")
    try:
        x, unknown = encode(column, group)
    except CellError as error:
        raise ValueError(f"{option} holds {cells[error.args[0][0]]!r}, {error.args[1]}") from None
    if len(unknown):
        raise unknown_name(option, cells[unknown[0]], group.options()["states"])
    return x


def _literal(text: str) -> Any:
    try:
        return ast.literal_eval(text.strip().capitalize())
    except (ValueError, SyntaxError):
        return text.strip()
