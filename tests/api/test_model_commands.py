"""`beliefmesh solve`, `plan` and `convert`."""

import json
from pathlib import Path

import numpy as np
import pytest
from faults import gentle_graph
from graph_oracles import random_pairwise
from references import marginal_error, uai_model

import beliefmesh as bm
from beliefmesh.graphs.formats import read_answer


@pytest.fixture
def run(run):
    graph = bm.FactorGraph()
    graph.add_variable("rain", ["no", "yes"])
    graph.add_variable("depth", ["<5", ">=5"])
    graph.add_factor(["rain"], potentials=[0.8, 0.2])
    graph.add_factor(["rain", "depth"], potentials=[[0.9, 0.1], [0.3, 0.7]])
    bm.write(graph, "wet.bif")
    Path("wet.evid").write_text("1 1 1")
    Path("wet.query").write_text("1 0")
    return run


@pytest.mark.filterwarnings("default::beliefmesh.ConvergenceWarning")
def test_solve_reports_its_partition_plots_its_trace_and_warns(run, caplog):
    bm.write(random_pairwise(300, 3), "wide.uai")
    line = "solve wide.uai --task pr --schedule flooding --partition metis --threads 3"
    printed = run(f"{line} --trace trace.png --max-iterations 5")
    assert "3 shards (metis, cut" in printed
    assert bm.read_image("trace.png").std() > 0
    assert "warning: the answer is approximate, not converged after 5" in caplog.text
    answer = json.loads(run(f"{line} --json"))
    assert answer["partition"]["shards"] == len(answer["trace"][-1]["shards"]) == 3
    run("solve wet.bif --trace none.png")
    assert "no trace" in caplog.text
    assert "already an input" in run("solve wet.bif --trace a.png -o a.png", status=2)


@pytest.mark.parametrize("evidence", ["--observe depth=>=5", "--evidence wet.evid"])
def test_solve_prints_one_json_object(run, evidence):
    mar, pr, best = (
        json.loads(run(f"solve wet.bif {evidence} --task {task} --json"))
        for task in ("mar", "PR", "map")
    )
    assert mar["marginals"]["rain"] == pytest.approx({"no": 8 / 22, "yes": 14 / 22})
    assert (mar["exact"], mar["components"]) == (True, [{"size": 1, "width": 0, "method": "exact"}])
    assert (pr["log_z"], pr["marginals"]) == (pytest.approx(np.log(0.22)), None)
    assert best["assignment"] == {"rain": "yes", "depth": ">=5"}
    assert best["log_score"] == pytest.approx(np.log(0.14))


def test_solve_prints_names_and_says_what_is_exact(run):
    printed = run("solve wet.bif --query wet.query")
    assert "rain  no 0.8  yes 0.2" in printed
    assert "depth" not in printed
    assert "status  exact" in printed
    assert "approximate" in run("solve wet.bif --method bp")


def test_solve_writes_the_competitions_result_files(run, data):
    model, _, reference = uai_model(data, "Promedus_24")
    for suffix in "uai", "uai.evid":
        Path(f"model.{suffix}").symlink_to(data / "uai" / f"Promedus_24.{suffix}")
    for task in "mar", "pr", "map":
        run(f"solve model.uai -e model.uai.evid --task {task} -o {task}.txt")
    assert marginal_error(read_answer("mar.txt")[1], reference["marginals"]) < 1e-6
    assert float(Path("pr.txt").read_text().split()[1]) == pytest.approx(
        reference["published_log10_z"], rel=1e-5
    )
    assert -model.energy(read_answer("map.txt")[1]) == pytest.approx(reference["map_ln_value"])


def test_plan_shows_width_bytes_and_method(run):
    bm.write(graph := random_pairwise(1000, 3), "wide.bmg")
    plan, printed = bm.plan(graph), json.loads(run("plan wide.bmg --json"))
    assert [printed[name] for name in ("method", "width", "bytes")] == [
        "bp",
        plan.width,
        plan.bytes,
    ]
    assert f"among {plan.passing} variables" in run("plan wide.bmg")
    assert "method      exact" in run("plan wet.bif --observe rain=no")


@pytest.mark.parametrize("name", ["a.uai", "a.xmlbif.gz", "a.fg", "a.bmg", "a.BIF"])
def test_convert_keeps_the_distribution(run, name):
    assert "2 variables, 2 factors" in run(f"convert wet.bif {name}")
    assert bm.marginals(bm.read(name)).marginals[1] == pytest.approx([0.78, 0.22])


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("solve missing.uai", "missing.uai: No such file"),
        ("solve wet.evid", "wet.evid"),
        ("solve wet.bif --format uai", "wet.bif"),
        ("solve wet.bif --observe rian=no", "did you mean 'rain'"),
        ("solve wet.bif --observe rain=yse", "did you mean 'yes'"),
        ("solve wet.bif --observe rain", "NAME=STATE"),
        ("solve wet.bif -e wet.evid --observe depth=<5", "two states"),
        ("solve wet.bif --task map --query wet.query", "does not apply"),
        ("solve wet.bif --method exat", "did you mean 'exact'"),
        ("solve wet.bif --memory 1", "the memory allowed is 1 B"),
        ("solve wet.bif -o wet.bif", "already an input"),
        ("solve wet.bif -o no/out.txt", "no folder"),
        ("convert wet.bif wet.bif", "already an input"),
        ("convert wet.bif wet.xdsl", "xdsl"),
    ],
)
def test_a_mistake_exits_with_2_and_its_cause(run, tmp_path, line, message):
    assert message in run(line, status=2)
    assert len(list(tmp_path.iterdir())) == 3


def test_a_folder_of_shards_is_written_planned_and_solved_with_checkpoints(run):
    graph = gentle_graph()
    bm.write(graph, "model.uai")
    run("convert model.uai parts --shards 3")
    assert "3 shards (stored" in run("plan parts")
    line = "solve parts --observe 5=1 --checkpoint saved -o marginals.npy"
    assert "not converged" in run(f"{line} --max-iterations 2")
    assert "after iteration 2" in run(line)
    np.testing.assert_allclose(
        np.load("marginals.npy"), bm.marginals(graph, {5: 1}).marginals, atol=1e-3
    )
    assert "--output FILE.npy" in run("solve parts", status=2)
    assert "ID=STATE" in run("solve parts --task pr --observe rain=yes", status=2)
    assert "another model" in run("solve model.uai --checkpoint saved", status=2)


def test_solve_searches_and_answers_marginal_map(run):
    run("solve wet.bif --task mmap --query wet.query --evidence wet.evid -o wet.MMAP")
    assert Path("wet.MMAP").read_text().split() == ["MMAP", "1", "0", "1"]
    assert read_answer("wet.MMAP") == ("MMAP", {0: 1})
    answer = json.loads(run("solve wet.bif --task mmap --query wet.query --json"))
    assert (answer["assignment"], answer["energy"]) == ({"rain": "no"}, pytest.approx(-np.log(0.8)))
    assert "needs --query" in run("solve wet.bif --task mmap", status=2)
    assert "exact" in run("solve wet.bif --task map --method search --strategy a-star --gap 0.1")
    assert "search" in run("plan wet.bif --method search")
