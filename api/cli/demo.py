"""`beliefmesh demo`"""

import time
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any

from typer import Option

import beliefmesh as bm

from . import common, stereo

_DISPARITIES = 64


@common.with_solver_options
def demo(
    picture: Annotated[Path, Option("--output", "-o", help="Where to draw the answer.")] = Path(
        "demo.png"
    ),
    as_json: common.Json = False,
    **options: Any,
) -> None:
    """Solve the Middlebury motorcycle pair on two Ray actors."""
    if find_spec("skimage") is None:
        raise bm.OptionError("the demo's images come with scikit-image: pip install scikit-image")
    from skimage.data import stereo_motorcycle

    common.check_outputs([picture], [])
    left, right, truth = stereo_motorcycle()
    began = time.perf_counter()
    grid = bm.stereo_grid(left, right, _DISPARITIES)
    result = bm.most_probable(grid, **{"workers": 2} | options)
    seconds = time.perf_counter() - began
    assert result.assignment is not None
    stereo.draw(picture, left, result, truth, _DISPARITIES)
    first, last = result.trace[0], result.trace[-1]
    facts: dict[str, Any] = stereo.errors(result.assignment, truth)
    if last is not first:
        each = (last.seconds - first.seconds) / (last.iterations - first.iterations)
        facts = {"milliseconds_an_iteration": 1000 * each} | facts
    facts = {"time_includes": "starting Ray, and on a first run compiling"} | facts
    common.report(result, seconds, facts, [picture], as_json)
