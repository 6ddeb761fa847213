"""What is particular to each way of writing a Bayes net."""

import itertools
import random

import numpy as np
import pytest

from beliefmesh.graphs.errors import FormatError
from beliefmesh.graphs.formats import genie

TABLE = np.random.default_rng(0).dirichlet(np.ones(4), (2, 3))  # of b, given c and a
VARIABLES = """
variable a { type discrete [3] { a0, a1, a2 }; property see = http://example.org/a; }
variable b { type discrete [4] { b0, b1, b2, b3 }; /* } */ }
variable c { type discrete [2] { c0, c1 }; property "x; }"; }
probability (a) { table 0.33 0.33 0.33; }
probability (c) { default 0.5 0.5; }
"""


def words(array):
    return " ".join(map(str, np.ravel(array)))


def test_bif_rows_may_come_in_any_order(parsed):
    rows = [f"(c{c}, a{a}) {words(TABLE[c, a])};" for c, a in np.ndindex(2, 3)]
    random.Random(1).shuffle(rows)
    model = parsed("bif", f"probability (b | c, a) {{ {' '.join(rows)} }} {VARIABLES}")
    assert model.scope(1).tolist() == [2, 0, 1]
    assert np.exp(-model.table(1)) == pytest.approx(TABLE)
    assert np.exp(-model.table(0)) == pytest.approx([1 / 3] * 3, rel=1e-15)


def test_a_bif_table_lists_the_child_slowest(parsed):
    table = words(TABLE.transpose(2, 0, 1))
    model = parsed("bif", f'{VARIABLES} probability ("b" "c" "a") {{ table {table}; }}')
    assert np.exp(-model.table(1)) == pytest.approx(TABLE)


def test_a_bif_default_fills_the_other_rows(parsed):
    block = "probability (b | c) { (c1) 0 0 0 1; default 1 0 0 0; }"
    assert parsed("bif", VARIABLES + block).table(1).argmin(axis=1).tolist() == [0, 3]


@pytest.mark.parametrize("name", ["(0_7.5]", "[1_2)", "very wet", ">=12+"])
def test_bif_states_need_no_quotes(parsed, samples, name):
    model = parsed("bif", samples["bif"].replace("yes", name))
    assert model.energy({"rain": name, "wet": "dry"}) == pytest.approx(-np.log(0.02))


def test_a_hugin_class_with_unlabelled_states_and_an_empty_potential(parsed, joint):
    text = b"""class Demo { inputs = (); HR_Desc = "caf\xe9";
      node n { states = ("" "" "" ""); subtype = interval; } potential (n |) { } }"""
    model = parsed("net", text)
    assert model.variables.state_names(0) == ("0", "1", "2", "3")
    assert joint(model) == pytest.approx([0.25] * 4)


def xdsl(sizes, tag, body):
    """A child of three states, which comes before its parents."""

    def states(size):
        return "".join(f'<state id="s{i}"/>' for i in range(size))

    names = [f"p{i}" for i in range(len(sizes))]
    child = f'<{tag} id="child">{states(3)}<parents>{words(names)}</parents>{body}</{tag}>'
    parents = "".join(
        f'<cpt id="{name}">{states(n)}<probabilities>{words([1 / n] * n)}</probabilities></cpt>'
        for name, n in zip(names, sizes, strict=True)
    )
    return f"<smile><nodes>{child}{parents}</nodes></smile>"


def test_hugin_and_genie_keep_the_order_of_axes(parsed):
    net = f"""node a {{ states = (a0 a1 a2); }} node b {{ states = (b0 b1 b2 b3); }}
      node c {{ states = (c0 c1); }} potential (a) {{ }} potential (c) {{ }}
      potential (b | c a) {{ data = ({words(TABLE)}); }}"""
    nodes = "".join(
        f'<cpt id="{name}">{"".join(f"<state id='s{i}'/>" for i in range(table.shape[-1]))}'
        f"<parents>{parents}</parents><probabilities>{words(table)}</probabilities></cpt>"
        for name, parents, table in [
            ("a", "", np.eye(3)[0]),
            ("b", "c a", TABLE),
            ("c", "", np.eye(2)[0]),
        ]
    )
    for model in parsed("net", net), parsed("xdsl", f"<smile><nodes>{nodes}</nodes></smile>"):
        assert model.scope(1).tolist() == [2, 0, 1]
        assert np.exp(-model.table(1)) == pytest.approx(TABLE)


def test_a_deterministic_node_lists_its_last_parent_fastest(parsed):
    text = xdsl([2, 2], "deterministic", "<resultingstates>s0 s1 s2 s2</resultingstates>")
    assert np.array_equal(np.exp(-parsed("xdsl", text).table(0)), np.eye(3)[[[0, 1], [2, 2]]])
    with pytest.raises(FormatError, match="lists 3 resulting states"):
        parsed("xdsl", text.replace("s2 s2", "s2"))


@pytest.mark.parametrize("most_cells", [0, 1000])
def test_a_noisy_max_takes_the_strongest_of_its_draws(parsed, monkeypatch, most_cells):
    monkeypatch.setattr(genie, "MAX_GATE_CELLS", most_cells)
    rows = np.random.default_rng(0).dirichlet(np.ones(3), 6)
    rows[[2, 4]] = 0, 0, 1
    body = f"<strengths>1 2 0 1 0</strengths><parameters>{words(rows)}</parameters>"
    first, second, expected = rows[[2, 0, 1]], rows[[4, 3]], np.zeros((3, 2, 3))
    for a, b, x, y, z in itertools.product(*map(range, (3, 2, 3, 3, 3))):
        expected[a, b, min(x, y, z)] += first[a, x] * second[b, y] * rows[5, z]
    model = parsed("xdsl", xdsl([3, 2], "noisymax", body))
    assert np.exp(-model.table(0)) == pytest.approx(expected)


def test_a_noisy_max_of_many_parents_stays_small(parsed):
    body = f"<parameters>{'0.1 0 0.9 0 0 1 ' * 60} 0 0 1</parameters>"
    model = parsed("xdsl", xdsl([2] * 60, "noisymax", body))
    assert model.energy([2] + [0] * 60) == pytest.approx(-60 * np.log(0.9 * 0.5))
    assert len(model.factors.costs) < 1000
