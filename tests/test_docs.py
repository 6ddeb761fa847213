"""The examples and the Python in the docs run as written."""

import re
import runpy
from pathlib import Path

import numpy as np
import pytest

import beliefmesh as bm

ROOT = Path(__file__).parents[1]
PAGES = [p for p in [ROOT / "README.md", *ROOT.glob("docs/*.md")] if "```python" in p.read_text()]


@pytest.mark.parametrize("page", sorted(PAGES), ids=lambda page: page.name)
def test_the_python_on_each_page_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in "left", "right":
        bm.write_image(f"{name}.png", np.random.default_rng(0).integers(0, 256, (100, 60, 3)))
    names = {}
    for block in re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL):
        exec(block, names)
    bm.shutdown()
    assert isinstance(names["result"], bm.Result)


def test_the_video_example_beats_the_pixels_alone(capsys):
    runpy.run_path(str(ROOT / "examples" / "video_frames.py"))
    errors = re.findall(r"([\d.]+)% wrong alone, ([\d.]+)% together", capsys.readouterr().out)
    assert len(errors) == 5
    assert all(float(together) < float(alone) / 20 for alone, together in errors)
