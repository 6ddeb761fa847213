"""Real workers that are killed, frozen or out of memory in mid-run, on the private Ray."""

import os

import faults
import numpy as np
import psutil
import pytest
import ray
from faults import Faulty, die, exhaust, freeze, gentle_graph, gentle_grid, stubborn_grid
from oracles import assert_identical

import beliefmesh as bm

OPTIONS = {"workers": 3, "threads": 1, "patience": 4}


@pytest.fixture(scope="module", autouse=True)
def private_ray():
    ray.cloudpickle.register_pickle_by_value(faults)  # workers cannot import the tests
    yield
    bm.shutdown()


def pids(solver):
    return solver._driver.ask(lambda *_: os.getpid())


def assert_gone(pid):
    assert not psutil.pid_exists(pid) or not psutil.wait_procs([psutil.Process(pid)], 20)[1]


def test_a_grid_goes_back_to_its_checkpoint_and_other_workers_stay(tmp_path):
    grid, mark = stubborn_grid(), tmp_path / "mark"
    expected = bm.most_probable(grid, schedule="loopy")
    with bm.Solver(grid, warm_start=False, **OPTIONS) as solver:
        solver.most_probable(max_iterations=1)
        before, schedule = pids(solver), Faulty("loopy", die, mark, done=24)
        result = solver.most_probable(schedule=schedule, checkpoint=tmp_path, checkpoint_every=0)
        assert (result.resumed_from, len(result.recoveries)) == (24, 1)
        assert_identical(result, expected)
        assert [a == b for a, b in zip(before, pids(solver), strict=True)] == [True, False, True]

        psutil.Process(before[0]).kill()  # between two solves
        result = solver.most_probable(schedule="loopy")
        assert "worker 0 died" in result.recoveries[0]
        assert_identical(result, expected)


@pytest.mark.usefixtures("no_join_graphs")
def test_without_a_checkpoint_a_frozen_worker_starts_again_from_its_neighbours(tmp_path):
    grid, mark = gentle_grid(), tmp_path / "mark"
    expected = bm.marginals(grid, tol=1e-6)
    result = bm.marginals(grid, tol=1e-6, schedule=Faulty("loopy", freeze, mark, 4), **OPTIONS)
    assert result.recoveries == ("worker 1 has not answered for 4 s",)
    assert result.converged
    np.testing.assert_allclose(result.marginals, expected.marginals, atol=1e-5)
    first, blank, last = (shard.residual for shard in result.trace[0].shards)
    assert max(first, last) < blank
    assert_gone(int(mark.read_text()))


@pytest.mark.usefixtures("no_join_graphs")
def test_an_asynchronous_graph_outlives_a_worker_without_memory(tmp_path):
    graph, schedule = gentle_graph(), Faulty("async", exhaust, tmp_path / "mark", done=0)
    result = bm.marginals(graph, {5: 1}, tol=1e-6, schedule=schedule, **OPTIONS)
    assert result.recoveries == ("worker 1 ran out of memory",)
    expected = bm.marginals(graph, {5: 1}, tol=1e-6)
    np.testing.assert_allclose(result.marginals, expected.marginals, atol=1e-5)
    assert result.log_z == pytest.approx(expected.log_z, rel=1e-6)


@pytest.mark.usefixtures("no_join_graphs")
def test_a_stored_graph_is_recovered_and_its_workers_write_the_answer(tmp_path):
    graph, output = gentle_graph(), tmp_path / "marginals.npy"
    stored, schedule = (
        bm.write_shards(graph, tmp_path / "s", 4),
        Faulty("loopy", die, tmp_path / "m", 4),
    )
    result = bm.marginals(stored, tol=1e-6, schedule=schedule, workers=2, output=output)
    assert len(result.recoveries) == 1
    np.testing.assert_allclose(np.load(output), bm.marginals(graph, tol=1e-6).marginals, atol=1e-5)


def test_an_exact_answer_is_worked_out_again():
    grid = gentle_grid(shape=(6, 60, 3))
    with bm.Solver(grid, workers=2, threads=1) as solver:
        expected = solver.marginals()
        psutil.Process(pids(solver)[1]).kill()
        result = solver.marginals()
    assert result.exact
    assert len(result.recoveries) == 1
    np.testing.assert_array_equal(result.marginals, expected.marginals)


def test_it_gives_up_after_the_retries_and_does_not_retry_a_mistake():
    with bm.Solver(gentle_grid(), workers=2, threads=1, tol=1e-9, retries=1) as solver:
        with pytest.raises(bm.ClusterError, match=r"worker 1 died.*gave up after 2 tries"):
            solver.marginals(schedule=Faulty("loopy", die, done=0))
        with pytest.raises(bm.ClusterError, match="worker 1 failed: ZeroDivisionError"):
            solver.marginals(schedule=Faulty("loopy", lambda: 1 / 0, done=0))


def test_training_and_batches_of_chains_on_workers_equal_those_on_threads(tmp_path):
    class Fragile(bm.learning.HMM):
        def chain(self, observations):
            if os.getpid() != driver and observations.flat[0] == 3 and not mark.exists():
                mark.touch()
                die()
            return super().chain(observations)

    driver, mark, on_ray = os.getpid(), tmp_path / "mark", {"workers": 2, "threads": 1}
    symbols, start = np.random.default_rng(0).integers(0, 3, (20, 30)), bm.learning.HMM.random(3, 4)
    symbols[0, 0] = 3
    model = Fragile(start.initial, start.transitions, start.emissions)
    spread, local = (
        bm.learning.em(model, symbols, max_iterations=3, tol=0, **each) for each in (on_ray, {})
    )
    assert mark.exists()
    np.testing.assert_allclose(spread.model.weights, local.model.weights)
    spread, local = (bm.marginals(start.chain(symbols), **each) for each in (on_ray, {}))
    np.testing.assert_array_equal(spread.marginals.flat, local.marginals.flat)

    sentences, crf = symbols.astype(str).tolist(), bm.learning.ChainCRF()
    answers = (symbols % 2).tolist()
    spread, local = (
        bm.learning.likelihood(crf, sentences, answers, **each) for each in (on_ray, {})
    )
    assert spread.history[-1] == pytest.approx(local.history[-1])
    assert (
        bm.learning.perceptron(crf, sentences, answers, workers=2).model.predict(sentences)
        == answers
    )
