"""The names of nodes and variables, as people write them."""

import re
import unicodedata
from collections import Counter
from typing import Any

from beliefmesh.graphs.formats.tables import without_unit
from beliefmesh.graphs.variables import Variables


class Names:
    """Finds a node or variable as a person would write it: `7` is "7", "07" or "7.0"."""

    def __init__(self, variables: Variables) -> None:
        self.variables = variables
        self._exact = {variables.name(v): v for v in range(len(variables))}
        counts = Counter(map(folded, self._exact))
        self._loose = {k: v for name, v in self._exact.items() if counts[k := folded(name)] == 1}

    def find(self, name: Any) -> int | None:
        for spelling in str(name), without_unit(str(name)):
            if (found := self._exact.get(spelling, self._loose.get(folded(spelling)))) is not None:
                return found
        return None

    def id(self, name: Any) -> int:
        return self.variables.id(str(name)) if (found := self.find(name)) is None else found


def folded(name: str) -> str:
    """What the spellings of one name have in common."""
    plain = unicodedata.normalize("NFKC", name).strip()
    return re.sub(r"^(?:0(?=\d))*+(\d++)(?:[.,]0*+)?$", r"\1", plain).casefold()
