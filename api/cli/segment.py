"""`beliefmesh segment`"""

import time
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import beliefmesh as bm

from . import common


@common.with_solver_options
def segment(
    image: Annotated[Path, Argument(help="The image to segment.")],
    scribbles: Annotated[
        Path | None, Option(help="Strokes in one flat colour or grey for each class.")
    ] = None,
    probabilities: Annotated[
        Path | None, Option(help="Class probabilities: [H, W, K], or a grey foreground map.")
    ] = None,
    output: Annotated[
        Path,
        Option("--output", "-o", help="Where to write each pixel's mark, or its class number."),
    ] = Path("segments.png"),
    picture: common.Picture = None,
    trace: common.Trace = None,
    weight: Annotated[float, Option(help="How much a border between classes costs.")] = 8,
    unmarked: Annotated[
        float | None, Option(help="The scribbles' blank value. Default: found from the file.")
    ] = None,
    white: common.White = None,
    as_json: common.Json = False,
    **options: Any,
) -> None:
    """Split an image into classes, from scribbles or class probabilities."""
    import numpy as np

    from beliefmesh.graphs.intensities import white_level

    if (scribbles is None) == (probabilities is None):
        raise bm.OptionError("give either --scribbles or --probabilities")
    if unmarked is not None and scribbles is None:
        raise bm.OptionError("--unmarked needs --scribbles")
    common.check_outputs([output, picture, trace], [image, scribbles, probabilities])
    common.require_lossless(output)
    photo, strokes, marks, shares = bm.read_image(image), None, None, None
    if scribbles:
        strokes, marks = bm.scribble_labels(bm.read_image(scribbles), photo, unmarked)
    if probabilities:
        shares = bm.read_image(probabilities)
        if shares.dtype.kind == "u" and shares.size:
            shares = shares / (white_level(shares) if shares.max() > 1 else 1)

    began = time.perf_counter()
    grid = bm.segmentation_grid(
        photo, scribbles=strokes, probabilities=shares, weight=weight, white=white
    )
    result = common.so_far(bm.most_probable, grid, **options)
    seconds, classes = time.perf_counter() - began, np.asarray(result.assignment)
    bm.write_image(output, classes if marks is None else marks[classes])
    if picture:
        from beliefmesh.pictures import Panel, save_panels, tinted

        given = photo if strokes is None else tinted(photo, strokes, marks)
        save_panels(
            picture,
            [Panel("Input", given), Panel("Classes", tinted(photo, classes, marks))],
            result.status,
        )
    names = range(grid.shape[2]) if marks is None else marks.tolist()
    counts = np.bincount(classes.ravel(), minlength=grid.shape[2]).tolist()
    facts = {"pixels_of_each_class": dict(zip(map(str, names), counts, strict=True))}
    common.report(
        result, seconds, facts, [output, picture, common.draw_trace(result, trace)], as_json
    )
