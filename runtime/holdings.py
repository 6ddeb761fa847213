"""Which shard has each variable and factor when all of a model passes messages."""

from typing import NamedTuple

import numpy as np

from ..graphs.errors import OptionError
from ..graphs.factor_graph import FactorGraph
from ..graphs.factors import Ints, Longs
from ..graphs.gaussian.graph import GaussianGraph
from ..graphs.grid import Grid
from ..graphs.partitions import Partition
from .gaussian import spreading as gaussian
from .gaussian.posterior import Frame
from .graph import spreading
from .graph.planner import Planner
from .graph.question import Question
from .options import Options
from .site import local_site

SHARED, NOWHERE = -1, -2


class Holdings(NamedTuple):
    partition: Partition
    variables: Longs  # each one's shard, or one of the two above
    factors: Ints  # the shard of each that passes messages, which have these scopes, end to end:
    arities: Longs
    scopes: Longs


def holdings(model: FactorGraph | GaussianGraph | Grid, options: Options) -> Holdings:
    """A grid is taken as a factor graph. The cores are this machine's."""
    graph = FactorGraph.from_grid(model) if isinstance(model, Grid) else model
    count, cores = graph.variable_count, local_site(options).cores
    shape = model.shape[:2] if isinstance(model, Grid) else (count,)
    spreading.require_usable(options, shape)
    if isinstance(graph, GaussianGraph):
        spread = gaussian.spread(Frame(graph.factors, np.zeros(count, bool)), options, cores)
        factors, ids = graph.factors.outline(), np.arange(count)
    else:
        no_evidence = np.zeros(graph.variables.states.sum())
        job = Planner(graph.factors, reused=False).job(Question(), no_evidence, options)
        if not job.wide:
            raise OptionError("the model passes no messages, so it has no partition")
        spread = spreading.spread(job, options, cores, shape)
        factors, ids = job.remainder.factors, job.remainder.variables
    shards = np.full(count, NOWHERE)
    for shard, portion in enumerate(spread.portions):
        own = ids[portion.variables]
        shards[own] = np.where(shards[own] == NOWHERE, shard, SHARED)
    return Holdings(spread.partition, shards, spread.homes, factors.arities, ids[factors.variables])
