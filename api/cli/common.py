"""What the commands share: the solver's options, checks on outputs, and the report."""

import functools
import inspect
import json
import math
import sys
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, cast

from typer import Exit, Option

import beliefmesh as bm

if TYPE_CHECKING:
    from beliefmesh.graphs.pairwise import Distance

Smoothness = Annotated[
    Literal["potts", "linear", "quadratic"], Option(help="How the cost of a jump grows with it.")
]
Picture = Annotated[Path | None, Option(help="Also draw the input and the answer in this file.")]
Trace = Annotated[
    Path | None, Option(help="Plot how the shards worked, if there were any, in this file.")
]
PROGRESS = "Show progress on stderr. Default: on a terminal."
White = Annotated[
    float | None, Option(help="The value of full brightness. Default: from the image's depth.")
]
Json = Annotated[bool, Option("--json", help="Print the result as one JSON object.")]

_SOLVER_OPTIONS: dict[str, tuple[type, str]] = {
    "method": (
        str,
        "auto (the default), exact, bp, trws, min-cut, join-graph, search, ilp, gibbs or "
        "enumeration.",
    ),
    "strategy": (str, "Of a search: branch-and-bound (the default), a-star, beam or greedy."),
    "beam_width": (int, "How many paths the strategy beam keeps. Default: 1024."),
    "propagation": (str, "In a junction tree: hugin (the default) or shafer-shenoy."),
    "schedule": (
        str,
        "loopy, settling, flooding, async, residual, spanning-tree or collect-distribute.",
    ),
    "partition": (str, "metis, breadth-first, tiles or nodes. Default: by the model and workers."),
    "workers": (int, "Run on this many Ray actors. Default: in this process."),
    "address": (str, "The Ray cluster to join, as HOST:PORT."),
    "threads": (int, "Threads in each process. Default: all cores."),
    "tol": (
        float,
        "Stop at this residual; 0 runs every iteration. Default: 1e-4; gibbs 0.01; Gaussian 1e-12.",
    ),
    "max_iterations": (int, "Default: 100, or up to 1000 on a small graph."),
    "time_limit": (float, "Stop iterating after this many seconds."),
    "gap": (float, "For map: stop when energy and bound are this close, relatively."),
    "damping": (
        float,
        "The share of its old value that a message keeps. Default: 0, or more if need be.",
    ),
    "levels": (int, "The depth of an image's multiscale start. Default: up to 5."),
    "memory": (str, "The most memory to use, like 2GB. Default: most of what is free."),
    "checkpoint": (Path, "A folder to save message passing to, and to resume it from."),
    "checkpoint_every": (float, "Seconds. Default: at least 30, and 40 times what one takes."),
    "retries": (int, "How often lost workers are replaced between checkpoints. Default: 3."),
    "patience": (float, "Seconds of silence after which a worker is lost. Default: 30."),
    "chains": (int, "How many chains gibbs runs. Default: 16."),
    "seed": (int, "Makes gibbs repeatable."),
    "progress": (bool, PROGRESS),
}


def with_solver_options(command: Callable[..., None]) -> Callable[..., None]:
    """Replace a command's `**options` with the solver's, and pass on those that were given."""

    @functools.wraps(command)
    def run(**values: Any) -> None:
        if values["progress"] is None:
            values["progress"] = sys.stderr.isatty()
        unset = {name for name in _SOLVER_OPTIONS if values[name] is None}
        command(**{name: value for name, value in values.items() if name not in unset})

    *own, _ = inspect.signature(command).parameters.values()
    shared = [
        inspect.Parameter(
            name,
            inspect.Parameter.KEYWORD_ONLY,
            default=None,
            annotation=Annotated[kind | None, Option(help=text)],
        )
        for name, (kind, text) in _SOLVER_OPTIONS.items()
    ]
    run.__signature__ = inspect.Signature([*own, *shared])  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in own + shared}
    return run


def so_far(verb: Callable[..., bm.Result], *arguments: Any, **options: Any) -> bm.Result:
    """After Ctrl-C a command still writes the best answer that it has."""
    try:
        return verb(*arguments, **options)
    except bm.Interrupted as stop:
        return cast("bm.Result", stop.result)


def draw_trace(result: bm.Result, path: Path | None) -> Path | None:
    """Returns the path, if anything was written there."""
    if path and not result.trace:
        warnings.warn("the answer was found without shards, so there is no trace", stacklevel=1)
        return None
    if path:
        bm.plot_trace(result, path)
    return path


def smoothness_term(kind: str, weight: float, cap: float | None) -> Distance:
    if kind == "potts":
        if cap is not None:
            raise bm.OptionError("--cap does not apply to --smoothness potts")
        return bm.Potts(weight)
    return (bm.TruncatedLinear if kind == "linear" else bm.TruncatedQuadratic)(weight, cap)


def check_outputs(outputs: list[Path | None], inputs: list[Path | None]) -> None:
    """Fail before the work, not after it, if these images cannot be written."""
    from beliefmesh.graphs.images import require_writable

    for path in filter(None, outputs):
        require_writable(path)
    protect(inputs, outputs)


def protect(inputs: list[Path | None], outputs: list[Path | None]) -> None:
    """Never write over an input."""
    taken = {path.resolve() for path in inputs if path}
    for path in filter(None, outputs):
        if path.resolve() in taken:
            raise bm.OptionError(f"{path} is already an input or another output of this command")
        taken.add(path.resolve())


def require_lossless(path: Path) -> None:
    if path.suffix.lower() in (".jpg", ".jpeg"):
        raise bm.OptionError(f"JPEG would change the labels in {path}; use .png, .tif or .npy")


def report(
    result: bm.Result,
    seconds: float,
    facts: dict[str, Any],
    outputs: list[Path | None],
    as_json: bool,
) -> None:
    """Print what was found. `facts` are the command's own. After Ctrl-C it then exits."""
    if as_json:
        print_json(result.to_dict() | facts | {"seconds": seconds})
    else:
        _print_report(result, seconds, facts, outputs)
    if result.interrupted:
        raise Exit(130)


def _print_report(
    result: bm.Result, seconds: float, facts: dict[str, Any], outputs: list[Path | None]
) -> None:
    from beliefmesh.runtime.summaries import events, figures

    lines = figures(result) | {"status": result.status, "time": f"{seconds:.2f} s"} | events(result)
    for name, value in facts.items():
        lines[name.replace("_", " ")] = f"{value:.2f}" if isinstance(value, float) else value
    if any(outputs):
        lines["wrote"] = ", ".join(map(str, filter(None, outputs)))
    print_columns(list(lines.items()))


def print_columns(rows: list[tuple[str, Any]]) -> None:
    from beliefmesh.runtime.display import columns

    for line in columns([(name, str(value)) for name, value in rows]):
        print(line)


def print_json(fields: dict[str, Any]) -> None:
    print(json.dumps(_without_infinities(fields)))


def _without_infinities(value: Any) -> Any:
    """JSON has none, so they become null."""
    if isinstance(value, dict):
        return {name: _without_infinities(item) for name, item in value.items()}
    if isinstance(value, list) and value and isinstance(value[0], dict | list | float):
        return [_without_infinities(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
