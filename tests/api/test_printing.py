"""Results as text and as HTML, and progress where there is no terminal."""

import time
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest

import beliefmesh as bm
from beliefmesh.runtime import progress

GRAMMAR = "S -> S S [0.4] | 'a' [0.6]"


def html_text(shown):
    """It must parse, and have no tags but the table's own."""
    root = ElementTree.fromstring(shown._repr_html_())
    assert {node.tag for node in root.iter()} <= {"div", "p", "table", "tr", "td", "th"}
    return " ".join(root.itertext())


def test_names_stay_text_in_a_terminal_and_a_notebook():
    graph = bm.FactorGraph()
    graph.add_variables(2, states=["<b>", "\x1b[2J"], names=["<script>&", "n" * 999 + "end"])
    graph.add_factor([0], potentials=[3, 1])
    result = bm.marginals(graph)
    for shown in result, result.marginals, bm.most_probable(graph):
        for text in str(shown), html_text(shown):
            assert all(part in text for part in ("<script>&", "<b>", "nend", "exact"))
            assert "\x1b" not in text + repr(shown)
            assert len(text) < 400
    assert r"<b> 0.75, \x1b[2J 0.25" in str(result)


def test_an_unconverged_answer_says_so_even_when_its_marginals_are_printed_alone():
    graph = bm.FactorGraph.from_lattice(np.random.default_rng(0).random((9, 9, 3)), bm.Potts(1))
    result = bm.marginals(graph, method="bp", max_iterations=1)
    for shown in result, result.marginals:
        for text in str(shown), html_text(shown):
            assert "approximate, not converged" in text
            assert "71 more" in text


def test_of_many_states_the_likeliest_are_shown():
    graph = bm.FactorGraph()
    graph.add_factor([graph.add_variable(states=500)], potentials=np.arange(500) == 321)
    assert "[321] 1, and 494 no likelier" in str(bm.marginals(graph))


def test_a_vast_answer_is_not_read():
    labels = np.broadcast_to(np.int32(7), (10**6, 10**6))
    text = str(bm.Result(True, True, (), assignment=labels))
    assert "7 7 7 ..." in text
    assert len(text.splitlines()) < 15
    assert "1.00000000000000e+5000" in str(bm.Result(True, True, (), count=10**5000))


def test_every_family_shows_its_answer():
    field = bm.GaussianGraph()
    field.add_prior(field.add_variable("depth"), 3.0, sigma=0.5)
    chain = bm.Chain([[0, 9], [9, 0], [9, 0]], bm.Potts(1))
    batch = bm.Chain([np.array([[9.0, 0]]), np.array([[0, 9.0]] * 2)], bm.Potts(1))
    forest = bm.Grammar.from_string(GRAMMAR).parses("a a a")
    system = bm.LinearSystem(
        transition=1,
        transition_noise=1,
        observation=1,
        observation_noise=1,
        initial_mean=0,
        initial_covariance=1,
    )
    for result, expected in [
        (bm.marginals(field), "depth 3 +/- 0.5"),
        (bm.most_probable(field), "depth 3"),
        (bm.joint_marginal(field, ["depth"]), "[0] 0.25"),
        (bm.marginals(system, [2.0]), "step 0 1 +/- 0.7071"),
        (bm.most_probable(chain), "0 1 1"),
        (bm.top_k(chain, 2), "1 0 1 1 9 1 1 1"),
        (bm.most_probable(batch), "chain 0 1 chain 1 0 0"),
        (bm.top_k(batch, 2), "energies chain 0 0 9"),
        (bm.most_probable(forest), "(S a) (S a)"),
        (bm.marginals(forest), "S 0:2 0.5"),
        (bm.count(forest), "count 2"),
    ]:
        for text in str(result), html_text(result):
            assert expected in " ".join(text.split())
    assert "recovered  worker 1 died" in str(replace(result, recoveries=("worker 1 died",)))


def test_plans_and_trainings_are_shown():
    plan = bm.plan(bm.Grid(np.zeros((90, 80, 4)), bm.Potts(1)), method="bp", workers=1)
    assert "size 7,200, width 80, bp" in html_text(plan)
    model = bm.learning.HMM.random(states=2, symbols=3)
    training = bm.learning.em(model, [[0, 0, 1, 2]], max_iterations=1, tol=0)
    for text in str(training), html_text(training):
        assert f"{training.history[-1]:,.8g}" in text
        assert training.status in text


def test_a_log_gets_each_stage_and_signs_of_life_but_not_every_report(capsys, monkeypatch):
    with progress.progress_bar(True) as report:
        for step in range(1000):
            report("Passing", step, 999)
        report("Polishing", 0, None)
    lines = [line.split(" ", 1)[1] for line in capsys.readouterr().err.splitlines()]
    assert lines == ["Passing (0/999)", "Passing (999/999)", "Polishing"]

    monkeypatch.setattr(progress, "_LEAST_PAUSE", 0.01)
    with progress.progress_bar(True):
        deadline = time.monotonic() + 10
        while "Planning" not in capsys.readouterr().err:
            assert time.monotonic() < deadline
            time.sleep(0.05)


@pytest.mark.parametrize("later", [None, 9])
def test_a_terminals_bar_forgets_a_finished_stage(later, capsys, monkeypatch):
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    with progress.progress_bar(True) as report:
        report("Passing", 8, 8)
        report("Polishing", 2, later)
    assert f"2/{later or '?'}" in capsys.readouterr().err
