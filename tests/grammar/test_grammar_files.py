"""Reading and writing grammars, and the commands that take them."""

import json
import math
import pickle
import sys

import numpy as np
import pytest
from hypothesis import given, strategies
from numpy.testing import assert_allclose

import beliefmesh as bm
from beliefmesh.cli import main
from beliefmesh.graphs.grammar.rules import Rule, Word

TEXT = """\
# café
NP -> "it's" [0.25] | '#|[1]' NP \\
      'é' [.75]  # continued
%start S
S -> NP VP/NP [0.5] | NP VP/NP [5e-1]
VP/NP -> 'NP' [1.0] | NP [0]
"""
RULES = (
    Rule("NP", (Word("it's"),)),
    Rule("NP", (Word("#|[1]"), "NP", Word("é"))),
    *[Rule("S", ("NP", "VP/NP"))] * 2,
    Rule("VP/NP", (Word("NP"),)),
    Rule("VP/NP", ("NP",)),
)


def assert_is_the_sample(grammar):
    assert (grammar.rules, grammar.start) == (RULES, "S")
    assert [grammar.symbols[i] for i in grammar.parents] == [rule.left for rule in RULES]
    assert_allclose(np.exp(grammar.log_potentials), [0.25, 0.75, 0.5, 0.5, 1, 0], rtol=1e-14)


@pytest.mark.parametrize(
    "saved",
    [
        TEXT.encode(),
        TEXT.replace("\n", "\r\n").encode("utf-8-sig"),
        TEXT.replace("\n", "\r").encode(),
        TEXT.replace(" ", " \t").replace("]\n", "] \n\n").rstrip().encode(),
        TEXT.encode().replace("café".encode(), "café".encode("latin-1")),
    ],
    ids=["clean", "windows", "returns", "spacing", "latin-1 comment"],
)
def test_a_file_is_read_however_it_was_saved(saved, tmp_path):
    (tmp_path / "a.pcfg").write_bytes(saved)
    assert_is_the_sample(bm.read(tmp_path / "a.pcfg"))


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b"A -> 'b' [0.5] | [0.5]", "empty right side"),
        (b"A -> 'b", "no closing '"),
        (b"A->B [1]", "a space and ->"),
        (b"A -> 'b'", "all rules or to none"),
        (b"A -> 'b' [0,5]", r"like \[0.25\]"),
        (b"A -> 'b' [-1]", r"like \[0.25\]"),
        (b"A -> 'b' [1] 'c' [1]", r"expected \|"),
        (b"A -> 'b' [1e1000000000000000000]", r"like \[0.25\]"),
        ("A -> “b” [1]".encode(), "straight quotes"),
        (b"A -> '\xe9' [1]", "not UTF-8"),
        (b"%start T", "'T' has no rule"),
        (b"%begin S", "only directive"),
        pytest.param(b"A -> " + b"[" * 200_000, "like", id="in linear time"),
    ],
)
def test_a_fault_names_its_line(line, cause, tmp_path):
    (tmp_path / "a.pcfg").write_bytes(b"S -> A [1]\n\n" + line)
    with pytest.raises(bm.FormatError, match=f"a.pcfg, line 3: .*{cause}"):
        bm.read(tmp_path / "a.pcfg")


PIECES = [*"SA'\"|\\\n #[]0%é", " -> ", "'a'", "[1]", "[1e-999]", "%start ", "\nS -> "]


@given(strategies.lists(strategies.sampled_from(PIECES), max_size=10))
def test_any_text_gives_a_grammar_that_round_trips_or_a_format_error(pieces):
    try:
        grammar = bm.Grammar.from_string("S -> A " + "".join(pieces))
    except bm.FormatError:
        return
    again = bm.Grammar.from_string(str(grammar))
    assert (again.rules, again.start) == (grammar.rules, grammar.start)


def test_text_and_pickles_keep_any_weights():
    logs = [-1e6, 800, -720, 3, -math.inf, 0]
    grammar = bm.Grammar.from_string(TEXT).replace(log_potentials=logs)
    for again in bm.Grammar.from_string(str(grammar)), pickle.loads(pickle.dumps(grammar)):
        assert (again.rules, again.start) == (RULES, "S")
        assert_allclose(again.log_potentials, logs, rtol=1e-14)


def test_files_are_written_as_nltk_needs_them(tmp_path):
    bm.write(bm.Grammar.from_string(TEXT), tmp_path / "a.pcfg.gz")
    assert_is_the_sample(bm.read(tmp_path / "a.pcfg.gz"))
    grammar = bm.Grammar.from_string("S -> 'a' [1e-7] | 'b' [1.001]")
    bm.write(grammar, path := tmp_path / "a.pcfg")
    assert path.read_text() == "%start S\nS -> 'a' [0.0000001]\nS -> 'b' [1.0]\n"
    with pytest.warns(UserWarning, match="leaves out the probabilities"):
        bm.write(grammar, path := tmp_path / "a.cfg")
    assert path.read_text() == "%start S\nS -> 'a'\nS -> 'b'\n"
    with pytest.raises(bm.FormatError, match="the rules of S sum to 2"):
        bm.write(bm.read(path), tmp_path / "b.pcfg")


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "g.pcfg").write_text(
        "S -> S S [0.25] | 'a' [0.5] | 'a' 'b' [0.125] | 'a' 'a' [0.125]"
    )

    def run(*words, status=0):
        monkeypatch.setattr(sys, "argv", ["beliefmesh", *words])
        with pytest.raises(SystemExit) as exit:
            main()
        assert (exit.value.code or 0) == status
        return capsys.readouterr()[status > 0]

    return run


def test_the_command_answers_for_one_sentence(run):
    assert run("parse", "g.pcfg", "a a").startswith("-2.079442  (S a a)\n")
    assert "-2.772589  (S (S a) (S a))\n" in run("parse", "g.pcfg", "a a", "-k", "5")
    assert run("parse", "g.pcfg", "a a a", "--count").startswith("trees  4\n")
    assert "-1.673976" in run("parse", "g.pcfg", "a a", "--log-z")
    found = json.loads(run("parse", "g.pcfg", "a a", "--decoder", "marginal", "--json"))
    assert (found["tree"]["text"], found["exact"]) == ("(S a a)", False)


def test_the_command_goes_on_after_a_bad_sentence(run, tmp_path):
    (tmp_path / "s.txt").write_bytes(b"\xef\xbb\xbfa b\r\n\r\na c\r\nb\r\n\xe9\r\na")
    assert run("parse", "g.pcfg", "--sentences", "s.txt").splitlines() == [
        "1  -2.079442  (S a b)",
        "3  error  unknown word: 'c' (position 1)",
        "4  error  no parse: the grammar has no S for 'b'",
        "5  error  this is not UTF-8",
        "6  -0.693147  (S a)",
    ]
    found = json.loads(run("parse", "g.pcfg", "--sentences", "s.txt", "--count", "--json"))
    answers = [each.get("count", each.get("error")) for each in found["sentences"]]
    assert answers == [1, "UnknownWord", 0, "UnicodeDecodeError", 1]


def test_the_commands_explain_what_they_cannot_do(run):
    assert "no parse" in run("parse", "g.pcfg", "b", status=2)
    assert "--sentences FILE" in run("parse", "g.pcfg", status=2)
    assert "at most one" in run("parse", "g.pcfg", "a", "--count", "-k", "2", status=2)
    assert "beliefmesh parse" in run("solve", "g.pcfg", status=2)
    assert "does not hold a Grammar" in run("convert", "g.pcfg", "g.uai", status=2)
    assert "4 rules" in run("convert", "g.pcfg", "h.pcfg")
