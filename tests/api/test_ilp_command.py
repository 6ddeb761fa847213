import json

import pytest
from graph_oracles import Truth, dense_twin

import beliefmesh as bm


def test_solve_and_plan_take_the_method_ilp(run):
    bm.write((twin := dense_twin(0, "plain")).graph, "model.bmg")
    printed = json.loads(run("solve model.bmg --task map --method ilp --gap 0 --json"))
    assert printed["exact"]
    assert printed["energy"] == pytest.approx(Truth(twin).least)
    assert "for mar" not in run("plan model.bmg --method ilp")
    assert "only for most_probable" in run("solve model.bmg --method ilp", status=2)
