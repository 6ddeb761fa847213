"""A few lines on each part of a `Result`. Little more of an answer is read than is shown."""

from collections.abc import Iterator, Mapping
from decimal import Decimal
from typing import TYPE_CHECKING, Any

import numpy as np

from ..graphs.evidence import FREE
from .answers import Assignment, Marginals, Named
from .display import SHOWN, Block, clipped, counted, first_rows
from .gaussian.answers import GaussianMarginals, Normal

if TYPE_CHECKING:
    from .result import Result

_LONGEST_TREE = 400  # characters


def figures(result: Result) -> dict[str, str]:
    values = {"energy": result.energy, "ln Z": result.log_z, "entropy": result.entropy}
    values["lower bound"] = None if result.exact else result.lower_bound
    lines = {name: f"{value:,.10g}" for name, value in values.items() if value is not None}
    if result.count is not None:
        lines["count"] = f"{Decimal(result.count):,.15g}"  # it may be too large for a float
    return lines


def events(result: Result) -> dict[str, str]:
    """How the run was divided, and what befell it."""
    lines = {"partition": str(result.partition)} if result.partition else {}
    if result.resumed_from is not None:
        lines["resumed"] = f"after iteration {result.resumed_from}"
    if result.recoveries:
        lines["recovered"] = "; ".join(result.recoveries)
    if result.interrupted:
        lines["interrupted"] = "by Ctrl-C"
    return lines


def summary(result: Result) -> Iterator[Block]:
    facts = {"status": result.status} | figures(result) | events(result)
    yield Block("", list(facts.items()))
    ranked = result.trees or result.assignments
    if result.batch is not None and ranked is not None:
        yield from (_array(name, getattr(result, name)) for name in ("assignments", "energies"))
    elif ranked is not None and result.energies is not None:
        texts = map(_tree if result.trees else _brief, ranked)
        rows = zip((f"{e:,.10g}" for e in result.energies), texts, strict=True)
        noun = "tree" if result.trees else "assignment"
        yield Block(
            f"{counted(len(ranked), noun)}, each after its energy", first_rows(rows, len(ranked))
        )
    elif result.tree:
        yield Block("", [("tree", _tree(result.tree))])
    elif result.mean is not None:
        yield _moments(result)
    elif result.assignment is not None:
        yield _assignment(result.assignment)
    if isinstance(result.marginals, Marginals):
        yield result.marginals.block()
    for name in "marginals", "max_marginals", "factor_marginals", "joint", "samples", "counts":
        value = getattr(result, name)
        if isinstance(value, Normal):
            yield from (_array(f"joint {part}", each) for part, each in value._asdict().items())
        elif name == _chart_in(result):
            yield _spans(name, value, result)
        elif value is not None and not isinstance(value, Marginals | GaussianMarginals):
            yield _array(name, value)


def _array(name: str, value: Any) -> Block:
    """An array, a mapping of them, or one for each chain of a batch."""
    if isinstance(value, Mapping):
        return Block(name, first_rows(((str(k), _brief(value[k])) for k in value), len(value)))
    if not isinstance(value, np.ndarray):
        rows = ((f"chain {i}", _brief(each)) for i, each in enumerate(value))
        return Block(name, first_rows(rows, len(value)))
    caption = f"{name}, of shape {value.shape}"
    if value.ndim < 2:
        return Block(caption, [("[:]", _brief(value))])
    leading = value.shape[:-1]
    count = int(np.prod(leading))
    places = (tuple(map(int, np.unravel_index(i, leading))) for i in range(count))
    return Block(caption, first_rows(((str([*at]), _brief(value[at])) for at in places), count))


def _brief(value: Any) -> str:
    """The first numbers of the first row."""
    if len(value) and np.ndim(value[0]):
        return f"[{_brief(value[0])}]" + f" and {len(value) - 1:,} more" * (len(value) > 1)
    numbers = np.asarray(value[:SHOWN]).tolist()
    texts = (f"{x:.4g}" if isinstance(x, float) else str(x) for x in numbers)
    return " ".join(texts) + " ..." * (len(value) > SHOWN)


def _assignment(states: Any) -> Block:
    if not isinstance(states, Assignment) or (variables := states.variables) is None:
        return _array("assignment", states)
    ids = np.flatnonzero(states != FREE)
    rows = (
        (variables.name(v), clipped(variables.state_names(v)[states[v]])) for v in map(int, ids)
    )
    return Block(f"assignment of {counted(len(ids), 'variable')}", first_rows(rows, len(ids)))


def _moments(result: Result) -> Block:
    mean, found = result.mean, result.marginals
    if not isinstance(mean, Named) or (variables := mean.variables) is None:
        assert mean is not None
        if result.covariance is None:
            return _array("mean", mean)
        names: Any = map("step {}".format, range(count := len(mean)))
        normals: Any = map(Normal, mean, result.covariance, strict=True)
    else:
        names = map(variables.name, range(count := len(variables)))
        if not isinstance(found, GaussianMarginals):
            rows = ((name, _brief(np.atleast_1d(mean[name]))) for name in names)
            return Block(f"mean of {counted(count, 'variable')}", first_rows(rows, count))
        normals = found
    texts = (f"{_brief(each.mean)}  +/-  {_brief(each.variance**0.5)}" for each in normals)
    return Block("mean +/- standard deviation", first_rows(zip(names, texts, strict=True), count))


def _chart_in(result: Result) -> str | None:
    """The field that holds a forest's [start, end, symbol], if any does."""
    if "_asked" in vars(result):
        return "marginals"
    return "max_marginals" if getattr(result.max_marginals, "ndim", 0) == 3 else None


def _spans(name: str, chart: Any, result: Result) -> Block:
    """The first entries of a chart are empty spans, so the highest are shown instead."""
    best = chart.max(axis=2)
    starts, ends = np.nonzero(best > (0 if name == "marginals" else -np.inf))
    order = np.lexsort((starts - ends, -best[starts, ends].round(9)))[:SHOWN]
    asked, rows = vars(result).get("_asked"), []
    for start, end in zip(starts[order], ends[order], strict=True):
        symbol = chart[start, end].argmax()
        label = clipped(asked[0].grammar.symbols[symbol]) if asked else f"symbol {symbol}"
        rows.append((f"{label} {start}:{end}", f"{best[start, end]:.4g}"))
    caption = f"{name}, of shape {chart.shape}: the best spans, each with its best symbol"
    return Block(caption, first_rows(rows, len(starts)))


def _tree(tree: Any) -> str:
    return clipped(str(tree), _LONGEST_TREE)
