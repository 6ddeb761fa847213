"""A factor graph that no process holds, as its index describes it."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, NamedTuple


class Listing(NamedTuple):
    """What the index says of one part."""

    variables: int
    factors: int
    checksum: int  # of its model
    bytes: int  # likewise
    entries: int  # in the messages from its factors
    joins: Any  # a `Bundle` with its ids and borders


@dataclass(frozen=True)
class ShardedGraph:
    """A factor graph that stays in its folder until each worker loads its own parts."""

    family: ClassVar = "discrete"

    folder: Path
    variable_count: int
    states: int  # the most that any variable has
    shared: int  # variables that are in more than one part
    parts: tuple[Listing, ...] = field(repr=False)

    @property
    def factor_count(self) -> int:
        return sum(part.factors for part in self.parts)
