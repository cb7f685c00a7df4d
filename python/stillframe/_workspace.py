"""A whole attempt: reset, run, patch, deliver the hidden files, grade.

Each step is one command, and the workspace's record keeps the attempt's state between them.
This adds the locks that last for a whole block: on the snapshots, and on the directory's name.
"""

from __future__ import annotations

import errno
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from stillframe import _apply, _files, _lock
from stillframe._command import call
from stillframe._errors import InvalidInput, Refused, SystemFailure, TreeBusy
from stillframe._exec import Executed, execute
from stillframe._options import (
    Common,
    DiffOptions,
    Duration,
    PathArg,
    Placing,
    StepOptions,
    Trust,
    WorkspaceOptions,
)
from stillframe._results import Patch
from stillframe._sandboxes import Checkpoint, Started, checkpoint, start, stop
from stillframe._snapshot import Snapshot, hidden_of, verify
from stillframe._steps import Steps, blocking, finish, steps_of
from stillframe._trees import patch
from stillframe._words import each, flags, refuse_unknown, text_of

if TYPE_CHECKING:
    from typing_extensions import Unpack

_DO_NOTHING = ("/bin/sh", "-c", ":")


class WorkspaceBase:
    """The state of a workspace, which its blocking and its awaitable form share."""

    def __init__(
        self,
        snapshot: PathArg,
        path: PathArg,
        *,
        hidden: PathArg | None = None,
        persistent: bool = False,
        **options: Unpack[WorkspaceOptions],
    ) -> None:
        refuse_unknown(options, WorkspaceOptions)
        if not text_of(path) or "\0" in text_of(path):
            raise InvalidInput("usage", f"{path!r} is not a path")
        self.path = Path(os.path.realpath(text_of(path)))
        """The directory, which stays when the block ends."""
        self._asked = (snapshot, hidden)
        # Every step needs the options, and an iterator would serve only the first.
        self._options: dict[str, Any] = {
            name: each(value) if isinstance(value, Iterator) else value
            for name, value in options.items()
        }
        self._options.setdefault("separate_stderr", persistent)
        self._is_persistent = persistent
        self._has_sandbox = False
        self._is_open = False
        self._is_unfinished = False
        # For each step that is under way, whether others may run beside it.
        self._steps: list[bool] = []
        self._held = ExitStack()

    snapshot: Snapshot
    """What the attempts start from. It is set as the block begins, and stays if a tag moves."""
    hidden: Snapshot | None
    """The hidden files that belong to it."""

    def _open(self) -> Steps[None]:
        if self._is_open:
            raise InvalidInput("usage", "the workspace is open already")
        asked, hidden = self._asked
        with ExitStack() as held:
            held.enter_context(_lock.claim(self.path))
            try:
                filled = yield from self._reset(asked, self._options)
                self.snapshot = held.enter_context(filled.snapshot)
                # Checked now, so that no attempt is paid for that could not be graded.
                hidden = (filled.hidden_id or hidden_of(asked)) if hidden is None else hidden
                self.hidden = None
                if hidden is not None:
                    trust: dict[str, Any] = {**self._given(Trust), "id": None}
                    twin = yield from steps_of(verify)(hidden, **trust)
                    self.hidden = held.enter_context(twin)
            except BaseException:
                yield from self._stop()
                raise
            self._held = held.pop_all()
            self._is_open = True
            self._is_unfinished = False

    def _close(self) -> Steps[None]:
        self._is_open = False
        with self._held:
            yield from self._stop()

    def _stop(self) -> Steps[None]:
        if self._has_sandbox:
            try:
                yield from steps_of(stop)(self.path, **self._given(Common))
            except BaseException as error:
                # After an interrupt or a cancellation, no process may be left either.
                if not isinstance(error, Exception):
                    yield from steps_of(stop)(self.path, **self._given(Common))
                raise
            self._has_sandbox = False

    @contextmanager
    def _step(self, name: str, is_reset: bool = False, is_shared: bool = False) -> Iterator[None]:
        """In a running sandbox, the steps that are shared can be under way together."""

        def refusal(reason: str) -> InvalidInput:
            return InvalidInput("usage", f"cannot {name}: {reason}", (self.path,))

        is_shared = is_shared and self._has_sandbox
        if self._steps and not (is_shared and all(self._steps)):
            message = f"cannot {name}: another step is running in {str(self.path)!r}"
            raise TreeBusy("in_use", message, (self.path,), "await one step at a time")
        if not self._is_open:
            raise refusal("the workspace is not open; use it in a with block")
        if self._is_unfinished and not is_reset:
            raise refusal("the last reset or patch was not finished; call reset() first")
        self._steps.append(is_shared)
        # If `reset_to` fails, the directory holds the snapshot, which must not be graded.
        self._is_unfinished = is_reset
        try:
            yield
        except Refused as error:
            if error.code != "hidden_content":
                raise
            raise refusal("the hidden files have been delivered; call reset() first") from None
        finally:
            self._steps.pop()
        self._is_unfinished = False

    def _given(self, group: type) -> dict[str, Any]:
        return {name: self._options[name] for name in self._options.keys() & group.__annotations__}

    def _pinned(self) -> dict[str, Any]:
        """The signature was judged as the block began. From then on, the id is enough."""
        trust = Trust.__annotations__.keys() - Common.__annotations__.keys()
        return {name: value for name, value in self._options.items() if name not in trust}

    def _reset(self, snapshot: PathArg, options: Mapping[str, Any]) -> Steps[Executed | Started]:
        own = {name: it for name, it in options.items() if name not in Placing.__annotations__}
        own["reset"] = True
        if self._is_persistent:
            self._has_sandbox = True
            return (yield from steps_of(start)(snapshot, self.path, while_pid=os.getpid(), **own))
        done = yield from execute(snapshot, self.path, _DO_NOTHING, own)
        if not done.ok:
            raise SystemFailure("io", f"a shell fails in the sandbox: {done.output!r}")
        return done

    def _exec(
        self, command: Sequence[PathArg], options: Mapping[str, Any], before_grading: bool = True
    ) -> Steps[Executed]:
        refuse_unknown(options, StepOptions)
        given = {name: value for name, value in options.items() if value is not None}
        merged = self._pinned() | given
        if self._has_sandbox:
            # The sandbox has the workspace's variables already, as they were at its start.
            merged = merged | {"env": given.get("env"), "pass_env": given.get("pass_env")}
        hidden_flags = {"before_grading": before_grading, "must_join": self._has_sandbox}
        done = yield from execute(self.snapshot, self.path, command, merged, **hidden_flags)
        # `exec` fills a missing directory afresh, and this would grade the original.
        if done.restored:
            self._is_unfinished = True
            message = f"{str(self.path)!r} had been removed, so the command ran on a fresh copy"
            raise InvalidInput("not_found", message, (self.path,), "call reset()")
        return done

    def _deliver(self) -> Steps[None]:
        if self.hidden is None:
            hint = "pass hidden= or the task's tag; for tests that are not hidden, call run()"
            raise InvalidInput("usage", "the workspace has no hidden files to grade by", hint=hint)
        # No process of the attempt may see the hidden files.
        yield from self._stop()
        words = flags(self._given(Common), id=self.hidden.id, touch=True, for_grading=True)
        yield from call("materialize", os.fspath(self.hidden), os.fspath(self.path), *words)


class Workspace(WorkspaceBase):
    """A directory in which attempts on one snapshot run, each command in a sandbox.

    Entering its `with` block resets `path`, which must be missing, empty or an earlier workspace.
    Until the block ends, no `gc` removes the snapshot or its hidden files, a tag that moves
    changes nothing, and no other `Workspace` can have `path`.

    The hidden files are `hidden`, or else the twin of the tag that `snapshot` is, or else
    `snapshot.hidden`. The other options are those of `exec`, and hold for every step.

    With `persistent`, all of an attempt's commands share one sandbox, so `/tmp`, the home and
    background processes last between them, and several may run at once. That sandbox ends with
    the block, with this process, at a reset or a rollback, and when the hidden files arrive.
    """

    def __enter__(self) -> Workspace:
        finish(self._open())
        return self

    def __exit__(self, *_: object) -> None:
        finish(self._close())

    # `self` is the base, since `stillframe.aio.Workspace` has these same methods.

    @blocking
    def reset(self: WorkspaceBase) -> Steps[None]:
        """Starts a new attempt. All that the last one left is lost."""
        with self._step("reset", is_reset=True):
            yield from self._reset(self.snapshot, self._pinned())

    @blocking
    def reset_to(self: WorkspaceBase, patch: Patch | PathArg) -> Steps[None]:
        """Starts a new attempt that holds `patch` and nothing else, to grade the patch alone.

        `patch` is a `Patch`, its bytes or text, or the `Path` of its file. It needs git in the
        sandbox. If it does not apply, this raises `InvalidInput` with the code `invalid_patch`.
        """
        with self._step("reset", is_reset=True):
            data = _apply.bytes_of(patch)
            yield from self._reset(self.snapshot, self._pinned())
            if data:
                options = {"input": data, "cwd": ".", "env": _apply.environment(self.snapshot)}
                applied = yield from self._exec(_apply.COMMAND, options)
                if not applied.ok:
                    raise _apply.failure_of(applied)

    @blocking
    def run(
        self: WorkspaceBase, command: Sequence[PathArg], **options: Unpack[StepOptions]
    ) -> Steps[Executed]:
        """Runs a command of the attempt, as `exec` does. An option replaces the workspace's own.

        It is refused once the hidden files have been delivered, since the command could read them.
        """
        with self._step("run", is_shared=True):
            return (yield from self._exec(command, options))

    @blocking
    def read_file(
        self: WorkspaceBase,
        path: PathArg,
        *,
        max_bytes: int = 100 << 20,
        timeout: Duration | None = "10m",
    ) -> Steps[bytes]:
        """Reads a file as a command would find it, and raises `OSError` as `open` does.

        For a file of over `max_bytes`, the error number is `EFBIG`.
        """
        with self._step("read a file", is_shared=True):
            options = {"separate_stderr": True, "max_output": max_bytes + 1, "timeout": timeout}
            done = yield from self._exec(_files.reading(path, max_bytes), options)
        _files.check(done, path)
        if len(done.stdout or b"") > max_bytes:
            raise OSError(errno.EFBIG, f"It has over {max_bytes} bytes", text_of(path))
        return done.stdout or b""

    @blocking
    def write_file(
        self: WorkspaceBase, path: PathArg, data: bytes | str, *, timeout: Duration | None = "10m"
    ) -> Steps[None]:
        """Writes a file and makes its parents, as a command would. It raises as `open` does."""
        with self._step("write a file", is_shared=True):
            options = {"separate_stderr": True, "input": data, "timeout": timeout}
            done = yield from self._exec(_files.writing(path), options)
        _files.check(done, path)

    @blocking
    def checkpoint(
        self: WorkspaceBase, tag: str | Iterable[str] | None = None
    ) -> Steps[Checkpoint]:
        """Saves the attempt, for `rollback` here or for another `Workspace` to start from.

        Give it a `tag`, or hold it in a `with` block, to keep it from `gc`.
        """
        with self._step("save a checkpoint", is_shared=True):
            return (yield from steps_of(checkpoint)(self.path, tag=tag, **self._given(Common)))

    @blocking
    def rollback(self: WorkspaceBase, checkpoint: PathArg) -> Steps[None]:
        """Brings the files back to a checkpoint of this task. Processes and `/tmp` are lost."""
        with self._step("roll back", is_reset=True):
            filled = yield from self._reset(checkpoint, self._pinned())
            if filled.snapshot.id != self.snapshot.id:
                message = f"that is a checkpoint of another task, {filled.snapshot.id}"
                raise Refused("wrong_snapshot", message, (self.path,), "call reset()")

    @blocking
    def patch(
        self: WorkspaceBase, *, out: PathArg | None = None, **options: Unpack[DiffOptions]
    ) -> Steps[Patch]:
        """What the attempt has changed. Unless `gitignore=False`, ignored additions are left out.

        It is refused once the hidden files have been delivered, since it would hold them.
        """
        with self._step("take the patch", is_shared=True):
            given = {name: value for name, value in options.items() if value is not None}
            merged: dict[str, Any] = {"gitignore": True, **self._given(Common), **given}
            return (yield from steps_of(patch)(self.snapshot, self.path, out=out, **merged))

    @blocking
    def deliver_hidden(self: WorkspaceBase) -> Steps[None]:
        """Ends the attempt, and lays the hidden files over it. `grade` does this if need be."""
        with self._step("deliver the hidden files"):
            yield from self._deliver()

    @blocking
    def grade(
        self: WorkspaceBase, command: Sequence[PathArg], **options: Unpack[StepOptions]
    ) -> Steps[Executed]:
        """Runs a command as `run` does, but with the hidden files in place."""
        with self._step("grade"):
            yield from self._deliver()
            return (yield from self._exec(command, options, before_grading=False))
