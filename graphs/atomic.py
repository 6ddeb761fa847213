"""Writing a file so that it is either complete or untouched."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from .errors import FormatError


@contextmanager
def atomic_write(path: Path) -> Iterator[BinaryIO]:
    path = path.resolve()  # write through a link, rather than over it
    draft = path.with_name(f".beliefmesh-{secrets.token_hex(6)}.tmp")
    try:
        with draft.open("xb+") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if path.exists():
            draft.chmod(path.stat().st_mode)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def publish_folder(draft: Path, path: Path) -> None:
    """Rename a folder whose files are on disk, and see that the names reach the disk too."""
    _sync(draft)
    draft.rename(path)
    _sync(path.parent)


def _sync(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def require_folder(path: Path) -> None:
    """Check, before any long work, that a file could go here."""
    if os.path.isdir(path):
        raise FormatError(f"cannot write {path}: it is a folder")
    if not os.path.isdir(path.parent):
        raise FormatError(f"cannot write {path}: there is no folder {path.parent}")
    if not os.access(path.parent, os.W_OK):
        raise FormatError(f"cannot write {path}: the folder is read-only")
