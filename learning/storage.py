"""Trained models in files. docs/formats.md gives the layout."""

from pathlib import Path
from typing import Any

import numpy as np

from ..graphs.arrays import require_finite
from ..graphs.atomic import require_folder
from ..graphs.errors import FormatError, ModelError
from ..graphs.formats.files import FilePath
from ..graphs.storage.envelope import Envelope
from .bayes_net import BayesNet
from .chain_crf import ChainCRF
from .graph_crf import GraphCRF
from .hmm import HMM, GaussianHMM
from .interface import Trainable
from .pcfg import PCFG

_ENVELOPE = Envelope("beliefmesh trained model", 1)
_KINDS: dict[str, type[Trainable]] = {
    kind.__name__: kind for kind in (BayesNet, ChainCRF, GaussianHMM, GraphCRF, HMM, PCFG)
}


def save(model: Trainable, path: FilePath) -> None:
    """Write a model atomically."""
    if type(model) not in _KINDS.values() or not len(model.weights):
        raise ModelError(f"save takes a trained model and then a path, not {model!r}")
    require_folder(path := Path(path))
    weights = model.weights.astype("<f8").tobytes()
    _ENVELOPE.write(path, {"kind": type(model).__name__, "weights": weights} | model.record())


def load(path: FilePath) -> Any:
    """Read what `save` wrote. No code in the file is run."""
    record = _ENVELOPE.read(Path(path))
    try:
        require_finite(weights := np.frombuffer(record["weights"], "<f8"), "weights")
        model = _KINDS[record["kind"]].from_record(record | {"weights": weights})
    except (KeyError, TypeError, ValueError, OverflowError) as error:
        raise FormatError(f"{path} does not hold a model: {error}") from None
    return model.with_weights(weights)
