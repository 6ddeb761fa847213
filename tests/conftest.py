import os
import signal
from pathlib import Path

import pytest
from hypothesis import settings

import beliefmesh as bm

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# The tests must never join a Ray that happens to be on this machine.
os.environ["RAY_ADDRESS"] = "local"


@pytest.fixture(scope="session")
def require():
    """Skip a test that lacks something, except in CI, where it fails."""

    def check(present, reason):
        if not present:
            (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)

    return check


@pytest.fixture(scope="session")
def data(require):
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    require(folder.is_dir(), f"no public test data in {folder}")
    return folder


@pytest.fixture
def passing_messages(monkeypatch):
    """Make "bp" the default, for grids that are narrow enough to get a junction tree."""
    monkeypatch.setattr("beliefmesh.runtime.solver.DEFAULTS", bm.Options(method="bp"))


@pytest.fixture
def no_join_graphs(monkeypatch):
    """Make "auto" pass loopy messages on small models, as it does on large ones."""
    monkeypatch.setattr("beliefmesh.runtime.graph.joining._MOST_VARIABLES", 0)


@pytest.fixture
def ctrl_c():
    """A shell that runs the tests in the background has it ignored."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    assert signal.signal(signal.SIGINT, before) is signal.default_int_handler
