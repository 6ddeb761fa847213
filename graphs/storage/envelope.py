"""A small record in a file that says what it is: the msgpack array [kind, version, body, CRC-32].

Every version keeps this envelope, so that a newer file can be told from a damaged one.
"""

import zlib
from pathlib import Path
from typing import Any, NamedTuple

import msgpack

from ..atomic import atomic_write
from ..errors import FormatError


class Damaged(FormatError):
    """A file is missing, cut short or changed."""


class Envelope(NamedTuple):
    kind: str
    version: int

    def write(self, path: Path, record: Any) -> None:
        fields = [self.kind, self.version, msgpack.packb(record)]
        with atomic_write(path) as file:
            file.write(msgpack.packb([*fields, zlib.crc32(msgpack.packb(fields))]))

    def read(self, path: Path) -> dict[str, Any]:
        try:
            fields = unpacked(path.read_bytes())
        except OSError as error:
            raise Damaged(f"cannot read {path}: {error.strerror}") from None
        if not shaped(fields, str, int, bytes, int):
            raise Damaged(f"{path} is cut short or damaged")
        kind, version, body, checksum = fields
        if checksum != zlib.crc32(msgpack.packb([kind, version, body])):
            raise Damaged(f"{path} is damaged: its checksum is wrong")
        if kind != self.kind:
            raise Damaged(f"{path} holds {kind!r:.40}, not {self.kind!r}")
        if version > self.version:
            raise FormatError(
                f"{path} has version {version} of the format, and this release reads up to "
                f"version {self.version}; upgrade beliefmesh"
            )
        if not isinstance(record := unpacked(body), dict):
            raise Damaged(f"{path} is damaged: its body is not a map")
        return record


def unpacked(data: bytes) -> Any:
    """The msgpack value, or None if it is broken."""
    try:
        return msgpack.unpackb(data)
    except ValueError, TypeError:
        return None


def shaped(row: Any, *kinds: Any) -> bool:
    """Whether it is a list with one item of each of those types."""
    return (
        isinstance(row, list)
        and len(row) == len(kinds)
        and all(map(isinstance, row, kinds, strict=True))
    )
