"""`beliefmesh stereo`"""

import time
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

import beliefmesh as bm

from . import common

if TYPE_CHECKING:
    from numpy.typing import NDArray

_SATURATED = 0.2  # of the pixels


@common.with_solver_options
def stereo(
    left: Annotated[Path, Argument(help="The left image of a rectified pair.")],
    right: Annotated[Path, Argument(help="The right image.")],
    disparities: Annotated[
        int, Option("--disparities", "--labels", "-d", help="Search from 0 to one less than this.")
    ] = 64,
    output: Annotated[
        Path, Option("--output", "-o", help="Where to write the disparities.")
    ] = Path("disparity.png"),
    scale: Annotated[int, Option(min=1, help="The output and --truth are disparity x this.")] = 1,
    truth: Annotated[
        Path | None, Option(help="True disparities to measure against; 0 or NaN is unknown.")
    ] = None,
    picture: common.Picture = None,
    trace: common.Trace = None,
    smoothness: common.Smoothness = "linear",
    weight: Annotated[float, Option(help="The cost of a jump of one.")] = 4,
    cap: Annotated[
        float | None, Option(help="The most a jump costs, in weights. Default: 6.")
    ] = None,
    data_cap: Annotated[float, Option(help="The most a mismatch costs; inf for no cap.")] = 20,
    data_weight: Annotated[
        float | None, Option(help="Multiplies mismatches. Default: 1 for colour, 3 for grey.")
    ] = None,
    squared: Annotated[bool, Option(help="Square the differences between pixels.")] = False,
    subpixel: Annotated[bool, Option(help="Allow for sampling (Birchfield-Tomasi).")] = True,
    contrast: Annotated[
        tuple[float, float],
        Option(metavar="STEP FACTOR", help="Jumps cost FACTOR x where the image steps under STEP."),
    ] = (12, 3),
    white: common.White = None,
    as_json: common.Json = False,
    **options: Any,
) -> None:
    """Find the disparity of each pixel of a stereo pair."""
    common.check_outputs([output, picture, trace], [left, right, truth])
    common.require_lossless(output)
    images = bm.read_image(left), bm.read_image(right)
    began = time.perf_counter()
    grid = bm.stereo_grid(
        *images,
        disparities,
        pairwise=common.smoothness_term(
            smoothness, weight, 6 if cap is None and smoothness != "potts" else cap
        ),
        data_cap=data_cap,
        data_weight=data_weight,
        squared=squared,
        subpixel=subpixel,
        contrast=contrast,
        white=white,
    )
    known = None if truth is None else _read_truth(truth, images[0], scale)
    result = common.so_far(bm.most_probable, grid, **options)
    seconds = time.perf_counter() - began
    assert result.assignment is not None
    if (share := (result.assignment == disparities - 1).mean()) > _SATURATED:
        text = f"{share:.0%} of the pixels have the largest disparity; try more --disparities"
        warnings.warn(text, stacklevel=1)
    bm.write_image(output, result.assignment * scale)
    if picture:
        draw(picture, images[0], result, known, disparities)
    facts = {} if known is None else errors(result.assignment, known)
    common.report(
        result, seconds, facts, [output, picture, common.draw_trace(result, trace)], as_json
    )


def errors(found: NDArray[Any], truth: NDArray[Any]) -> dict[str, float]:
    """Errors over every pixel whose true disparity is finite, occluded ones included."""
    import numpy as np

    wrong = np.abs(found - truth)[np.isfinite(truth)]
    return {
        "mean_error_in_pixels": float(wrong.mean()),
        "percent_off_by_over_1": 100 * float((wrong > 1).mean()),
        "percent_off_by_over_2": 100 * float((wrong > 2).mean()),
    }


def draw(
    path: Path,
    left: NDArray[Any],
    result: bm.Result,
    truth: NDArray[Any] | None,
    count: int,
) -> None:
    from beliefmesh.pictures import Panel, save_panels

    found: Any = result.assignment
    panels = [Panel("Left image", left), Panel("Disparity found", found, count - 1)]
    if truth is not None:
        panels.append(Panel("True disparity (white: unknown)", truth, count - 1))
    save_panels(path, panels, result.status)


def _read_truth(path: Path, left: NDArray[Any], scale: int) -> NDArray[Any]:
    import numpy as np

    from beliefmesh.graphs.arrays import real_array
    from beliefmesh.graphs.intensities import require_same_size

    stored = real_array(bm.read_image(path), str(path))
    if stored.ndim != 2:
        raise bm.FormatError(f"{path} must be a grey image of disparities")
    require_same_size({"the left image": left, "the truth": stored})
    known = np.isfinite(stored) & (stored > 0)
    if not known.any():
        raise bm.FormatError(f"{path} has no known disparity")
    return np.where(known, stored / scale, np.nan)
