"""A folder of snapshots that share their files."""

from __future__ import annotations

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from stillframe._command import call
from stillframe._options import Duration, PathArg, Size, flags
from stillframe._results import Collected, Stored, decode
from stillframe._snapshot import remove


def list_snapshots(*, tag: str | None = None, store: PathArg | None = None) -> tuple[Stored, ...]:
    """The snapshots in a store, the most recently captured first. `tag` is a glob."""
    result = call("list", *flags({}, tag=tag, store=store))
    return tuple(decode(Stored, snapshot) for snapshot in result["snapshots"])


def gc(
    *,
    keep: int | None = None,
    keep_bytes: Size | None = None,
    older_than: Duration | None = None,
    tag: str | None = None,
    dry_run: bool = False,
    store: PathArg | None = None,
) -> Collected:
    """Removes the snapshots that are past any limit given, unless they are in use or tagged.

    With the glob `tag`, the limits apply to the matching tags alone.
    """
    limits = flags({}, keep=keep, keep_bytes=keep_bytes, older_than=older_than)
    words = limits + flags({}, tag=tag, dry_run=dry_run, store=store)
    return decode(Collected, call("gc", *words))


@contextmanager
def temporary_store(parent: PathArg | None = None) -> Iterator[Path]:
    """A new store to pass as `store=`, removed with its snapshots when the block ends.

    It is made in `parent`, or else in the temporary directory.
    """
    folder = None if parent is None else os.fsdecode(parent)
    store = Path(tempfile.mkdtemp(prefix="stillframe-", dir=folder)).absolute()
    try:
        yield store
    finally:
        gc(tag="*", keep=0, store=store)  # Tags would keep their snapshots.
        for held in gc(keep=0, store=store).in_use:
            remove(held.path)  # Says that it is in use, unless it was let go just now.
        shutil.rmtree(store)
