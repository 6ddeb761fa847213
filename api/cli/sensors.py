"""`beliefmesh sensors`"""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import beliefmesh as bm

from . import common


def sensors(
    scenario: Annotated[
        Path, Argument(help="A TOML file that describes the network and its faults.")
    ],
    output: Annotated[
        Path | None,
        Option("--output", "-o", help="The folder for tables and plots. Default: NAME-results."),
    ] = None,
    workers: Annotated[
        int | None, Option(help="Share the runs among this many Ray actors.")
    ] = None,
    address: Annotated[str | None, Option(help="The Ray cluster to join, as HOST:PORT.")] = None,
    progress: Annotated[bool | None, Option(help=common.PROGRESS)] = None,
    as_json: common.Json = False,
) -> None:
    """Simulate a sensor network, and show how good its estimates are over time and their cost."""
    from beliefmesh.sensors.study import FILES

    output = output or Path(f"{scenario.stem}-results")
    progress = sys.stderr.isatty() if progress is None else progress
    study = bm.run_scenario(scenario, output, workers=workers, address=address, progress=progress)
    if as_json:
        common.print_json(study.to_dict())
        return
    print(study)
    common.print_columns([("wrote", f"{', '.join(FILES)} in {output}")])
