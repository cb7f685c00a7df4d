"""Sandboxes that stay up, and checkpoints of the attempts in them."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from stillframe._command import ask, call, checked
from stillframe._options import CheckpointOptions, Common, PathArg, StartOptions
from stillframe._results import Json, Unsaved, decode
from stillframe._snapshot import Snapshot, trusting
from stillframe._steps import Steps, blocking
from stillframe._words import flags, path_word, snapshot_word

if TYPE_CHECKING:
    from typing_extensions import Unpack


@dataclass(frozen=True, kw_only=True)
class Started:
    """A sandbox that is up in `dir`."""

    snapshot: Snapshot = field(repr=False)
    hidden_id: str | None = None
    """The id of the tag's twin, if the snapshot was named by a tag that has one."""
    dir: Path
    workdir: Path
    """Where commands see `dir`."""
    restored: bool
    """Whether the workspace was restored first."""
    mount_mode: Literal["read_only", "overlay", "copy"]
    pid: int
    """The process that holds it up."""
    warnings: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class Checkpoint(Snapshot):
    """What an attempt had changed. `base` is the id of its task."""

    absent: int
    """How many of the task's paths were gone."""
    unsaved: tuple[Unsaved, ...]
    """What a rollback cannot bring back."""


@blocking
def start(
    snapshot: PathArg,
    dir: PathArg,
    *,
    while_pid: int | None = None,
    **options: Unpack[StartOptions],
) -> Steps[Started]:
    """Leaves a sandbox running in the workspace `dir`, which each `exec` there then joins.

    It lasts until `stop`, or until the process `while_pid` ends.
    """
    own: dict[str, Any] = {name: it for name, it in options.items() if name not in _NOT_FLAGS}
    more = {"env": options.get("pass_env"), "while": while_pid}
    words = [
        snapshot_word(snapshot),
        path_word(dir),
        *flags(trusting(snapshot, own), StartOptions, **more),
    ]
    return _started(checked((yield from ask(["start", *words], env=options.get("env")))))


_NOT_FLAGS = {"env", "pass_env"}


@blocking
def stop(dir: PathArg, **options: Unpack[Common]) -> Steps[bool]:
    """Ends the sandbox in `dir` with all its processes, and tells whether one was running."""
    return bool((yield from call("stop", path_word(dir), *flags(options)))["was_running"])


@blocking
def list_sandboxes(*, store: PathArg | None = None) -> Steps[tuple[Started, ...]]:
    """This user's running sandboxes."""
    return tuple(map(_started, (yield from call("list", *flags({}, store=store)))["sandboxes"]))


@blocking
def checkpoint(dir: PathArg, **options: Unpack[CheckpointOptions]) -> Steps[Checkpoint]:
    """Saves what the attempt in `dir` has changed. `exec` and `Workspace` take it for a task."""
    result = yield from call("checkpoint", path_word(dir), *flags(options, CheckpointOptions))
    return decode(Checkpoint, result)


def _started(result: Json) -> Started:
    return decode(Started, result, snapshot=decode(Snapshot, result, warnings=()))
