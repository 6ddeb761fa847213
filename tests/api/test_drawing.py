"""Pictures of models, partitions and answers, judged by what their figures hold."""

import numpy as np
import pytest
from scipy.spatial.distance import pdist

import beliefmesh as bm
from beliefmesh.drawing.layout import laid_out
from beliefmesh.runtime.holdings import SHARED, holdings

COSTS = np.random.default_rng(0).random((12, 10, 3))
GRID = bm.Grid(COSTS, bm.Potts(0.3))


def lattice():
    return bm.FactorGraph.from_lattice(COSTS, bm.Potts(0.3))


def field(count):
    graph = bm.GaussianGraph()
    x = graph.add_variables(count)
    graph.add_factors(np.stack([x[:-1], x[1:]], axis=1), [[1, -1]], 0.0, sigma=1.0)
    graph.add_priors(x, np.sqrt(x), sigma=1.0)
    return graph


def image(figure, panel=0):
    return figure.axes[panel].images[0].get_array()


def texts(figure):
    return {text.get_text(): text.get_position() for text in figure.axes[0].texts}


@pytest.mark.parametrize("side", [5, 60])
def test_a_layout_recovers_a_mesh_and_keeps_components_apart(side):
    ids = np.arange(side * side).reshape(side, side)
    pairs = [np.stack([a[:-1], a[1:]], axis=2).reshape(-1, 2) for a in (ids, ids.T)]
    places = laid_out(ids.size + 200, np.concatenate([*pairs, pairs[0]]))
    some = ids.ravel()[:: 1 + side // 9]
    assert np.corrcoef(pdist(places[some]), pdist(np.stack(divmod(some, side), 1)))[0, 1] > 0.97
    assert pdist(places[[*some, *range(ids.size, len(places))]]).min() > 0.5


def test_names_are_drawn_as_they_are_and_a_notebook_gets_a_png(tmp_path):
    graph = bm.FactorGraph()
    graph.add_variables(2, states=["$x^$", "b"], names=["$a_$", r"$\oops$"])
    graph.add_factor([0, 1], potentials=[[1, 2], [0, 1]])
    figure = bm.plot_beliefs(graph, bm.marginals(graph), tmp_path / "bars.png")
    assert texts(figure)["$x^$: 0.75"] == pytest.approx((0.375, 0))
    assert bm.read_image(tmp_path / "bars.png").std() > 0
    assert [*texts(bm.plot_beliefs(graph, bm.most_probable(graph)))] == ["$x^$", "b"]
    assert bm.plot_model(graph)._repr_png_().startswith(b"\x89PNG")


def test_maps_hold_the_answer_under_its_status():
    result = bm.marginals(GRID, method="bp", max_iterations=1)
    figure = bm.plot_beliefs(GRID, result)
    assert figure.get_suptitle().startswith("approximate, not converged")
    np.testing.assert_array_equal(image(figure), result.marginals.argmax(axis=2))
    np.testing.assert_array_equal(image(figure, 1), result.marginals.max(axis=2))

    result, places = bm.most_probable(graph := lattice()), np.argwhere(COSTS[..., 0] < 1)
    dots = bm.plot_beliefs(graph, result, positions=places).axes[0].collections[0]
    np.testing.assert_array_equal(dots.get_array(), result.assignment)
    np.testing.assert_array_equal(dots.get_offsets(), places)

    result = bm.marginals(graph := field(70))
    dots = bm.plot_beliefs(graph, result).axes[2].collections[0]
    np.testing.assert_allclose(dots.get_array(), np.sqrt(result.variance))


def test_of_a_vast_grid_only_some_rows_are_read():
    read = []

    def costs(rows, columns):
        read.extend(range(rows.start, rows.stop))
        y, _ = np.mgrid[rows, columns]
        return np.stack([y >= 500_000, y < 500_000], axis=2) * 1.0

    figure = bm.plot_model(bm.Grid(bm.Tiles(costs, (10**6, 4, 2)), bm.Potts(1)))
    assert len(read) < 1000
    assert image(figure)[:, 0].tolist() == [0] * 400 + [1] * 400
    assert "one in 1,250 pixels" in figure.get_suptitle()


@pytest.mark.parametrize(
    ("model", "partition"),
    [(lattice, "metis"), (lattice, None), (lambda: field(70), None), (lambda: GRID, "metis")],
)
def test_the_partition_drawn_is_that_of_the_solve(model, partition):
    options = {"threads": 3, "partition": partition}
    result = bm.marginals(model(), method="bp", max_iterations=1, **options)
    assert bm.plot_partition(model(), **options).get_suptitle() == str(result.partition)


def test_a_given_partition_is_drawn_where_it_was_given():
    given = np.arange(120) // 40
    shards = holdings(lattice(), bm.Options(method="bp", partition=given)).variables
    np.testing.assert_array_equal(shards[shards != SHARED], given[shards != SHARED])
    assert set(np.flatnonzero(shards == SHARED) // 10) <= {3, 4, 7, 8}
    tall = bm.Grid(np.zeros((600, 4, 2)), bm.Potts(1))
    colours = image(bm.plot_partition(tall, workers=3, threads=1))[:, 0]
    assert np.flatnonzero(np.diff(colours, axis=0).any(axis=1)).tolist() == [199, 399]


def test_a_long_chain_is_pooled_so_that_one_odd_step_still_shows():
    costs = np.tile([0.0, 9.0], (8000, 1))
    costs[4321] = 9, 0
    chain = bm.Chain(costs, bm.Potts(0.1))
    for verb in bm.most_probable, bm.marginals:
        assert image(bm.plot_beliefs(chain, verb(chain)))[1, 432] == pytest.approx(0.1, abs=0.01)


def test_a_tree_is_over_its_words_and_a_chart_names_its_spans():
    grammar = bm.Grammar.from_string("S -> 'we' VP [1]\nVP -> 'ran' 'off' [1]")
    forest = grammar.parses("we ran off")
    at = texts(bm.plot_beliefs(forest, bm.most_probable(forest)))
    assert at["we"][0] < at["ran"][0] < at["VP"][0] < at["off"][0]
    assert at["S"][1] < at["VP"][1] < at["ran"][1]
    assert texts(bm.plot_beliefs(forest, bm.marginals(forest))) == {"S\n1": (2, 0), "VP\n1": (2, 1)}


def test_what_cannot_be_drawn_is_refused():
    vast, batch = bm.FactorGraph(), bm.Chain([COSTS[0], COSTS[1]], bm.Potts(1))
    vast.add_variables(100_001)
    for call, words in [
        (lambda: bm.plot_model(vast), "takes up to 100,000"),
        (lambda: bm.plot_model(batch), "not a Chain"),
        (lambda: bm.plot_model(lattice(), positions=[[0, 0]]), r"shape \(120, 2\)"),
        (lambda: bm.plot_beliefs(batch, bm.marginals(batch)), r"result.batch\[0\]"),
        (lambda: bm.plot_beliefs(lattice(), bm.marginals(field(3))), "not an answer for"),
        (lambda: bm.plot_beliefs(GRID, bm.marginals(field(3))), "not an answer for"),
        (lambda: bm.plot_beliefs(field(3), bm.log_partition(field(3))), "no marginals"),
    ]:
        with pytest.raises(bm.BeliefMeshError, match=words):
            call()


def test_commands_draw(run):
    bm.write(lattice(), "model.bmg")
    pictures = set()
    for line in "solve", "plan", "plan --method bp --threads 2":
        run(f"{line} model.bmg --picture out.png")
        pictures.add(bm.read_image("out.png").tobytes())
    assert len(pictures) == 3
    assert "--task pr" in run("solve model.bmg --task pr --picture out.png", status=2)
