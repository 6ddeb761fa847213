"""beliefmesh: a distributed message-passing runtime for graphical models."""

import importlib
from typing import TYPE_CHECKING, Any

# Names are imported on first use: Numba alone takes longer to load than `--help` may.
_HOMES = {
    "graphs.denoising": ["denoising_grid"],
    "graphs.errors": [
        "BeliefMeshError",
        "ClusterError",
        "FormatError",
        "ImpossibleEvidence",
        "ModelError",
        "OptionError",
        "TooLarge",
    ],
    "graphs.grid": ["Grid"],
    "graphs.images": ["read_image", "write_image"],
    "graphs.intensities": ["contrast_weights"],
    "graphs.pairwise": ["Potts", "Table", "TruncatedLinear", "TruncatedQuadratic"],
    "graphs.segmentation": ["scribble_labels", "segmentation_grid"],
    "graphs.stereo": ["stereo_grid"],
    "protocols.shard": ["Link", "Schedule", "Shard", "exchange"],
    "runtime.options": ["Options"],
    "runtime.planner": ["Plan"],
    "runtime.result": ["Result"],
    "solver": ["Solver", "marginals", "most_probable", "plan", "shutdown"],
}
_HOME_OF = {name: home for home, names in _HOMES.items() for name in names}

if TYPE_CHECKING:
    from beliefmesh.graphs.denoising import *
    from beliefmesh.graphs.errors import *
    from beliefmesh.graphs.grid import *
    from beliefmesh.graphs.images import *
    from beliefmesh.graphs.intensities import *
    from beliefmesh.graphs.pairwise import *
    from beliefmesh.graphs.segmentation import *
    from beliefmesh.graphs.stereo import *
    from beliefmesh.protocols.shard import *
    from beliefmesh.runtime.options import *
    from beliefmesh.runtime.planner import *
    from beliefmesh.runtime.result import *
    from beliefmesh.solver import *
else:
    __all__ = sorted(_HOME_OF)

    def __getattr__(name: str) -> Any:
        if name not in _HOME_OF:
            raise AttributeError(f"module 'beliefmesh' has no attribute {name!r}")
        globals()[name] = getattr(importlib.import_module(f"beliefmesh.{_HOME_OF[name]}"), name)
        return globals()[name]

    def __dir__() -> list[str]:
        return __all__
