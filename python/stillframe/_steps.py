"""Lets each job be written once, and then be either called or awaited.

A job is a generator that yields a `Wait` wherever it would block. `blocking` serves those with
`poll`, and `stillframe.aio` with the event loop. Both throw an interrupt into the job and go on
serving it, so that the job can wait for its processes before it lets the interrupt through.
"""

import functools
import inspect
import select
from collections.abc import Callable, Generator
from typing import Any, NamedTuple, ParamSpec, TypeAlias, TypeVar, cast

_P = ParamSpec("_P")
_T = TypeVar("_T")


class Wait(NamedTuple):
    """Asks to be resumed once any of the descriptors can be read, or the time has passed."""

    descriptors: tuple[int, ...]
    seconds: float


Steps: TypeAlias = Generator[Wait, None, _T]


def blocking(job: Callable[_P, Steps[_T]]) -> Callable[_P, _T]:
    @functools.wraps(job)
    def function(*arguments: _P.args, **options: _P.kwargs) -> _T:
        return finish(job(*arguments, **options))

    # `help()` should show what the caller gets.
    signature = inspect.signature(job)
    result = signature.return_annotation.removeprefix("Steps[").removesuffix("]")
    cast(Any, function).__signature__ = signature.replace(return_annotation=result)
    return function


def steps_of(function: Callable[_P, _T]) -> Callable[_P, Steps[_T]]:
    """The job behind a function that `blocking` made."""
    return cast(Callable[_P, Steps[_T]], cast(Any, function).__wrapped__)


def finish(steps: Steps[_T], interrupt: BaseException | None = None) -> _T:
    """Blocks until `steps` has ended, having first thrown `interrupt` into it."""
    while True:
        try:
            while True:
                wait = next(steps) if interrupt is None else steps.throw(interrupt)
                interrupt = None
                _poll(wait)
        except StopIteration as end:
            return cast(_T, end.value)
        except BaseException as raised:
            if has_ended(steps):
                raise
            interrupt = raised


def has_ended(steps: Steps[_T]) -> bool:
    return cast(Any, steps).gi_frame is None


def _poll(wait: Wait) -> None:
    # Unlike `select`, `poll` takes descriptors above 1023.
    poller = select.poll()
    for descriptor in wait.descriptors:
        poller.register(descriptor, select.POLLIN)
    poller.poll(wait.seconds * 1000)
