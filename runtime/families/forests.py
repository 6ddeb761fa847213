"""The parse forests of grammars."""

import math
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any

import numpy as np

from ...graphs.arrays import dot
from ...graphs.errors import ModelError, NoParse, OptionError
from ...graphs.factors import Floats
from ...graphs.grammar.forest import Forest
from ...graphs.grammar.trees import ParseTree
from ...protocols.chart import chart as charts
from ...protocols.chart.counting import count_trees
from ...protocols.chart.derivations import Derivations
from ...protocols.chart.risk import least_risk
from ...protocols.semirings import SCALED
from ..driver import Run
from ..graph.question import Question
from ..methods import settled_for_recurrences
from ..options import Options
from ..plan import Plan, require_memory
from ..result import Component, Result
from ..site import allowance
from ..trace import Course
from . import Family

_VERBS = {"most_probable": "decoder", "marginals": "output", "max_marginals": "output"}
_VERBS |= dict.fromkeys(["log_partition", "expected_counts", "entropy", "count"], "")
_VERBS |= dict.fromkeys(["top_k", "sample", "plan"], "")
_BYTES_PER_RULE = 32  # in a finished tree
_BYTES_PER_WORD = 800  # of a tree in the search for the best, with its rivals


class Forests(Family[Forest]):
    def settled(
        self, model: Forest, options: Options, given: Mapping[str, Any], verb: str
    ) -> Options:
        if options.decoder == "hidden":
            raise OptionError("a Forest takes the decoder 'exact' or 'marginal', not 'hidden'")
        return settled_for_recurrences(options, verb, "Forest", _VERBS)

    def solve(self, model: Forest, question: Question, evidence: Any, run: Run) -> Result:
        options = run.options
        _begin(model, evidence, run)
        if question.samples:
            return _sampled(model, question.samples, options)
        if question.maximise and options.decoder == "marginal":
            _require_room(model, options, passes=2, tables=5)
            (tree,), energies = _trees(model, [least_risk(model)])
            parts, course = _components(model), Course(exact=False)
            return Result.of(parts, course, tree=tree, energy=energies.item(), decoder="marginal")
        if question.maximise:
            _require_room(model, options)
            (tree,), energies = _best(model, 1)
            return _exact(model, tree=tree, energy=energies.item())
        if not question.wants_marginals:
            _require_room(model, options)
            return _exact(model, log_z=charts.summed(model, reverse=False).log_score)
        _require_room(model, options, passes=2, tables=2)
        chart = charts.summed(model, reverse=True)
        table = chart.beliefs()
        if chart.semiring is not SCALED:
            np.exp(np.negative(table, out=table), out=table)
        result = SpanResult.of(_components(model), Course(), marginals=table, log_z=chart.log_score)
        vars(result)["_asked"] = model, options
        return result

    def search(self, model: Forest, evidence: Any, run: Run, **ask: Any) -> Result:
        _begin(model, evidence, run)
        count, each = ask["count"], _BYTES_PER_WORD * len(model.words)
        needed = _require_room(model, run.options) + count * each
        if needed > allowance(run.options, needed).bytes:
            _require_room(model, run.options, passes=2)
            count = int(min(count, max(1, count_trees(model))))
            _require_room(model, run.options, trees=count * each)
        trees, energies = _best(model, count)
        return _exact(
            model, trees=trees, energies=energies, tree=trees[0], energy=float(energies[0])
        )

    def answer(self, model: Forest, verb: str, evidence: Any, run: Run) -> Result:
        if verb == "count" and not model.words and evidence is None:
            return _exact(model, count=0)
        _begin(model, evidence, run)
        _require_room(model, run.options, passes=2, tables=2 * (verb == "max_marginals"))
        if verb == "count":
            return _exact(model, count=count_trees(model))
        if verb == "max_marginals":
            chart = charts.maximised(model).reverse()
            table = chart.beliefs()
            np.subtract(chart.log_score, table, out=table)
            return _exact(model, max_marginals=table, energy=0.0 - chart.log_score)
        chart = charts.summed(model, reverse=True)
        counts, log_z = chart.rule_counts(), chart.log_score
        if verb == "expected_counts":
            return _exact(model, counts={"rules": counts}, log_z=log_z)
        mean = dot(counts[counts > 0], model.grammar.log_potentials[counts > 0])
        return _exact(model, entropy=max(log_z - mean, 0.0), log_z=log_z)

    def plan(self, model: Forest, evidence: Any, options: Options) -> Plan:
        _refuse(evidence)
        sizes = _bytes(model, 1, 0), _bytes(model, 2, 2)
        return Plan(_subject(model), "exact", 2, *sizes, _components(model))


class SpanResult(Result):
    """That of `marginals`, which are exp(inside + outside - log_z).

    Both are logs by [start, end, symbol], and are worked out on first use.
    """

    _asked: tuple[Forest, Options]

    @property
    def inside(self) -> Floats:
        return self._scores[0]

    @property
    def outside(self) -> Floats:
        """It is -inf wherever `inside` is."""
        return self._scores[1]

    @cached_property
    def _scores(self) -> tuple[Floats, Floats]:
        forest, options = self._asked
        if (closure := forest.grammar.weighting.sums).endless:
            raise charts.cycle_error(forest, closure.endless, charts.DIVERGES)
        _require_room(forest, options, passes=2, tables=3)
        chart = charts.Chart(forest, charts.LOG_DOMAIN, closure.links).reverse()
        inside, outside = 0.0 - chart.table(chart.x), chart.log_score - chart.table(chart.y)
        outside[inside == -math.inf] = -math.inf
        return inside, outside


def _best(forest: Forest, count: int) -> tuple[tuple[ParseTree, ...], Floats]:
    found = Derivations(charts.maximised(forest), forest.grammar.weighting).best(count)
    trees, energies = _trees(forest, found)
    order = energies.argsort(kind="stable")  # the search may differ in rounding
    return tuple(trees[i] for i in order), energies[order]


def _sampled(forest: Forest, count: int, options: Options) -> Result:
    _require_room(forest, options, passes=3)
    chart = charts.summed(forest, reverse=True)
    size = count * (int(_BYTES_PER_RULE * chart.rule_counts().sum()) + 300)
    _require_room(forest, options, passes=3, trees=size)
    rng = np.random.default_rng(options.seed)
    trees, energies = _trees(
        forest, Derivations(chart, forest.grammar.weighting).samples(count, rng)
    )
    return _exact(forest, trees=trees, energies=energies, log_z=chart.log_score)


def _trees(forest: Forest, found: Iterable[list[int]]) -> tuple[tuple[ParseTree, ...], Floats]:
    rules, costs = forest.grammar.rules, forest.grammar.weighting.costs
    trees = tuple(ParseTree(tuple(rules[i] for i in ids), tuple(ids)) for ids in found)
    return trees, np.array([math.fsum(costs.take(tree.rule_ids)) for tree in trees])


def _begin(forest: Forest, evidence: Any, run: Run) -> None:
    _refuse(evidence)
    if not forest.words:
        raise NoParse("no parse: the sentence has no words")
    run.loading()


def _refuse(evidence: Any) -> None:
    if evidence is not None:
        raise ModelError("a Forest takes no evidence besides its sentence")


def _bytes(forest: Forest, passes: int, tables: int) -> int:
    """With that many charts of scores, and tables of [start, end, symbol]."""
    index, scores = charts.chart_bytes(forest)
    if passes == 1 and forest.grammar.weighting.sums.endless:
        passes = 2  # to learn whether the sentence can use that cycle
    table = 8 * (len(forest.words) + 1) ** 2 * len(forest.grammar.symbols)
    small = 48 * len(forest.grammar.rules) + 4000 * len(forest.words)  # weights, and one tree
    return small + index + passes * scores + tables * table


def _require_room(
    forest: Forest, options: Options, passes: int = 1, tables: int = 0, trees: int = 0
) -> int:
    needed = _bytes(forest, passes, tables) + trees
    what = _subject(forest) + ", with that many trees," * (trees > 0)
    require_memory(needed, what, allowance(options, needed))
    return needed


def _subject(forest: Forest) -> str:
    return f"A Forest of {len(forest.words):,} words and {len(forest.grammar.rules):,} rules"


def _components(forest: Forest) -> list[Component]:
    return [Component(len(forest.words), 2, "exact")]  # a step joins three positions


def _exact(forest: Forest, **answers: Any) -> Result:
    return Result.of(_components(forest), Course(), **answers)
