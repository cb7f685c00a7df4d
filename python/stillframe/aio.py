"""The functions of `stillframe`, and its `Workspace`, to be awaited under asyncio.

The event loop watches each command's pipes, so no thread is started. A call that is cancelled
ends its processes, and raises `CancelledError` only when they are gone, however often it is
cancelled meanwhile.
"""

from __future__ import annotations

import asyncio
import functools
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any, ParamSpec, TypeVar, cast

import stillframe
from stillframe._options import PathArg
from stillframe._steps import Steps, Wait, finish, has_ended, steps_of
from stillframe._store import create_store, remove_store
from stillframe._workspace import WorkspaceBase

_P = ParamSpec("_P")
_T = TypeVar("_T")


def _awaitable(function: Callable[_P, _T]) -> Callable[_P, Coroutine[Any, Any, _T]]:
    @functools.wraps(function)
    async def coroutine(*arguments: _P.args, **options: _P.kwargs) -> _T:
        return await _finish(steps_of(function)(*arguments, **options))

    coroutine.__module__ = __name__
    return coroutine


async def _finish(steps: Steps[_T]) -> _T:
    interrupt: BaseException | None = None
    is_cancelled = False
    while True:
        try:
            wait = next(steps) if interrupt is None else steps.throw(interrupt)
            interrupt = None
            await _ready(wait)
        except StopIteration as end:
            return cast(_T, end.value)
        except GeneratorExit:
            # The task was dropped with its loop, so nothing can be awaited any more.
            with suppress(asyncio.CancelledError):
                finish(steps, asyncio.CancelledError())
            raise
        except BaseException as raised:
            if has_ended(steps):
                raise
            # The first cancellation is on its way out. Another would only cut the wait short.
            if not (is_cancelled and isinstance(raised, asyncio.CancelledError)):
                interrupt = raised
            is_cancelled = is_cancelled or isinstance(raised, asyncio.CancelledError)


async def _ready(wait: Wait) -> None:
    # Before Python 3.12, asyncio's own subprocesses cost a thread each.
    loop, ready = asyncio.get_running_loop(), asyncio.Event()
    timer = loop.call_later(wait.seconds, ready.set)
    try:
        for descriptor in wait.descriptors:
            loop.add_reader(descriptor, ready.set)
        await ready.wait()
    finally:
        timer.cancel()
        for descriptor in wait.descriptors:
            loop.remove_reader(descriptor)


build = _awaitable(stillframe.build)
capture = _awaitable(stillframe.capture)
capture_task = _awaitable(stillframe.capture_task)
capture_tasks = _awaitable(stillframe.capture_tasks)
checkpoint = _awaitable(stillframe.checkpoint)
delete_tags = _awaitable(stillframe.delete_tags)
diff = _awaitable(stillframe.diff)
exec = _awaitable(stillframe.exec)
export = _awaitable(stillframe.export)
gc = _awaitable(stillframe.gc)
grade = _awaitable(stillframe.grade)
key = _awaitable(stillframe.key)
list_sandboxes = _awaitable(stillframe.list_sandboxes)
list_snapshots = _awaitable(stillframe.list_snapshots)
ls = _awaitable(stillframe.ls)
materialize = _awaitable(stillframe.materialize)
pack = _awaitable(stillframe.pack)
patch = _awaitable(stillframe.patch)
quiesce = _awaitable(stillframe.quiesce)
quiesce_tasks = _awaitable(stillframe.quiesce_tasks)
remove = _awaitable(stillframe.remove)
restore = _awaitable(stillframe.restore)
run = _awaitable(stillframe.run)
scan = _awaitable(stillframe.scan)
start = _awaitable(stillframe.start)
stop = _awaitable(stillframe.stop)
tag = _awaitable(stillframe.tag)
trust_add = _awaitable(stillframe.trust_add)
trust_list = _awaitable(stillframe.trust_list)
trust_remove = _awaitable(stillframe.trust_remove)
unpack = _awaitable(stillframe.unpack)
verify = _awaitable(stillframe.verify)


@asynccontextmanager
async def temporary_store(parent: PathArg | None = None) -> AsyncIterator[Path]:
    """As `stillframe.temporary_store`, for `async with`."""
    store = create_store(parent)
    try:
        yield store
    finally:
        await _finish(remove_store(store))


class Workspace(WorkspaceBase):
    """As `stillframe.Workspace`, for `async with`. Each step is awaited."""

    async def __aenter__(self) -> Workspace:
        await _finish(self._open())
        return self

    async def __aexit__(self, *_: object) -> None:
        await _finish(self._close())

    reset = _awaitable(stillframe.Workspace.reset)
    reset_to = _awaitable(stillframe.Workspace.reset_to)
    run = _awaitable(stillframe.Workspace.run)
    read_file = _awaitable(stillframe.Workspace.read_file)
    write_file = _awaitable(stillframe.Workspace.write_file)
    checkpoint = _awaitable(stillframe.Workspace.checkpoint)
    rollback = _awaitable(stillframe.Workspace.rollback)
    patch = _awaitable(stillframe.Workspace.patch)
    deliver_hidden = _awaitable(stillframe.Workspace.deliver_hidden)
    grade = _awaitable(stillframe.Workspace.grade)
