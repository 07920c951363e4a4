"""Aligned sequences in FASTA files, through Biopython."""

import io
import re
from collections.abc import Collection, Hashable, Mapping
from typing import IO, Any

import numpy as np
from Bio.SeqIO.FastaIO import SimpleFastaParser

from energymodels.io.contents import PathLike, read_text
from energymodels.io.data.form import Form
from energymodels.io.data.source import Kinds, Options, Source, visible_groups
from energymodels.model.model import Model
from energymodels.numerics.arrays import Array
from energymodels.units import Categorical, Group

__all__ = ["Alignment"]

_NUCLEOTIDES = set("ACGTUN-X?" + "RYSWKMBDHV")
_LETTER = re.compile(r"[^A-Z*?-]")


class Alignment(Source):
    """A gap, "-" or ".", is a state. "X" and "?" are missing, as is "N" among nucleotides."""

    def __init__(self, path: PathLike, options: Options) -> None:
        super().__init__(str(path))
        self._file = read_text(path, options.encoding)
        records = list(SimpleFastaParser(io.StringIO(self._file.data.decode(), newline=None)))
        sequences = ["".join(text.split()).upper().replace(".", "-") for _, text in records]
        if not any(sequences):
            raise self.error("there are no sequences; each follows a line that starts with '>'")
        for (title, _), sequence in zip(records, sequences, strict=True):
            if odd := _LETTER.search(sequence):
                raise self.error(f"{title!r:.60} holds {odd[0]!r}; expected letters and gaps")
            if len(sequence) != len(sequences[0]):
                raise self.error(
                    f"{title!r:.60} has {len(sequence):,} letters, and the first sequence "
                    f"{len(sequences[0]):,}; align the sequences, and remove any insertions"
                )
        self.n_rows = len(sequences)
        self._letters = np.array(sequences).view("U1").reshape(self.n_rows, -1)
        self._alphabet = set("".join(sequences))

    def groups(self, kinds: Kinds, ignore: Collection[Hashable]) -> list[Group]:
        if kinds or ignore:
            raise self.error("an alignment has no columns to give kinds to or to ignore")
        states = sorted(self._alphabet - set("X?N" if self._alphabet <= _NUCLEOTIDES else "X?"))
        length = self._letters.shape[1]
        self.choices["sequence"] = f"{length:,} categorical units: {''.join(states)}"
        return [Categorical("sequence", length, states=states)]

    def values(
        self, model: Model, *, new_labels: bool = False, absent_columns: bool = False
    ) -> dict[str, Any]:
        group = self._group(model)
        unknown = self._alphabet - set(group.options()["states"])
        if new := "".join(sorted(unknown - set("X?N"))):
            if not new_labels:
                raise self.error(f"the letters {new} are new to the model; write X in their place")
            self.remarks.append(f"the letters {new} are new to the model, and tell it nothing")
        letters = self._letters.astype(object)
        letters[np.isin(self._letters, list(unknown))] = None
        return {group.name: letters}

    def write_completed(
        self, file: IO[bytes], model: Model, completed: Mapping[str, Array], form: Form
    ) -> int:
        group = self._group(model)
        marks = [mark for mark in "X?N" if mark not in group.options()["states"]]
        new = completed[group.name].reshape(self.n_rows, -1)[np.isin(self._letters, marks)]
        letters = iter(new.tolist())

        def fill(found: re.Match[str]) -> str:
            return found["kept"] or (next(letters).lower() if found[0].islower() else next(letters))

        # Titles, and whatever comes before the first, are matched whole so that they are kept.
        kept = r"(?P<kept>(?:\A|(?<=[\r\n]))>[^\r\n]*|\A(?s:.*?)[\r\n](?=>))"
        text = re.sub(f"{kept}|(?i:[{''.join(marks)}])", fill, self._file.data.decode())
        file.write(self._file._replace(data=text.encode()).encoded())
        return len(new)

    def _group(self, model: Model) -> Group:
        group, *others = visible_groups(model)
        if others or not group.has_state_labels or group.size != self._letters.shape[1]:
            raise self.error(
                f"the sequences need one visible group of {self._letters.shape[1]:,} categorical "
                f"units with letters as states, and the model has {[group, *others]!r:.200}"
            )
        return group
