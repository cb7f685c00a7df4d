"""The jobs that read a live tree."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from stillframe._command import call
from stillframe._errors import Refused, VerificationFailed
from stillframe._options import (
    CaptureOptions,
    DiffOptions,
    Duration,
    ListOptions,
    PathArg,
    PathArgs,
    QuiesceOptions,
    ScanOptions,
)
from stillframe._results import Difference, Listing, Patch, Quiescent, Scanned, decode
from stillframe._snapshot import Snapshot
from stillframe._steps import Steps, blocking
from stillframe._words import flags, snapshot_word, source_words, text_of

if TYPE_CHECKING:
    from typing_extensions import Unpack

_MAX_PATCH_IN_MEMORY = 256 << 20


@blocking
def capture(
    root: PathArg,
    paths: PathArgs | None = (),
    *,
    out: PathArg | None = None,
    mounts: PathArgs | Mapping[Any, PathArg] | None = (),
    scratch: PathArgs | None = (),
    **options: Unpack[CaptureOptions],
) -> Steps[Snapshot]:
    """Freezes `paths` in `root`, or all of it, into `out` or else the store.

    An `out` that ends in `.tar`, `.tar.gz` or `.tar.zst` is an archive.

    `mounts` are to be bound read-only in each run; a mapping gives each its target. A source
    with a colon in its name needs a task file.
    """
    words = flags(options, CaptureOptions, output=out, scratch=scratch)
    result = yield from call("capture", *source_words(root, paths, mounts), *words)
    return decode(Snapshot, result)


@blocking
def quiesce(
    root: PathArg,
    paths: PathArgs | None = (),
    *,
    gap: Duration | None = None,
    **options: Unpack[QuiesceOptions],
) -> Steps[Quiescent]:
    """Raises `TreeBusy` unless the tree stays as it is for `gap`."""
    words = flags(options, QuiesceOptions, gap=gap)
    return decode(Quiescent, (yield from call("quiesce", *source_words(root, paths), *words)))


@blocking
def ls(
    root: PathArg | None = None,
    paths: PathArgs | None = (),
    *,
    tasks: PathArg | None = None,
    task: str | None = None,
    **options: Unpack[ListOptions],
) -> Steps[Listing]:
    """Lists a snapshot, an archive, or what a capture of a tree or a task would take."""
    words = flags(options, ListOptions, tasks=tasks, task=task)
    named = _tree_words(root if root is None else snapshot_word(root), paths)
    return decode(Listing, (yield from call("ls", *named, *words)))


@blocking
def scan(
    root: PathArg | None = None,
    paths: PathArgs | None = (),
    *,
    tasks: PathArg | None = None,
    task: str | None = None,
    out: PathArg | None = None,
    **options: Unpack[ScanOptions],
) -> Steps[Scanned]:
    """Digests a tree or a task without copying it, and writes its manifest to `out` if given."""
    output = os.devnull if out is None else out
    words = flags(options, ScanOptions, output=output, tasks=tasks, task=task)
    return decode(Scanned, (yield from call("scan", *_tree_words(root, paths), *words)))


def _tree_words(root: PathArg | None, paths: PathArgs | None) -> list[str]:
    """With no root, the command reads a task's `repo`, or the current directory."""
    if root is None and paths in (None, ()):
        return []
    return source_words("." if root is None else root, paths)


@blocking
def diff(a: PathArg, b: PathArg, **options: Unpack[DiffOptions]) -> Steps[tuple[Difference, ...]]:
    """How `b` differs from `a`. Each is a directory, a snapshot, an archive or a manifest."""
    try:
        yield from call("diff", snapshot_word(a), snapshot_word(b), *flags(options, DiffOptions))
    except VerificationFailed as failure:
        if failure.code != "differs":
            raise
        return failure.differences
    return ()


@blocking
def patch(
    a: PathArg, b: PathArg, *, out: PathArg | None = None, **options: Unpack[DiffOptions]
) -> Steps[Patch]:
    """The patch with which `git apply` turns `a` into `b`, each a directory or a snapshot.

    It is written to `out` if that is given. Otherwise one of over 256 MiB is refused.
    """
    data = bytearray()

    def keep(chunk: bytes) -> None:
        data.extend(chunk)
        if len(data) > _MAX_PATCH_IN_MEMORY:
            message = f"the patch is over {_MAX_PATCH_IN_MEMORY} bytes"
            raise Refused("byte_limit", message, hint="pass out= to write it to a file")

    # With --json and --quiet nothing else goes to stderr. Inside the JSON, a patch would be
    # held whole by both processes before its size was known.
    output = "/proc/self/fd/2" if out is None else out
    words = flags(options, DiffOptions, patch=True, output=output)
    result = yield from call("diff", snapshot_word(a), snapshot_word(b), *words, on_stderr=keep)
    if out is None:
        return decode(Patch, result, data=bytes(data), path=None)
    return decode(Patch, result, data=None, path=Path(text_of(out)).absolute())
