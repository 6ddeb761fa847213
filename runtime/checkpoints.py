"""A folder of checkpoints for one job. Each shard writes its own file; docs/formats.md has them.

A checkpoint is written under a draft's name and then renamed, so it is whole or it is absent.
"""

import logging
import os
import re
import secrets
import shutil
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from ..graphs.atomic import publish_folder
from ..graphs.errors import CheckpointError
from ..graphs.storage.bundles import Bundle
from ..graphs.storage.envelope import Damaged, Envelope
from ..protocols.shard import Batch, Link, Part
from .driver import Driver

log = logging.getLogger("beliefmesh.checkpoints")

FORMAT = Envelope("beliefmesh checkpoint", 1)
_CLAIM, _LOCK, _MANIFEST = "beliefmesh.job", "beliefmesh.lock", "manifest"
_WHOLE, _DRAFT = r"beliefmesh-(\d+)\.checkpoint", r"beliefmesh-([0-9a-f]+)\.draft"

# By default a checkpoint follows this much work, and this many times what the last one took.
_LEAST_SECONDS, _WORK_PER_SAVE = 30.0, 40
_BYTES_A_SECOND = 1e8  # for each shard, until one has been timed


class Saved(NamedTuple):
    """The driver's part of a checkpoint."""

    record: Any
    arrays: Batch


class Checkpoints:
    def __init__(
        self, driver: Driver, folder: Path, fingerprint: str, every: float | None, size: int
    ) -> None:
        self._driver, self._folder, self._fingerprint = driver, folder, fingerprint
        self._every, self._latest = every, list[Path]()  # the one known to be good
        self._schedule(size / driver.shards / _BYTES_A_SECOND)

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Keep other runs out of the folder, and refuse one that serves another job."""
        from filelock import FileLock, Timeout

        lock = FileLock(self._folder / _LOCK)
        try:
            try:
                lock.acquire(timeout=1)
                self._claim()
            except Timeout:
                raise CheckpointError(f"another run is using {self._folder}") from None
            except OSError as error:
                raise CheckpointError(f"cannot write in {self._folder}: {error.strerror}") from None
            yield
        finally:
            lock.release()

    @property
    def seconds_left(self) -> float:
        return self._due - time.perf_counter()

    def resume(self) -> Saved | None:
        """Give the shards the latest checkpoint that is whole."""
        for path in reversed(self._listed()):
            try:
                manifest = FORMAT.read(path / _MANIFEST)
                own, *bundles = (Bundle(*each) for each in manifest["files"])
                own.verify(path)
                for damage in filter(None, self._driver.ask(partial(_verify, path, bundles))):
                    raise damage
            except Damaged as damage:
                log.warning("Passing over a checkpoint: %s", damage)
                continue
            if not all(self._driver.ask(partial(_restore, path, bundles))):
                self._driver.rejoin()
            self._latest = [path]
            return Saved(manifest["record"], {k: v.copy() for k, v in own.read(path).items()})
        return None

    def save(self, saved: Saved) -> None:
        """A checkpoint that cannot be written costs a warning, but not the run."""
        began, draft = (
            time.perf_counter(),
            self._folder / f"beliefmesh-{secrets.token_hex(6)}.draft",
        )
        try:
            draft.mkdir()
            files: list[Any] = [Bundle.write(draft / "driver", saved.arrays)]
            files += self._driver.ask(partial(_save, draft))
            for error in (each for each in files if isinstance(each, OSError)):
                raise error
            manifest = {"fingerprint": self._fingerprint, "record": saved.record, "files": files}
            FORMAT.write(draft / _MANIFEST, manifest)
            number = max(map(_number, listed := self._listed()), default=0) + 1
            publish_folder(draft, path := self._folder / f"beliefmesh-{number}.checkpoint")
        except OSError as error:
            log.warning("No checkpoint was written in %s: %s", self._folder, error.strerror)
        else:
            for old in set(listed) - set(self._latest):
                shutil.rmtree(old, ignore_errors=True)
            self._latest, self._driver.tries = [path], 0
            log.debug("Saved %s in %.3f s", path, time.perf_counter() - began)
        finally:
            shutil.rmtree(draft, ignore_errors=True)
        self._schedule(time.perf_counter() - began)

    def _schedule(self, cost: float) -> None:
        pause = max(_LEAST_SECONDS, _WORK_PER_SAVE * cost) if self._every is None else self._every
        self._due = time.perf_counter() + pause

    def _claim(self) -> None:
        claim = self._folder / _CLAIM
        owners = [_owner(path) for path in [claim, *(each / _MANIFEST for each in self._listed())]]
        if set(owners) - {None, self._fingerprint}:
            raise CheckpointError(
                f"{self._folder} is for another model, evidence or question, or for the same "
                "divided otherwise between exact and approximate; give each job its own folder"
            )
        if not owners[0]:
            FORMAT.write(claim, {"fingerprint": self._fingerprint})
        if not all(self._driver.ask(partial(_can_see, claim))):
            raise CheckpointError(f"{self._folder} must be on storage that every node shares")
        for draft in self._named(_DRAFT):
            shutil.rmtree(draft, ignore_errors=True)

    def _listed(self) -> list[Path]:
        return sorted(self._named(_WHOLE), key=_number)

    def _named(self, pattern: str) -> list[Path]:
        return [path for path in self._folder.iterdir() if re.fullmatch(pattern, path.name)]


def prepare(folder: Path) -> None:
    """Before any long work."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise CheckpointError(f"cannot make the folder {folder}: {error.strerror}") from None


def _number(path: Path) -> int:
    return int(re.sub(_WHOLE, r"\1", path.name))


def _owner(path: Path) -> str | None:
    try:
        return str(FORMAT.read(path)["fingerprint"])
    except Damaged:
        return None


# These return their errors: one that is raised on a shard ends all the shards.


def _can_see(path: Path, part: Part, link: Link) -> bool:
    return os.path.exists(path)


def _save(folder: Path, part: Part, link: Link) -> Any:
    try:
        return Bundle.write(folder / f"shard-{link.number}", part.saved())
    except OSError as error:
        return error


def _verify(folder: Path, bundles: Sequence[Bundle], part: Part, link: Link) -> Damaged | None:
    try:
        for bundle in bundles[link.number :: link.shards]:
            bundle.verify(folder)
    except Damaged as damage:
        return damage
    return None


def _restore(folder: Path, bundles: Sequence[Bundle], part: Part, link: Link) -> bool:
    return part.restore(link, [partial(bundle.read, folder) for bundle in bundles])
