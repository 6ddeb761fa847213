import json
import subprocess
import sys

import numpy as np
import pytest
from faults import Faulty, press_ctrl_c
from scipy.ndimage import gaussian_filter

import beliefmesh as bm
from beliefmesh.protocols.schedules import SCHEDULES

RNG = np.random.default_rng(0)
DISC = np.hypot(*np.ogrid[-24:24, -32:32]) < 15
PHOTO = np.where(DISC[..., None], [170, 90, 80], [80, 120, 150]) + RNG.normal(0, 20, (48, 64, 3))
PHOTO = PHOTO.clip(0, 255).astype(np.uint8)


@pytest.mark.parametrize("suffix", ["png", "jpg", "tif", "pgm", "npy"])
def test_stereo_finds_a_known_shift(run, suffix):
    scene = gaussian_filter(RNG.normal(0, 200, (40, 90)), 1).clip(-127, 127).astype(int) + 128
    files = {
        f"l_{suffix}": scene[:, :80],
        f"r_{suffix}": scene[:, 5:85],
        "t_png": np.full((40, 80), 20),
    }
    line = f"stereo l.{suffix} r.{suffix} -d 9 --scale 4 --truth t.png --json --picture p.png"
    printed = json.loads(run(line, **files))
    assert (bm.read_image("disparity.png")[:, 8:] == 20).all()
    assert np.array_equal(np.multiply(printed["assignment"], 4), bm.read_image("disparity.png"))
    assert printed["percent_off_by_over_1"] < 10
    assert (printed["exact"], printed["log_score"]) == (False, -printed["energy"])
    assert bm.read_image("p.png").ndim == 3


def test_each_command_has_the_defaults_of_its_builder(run):
    left, right, shares = PHOTO, np.roll(PHOTO, -2, axis=1), RNG.random((48, 64))
    files = {"l_png": left, "r_png": right, "g_png": left[..., 0], "p_npy": shares}
    for line, grid in {
        "stereo l.png r.png": bm.stereo_grid(left, right, 64),
        "denoise g.png": bm.denoising_grid(left[..., 0]),
        "segment l.png --probabilities p.npy": bm.segmentation_grid(left, probabilities=shares),
    }.items():
        assert json.loads(run(f"{line} --json", **files))["energy"] == bm.most_probable(grid).energy


def test_stereo_states_the_middlebury_energy(run, data):
    files = {f"{s}_png": bm.read_image(data / "stereo" / f"tsukuba-im{s}.png") for s in "LR"}
    line = "stereo L.png R.png -d 16 --weight 20 --cap 2 --data-cap 765 --contrast 8 2 --json"
    assert 369_218 <= json.loads(run(line, **files))["energy"] < 380_000


@pytest.mark.parametrize(
    ("name", "scale", "kind"),
    [("in_png", 1, "u1"), ("in_tif", 257, "u2"), ("in_npy", 1 / 255, "f8")],
)
@pytest.mark.parametrize("channels", [0, slice(None)])
def test_denoise_restores_and_inpaints_at_the_inputs_depth(run, name, scale, kind, channels):
    clean = np.where(DISC[..., None], [170, 90, 80], [80, 120, 150])[..., channels]
    mask = np.ones((48, 64), np.uint8)
    mask[20:28, 28:36] = 0
    damaged = (PHOTO[..., channels].T * mask.T).T.astype(kind) * scale
    suffix = name[-3:]
    run(
        f"denoise in.{suffix} --mask m.png -o out.{suffix} --picture p.png",
        m_png=mask,
        **{name: damaged},
    )
    restored = bm.read_image(f"out.{suffix}")
    assert restored.dtype == kind
    assert np.abs(restored / scale - clean).mean() < 5
    assert np.abs(restored / scale - clean)[mask == 0].max() < 12


def test_inpainting_alone_keeps_every_known_pixel(run):
    deep, mask = RNG.integers(0, 65536, (20, 20), np.uint16), RNG.random((20, 20)) > 0.2
    run("denoise in.png --mask m.png --keep-known", in_png=deep * mask, m_png=mask)
    np.testing.assert_array_equal(bm.read_image("denoised.png")[mask], deep[mask])
    run("denoise in.png --mask m.jpg --invert-mask --keep-known -o 2.png", m_jpg=255 * ~mask)
    np.testing.assert_array_equal(bm.read_image("2.png"), bm.read_image("denoised.png"))


@pytest.mark.parametrize("marks", [(1, 2), ((255, 0, 0), (0, 255, 0))])
def test_segment_fills_in_the_scribbles(run, marks):
    strokes = np.zeros((48, 64, *np.shape(marks[0])), np.uint8)
    strokes[2:4, 2:60], strokes[22:26, 22:42] = marks
    run("segment in.png --scribbles s.png --picture p.png", in_png=PHOTO, s_png=strokes)
    assert (bm.read_image("segments.png") == np.array(marks)[DISC * 1]).mean() > 0.99


def test_segment_smooths_noisy_probabilities(run):
    noisy = (0.35 + 0.3 * DISC + RNG.normal(0, 0.2, DISC.shape)).clip(0.02, 0.98)
    files = {"k_npy": np.dstack([1 - noisy, noisy]), "g_png": np.rint(255 * noisy)}
    assert ((noisy > 0.5) == DISC).mean() < 0.8
    for name in "k.npy", "g.png":
        run(f"segment in.png --probabilities {name}", in_png=PHOTO, **files)
        assert (bm.read_image("segments.png") == DISC).mean() > 0.98


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("stereo a.png small.png", "sizes differ"),
        ("stereo a.png missing.png", "missing.png: No such file"),
        ("stereo a.png a.png -o a.png", "already an input"),
        ("stereo a.png a.png -o no/out.png", "no folder"),
        ("stereo a.png a.png -o out.bmp", "must end in"),
        ("stereo a.png a.png -o out.jpg", "JPEG would change"),
        ("stereo a.png a.png --truth small.png", "sizes differ"),
        ("stereo a.png a.png --memory 1kB", "memory allowed is 1 kB"),
        ("stereo a.png a.png --damping 2", "damping"),
        ("stereo a.png a.png --smoothness potts --cap 2", "does not apply"),
        ("stereo a.png", "Missing argument"),
        ("denoise nan.npy", "is nan"),
        ("denoise a.png --mask small.png", "sizes differ"),
        ("denoise a.png --keep-known", "needs --mask"),
        ("segment a.png", "either"),
        ("segment a.png --scribbles small.png", "sizes differ"),
        ("segment a.png --probabilities nan.npy", "is nan"),
    ],
)
def test_a_mistake_exits_with_2_and_its_cause(run, tmp_path, line, message):
    files = {"a_png": PHOTO, "small_png": PHOTO[:9, :9, 0], "nan_npy": np.full((48, 64), np.nan)}
    assert message in run(line, status=2, **files)
    assert len(list(tmp_path.iterdir())) == 3


def test_help_loads_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "beliefmesh", "--help"]
    process = subprocess.run(command, capture_output=True, text=True, check=True)
    loaded = {line.split("|")[-1].strip() for line in process.stderr.splitlines()}
    assert "stereo" in process.stdout
    assert "typer" in loaded
    assert not loaded & {"numpy", "numba", "ray", "rich"}


def test_compiling_is_announced_and_then_never_repeated(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))

    def stereo(image, *options):
        bm.write_image(tmp_path / "a.png", image)
        command = [sys.executable, "-m", "beliefmesh", "stereo", "a.png", "a.png", *options]
        return subprocess.run(
            command, cwd=tmp_path, capture_output=True, text=True, check=True
        ).stderr

    assert "Compiling" in stereo(PHOTO, "-d", "16", "--threads", "2", "--levels", "2")
    assert stereo(np.tile(PHOTO[..., 0], (5, 3)), "-d", "33", "--threads", "3") == ""


def test_the_demo_runs_on_two_actors(tmp_path):
    command = [
        sys.executable,
        "-m",
        "beliefmesh",
        "demo",
        "--json",
        "--progress",
        "--max-iterations=8",
    ]
    process = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert json.loads(process.stdout)["mean_error_in_pixels"] < 4
    assert "8/8" in process.stderr
    assert bm.read_image(tmp_path / "demo.png").shape[1] > 1000


@pytest.mark.usefixtures("ctrl_c")
def test_after_ctrl_c_a_command_writes_what_it_has_and_can_be_resumed(run, monkeypatch):
    noisy = np.random.default_rng(0).integers(0, 256, (60, 50, 3))
    line = "denoise noisy.png --labels 16 --schedule loopy --checkpoint saved -o"
    with monkeypatch.context() as patch:
        patch.setitem(SCHEDULES, "loopy", Faulty("loopy", press_ctrl_c, "mark", shard=0))
        assert "Stopping after this round" in run(f"{line} early.png", 130, noisy_png=noisy)
    assert bm.read_image("early.png").shape == noisy.shape
    assert "resumed" in run(f"{line} resumed.png")
    run("denoise noisy.png --labels 16 --schedule loopy -o whole.png")
    np.testing.assert_array_equal(bm.read_image("resumed.png"), bm.read_image("whole.png"))


@pytest.mark.parametrize(("disparities", "warned"), [(4, True), (8, False)])
def test_stereo_warns_when_its_range_runs_out_and_plots_its_trace(run, caplog, disparities, warned):
    right = np.random.default_rng(0).integers(0, 256, (40, 60, 3))
    line = f"stereo l.png r.png -d {disparities} --method bp" + " --trace trace.png" * warned
    run(line, l_png=np.roll(right, 3, axis=1), r_png=right)
    assert ("try more --disparities" in caplog.text) == warned
    assert not warned or bm.read_image("trace.png").std() > 0
