"""What every kind of data file can do, and how to read one."""

import abc
import re
from collections.abc import Collection, Hashable, Mapping
from dataclasses import dataclass
from typing import IO, Any

from energymodels.io.contents import FormatError
from energymodels.io.data.form import Form
from energymodels.io.data.numerals import MARKS
from energymodels.model.model import Model
from energymodels.numerics.arrays import Array
from energymodels.units import Group

__all__ = ["Kinds", "Options", "Source", "visible_groups"]

# Kinds of unit by column. The key None stands for all the other columns.
Kinds = Mapping[Any, str]


@dataclass(frozen=True)
class Options:
    """How to read delimited text. Whatever is None is found from the file."""

    encoding: str | None = None
    delimiter: str | None = None
    decimal: str | None = None
    header: bool | None = None
    missing: Collection[str] | None = None

    def __post_init__(self) -> None:
        if self.delimiter is not None and not re.fullmatch(r"[\x01-\x09\x1c-!#-~]", self.delimiter):
            raise ValueError(
                f"delimiter is {self.delimiter!r}; expected one ASCII character, such as ';'"
            )
        if self.decimal not in (None, *MARKS):
            raise ValueError(f"decimal is {self.decimal!r}; expected '.' or ','")
        if isinstance(self.missing, str) or not all(isinstance(m, str) for m in self.missing or ()):
            raise TypeError(
                f"missing is {self.missing!r}; expected a list of texts, such as ['NA']"
            )


class Source(abc.ABC):
    """Rows of data. `remarks` say what was decided about them that their owner should know."""

    n_rows: int

    def __init__(self, name: str) -> None:
        self.name = name
        self.remarks: list[str] = []
        # For each column, once `groups` has run: what it became, or why it was left out.
        self.choices: dict[Hashable, str] = {}

    @abc.abstractmethod
    def groups(self, kinds: Kinds, ignore: Collection[Hashable]) -> list[Group]:
        """Visible units that suit the data."""

    @abc.abstractmethod
    def values(
        self, model: Model, *, new_labels: bool = False, absent_columns: bool = False
    ) -> dict[str, Any]:
        """The data by group. What a switch allows is read as missing, and is else an error."""

    @abc.abstractmethod
    def write_completed(
        self, file: IO[bytes], model: Model, completed: Mapping[str, Array], form: Form
    ) -> int:
        """Write the file again with its gaps filled, and count them."""

    def form(self, model: Model) -> Form:
        return Form()

    def check_against(self, model: Model, form: Form) -> None:  # noqa: B027
        """Refuse columns that would be taken for the training table's, and are not."""

    def take_remarks(self) -> list[str]:
        remarks, self.remarks = self.remarks, []
        return [f"{self.name}: {remark}" for remark in remarks]

    def error(self, cause: str) -> FormatError:
        return FormatError(f"{self.name}: {cause}")


def visible_groups(model: Model) -> list[Group]:
    if not (groups := [group for group in model.groups.values() if not group.hidden]):
        raise ValueError("the model has no visible units; declare a group without hidden = true")
    return groups
