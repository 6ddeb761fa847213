"""`beliefmesh parse`"""

import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

import beliefmesh as bm

from . import common


def parse(
    grammar: Annotated[Path, Argument(help="A cfg or pcfg file, as NLTK writes them.")],
    sentence: Annotated[str | None, Argument(help="Words with spaces between them.")] = None,
    sentences: Annotated[Path | None, Option(help="A file with a sentence on each line.")] = None,
    top_k: Annotated[int | None, Option("--top-k", "-k", min=1, help="The k best trees.")] = None,
    count: Annotated[bool, Option("--count", help="How many trees there are.")] = False,
    log_z: Annotated[bool, Option("--log-z", help="The log of all trees' probability.")] = False,
    decoder: Annotated[
        Literal["exact", "marginal"] | None,
        Option(help="The most probable tree (the default), or that of minimum Bayes risk."),
    ] = None,
    memory: Annotated[str | None, Option(help="The most memory to use, like 2GB.")] = None,
    format: Annotated[str | None, Option(help="cfg or pcfg. Default: the extension.")] = None,
    as_json: common.Json = False,
) -> None:
    """Find the best trees of sentences, or count their trees."""
    if (sentence is None) == (sentences is None):
        raise bm.OptionError("give either one sentence in quotes or --sentences FILE")
    if sum(map(bool, [top_k, count, log_z, decoder])) > 1:
        raise bm.OptionError("give at most one of --top-k, --count, --log-z and --decoder")
    bm.Options(memory=memory)
    if not isinstance(model := bm.read(grammar, format), bm.Grammar):
        raise bm.OptionError(f"{grammar} holds no grammar; `beliefmesh solve` takes it")

    def answer(text: str) -> bm.Result:
        verb: Callable[..., bm.Result] = partial(bm.most_probable, decoder=decoder or "exact")
        if top_k:
            verb = partial(bm.top_k, k=top_k)
        elif count or log_z:
            verb = bm.count if count else bm.log_partition
        return verb(model.parses(text), memory=memory)

    if sentences:
        return _parse_file(sentences, answer, as_json)
    began = time.perf_counter()
    result = answer(sentence or "")
    if not (as_json or log_z):
        common.print_columns(_rows(result))
        print()
    common.report(result, time.perf_counter() - began, {}, [], as_json)


def _parse_file(path: Path, answer: Callable[[str], bm.Result], as_json: bool) -> None:
    from beliefmesh.graphs.formats.files import load

    (span := load(path)).require_text()
    entries, failed, began = [], 0, time.perf_counter()
    lines = [(n, line) for n, line in enumerate(span.content.splitlines(), 1) if line.strip()]
    for number, line in lines:
        try:
            result = answer(line.decode())
            entry, rows = result.to_dict() if as_json else {}, [] if as_json else _rows(result)
        except (bm.BeliefMeshError, UnicodeDecodeError) as error:
            cause = str(error) if isinstance(error, bm.BeliefMeshError) else "this is not UTF-8"
            entry, rows = {"error": type(error).__name__, "message": cause}, [("error", cause)]
            failed += 1
        if as_json:
            entries.append({"line": number} | entry)
        else:
            common.print_columns([(f"{number}  {name}", value) for name, value in rows])
    if as_json:
        common.print_json({"sentences": entries, "seconds": time.perf_counter() - began})
    if failed:
        print(f"beliefmesh: {failed:,} of {len(lines):,} sentences failed", file=sys.stderr)


def _rows(result: bm.Result) -> list[tuple[str, Any]]:
    """Each tree after its log score, or else the one number that was asked for."""
    if result.tree is None:
        return [("ln Z", result.log_z) if result.count is None else ("trees", result.count)]
    energies: Any = [result.energy] if result.energies is None else result.energies
    trees = result.trees or [result.tree]
    return [(f"{0.0 - cost:.6f}", tree) for cost, tree in zip(energies, trees, strict=True)]
