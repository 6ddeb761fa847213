"""How the verbs reach each family of models. A family's code is imported when it is first used."""

from collections.abc import Mapping
from importlib import import_module
from pathlib import Path
from typing import Any, ClassVar, Protocol

from ...graphs.errors import ModelError
from ..driver import Driver, Run
from ..graph.question import Question
from ..options import Options
from ..plan import Plan
from ..result import Result


class Model(Protocol):
    """A grid, a graph, a chain or any other model."""

    family: ClassVar[str]  # the module here that solves it


class Family[Member]:
    """Keeps plans and buffers between solves, if it is to be `reused`.

    Every verb passes through `settled`, which refuses those that the family lacks.
    """

    def __init__(self, driver: Driver, reused: bool) -> None:
        self.driver, self.reused = driver, reused

    def settled(
        self, model: Member, options: Options, given: Mapping[str, Any], verb: str
    ) -> Options:
        """The options with which a verb runs, of which the user has `given` some."""
        raise lacking(model, verb)

    def solve(self, model: Member, question: Question, evidence: Any, run: Run) -> Result:
        raise lacking(model, "solver")

    def plan(self, model: Member, evidence: Any, options: Options) -> Plan:
        raise lacking(model, "plan")

    def question(self, model: Member, query: Any, factors: Any) -> Question:
        raise lacking(model, "query= and factors=")

    def joint(self, model: Member, variables: Any, evidence: Any, run: Run) -> Result:
        raise lacking(model, "joint_marginal")

    def search(self, model: Member, evidence: Any, run: Run, **ask: Any) -> Result:
        raise lacking(model, "top_k or marginal_map")

    def answer(self, model: Member, verb: str, evidence: Any, run: Run) -> Result:
        """Any other verb."""
        raise lacking(model, verb)

    def changed(self, model: Member, changes: dict[str, Any]) -> Member:
        """For `Solver.update`."""
        if changes:
            raise ModelError(f"a {type(model).__name__} takes no changes here; give another model")
        return model


def family_of(model: Any) -> type[Family[Any]]:
    if isinstance(name := getattr(type(model), "family", None), str):
        family: type[Family[Any]] = getattr(import_module(f"{__name__}.{name}"), name.title())
        return family
    hint = "; read a file with bm.read" * isinstance(model, str | Path)
    hint += "; give it a sentence with its parses method" * hasattr(model, "parses")
    raise ModelError(
        "the model must be a Grid, a FactorGraph or another of beliefmesh's, "
        f"not {type(model).__name__}{hint}"
    )


def lacking(model: Any, what: str) -> ModelError:
    return ModelError(f"a {type(model).__name__} has no {what}")
