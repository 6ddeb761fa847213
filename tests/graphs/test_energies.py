"""The image energies, against the Middlebury benchmark's own figures and their definitions."""

import numpy as np
import pytest
from oracles import middlebury

import beliefmesh as bm


@pytest.mark.parametrize(
    ("name", "energy", "bound"),
    [
        ("tsukuba", 369279, 369217.6),
        ("teddy", 1351625, 1336874.1),
        ("penguin", 15354950, 15342104.9),
    ],
)
def test_middlebury_energies_are_reproduced_and_approached(data, name, energy, bound):
    grid, labels = middlebury(data, name)
    assert grid.energy(labels) == energy
    assert grid.replace(costs=grid.costs).energy(labels) == energy
    result = bm.most_probable(grid, max_iterations=20)
    assert bound < result.energy < 1.05 * bound
    assert result.energy == grid.energy(result.assignment)


def test_the_published_energy_of_all_zero_labels(data):
    images = [bm.read_image(data / "stereo" / f"tsukuba-im{side}.png") for side in "LR"]
    grid = bm.stereo_grid(*images, 16, subpixel=False, data_cap=None, contrast=None)
    assert grid.energy(np.zeros((288, 384))) == 6913378


@pytest.mark.parametrize("margin", ["cap", "free"])
@pytest.mark.parametrize("squared", [False, True])
@pytest.mark.parametrize("shape", [(3, 1, 1, 1), (2, 21, 3, 5), (3, 9, 1, 37)])
def test_stereo_costs_follow_their_definition(shape, squared, margin):
    height, width, channels, labels = shape
    rng = np.random.default_rng(0)
    left, right = rng.integers(2, 256, (2, height, width, channels))
    expected = np.full((height, width, labels), 9000.0)
    for d in range(min(labels, width)):
        difference = np.abs(left[:, d:] - right[:, : width - d]) ** (1 + squared)
        expected[:, d:, d] = np.minimum(0.5 * difference.sum(axis=2), 9000)
    if margin == "free":
        expected[:, : labels - 1] = 0
    settings = {"data_weight": 0.5, "data_cap": 9000, "squared": squared, "margin": margin}
    grid = bm.stereo_grid(left, right, labels, subpixel=False, pairwise=bm.Potts(0), **settings)
    np.testing.assert_array_equal(grid.costs, expected)
    chosen = rng.integers(0, labels, (height, width))
    assert grid.energy(chosen) == np.take_along_axis(expected, chosen[..., None], 2).sum()


def test_every_depth_of_one_picture_gives_one_energy():
    left, right = np.random.default_rng(0).integers(0, 256, (2, 6, 20, 3), np.uint8)
    expected = bm.stereo_grid(left, right, 4).costs
    for convert in (
        (lambda a: a.astype("u2") * 257),
        (lambda a: a / 255),
        (lambda a: a.astype("f4")),
    ):
        np.testing.assert_array_equal(
            bm.stereo_grid(convert(left), convert(right), 4).costs, expected
        )
    twelve_bits = [np.rint(image * (4095 / 255)).astype("u2") for image in (left, right)]
    np.testing.assert_allclose(bm.stereo_grid(*twelve_bits, 4).costs, expected, atol=2)


def test_floats_in_units_of_their_own_use_every_grey_level():
    assert bm.denoising_grid([[0.0, 2.0, 10.0]]).costs.argmin(axis=2).tolist() == [[0, 51, 255]]


def test_denoising_costs_follow_their_definition():
    image, mask = np.array([[10.0, np.nan, 200.0]]), [[1, 0, 1]]
    costs = bm.denoising_grid(image, mask, labels=4, data_cap=20_000).costs[0]
    levels = np.array([0, 85, 170, 255])
    expected = np.minimum([(levels - 10) ** 2, 0 * levels, (levels - 200) ** 2], 20_000)
    np.testing.assert_array_equal(costs, expected)
    kept = bm.denoising_grid(image, mask, labels=4, keep_known=True)
    assert kept.clamped.tolist() == [[0, -1, 2]]


GREY = np.zeros((4, 5))


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: bm.stereo_grid(GREY, GREY.T, 2), "left image is 5x4, the right image is 4x5"),
        (lambda: bm.stereo_grid(GREY, np.zeros((4, 5, 3)), 2), "grey and the other"),
        (lambda: bm.stereo_grid(GREY, GREY + np.nan, 2), r"right\[0, 0\] is nan"),
        (lambda: bm.stereo_grid(GREY, GREY, 0), "disparities"),
        (lambda: bm.stereo_grid(GREY, GREY, 2, data_cap=np.nan), "data_cap"),
        (lambda: bm.stereo_grid(GREY, GREY, 2, data_cap=1e300), "data_cap"),
        (lambda: bm.stereo_grid(GREY[0], GREY[0], 2), "must be"),
        (lambda: bm.denoising_grid(GREY, GREY.T + 1), "the mask is 4x5"),
        (lambda: bm.denoising_grid(GREY, GREY), "every pixel"),
        (lambda: bm.denoising_grid(GREY - 0.5), "so that black is 0"),
        (lambda: bm.denoising_grid(GREY + 200, white=100), "from 0 to 100"),
        (lambda: bm.denoising_grid(GREY + np.inf), "is inf"),
        (lambda: bm.denoising_grid(np.zeros((4, 5, 3))), "one channel at a time"),
        (lambda: bm.segmentation_grid(GREY), "give scribbles"),
        (lambda: bm.segmentation_grid(GREY, scribbles=GREY), "two or more"),
        (lambda: bm.segmentation_grid(GREY, probabilities=GREY + 2), "from 0 to 1"),
        (lambda: bm.segmentation_grid(GREY, probabilities=np.zeros((2, 4, 5))), "sizes differ"),
        (lambda: bm.scribble_labels(np.arange(400).reshape(20, 20)), "hard-edged brush"),
    ],
)
def test_bad_images_are_refused_with_their_cause(build, message):
    with pytest.raises(bm.ModelError, match=message):
        build()


@pytest.mark.parametrize("canvas", ["black", "white", "transparent", "photo", "minus one"])
def test_scribbles_are_found_on_any_canvas(canvas):
    photo = np.random.default_rng(0).integers(0, 256, (9, 9, 3))
    blank = {"black": 0, "white": 255, "minus one": -1, "transparent": 7}
    drawing = photo.copy() if canvas == "photo" else np.full((9, 9, 3), blank[canvas])
    expected = np.full((9, 9), -1)
    drawing[1, :4], drawing[7, 3:], expected[1, :4], expected[7, 3:] = (
        (255, 0, 0),
        (0, 0, 255),
        1,
        0,
    )
    if canvas == "transparent":
        drawing = np.dstack([drawing, 255 * (expected >= 0)])
    labels, marks = bm.scribble_labels(drawing, photo)
    np.testing.assert_array_equal(labels, expected)
    assert marks.tolist() == [[0, 0, 255], [255, 0, 0]]
