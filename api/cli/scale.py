"""`beliefmesh scale`"""

import re
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

import beliefmesh as bm

from . import common
from .solve import Format

_MULTIPLES = {"": 1, "k": 10**3, "m": 10**6}


def _list(text: str) -> Any:
    return Option(metavar="LIST", help=text)


def scale(
    model: Annotated[
        str, Argument(help="grid or geometric, which are generated, or a model file.")
    ] = "grid",
    workers: Annotated[str | None, _list("Default: 1,2,4, and 8 if there are cores.")] = None,
    sizes: Annotated[
        str | None, _list("Variables, like 250k,1M: in all if strong, for each worker if weak.")
    ] = None,
    modes: Annotated[str | None, _list("Default: strong,weak, or for a file strong.")] = None,
    schedules: Annotated[str | None, _list("Like loopy,async. Default: loopy.")] = None,
    partitions: Annotated[
        str | None, _list("Of metis, breadth-first and tiles. Default: by the model.")
    ] = None,
    task: Annotated[
        Literal["mar", "map"], Option(case_sensitive=False, help="Sum-product or min-sum.")
    ] = "mar",
    states: Annotated[int | None, Option(help="Of each generated variable. Default: 8.")] = None,
    iterations: Annotated[int, Option(help="In every run.")] = 100,
    repeats: Annotated[int, Option(help="Timed runs, after one to warm up.")] = 3,
    threads: Annotated[int, Option(help="Threads in each worker.")] = 1,
    address: Annotated[str | None, Option(help="The Ray cluster to join, as HOST:PORT.")] = None,
    memory: Annotated[str | None, Option(help="The most memory to use, like 2GB.")] = None,
    project_to: Annotated[int, Option(help="The most workers to project to; 0 for none.")] = 1024,
    output: Annotated[Path, Option("--output", "-o", help="The CSV file.")] = Path("scaling.csv"),
    plot: Annotated[Path | None, Option(help="Default: the CSV's name, with .png.")] = None,
    format: Format = None,
    as_json: common.Json = False,
) -> None:
    """Measure strong and weak scaling on Ray workers, and project it to more of them."""
    plot = plot or output.parent / f"{output.stem}.png"
    common.protect([Path(model)], [output, plot])
    found = bm.scale(
        model,
        workers=_numbers("--workers", workers),
        sizes=_numbers("--sizes", sizes),
        modes=_words(modes),
        schedules=_words(schedules),
        partitions=_words(partitions),
        task=task,
        states=states,
        iterations=iterations,
        repeats=repeats,
        threads=threads,
        address=address,
        memory=memory,
        format=format,
        project_to=project_to,
        csv=output,
        plot=plot,
        progress=True,
    )
    if as_json:
        common.print_json(found.to_dict())
        return
    print(found)
    common.print_columns([("wrote", f"{output}, {plot}")])


def _words(text: str | None) -> list[str] | None:
    return None if text is None else text.replace(",", " ").split()


def _numbers(name: str, text: str | None) -> list[int] | None:
    def number(word: str) -> int:
        # No leading zero, so that the commas in 1,000,000 are not taken for a list.
        match = re.fullmatch(r"((?!0\d)\d{1,12}(?:\.\d+)?(?:e\d)?)([km]?)", word.lower())
        if not match or (value := Decimal(match[1]) * _MULTIPLES[match[2]]) != int(value):
            raise bm.OptionError(f"{name} takes whole numbers like 1,2,4 or 250k,1M, not {text!r}")
        return int(value)

    return None if text is None else list(map(number, _words(text) or ()))
