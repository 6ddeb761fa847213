"""`beliefmesh convert`"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import beliefmesh as bm

from . import common


def convert(
    source: Annotated[
        Path, Argument(help="A uai, bif, xmlbif, fg, bmg, net, xdsl, alist, mtx, cfg or pcfg file.")
    ],
    target: Annotated[
        Path, Argument(help="A uai, bif, xmlbif, fg, bmg, mtx, cfg or pcfg file; .gz packs it.")
    ],
    source_format: Annotated[
        str | None, Option("--from", help="The source's format. Default: its extension.")
    ] = None,
    target_format: Annotated[
        str | None, Option("--to", help="The target's format. Default: its extension.")
    ] = None,
    shards: Annotated[
        int | None, Option(min=1, help="Make the target a folder with this many parts.")
    ] = None,
) -> None:
    """Write a model in another format."""
    from beliefmesh.graphs.formats import require_writable

    if not shards:
        require_writable(target, target_format)
    elif target_format:
        raise bm.OptionError("--to does not apply with --shards")
    common.protect([source], [target])
    model = bm.read(source, source_format)
    if shards and not isinstance(model, bm.FactorGraph):
        raise bm.OptionError("--shards is for discrete models")
    if shards:
        bm.write_shards(model, target, shards)
    else:
        bm.write(model, target, target_format)
    if isinstance(model, bm.Grammar):
        print(f"wrote {target}: {len(model.symbols):,} symbols, {len(model.rules):,} rules")
    else:
        print(f"wrote {target}: {model.variable_count:,} variables, {model.factor_count:,} factors")
