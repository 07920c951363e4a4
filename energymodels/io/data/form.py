"""How a model's training table was written, so that later tables can be written alike."""

from collections.abc import Hashable, Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

from energymodels.io.data.numerals import MARKS, Style, fits

__all__ = ["Form"]


@dataclass(frozen=True)
class Form:
    """The modelled columns in order, with the file's delimiter and its markers of missing values.

    `marked` says that a spreadsheet will need a byte-order mark to recognise UTF-8.
    """

    styles: Mapping[Hashable, Style] = field(default_factory=dict)
    delimiter: str = ","
    # How many columns there were, if they had no names.
    n_unnamed: int = 0
    marked: bool = False
    missing: list[str] | None = None

    def to_notes(self) -> dict[str, Any]:
        columns = [[name, style._asdict()] for name, style in self.styles.items()]
        return {"table": asdict(self) | {"styles": columns}}

    @classmethod
    def from_notes(cls, notes: Mapping[str, Any]) -> "Form":
        try:
            fields = dict(notes.get("table", {}))
            fields["styles"] = {name: Style(**style) for name, style in fields.get("styles", [])}
            form = cls(**fields)
            if len(form.delimiter) == 1 and all(map(_writes_numbers, form.styles.values())):
                return form
        except (TypeError, ValueError, AttributeError):
            pass
        raise ValueError("the model file's notes on its table are damaged; fit the model again")


def _writes_numbers(style: Style) -> bool:
    is_rounding = style.decimals is None or style.decimals in range(10)
    return style.mark in tuple(MARKS) and is_rounding and fits(style.texts([1234.5])[0], style.mark)
