"""Maps of a grid's pixels. Of a large one only some rows and columns are read."""

from typing import Any

import numpy as np
from matplotlib.ticker import MaxNLocator

from beliefmesh.graphs.errors import OptionError
from beliefmesh.pictures import Picture

_LONGEST_SIDE = 800
_INCHES = 6.0


class Raster:
    def __init__(self, shape: tuple[int, int, int], positions: Any = None) -> None:
        if positions is not None:
            raise OptionError("positions are for a FactorGraph or a GaussianGraph")
        self.height, self.width, self.labels = shape
        down, across = (-(-side // _LONGEST_SIDE) for side in shape[:2])
        self.rows, self.columns = range(0, self.height, down), slice(0, None, across)
        self.note = f"; one in {down * across:,} pixels is drawn" * (down * across > 1)
        self._tall = float(np.clip(self.height / self.width, 0.25, 1.5))

    def sample(self, array: Any) -> Any:
        return np.asarray(array[:: self.rows.step, self.columns])

    def figure(self, panels: int, headline: str) -> tuple[Picture, Any]:
        figure = Picture(((_INCHES + 1) * panels, (_INCHES - 0.4) * self._tall + 1.2))
        figure.headline(headline)
        return figure, figure.subplots(1, panels, squeeze=False)[0]

    def draw(self, axes: Any, image: Any, title: str, **colours: Any) -> Any:
        extent = -0.5, self.width - 0.5, self.height - 0.5, -0.5
        aspect = self._tall * self.width / self.height  # 1, unless it is a ribbon
        shown = axes.imshow(image, extent=extent, aspect=aspect, interpolation="nearest", **colours)
        axes.set_title(title, fontsize="medium")
        axes.locator_params(integer=True, min_n_ticks=1)
        return shown

    def draw_labels(self, axes: Any, labels: Any, title: str) -> None:
        """Those that are negative, as outside a query, are blank."""
        shown = self.draw(axes, np.ma.masked_less(labels, 0), title, vmin=0, vmax=self.labels - 1)
        axes.figure.colorbar(shown, ticks=MaxNLocator(integer=True), shrink=0.8)
