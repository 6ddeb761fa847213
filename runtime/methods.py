"""Which verbs and options each method serves, so that none is silently ignored."""

from collections.abc import Mapping
from dataclasses import fields, replace
from typing import TYPE_CHECKING, Any, NamedTuple

from ..graphs.errors import OptionError
from ..protocols.schedules import COLLECT_DISTRIBUTE

if TYPE_CHECKING:
    from .options import Options


class Method(NamedTuple):
    verbs: str
    options: str  # besides those that all take
    defaults: Mapping[str, Any] = {}


_SUMS, _SEARCHES = "marginals log_partition", "top_k marginal_map"
_EXACT = "sample joint_marginal"
# A method that has one thread, or keeps nothing between solves, is within any limit on those.
_ALWAYS = "method memory time_limit progress output threads warm_start seed retries patience"
_SHARDS = "workers address partition"
_ROUNDS = f"{_SHARDS} tol max_iterations levels checkpoint checkpoint_every"
_PLAIN = f"{_ROUNDS} schedule damping"
_LIMITS = "tol max_iterations"  # which an exact answer is within
# The methods of state-space models, which have rules of their own in statespace/choice.py.
FILTERS, _SERIES = ("extended", "unscented", "particle"), f"{_SUMS} sample filtered"

METHODS = {
    "auto": Method(f"most_probable {_SUMS} {_EXACT} {_SEARCHES}", f"{_PLAIN} propagation gap"),
    "exact": Method(
        f"most_probable {_SUMS} {_EXACT} {_SEARCHES}", f"{_SHARDS} {_LIMITS} propagation"
    ),
    "bp": Method(f"most_probable {_SUMS}", _PLAIN),
    "enumeration": Method(f"most_probable {_SUMS} {_EXACT}", _LIMITS),
    "trws": Method("most_probable", f"{_ROUNDS} gap"),
    "min-cut": Method("most_probable", ""),
    "join-graph": Method(_SUMS, "tol propagation"),
    "search": Method(f"most_probable {_SEARCHES}", "gap strategy beam_width"),
    "ilp": Method("most_probable", "gap"),
    "gibbs": Method(
        "marginals sample", "tol max_iterations chains", {"tol": 0.01}
    ),  # a standard error
    "robust": Method("marginals", "redundancy"),
    "extended": Method(_SERIES, ""),
    "unscented": Method(_SERIES, "sigma_points"),
    "particle": Method(_SERIES, "particles"),
}
_APART = (*FILTERS, "robust")  # of no use to a discrete model on threads or workers
_ONLY_FOR = dict.fromkeys(["max_marginals", "entropy", "expected_counts"], "chains and forests") | {
    "filtered": "state-space models and chains",
    "count": "a grammar's forests",
}
_RADIO = "network workers address max_iterations"
_LOOPY_BY_RADIO = Method("most_probable marginals", f"{_RADIO} tol schedule damping")
_ON_A_NETWORK = {
    "auto": _LOOPY_BY_RADIO,
    "bp": _LOOPY_BY_RADIO,
    "exact": Method("marginals", _RADIO),
    "robust": Method("marginals", f"{_RADIO} redundancy"),
}
# For each option that not all of those take, the ones that do.
NETWORK_METHODS_OF = {
    option: {name for name, each in _ON_A_NETWORK.items() if option in each.options.split()}
    for method in _ON_A_NETWORK.values()
    for option in method.options.removeprefix(_RADIO).split()
}
_GAUSSIAN = "auto", "exact", "bp"
GAUSSIAN_TOL, _GAUSSIAN_TOL_BY_RADIO = 1e-12, 1e-10


def settled(options: Options, given: Mapping[str, Any], verb: str, constrained: bool) -> Options:
    """The options with which a verb runs, of which the user has `given` some."""
    name, who = options.method, f"the method {options.method!r}"
    if constrained:
        if verb not in ("most_probable", "plan") or name not in ("auto", "ilp"):
            raise OptionError(
                f"the model has constraints, which {verb if name == 'auto' else who} cannot "
                "honour; only most_probable can, with the method 'ilp' or 'auto'"
            )
        name, who = "ilp", "the method 'ilp', which the model's constraints need,"
    if name in FILTERS:
        raise OptionError(f"{who} is for state-space models")
    if verb in _ONLY_FOR:
        raise OptionError(f"{verb} is for {_ONLY_FOR[verb]}")
    if verb != "plan" and verb not in (verbs := METHODS[name].verbs.split()):
        others = [
            repr(n) for n, m in METHODS.items() if verb in m.verbs.split() and n not in _APART
        ]
        raise OptionError(
            f"{who} is only for {_listed(verbs)}; {verb} takes {_listed(others, 'or')}"
        )
    unscheduled = options
    if options.schedule == COLLECT_DISTRIBUTE and name in ("auto", "bp", "exact"):
        name, who = "exact", f"the schedule {COLLECT_DISTRIBUTE!r}"
        unscheduled = replace(options, schedule=None)
    elif name == "auto" and verb in _EXACT.split():
        name, who = "exact", verb
    if verb in _SEARCHES.split():
        require_only(options, METHODS["search"].options, verb)
    else:
        require_only(unscheduled, METHODS[name].options, who)
        if name == "auto" and options.gap is not None:
            _require_bound(options, verb)
    changes = {key: value for key, value in METHODS[name].defaults.items() if key not in given}
    return (
        replace(options, method=name, **changes) if changes or name != options.method else options
    )


def settled_for_gaussians(options: Options, given: Mapping[str, Any], verb: str) -> Options:
    if verb in _SEARCHES.split():
        raise OptionError(f"{verb} is for discrete models; a Gaussian is most probable at its mean")
    if options.method not in _GAUSSIAN:
        names = _listed(list(map(repr, _GAUSSIAN)), "or")
        raise OptionError(f"a GaussianGraph takes the method {names}, not {options.method!r}")
    require_only(options, "", "a GaussianGraph", f"{_ALWAYS} {_ROUNDS} schedule damping")
    options = settled(options, given, verb, constrained=False)
    return options if "tol" in given else replace(options, tol=GAUSSIAN_TOL)


def settled_for_recurrences(
    options: Options, verb: str, kind: str, verbs: Mapping[str, str]
) -> Options:
    """For a chain or a forest, which takes these `verbs`, each with some options of its own."""
    if verb not in verbs:
        raise OptionError(f"a {kind} has no {verb}; it takes {_listed(list(verbs))}")
    if options.method not in ("auto", "exact"):
        raise OptionError(f"a {kind} takes the method 'auto' or 'exact', not {options.method!r}")
    always = "method memory progress threads warm_start seed"
    require_only(options, verbs[verb], f"{verb} on a {kind}", always)
    return replace(options, tol=0)  # nothing iterates, so nothing is to converge


def wants_network(options: Options) -> bool:
    return options.network is not None or options.method == "robust"


def settled_on_network(
    options: Options, given: Mapping[str, Any], verb: str, gaussian: bool
) -> Options:
    who = f"on a network, the method {options.method!r}"
    if options.network is None:
        raise OptionError("the method 'robust' is for a simulated network; give one as network=")
    if (method := _ON_A_NETWORK.get(options.method)) is None:
        names = _listed(list(map(repr, _ON_A_NETWORK)), "or")
        raise OptionError(f"a network takes the method {names}, not {options.method!r}")
    if verb not in method.verbs.split():
        raise OptionError(f"{who} is only for {_listed(method.verbs.split())}")
    if options.schedule == COLLECT_DISTRIBUTE:
        raise OptionError("on a network, a junction tree is the method 'exact' or 'robust'")
    require_only(options, "", who, f"{_ALWAYS} {method.options}")
    tol = _GAUSSIAN_TOL_BY_RADIO if gaussian and "tol" not in given else options.tol
    return replace(options, tol=tol)


def require_only(options: Options, taken: str, who: str, always: str = _ALWAYS) -> None:
    allowed = f"{always} {taken}".split()
    for field in fields(options):
        if field.name not in allowed and getattr(options, field.name) != field.default:
            users = [repr(n) for n, each in METHODS.items() if field.name in each.options.split()]
            hint = f", which is for {_listed(users)}" if users and always == _ALWAYS else ""
            raise OptionError(f"{who} has no use for {field.name}{hint}")


def _require_bound(options: Options, verb: str) -> None:
    if options.passing_method(verb in ("most_probable", "plan")) != "trws":
        raise OptionError("gap is for most_probable, and with no schedule or damping")


def _listed(words: list[str], last: str = "and") -> str:
    return f" {last} ".join(filter(None, [", ".join(words[:-1]), words[-1]]))
