"""Saving and resuming, on threads. A run that is resumed must end as one that never stopped."""

import shutil
import signal
from pathlib import Path

import numpy as np
import pytest
from faults import Crash, Faulty, crash, gentle_graph, gentle_grid, press_ctrl_c, stubborn_grid
from filelock import FileLock
from graph_oracles import random_pairwise, spin_glass
from oracles import assert_identical

import beliefmesh as bm
from beliefmesh.graphs.storage.bundles import Bundle
from beliefmesh.runtime.checkpoints import FORMAT

GRID, GRAPH = stubborn_grid(), random_pairwise(2000, 3, strength=2)


def crashed(verb, model, folder, name="loopy", done=24, **options):
    """Leaves the checkpoints of a run that failed in the round after `done`."""
    schedule = Faulty(name, crash, done=done, shard=0)
    with pytest.raises(Crash):
        verb(model, schedule=schedule, checkpoint=folder, checkpoint_every=0, **options)
    return sorted(folder.glob("*.checkpoint"), key=lambda path: int(path.stem.split("-")[1]))


@pytest.mark.parametrize("verb", [bm.most_probable, bm.marginals])
@pytest.mark.parametrize(("before", "after"), [(1, 3), (4, 1), (2, 2)])
def test_a_grid_resumes_to_the_same_bits_on_any_number_of_shards(verb, before, after, tmp_path):
    options = {"tol": 1e-9, "max_iterations": 90, "schedule": "loopy"}
    expected = verb(GRID, **options)
    crashed(verb, GRID, tmp_path, done=36, threads=before, tol=1e-9)
    resumed = verb(GRID, checkpoint=tmp_path, threads=after, **options)
    assert resumed.resumed_from == 36
    assert len({check.damping for check in expected.trace}) > 1
    assert_identical(resumed, expected)


@pytest.mark.parametrize("model", [spin_glass(100, 3), GRAPH], ids=["grid", "graph"])
def test_the_best_answer_so_far_is_part_of_a_checkpoint(model, tmp_path):
    options = {"max_iterations": 150, "damping": 0, "schedule": "loopy", "threads": 2}
    expected = bm.most_probable(model, checkpoint=tmp_path, **options)
    assert expected.energy < expected.trace[-1].energy
    again = bm.most_probable(model, checkpoint=tmp_path, **options)
    assert again.resumed_from == 150
    assert_identical(again, expected)


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("name", ["loopy", "settling", "flooding", "residual", "spanning-tree"])
def test_a_graph_resumes_to_the_same_bits_on_the_same_shards(name, threads, tmp_path):
    options = {"tol": 1e-9, "max_iterations": 40, "threads": threads}
    crashed(bm.marginals, GRAPH, tmp_path, name, done=12, **options)
    resumed = bm.marginals(GRAPH, schedule=name, checkpoint=tmp_path, **options)
    assert resumed.resumed_from == 12
    assert_identical(resumed, bm.marginals(GRAPH, schedule=name, **options))


def test_a_settling_grid_resumes_to_the_same_bits(tmp_path):
    options = {"tol": 1e-3, "max_iterations": 40, "threads": 3}
    crashed(bm.most_probable, GRID, tmp_path, "settling", done=12, **options)
    resumed = bm.most_probable(GRID, schedule="settling", checkpoint=tmp_path, **options)
    assert_identical(resumed, bm.most_probable(GRID, schedule="settling", **options))


@pytest.mark.parametrize("name", ["loopy", "async", "flooding"])
def test_a_graph_keeps_its_messages_on_other_shards(name, tmp_path):
    graph, options = gentle_graph(), {"tol": 1e-6, "schedule": name}
    expected = bm.marginals(graph, **options)
    first = bm.marginals(graph, checkpoint=tmp_path, threads=4, max_iterations=6, **options)
    assert not first.converged
    resumed = bm.marginals(graph, checkpoint=tmp_path, threads=3, partition="metis", **options)
    assert (resumed.resumed_from, resumed.converged) == (6, True)
    np.testing.assert_allclose(resumed.marginals, expected.marginals, atol=1e-5)
    step = bm.marginals(graph, checkpoint=tmp_path, threads=2, max_iterations=7, **options)
    errors = [
        np.abs(np.subtract(each.marginals, expected.marginals)).max() for each in (step, first)
    ]
    assert errors[0] < 2 * errors[1]


def flip(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)


def tear(path):
    path.write_bytes(path.read_bytes()[:-70])


@pytest.mark.parametrize("harm", [flip, tear, Path.unlink])
@pytest.mark.parametrize("name", ["manifest", "driver", "shard-1"])
def test_a_damaged_checkpoint_falls_back_to_the_one_before(harm, name, tmp_path, caplog):
    older, newer = crashed(bm.most_probable, GRID, tmp_path, threads=2)
    options = {"schedule": "loopy", "max_iterations": 30}
    harm(newer / name)
    expected, spare = bm.most_probable(GRID, **options), tmp_path / "copy"
    shutil.copytree(older, spare / older.name)
    resumed = bm.most_probable(GRID, checkpoint=tmp_path, threads=1, **options)
    assert resumed.resumed_from == 16
    assert f"{newer / name}" in caplog.text
    assert_identical(resumed, expected)
    assert older.exists()  # the damaged one went instead

    harm(spare / older.name / name)
    afresh = bm.most_probable(GRID, checkpoint=spare, **options)
    assert afresh.resumed_from is None
    assert_identical(afresh, expected)


def test_another_job_is_refused_and_nothing_is_lost(tmp_path):
    crashed(bm.most_probable, GRID, tmp_path)
    before = {path: path.read_bytes() for path in tmp_path.glob("*/*")}
    costs, (height, width, _) = GRID.costs.copy(), GRID.shape
    costs[-1, -1, -1] += 1e-9
    weights = np.ones((height - 1, width)), np.ones((height, width - 1))
    weights[0][100, 3] = 2
    others = [
        GRID.replace(costs=costs),
        GRID.replace(pairwise=bm.TruncatedLinear(1.5, 2)),
        GRID.replace(edge_weights=weights),
        GRID.observe({(3, 4): 0}),
        GRAPH,
    ]
    for verb, model in [(bm.marginals, GRID), *((bm.most_probable, each) for each in others)]:
        with pytest.raises(bm.CheckpointError, match="another model"):
            verb(model, checkpoint=tmp_path)
    assert {path: path.read_bytes() for path in tmp_path.glob("*/*")} == before
    bm.marginals(GRAPH, checkpoint=tmp_path / "graph", max_iterations=4)
    with pytest.raises(bm.CheckpointError, match="another model"):
        bm.marginals(GRAPH, {7: 1}, checkpoint=tmp_path / "graph")


def test_a_full_disk_costs_neither_the_run_nor_an_earlier_checkpoint(tmp_path, monkeypatch, caplog):
    kept, write = crashed(bm.most_probable, GRID, tmp_path, threads=2), Bundle.write

    def fill_up(path, arrays):
        return write(Path("/dev/full") if path.name == "shard-1" else path, arrays)

    options = {"schedule": "loopy", "checkpoint": tmp_path, "threads": 2}
    with monkeypatch.context() as patch:
        patch.setattr(Bundle, "write", fill_up)
        result = bm.most_probable(GRID, checkpoint_every=0, **options)
    assert "No space left on device" in caplog.text
    assert_identical(result, bm.most_probable(GRID, schedule="loopy"))
    assert sorted(path for path in tmp_path.iterdir() if path.is_dir()) == sorted(kept)
    assert bm.most_probable(GRID, **options).resumed_from == 24


def test_a_folder_that_cannot_be_used_is_refused(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(bm.CheckpointError, match="cannot make the folder"):
        bm.most_probable(GRID, checkpoint=tmp_path / "file")
    with (
        FileLock(tmp_path / "beliefmesh.lock"),
        pytest.raises(bm.CheckpointError, match="another run"),
    ):
        bm.most_probable(GRID, checkpoint=tmp_path)
    FORMAT._replace(version=2).write(tmp_path / "beliefmesh.job", {})
    with pytest.raises(bm.FormatError, match="upgrade beliefmesh"):
        bm.most_probable(GRID, checkpoint=tmp_path)


def test_the_time_limit_saves_and_a_short_run_that_ends_by_itself_does_not(tmp_path):
    bm.most_probable(GRID, checkpoint=tmp_path)
    assert not list(tmp_path.glob("*.checkpoint"))
    assert bm.most_probable(GRID, checkpoint=tmp_path, time_limit=0).iterations == 4
    resumed = bm.most_probable(GRID, checkpoint=tmp_path)
    assert resumed.resumed_from == 4
    assert_identical(resumed, bm.most_probable(GRID))


@pytest.mark.usefixtures("ctrl_c")
@pytest.mark.parametrize("tol", [0, 1e-4])
def test_ctrl_c_gives_the_best_answer_so_far_and_saves(tol, tmp_path):
    schedule = Faulty("loopy", press_ctrl_c, tmp_path / "mark", shard=0)
    options = {"checkpoint": tmp_path, "tol": tol, "max_iterations": 600}
    with pytest.raises(KeyboardInterrupt, match="not converged") as stop:
        bm.most_probable(GRID, schedule=schedule, **options)
    result = stop.value.result
    assert result.interrupted
    assert result.iterations < 600
    assert result.energy == GRID.energy(result.assignment)
    resumed = bm.most_probable(GRID, schedule="loopy", **options)
    assert resumed.resumed_from == result.iterations
    assert_identical(resumed, bm.most_probable(GRID, tol=tol, max_iterations=600, schedule="loopy"))


@pytest.mark.usefixtures("ctrl_c")
def test_a_second_ctrl_c_stops_at_once():
    def twice():
        signal.raise_signal(signal.SIGINT)
        signal.raise_signal(signal.SIGINT)

    with pytest.raises(KeyboardInterrupt) as stop:
        bm.most_probable(GRID, schedule=Faulty("loopy", twice, shard=0))
    assert not isinstance(stop.value, bm.Interrupted)


def fixture_models():
    """From whole numbers, so that they are the same with any NumPy."""
    grid = bm.Grid(np.arange(12 * 7 * 3).reshape(12, 7, 3) ** 2 % 11 / 4, bm.Potts(1))
    return {"grid": grid, "graph": bm.FactorGraph.from_grid(grid)}


@pytest.mark.parametrize("name", ["grid", "graph"])
def test_checkpoints_of_version_1_open(name, tmp_path):
    folder = shutil.copytree(Path(__file__).with_name("checkpoints1") / name, tmp_path / name)
    model, options = fixture_models()[name], {"method": "bp", "tol": 0}
    options["schedule"] = "flooding" if name == "graph" else "loopy"
    resumed = bm.marginals(model, checkpoint=folder, max_iterations=3, **options)
    assert resumed.resumed_from == 2
    expected = bm.marginals(model, max_iterations=3, **options)
    np.testing.assert_allclose(resumed.marginals, expected.marginals, atol=1e-5)


def test_an_asynchronous_run_is_saved_between_its_rounds(tmp_path):
    grid, options = gentle_grid(), {"schedule": "async", "threads": 3, "tol": 1e-6}
    saving = bm.marginals(grid, checkpoint=tmp_path, checkpoint_every=0, **options)
    resumed = bm.marginals(grid, checkpoint=tmp_path, **options)
    assert resumed.resumed_from > 0
    for result in saving, resumed:
        assert result.converged
        np.testing.assert_allclose(
            result.marginals, bm.marginals(grid, tol=1e-6).marginals, atol=1e-5
        )
