"""A snapshot, and what can be done with one."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from stillframe import _lock
from stillframe._command import call
from stillframe._options import (
    Common,
    MaterializeOptions,
    PathArg,
    VerifyOptions,
    flags,
    path_word,
    snapshot_word,
)
from stillframe._results import Evidence, Materialized, Totals, decode

if TYPE_CHECKING:
    from typing_extensions import Unpack


@dataclass(frozen=True, kw_only=True)
class Snapshot(Totals):
    """A frozen tree, from `capture` or `verify`. A `with` block keeps it from `gc` and `rm`.

    Its methods accept only the snapshot with this `id`, so they need no key.
    """

    id: str
    """Names everything but the signer."""
    digest: str
    """Names the content alone."""
    path: Path
    signer: str | None
    """The fingerprint of the key, if a signature was made or checked."""
    commit: str | None
    evidence: Evidence | None = None
    """What showed that the files stood still. Only a capture knows."""
    paused_ms: int | None = None
    """For how long the processes in `pause` were stopped."""
    reused: bool = False
    """Whether a capture found it in the store already."""
    workdir: Path | None = None
    """The absolute path at which a workspace must appear, if a capture recorded one."""
    tags: tuple[str, ...] = ()
    """The tags that a capture gave it."""
    warnings: tuple[str, ...] = ()

    @property
    def tree(self) -> Path:
        """The read-only files."""
        return self.path / "tree"

    def verify(self, **options: Unpack[VerifyOptions]) -> Snapshot:
        """Raises `VerificationFailed` unless the snapshot is intact."""
        return verify(self, **options)

    def materialize(self, dest: PathArg, **options: Unpack[MaterializeOptions]) -> Materialized:
        """Gives one run its own writable copy at `dest`."""
        return materialize(self, dest, **options)

    def remove(self) -> None:
        """Deletes the snapshot. Raises `TreeBusy` while any `with` block holds it."""
        remove(self)

    def __enter__(self) -> Snapshot:
        _lock.hold(self.path)
        return self

    def __exit__(self, *_: object) -> None:
        _lock.release(self.path)

    def __fspath__(self) -> str:
        return str(self.path)


def verify(snapshot: PathArg, **options: Unpack[VerifyOptions]) -> Snapshot:
    """Checks a snapshot, given as a path or as an id in the store, and returns it."""
    words = flags(options, VerifyOptions, id=pinned_id(snapshot, options.get("id")))
    return decode(Snapshot, call("verify", snapshot_word(snapshot), *words))


def materialize(
    snapshot: PathArg, dest: PathArg, **options: Unpack[MaterializeOptions]
) -> Materialized:
    """Checks a snapshot while it makes a writable copy at `dest`."""
    words = flags(options, MaterializeOptions, id=pinned_id(snapshot, options.get("id")))
    result = call("materialize", snapshot_word(snapshot), path_word(dest), *words)
    return decode(Materialized, result)


def remove(snapshot: PathArg, **options: Unpack[Common]) -> None:
    """Deletes a snapshot, which `shutil.rmtree` cannot since it is read-only."""
    call("rm", snapshot_word(snapshot), *flags(options))


def pinned_id(snapshot: PathArg | None, asked: str | None) -> str | None:
    return snapshot.id if asked is None and isinstance(snapshot, Snapshot) else asked
