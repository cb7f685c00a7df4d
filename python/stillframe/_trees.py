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
    PathArg,
    PathArgs,
    QuiesceOptions,
    ScanOptions,
)
from stillframe._results import Difference, Patch, Quiescent, Scanned, decode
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
def scan(
    root: PathArg,
    paths: PathArgs | None = (),
    *,
    out: PathArg | None = None,
    **options: Unpack[ScanOptions],
) -> Steps[Scanned]:
    """Digests a tree without copying it, and writes its manifest to `out` if that is given."""
    words = flags(options, ScanOptions, output=os.devnull if out is None else out)
    return decode(Scanned, (yield from call("scan", *source_words(root, paths), *words)))


@blocking
def diff(a: PathArg, b: PathArg, **options: Unpack[DiffOptions]) -> Steps[tuple[Difference, ...]]:
    """How `b` differs from `a`. Each is a directory, a snapshot or a manifest."""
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
