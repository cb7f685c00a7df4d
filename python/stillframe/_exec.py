"""The jobs that run the caller's own command."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from stillframe._command import ask, checked
from stillframe._errors import InvalidInput
from stillframe._options import ExecOptions, Log, PathArg, RunOptions
from stillframe._results import Ran, decode
from stillframe._snapshot import Snapshot, pinned_id, trusting
from stillframe._steps import Steps, blocking
from stillframe._words import each, flags, path_word, snapshot_word, text_of

if TYPE_CHECKING:
    from typing_extensions import Unpack

_MAX_OUTPUT = 1 << 20

# Below `run` are its keeper and then the command. Below `exec` are its keeper, bubblewrap, and
# then the sandbox's first process, with which the kernel kills all the others.
_RUN_DEPTH = 2
_EXEC_DEPTH = 3


@dataclass(frozen=True, kw_only=True)
class Executed:
    """A command that ran in a workspace. Unless it `joined`, none of its processes is left."""

    status: int
    """Its exit code, or 128 plus the signal that killed it. After a timeout, 124."""
    timed_out: bool
    """Whether its time ran out. A command can also exit 124 by itself."""
    output: bytes = field(repr=False)
    """The last `max_output` bytes of its stdout and stderr together."""
    omitted: int
    """How many bytes it wrote before those."""
    stdout: bytes | None = field(default=None, repr=False)
    """With `separate_stderr`, the last `max_output` bytes of its stdout alone."""
    stderr: bytes | None = field(default=None, repr=False)
    """Likewise for its stderr."""
    snapshot: Snapshot = field(repr=False)
    hidden_id: str | None = None
    """The id of the tag's twin, if the snapshot was named by a tag that has one."""
    dir: Path
    workdir: Path
    """Where the command saw `dir`."""
    restored: bool
    """Whether the workspace was restored first."""
    joined: bool = False
    """Whether it joined a running sandbox."""
    mount_mode: Literal["read_only", "overlay", "copy"]
    warnings: tuple[str, ...]

    @property
    def ok(self) -> bool:
        """Whether it exited 0, and in time."""
        return self.status == 0

    def __bool__(self) -> bool:
        raise TypeError("a result is neither true nor false: use its .ok")


@blocking
def exec(
    snapshot: PathArg, dir: PathArg, command: Sequence[PathArg], **options: Unpack[ExecOptions]
) -> Steps[Executed]:
    """Runs `command` in a sandbox, in the workspace `dir` that it makes from `snapshot`.

    It returns only if the command ran, whatever its status. If the sandbox could not be made or
    the command could not be started, it raises. `Workspace` joins several calls into an attempt.

    - After `timeout`, the command and all that it started get SIGTERM, and `kill_after` (5 s)
      later they are killed.
    - The command gets only a few of our variables, such as `PATH`. `pass_env` names more, or
      matches them by globs. `env` replaces those few, but for `HOME` and `PWD` if it lacks them.
    - `input` is its stdin, which is otherwise empty.
    - The result keeps the last `max_output` bytes (1 MiB) that it writes. `log`, a binary file,
      gets them all as they come. With `separate_stderr` the result also has the two streams
      apart, and their order in `output` is only that in which they were read.
    """
    return (yield from execute(snapshot, dir, command, options))


def execute(
    snapshot: PathArg,
    dir: PathArg,
    command: Sequence[PathArg],
    options: Mapping[str, Any],
    **hidden_flags: bool,
) -> Steps[Executed]:
    """As `exec`, with the flags that only this package uses."""
    own = {name: value for name, value in options.items() if name not in _NOT_FLAGS}
    passed = options.get("pass_env")
    words = flags(trusting(snapshot, own), ExecOptions, env=passed, **hidden_flags)
    tail = _Tail(options.get("max_output"), options.get("log"))
    names = ("stdout", "stderr") if options.get("separate_stderr") else ()
    apart = {name: _Tail(options.get("max_output"), tail) for name in names}
    given = options.get("input")
    result = yield from ask(
        ["exec", snapshot_word(snapshot), path_word(dir), *words, *_program(command)],
        guest_depth=_EXEC_DEPTH,
        env=options.get("env"),
        stdin=given.encode() if isinstance(given, str) else given,
        on_stderr=apart.get("stderr", tail).write,
        on_stdout=apart["stdout"].write if apart else None,
    )
    return decode(
        Executed,
        checked(result),
        output=bytes(tail.kept),
        omitted=tail.omitted,
        **{name: bytes(stream.kept) for name, stream in apart.items()},
        snapshot=decode(Snapshot, result, warnings=()),
    )


_NOT_FLAGS = {"env", "pass_env", "input", "log", "max_output", "separate_stderr"}


@blocking
def run(
    sandbox: PathArg,
    command: Sequence[PathArg],
    *,
    contract: PathArg,
    from_snapshot: PathArg | None = None,
    env: Mapping[str, str] | None = None,
    **options: Unpack[RunOptions],
) -> Steps[Ran]:
    """Runs `command` in `sandbox`, and raises `VerificationFailed` if it breaks `contract`.

    The command shares Python's stdin, and both its outputs go to stderr. `env` is its whole
    environment, and has no say in which store or keys are used.
    """
    origin = {"from": None if from_snapshot is None else snapshot_word(from_snapshot)}
    pin = pinned_id(from_snapshot, options.get("id"))
    words = flags(options, RunOptions, contract=contract, id=pin, **origin)
    result = yield from ask(
        ["run", path_word(sandbox), *words, *_program(command)],
        guest_depth=_RUN_DEPTH,
        env=env,
        shares_terminal=True,
    )
    return decode(Ran, checked(result))


def _program(command: Sequence[PathArg]) -> list[str]:
    if not (words := each(command)):
        raise InvalidInput("usage", "the command is empty")
    return ["--", *map(text_of, words)]


class _Tail:
    """Keeps the end of a stream, so that a command which prints for ever costs no more memory."""

    def __init__(self, limit: int | None, log: Log | None) -> None:
        if limit is not None and not (isinstance(limit, int) and limit >= 0):
            raise InvalidInput("usage", f"max_output is {limit!r}, and must be a count of bytes")
        self._limit = _MAX_OUTPUT if limit is None else limit
        self._log = log
        self.kept = bytearray()
        self.omitted = 0

    def write(self, chunk: bytes) -> None:
        if self._log is not None:
            self._log.write(chunk)
        self.kept += chunk
        excess = max(len(self.kept) - self._limit, 0)
        del self.kept[:excess]
        self.omitted += excess
