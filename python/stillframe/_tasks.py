"""The jobs that take the tasks of a task file."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, TypeVar

from stillframe._command import ask, call, checked
from stillframe._errors import StillframeError, error_in
from stillframe._options import CaptureOptions, Duration, PathArg, PathArgs, QuiesceOptions
from stillframe._results import Json, Quiescent, decode
from stillframe._snapshot import Snapshot
from stillframe._steps import Steps, blocking
from stillframe._words import flags, optional_path, text_of

if TYPE_CHECKING:
    from typing_extensions import Unpack

_S = TypeVar("_S", bound=Snapshot)


class Tasks(Mapping[str, _S]):
    """The snapshot of each task by its id, in the file's order.

    Looking up a task that failed raises its error, so that it cannot drop out of a score unseen.
    """

    def __init__(
        self, outcomes: dict[str, _S | StillframeError], warnings: tuple[str, ...]
    ) -> None:
        self._outcomes = outcomes
        self.failures = {
            task: error for task, error in outcomes.items() if isinstance(error, StillframeError)
        }
        """The error of each task that failed."""
        self.warnings = warnings
        """The warnings about the file. Each snapshot has its own."""

    def __getitem__(self, task: str) -> _S:
        if isinstance(outcome := self._outcomes[task], StillframeError):
            raise outcome.with_traceback(None)
        return outcome

    def __contains__(self, task: object) -> bool:
        return task in self._outcomes

    def __iter__(self) -> Iterator[str]:
        return iter(self._outcomes)

    def __len__(self) -> int:
        return len(self._outcomes)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._outcomes!r})"


class CapturedTasks(Tasks[Snapshot]):
    """What `capture_tasks` gives: each task's `Snapshot` by its id, or its error."""


@blocking
def capture_task(
    tasks: PathArg,
    task: str | None = None,
    *,
    root: PathArg | None = None,
    out: PathArg | None = None,
    scratch: PathArgs | None = (),
    **options: Unpack[CaptureOptions],
) -> Steps[Snapshot]:
    """Freezes the assets of one task in the task file `tasks`. `root` overrides its `repo`.

    None stands for the task without an id, which a file of one task may have.
    """
    name = "" if task is None else str(task)
    words = flags(
        options, CaptureOptions, tasks=text_of(tasks), task=name, output=out, scratch=scratch
    )
    try:
        return _snapshot_of(Snapshot, (yield from call("capture", *optional_path(root), *words)))
    except StillframeError as error:
        if task is None and error.message.endswith('has no task ""'):
            error.message = error.message.removesuffix('""') + "without an id"
            error.hint = f"name a task, or call capture_tasks; {error.hint}"
        raise


@blocking
def capture_tasks(
    tasks: PathArg,
    *,
    root: PathArg | None = None,
    scratch: PathArgs | None = (),
    **options: Unpack[CaptureOptions],
) -> Steps[CapturedTasks]:
    """Freezes every task in the task file `tasks`. One that fails does not stop the others."""
    words = flags(options, CaptureOptions, tasks=text_of(tasks), scratch=scratch)
    result = yield from ask(["capture", *optional_path(root), *words])
    return CapturedTasks(outcomes_in(result, Snapshot), tuple(result["warnings"]))


@blocking
def quiesce_tasks(
    tasks: PathArg,
    task: str | None = None,
    *,
    root: PathArg | None = None,
    gap: Duration | None = None,
    **options: Unpack[QuiesceOptions],
) -> Steps[dict[str, Quiescent]]:
    """Raises `TreeBusy` unless the roots of every task, or of `task`, stay still for `gap`."""
    words = flags(options, QuiesceOptions, tasks=text_of(tasks), task=task, gap=gap)
    result = yield from call("quiesce", *optional_path(root), *words)
    rows = result["tasks"] if task is None else [{**result, "task": task}]
    return {row["task"]: decode(Quiescent, row) for row in rows}


def outcomes_in(result: Json, kind: type[_S]) -> dict[str, _S | StillframeError]:
    """Raises if the whole command failed, and not only some of its tasks."""
    rows = result["tasks"] if "tasks" in result else checked(result)["tasks"]
    return {row["task"]: _snapshot_of(kind, row) if row["ok"] else error_in(row) for row in rows}


def _snapshot_of(kind: type[_S], result: Json) -> _S:
    hidden = decode(Snapshot, result["hidden"]) if "hidden" in result else None
    return decode(kind, result, hidden=hidden)
