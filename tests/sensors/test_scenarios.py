"""Scenarios, from the file to the tables and plots."""

import csv
import dataclasses
import json
import runpy
import sys
from pathlib import Path

import networkx as nx
import numpy as np
import pytest

import beliefmesh as bm
from beliefmesh.cli import main
from beliefmesh.sensors.scenario import SCHEMA
from beliefmesh.sensors.study import FILES

EXAMPLES = Path(__file__).parents[2] / "examples"
CHAIN = """
[network]
links = [["a", "b"], ["b", "=c"]]
loss = [0, 0.3]
[model]
mean = 10
spread = 2
step = 0.5
[readings]
file = "nodes.csv"
sigma = 0.25
held_out = ["b"]
[[fail]]
nodes = "=c"
at = 200
[run]
method = "robust"
"""


@pytest.fixture
def chain(tmp_path):
    (tmp_path / "nodes.csv").write_text("time;a;b;=c\n1000;11;12;13\n1100;9,5;10;\n")
    (path := tmp_path / "chain.toml").write_text(CHAIN)
    return path


def posterior_mean(readings):
    """Of the chain, by dense algebra."""
    read = ~np.isnan(readings)
    J = np.eye(3) / 4 + 4 * np.array([[1, -1, 0], [-1, 2, -1], [0, -1, 1]]) + np.diag(16 * read)
    return np.linalg.solve(J, 10 / 4 + 16 * np.nan_to_num(readings))


def rows_of(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def test_the_command_writes_each_nodes_estimate_over_time(chain, tmp_path, monkeypatch, capsys):
    (elsewhere := tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir(elsewhere)
    monkeypatch.setattr(sys, "argv", ["beliefmesh", "sensors", str(chain), "--json"])
    with pytest.raises(SystemExit, match="0"):
        main()
    runs, folder = json.loads(capsys.readouterr().out)["runs"], elsewhere / "chain-results"
    assert sorted(path.name for path in folder.iterdir()) == sorted(FILES)
    assert [(run["loss"], run["alive"], run["exact"]) for run in runs] == [
        (0, 2, False),
        (0.3, 2, False),
    ]
    assert (
        runs[0]["packets"] < runs[1]["packets"] == int(rows_of(folder / "runs.csv")[1]["packets"])
    )
    nodes = [row for row in rows_of(folder / "nodes.csv") if row["run"] == "2"]
    assert [row["node"] for row in nodes[:3]] == ["a", "b", "'=c"]
    assert sum(int(row["bytes"]) for row in nodes[-3:]) == runs[1]["bytes"]
    for time, readings, truth in ("99", [11, np.nan, 13], 12), ("199", [9.5, np.nan, 13], 10):
        rows, mean = [row for row in nodes if row["time"] == time], posterior_mean(readings)
        assert [float(row["estimate"]) for row in rows] == pytest.approx(mean)
        assert max(float(row["error"]) for row in rows) < 1e-9
        assert float(rows[1]["truth_error"]) == pytest.approx(abs(mean[1] - truth))
    assert nodes[-1]["estimate"] == ""
    gaps = [float(row["estimate"]) for row in nodes[-3:-1]] - posterior_mean([9.5, np.nan, np.nan])[
        :2
    ]
    assert runs[1]["error"] == pytest.approx(np.sqrt(np.mean(gaps**2)), abs=1e-7)


def test_an_input_is_never_written_over(chain):
    with pytest.raises(bm.OptionError, match=r"nodes\.csv is an input"):
        bm.run_scenario(chain, chain.parent)


def test_workers_give_the_same_runs():
    scenario = {
        "network": {"nodes": 9, "loss": 0.3, "jitter": 0.2},
        "fail": {"nodes": {"random": [1, 2]}, "at": 5},
        "run": {"method": "robust", "seeds": 3},
    }
    serial, shared = bm.run_scenario(scenario), bm.run_scenario(scenario, workers=2)
    bm.shutdown()
    assert serial.rows == shared.rows
    assert [row["alive"] for row in serial.rows] == [8, 8, 8, 7, 7, 7]
    assert len({row["bytes"] for row in serial.rows}) == 6
    for one, other in zip(serial.runs, shared.runs, strict=True):
        np.testing.assert_array_equal(one.history.mean, other.history.mean)


def test_every_argument_and_event_of_a_network_can_be_set():
    assert {f.name for f in dataclasses.fields(bm.Network) if f.init} <= SCHEMA["network"].keys()
    places = [[0, 0], [1, 0], [3, 0], [4, 0]]
    scenario = {
        "network": {
            "positions": places,
            "radio_range": 2,
            "loss": {"by_length": [[1, 0], [3, 0.8]]},
        },
        "model": {"mean": 0, "spread": 1, "step": 1},
        "join": [{"nodes": [3], "at": 3}],
        "cut": [{"links": [[1, 0]], "at": 10, "until": 15}],
        "partition": [{"nodes": {"x": [2, 5]}, "at": 12, "until": 20}],
        "observe": [{"values": {"0": -5}, "at": 30, "sigma": 1e-3}],
        "run": {"method": ["bp", "robust"], "damping": 0.1, "tol": 1e-8, "redundancy": 1},
    }
    for run in bm.run_scenario(scenario).runs:
        history = run.history
        moments = history.times.searchsorted([0, 3, 10, 12, 15, 20])
        assert history.parts[moments].tolist() == [1, 1, 2, 3, 2, 1]
        assert history.alive[moments, 3].tolist() == [False] + [True] * 5
        assert history.received[-1].sum() < history.packets[-1].sum()
        assert history.mean[-1, 0] == pytest.approx(-5, abs=1e-3)
        assert run.converged


def test_a_discrete_model_file_takes_readings_of_states(tmp_path):
    graph = bm.FactorGraph()
    graph.add_variables(2, ["no", "yes"], names=["rain", "wet"])
    graph.add_factor(["rain", "wet"], potentials=[[0.72, 0.08], [0.02, 0.18]])
    bm.write(graph, tmp_path / "lawn.bmg")
    (tmp_path / "seen.csv").write_text("Wet,Rain\nyes,no\n")
    scenario = {
        "network": {
            "links": [["roof", "pole"], ["pole", "lawn"]],
            "homes": {"rain": "roof", "wet": "lawn"},
        },
        "model": {"file": tmp_path / "lawn.bmg"},
        "readings": {"file": tmp_path / "seen.csv", "held_out": "rain"},
        "run": {"method": "robust"},
    }
    bm.run_scenario(scenario, tmp_path / "out")
    roof, _, pole = rows_of(tmp_path / "out" / "nodes.csv")[-3:]
    assert (roof["estimate"], pole["node"], pole["variable"]) == ("yes", "pole", "")
    assert float(roof["probability"]) == float(roof["truth_error"]) == pytest.approx(0.18 / 0.26)


def test_a_refused_run_does_not_lose_the_others():
    network = {"positions": [[0], [1], [5]], "radio_range": [2, 6]}
    study = bm.run_scenario({"network": network})
    assert [run.converged for run in study.runs] == [False, True]
    assert "no route connects" in study.notes[0]
    with pytest.raises(bm.ModelError, match="no route connects"):
        bm.run_scenario({"network": network | {"radio_range": 2}})


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("loss", "los", "no key 'network.los'; did you mean 'loss'"),
        ("step", "sigma", r"it belongs in \[readings\]"),
        ("[0, 0.3]", '"30%"', "network.loss must be a finite number"),
        ("[0, 0.3]", "[0, 30]", "loss must be at most 1"),
        ("[0, 0.3]", "0.3 0.5", "is not TOML.*line 4"),
        ("loss", "radio_range = 1\nloss", "radio_range has no effect when there are links"),
        ("step = 0.5", "width = 2", "model.width has no effect on a smooth model"),
        ('["b", "=c"]', '["B", "=c"]', "'b' and 'B' may be one node"),
        ("sigma = 0.25", "", "give readings.sigma"),
        ("sigma", "rows = [1, 3]\nsigma", "the rows are 1 to 2"),
        ('nodes = "=c"', "nodes = [1]", r"fail\[1\]: there is no node '1'"),
        ('nodes = "=c"', "nodes = {random = 4}", "4 nodes cannot be chosen from 3"),
        ("at = 200", "", "it needs `nodes` and `at`"),
        ("method", "damping = 0.5\nmethod", "damping is for the method 'bp'"),
        ("method", "seeds = 1000000000000\nmethod", "the limit is 10,000"),
        ("method", "seeds = 99999999999999999999\nmethod", "the limit is 10,000"),
        (
            "mean = 10\nspread = 2\nstep = 0.5\n[readings]",
            "train = [1, 2]\n[readings]\nrows = [2, 2]",
            "overlaps",
        ),
    ],
)
def test_a_mistake_is_named(chain, old, new, cause):
    chain.write_text(CHAIN.replace(old, new))
    with pytest.raises(bm.BeliefMeshError, match=cause):
        bm.run_scenario(chain)


@pytest.mark.parametrize("width", [1, 3, 11])
def test_a_fitted_field_is_narrow_and_keeps_the_covariance_on_its_edges(width):
    rng = np.random.default_rng(width)
    past = rng.normal(size=(200, 12)) @ rng.normal(size=(12, 12)) + np.arange(12)
    J, h = bm.fit_field(past, 0.5, rng.random((12, 2)), width).information()
    edges, covariance = J.toarray() != 0, np.linalg.inv(J.toarray())
    assert nx.chordal_graph_treewidth(nx.Graph(edges & ~np.eye(12, dtype=bool))) == width
    np.testing.assert_allclose(covariance @ h, past.mean(axis=0))
    np.testing.assert_allclose(covariance[edges], (np.cov(past.T) + np.eye(12) / 4)[edges])


def test_any_result_from_a_network_can_be_drawn(tmp_path):
    graph = bm.GaussianGraph()
    graph.add_priors(x := graph.add_variables(3, dim=2, names=["$a", "$b^$", "c"]), sigma=1.0)
    graph.add_factors(
        np.c_[x[:-1], x[1:]], np.c_[np.eye(2), -np.eye(2)], np.ones((2, 2)), sigma=1.0
    )
    (network := bm.Network()).fail("c", at=20)
    result, central = bm.marginals(graph, network=network, method="robust"), bm.marginals(graph)
    figure = bm.plot_history(
        {"$^$": result, "_": result}, tmp_path / "history.png", reference=central
    )
    first = np.sqrt(((result.history.mean[0] - central.mean) ** 2).sum(axis=1).mean())
    np.testing.assert_array_equal(figure.axes[-2].lines[0].get_ydata(), result.history.bytes.sum(1))
    assert figure.axes[0].lines[0].get_ydata()[0] == pytest.approx(first, abs=1e-6)
    for at, dots in (10, 3), (None, 2):
        figure = bm.plot_network(result, tmp_path / "map.png", at=at)
        assert len(figure.axes[0].collections[1].get_offsets()) == dots
    with pytest.raises(bm.OptionError, match="network="):
        bm.plot_network(central)


@pytest.fixture(scope="module")
def example():
    return runpy.run_path(str(EXAMPLES / "intel_lab.py"))


def test_in_the_intel_lab_held_out_motes_are_estimated_better_than_by_distance(example, data):
    for folder in data / "sensors", None:
        scenario = example["lab"](folder)
        scenario["readings"]["stride"], scenario["run"]["seeds"] = 480, 2
        runs = bm.run_scenario(scenario).runs
        assert all(run.exact and run.curves["worst_error"][-1] < 1e-9 for run in runs)
        errors = np.array([example["errors"](run) for run in runs])
        assert errors.shape == (2, 2, 3, 10)
        ours, baseline = (errors**2).mean(axis=(0, 2, 3))
        assert ours < baseline


def test_in_the_intel_lab_only_robust_beliefs_are_proper_at_every_step(example, data):
    scenario = example["with_deaths"](example["lab"](data / "sensors"))
    scenario["run"]["seeds"] = 3
    (robust, *plain) = (study := bm.run_scenario(scenario)).groups().values()
    for run in robust:
        history = run.history
        # Only ticks of a silent network are missing, and in those no belief changes.
        (skips,) = np.nonzero(np.diff(history.times) > 1)
        assert history.times[skips + 1].tolist() == [59, 120]
        np.testing.assert_array_equal(history.packets[skips], history.packets[skips + 1])
        assert history.alive.sum(axis=1).tolist() == np.where(history.times < 60, 54, 44).tolist()
        assert np.isfinite(history.mean[history.alive]).all()
        assert (history.variance[history.alive] > 0).all()
        assert np.isfinite(history.variance[history.alive]).all()
        assert run.curves["worst_error"][skips[0]] < 1e-9
    for runs in plain:
        assert all(run.curves["improper"][0] for run in runs)
        assert any(run.curves["improper"][-1] for run in runs)
        assert sum(r.curves["error"][-1] for r in robust) < sum(r.curves["error"][-1] for r in runs)
    assert len(study.plot_errors().axes) == 3
