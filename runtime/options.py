"""Every option of every verb, checked once."""

import math
import numbers
import os
import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

from numpy.typing import ArrayLike

from ..graphs.errors import OptionError
from ..graphs.network import Network
from ..graphs.partitions import PARTITIONS, Parts
from ..graphs.suggestions import suggestion
from ..protocols.schedules import COLLECT_DISTRIBUTE, SCHEDULES
from ..protocols.search.strategies import STRATEGIES
from ..protocols.shard import Schedule
from .methods import METHODS

FilePath = str | os.PathLike[str]

PROPAGATIONS = ("hugin", "shafer-shenoy")
DECODERS = ("exact", "marginal", "hidden")
_COUNTS = "workers", "threads", "max_iterations", "levels", "seed", "beam_width", "redundancy"
_FOR_MESSAGES = "schedule", "damping", "partition", "levels", "checkpoint", "max_iterations"


@dataclass(frozen=True)
class Options:
    """The keyword arguments that the verbs and `Solver` take. None means "choose for me".

    Attributes:
        method: "auto" is exact wherever that fits, and passes messages elsewhere. "exact" is the
            junction tree, "bp" loopy belief propagation, and "enumeration" tries every assignment.
            "trws" passes messages that bound the least energy.
            "min-cut" finds that of a binary submodular model exactly.
            "join-graph" gives marginals from clusters as large as fit, and bounds on log Z.
            "ilp" is an integer program, which alone honours constraints.
            "robust" keeps the beliefs of a `network` proper at every moment.
            "gibbs" samples; its `tol` is a standard error, and its iterations are sweeps.
            "extended", "unscented" and "particle" filter and smooth a state-space model.
        propagation: how a junction tree sends messages back down: "hugin" or "shafer-shenoy".
        schedule: "loopy", "flooding", "async", "residual", "spanning-tree", "collect-distribute",
            or a `Schedule`. By default "loopy", which "auto" leaves if it does not settle.
        partition: "metis", "breadth-first", "tiles", "nodes", or each variable's shard.
        workers: how many Ray actors to use; None runs in this process.
        address: a Ray cluster to join.
        threads: threads in each process.
        tol: stop when the residual is at most this; 0 runs every iteration. On a Gaussian graph
            the default is 1e-12.
        max_iterations: at the finest scale; each updates every edge once in each direction.
        time_limit: seconds. "auto" is exact only where that should fit in them, and no round of
            iterations begins after them.
        gap: for MAP, stop when the energy and its bound are this close, relatively.
        damping: the share of its old value that a message keeps, from 0 to below 1. By default 0,
            which "auto" raises if messages do not settle.
        levels: the depth of the pyramid that gives a grid its first messages; 1 is none.
        warm_start: whether a `Solver` continues from its last messages.
        memory: the bytes that the job may use, as a number or like "2GB".
        checkpoint: a folder to save message passing to, and to resume it from.
        checkpoint_every: seconds. By default at least 30, and 40 times what one takes.
        retries: how often lost workers are replaced with no checkpoint in between.
        patience: the seconds of silence after which a worker counts as lost.
        output: a .npy file for the assignment or marginals, which workers write themselves.
        seed: for `sample`, "gibbs" and "particle".
        chains: how many "gibbs" runs side by side; by default 16.
        progress: whether to draw a progress bar on stderr.
        strategy: of a search: "branch-and-bound" (the default), "a-star", "beam" or "greedy".
        beam_width: how many paths the strategy "beam" keeps. By default 1,024.
        network: a `Network` to simulate the solve on.
        redundancy: for "robust", how many nodes hold each clique of the prior; by default 2.
        particles: how many the method "particle" has. By default 1,000.
        decoder: for `most_probable` on a chain or forest. "exact" is the default; "marginal" has
            the most labels or spans right on average; "hidden" labels a latent chain's best path.
        sigma_points: (alpha, beta, kappa) for the method "unscented". By default (1, 2, 0).
    """

    method: str = "auto"
    propagation: str = "hugin"
    schedule: str | Schedule | None = None
    partition: str | ArrayLike | Parts | None = None
    workers: int | None = None
    address: str | None = None
    threads: int | None = None
    tol: float = 1e-4
    max_iterations: int | None = None
    time_limit: float | None = None
    gap: float | None = None
    damping: float | None = None
    levels: int | None = None
    warm_start: bool = True
    memory: int | str | None = None
    checkpoint: FilePath | None = None
    checkpoint_every: float | None = None
    retries: int = 3
    patience: float = 30.0
    output: FilePath | None = None
    seed: int | None = None
    progress: bool = False
    chains: int | None = None
    strategy: str | None = None
    beam_width: int | None = None
    network: Network | None = None
    redundancy: int | None = None
    particles: int | None = None
    sigma_points: tuple[float, float, float] | None = None
    decoder: str = "exact"

    def __post_init__(self) -> None:
        _require_known("method", self.method, METHODS)
        _require_known("propagation", self.propagation, PROPAGATIONS)
        _require_known("decoder", self.decoder, DECODERS)
        if not isinstance(self.schedule, Schedule | None):
            _require_known("schedule", self.schedule, [*SCHEDULES, COLLECT_DISTRIBUTE])
        if isinstance(self.partition, str):
            _require_known("partition", self.partition, PARTITIONS)
        elif not isinstance(self.partition, Parts | None):
            object.__setattr__(self, "partition", Parts(self.partition))
        for name in _COUNTS:
            if (count := getattr(self, name)) is not None:
                object.__setattr__(self, name, whole_option(name, count, int(name != "seed")))
        limits = {"tol": math.inf} | ({} if self.damping is None else {"damping": 1})
        object.__setattr__(self, "retries", whole_option("retries", self.retries, 0))
        limits["patience"] = math.inf
        limits |= {n: math.inf for n in ("checkpoint_every", "gap") if getattr(self, n) is not None}
        if self.strategy is not None:
            _require_known("strategy", self.strategy, STRATEGIES)
        if self.beam_width is not None and self.strategy != "beam":
            raise OptionError('beam_width is for strategy="beam"')
        if self.time_limit not in (None, math.inf):
            limits["time_limit"] = math.inf
        for name, limit in limits.items():
            object.__setattr__(self, name, _number_below(name, getattr(self, name), limit))
        if self.address is not None and self.workers is None:
            raise OptionError("address needs workers: say how many actors to run there")
        if self.patience < 1:
            raise OptionError(f"patience must be at least 1 second, not {self.patience!r}")
        for name in "checkpoint", "output":
            if (path := getattr(self, name)) is not None:
                object.__setattr__(self, name, _absolute(name, path))
        if self.output is not None and Path(self.output).suffix.lower() != ".npy":
            raise OptionError(f"output must be a .npy file, not {self.output}")
        if not isinstance(self.network, Network | None):
            raise OptionError(f"network must be a bm.Network, not {self.network!r}")
        self.memory_bytes()
        if self.chains is not None:
            object.__setattr__(self, "chains", whole_option("chains", self.chains, 2))
        if self.particles is not None:
            object.__setattr__(self, "particles", whole_option("particles", self.particles, 2))
        if self.sigma_points is not None:
            object.__setattr__(self, "sigma_points", _sigma_points(self.sigma_points))

    def changed(self, changes: dict[str, Any]) -> Options:
        for name in changes:
            _require_known("option", name, [field.name for field in fields(self)])
        return replace(self, **changes) if changes else self

    @property
    def eliminates(self) -> bool:
        """Whether whatever is narrow is solved exactly."""
        return self.method not in ("bp", "trws")

    @property
    def asks_for_messages(self) -> bool:
        """Whether an option is given that only message passing has a use for."""
        return any(getattr(self, name) is not None for name in _FOR_MESSAGES)

    def passing_method(self, maximise: bool) -> str:
        """How messages are passed on whatever is not."""
        plain = self.method == "bp" or self.schedule is not None or self.damping is not None
        return "trws" if self.method == "trws" or (maximise and not plain) else "bp"

    def chosen_schedule(self) -> Schedule:
        chosen = self.schedule or "loopy"
        return SCHEDULES[chosen] if isinstance(chosen, str) else chosen

    def memory_bytes(self) -> int | None:
        if self.memory is None:
            return None
        match = re.fullmatch(
            r"(\d+\.?\d*(?:e\+?\d\d?)?) *(?:([kmgt])(i?))?b?", str(self.memory).lower()
        )
        if not match:
            raise OptionError(f'memory must be bytes or a size like "2GB", not {self.memory!r}')
        number, prefix, binary = match.groups()
        return int(float(number) * (1024 if binary else 1000) ** " kmgt".index(prefix or " "))


def _require_known(kind: str, name: Any, known: Collection[str]) -> None:
    if not isinstance(name, str) or name not in known:
        raise OptionError(f"there is no {kind} {name!r}; {suggestion(name, known)}")


def _absolute(name: str, path: Any) -> Path:
    """Workers have other current folders."""
    if not isinstance(path, str | os.PathLike) or not os.fspath(path):
        raise OptionError(f"{name} must be a path, not {path!r}")
    return Path(path).expanduser().absolute()


def whole_option(name: str, value: Any, least: int) -> int:
    if not isinstance(value, numbers.Integral) or isinstance(value, bool) or int(value) < least:
        raise OptionError(f"{name} must be a whole number from {least} up, not {value!r}")
    return int(value)


def _sigma_points(value: Any) -> tuple[float, ...]:
    given = tuple(value) if isinstance(value, Iterable) else ()
    if len(given) != 3 or not all(isinstance(x, numbers.Real) and math.isfinite(x) for x in given):
        raise OptionError(f"sigma_points must be the numbers (alpha, beta, kappa), not {value!r}")
    return tuple(map(float, given))


def _number_below(name: str, value: Any, limit: float) -> float:
    if not isinstance(value, numbers.Real) or not 0 <= float(value) < limit:
        raise OptionError(f"{name} must be at least 0 and below {limit}, not {value!r}")
    return float(value)
