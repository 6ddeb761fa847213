"""Pictures of answers."""

import io
import textwrap
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from matplotlib import colormaps
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from numpy.typing import NDArray

from beliefmesh.graphs.images import write_image
from beliefmesh.graphs.intensities import image_array, white_level

_PANEL_INCHES = 5.0
_LONGEST_SIDE = 2000  # pixels; Matplotlib needs much memory for more, and would not show them

type Destination = str | PathLike[str] | None


class Picture(Figure):
    """A figure that a notebook shows without pyplot, which would keep it alive."""

    def __init__(self, inches: Any, dpi: float = 110, layout: Any = "constrained") -> None:
        super().__init__(inches, dpi, layout=layout)
        FigureCanvasAgg(self)

    def headline(self, text: str) -> None:
        """Wrapped to its width, so that no end of a status is lost."""
        width = int(10.5 * self.get_figwidth())
        lines = "\n".join(textwrap.fill(line, width) for line in text.splitlines())
        self.suptitle(lines, fontsize=11, parse_math=False)

    def saved(self, path: Destination) -> Self:
        if path is not None:
            canvas: Any = FigureCanvasAgg(self)
            canvas.draw()
            write_image(path, np.asarray(canvas.buffer_rgba())[..., :3])
        return self

    def _repr_png_(self) -> bytes:
        self.savefig(file := io.BytesIO(), format="png")
        return file.getvalue()


class Panel(NamedTuple):
    """A photo, or with `scale` a map of numbers from 0 to that, blank where NaN."""

    title: str
    image: NDArray[Any]
    scale: float | None = None


def save_panels(path: Path, panels: list[Panel], status: str) -> None:
    """Draw images of one size side by side, under the status of their answer."""
    height, width = panels[0].image.shape[:2]
    step, tall = -(-max(height, width) // _LONGEST_SIDE), np.clip(height / width, 0.3, 1.5)
    size = _PANEL_INCHES * len(panels), _PANEL_INCHES * tall + 0.7
    figure = Picture(size, layout="compressed")
    figure.headline(status)
    maps = []
    for axes, panel in zip(figure.subplots(1, len(panels)), panels, strict=True):
        shown = panel.image[::step, ::step]
        if panel.scale is None:
            axes.imshow(as_colour(shown))
        else:
            colours = colormaps["viridis"].with_extremes(bad="white")
            maps.append(axes.imshow(shown, colours, vmin=0, vmax=max(panel.scale, 1)))
        axes.set_title(panel.title, parse_math=False)
        axes.set_axis_off()
    if maps:
        figure.colorbar(maps[-1], ax=maps[-1].axes)
    figure.saved(path)


def as_colour(image: NDArray[Any]) -> NDArray[Any]:
    """Any image as [H, W, 3] from 0 to 1."""
    pixels = image_array(np.nan_to_num(image), "image")
    return np.broadcast_to(np.clip(pixels / white_level(pixels), 0, 1), (*pixels.shape[:2], 3))


def tinted(image: NDArray[Any], classes: NDArray[Any], marks: NDArray[Any] | None) -> NDArray[Any]:
    """The image with each class but -1 washed in its mark's colour, or in one chosen for it."""
    if marks is not None and marks.ndim == 2:
        palette = as_colour(marks[None])[0]
    else:
        palette = np.asarray(colormaps["tab10" if classes.max() < 10 else "tab20"](np.arange(20)))
    photo, wash = as_colour(image), palette[classes % len(palette), :3]
    return np.where(classes[..., None] < 0, photo, 0.4 * photo + 0.6 * wash)
