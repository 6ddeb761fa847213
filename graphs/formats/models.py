"""Chooses the format of a model file, and hands it to that format's module."""

import importlib
import os
from pathlib import Path
from types import ModuleType
from typing import Any

from ..atomic import require_folder
from ..errors import FormatError, ModelError, TooLarge
from ..factor_graph import FactorGraph
from ..gaussian.graph import GaussianGraph
from ..grammar.grammar import Grammar
from ..nonlinear.graph import NonlinearGraph
from ..suggestions import suggestion
from .files import FilePath, is_gzip, load, save

# Each has `read(span)` to return a model, and `write(model)` to yield the pieces of a file.
_MODULES = {
    "uai": "uai",
    "bif": "bif",
    "xmlbif": "xmlbif",
    "fg": "libdai",
    "bmg": "bmg",
    "net": "hugin",
    "xdsl": "genie",
    "alist": "alist",
    "mtx": "matrix_market",
    "g2o": "g2o",
    "cfg": "grammars",
    "pcfg": "grammars",
}
_WRITTEN = "uai", "bif", "xmlbif", "fg", "bmg", "mtx", "g2o", "cfg", "pcfg"
# The others hold a FactorGraph.
_HELD = {"mtx": GaussianGraph, "g2o": NonlinearGraph, "cfg": Grammar, "pcfg": Grammar}
_ALIASES = {"xml": "xmlbif", "bifxml": "xmlbif"}


def read(path: FilePath, format: str | None = None) -> Any:
    """Read a `FactorGraph` from a uai, bif, xmlbif, fg, bmg, net, xdsl or alist file, a
    `GaussianGraph` from an mtx file, a `NonlinearGraph` from a g2o file, or a `Grammar` from a
    cfg or pcfg file.

    Args:
        path: is unpacked first if it ends in .gz.
        format: one of those names, where the extension is not.
    """
    path = Path(path)
    if os.path.isdir(path):
        raise FormatError(f"cannot read {path}: it is a directory; shards are for read_shards")
    module = _module(_format_of(path, format, "read"))
    try:
        model = module.read(load(path))
    except MemoryError:
        raise TooLarge(f"cannot read {path}: there is not enough memory") from None
    return model


def write(
    model: FactorGraph | GaussianGraph | NonlinearGraph | Grammar,
    path: FilePath,
    format: str | None = None,
) -> None:
    """Write a model atomically as uai, bif, xmlbif, fg, bmg, mtx, g2o, cfg or pcfg.

    Only bmg holds every `FactorGraph`, only mtx a `GaussianGraph`, only g2o a pose graph, and
    only pcfg a `Grammar` with its probabilities.

    Args:
        path: is compressed if it ends in .gz.
        format: one of those names, where the extension is not.
    """
    if not isinstance(model, FactorGraph | GaussianGraph | NonlinearGraph | Grammar):
        raise ModelError(f"write takes a FactorGraph and then a path, not a {type(model).__name__}")
    if isinstance(model, FactorGraph):
        model.constraints.refuse("a model file")
    if not isinstance(model, _HELD.get(name := require_writable(path, format), FactorGraph)):
        raise FormatError(f"cannot write {path}: {name} does not hold a {type(model).__name__}")
    how = {"weighted": name == "pcfg"} if isinstance(model, Grammar) else {}
    save(Path(path), _module(name).write(model, **how))


def require_writable(path: FilePath, format: str | None = None) -> str:
    """Check, before any long work, that a model could go here. Returns the format's name."""
    path = Path(path)
    if (name := _format_of(path, format, "write")) not in _WRITTEN:
        raise FormatError(
            f"cannot write {path}: {name} can only be read; choose from {', '.join(_WRITTEN)}"
        )
    require_folder(path)
    return name


def _module(format: str) -> ModuleType:
    return importlib.import_module(f".{_MODULES[format]}", __package__)


def _format_of(path: Path, format: str | None, verb: str) -> str:
    given = format or Path(path.stem if is_gzip(path) else path).suffix
    name = given.lower().removeprefix(".")
    if (name := _ALIASES.get(name, name)) not in _MODULES:
        cause = f"there is no model format {name!r}" if name else "no extension gives its format"
        hint = suggestion(name, _MODULES if verb == "read" else _WRITTEN)
        raise FormatError(f"cannot {verb} {path}: {cause}; {hint}")
    return name
