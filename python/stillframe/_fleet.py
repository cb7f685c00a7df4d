"""Grades many patches on an executor, whose workers may be on other machines.

The caller judges each task's signature, once. A worker gets only ids, so it needs no key, and
neither a layout nor a tag that changes meanwhile can give it another task.
"""

from __future__ import annotations

import json
import os
import socket
import time
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import CancelledError, Executor, Future
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from stillframe._apply import graded_bytes_of
from stillframe._errors import InvalidInput, StillframeError, SystemFailure
from stillframe._grading import grade
from stillframe._options import PathArg, Trust
from stillframe._results import Graded, Patch
from stillframe._shipping import pack, unpack
from stillframe._snapshot import Snapshot, hidden_of, verify
from stillframe._trees import ls
from stillframe._words import refuse_unknown, text_of

if TYPE_CHECKING:
    from typing_extensions import Unpack

_TAG_KEY = "org.opencontainers.image.ref.name"
# How long a worker waits for another on its machine to unpack, before it does so itself.
_PATIENCE = 600


class _Task(NamedTuple):
    """All that a worker is told of a task."""

    id: str
    hidden_id: str
    images: Mapping[str, str]
    """For each of the two ids, its image as `LAYOUT:TAG`. Empty without a layout."""
    store: str | None


def grade_all(
    attempts: Iterable[tuple[PathArg, Patch | PathArg]],
    executor: Executor,
    *,
    layout: PathArg | None = None,
    worker_store: PathArg | None = None,
    **options: Unpack[Trust],
) -> list[Graded | StillframeError]:
    """Grades each pair of a built task and a patch, and gives the verdicts in their order.

    An attempt that could not be graded gives its error in that place, and spoils no other.

    `layout` is an OCI layout that every worker can read at that path. This adds the tasks that
    it lacks, and a worker unpacks what its own store lacks. That store is `worker_store`, or else
    the worker's default. Without a layout, the workers use our `store`.
    """
    refuse_unknown(options, Trust)
    shipper = _Shipper(layout, worker_store, options)
    pending: list[Future[Graded] | StillframeError] = []
    try:
        for task, patch in attempts:
            try:
                pending.append(executor.submit(_grade, shipper.task(task), graded_bytes_of(patch)))
            except Exception as cause:
                pending.append(_error_for(cause))
        return [_outcome_of(item) if isinstance(item, Future) else item for item in pending]
    except BaseException:
        for item in pending:
            if isinstance(item, Future):
                item.cancel()
        raise


def _outcome_of(future: Future[Graded]) -> Graded | StillframeError:
    try:
        return future.result()
    except (Exception, CancelledError) as cause:
        return _error_for(cause)


def _error_for(cause: BaseException) -> StillframeError:
    if isinstance(cause, StillframeError):
        return cause
    error = SystemFailure("io", f"the attempt was not graded: {cause!r}", hint="submit it again")
    error.__cause__ = cause
    return error


class _Shipper:
    """Prepares each task for the workers, once."""

    def __init__(self, layout: PathArg | None, store: PathArg | None, options: Trust) -> None:
        self._layout = None if layout is None else Path(text_of(layout)).absolute()
        self._tags = {} if self._layout is None else dict(_tags_by_id(self._layout))
        own = options.get("store")
        if store is None and layout is None and own is not None:
            store = os.path.abspath(text_of(own))
        self._store = None if store is None else text_of(store)
        self._options: dict[str, Any] = dict(options)
        self._tasks: dict[PathArg, _Task | StillframeError] = {}

    def task(self, name: PathArg) -> _Task:
        if name not in self._tasks:
            try:
                self._tasks[name] = self._prepare(name)
            except StillframeError as error:
                self._tasks[name] = error
        if isinstance(task := self._tasks[name], StillframeError):
            raise task
        return task

    def _prepare(self, name: PathArg) -> _Task:
        twin = f"{name}.hidden" if isinstance(name, str) else hidden_of(name)
        if twin is None:
            hint = "name it by its tag, or by what `build` gave"
            raise InvalidInput("usage", f"the task {text_of(name)!r} has no twin", hint=hint)
        task, hidden = (verify(it, **self._options) for it in (name, twin))
        images = {it.id: self._image_of(it) for it in (task, hidden) if self._layout is not None}
        return _Task(task.id, hidden.id, images, self._store)

    def _image_of(self, snapshot: Snapshot) -> str:
        if snapshot.id not in self._tags:
            tag = snapshot.id.replace(":", "-")
            pack(snapshot, oci=f"{self._layout}:{tag}", store=self._options.get("store"))
            self._tags[snapshot.id] = tag
        return f"{self._layout}:{self._tags[snapshot.id]}"


def _tags_by_id(layout: Path) -> Iterator[tuple[str, str]]:
    """What the layout claims. A worker checks each id, and `pack` reports a broken layout."""

    def blob(descriptor: Any) -> Any:
        return json.loads((layout / "blobs" / descriptor["digest"].replace(":", "/")).read_bytes())

    unreadable = (OSError, ValueError, LookupError, TypeError, AttributeError)
    with suppress(*unreadable):
        for image in json.loads((layout / "index.json").read_bytes())["manifests"]:
            with suppress(*unreadable):
                labels = blob(blob(image)["config"])["config"]["Labels"]
                if "stillframe.base" not in labels:
                    yield labels["stillframe.id"], image["annotations"][_TAG_KEY]


def _grade(task: _Task, patch: bytes) -> Graded:
    """Runs on a worker."""
    # A store may have a task without its home or its system, which only an unpack brings back.
    for even_if_there in (False, True) if task.images else ():
        try:
            return _grade_here(task, patch)
        except InvalidInput as error:
            if error.code != "not_found":
                raise
        with _one_at_a_time():
            for id, image in task.images.items():
                if even_if_there or not _is_stored(id, task.store):
                    unpack(oci=image, id=id, store=task.store)
    return _grade_here(task, patch)


def _grade_here(task: _Task, patch: bytes) -> Graded:
    return grade(task.id, patch=patch, hidden=task.hidden_id, id=task.hidden_id, store=task.store)


def _is_stored(id: str, store: str | None) -> bool:
    try:
        ls(id, store=store)
    except StillframeError:
        return False
    return True


@contextmanager
def _one_at_a_time() -> Iterator[None]:
    """Keeps the workers of one machine from unpacking the same task side by side.

    The lock is a socket's abstract name, which leaves no file and goes with a killed process.
    """
    deadline = time.monotonic() + _PATIENCE
    with socket.socket(socket.AF_UNIX) as lock:
        while time.monotonic() < deadline:
            with suppress(OSError):
                lock.bind(f"\0stillframe-unpack-{os.geteuid()}")
                break
            time.sleep(0.05)
        yield
