"""`beliefmesh denoise`"""

import dataclasses
import time
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import beliefmesh as bm

from . import common


@common.with_solver_options
def denoise(
    image: Annotated[Path, Argument(help="The damaged image, grey or colour.")],
    mask: Annotated[
        Path | None, Option(help="Black where pixels are missing, to inpaint them.")
    ] = None,
    invert_mask: Annotated[
        bool, Option(help="The mask is white where pixels are missing.")
    ] = False,
    output: Annotated[
        Path, Option("--output", "-o", help="Where to write the restored image.")
    ] = Path("denoised.png"),
    picture: common.Picture = None,
    labels: Annotated[int, Option(min=2, help="How many grey levels to choose from.")] = 256,
    smoothness: common.Smoothness = "linear",
    weight: Annotated[
        float | None,
        Option(help="The cost of a jump of one label. Default: suits noise of about 20 in 255."),
    ] = None,
    cap: Annotated[float | None, Option(help="The most a jump costs, in weights.")] = None,
    data_cap: Annotated[float | None, Option(help="The most a changed pixel costs.")] = None,
    squared: Annotated[bool, Option(help="Square each change; not for salt and pepper.")] = True,
    keep_known: Annotated[bool, Option(help="Only inpaint: keep the other pixels.")] = False,
    white: common.White = None,
    as_json: common.Json = False,
    **options: Any,
) -> None:
    """Remove noise from an image, and fill in missing pixels."""
    import numpy as np

    from beliefmesh.graphs.denoising import default_weight, without_missing
    from beliefmesh.graphs.intensities import white_level

    common.check_outputs([output, picture], [image, mask])
    if (keep_known or invert_mask) and not mask:
        raise bm.OptionError(f"--{'keep-known' if keep_known else 'invert-mask'} needs --mask")
    stored, marks = bm.read_image(image), bm.read_image(mask) if mask else None
    pixels, known = without_missing(stored, marks, invert_mask)
    white = white_level(pixels) if white is None else white
    if weight is None:
        weight = default_weight(smoothness, labels, squared)
    energy = partial(
        bm.denoising_grid,
        labels=labels,
        pairwise=common.smoothness_term(smoothness, weight, cap),
        data_cap=data_cap,
        squared=squared,
        keep_known=keep_known,
        white=white,
    )

    began = time.perf_counter()
    grids = [energy(channel, known) for channel in np.moveaxis(pixels, 2, 0)]
    if "time_limit" in options:
        options["time_limit"] /= len(grids)
    results: list[bm.Result] = []
    with bm.Solver(grids[0], warm_start=False, **options) as solver:
        for channel, grid in enumerate(grids):
            own: dict[str, Any] = {"time_limit": 0} if any(r.interrupted for r in results) else {}
            if "checkpoint" in options and len(grids) > 1:
                own["checkpoint"] = options["checkpoint"] / f"channel-{channel}"
            solver.update(grid)
            results.append(common.so_far(solver.most_probable, **own))
    result, seconds = _joined(results), time.perf_counter() - began

    levels = np.atleast_3d(np.asarray(result.assignment)) * (white / (labels - 1))
    if keep_known:
        levels[known] = pixels[known]  # at their full depth
    restored = np.atleast_3d(stored).copy()  # keeps the type, and any alpha
    restored[..., : len(grids)] = levels if stored.dtype.kind == "f" else np.rint(levels)
    restored = restored.reshape(stored.shape)
    if stored.dtype.kind == "f" and output.suffix.lower() not in (".npy", ".tif", ".tiff"):
        depth = np.uint8 if labels <= 256 else np.uint16
        restored = np.rint(np.clip(restored / white, 0, 1) * np.iinfo(depth).max).astype(depth)
    bm.write_image(output, restored)
    if picture:
        from beliefmesh.pictures import Panel, save_panels

        save_panels(picture, [Panel("Input", pixels), Panel("Restored", restored)], result.status)
    facts = {"percent_inpainted": 100 * float(1 - known.mean())} if mask else {}
    common.report(result, seconds, facts, [output, picture], as_json)


def _joined(results: list[bm.Result]) -> bm.Result:
    """One result for all the channels, which are independent parts of one model."""
    import numpy as np

    if len(results) == 1:
        return results[0]
    worst = max(results, key=lambda result: (not result.exact, result.residual or 0.0))
    energy = sum(result.energy or 0.0 for result in results)
    bounds = [result.lower_bound for result in results]
    return dataclasses.replace(
        worst,
        assignment=np.stack([np.asarray(result.assignment) for result in results], axis=2),
        energy=energy,
        lower_bound=None if None in bounds else sum(bound or 0.0 for bound in bounds),
        recoveries=tuple(loss for result in results for loss in result.recoveries),
        interrupted=any(result.interrupted for result in results),
        components=tuple(part for result in results for part in result.components),
    )
