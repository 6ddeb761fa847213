"""Several nodes: where workers go, nodes that cannot run them, and nodes that are lost."""

from collections import Counter
from pathlib import Path

import pytest

from beliefmesh.cluster.census import Node
from beliefmesh.cluster.placement import Need, deal

BENCHMARKS = f"sys.path.insert(0, {str(Path(__file__).parents[2] / 'benchmarks')!r})\n"


def node(name, cores=8, free_cores=None, memory=100, free_memory=None):
    free_cores = cores if free_cores is None else free_cores
    return Node(
        name, name, cores, free_cores, memory, memory if free_memory is None else free_memory
    )


@pytest.mark.parametrize(
    ("nodes", "held", "expected"),
    [
        ([node("a"), node("b"), node("c")], "", "aabbcc"),
        ([node("a", cores=4), node("b", cores=8)], "", "aabbbb"),
        ([node("a", free_cores=4), node("b")], "", "abbbbb"),
        ([node("a", free_memory=15), node("b")], "", "abbbbb"),
        ([node("a", memory=20), node("b", cores=1)], "", "aabbbb"),
        ([node("a", memory=30), node("b", memory=60)], "aa", "abbbbb"),
        ([node("a", cores=0), node("b", cores=0)], "", "aaabbb"),
        ([node("a", memory=39), node("b", memory=29)], "", None),
    ],
)
def test_workers_follow_free_cores_and_memory_and_neighbours_stay_together(nodes, held, expected):
    chosen = deal(nodes, 6, Need(cores=1, bytes=10), Counter(held))
    assert (chosen and "".join(each.id for each in chosen)) == expected


def test_a_cluster_is_shared_out_and_a_node_without_this_beliefmesh_is_named(script):
    printed = script.run(
        BENCHMARKS,
        """
        from pathlib import Path
        from fault_runs import add_node, loopback_cluster
        with loopback_cluster(os.getcwd(), nodes=1) as cluster:
            import ray
            large = add_node(cluster, 2).node_id
            with bm.Solver(grid, workers=3, threads=1, levels=2) as solver:
                solver.most_probable()
                homes = solver._driver.ask(lambda *_: ray.get_runtime_context().get_node_id())
            print("homes", [home == large for home in homes].count(True), homes[1] == large)

            package = Path("other/beliefmesh/runtime")
            package.mkdir(parents=True)
            for path in package, package.parent:
                (path / "__init__.py").touch()
            os.environ["PYTHONPATH"] = os.path.abspath("other")
            for source in "", "release, free_memory = lambda: 'beliefmesh 9.9', lambda: 0":
                (package / "machine.py").write_text(source)
                odd = add_node(cluster, 8)
                try:
                    solve()
                except bm.ClusterError as error:
                    print(error)
                cluster.remove_node(odd)
            bm.shutdown()
        """,
    )
    assert "homes 2 True" in printed
    assert "the node at 127.0.0.1 has no usable beliefmesh" in printed
    assert "has beliefmesh 9.9, but the driver has beliefmesh 0." in printed


def test_a_killed_node_and_a_driver_killed_while_saving_change_no_label(script):
    printed = script.run(BENCHMARKS, "import fault_runs; fault_runs.main([1, 3])")
    assert "1 node killed: identical" in printed
    assert "1 driver killed: identical" in printed
    assert script.processes() == []
