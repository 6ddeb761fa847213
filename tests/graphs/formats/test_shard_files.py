"""Folders of shards whose checksums are right, and whose contents are not."""

import numpy as np
import pytest

import beliefmesh as bm
from beliefmesh.graphs.formats.shards import FORMAT
from beliefmesh.graphs.storage.bundles import Bundle


@pytest.fixture
def folder(tmp_path):
    pair = bm.FactorGraph()
    pair.add_factor(pair.add_variables(2, 3), costs=np.eye(3))
    return bm.write_shards([(pair, [0, 1]), (pair, [1, 2])], tmp_path).folder


@pytest.mark.parametrize(
    ("keys", "value", "cause"),
    [
        (["variables"], None, "lacks its sizes"),
        (["variables"], 10**12, "sizes do not fit"),
        (["variables"], 2, "sizes do not fit"),
        (["states"], 10**9, "sizes do not fit"),
        (["states"], 2, "0.bmg does not fit|1.bmg does not fit"),
        (["parts"], [], "1 to 1,024 parts"),
        (["parts", 1], [1], "part 1 is malformed"),
        (["parts", 1, 1], 5, "1.bmg does not fit"),
        (["parts", 1, 4], 2**63, "part 1 is malformed"),
        (["parts", 1, 5, 0], "../1.joins", "part 1 is malformed"),
        (["parts", 1, 5, 2, "0", 0], "<f8", "part 1 is malformed"),
        (["parts", 1, 5, 2, "0", 1], [2], "disagree on what they share"),
        (["parts", 1, 5, 2, "0", 2], 10**6, "1.joins does not hold"),
    ],
)
def test_a_wrong_index_is_refused(folder, keys, value, cause):
    place = index = FORMAT.read(folder / "index")
    for key in keys[:-1]:
        place = place[key]
    place[keys[-1]] = value
    FORMAT.write(folder / "index", index)
    with pytest.raises(bm.FormatError, match=cause):
        bm.marginals(bm.read_shards(folder))


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"ids": [1, 3], "0": [0]}, "does not fit"),
        ({"ids": [1, -1], "0": [0]}, "does not fit"),
        ({"ids": [1, 1], "0": [0]}, "does not fit"),
        ({"ids": [1, 2], "0": [2]}, "does not fit"),
        ({"ids": [1, 2], "7": [0]}, "disagree"),
        ({"ids": [1, 2]}, "disagree"),
    ],
)
def test_wrong_joins_are_refused(folder, arrays, cause):
    index, arrays = FORMAT.read(folder / "index"), {k: np.array(v) for k, v in arrays.items()}
    index["parts"][1][5] = Bundle.write(folder / "1.joins", arrays)
    FORMAT.write(folder / "index", index)
    with pytest.raises(bm.FormatError, match=cause):
        bm.marginals(bm.read_shards(folder))
