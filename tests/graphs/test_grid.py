import pickle

import numpy as np
import pytest
from oracles import KINDS, random_case

import beliefmesh as bm

COSTS = np.zeros((3, 4, 2))
ONES = np.ones((2, 4)), np.ones((3, 3))


def spoilt(value):
    costs = COSTS.copy()
    costs[1, 2, 0] = value
    return costs


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"costs": spoilt(np.nan)}, r"costs\[1, 2, 0\] is nan"),
        ({"costs": spoilt(-np.inf)}, r"costs\[1, 2, 0\] is -inf"),
        ({"costs": None, "log_potentials": spoilt(np.inf)}, r"log_potentials\[1, 2, 0\] is inf"),
        ({"costs": None, "potentials": spoilt(-1)}, r"potentials\[1, 2, 0\] is -1"),
        ({"costs": COSTS[0]}, r"shape \[H, W, K\]"),
        ({"costs": COSTS[:0]}, "at least 1"),
        ({"costs": COSTS + 1j}, "real numbers"),
        ({"costs": [[[1], [1, 2]]]}, "rectangular"),
        ({"costs": np.ma.masked_invalid(spoilt(np.nan))}, "masked"),
        ({"pairwise": None}, "pairwise must be"),
        ({"pairwise": np.eye(2)}, "not ndarray"),
        ({"pairwise": bm.Table(np.eye(3))}, "for 3 labels but the grid has 2"),
        ({"pairwise": bm.Potts(1e31)}, "past the limit"),
        ({"edge_weights": ONES[0]}, "a pair"),
        ({"edge_weights": ONES[::-1]}, r"vertical edge_weights must have shape \(2, 4\)"),
        ({"edge_weights": (ONES[0], ONES[1] * np.nan)}, r"horizontal edge_weights\[0, 0\] is nan"),
        (
            {"pairwise": bm.Table(potentials=np.eye(2)), "edge_weights": (-ONES[0], ONES[1])},
            "negative",
        ),
        ({"clamped": {(3, 0): 0}}, "for 3 rows"),
        ({"clamped": {(-1, 0): 0}}, "for 3 rows"),
        ({"clamped": {(0, 0): 2}}, "and 2 labels"),
        ({"clamped": {0: 0}}, r"\(row, column\)"),
        ({"clamped": np.full((3, 4), 2)}, "from -1 to 1"),
        ({"clamped": np.full((3, 4), 0.5)}, "whole number"),
        ({"clamped": np.zeros((4, 3))}, "must have shape"),
    ],
)
def test_a_bad_grid_is_refused_with_its_cause(arguments, message):
    with pytest.raises(bm.ModelError, match=message):
        bm.Grid(**{"costs": COSTS, "pairwise": bm.Potts(1)} | arguments)


@pytest.mark.parametrize(
    "build",
    [
        lambda: bm.Potts(np.nan),
        lambda: bm.Potts(np.inf),
        lambda: bm.Potts("1"),
        lambda: bm.TruncatedLinear(1, -1),
        lambda: bm.TruncatedQuadratic(1, np.nan),
        lambda: bm.Table(np.ones((2, 3))),
        lambda: bm.Table(costs=[[np.nan]]),
        lambda: bm.Table(),
    ],
)
def test_a_bad_pairwise_term_is_refused(build):
    with pytest.raises(bm.ModelError):
        build()


def test_sizes_past_the_limits_are_refused():
    for shape in (1, 1, 70_000), (1, 1 << 20, 1 << 11):
        with pytest.raises(bm.TooLarge, match="limits"):
            bm.Grid(np.broadcast_to(0.0, shape), bm.Potts(1))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("weights", [None, 0])
def test_energy_is_the_sum_of_its_terms(kind, weights, monkeypatch):
    monkeypatch.setattr("beliefmesh.graphs.arrays.CHUNK_ENTRIES", 1)
    case = random_case((7, 5, 9), kind, weights=weights)
    for labels in np.random.default_rng(0).integers(0, 9, (4, 7, 5)):
        assert case.grid.energy(labels) == pytest.approx(case.energies(labels), rel=1e-13)


def test_energy_checks_its_labels_and_the_clamps():
    grid = bm.Grid(COSTS, bm.Potts(1), clamped={(0, 0): 1})
    assert grid.energy(np.ones((3, 4))) == 0
    assert grid.energy(np.zeros((3, 4))) == np.inf
    with pytest.raises(bm.ModelError, match="from 0 to 1"):
        grid.energy(np.full((3, 4), -1))
    with pytest.raises(bm.ModelError, match="clamps that pixel"):
        bm.most_probable(grid, {(0, 0): 0})


def test_clamps_are_the_same_as_forbidding_the_other_labels():
    case = random_case((1, 6, 3))
    grid = bm.Grid(case.costs.copy(), case.pairwise, clamped=[[-1, 2, -1, -1, -1, -1]])
    result = bm.marginals(grid, evidence={(0, 4): 0})
    case.costs[0, 1, :2] = case.costs[0, 4, 1:] = np.inf
    _, marginals, log_z = case.enumerate()
    np.testing.assert_allclose(result.marginals, marginals, atol=1e-5)
    assert result.log_z == pytest.approx(log_z, abs=1e-5)


def test_a_grid_with_many_labels_pickles_small():
    grid = bm.Grid(np.zeros((1, 2, 2000)), bm.TruncatedLinear(1))
    assert len(data := pickle.dumps(grid)) < 40_000
    assert pickle.loads(data).energy([[0, 1999]]) == 1999
