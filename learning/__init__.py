"""Trainers, and the models that they train. Any trainer sees a model only as `Examples`."""

from .bayes_net import BayesNet
from .chain_crf import ChainCRF, bio
from .em import em
from .graph_crf import GraphCRF
from .hmm import HMM, GaussianHMM
from .interface import Examples, Expectation, Trainable
from .likelihood import likelihood
from .mistakes import perceptron, winnow
from .pcfg import PCFG
from .session import Training
from .storage import load, save
from .tied import TiedGraph

__all__ = [
    "HMM",
    "PCFG",
    "BayesNet",
    "ChainCRF",
    "Examples",
    "Expectation",
    "GaussianHMM",
    "GraphCRF",
    "TiedGraph",
    "Trainable",
    "Training",
    "bio",
    "em",
    "likelihood",
    "load",
    "perceptron",
    "save",
    "winnow",
]
