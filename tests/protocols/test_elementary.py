import numpy as np
import pytest
from numba import njit

from beliefmesh.graphs.lanes import WIDTH, vectors
from beliefmesh.protocols.elementary import exp, log, soft_minimum


def apply(function, values, dtype=np.float32):
    @njit
    def run(array):
        pointer = vectors(array)
        for i in range(len(array) // WIDTH):
            pointer[i] = function(pointer[i])

    array = np.resize(dtype(values), -(-len(values) // WIDTH) * WIDTH)
    run(array)
    return array[: len(values)]


def test_exp_has_float32_precision_and_a_true_zero():
    x = np.float32(np.linspace(-87, 88, 20_001))
    np.testing.assert_allclose(apply(exp, x), np.exp(np.float64(x)), rtol=2e-7)
    assert apply(exp, [-np.inf, -1e30, -89, 0]).tolist() == [0, 0, 0, 1]


def test_log_has_float32_precision():
    x = np.float32(np.geomspace(2e-38, 1e38, 20_001))
    np.testing.assert_allclose(apply(log, x), np.log(np.float64(x)), rtol=2e-7, atol=2e-7)


def test_soft_minimum_handles_infinities():
    with_itself = apply(njit(lambda x: soft_minimum(x, x)), [np.inf, 3])
    assert with_itself.tolist() == pytest.approx([np.inf, 3 - np.log(2)])
    assert apply(njit(lambda x: soft_minimum(x, x + np.inf)), [3]) == 3


def test_float64_lanes_and_scalars_have_float64_precision():
    x = np.linspace(-700, 700, 2001)
    for function, inputs, expected in (exp, x, np.exp(x)), (log, np.exp(x), x):
        np.testing.assert_allclose(apply(function, inputs, np.float64), expected, 5e-14, 1e-15)
    one_by_one = njit(lambda a, b: soft_minimum(a, b))
    for a, b in (0.0, 0.0), (3.0, 1.0), (np.inf, 2.0), (np.inf, np.inf), (-800.0, 5.0):
        assert one_by_one(a, b) == pytest.approx(-np.logaddexp(-a, -b), rel=1e-15, abs=0)
