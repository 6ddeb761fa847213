"""What a job will need, and how it will be done."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from ..graphs.errors import TooLarge
from ..graphs.partitions import Partition
from .display import Block, Shown
from .result import Component, Components
from .site import Allowance

_COMPONENTS_SHOWN = 5


@dataclass(frozen=True)
class Plan(Shown):
    """How a model will be solved.

    Attributes:
        method: that of `marginals`: "exact" if the whole answer will be. Or the one asked for.
        map_method: that of `most_probable`, if it is another.
        width: an upper bound on the treewidth.
        bytes: the peak memory of `most_probable` over all processes, beyond the model itself.
        marginal_bytes: the same for `marginals`. Either is 0 if the method lacks that verb.
        components: the size, width and method of each part that evidence leaves.
        cells: in the cliques of the exact part. Each takes a few nanoseconds.
        passing: how many variables are left to message passing.
        workers: the Ray actors that will be used, or None. A small job may not fill all asked for.
        partition: how the work is divided among shards, each of which has a thread.
        conditioned: how many variables are fixed, in `cases` ways in all, so that the rest fits.
    """

    subject: str = field(repr=False)
    method: str
    width: int
    bytes: int
    marginal_bytes: int
    components: Sequence[Component] = field(repr=False)
    cells: float = 0.0
    passing: int = 0
    workers: int | None = None
    partition: Partition | None = None
    conditioned: int = 0
    cases: int = 0
    map_method: str | None = None

    @property
    def shards(self) -> int:
        return self.partition.shards if self.partition else 0

    def require_fit(self, maximise: bool, allowed: Allowance) -> None:
        needed = self.bytes if maximise else self.marginal_bytes
        if needed > allowed.bytes:
            exact = self.method in ("exact", "enumeration")
            how = f" has width {self.width}, and to be exact" * exact
            count = f" ({needed:,} bytes)" if needed < 1e18 else ""
            raise TooLarge(
                f"{self._job()}{how} needs {size_text(needed)}{count}, "
                f"but {allowed.source} is {size_text(allowed.bytes)}"
            )

    def _job(self) -> str:
        return self.subject + (f" on {self.workers} workers" if self.workers else "")

    def __str__(self) -> str:
        facts = [f"method {self.method}", f"width {self.width:,}"]
        facts += [f"{len(self.components):,} components"] * (len(self.components) > 1)
        facts += [f"{self.cells:.3g} clique cells"] * (self.cells > 0)
        facts += [f"{self.cases:,} cases of {self.conditioned:,} variables"] * (self.cases > 0)
        facts += [f"messages among {self.passing:,} variables"] * (self.passing > 0)
        facts += [str(self.partition)] * (self.shards > 1)
        return f"{self._job()}: {', '.join(facts)}; {self.needs('most_probable', 'marginals')}"

    def _blocks(self) -> list[Block]:
        return [Block("", self.rows("most_probable", "marginals"))]

    def rows(self, best: str, sums: str) -> list[tuple[str, str]]:
        """The plan as a table, given words for the two tasks."""
        parts = self.components
        if isinstance(parts, Components):  # of which there may be millions
            largest = np.lexsort((parts.widths, parts.sizes))[-_COMPONENTS_SHOWN:]
            parts = [parts[i] for i in largest]
        return [
            ("model", self._job()),
            ("method", self.method),
            ("width", f"{self.width:,}"),
            ("memory", self.needs(best, sums)),
            ("cliques", f"{self.cells:.3g} cells"),
            *[("cases", f"{self.cases:,}, of {self.conditioned:,} variables")] * (self.cases > 0),
            ("messages", f"among {self.passing:,} variables" if self.passing else "none"),
            ("partition", str(self.partition or "none")),
            ("components", f"{len(self.components):,}"),
            *(
                ("", f"size {size:,}, width {width:,}, {method}")
                for size, width, method in sorted(parts, reverse=True)[:_COMPONENTS_SHOWN]
            ),
        ]

    def needs(self, best: str, sums: str) -> str:
        """Its memory in words, given those for the two tasks."""
        best += f" by {self.map_method}" if self.map_method else ""
        sizes = (self.bytes, best), (self.marginal_bytes, sums)
        return ", ".join(f"{size_text(size)} for {task}" for size, task in sizes if size)


def require_memory(needed: float, what: str, allowed: Allowance) -> None:
    if needed > allowed.bytes:
        raise TooLarge(
            f"{what} needs {size_text(vast(needed))}, "
            f"but {allowed.source} is {size_text(allowed.bytes)}"
        )


def vast(count: float) -> int:
    """A byte count that may have overflowed a float, as a number that is no larger."""
    return int(min(count, 1e300))


def size_text(count: int) -> str:
    if count >= 1e18:
        return f"{'over ' * (count >= 1e300)}{count:.3g} bytes"
    power = (len(str(max(count, 0))) - 1) // 3
    return f"{count / 1000**power:.4g} {('B', 'kB', 'MB', 'GB', 'TB', 'PB')[power]}"
