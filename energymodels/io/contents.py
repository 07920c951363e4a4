"""A file's bytes and text, unpacked if its name ends in `.gz`."""

import codecs
import contextlib
import gzip
import os
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, NamedTuple, TypeAlias

from energymodels.io.atomic import replacing

__all__ = ["FormatError", "PathLike", "Text", "read_bytes", "read_text", "suffix_of", "writing"]

PathLike: TypeAlias = str | os.PathLike[str]

MOST_BYTES = 2**30
_PIECE = 2**22


class FormatError(ValueError):
    """A file does not follow its format. The message has the path, the line and the cause."""


class Text(NamedTuple):
    """A file's text as UTF-8, with the encoding and byte-order mark that give its bytes back."""

    data: bytes
    encoding: str = "utf-8"
    is_marked: bool = False

    def encoded(self) -> bytes:
        data = codecs.BOM_UTF8 * self.is_marked + self.data
        try:
            return data if self.encoding == "utf-8" else data.decode().encode(self.encoding)
        except UnicodeEncodeError as error:
            raise FormatError(
                f"{error.object[error.start]!r} cannot be written in the file's encoding, "
                f"{self.encoding}; save the file as UTF-8"
            ) from None


def suffix_of(path: PathLike) -> str:
    """The suffix that names the format, in lower case: ".csv" for "A.CSV.gz"."""
    return Path(Path(path).name.lower().removesuffix(".gz")).suffix


def read_bytes(path: PathLike, most_bytes: int = MOST_BYTES) -> bytes:
    pieces, n_bytes = [], 0
    try:
        with gzip.open(path) if _is_packed(path) else open(path, "rb") as file:
            claimed = os.fstat(file.fileno()).st_size
            size = max(claimed, _PIECE)
            while max(claimed, n_bytes) <= most_bytes and (piece := file.read(size)):
                pieces.append(piece)
                n_bytes += len(piece)
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise FormatError(f"{path} is damaged, or is not a gzip file: {error}") from None
    if max(claimed, n_bytes) > most_bytes:
        raise FormatError(f"{path} exceeds the limit of {most_bytes:,} bytes")
    return b"".join(pieces)


def read_text(path: PathLike, encoding: str | None = None, most_bytes: int = MOST_BYTES) -> Text:
    """By default the file is UTF-8, UTF-16 with a byte-order mark, or else Windows-1252."""
    raw = read_bytes(path, most_bytes)
    try:
        encoding = codecs.lookup(encoding or _encoding_of(raw)).name.removesuffix("-sig")
        if encoding == "utf-16":  # Named with its byte order, it leaves the mark in the text.
            encoding += "-be" if raw.startswith(codecs.BOM_UTF16_BE) else "-le"
        data = raw if encoding == "utf-8" and raw.isascii() else raw.decode(encoding).encode()
    except LookupError:
        raise ValueError(f"encoding is {encoding!r}; expected one such as 'cp1251'") from None
    except UnicodeError:
        data = b"\0\0"
    if b"\0\0" in data[:1000]:
        raise FormatError(
            f"{path} is not {encoding} text; save it as UTF-8, or unpack it if it is compressed"
        )
    assert encoding is not None
    return Text(data.removeprefix(codecs.BOM_UTF8), encoding, data.startswith(codecs.BOM_UTF8))


@contextlib.contextmanager
def writing(path: PathLike) -> Iterator[IO[bytes]]:
    """A file that takes the place of `path` only once it is whole."""
    with replacing(path) as file:
        if _is_packed(path):
            # With no name and no time in the header, equal contents give equal files.
            with gzip.GzipFile("", "wb", compresslevel=6, fileobj=file, mtime=0) as packed:
                yield packed  # type: ignore[misc]
        else:
            yield file


def _is_packed(path: PathLike) -> bool:
    return os.fspath(path).lower().endswith(".gz")


def _encoding_of(raw: bytes) -> str:
    from charset_normalizer import from_bytes

    # Tables are not prose, so nothing is judged by how it reads: the first that decodes wins.
    match = from_bytes(
        raw,
        cp_isolation=["utf_8", "utf_16", "cp1252"],
        steps=1,
        chunk_size=1,
        threshold=float("inf"),
        preemptive_behaviour=False,
    ).best()
    return match.encoding if match else "utf-8"
