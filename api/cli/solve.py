"""`beliefmesh solve` and `beliefmesh plan`"""

import dataclasses
import re
import time
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

import beliefmesh as bm

from . import common, gaussian, poses

ModelFile = Annotated[
    Path,
    Argument(
        help="A uai, bif, xmlbif, fg, bmg, net, xdsl, alist, mtx or g2o file, or a shard folder."
    ),
]
EvidenceFile = Annotated[Path | None, Option("--evidence", "-e", help="A UAI evidence file.")]
Observations = Annotated[
    list[str] | None, Option(metavar="NAME=STATE", help="An observation. May be repeated.")
]
Vector = Annotated[
    Path | None,
    Option("--h", "--rhs", help="For an mtx model, the h of J mean = h: text, .mtx or .npy."),
]
Format = Annotated[str | None, Option(help="The model's format. Default: its extension.")]
Task = Annotated[
    Literal["mar", "pr", "map", "mmap"],
    Option(case_sensitive=False, help="Marginals, log Z, MAP, or marginal MAP of a --query."),
]


@common.with_solver_options
def solve(
    model: ModelFile,
    task: Task = "mar",
    evidence: EvidenceFile = None,
    observe: Observations = None,
    h: Vector = None,
    query: Annotated[
        Path | None, Option(help="A UAI query file: the variables that mar or mmap is about.")
    ] = None,
    output: Annotated[
        Path | None,
        Option("--output", "-o", help="Write a UAI result (PR in log10), .npy, .mtx or .g2o."),
    ] = None,
    trace: common.Trace = None,
    picture: Annotated[Path | None, Option(help="Draw the answer in this file.")] = None,
    loss: Annotated[
        str | None,
        Option(
            help="For a pose graph's closures: huber, cauchy or geman-mcclure; or like huber:2."
        ),
    ] = None,
    format: Format = None,
    as_json: common.Json = False,
    **options: Any,
) -> None:
    """Answer a question about a model: exactly if that fits, and otherwise by passing messages."""
    from beliefmesh.graphs.atomic import require_folder
    from beliefmesh.graphs.formats import read_query, write_answer

    if query and task not in ("mar", "mmap"):
        raise bm.OptionError(f"--query is for mar and mmap, so it does not apply to --task {task}")
    if task == "mmap" and not query:
        raise bm.OptionError("--task mmap needs --query FILE")
    if output:
        require_folder(output)
    if trace or picture:
        common.check_outputs([trace, picture], [])
    common.protect([model, evidence, query, h], [output, trace, picture])
    graph, seen = _model_and_evidence(model, format, evidence, observe or [], h)
    if isinstance(graph, bm.NonlinearGraph):
        if query or trace:
            raise bm.OptionError("--query and --trace do not apply to a pose graph")
        return poses.solve(graph, task, loss, output, picture, as_json, options)
    if loss:
        raise bm.OptionError("--loss is for a pose graph, from a g2o file")
    if picture and (task == "pr" or isinstance(graph, bm.ShardedGraph)):
        raise bm.OptionError("--picture does not apply to --task pr, or to a folder of shards")
    if picture:
        from beliefmesh.drawing.sketch import require_drawable

        require_drawable(graph)
    if real := isinstance(graph, bm.GaussianGraph):
        gaussian.check_question(task, query, output)
    if query and isinstance(graph, bm.FactorGraph):
        options["query"] = read_query(query, graph)
    elif query:
        raise bm.OptionError("--query does not apply to a folder of shards")
    if output and output.suffix.lower() == ".npy":
        options["output"] = output
    elif model.is_dir() and task != "pr" and (output or not as_json):
        raise bm.OptionError("the answer for a folder of shards needs --output FILE.npy")
    verbs: dict[str, Any] = {"mar": bm.marginals, "pr": bm.log_partition, "map": bm.most_probable}
    began = time.perf_counter()
    result = common.so_far(verbs.get(task, bm.marginal_map), graph, evidence=seen, **options)
    seconds = time.perf_counter() - began

    answer: Any = {"mar": result.marginals, "pr": result.log_z}.get(task, result.assignment)
    if real:
        if task != "pr" and "output" not in options and (output or not as_json):
            gaussian.show(result, output)
    elif output and "output" not in options:
        answer = {v: answer[v] for v in options["query"]} if task == "mmap" else answer
        write_answer(output, task, answer)
    elif not (output or as_json) and task != "pr":
        common.print_columns([(name, _text(value)) for name, value in answer.to_dict().items()])
        print()
    if picture:
        bm.plot_beliefs(graph, result, picture)
    common.report(result, seconds, {}, [output, picture, common.draw_trace(result, trace)], as_json)


@common.with_solver_options
def plan(
    model: ModelFile,
    evidence: EvidenceFile = None,
    observe: Observations = None,
    picture: Annotated[
        Path | None,
        Option(help="Draw the model in this file; with --method bp, its partition."),
    ] = None,
    format: Format = None,
    as_json: common.Json = False,
    **options: Any,
) -> None:
    """Show the width, memory and method of a solve, without solving."""
    from beliefmesh.runtime.result import plain

    if picture:
        common.check_outputs([picture], [model, evidence])
    graph, seen = _model_and_evidence(model, format, evidence, observe or [])
    found = bm.plan(graph, seen, **options)
    if picture:
        _draw_plan(graph, seen, options, picture)
    if as_json:
        fields = dataclasses.fields(found)
        common.print_json({field.name: plain(getattr(found, field.name)) for field in fields})
        return
    common.print_columns(found.rows("map", "mar"))


def _draw_plan(graph: Any, seen: Any, options: dict[str, Any], path: Path) -> None:
    if options.get("method") != "bp":
        bm.plot_model(graph, path)
    elif seen:
        raise bm.OptionError("a partition is drawn without evidence")
    else:
        names = "workers", "threads", "partition"
        bm.plot_partition(graph, path, **{name: options.get(name) for name in names})


def _model_and_evidence(
    model: Path,
    format: str | None,
    path: Path | None,
    observations: list[str],
    h: Path | None = None,
) -> tuple[bm.FactorGraph | bm.ShardedGraph | bm.GaussianGraph | bm.NonlinearGraph, Any]:
    graph = bm.read_shards(model) if model.is_dir() else bm.read(model, format)
    if isinstance(graph, bm.Grammar):
        raise bm.OptionError(f"a grammar needs a sentence: beliefmesh parse {model} 'SOME WORDS'")
    if isinstance(graph, bm.GaussianGraph):
        return gaussian.with_evidence(graph, h, path, observations)
    if h:
        raise bm.OptionError("--h is for a Gaussian model, from an mtx file")
    if isinstance(graph, bm.NonlinearGraph):
        if path or observations:
            raise bm.OptionError("a pose graph takes no evidence; hold a pose with a FIX line")
        return graph, None
    if isinstance(graph, bm.FactorGraph):
        return graph, _evidence(graph, path, observations)
    pairs = [re.fullmatch(r"\s*(\d+)\s*=\s*(\d+)\s*", text) for text in observations]
    if path or not all(pairs):
        raise bm.OptionError("a folder of shards has no names: give evidence as --observe ID=STATE")
    found = {(int(pair[1]), int(pair[2])) for pair in pairs if pair}
    if len(seen := dict(found)) < len(found):
        raise bm.ImpossibleEvidence("a variable is observed in two states")
    return graph, seen


def _evidence(graph: bm.FactorGraph, path: Path | None, observations: list[str]) -> dict[int, int]:
    seen, variables = bm.read_evidence(path, graph) if path else {}, graph.variables
    for text in observations:
        # A state may hold an equals sign, as in CO2Report=>=7.5, and so may a name.
        cuts = [i for i, letter in enumerate(text) if letter == "="]
        if not cuts:
            raise bm.OptionError(f"--observe takes NAME=STATE, not {text!r}")
        cut = next((i for i in cuts if text[:i].strip() in variables.names.values()), cuts[0])
        v = variables.id(text[:cut].strip())
        state = variables.state(v, text[cut + 1 :].strip())
        if seen.setdefault(v, state) != state:
            raise bm.ImpossibleEvidence(f"variable {variables.name(v)!r} is observed in two states")
    return seen


def _text(value: str | dict[str, float]) -> str:
    if isinstance(value, str):
        return value
    return "  ".join(f"{state} {probability:.6g}" for state, probability in value.items())
