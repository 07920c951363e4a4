"""Files from which a run goes on as if it had never stopped. Reading one runs no code from it."""

import hashlib
import json
import os
import time
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from energymodels.io.atomic import replacing
from energymodels.model.data import Rows
from energymodels.numerics.arrays import Array
from energymodels.numerics.checks import as_number, listing

__all__ = ["Checkpoint", "digest", "digest_rows"]

_FORMAT = "energymodels checkpoint 1"
# Writing may take at most this share of a run.
_MOST_SHARE = 0.1


class Checkpoint:
    """A file for the run that `identity` describes, argument by argument."""

    def __init__(self, path: Any, seconds: float, identity: Mapping[str, str]) -> None:
        if not isinstance(path, str | os.PathLike):
            raise TypeError(f"checkpoint is {path!r}; expected the path of a file")
        self.path, self._identity = Path(path), dict(identity)
        self._seconds, self._due = as_number("checkpoint_seconds", seconds), 0.0

    @property
    def is_due(self) -> bool:
        return time.perf_counter() >= self._due

    def write(self, facts: Mapping[str, Any], arrays: Mapping[str, Array]) -> None:
        began = time.perf_counter()
        header = json.dumps({"format": _FORMAT, "identity": self._identity, "facts": facts})
        members: dict[str, Any] = {"header": np.frombuffer(header.encode(), np.uint8), **arrays}
        with replacing(self.path) as file:
            np.savez(file, **members)
        pause = (time.perf_counter() - began) / _MOST_SHARE if self._seconds else 0
        self._due = time.perf_counter() + max(self._seconds, pause)

    def read(self) -> tuple[dict[str, Any], dict[str, Array]] | None:
        """What was last written, if anything. Another run's file, or any other, is refused."""
        if not self.path.exists() or (self.path.is_file() and not self.path.stat().st_size):
            return None
        with self.path.open("rb") as file:
            try:
                arrays = dict(np.load(file, allow_pickle=False))
                header = json.loads(arrays.pop("header").tobytes())
                if header["format"] != _FORMAT:
                    raise ValueError(header["format"])
            except MemoryError:
                raise
            except Exception as error:  # A damaged file can fail anywhere in zipfile or NumPy.
                raise ValueError(
                    f"checkpoint is {str(self.path)!r}, which is damaged or is no checkpoint of "
                    "this version; choose another path, or delete the file to start again"
                ) from error
        if other := [
            k for k, value in self._identity.items() if header["identity"].get(k) != value
        ]:
            raise ValueError(
                f"checkpoint is {str(self.path)!r}, which a run with another "
                f"{listing(other, quote=False)} wrote; repeat that call to resume it, or choose "
                "another path, or delete the file to start again"
            )
        return header["facts"], arrays


def digest(arrays: Iterable[Array]) -> str:
    total = hashlib.sha256()
    for array in arrays:
        total.update(np.asarray(array, np.float64).tobytes())
    return total.hexdigest()


def digest_rows(rows: Rows) -> str:
    return digest(x for batch in rows.batches(2**18) for x in rows.take(batch).values())
