"""Runs libDAI's own test program, which times building and running a method but not reading."""

import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np

import beliefmesh as bm


class Outcome(NamedTuple):
    seconds: float
    iterations: int
    marginals: list  # to the four digits that it prints


def run_libdai(binary, model, method):
    with tempfile.TemporaryDirectory() as folder:
        bm.write(model, path := Path(folder, "model.fg"))
        command = [binary, "--filename", path, "--methods", method, "--marginals", "VAR"]
        output = subprocess.check_output([*command, "--report-iters", "1"], text=True)
    _, _, timing, *lines = output.splitlines()
    _, seconds, iterations = timing.split()
    marginals = [np.array(line.split("(")[2].strip(") ").split(","), float) for line in lines]
    return Outcome(float(seconds), int(iterations) if iterations.isdigit() else 1, marginals)
