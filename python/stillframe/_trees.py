"""The jobs that read a live tree."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from stillframe._command import call
from stillframe._errors import VerificationFailed
from stillframe._options import (
    CaptureOptions,
    DiffOptions,
    Duration,
    PathArg,
    PathArgs,
    QuiesceOptions,
    RunOptions,
    ScanOptions,
    each,
    flags,
    mount_words,
    path_word,
    snapshot_word,
)
from stillframe._results import Difference, Quiescent, Ran, Scanned, decode
from stillframe._snapshot import Snapshot, pinned_id

if TYPE_CHECKING:
    from typing_extensions import Unpack


def capture(
    root: PathArg,
    paths: PathArgs = (),
    *,
    out: PathArg | None = None,
    mounts: PathArgs | Mapping[Any, PathArg] = (),
    scratch: PathArgs = (),
    **options: Unpack[CaptureOptions],
) -> Snapshot:
    """Freezes `paths` in `root`, or all of it, into `out` or else the store.

    `mounts` are to be bound read-only in each run; a mapping gives each its target.
    """
    words = flags(options, CaptureOptions, output=out, mount=mount_words(mounts), scratch=scratch)
    return decode(Snapshot, call("capture", *_source(root, paths), *words))


def capture_task(
    tasks: PathArg,
    task: str,
    *,
    root: PathArg | None = None,
    out: PathArg | None = None,
    **options: Unpack[CaptureOptions],
) -> Snapshot:
    """Freezes the assets of one task in the task file `tasks`. `root` overrides its `repo`."""
    words = flags(options, CaptureOptions, tasks=tasks, task=task, output=out)
    return decode(Snapshot, call("capture", *([] if root is None else [path_word(root)]), *words))


def quiesce(
    root: PathArg,
    paths: PathArgs = (),
    *,
    gap: Duration | None = None,
    **options: Unpack[QuiesceOptions],
) -> Quiescent:
    """Raises `TreeBusy` unless the tree stays as it is for `gap`."""
    words = flags(options, QuiesceOptions, gap=gap)
    return decode(Quiescent, call("quiesce", *_source(root, paths), *words))


def scan(
    root: PathArg,
    paths: PathArgs = (),
    *,
    out: PathArg | None = None,
    **options: Unpack[ScanOptions],
) -> Scanned:
    """Digests a tree without copying it, and writes its manifest to `out` if that is given."""
    words = flags(options, ScanOptions, output=os.devnull if out is None else out)
    return decode(Scanned, call("scan", *_source(root, paths), *words))


def diff(a: PathArg, b: PathArg, **options: Unpack[DiffOptions]) -> tuple[Difference, ...]:
    """How `b` differs from `a`. Each is a directory, a snapshot or a manifest."""
    try:
        call("diff", snapshot_word(a), snapshot_word(b), *flags(options, DiffOptions))
    except VerificationFailed as failure:
        if failure.code != "differs":
            raise
        return failure.differences
    return ()


def run(
    sandbox: PathArg,
    command: Sequence[PathArg],
    *,
    contract: PathArg,
    from_snapshot: PathArg | None = None,
    env: Mapping[str, str] | None = None,
    **options: Unpack[RunOptions],
) -> Ran:
    """Runs `command` in `sandbox`, and raises `VerificationFailed` if it breaks `contract`."""
    origin = {"from": None if from_snapshot is None else snapshot_word(from_snapshot)}
    pin = pinned_id(from_snapshot, options.get("id"))
    words = flags(options, RunOptions, contract=contract, id=pin, **origin)
    program = map(os.fsdecode, each(command))
    result = call("run", path_word(sandbox), *words, "--", *program, shares_terminal=True, env=env)
    return decode(Ran, result)


def _source(root: PathArg, paths: PathArgs) -> list[str]:
    return [path_word(path) for path in (root, *each(paths))]
