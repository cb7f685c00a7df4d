"""The binary under test, and the folders and users that it runs with."""

import ctypes
import json
import math
import multiprocessing
import os
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from random import Random
from typing import Any, TypeVar

from . import trees

T = TypeVar("T")
Words = Sequence[str | Path]

FORK = multiprocessing.get_context("fork")
LIBC = ctypes.CDLL(None, use_errno=True)
WORKERS = 2
HANG_SECONDS = 120
IS_ROOT = os.geteuid() == 0
# Root would get every lease, so it hands the work to two users with no privilege.
OWNER = 65534 if IS_ROOT else os.geteuid()
STRANGER = 65533
USERS = [OWNER, STRANGER] if IS_ROOT else [OWNER]


@dataclass(frozen=True)
class Outcome:
    """How a run ended. The status is negative for a signal, and None for a hang."""

    status: int | None
    stdout: bytes
    stderr: bytes

    @property
    def json(self) -> dict[str, Any]:
        try:
            return dict(json.loads(self.stdout))
        except ValueError:
            return {}

    @property
    def code(self) -> str:
        return str(self.json.get("error", {}).get("code"))

    def __str__(self) -> str:
        ending = "a hang" if self.status is None else f"status {self.status}"
        return f"{ending}: {(self.stdout + self.stderr).decode(errors='replace').strip()[:400]}"


@dataclass(frozen=True)
class LargeTrees:
    """The trees to copy, or None for generated ones, and the number of captures for each row."""

    on_disk: Path | None
    on_tmpfs: Path | None
    captures: int


@dataclass(frozen=True)
class Rig:
    binary: Path
    work: Path
    volumes: dict[str, Path]
    seed: int
    scale: float
    large_trees: LargeTrees

    def installed(self) -> "Rig":
        """Gives each user a home with a key, and gives a rig whose binary they can all run."""
        self.work.chmod(0o755)
        # The build may be in a folder that other users cannot enter.
        rig = replace(self, binary=Path(shutil.copy(self.binary, self.work / "stillframe")))
        for user in {*USERS, os.geteuid()}:
            rig.home(user).mkdir()
            hand_over(rig.home(user), user)
            made = rig.run(["key"], user)
            if made.status != 0:
                raise SystemExit(f"{self.binary} cannot make a key: {made}")
        return rig

    @property
    def disk(self) -> Path:
        """The volume for the sections that need only one."""
        return next(iter(self.volumes.values()))

    def home(self, user: int) -> Path:
        return self.work / f"home-{user}"

    def random(self, *purpose: object) -> Random:
        return Random(repr((self.seed, *purpose)))

    def share(self, full: int) -> int:
        """Scales a count."""
        return math.ceil(full * self.scale)

    def shares(self, full: int, parts: int) -> list[int]:
        """Scales a count, and splits it into parts of at least one."""
        count = max(self.share(full), parts)
        return [(count + part) // parts for part in range(parts)]

    def start(
        self,
        arguments: Words,
        user: int | None = None,
        under: Words = (),
        *,
        new_session: bool = False,
    ) -> subprocess.Popen[bytes]:
        home = self.home(os.geteuid() if user is None else user)
        other = None if user == os.geteuid() else user
        return subprocess.Popen(
            [*under, self.binary, "--json", *arguments],
            env={"HOME": str(home), "PATH": os.environ["PATH"]},
            cwd=self.work,
            user=other,
            group=other,
            start_new_session=new_session,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
        )

    def run(self, arguments: Words, user: int | None = None, under: Words = ()) -> Outcome:
        return finish(self.start(arguments, user, under))


def finish(process: subprocess.Popen[bytes]) -> Outcome:
    try:
        stdout, stderr = process.communicate(timeout=HANG_SECONDS)
        return Outcome(process.returncode, stdout, stderr)
    except subprocess.TimeoutExpired:
        process.send_signal(signal.SIGKILL)
        return Outcome(None, *process.communicate())


def hand_over(folder: Path, user: int) -> None:
    give([folder, *folder.rglob("*")], user)


def give(paths: Iterable[Path], user: int) -> None:
    if IS_ROOT:
        for path in paths:
            os.lchown(path, user, user)


@contextmanager
def scratch(volume: Path) -> Iterator[Path]:
    folder = Path(tempfile.mkdtemp(dir=volume))
    folder.chmod(0o755)
    try:
        yield folder
    finally:
        trees.remove(folder)


def in_parallel(trials: Sequence[Callable[[], T]]) -> list[T]:
    """Runs trials side by side, and gives their results in order."""
    pool = ProcessPoolExecutor(WORKERS, FORK)
    try:
        return [future.result() for future in [pool.submit(trial) for trial in trials]]
    finally:
        pool.shutdown(cancel_futures=True)
