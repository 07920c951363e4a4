"""Named columns, matched to a model's units."""

import contextlib
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from typing import IO, Any, NamedTuple

import numpy as np

from energymodels.io.contents import FormatError
from energymodels.io.data.column import CellError, Column
from energymodels.io.data.form import Form
from energymodels.io.data.kinds import Choice, choose, gather
from energymodels.io.data.labels import as_text
from energymodels.io.data.matching import column_names, encode, finder
from energymodels.io.data.numerals import Style
from energymodels.io.data.source import Kinds, Source, visible_groups
from energymodels.model.model import Model
from energymodels.model.states import decoded, misspellings
from energymodels.numerics.arrays import Array
from energymodels.numerics.checks import listing, unknown_name
from energymodels.units import Group

__all__ = ["Gaps", "Table"]

# Fewer values than this say little about how a column is rounded, or about its sign.
_TELLING = 20


class Place(NamedTuple):
    """A unit, the name of its column, and that column's position if the table has it."""

    group: Group
    unit: int
    name: Hashable
    position: int | None


class Gaps(NamedTuple):
    """The rows that a column lacks, and their new values as a group's numbers."""

    place: Place
    rows: Array
    values: Array
    style: Style


class Table(Source):
    def __init__(self, name: str, columns: Sequence[Column]) -> None:
        super().__init__(name)
        self.columns, self._find = columns, finder(column.name for column in columns)
        self._places: dict[tuple[Model, bool], list[Place]] = {}
        lengths = {len(column.codes) for column in columns}
        if len(lengths) > 1:
            raise self.error(f"the columns have different lengths, {listing(sorted(lengths))}")
        self.n_rows = max(lengths, default=0)
        if not self.n_rows:
            raise self.error("there are no rows of data")

    def where(self, row: int) -> str:
        return f"row {row + 1}"

    def groups(self, kinds: Kinds, ignore: Collection[Hashable]) -> list[Group]:
        asked = {self._position("kinds", name): kinds[name] for name in kinds if name is not None}
        ignored, chosen = {self._position("ignore", name) for name in ignore}, []
        for position, column in enumerate(self.columns):
            with self._citing(column):
                choice = Choice(None, reason="ignored")
                if position not in ignored:
                    choice = self._choose(column, asked.get(position, kinds.get(None)))
            if choice.kind is not None:
                self._position("the table", column.name)
                chosen.append((column.name, choice))
            if column.name != "" or column.n_known:
                self.choices[column.name] = str(choice)
        if not chosen:
            reasons = listing((f"{k!r} is {why}" for k, why in self.choices.items()), 3, False)
            raise self.error(f"no column can be modelled ({reasons}); give some a kind")
        return gather(chosen)

    def values(
        self, model: Model, *, new_labels: bool = False, absent_columns: bool = False
    ) -> dict[str, Any]:
        x: dict[str, Array] = {
            g.name: np.full((g.size, self.n_rows), np.nan, _floats(g))
            for g in visible_groups(model)
        }
        for group, unit, _, position in self.places(model, absent_columns):
            if position is not None:
                column = self.columns[position]
                with self._citing(column):
                    by_cell, unknown = encode(column, group)
                    if len(unknown) and not new_labels:
                        raise CellError(unknown, f"but {group.remedy(by_cell, False)}")
                    if _needs_values(model, group) and np.isnan(by_cell).any():
                        gaps = np.flatnonzero(np.isnan(by_cell))
                        raise CellError(gaps, "but an input must be known in every row")
                if len(unknown):
                    labels = listing(column.cells[code] for code in unknown)
                    self.remarks.append(
                        f"column {column.name!r} has labels that are new to the model, {labels}; "
                        "they tell it nothing about their rows"
                    )
                x[group.name][unit] = by_cell.astype(_floats(group)).take(column.codes)
        return {name: decoded(model.groups[name], values.T) for name, values in x.items()}

    def write_completed(
        self, file: IO[bytes], model: Model, completed: Mapping[str, Array], form: Form
    ) -> int:
        gaps = list(self._gaps(model, completed, form))
        self.write_filled(file, gaps)
        modelled = {place.position for place in self.places(model, True)}
        others = (column for i, column in enumerate(self.columns) if i not in modelled)
        if names := [c.name for c in others if c.name != "" and c.missing.any()]:
            self.remarks.append(
                f"the gaps in {listing(names)} remain, as the model has no such units"
            )
        return sum(len(gap.rows) for gap in gaps)

    def write_filled(self, file: IO[bytes], gaps: Sequence[Gaps]) -> None:
        raise TypeError("a data frame is not a file; fill it with em.complete")

    def form(self, model: Model) -> Form:
        names = {p.position: p.name for p in self.places(model, True) if p.position is not None}
        return Form({names[position]: _style(self.columns[position]) for position in sorted(names)})

    def check_against(self, model: Model, form: Form) -> None:
        for _, _, name, position in self.places(model, True):
            if position is None or name not in form.styles:
                continue
            if conflict := self.columns[position].conflict_with(form.styles[name]):
                raise self.error(f"column {name!r} {conflict}")

    def places(self, model: Model, may_lack: bool) -> list[Place]:
        """Columns match units by name; if units have no labels and no name matches, in order."""
        if (key := (model, may_lack)) not in self._places:
            self._places[key] = self._match(model, may_lack)
        return self._places[key]

    def _match(self, model: Model, may_lack: bool) -> list[Place]:
        groups = visible_groups(model)
        places = [
            Place(
                group, unit, name, self._position("the model", name) if self._find(name) else None
            )
            for group in groups
            for unit, name in enumerate(column_names(group))
        ]
        # Of the units "x" and "X", the column "x" belongs to the first alone.
        names = {as_text(place.name) for place in places}
        for index, (_, _, name, position) in enumerate(places):
            found = as_text(name if position is None else self.columns[position].name)
            if found != as_text(name) and found in names:
                places[index] = places[index]._replace(position=None)
        absent = [place for place in places if place.position is None]
        if len(absent) == len(places) and not any(group.labels for group in groups):
            named = [i for i, column in enumerate(self.columns) if column.name != ""]
            if len(named) == len(places):
                return [p._replace(position=i) for p, i in zip(places, named, strict=True)]
            if any(group.size > 1 for group in groups):
                raise self.error(
                    f"there are {len(named):,} columns, and the model has {len(places):,} visible "
                    "units; give the units labels to choose columns by name"
                )
        self._check_absent(model, places, absent, may_lack)
        return places

    def _check_absent(
        self, model: Model, places: list[Place], absent: list[Place], may_lack: bool
    ) -> None:
        used = {place.position for place in places}
        others = (column.name for i, column in enumerate(self.columns) if i not in used)
        for name, column in misspellings((place.name for place in absent), others):
            raise self.error(
                f"there is no column {name!r}; rename {column!r} if that is it, or else add an "
                "empty column"
            )
        needed = [place for place in absent if place.group.name not in model.encoded_evidence]
        if may_lack and len(absent) < len(places):
            needed = [place for place in needed if place.group.name in model.inputs]
        if needed:
            raise self.error(
                f"there is no column for {listing(place.name for place in needed)}; "
                f"the columns are {listing(column.name for column in self.columns)}"
            )

    def _choose(self, column: Column, kind: str | None) -> Choice:
        choice = choose(column, kind)
        if column.is_written and len(column.words) and "states" in dict(choice.options):
            cells = ((column.cells[code].strip(), label) for code, label in column.labels.items())
            if merged := {f"{cell!r} as {label!r}" for cell, label in cells if cell != label}:
                shown = listing(sorted(merged), 3, quote=False)
                self.remarks.append(f"column {column.name!r} reads {shown}")
        return choice

    def _gaps(self, model: Model, completed: Mapping[str, Array], form: Form) -> Iterator[Gaps]:
        for place in self.places(model, True):
            group, rows, column = place.group, np.arange(self.n_rows), None
            if place.position is None:
                self.remarks.append(f"added the column {place.name!r}, which the model has")
            else:
                column = self.columns[place.position]
                is_gap = column.missing & np.isnan(encode(column, group)[0])
                rows = np.flatnonzero(is_gap[column.codes])
            style = _style_to_fill(column, form.styles.get(place.name))
            found = completed[group.name].reshape(self.n_rows, -1)[rows, place.unit]
            if len(rows):
                yield Gaps(place, rows, group.encode("the completion", found), style)

    def _position(self, asker: str, name: Hashable) -> int:
        found = self._find(name)
        if not found:
            raise self.error(str(unknown_name(asker, name, (c.name for c in self.columns))))
        if len(found) > 1:
            numbers = " and ".join(str(position + 1) for position in found[:2])
            raise self.error(f"columns {numbers} are both named {name!r}; rename one")
        return found[0]

    @contextlib.contextmanager
    def _citing(self, column: Column) -> Iterator[None]:
        try:
            yield
        except CellError as error:
            codes, cause = error.args
            row = column.first_row(codes)
            raise FormatError(
                f"{self.name}, {self.where(row)}: column {column.name!r} holds "
                f"{column.cell(row)!r:.60}, {cause}"
            ) from None


def _style(column: Column) -> Style:
    is_telling = column.n_known >= _TELLING
    return column.style if is_telling else column.style._replace(signed=True)


def _style_to_fill(column: Column | None, trained: Style | None) -> Style:
    """The column's own notation, with the precision and sign of the training data as well."""
    if column is None or not len(column.levels):
        return trained or Style()
    own = column.style
    if trained is None:
        return own._replace(
            signed=True, decimals=own.decimals if column.n_known >= _TELLING else None
        )
    if own.decimals is None or trained.decimals is None:
        return own._replace(signed=own.signed or trained.signed, decimals=None)
    decimals = max(own.decimals, trained.decimals)
    return own._replace(signed=own.signed or trained.signed, decimals=decimals)


def _needs_values(model: Model, group: Group) -> bool:
    return group.name in model.inputs and group.name not in model.encoded_evidence


def _floats(group: Group) -> type:
    return np.float32 if group.n_states else np.float64
