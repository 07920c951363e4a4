"""The axes that a picture goes on, and text that stays text."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes

__all__ = ["LITERAL", "axes_or_new", "legend", "short"]

# With these options, matplotlib reads neither formulas nor TeX in a name.
LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}


def axes_or_new(ax: "Axes | None") -> "Axes":
    try:
        from matplotlib.axes import Axes
    except ModuleNotFoundError as error:
        error.add_note("Plots need matplotlib: pip install matplotlib")
        raise
    if ax is None:
        from matplotlib import pyplot

        return pyplot.subplots(layout="constrained")[1]
    if not isinstance(ax, Axes):
        raise TypeError(
            f"ax is a {type(ax).__name__}; expected one matplotlib Axes, with options by keyword"
        )
    return ax


def short(label: Any, most: int = 24) -> str:
    """A name or label on one line, cut in the middle, since long names often share a start."""
    text = "".join(letter if letter.isprintable() else " " for letter in str(label))
    return text if len(text) <= most else f"{text[: most // 2]}…{text[1 - most // 2 :]}"


def legend(ax: "Axes", handles: Sequence["Artist"], labels: Iterable[str], **style: Any) -> None:
    # The labels go in afterwards, because matplotlib drops those that start with an underscore.
    box = ax.legend(handles, [" "] * len(handles), frameon=False, **style)
    for text, label in zip(box.get_texts(), labels, strict=True):
        text.set(text=short(label), **LITERAL)
