"""A snapshot, and what can be done with one."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from stillframe import _lock
from stillframe._command import call
from stillframe._errors import InvalidInput
from stillframe._options import (
    Common,
    MaterializeOptions,
    PathArg,
    RestoreOptions,
    VerifyOptions,
)
from stillframe._results import Evidence, Materialized, Restored, Root, Totals, decode
from stillframe._steps import Steps, blocking
from stillframe._words import flags, optional_path, path_word, snapshot_word

if TYPE_CHECKING:
    from typing_extensions import Unpack


@dataclass(frozen=True, kw_only=True)
class Snapshot(Totals):
    """A frozen tree, such as `capture` gives. A `with` block keeps it from `gc` and `rm`.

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
    hidden: Snapshot | None = None
    """The hidden files of the task that it was captured for, if it has any or a tag."""
    base: str | None = None
    """The id of the snapshot that completed it, if it was unpacked from a delta."""
    needs: tuple[str, ...] = ()
    """The ids of a built task's system and home, if it was just built or unpacked."""

    @property
    def tree(self) -> Path:
        """The read-only files."""
        return self._folder() / "tree"

    @cached_property
    def roots(self) -> tuple[Root, ...]:
        """The subtrees that a workspace gets, as the manifest lists them."""
        file, manifest = self._folder() / "manifest.json", b""
        with suppress(OSError):
            manifest = file.read_bytes()
        # The id is the hash of the canonical bytes. The command judges any others.
        if f"sha256:{hashlib.sha256(manifest).hexdigest()}" != self.id:
            self.verify()
            manifest = file.read_bytes()
        return tuple(decode(Root, root) for root in json.loads(manifest)["roots"])

    def verify(self, **options: Unpack[VerifyOptions]) -> Snapshot:
        """Raises `VerificationFailed` unless the snapshot is intact."""
        return verify(self, **options)

    def materialize(self, dest: PathArg, **options: Unpack[MaterializeOptions]) -> Materialized:
        """Gives one run its own writable copy at `dest`."""
        return materialize(self, dest, **options)

    def restore(self, dir: PathArg, **options: Unpack[RestoreOptions]) -> Restored:
        """Makes `dir` equal the snapshot, in place."""
        return restore(self, dir, **options)

    def remove(self) -> None:
        """Deletes the snapshot. Raises `TreeBusy` while any `with` block holds it."""
        remove(self)

    def _folder(self) -> Path:
        if self.path.is_file():
            message = f"{str(self.path)!r} is an archive"
            raise InvalidInput("not_a_directory", message, (self.path,), "unpack it first")
        return self.path

    def __enter__(self) -> Snapshot:
        _lock.hold(self.path)
        return self

    def __exit__(self, *_: object) -> None:
        _lock.release(self.path)

    def __fspath__(self) -> str:
        return str(self.path)


@blocking
def verify(snapshot: PathArg, **options: Unpack[VerifyOptions]) -> Steps[Snapshot]:
    """Checks a snapshot, given as a path or as an id or a tag in the store, and returns it."""
    words = flags(trusting(snapshot, options), VerifyOptions)
    result = yield from call("verify", snapshot_word(snapshot), *words)
    return decode(Snapshot, result, hidden=hidden_of(snapshot))


@blocking
def materialize(
    snapshot: PathArg,
    dest: PathArg | None = None,
    *,
    tar: PathArg | None = None,
    **options: Unpack[MaterializeOptions],
) -> Steps[Materialized]:
    """Checks a snapshot while it makes a writable copy at `dest`, or as the archive `tar`."""
    words = flags(trusting(snapshot, options), MaterializeOptions, tar=tar)
    result = yield from call("materialize", snapshot_word(snapshot), *optional_path(dest), *words)
    return decode(Materialized, result)


@blocking
def restore(snapshot: PathArg, dir: PathArg, **options: Unpack[RestoreOptions]) -> Steps[Restored]:
    """Makes `dir` equal a snapshot, in place. `restore(result.undo, dir)` takes that back."""
    words = flags(trusting(snapshot, options), RestoreOptions)
    result = yield from call("restore", snapshot_word(snapshot), path_word(dir), *words)
    return decode(Restored, result)


@blocking
def remove(snapshot: PathArg, **options: Unpack[Common]) -> Steps[None]:
    """Deletes a snapshot, which `shutil.rmtree` cannot since it is read-only."""
    yield from call("rm", snapshot_word(snapshot), *flags(options))


def hidden_of(snapshot: PathArg) -> Snapshot | None:
    return snapshot.hidden if isinstance(snapshot, Snapshot) else None


def pinned_id(snapshot: PathArg | None, asked: str | None) -> str | None:
    return snapshot.id if asked is None and isinstance(snapshot, Snapshot) else asked


def trusting(snapshot: PathArg, options: Mapping[str, Any]) -> dict[str, Any]:
    """`options`, which for a `Snapshot` also accept no other at its path."""
    return {**options, "id": pinned_id(snapshot, options.get("id"))}
