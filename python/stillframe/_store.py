"""A folder of snapshots that share their files, and the tags that name them."""

from __future__ import annotations

import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from stillframe._command import call
from stillframe._options import Duration, PathArg, Size
from stillframe._results import Collected, Stored, Tagged, decode
from stillframe._snapshot import remove
from stillframe._steps import Steps, blocking, finish, steps_of
from stillframe._words import each, flags, snapshot_word, text_of


@blocking
def list_snapshots(
    *, tag: str | None = None, store: PathArg | None = None
) -> Steps[tuple[Stored, ...]]:
    """The snapshots in a store, the most recently captured first. `tag` is a glob."""
    result = yield from call("list", *flags({}, tag=_one_glob(tag), store=store))
    return tuple(decode(Stored, snapshot) for snapshot in result["snapshots"])


@blocking
def tag(
    snapshot: PathArg, name: str, *, store: PathArg | None = None, no_sync: bool = False
) -> Steps[Tagged]:
    """Makes `name` stand for a snapshot in the store. Given a tag, it copies the twin too.

    Given a `Snapshot`, it does not tag its `hidden`: tag that as `NAME.hidden` afterwards.
    """
    words = [*flags({}, store=store, no_sync=no_sync), "--", snapshot_word(snapshot), text_of(name)]
    return decode(Tagged, (yield from call("tag", *words)))


@blocking
def delete_tags(
    names: str | Iterable[str], *, store: PathArg | None = None, no_sync: bool = False
) -> Steps[tuple[str, ...]]:
    """Deletes tags and their twins, and returns all that it deleted. The snapshots stay."""
    if not (words := [text_of(name) for name in each(names)]):
        return ()
    options = flags({}, delete=True, store=store, no_sync=no_sync)
    result = yield from call("tag", *options, "--", *words)
    return tuple(result["deleted"])


@blocking
def gc(
    *,
    keep: int | None = None,
    keep_bytes: Size | None = None,
    older_than: Duration | None = None,
    tag: str | None = None,
    dry_run: bool = False,
    store: PathArg | None = None,
    no_sync: bool = False,
) -> Steps[Collected]:
    """Removes the snapshots that are past any limit given, unless they are in use or tagged.

    With the glob `tag`, the limits apply to the matching tags alone.
    """
    limits = flags({}, keep=keep, keep_bytes=keep_bytes, older_than=older_than)
    words = limits + flags({}, tag=_one_glob(tag), dry_run=dry_run, store=store, no_sync=no_sync)
    return decode(Collected, (yield from call("gc", *words)))


def _one_glob(tag: str | None) -> str | None:
    """An empty list would stand for the whole store, and a longer one for its last glob."""
    return None if tag is None else text_of(tag)


@contextmanager
def temporary_store(parent: PathArg | None = None) -> Iterator[Path]:
    """A new store to pass as `store=`, removed with its snapshots when the block ends.

    It is made in `parent`, or else in the temporary directory. Put it on the file system of
    your workspaces to get reflinks.
    """
    store = create_store(parent)
    try:
        yield store
    finally:
        finish(remove_store(store))


def create_store(parent: PathArg | None) -> Path:
    folder = None if parent is None else os.fsdecode(parent)
    return Path(tempfile.mkdtemp(prefix="stillframe-", dir=folder)).absolute()


def remove_store(store: Path) -> Steps[None]:
    yield from steps_of(gc)(tag="*", keep=0, store=store)  # Tags would keep their snapshots.
    for held in (yield from steps_of(gc)(keep=0, store=store)).in_use:
        # This says that it is in use, unless it was let go just now.
        yield from steps_of(remove)(held.path)
    shutil.rmtree(store)
