"""Deciding how a job will be cut up and what it will need, from its structure alone."""

from dataclasses import dataclass, field

from ..graphs.errors import OptionError, TooLarge
from ..graphs.grid import Grid
from ..graphs.pairwise import Distance, Table
from ..graphs.strips import Strip, cut_strips, most_strips
from ..protocols.grid.memory import Buffers
from .options import Options

DEFAULT_LEVELS = 5
_COARSEST_SIDE = 8
# A thread costs more than it gains on fewer entries than this.
_ENTRIES_PER_THREAD = 1 << 17
# A Ray worker process with Numba loaded, before it holds any of the model.
WORKER_BYTES = 300_000_000
SAFE_SHARE = 0.9


@dataclass(frozen=True)
class Plan:
    """How a model will be solved.

    Attributes:
        shape: the grid's (H, W, K).
        width: an upper bound on the treewidth.
        levels: the depth of the pyramid.
        workers: the Ray actors that will be used, or None. A short grid may not fill all asked for.
        strips: for each shard, its rows at each scale. Each shard has a thread.
        bytes: the peak memory of `most_probable` over all processes, beyond the model itself.
        marginal_bytes: the same for `marginals`, whose answer is larger.
    """

    method: str
    shape: tuple[int, int, int]
    width: int
    levels: int
    workers: int | None
    strips: tuple[tuple[Strip, ...], ...] = field(repr=False)
    bytes: int = field(compare=False)
    marginal_bytes: int = field(compare=False)

    @property
    def shards(self) -> int:
        return len(self.strips)

    def require_fit(self, maximise: bool, allowed: int, source: str) -> None:
        needed = self.bytes if maximise else self.marginal_bytes
        if needed > allowed:
            raise TooLarge(
                f"{self._job()} needs {size_text(needed)} ({needed:,} bytes), "
                f"but {source} is {size_text(allowed)}"
            )

    def _job(self) -> str:
        height, width, labels = self.shape
        where = f" on {self.workers} workers" if self.workers else ""
        return f"a {height}x{width} grid with {labels} labels{where}"

    def __str__(self) -> str:
        return (
            f"{self._job()}: method {self.method}, width {self.width}, levels {self.levels}, "
            f"shards {self.shards}; {size_text(self.bytes)} for most_probable, "
            f"{size_text(self.marginal_bytes)} for marginals"
        )


def size_text(count: int) -> str:
    power = min((len(str(max(count, 0))) - 1) // 3, 5)
    return f"{count / 1000**power:.4g} {('B', 'kB', 'MB', 'GB', 'TB', 'PB')[power]}"


def make_plan(grid: Grid, options: Options, cores: int) -> Plan:
    """Plan for processes that each have `cores` cores."""
    height, width, labels = grid.shape
    levels, entries = _levels(grid, options.levels), height * width * labels
    most = most_strips(height, levels)
    workers = options.workers and min(options.workers, most)
    processes = workers or 1
    threads = options.threads or min(cores, entries // (processes * _ENTRIES_PER_THREAD))
    strips = cut_strips(height, width, levels, processes * max(1, min(threads, most // processes)))

    held = sum(Buffers(scales, labels).bytes(grid.coupling.weighted) for scales in strips)
    if isinstance(grid.pairwise, Table):
        held += len(strips) * 4 * grid.pairwise.costs.nbytes
    if workers:
        held += workers * WORKER_BYTES + grid.nbytes
    # An answer exists in pieces and then whole, and on Ray also in the object store.
    copies, pixels = 3 if workers else min(len(strips), 2), height * width
    needs = held + pixels * (4 + 2 * copies), held + 4 * entries * copies
    treewidth = min(height, width) if pixels > 1 else 0
    return Plan("bp", grid.shape, treewidth, levels, workers, tuple(strips), *needs)


def _levels(grid: Grid, asked: int | None) -> int:
    height, width, _ = grid.shape
    if asked is None:
        # Merging pixels is a good guess only where neighbours like to agree.
        if not isinstance(grid.pairwise, Distance) or grid.coupling.repels:
            return 1
        return min(DEFAULT_LEVELS, max(1, (min(height, width) // _COARSEST_SIDE).bit_length()))
    if asked > 1 and grid.coupling.hard:
        raise OptionError("levels must be 1 for a Table with hard zeros, which cannot be pooled")
    return min(asked, (max(height, width) - 1).bit_length() + 1)  # until one pixel is left
