"""Strict mode: an audit hook that refuses writes outside the open sandboxes.

It is there to catch mistakes. Code that wants to get past it can.
"""

import errno
import functools
import os
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

from stillframe.testing import _callers, _paths


class SandboxViolation(PermissionError):
    """A write outside the sandbox, which was refused."""

    @classmethod
    def of(cls, target: str, reason: str) -> "SandboxViolation":
        # Not in `filename`, which shutil overwrites with the path that it was given.
        return cls(errno.EACCES, f"{target!r}: {reason}")


class _Operand(NamedTuple):
    """Where an audit event has a path that it changes, and that path's directory descriptor."""

    path: int
    dir_fd: int | None = None
    follows: bool = False


_OPERANDS = {
    "open": [_Operand(0, follows=True)],
    "os.mkdir": [_Operand(0, 2)],
    "os.remove": [_Operand(0, 1)],
    "os.rmdir": [_Operand(0, 1)],
    "os.rename": [_Operand(0, 2), _Operand(1, 3)],
    # A hard link to a file outside would let later writes through unseen.
    "os.link": [_Operand(0, 2, follows=True), _Operand(1, 3)],
    "os.symlink": [_Operand(1, 2)],
    "os.truncate": [_Operand(0, follows=True)],
    "os.chmod": [_Operand(0, 2, follows=True)],
    "os.chown": [_Operand(0, 3, follows=True)],
    "os.utime": [_Operand(0, 3, follows=True)],
    "os.setxattr": [_Operand(0, follows=True)],
    "os.removexattr": [_Operand(0, follows=True)],
    "os.mkfifo": [_Operand(0)],
    "os.mknod": [_Operand(0)],
}
_WRITE_FLAGS = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC

# Python raises no event for the first two, and leaves `dir_fd` or `follow_symlinks` out of
# the events of the others. So these are wrapped as well.
_UNAUDITED = ("mkfifo", "mknod")
_HALF_AUDITED = ("open", "link", "chmod", "chown", "lchown", "utime", "setxattr", "removexattr")


@dataclass(eq=False)
class _Watch:
    allowed: Sequence[str]
    violations: list[SandboxViolation]
    is_on: Callable[[], bool]


class _CallInProgress(threading.local):
    dir_fd: int | None = None
    follows = True
    is_excused = False


_watches: list[_Watch] = []
_call = _CallInProgress()


@contextmanager
def watching(
    allowed: Sequence[str], violations: list[SandboxViolation], is_on: Callable[[], bool]
) -> Iterator[None]:
    """Refuses writes outside the resolved paths `allowed`, and adds them to `violations`."""
    _install_hook()
    watch = _Watch(allowed, violations, is_on)
    with ExitStack() as stack:
        for name in (*_UNAUDITED, *_HALF_AUDITED):
            stack.enter_context(_wrapping(name))
        _watches.append(watch)
        stack.callback(_watches.remove, watch)
        yield


@contextmanager
def excused() -> Iterator[None]:
    """Lets this thread write anywhere."""
    outer, _call.is_excused = _call.is_excused, True
    try:
        yield
    finally:
        _call.is_excused = outer


@functools.cache
def _install_hook() -> None:
    """An audit hook cannot be removed, so there is one, which idles when nothing is watched."""
    sys.addaudithook(_audit)


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    __tracebackhide__ = True
    if event not in _OPERANDS or not _watches or _call.is_excused:
        return
    if not (watches := [watch for watch in _watches[:] if watch.is_on()]):
        return
    if event == "open" and (isinstance(arguments[0], int) or not arguments[2] & _WRITE_FLAGS):
        return
    for operand in _OPERANDS[event]:
        target = _target(operand, arguments)
        if target is None or (event == "os.mkdir" and _paths.exists(target)):
            continue
        if any(_paths.is_within(target, folder) for watch in watches for folder in watch.allowed):
            continue
        caller = sys._getframe().f_back
        if caller is not None and _callers.is_housekeeping(caller):
            continue
        origin = "" if caller is None else f" at {_callers.location(caller)}"
        violation = SandboxViolation.of(target, f"{event}{origin} is outside the sandbox")
        watches[-1].violations.append(violation)
        raise violation


def _target(operand: _Operand, arguments: tuple[Any, ...]) -> str | None:
    """The resolved path that would change, unless it is a terminal, a pipe or the like."""
    path = arguments[operand.path]
    if isinstance(path, int):
        # Changing an open file is writing to it, unless it has no name.
        return _paths.resolve(f"/proc/self/fd/{path}") if os.fstat(path).st_nlink else None
    path = os.fsdecode(path)
    dir_fd = _call.dir_fd if operand.dir_fd is None else arguments[operand.dir_fd]
    if dir_fd is not None and dir_fd >= 0 and not path.startswith("/"):
        path = f"/proc/self/fd/{dir_fd}/{path}"
    target = _paths.resolve(path, follow=operand.follows and _call.follows)
    is_stream = operand.follows and (_paths.is_stream(path) or _paths.is_stream(target))
    return None if is_stream else target


@contextmanager
def _wrapping(name: str) -> Iterator[None]:
    original: Callable[..., Any] = getattr(os, name)

    @functools.wraps(original)
    def wrapper(*arguments: Any, **keywords: Any) -> Any:
        __tracebackhide__ = True
        outer = _call.dir_fd, _call.follows
        _call.dir_fd = keywords.get("dir_fd")
        _call.follows = keywords.get("follow_symlinks", name != "lchown")
        try:
            if name in _UNAUDITED:
                _audit(f"os.{name}", arguments or (keywords.get("path"),))
            return original(*arguments, **keywords)
        finally:
            _call.dir_fd, _call.follows = outer

    # shutil asks these sets what a function can do.
    abilities = [os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks]
    for functions in abilities:
        if original in functions:
            functions.add(wrapper)
    setattr(os, name, wrapper)
    try:
        yield
    finally:
        # A patch made over ours will put the wrapper back, so then it must keep working.
        if getattr(os, name) is wrapper:
            setattr(os, name, original)
            for functions in abilities:
                functions.discard(wrapper)
