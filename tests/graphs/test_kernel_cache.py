"""The cache of compiled kernels, as several processes and unfriendly disks use it."""

import os
import runpy
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numba
import pytest
from filelock import FileLock

from beliefmesh.graphs import kernel_cache

KERNELS = """
from beliefmesh.graphs.compiling import kernel

@kernel
def inner(x):
    return x + 1

@kernel
def outer(x):
    return 2 * inner(x)

def compilations():
    assert outer(3) == 8
    return len(inner.stats.cache_misses) + len(outer.stats.cache_misses)
"""

# Stops in the middle of compiling, with both kernels' locks held.
HOLDER = """
from numba.core import event
class Pause(event.Listener):
    def on_start(self, started):
        if started.data["dispatcher"] is inner:
            print(flush=True)
            input()
    def on_end(self, _): pass
event.register("numba:compile", Pause())
"""


class Install:
    """Two tiny kernels in a folder, with a home and a temporary folder beside it."""

    def __init__(self, root):
        self.root, self.source = root, root / "package" / "tiny.py"
        self.cache = self.source.parent / "__pycache__" / "kernels"
        for name in "package", "home", "tmp":
            (root / name).mkdir()
        self.source.write_text(KERNELS)
        self.processes = []

    def load(self):
        """As a new process would."""
        return runpy.run_path(str(self.source), run_name=__name__)

    def compilations(self):
        return self.load()["compilations"]()

    def files(self):
        return [path for path in self.cache.iterdir() if path.suffix != ".lock"]

    def start(self, code="", prefix=()):
        command = [
            *prefix,
            sys.executable,
            "-c",
            f"from tiny import *\n{code}\nprint(compilations())",
        ]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        self.processes.append(subprocess.Popen(command, cwd=self.source.parent, **pipes))
        return self.processes[-1]


@pytest.fixture
def install(tmp_path, monkeypatch):
    install = Install(tmp_path)
    for name in "NUMBA_CACHE_DIR", "XDG_CACHE_HOME":
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("TMPDIR", str(tmp_path / "tmp"))
    yield install
    for process in install.processes:
        process.kill()
        process.communicate()


@pytest.fixture
def mounted(require):
    """A prefix that runs a command after some mounts, which only that command sees."""
    private = ["unshare", "--mount", "--map-root-user"]
    require(shutil.which("unshare") and not subprocess.call([*private, "true"]), "needs unshare")
    return lambda *mounts: [*private, "sh", "-c", " && ".join([*mounts, 'exec "$@"']), "sh"]


def read_only(folder):
    return f"mount --bind -o ro {folder} {folder}"


def count(process):
    return int(process.communicate(timeout=100)[0])


def test_processes_that_start_together_compile_each_kernel_once(install):
    together = """
from concurrent.futures import ThreadPoolExecutor
print(flush=True)
input()
assert list(ThreadPoolExecutor().map(lambda f: f(3), {})) == {}
"""
    orders = [("[inner, outer]", [4, 8]), ("[outer, inner]", [8, 4])] * 2
    processes = [install.start(together.format(*order)) for order in orders]
    for process in processes:
        process.stdout.readline()
    for process in processes:
        print(file=process.stdin, flush=True)
    assert sum(map(count, processes)) == 2


@pytest.mark.parametrize(("fate", "patience"), [(signal.SIGKILL, 100), (signal.SIGSTOP, 0.5)])
def test_nobody_waits_long_for_a_process_that_is_killed_or_frozen(
    install, monkeypatch, fate, patience
):
    monkeypatch.setattr(kernel_cache, "PATIENCE_SECONDS", patience)
    holder = install.start(HOLDER)
    holder.stdout.readline()
    with ThreadPoolExecutor() as pool:
        waiter = pool.submit(install.compilations)
        time.sleep(0.3)
        assert install.files() == []
        holder.send_signal(fate)
        assert waiter.result(timeout=20) == 2
    assert install.compilations() == 0


def test_a_kernel_that_fails_to_compile_frees_its_lock(install):
    outer = install.load()["outer"]
    with pytest.raises(numba.TypingError):
        outer(None)
    locks = list(install.cache.glob("*.lock"))
    assert len(locks) == 2
    for lock in locks:
        FileLock(lock).acquire(timeout=0)


def test_a_warm_start_takes_no_lock(install):
    assert install.compilations() == 2
    for lock in install.cache.glob("*.lock"):
        lock.unlink()
    changed = install.cache.stat().st_mtime_ns
    assert install.compilations() == 0
    assert install.cache.stat().st_mtime_ns == changed


def flip_a_bit(content):
    at = content.index(b"\x7fELF" if sys.platform == "linux" else b"tiny") + 70
    return content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :]


@pytest.mark.parametrize("damage", [lambda _: b"", lambda whole: whole[:-99], flip_a_bit])
def test_a_damaged_file_is_compiled_again_and_replaced(install, damage):
    install.compilations()
    for path in install.files():
        path.write_bytes(damage(path.read_bytes()))
    assert [install.compilations(), install.compilations()] == [2, 0]


def test_an_edited_kernel_replaces_the_old_one(install):
    install.compilations()
    install.source.write_text(KERNELS.replace("x + 1", "x + 2"))
    kernel_cache._stamp.cache_clear()
    assert install.load()["outer"](3) == 10
    assert len(install.files()) == 2


@pytest.mark.parametrize("fault", ["open file", "open folder", "their file", "their folder"])
def test_nothing_that_another_user_could_have_written_is_loaded(install, require, fault):
    install.compilations()
    for path in install.files() if "file" in fault else [install.cache]:
        if "open" in fault:
            path.chmod(0o775)
        else:
            require(os.geteuid() == 0, "only root can give files away")
            os.chown(path, 12345, -1)
    assert [install.compilations(), install.compilations()] == [2, 0]


def test_a_full_disk_costs_only_compiling(install, mounted):
    install.cache.mkdir(parents=True)
    full = mounted(f"mount -t tmpfs -o size=4k,mode=755 full {install.cache}")
    only_locks = f"""
import os
compilations()
assert {{name[-5:] for name in os.listdir("{install.cache}")}} == {{".lock"}}
"""
    assert count(install.start(only_locks, prefix=full)) == 2


def test_a_read_only_install_uses_the_kernels_that_it_came_with(install, mounted):
    assert count(install.start()) == 2
    assert count(install.start(prefix=mounted(read_only(install.source.parent)))) == 0


@pytest.mark.parametrize(
    ("closed", "used"), [(["package"], "home"), (["package", "home"], "tmp")], ids=["home", "none"]
)
def test_a_read_only_install_caches_elsewhere(install, mounted, closed, used):
    prefix = mounted(*(read_only(install.root / name) for name in closed))
    assert [count(install.start(prefix=prefix)) for _ in range(2)] == [2, 0]
    assert {path.relative_to(install.root).parts[0] for path in install.root.rglob("outer.*")} == {
        used
    }


def test_kernels_run_with_nowhere_to_write(install, mounted):
    folders = [install.root / name for name in ("package", "home", "tmp")]
    chosen = f"import tempfile; tempfile.tempdir = '{folders[-1]}'"
    assert count(install.start(chosen, prefix=mounted(*map(read_only, folders)))) == 2
    assert list(install.root.rglob("outer.*")) == []
