"""Versions of `os.path.join`, `os.makedirs` and `open` that record, then use the sandbox."""

from __future__ import annotations

import builtins
import errno
import functools
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol
from unittest import mock

from stillframe._options import PathArg
from stillframe.testing import _callers, _paths
from stillframe.testing._guard import SandboxViolation


class Destination(Protocol):
    """What the mocks need of a sandbox."""

    violations: list[SandboxViolation]

    def join(self, *parts: PathArg) -> Path: ...
    def contains(self, path: PathArg) -> bool: ...
    def _rewrite(self, operation: str, requested: PathArg) -> str: ...
    def _make_directories(self, path: str, mode: int = ...) -> None: ...


@dataclass(frozen=True)
class MockedFs:
    """The calls that the code made, with the arguments that it gave."""

    join: mock.Mock = field(default_factory=lambda: mock.Mock(name="os.path.join"))
    makedirs: mock.Mock = field(default_factory=lambda: mock.Mock(name="os.makedirs"))
    open: mock.Mock = field(default_factory=lambda: mock.Mock(name="open"))


class Redirection:
    def __init__(self, sandbox: Destination, passthrough: Sequence[str]) -> None:
        self._sandbox = sandbox
        self._passthrough = passthrough
        self._real_open = builtins.open
        self._is_active = False
        # A relative join comes back absolute, yet must not restart a later join that it is
        # part of. Holding each result keeps its id from being used again.
        self._relative: dict[int, tuple[PathArg, str]] = {}

    @contextmanager
    def applied(self, patch_open: bool) -> Iterator[MockedFs]:
        calls = MockedFs()
        with ExitStack() as stack:
            stack.enter_context(self._patch(os.path, "join", calls.join, self._join))
            stack.enter_context(self._patch(os, "makedirs", calls.makedirs, self._makedirs))
            if patch_open:
                stack.enter_context(self._patch(builtins, "open", calls.open, self._open))
            self._is_active = True
            try:
                yield calls
            finally:
                # A module imported in the block may have kept one of our functions.
                self._is_active = False

    def _patch(self, owner: Any, name: str, record: mock.Mock, ours: Callable[..., Any]) -> Any:
        original = getattr(owner, name)

        @functools.wraps(original, updated=())
        def patched(*arguments: Any, **keywords: Any) -> Any:
            __tracebackhide__ = True
            if self._is_active and _callers.is_redirected(sys._getframe(1)):
                record(*arguments, **keywords)
                result = ours(*arguments, **keywords)
                if result is not NotImplemented:
                    return result
            return original(*arguments, **keywords)

        return mock.patch.object(owner, name, patched)

    def _join(self, first: PathArg, /, *rest: PathArg) -> Any:
        kinds = {isinstance(os.fspath(segment), bytes) for segment in (first, *rest)}
        if len(kinds) > 1:
            raise TypeError("Can't mix strings and bytes in path components")
        asked = ""
        for segment in (first, *rest):
            _, text = self._relative.get(id(segment), (segment, os.fsdecode(segment)))
            if text.startswith("/") or not asked:
                asked = text
            else:
                asked += text if asked.endswith("/") else f"/{text}"
        if self._is_left_alone(asked):
            return NotImplemented
        path = self._sandbox._rewrite("join", asked) + ("/" if asked.endswith("/") else "")
        result = os.fsencode(path) if True in kinds else path
        if not asked.startswith("/"):
            self._relative[id(result)] = (result, asked)
        return result

    def _makedirs(self, name: PathArg, mode: int = 0o777, exist_ok: bool = False) -> Any:
        if not os.fspath(name) or self._is_left_alone(os.fsdecode(name)):
            return NotImplemented
        path = self._for_writing("makedirs", name)
        if not exist_ok and _paths.exists(path):
            raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST), path)
        self._sandbox._make_directories(path, mode)
        return None

    def _open(self, file: PathArg | int, mode: str = "r", *rest: Any, **keywords: Any) -> Any:
        if isinstance(file, int) or not os.fspath(file) or self._is_left_alone(os.fsdecode(file)):
            return NotImplemented
        if set(mode) & set("wax+"):
            path = self._for_writing("open", file)
            # The code may rely on a directory such as /var/log, which a new sandbox lacks.
            if "r" not in mode:
                self._sandbox._make_directories(path.rpartition("/")[0])
        elif _paths.exists(str(self._sandbox.join(file))):
            path = self._sandbox._rewrite("open", file)
        else:
            return NotImplemented
        return self._real_open(path, mode, *rest, **keywords)

    def _for_writing(self, operation: str, asked: PathArg) -> str:
        path = self._sandbox._rewrite(operation, asked)
        if not self._sandbox.contains(path):
            problem = f"{operation} of {path!r} follows a link out of the sandbox"
            violation = SandboxViolation.of(_paths.resolve(path), problem)
            self._sandbox.violations.append(violation)
            raise violation
        return path

    def _is_left_alone(self, path: str) -> bool:
        if _paths.is_stream(path):
            return True
        return any(_paths.is_within(_paths.resolve(path), kept) for kept in self._passthrough)
