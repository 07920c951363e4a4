"""Writing a file so that readers only ever see the old one or the whole new one."""

import contextlib
import errno
import os
import secrets
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

__all__ = ["check_replaceable", "replacing"]


@contextlib.contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A new file that takes the place of `path` once the block has finished without an error."""
    with _draft(path) as (file, draft, target):
        yield file
        file.flush()
        os.fsync(file.fileno())
        file.close()
        draft.replace(target)


def check_replaceable(path: str | os.PathLike[str]) -> None:
    """Fail now, before any long work, if `replacing` could not start."""
    with _draft(path):
        pass


@contextlib.contextmanager
def _draft(path: str | os.PathLike[str]) -> Iterator[tuple[BinaryIO, Path, Path]]:
    target = Path(path).resolve()
    if target.exists():
        # A rename would replace a device, a pipe or a protected file without complaint.
        if not target.is_file():
            code = errno.EISDIR if target.is_dir() else errno.EINVAL
            raise OSError(code, "Not a regular file", os.fspath(path))
        if not os.access(target, os.W_OK):
            raise PermissionError(errno.EACCES, "The file is read-only", os.fspath(path))
    draft = target.with_name(f".{secrets.token_hex(8)}.part")
    try:
        with draft.open("xb") as file:
            with contextlib.suppress(FileNotFoundError):
                shutil.copymode(target, draft)
            yield file, draft, target
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), os.fspath(path)) from None
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()
