"""A scenario's keys, and the combinations that its lists of values stand for."""

import copy
import math
import tomllib
from collections.abc import Iterator, Mapping
from itertools import product
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from beliefmesh.graphs.errors import FormatError, OptionError, TooLarge
from beliefmesh.graphs.formats.files import load
from beliefmesh.graphs.network import LINK_RANGES, NODE_RANGES
from beliefmesh.graphs.suggestions import suggestion

MAX_RUNS = 10_000

Settings = dict[str, Any]
Key = tuple[str | int, ...]


class Value(NamedTuple):
    """One of these. A list of them is a sweep."""

    meaning: str
    types: tuple[type, ...]
    least: float = -1e100
    most: float = 1e100
    choices: tuple[str, ...] = ()

    def fits(self, value: Any) -> bool:
        if not isinstance(value, self.types) or isinstance(value, bool) != (bool in self.types):
            return False
        if isinstance(value, str):
            return not self.choices or value in self.choices
        return not isinstance(value, int | float) or self.least <= value <= self.most


class Each(NamedTuple):
    """A list of some kind, or with `keyed` a table."""

    kind: Any
    length: int | None = None
    keyed: bool = False


def _one_of(*choices: str) -> Value:
    return Value(" or ".join(f'"{choice}"' for choice in choices), (str,), choices=choices)


_NUMBER, _TEXT = Value("a finite number", (int, float)), Value("text", (str,))
_BOUND = Value("a number", (int, float), -math.inf, math.inf)
_POSITIVE = Value("a finite number above 0", (int, float), 1e-100)
_WHOLE = Value("a whole number from 0 up", (int,), 0)
_COUNT = Value("a whole number from 1 up", (int,), 1)
_NAME, _FILE = Value("a name or a number", (str, int)), Value("a file's name", (str, PathLike))
_ROWS = Each(_COUNT, 2)
_TABLE = {"file": _FILE, "columns": Each(_NAME), "decimal": _one_of(".", ",")}
_NODES = [_NAME, Each(_NAME), {"random": _WHOLE, **dict.fromkeys("xyz", Each(_BOUND, 2))}]
_PAIRS = Each(Each(_NAME, 2))
_SPAN = {"at": _NUMBER, "until": _BOUND}

# A list has alternatives, and a dictionary the keys of a table.
SCHEMA: dict[str, Any] = {
    "network": {
        "positions": [_FILE, _TABLE, Each(Each(_NUMBER))],
        "links": [_FILE, _TABLE, _PAIRS],
        "nodes": [Each(_TEXT), _COUNT],
        **dict.fromkeys(["side", "radio_range", "period", "cycle", "duration"], _POSITIVE),
        **dict.fromkeys(["detection", "send_energy", "receive_energy", "idle_power"], _NUMBER),
        **{name: [_NUMBER, {"by_length": Each(Each(_NUMBER, 2))}] for name in LINK_RANGES},
        **dict.fromkeys(NODE_RANGES, _BOUND),
        "homes": Each(_NAME, keyed=True),
        "routing": Value("true or false", (bool,)),
        "seed": _WHOLE,
    },
    "model": {
        "kind": _one_of("smooth", "fitted", "file"),
        "neighbours": [_COUNT, _one_of("links")],
        "mean": _NUMBER,
        "spread": _POSITIVE,
        "step": _POSITIVE,
        "train": _ROWS,
        "width": _COUNT,
        "file": _FILE,
        "format": _TEXT,
        "h": _FILE,
    },
    "field": {"mean": _NUMBER, "spread": _POSITIVE, "length": _POSITIVE},
    "readings": {
        **_TABLE,
        "without": Each(_NAME),
        "missing": Each(_NUMBER),
        "time_format": _TEXT,
        "rows": _ROWS,
        "stride": _COUNT,
        "held_out": _NODES,
        **dict.fromkeys(["bin", "every", "sigma"], _POSITIVE),
    },
    "run": {
        "method": _one_of("bp", "robust", "exact", "auto"),
        "schedule": _TEXT,
        **dict.fromkeys(["damping", "tol", "time_limit"], _NUMBER),
        **dict.fromkeys(["max_iterations", "redundancy", "seeds"], _COUNT),
        "memory": Value('bytes, or a size like "2GB"', (int, str)),
        "seed": _WHOLE,
    },
    "fail": Each({"nodes": _NODES, **_SPAN}),
    "join": Each({"nodes": _NODES, "at": _NUMBER}),
    "partition": Each({"nodes": _NODES, **_SPAN}),
    "cut": Each({"links": _PAIRS, **_SPAN}),
    "observe": Each(
        {
            "values": Each(Value("a reading", (int, float, str)), keyed=True),
            "at": _NUMBER,
            "sigma": _POSITIVE,
        }
    ),
}
EVENTS = [name for name, kind in SCHEMA.items() if isinstance(kind, Each)]


class Case(NamedTuple):
    parameters: dict[str, Any]  # the value of each key that is swept
    settings: Settings  # with those in place, and every section


class Scenario:
    """From a TOML file, to which its paths are relative, or from the same as a dictionary."""

    def __init__(self, source: str | PathLike[str] | Mapping[str, Any]) -> None:
        self.files: set[Path] = set()
        if isinstance(source, Mapping):
            self.name, self._folder, given = "scenario", Path(), source
        else:
            self.files.add(path := Path(source))
            self.name, self._folder, given = path.stem, path.parent, _parsed(path)
        self._sweeps: dict[Key, list[Any]] = {}
        blank: Settings = {name: [] if name in EVENTS else {} for name in SCHEMA}
        self._settings = blank | self._checked(given, SCHEMA, ())
        run = self._settings["run"]
        if ("run", "seeds") in self._sweeps or {"seed", "seeds"} <= run.keys():
            raise OptionError(
                "give either run.seeds, which is how many, or run.seed, which lists them"
            )
        seeds = range(run.pop("seeds")) if "seeds" in run else [run.pop("seed", 0)]
        self.seeds = self._sweeps.pop(("run", "seed"), seeds)
        count = self.seeds.stop if isinstance(self.seeds, range) else len(self.seeds)  # of any size
        if (runs := count * math.prod(map(len, self._sweeps.values()))) > MAX_RUNS:
            raise TooLarge(f"the scenario has {runs:,} runs; the limit is {MAX_RUNS:,}")

    def cases(self) -> Iterator[Case]:
        lasts = [key[-1] for key in self._sweeps]
        names = [
            str(key[-1])
            if lasts.count(key[-1]) == 1 and key[0] in ("network", "run") and key[-1] != "seed"
            else _dotted(key)
            for key in self._sweeps
        ]
        for values in product(*self._sweeps.values()):
            settings = copy.deepcopy(self._settings)
            for (*path, last), value in zip(self._sweeps, values, strict=True):
                table: Any = settings
                for step in path:
                    table = table[step]
                table[last] = value
            shown = (str(value) if isinstance(value, Path) else value for value in values)
            yield Case(dict(zip(names, shown, strict=True)), settings)

    def _checked(self, value: Any, kind: Any, key: Key, sweepable: bool = True) -> Any:
        if isinstance(value, np.ndarray | np.generic):
            value = value.tolist()
        value = list(value) if isinstance(value, tuple | range) else value
        kinds = kind if isinstance(kind, list) else [kind]
        if isinstance(value, Mapping):
            return self._checked_table(value, kinds, key)
        if isinstance(value, list):
            return self._checked_list(value, kinds, key, sweepable)
        for each in kinds:
            if isinstance(each, Value) and each.fits(value):
                if each is _FILE:
                    self.files.add(value := self._folder / Path(value).expanduser())
                return value
        raise _unfit(value, kinds, key)

    def _checked_table(self, table: Mapping[Any, Any], kinds: list[Any], key: Key) -> Any:
        for kind in kinds:
            if isinstance(kind, dict):
                for name in table:
                    if name not in kind:
                        raise OptionError(
                            f"there is no key {_dotted((*key, str(name)))!r}; {_hint(name, kind)}"
                        )
                return {n: self._checked(value, kind[n], (*key, n)) for n, value in table.items()}
            if isinstance(kind, Each) and kind.keyed:
                return {
                    str(n): self._checked(v, kind.kind, (*key, str(n))) for n, v in table.items()
                }
            if isinstance(kind, Each) and isinstance(kind.kind, dict):  # [fail] for [[fail]]
                return self._checked([table], kind, key)
        raise _unfit(table, kinds, key)

    def _checked_list(self, items: list[Any], kinds: list[Any], key: Key, sweepable: bool) -> Any:
        singles = [kind for kind in kinds if isinstance(kind, Value)]
        for kind in kinds:
            if isinstance(kind, Each) and not kind.keyed and kind.length in (None, len(items)):
                # Unless only a sweep could explain it, as with several numbers of nodes.
                own = kind.kind.fits if isinstance(kind.kind, Value) else lambda _: False
                if any(map(own, items)) or not any(s.fits(v) for s in singles for v in items):
                    return [
                        self._checked(v, kind.kind, (*key, i), False) for i, v in enumerate(items)
                    ]
        if not (singles and items and sweepable):
            raise _unfit(items, kinds, key)
        values = [self._checked(item, singles, key, False) for item in items]
        if len(set(values)) < len(values):
            raise OptionError(f"{_dotted(key)} lists a value twice; a list has the values to sweep")
        self._sweeps[key] = values
        return values[0]


def refuse_unused(table: Settings, section: str, unused: Any, reason: str) -> None:
    for name in table:
        if name in unused:
            raise OptionError(f"{section}.{name} has no effect {reason}")


def _parsed(path: Path) -> Settings:
    (span := load(path)).require_text()
    try:
        return tomllib.loads(span.data.decode())
    except (ValueError, RecursionError) as error:
        raise FormatError(f"{path} is not TOML in UTF-8: {error}") from None


def _dotted(key: Key) -> str:
    return "".join(f"[{step + 1}]" if isinstance(step, int) else f".{step}" for step in key)[1:]


def _hint(name: str, known: dict[str, Any]) -> str:
    sections = [f"[{s}]" for s, keys in SCHEMA.items() if isinstance(keys, dict) and name in keys]
    return f"it belongs in {' or '.join(sections)}" if sections else suggestion(name, known)


def _unfit(value: Any, kinds: list[Any], key: Key) -> OptionError:
    def meaning(kind: Any) -> str:
        if isinstance(kind, Each) and not kind.keyed:
            return f"a list of {kind.length}" if kind.length else "a list"
        return kind.meaning if isinstance(kind, Value) else "a table"

    return OptionError(
        f"{_dotted(key)} must be {' or '.join(map(meaning, kinds))}, not {value!r:.60}"
    )
