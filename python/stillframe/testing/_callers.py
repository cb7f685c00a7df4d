"""Tells the code under test from the machinery around it, by the stack."""

import os
from collections.abc import Iterator
from types import FrameType

_STANDARD_LIBRARY = os.__file__.rpartition("/")[0] + "/"
_IMPORT_SYSTEM = ("importlib._bootstrap", "importlib._bootstrap_external", "_frozen_importlib")
_TEST_RUNNER = ("_pytest", "pluggy", "xdist", "execnet", "coverage", "pytest_cov", "stillframe")
_REPORTING = {"pytest_runtest_logreport", "pytest_runtest_makereport", "pytest_exception_interact"}

# These act for their caller: `executor.submit(os.makedirs, path)` is the code's own call.
_RELAYS = (
    *("threading", "concurrent.futures.thread", "unittest.mock"),
    *("_pytest.raises", "_pytest.python_api", "_pytest._py.path", "_pytest.pytester"),
    "stillframe.testing._paths",
)
_WRAPPERS = ("stillframe.testing._guard", "stillframe.testing._mocks")


def is_redirected(caller: FrameType) -> bool:
    """Whether a call to a mocked function comes straight from the code under test.

    A module that is being imported looks for its own files, so it gets the real function.
    """
    is_machinery = _is_standard(caller) or _is_in(caller, _TEST_RUNNER)
    if is_machinery and not _is_in(caller, _RELAYS):
        return False
    return not any(_is_in(frame, _IMPORT_SYSTEM) for frame in _stack(caller))


def is_housekeeping(caller: FrameType) -> bool:
    """Whether a write is for a bytecode cache, a report or the test runner's own files."""
    if any(frame.f_code.co_name in _REPORTING for frame in _stack(caller)):
        return True
    for frame in _stack(caller):
        if _is_in(frame, _IMPORT_SYSTEM):
            return True
        if not _is_standard(frame) and not _is_in(frame, _WRAPPERS):
            return _is_in(frame, _TEST_RUNNER) and not _is_in(frame, _RELAYS)
    return False


def location(caller: FrameType) -> str:
    """The file and line of the nearest code outside the standard library and the runner."""
    own = (f for f in _stack(caller) if not _is_standard(f) and not _is_in(f, _TEST_RUNNER))
    frame = next(own, caller)
    return f"{frame.f_code.co_filename}:{frame.f_lineno}"


def _stack(frame: FrameType | None) -> Iterator[FrameType]:
    while frame is not None:
        yield frame
        frame = frame.f_back


def _is_in(frame: FrameType, packages: tuple[str, ...]) -> bool:
    module = f"{frame.f_globals.get('__name__')}."
    return any(module.startswith(f"{package}.") for package in packages)


def _is_standard(frame: FrameType) -> bool:
    file = frame.f_code.co_filename
    is_installed = "/site-packages/" in file or "/dist-packages/" in file
    return file.startswith(("<frozen ", _STANDARD_LIBRARY)) and not is_installed
