"""Every recurrence, in every semiring, against the dense message."""

from typing import NamedTuple

import numpy as np
import pytest
from numba import njit
from oracles import random_case, soft_min

import beliefmesh as bm
from beliefmesh.graphs.strips import cut_strips
from beliefmesh.protocols.grid.layout import from_slots
from beliefmesh.protocols.grid.shard import GridShard, Load

# kind, labels, weight, least edge weight, and the recurrence expected for min-sum and sum-product
CASES = [
    ("potts", 1, 0.7, None, "Switch", "Switch"),
    ("potts", 2, 0.7, -1, "Switch", "Switch"),
    ("potts", 17, -0.7, None, "Switch", "Switch"),
    ("linear", 17, 0.7, None, "Cones", "Decay"),
    ("linear", 9, 0.7, 0, "Cones", "Decay"),
    ("linear", 9, 1e-5, None, "Cones", "Decay"),
    ("linear", 9, 0.7, -1, "Band", "Band"),
    ("short linear", 5, 0.7, 0, "Cones", "Band"),
    ("uncapped linear", 12, 0.7, 0, "Cones", "Decay"),
    ("quadratic", 17, 0.7, 0, "Band", "Band"),
    ("quadratic", 3, -0.7, None, "Band", "Band"),
    ("uncapped quadratic", 130, 5e-4, 0, "Parabolas", "Band"),
    ("table", 7, 0.7, None, "Dense", "Dense"),
    ("table", 4, 0.7, -1, "WeightedDense", "WeightedDense"),
    ("hard table", 6, 0.7, None, "Dense", "Dense"),
    ("hard table", 5, 0.7, 0, "WeightedDense", "WeightedDense"),
]


def messages_after(case, maximise, iterations):
    height, width, labels = case.costs.shape
    shard = GridShard(0, cut_strips(height, width, 1, 1)[0], labels)
    shard.start(None, Load(case.grid, False), maximise, warm=False)
    shard.advance(iterations, damping=0, measure=False)
    above, left = from_slots(shard.messages.astype(float), width)
    if type(shard.ring).__name__ == "Scaled":
        above, left = -np.log(above), -np.log(left)
    found = {}
    for p, q, _ in case.edges():
        found[(q, p) if sum(p) % 2 == 0 else (p, q)] = (above if q[0] > p[0] else left)[q]
    return shard, found


@pytest.mark.parametrize("semiring", ["MinSum", "Scaled", "Rescaled", "LogDomain"])
@pytest.mark.parametrize(("kind", "labels", "weight", "weights", "for_max", "for_sum"), CASES)
def test_messages_equal_the_dense_ones(
    semiring, kind, labels, weight, weights, for_max, for_sum, monkeypatch
):
    maximise = semiring == "MinSum"
    for limit in {"Rescaled": ["SCALED"], "LogDomain": ["SCALED", "RESCALED"]}.get(semiring, []):
        monkeypatch.setattr(f"beliefmesh.protocols.choice.LARGEST_{limit}_COUPLING", -1)
    shape = (3, 4 if labels > 100 else 35, labels)
    case = random_case(shape, kind, weight=weight, weights=weights, forbid=True)
    shard, found = messages_after(case, maximise, iterations=2)

    coupling, term = case.grid.coupling, getattr(shard.term, "inner", shard.term)
    assert type(term).__name__ == (for_max if maximise else for_sum)
    if (coupling.hard and not maximise) or (coupling.repels and semiring == "Rescaled"):
        semiring = "LogDomain"
    assert type(shard.ring if term is shard.term else shard.term).__name__ == semiring
    expected = case.messages(2, np.min if maximise else soft_min)
    for edge, message in found.items():
        np.testing.assert_allclose(
            message - message.min(), expected[edge] - expected[edge].min(), atol=3e-5, rtol=1e-5
        )


@pytest.mark.parametrize("kind", ["potts", "linear", "uncapped linear", "quadratic", "table"])
@pytest.mark.parametrize("strength", [15.99, 71.99, 100, 5000, -15.99, -71.99])
def test_strong_couplings_lose_nothing_to_underflow(kind, strength):
    weight = strength / random_case((1, 1, 8), kind, weight=1).grid.coupling.strength
    case = random_case((4, 9, 8), kind, weight=weight)
    if kind == "table":
        case.table *= abs(strength) / np.ptp(case.table)
        case.pairwise = bm.Table(case.table)
    case.costs *= 2 * abs(strength)
    _, found = messages_after(case, maximise=False, iterations=2)
    expected = case.messages(2, soft_min)
    for edge, message in found.items():
        np.testing.assert_allclose(
            message - message.min(),
            expected[edge] - expected[edge].min(),
            atol=5e-6 * abs(strength),
        )


def test_a_semirings_methods_hide_no_field_of_another_named_tuple():
    class Theirs(NamedTuple):
        add: float
        times: float

    assert njit(lambda theirs: theirs.add * theirs.times)(Theirs(2.0, 3.0)) == 6
