"""A directory that stands for the whole file system while a test runs."""

from __future__ import annotations

import io
import itertools
import logging
import os
import posix
import re
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from stillframe._errors import StillframeError
from stillframe._options import MaterializeOptions, PathArg, PathArgs
from stillframe._results import Materialized
from stillframe._snapshot import materialize
from stillframe._words import each
from stillframe.testing import _guard, _paths
from stillframe.testing._baseline import Baseline
from stillframe.testing._guard import SandboxViolation
from stillframe.testing._mocks import MockedFs, Redirection

if TYPE_CHECKING:
    from typing_extensions import Unpack

Matcher: TypeAlias = str | bytes | re.Pattern[str] | re.Pattern[bytes] | Callable[[str], object]

_log = logging.getLogger("stillframe.sandbox")
_ENTRIES_SHOWN = 50
_CONTENT_SHOWN = 1000


@dataclass(frozen=True)
class Event:
    """A path that was rewritten, or a directory that was made."""

    operation: str
    """`join`, `makedirs` or `open` for a rewrite, and `mkdir` for a new directory."""
    requested: str
    path: Path


class Sandbox:
    """Use it in a `with` block, which makes `root` if need be and never deletes it.

    A `strict` one refuses writes outside `root` and `allow` for the whole block. It judges
    `open(name, "w", opener=...)` by `name` as well as by what the opener does.
    """

    def __init__(
        self,
        root: PathArg,
        *,
        strict: bool = False,
        allow: PathArgs = (),
        on_event: Callable[[Event], object] | None = None,
        contracts: PathArg = ".",
        update: bool = False,
    ) -> None:
        self._root = _paths.resolve(root)
        self._aliases = (self._root, _paths.absolute(root).rstrip("/"))
        self._allowed = [self._root, *map(_paths.resolve, each(allow))]
        self._strict = strict
        self._is_watched: Callable[[], bool] = lambda: True
        self._contracts = _paths.absolute(contracts)
        self._update = update
        self._baseline = Baseline(self._root)
        self._cleanup = ExitStack()
        self.root = Path(self._root)
        self.on_event = on_event
        """Called with each event as it happens."""
        self.events: list[Event] = []
        self.violations: list[SandboxViolation] = []
        """The refused writes that will fail the test. Clear it if they were expected."""

    def __enter__(self) -> Sandbox:
        with _guard.excused():  # It may lie outside another strict sandbox.
            self._make_directories(self._root)
        with ExitStack() as stack:
            # As under `stillframe run`, so that a contract's modes hold on every machine.
            stack.callback(posix.umask, posix.umask(0o022))
            if self._strict:
                stack.enter_context(
                    _guard.watching(self._allowed, self.violations, self._is_watched)
                )
            stack.callback(self._baseline.discard)
            self._baseline.take()
            self._cleanup = stack.pop_all()
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        __tracebackhide__ = True
        self._cleanup.close()
        self.violations[:] = [other for other in self.violations if other is not error]
        if not isinstance(error, KeyboardInterrupt):
            self.assert_no_violations()

    def __fspath__(self) -> str:
        return self._root

    def __repr__(self) -> str:
        return f"Sandbox({self._root!r})"

    def join(self, *segments: PathArg) -> Path:
        """`os.path.join` with the sandbox as `/`. A path that is inside it already stays put.

        An absolute segment starts again at the root, and `..` stops there.
        """
        return Path(_paths.rooted(self._root, self._aliases, segments))

    def sandbox_path(self, segments: PathArg | Iterable[PathArg]) -> Path:
        """`join`, for a list of segments."""
        return self.join(*each(segments))

    def contains(self, path: PathArg) -> bool:
        """Whether `path` leads into the sandbox once its links are followed."""
        return _paths.is_within(_paths.resolve(path), self._root)

    def safe_makedirs(self, path: PathArg, allow_real: bool = True) -> Path | None:
        """Makes a directory and its parents, whatever is mocked, and returns its path.

        A relative path is in the sandbox. One that leads outside is made only if `allow_real`.
        """
        text = os.fsdecode(path)
        folder = _paths.resolve(text if text.startswith("/") else self.join(text))
        if not allow_real and not self.contains(folder):
            _log.debug("not making %r, which is outside the sandbox", folder)
            return None
        self._make_directories(folder)
        return Path(folder)

    def with_mocked_fs(
        self, *, patch_open: bool = True, passthrough: PathArgs = ()
    ) -> AbstractContextManager[MockedFs]:
        """Sends the code's `os.path.join`, `os.makedirs` and `open` into the sandbox.

        `join` then always gives an absolute path, and opening a file for writing makes its
        missing parents. Paths within `passthrough` are recorded, but not rewritten.
        """
        kept = [_paths.resolve(path) for path in each(passthrough)]
        return Redirection(self, kept).applied(patch_open)

    def load(self, snapshot: PathArg, **options: Unpack[MaterializeOptions]) -> Materialized:
        """Fills the sandbox from a snapshot, mounts included, and takes a new baseline.

        A snapshot of a whole directory needs an empty sandbox.
        """
        options.setdefault("copy_mounts", True)
        loaded = materialize(snapshot, self._root, **options)
        self.reset_baseline()
        return loaded

    def reset_baseline(self) -> None:
        """Makes what the sandbox holds now the state that `assert_contract` starts from."""
        self._baseline.take()

    def assert_exists(self, path: PathArg) -> Path:
        """Fails unless the sandbox holds `path`, which it returns.

        A failure lists the first 50 entries that the sandbox does hold.
        """
        __tracebackhide__ = True
        found = self.join(path)
        if not _paths.exists(str(found)):
            raise self._failure(f"{os.fsdecode(path)!r} does not exist")
        return found

    def assert_written(self, path: PathArg, matcher: Matcher | None = None) -> Path:
        """Fails unless `path` is a file whose content matches, and returns it.

        Text and bytes must equal the content, a compiled pattern must be found in it, and a
        function must return true for its text.
        """
        __tracebackhide__ = True
        found, name = self.assert_exists(path), os.fsdecode(path)
        if not self.contains(found):
            raise self._failure(f"{name!r} leads out of the sandbox")
        if not found.is_file():
            raise self._failure(f"{name!r} is not a file")
        with io.FileIO(found) as file:
            content = file.readall()
        if matcher is not None and not _matches(matcher, content):
            shown = content[:_CONTENT_SHOWN].decode(errors="backslashreplace")
            more = f" and more, {len(content)} B in all" if len(content) > _CONTENT_SHOWN else ""
            raise self._failure(f"{name!r} does not match {matcher!r}\nIt holds {shown!r}{more}")
        return found

    def assert_contract(
        self, file: PathArg, *, leftover: PathArgs = (), exclude: PathArgs = ()
    ) -> None:
        """Fails unless what changed since the baseline is what the contract `file` says.

        A relative `file` is beside the test, and its exit code must be 0. `--stillframe-update`
        records it instead.
        """
        __tracebackhide__ = True
        name = os.fsdecode(file)
        contract = name if name.startswith("/") else f"{self._contracts}/{name}"
        record = "To record what the test does now, run pytest with --stillframe-update."
        if not self._update and not _paths.exists(contract):
            raise AssertionError(f"there is no contract at {contract!r}\n{record}")
        try:
            self._baseline.check(contract, update=self._update, leftover=leftover, exclude=exclude)
        except StillframeError as broken:
            if broken.code != "contract_broken" and "--update" not in (broken.hint or ""):
                raise
            broken.hint = None  # A command line, where the user needs pytest's option.
            raise AssertionError(f"{broken}\n{record}") from None

    def assert_no_violations(self) -> None:
        """Fails if a write was refused, even if the code swallowed the exception."""
        __tracebackhide__ = True
        refused = [str(violation.strerror) for violation in self.violations]
        self.violations.clear()
        if refused:
            raise AssertionError(f"writes outside {self._root!r} were refused:{_indented(refused)}")

    def _failure(self, problem: str) -> AssertionError:
        held = _indented(_paths.listing(self._root)) or " nothing"
        return AssertionError(f"{problem}\nThe sandbox {self._root!r} holds:{held}")

    def _rewrite(self, operation: str, requested: PathArg) -> str:
        path = _paths.rooted(self._root, self._aliases, [requested])
        self._note(operation, os.fsdecode(requested), path)
        return path

    def _make_directories(self, path: str, mode: int = 0o777) -> None:
        for folder in _paths.make_directories(path, mode):
            self._note("mkdir", path, folder)

    def _note(self, operation: str, requested: str, path: str) -> None:
        _log.debug("%s %r -> %r", operation, requested, path)
        event = Event(operation, requested, Path(path))
        self.events.append(event)
        if self.on_event is not None:
            self.on_event(event)


@dataclass(kw_only=True)
class SandboxFactory:
    """Makes sandboxes with one test's settings. The `pytest_mock_sandbox` fixture is one."""

    strict: bool
    allow: PathArgs
    contracts: Path
    update: bool
    sandboxes: list[Sandbox] = field(default_factory=list, init=False)

    def __call__(
        self,
        root: PathArg,
        *,
        strict: bool | None = None,
        allow: PathArgs = (),
        on_event: Callable[[Event], object] | None = None,
    ) -> Sandbox:
        sandbox = Sandbox(
            root,
            strict=self.strict if strict is None else strict,
            allow=[*each(self.allow), *each(allow)],
            on_event=on_event,
            contracts=self.contracts,
            update=self.update,
        )
        self.sandboxes.append(sandbox)
        return sandbox


def _matches(matcher: Matcher, content: bytes) -> bool:
    text = content.decode(errors="surrogateescape")
    if isinstance(matcher, re.Pattern):
        pattern: re.Pattern[Any] = matcher
        return bool(pattern.search(content if isinstance(pattern.pattern, bytes) else text))
    if callable(matcher):
        return bool(matcher(text))
    return matcher == (content if isinstance(matcher, bytes) else text)


def _indented(lines: Iterable[str]) -> str:
    shown = list(itertools.islice(lines, _ENTRIES_SHOWN + 1))
    if len(shown) > _ENTRIES_SHOWN:
        shown[-1] = "and more"
    return "".join(f"\n  {line}" for line in shown)
