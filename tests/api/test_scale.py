import csv
import json
import os
import subprocess
import sys

import numpy as np
import pytest

import beliefmesh as bm
from beliefmesh.runtime import machine
from beliefmesh.scaling.costs import fit
from beliefmesh.scaling.experiment import Experiment
from beliefmesh.scaling.loads import Load, loads_of
from beliefmesh.scaling.neighbours import Neighbours
from beliefmesh.scaling.network import Network, fit_line
from beliefmesh.scaling.rows import Row, rated
from beliefmesh.scaling.subject import Subject

NETWORK = Network(1e-3, 2e-4, 1e9, 2e-3, 1e-4, True)


@pytest.fixture(scope="module", autouse=True)
def _stop_ray():
    yield
    bm.shutdown()


def read_rows(path):
    with open(path, newline="") as file:
        return list(csv.DictReader(file))


def row(workers, seconds, variables=1000, mode="strong", **more):
    series = "measured", "grid", mode, 1000, "loopy", "tiles"
    made = Row(*series, variables, workers, workers, workers, 10, seconds, seconds, 0.0, 0.0)
    return made._replace(cores=8, messages=variables, **more)


def test_the_command_measures_marks_and_projects(run, monkeypatch):
    monkeypatch.setattr(machine, "cores", lambda: 2)
    found = json.loads(
        run("scale --workers 1,2,4 --sizes 0.1k --modes strong --repeats 2 --iterations 6 --json")
    )
    rows = read_rows("scaling.csv")
    measured = [each for each in rows if each["kind"] == "measured"]
    columns = "workers_asked", "workers", "repeat", "oversubscribed"
    assert [tuple(each[name] for name in columns) for each in measured] == [
        (asked, used, repeat, str(used == "3"))
        for asked, used in ("11", "22", "43")  # ten rows make three strips
        for repeat in "12"
    ]
    for each in found["runs"]:
        assert each["messages"] == 6 * 2 * (2 * 10 * 9)
        assert each["compute"] + each["exchange"] + each["wait"] == pytest.approx(each["seconds"])
        assert (each["exchange"] > 0) == (each["workers"] > 1)
        assert (each["predicted"] is not None) == (each["workers"] == 2)
    (model,) = found["fits"]
    assert (model["fitted_workers"], model["held_out_workers"]) == ([1], 2)
    last = rows[-1]
    assert (last["kind"], last["workers_asked"], last["workers"]) == ("projection", "1024", "3")
    assert float(last["held_out_error"]) == pytest.approx(model["errors"][0], rel=1e-4)
    assert found["network"]["bandwidth"] > 0
    assert "within one machine" in " ".join(found["notes"])
    assert bm.read_image("scaling.png").std() > 0


def test_a_file_is_scaled_under_each_schedule_and_its_name_stays_text(run):
    name = r"=$\bad$.uai"
    bm.write(Subject("geometric", [200], 2, None).sample, name)
    options = "--schedules loopy,flooding --partitions metis,breadth-first --project-to 0"
    printed = run(f"scale {name} --workers 1 --repeats 1 --iterations 2 {options} -o out.csv")
    rows = read_rows("out.csv")
    assert len({(each["schedule"], each["partition"]) for each in rows}) == len(rows) == 4
    assert {(each["model"], each["mode"]) for each in rows} == {("'" + name, "strong")}
    assert printed.count("strong scaling of") == 4
    assert os.path.exists("out.png")


def test_ctrl_c_keeps_the_runs_so_far(tmp_path, monkeypatch):
    solve, sizes = bm.Solver.marginals, []

    def interrupted(solver, **options):
        sizes.append(solver.model.shape[:2])
        if solver.options.workers > 1:
            raise KeyboardInterrupt
        return solve(solver, **options)

    monkeypatch.setattr(bm.Solver, "marginals", interrupted)
    paths = {"csv": tmp_path / "runs.csv", "plot": tmp_path / "runs.png"}
    with pytest.raises(KeyboardInterrupt):
        bm.scale(workers=[4, 1], sizes=100, modes="weak", repeats=2, iterations=2, **paths)
    assert sizes == [(10, 10)] * 3 + [(20, 20)]  # one warms up
    assert [each["workers"] for each in read_rows(paths["csv"])] == ["1", "1"]
    assert set(tmp_path.iterdir()) == set(paths.values())


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("gird", "neither a file nor one of grid, geometric"),
        ("--workers 1,two", "whole numbers"),
        ("--workers 1.5", "whole numbers"),
        ("--workers 0,1", "from 1 up"),
        ("--workers ,", "cannot be empty"),
        ("--sizes 1,000,000", "whole numbers"),
        ("--sizes 1e9M", "needs about"),
        ("--sizes 100 --memory 1MB", "needs about"),
        ("--repeats 0", "from 1 up"),
        ("--modes wek", "strong or weak"),
        ("--schedules loopy,asink", "did you mean 'async'"),
        ("--schedules collect-distribute", "has none"),
        ("--partitions nodes", "follow the workers"),
        ("geometric --sizes 100 --partitions tiles", "is for a Grid"),
        ("lone.uai --modes weak", "needs a generated one"),
        ("lone.uai --sizes 100", "only for grid and geometric"),
        ("lone.uai", "no messages to pass"),
        ("lone.uai -o lone.uai", "already an input"),
        ("-o missing/runs.csv", "no folder"),
        ("--plot runs.txt", "must end in"),
    ],
)
def test_bad_input_is_refused_before_any_run(run, monkeypatch, line, message):
    lone = bm.FactorGraph()
    lone.add_variables(3, 2)
    bm.write(lone, "lone.uai")
    monkeypatch.setattr(bm.Solver, "marginals", None)
    assert message in run(f"scale {line}", status=2)
    assert os.listdir() == ["lone.uai"]


def test_speed_up_is_over_the_median_on_the_fewest_workers():
    strong = rated([row(2, 7.0), row(2, 8.0), row(2, 30.0), row(8, 4.0)])
    assert (strong[-1].speedup, strong[-1].efficiency) == (4, 0.5)
    weak = rated([row(1, 2.0, mode="weak"), row(4, 2.5, 4000, "weak")])
    assert (weak[-1].speedup, weak[-1].efficiency) == pytest.approx((3.2, 0.8))


def test_latency_and_bandwidth_are_recovered_from_swaps():
    sizes = 4 ** np.arange(3, 12)
    assert fit_line(sizes, 7e-4 + sizes / 2e9) == pytest.approx((7e-4, 2e9))


def ring_load(size, shards):
    return Load(shards, 10 * size / shards, 1.0, 10, 20, 1e6)


def ring_run(workers, size, slowdown=1.0, **more):
    """At a microsecond for each update, on NETWORK."""
    compute, talk = slowdown * 1e-5 * size / workers, (0.01 + 0.002 + 0.001) * (workers > 1)
    return row(
        workers, compute + slowdown * (talk + 0.002 + 1e-4 * workers), size, **more
    )._replace(compute=compute)


def test_the_fit_recovers_its_constant_and_errs_only_on_what_it_has_not_seen():
    runs = [ring_run(workers, size) for workers in (1, 2) for size in (1000, 8000)]
    held_out = [ring_run(4, 1000), ring_run(4, 8000, slowdown=2)]
    crowded = ring_run(16, 1000, slowdown=50, oversubscribed=True)
    found, predicted = fit([*runs, *held_out, crowded], ring_load, NETWORK)
    assert found.update_seconds == pytest.approx(1e-6)
    assert (found.fitted_workers, list(predicted)) == ((1, 2), held_out)
    assert (*found.errors, found.worst_error) == pytest.approx((0, -0.5, -0.5))


def test_one_count_of_workers_leaves_the_error_unknown():
    runs = ring_run(1, 1000), ring_run(1, 8000)
    found, predicted = fit(runs, ring_load, NETWORK)
    assert (found.worst_error, predicted) == (None, {})
    assert "too few runs to hold any out" in bm.Scaling(runs, (), (found,), NETWORK).notes[-1]


def loads_and_options(subject, schedule, partition):
    lists = {"workers": [1], "modes": None, "schedules": [schedule], "partitions": [partition]}
    counts = {"iterations": 16, "repeats": 1, "threads": 1}
    experiment = Experiment(subject, **lists, **counts, task="mar", address=None, memory=None)
    ((variant, options),) = experiment.variants.items()
    return loads_of(experiment, variant), experiment.options | options


def test_a_projection_has_no_more_shards_than_the_model_can_fill():
    graph = bm.FactorGraph()
    graph.add_variables(5000, 2)
    graph.add_factors([[0, 1], [1, 2], [0, 2]], costs=np.eye(2))
    loads, _ = loads_and_options(Subject(graph, None, None, None), "loopy", "breadth-first")
    assert loads(5000, 1024).shards <= 3


@pytest.mark.parametrize(
    ("model", "schedule", "partition", "size", "shards", "slack"),
    [
        ("grid", "loopy", "tiles", 256**2, 2, 0.15),
        ("grid", "loopy", "tiles", 256**2, 100, 0.15),
        ("grid", "settling", "tiles", 256**2, 5, 0.15),
        ("geometric", "loopy", "metis", 200, 16, 0.15),
        ("geometric", "flooding", "breadth-first", 2000, 4, 0.5),
    ],
)
def test_loads_agree_with_what_shards_send(model, schedule, partition, size, shards, slack):
    subject = Subject(model, [200], 2, None)
    loads, options = loads_and_options(subject, schedule, partition)
    load = loads(size, shards)
    result = bm.marginals(subject.at(size), **options | {"threads": shards})
    sent = result.trace[-1].shards
    assert load.shards == len(sent)
    assert load.batches == pytest.approx(max(each.batches for each in sent), rel=slack)
    assert load.bytes == pytest.approx(max(each.bytes for each in sent), rel=slack)


def test_a_busy_machine_is_noticed_and_noted():
    neighbours = Neighbours()
    spin = "import time\nwhile time.process_time() < 0.3: pass"
    subprocess.run([sys.executable, "-c", spin], check=True)  # begun later, so not one of ours
    assert neighbours.cores_taken(os.cpu_count()) > 0.05
    found = bm.Scaling((row(1, 2.0, cores_taken=0.1), row(2, 1.0, cores_taken=0.9)))
    assert "Other programs took up to 0.9 cores from 1 of the 2 rows" in str(found)
