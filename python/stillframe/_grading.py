"""Builds tasks that prove themselves, and grades attempts at them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from stillframe._apply import graded_bytes_of
from stillframe._command import ask, checked
from stillframe._errors import InvalidInput
from stillframe._options import BuildOptions, GradeOptions, PathArg
from stillframe._results import Graded, Patch, decode
from stillframe._snapshot import Snapshot, hidden_of, trusting
from stillframe._steps import Steps, blocking
from stillframe._tasks import Tasks, outcomes_in
from stillframe._words import each, flags, optional_path, path_word, snapshot_word, text_of

if TYPE_CHECKING:
    from typing_extensions import Unpack


@dataclass(frozen=True, kw_only=True)
class BuiltTask(Snapshot):
    """A task that `build` has published. `hidden` is its twin."""

    proven: bool
    """Whether a solution has passed its test."""
    required: tuple[str, ...] = field(repr=False)
    """The ids of the tests that a fix must pass."""
    flaky: tuple[str, ...]
    """The ids of those whose two runs disagreed, and which therefore do not count."""
    commands_run: int
    """How many setup steps and tests ran for it in this build."""


class BuiltTasks(Tasks[BuiltTask]):
    """What `build` gives: each `BuiltTask` by its id, or its error."""


@blocking
def build(
    tasks: PathArg,
    task: str | Iterable[str] | None = None,
    *,
    env: Mapping[str, str] | None = None,
    pass_env: str | Iterable[str] | None = None,
    **options: Unpack[BuildOptions],
) -> Steps[BuiltTasks]:
    """Sets up, proves and freezes the tasks of a file, or those that `task` names.

    One that fails does not stop the others. `env` sets variables for the setup steps, and
    `pass_env` and `secret` name some of ours.
    """
    chosen = [f"--task={text_of(name)}" for name in each(task)]
    if task is not None and not chosen:
        raise InvalidInput("usage", "task is empty", hint="pass None to build every task")
    variables = [*each(pass_env), *(f"{name}={value}" for name, value in (env or {}).items())]
    words = flags(options, BuildOptions, env=variables)
    result = yield from ask(["build", path_word(tasks), *chosen, *words])
    return BuiltTasks(outcomes_in(result, BuiltTask), tuple(result["warnings"]))


@blocking
def grade(
    snapshot: PathArg,
    dir: PathArg | None = None,
    *,
    patch: Patch | PathArg | None = None,
    hidden: PathArg | None = None,
    **options: Unpack[GradeOptions],
) -> Steps[Graded]:
    """Tells whether the workspace or checkpoint `dir`, or else `patch`, resolves a built task.

    `patch` is a `Patch`, its bytes or text, or the `Path` of its file. The twin is `hidden`, or
    else `snapshot.hidden`, or else that of the tag. This raises only if nothing was graded.
    """
    twin = hidden_of(snapshot) if hidden is None else hidden
    # A twin names its task by id, so pinning it pins both.
    pinned: dict[str, Any] = trusting(twin if isinstance(twin, Snapshot) else snapshot, options)
    words = flags(pinned, GradeOptions, hidden=None if twin is None else snapshot_word(twin))
    given, data = _patch_words(patch)
    arguments = ["grade", snapshot_word(snapshot), *optional_path(dir), *given, *words]
    return decode(Graded, checked((yield from ask(arguments, stdin=data))))


def _patch_words(patch: Patch | PathArg | None) -> tuple[list[str], bytes | None]:
    """The flag for a patch, and the command's stdin."""
    source = (patch.path or patch.data) if isinstance(patch, Patch) else patch
    if source is None:
        return [], None
    if not isinstance(source, str | bytes):
        return [f"--patch={path_word(source)}"], None
    return ["--patch=-"], graded_bytes_of(source)
