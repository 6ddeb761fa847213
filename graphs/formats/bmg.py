"""Our own format: the msgpack array ["beliefmesh", version, body, checksum].

The body holds a graph's arrays as they are in memory. docs/formats.md gives the layout.
"""

import zlib
from collections.abc import Iterator
from itertools import groupby
from typing import Any

import msgpack
import numpy as np
from numpy.typing import NDArray

from ..errors import FormatError, ModelError, TooLarge
from ..factor_graph import FactorGraph
from ..factors import FORM
from ..storage.envelope import shaped, unpacked
from ..variables import Variables
from .assembly import assembled
from .spans import Span
from .validation import insist, validated

VERSION = 1

_MAGIC = b"\x94\xaabeliefmesh"
_BEFORE_CHECKSUM = b"\xc4\x04"  # msgpack for "four bytes follow"
_PIECE_BYTES = 1 << 26  # a msgpack bin holds less than 4 GiB
_ARRAYS = {
    "states": "<i4",
    "starts": "<i8",
    "variables": "<i4",
    "form": "<i4",
    "offsets": "<i8",
    "costs": "<f8",
    "arcs": "<i4",
}
_FORM_FIELDS = "family", "power", "cap", "start", "stop", "nodes", "ambiguous", "conditional"


def read(span: Span) -> FactorGraph:
    try:
        return _model(_body(span.data))
    except (FormatError, ModelError, TooLarge) as error:
        kind = TooLarge if isinstance(error, TooLarge) else FormatError
        raise kind(f"cannot read {span.path}: {error}") from None


def write(model: FactorGraph) -> Iterator[bytes]:
    checksum = 0
    for piece in _pieces(model):
        checksum = zlib.crc32(piece, checksum)
        yield piece
    yield checksum.to_bytes(4, "big")


def _pieces(model: FactorGraph) -> Iterator[bytes]:
    packer, factors = msgpack.Packer(), model.factors
    yield _MAGIC + packer.pack(VERSION) + packer.pack_map_header(len(_ARRAYS) + 2)
    yield packer.pack("names") + packer.pack(list(_name_groups(model.variables)))
    yield packer.pack("forms") + packer.pack(factors.forms[list(_FORM_FIELDS)].tolist())
    for name, dtype in _ARRAYS.items():
        data = np.ascontiguousarray(getattr(factors, name), dtype).ravel().view(np.uint8)
        starts = range(0, len(data), _PIECE_BYTES)
        yield packer.pack(name) + packer.pack_array_header(len(starts))
        yield from (packer.pack(data[start : start + _PIECE_BYTES].data) for start in starts)
    yield _BEFORE_CHECKSUM


def _name_groups(variables: Variables) -> Iterator[list[Any]]:
    """[count, names, names of states] for each run of variables that are named alike."""
    names = variables.names
    alike = groupby(range(len(variables)), lambda v: (v in names, variables.given_state_names(v)))
    for (named, states), run in alike:
        ids = list(run)
        yield [len(ids), [names[v] for v in ids] if named else None, states or None]


def _body(data: bytes) -> dict[str, Any]:
    insist(data.startswith(_MAGIC), "it does not start as a .bmg file does")
    # The version comes first, as a later one may be checked in another way.
    version = data[len(_MAGIC)] if len(data) > len(_MAGIC) else VERSION
    insist(
        version <= VERSION,
        f"it has version {version} of the format, and this release reads up to version "
        f"{VERSION}; upgrade beliefmesh",
    )
    intact = zlib.crc32(memoryview(data)[:-4]) == int.from_bytes(data[-4:], "big")
    insist(intact, "its checksum is wrong, so it is cut short or damaged")
    insist(fields := unpacked(data), "its msgpack is broken")
    body = fields[2]
    insist(version == VERSION and isinstance(body, dict), "it has no version and body")
    for name in "names", "forms", *_ARRAYS:
        insist(isinstance(body.get(name), list), f"it has no list {name!r}")
    return dict(body)


def _model(body: dict[str, Any]) -> FactorGraph:
    arrays = {name: _array(name, body.pop(name)) for name in _ARRAYS}
    variables = _variables(arrays.pop("states"), body["names"])
    return assembled(variables, validated(variables, forms=_forms(body["forms"]), **arrays))


def _array(name: str, pieces: list[Any]) -> NDArray[Any]:
    insist(all(isinstance(piece, bytes) for piece in pieces), f"{name!r} must be a list of bins")
    data, dtype = bytearray().join(pieces), np.dtype(_ARRAYS[name])
    insist(len(data) % dtype.itemsize == 0, f"{name!r} ends in the middle of a number")
    return np.frombuffer(data, dtype)


def _forms(rows: list[Any]) -> NDArray[np.void]:
    forms = np.zeros(len(rows), FORM)
    for i, row in enumerate(rows):
        insist(shaped(row, int, int, float, int, int, int, bool, bool), f"form {i} is malformed")
        try:
            for field, value in zip(_FORM_FIELDS, row, strict=True):
                forms[i][field] = value
        except OverflowError:
            raise FormatError(f"form {i} has a number out of range") from None
    return forms


def _variables(states: NDArray[np.int32], groups: list[Any]) -> Variables:
    variables = Variables()
    for i, group in enumerate(groups):
        insist(shaped(group, int, list | None, list | None), f"group {i} of names is malformed")
        count, names, labels = group
        sizes = states[len(variables) :][:count]
        insist(len(sizes) == count, "'names' covers more variables than there are")
        if labels is not None:
            fits = all(isinstance(label, str) for label in labels) and (sizes == len(labels)).all()
            insist(fits, f"group {i} of names does not name each state")
        variables.add(count, labels or sizes, names)
    insist(len(variables) == len(states), "'names' does not cover all the variables")
    return variables
