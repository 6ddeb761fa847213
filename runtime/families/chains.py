"""Chains and latent chains. A batch is shared among threads or workers by whole chains."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from ...graphs.chain.latent import LatentChain, members
from ...graphs.errors import OptionError
from ...protocols.chain.links import padded
from ...protocols.chain.paths import Ranking
from ...protocols.shard import Link
from ..chain import verbs
from ..chain.decoding import decode
from ..chain.results import result_of
from ..chain.subject import Member, Subject, plain_chain, state_count
from ..chain.verbs import Answers, Request
from ..driver import Run
from ..graph.question import Question
from ..methods import settled_for_recurrences
from ..options import Options
from ..plan import Plan, require_memory
from ..result import Components, Result
from ..sharing import share_out
from ..site import allowance
from . import Family

_SHARED = "workers address retries patience"
_SUMS = "marginals log_partition filtered expected_counts sample plan"
_PLAIN = dict.fromkeys(f"{_SUMS} max_marginals entropy top_k".split(), _SHARED)
_PLAIN["most_probable"] = f"{_SHARED} decoder"
_SEARCH = f"{_SHARED} max_iterations time_limit"
_LATENT = dict.fromkeys(_SUMS.split(), _SHARED) | {
    "top_k": _SEARCH,
    "most_probable": f"{_SEARCH} decoder",
}


class Chains(Family[Member]):
    def settled(
        self, model: Member, options: Options, given: Mapping[str, Any], verb: str
    ) -> Options:
        latent = isinstance(model, LatentChain)
        if options.decoder == "hidden" and not latent:
            raise OptionError("the decoder 'hidden' is for a LatentChain")
        taken = _LATENT if latent and options.decoder == "exact" else _PLAIN
        return settled_for_recurrences(options, verb, type(model).__name__, taken)

    def solve(self, model: Member, question: Question, evidence: Any, run: Run) -> Result:
        return self.answer(model, question.verb, evidence, run, question.samples or 1)

    def search(self, model: Member, evidence: Any, run: Run, **ask: Any) -> Result:
        return self.answer(model, "top_k", evidence, run, ask["count"])

    def answer(self, model: Member, verb: str, evidence: Any, run: Run, count: int = 1) -> Result:
        chain, options = plain_chain(model), run.options
        if verb == "top_k":  # there are no more paths than this
            count = min(count, state_count(model) ** min(int(chain.lengths.max(initial=0)), 64))
        needed = _bytes(model, verb, count, evidence, options)
        searches = isinstance(model, LatentChain) and verb in ("most_probable", "top_k")
        allowed = allowance(options, np.inf if searches else needed)
        require_memory(needed, f"{verb} on {model}", allowed)
        subject = Subject.of(model, evidence)
        work = subject.steps.length * (chain.states**2 + 50 * subject.steps.states)
        bounds = share_out(self.driver, run, chain.steps.starts, work)
        seeds = np.empty(0, np.int64)
        if verb == "sample":
            seeds = np.random.default_rng(options.seed).integers(2**63, size=len(chain.lengths))
        seconds, room = (
            self.driver.clocked(run).seconds_left,
            (allowed.bytes - needed) // len(bounds),
        )
        request = Request(
            verb, count, options.decoder, seeds, options.max_iterations, seconds, room
        )
        run.loading()
        parts = [subject._replace(steps=subject.steps.part(*each)) for each in bounds]
        answers = self.driver.run([partial(_perform, part, request) for part in parts])
        return result_of(chain, answers, options.decoder)

    def plan(self, model: Member, evidence: Any, options: Options) -> Plan:
        lengths = plain_chain(model).lengths
        best, sums = (
            _bytes(model, verb, 1, evidence, options) for verb in ("most_probable", "marginals")
        )
        components = Components(lengths, np.ones_like(lengths), 0, "exact")
        search = "search" if isinstance(model, LatentChain) else None
        return Plan(
            repr(model),
            "exact",
            1,
            best,
            sums,
            components,
            workers=options.workers,
            map_method=search,
        )


def _perform(subject: Subject, request: Request, _: Any, link: Link) -> Answers:
    if subject.latent and request.verb in ("most_probable", "top_k"):
        return decode(subject, request, link.check)
    answers: Answers = getattr(verbs, request.verb)(subject, request)
    return answers


def _bytes(model: Member, verb: str, count: int, evidence: Any, options: Options) -> int:
    """Scores, values and messages for each step; the tables each way; and the paths."""
    chain, states = plain_chain(model), state_count(model)
    steps, longest = chain.steps, int(chain.lengths.max(initial=0))
    decodes = verb in ("most_probable", "top_k") and (
        chain is not model or options.decoder != "exact"
    )
    derived = evidence is not None or chain.segments is not None or chain is not model
    copies = 2 + 2 * derived + 2 * (decodes or verb in ("entropy", "max_marginals"))
    tables, side = 3 * getattr(steps.transitions, "size", 0), steps.size
    if isinstance(model, LatentChain) and decodes:  # each label is padded to the most states
        side = members(model.labels).size
    if decodes or verb in ("entropy", "expected_counts"):
        tables += 4 * len(steps.matrices()) * side**2
    ranking = Ranking.bytes(count, longest, states) * (verb == "top_k")
    return 8 * (steps.length * (copies * padded(states) + count) + tables) + ranking
