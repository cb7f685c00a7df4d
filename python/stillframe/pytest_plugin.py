"""The pytest plugin. Until a test uses one of its fixtures, it patches and hooks nothing.

Installing the package loads this into every pytest run, so it uses nothing that pytest 6 lacks,
such as `stash`.
"""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from stillframe.testing import Sandbox, SandboxFactory

# Attributes of a test's item.
_FACTORY = "_stillframe_factory"
_IS_RUNNING = "_stillframe_is_running"


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("stillframe").addoption(
        "--stillframe-update",
        action="store_true",
        help="make sandbox.assert_contract record each contract rather than check it",
    )
    parser.addini(
        "stillframe_strict",
        "fail a test that uses a sandbox and writes outside it",
        type="bool",
        default=False,
    )


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        "stillframe_strict(enabled=True, allow=()): fail on a write outside the test's sandbox",
    )


# pytest would take a function of this name for a hook.
@pytest.fixture(name="pytest_mock_sandbox")
def sandbox_factory(request: pytest.FixtureRequest) -> Iterator[SandboxFactory]:
    """Makes sandboxes: `with pytest_mock_sandbox(tmp_path) as sandbox:`."""
    # Imported late, so that test runs which use no sandbox do not pay for it.
    from stillframe._options import PathArgs
    from stillframe.testing import SandboxFactory

    def make(enabled: bool = True, allow: PathArgs = ()) -> SandboxFactory:
        update = request.config.getoption("--stillframe-update")
        file = Path(getattr(request.node, "path", None) or request.node.fspath)
        return SandboxFactory(strict=enabled, allow=allow, contracts=file.parent, update=update)

    marker = request.node.get_closest_marker("stillframe_strict")
    if marker is None:
        factory = make(request.config.getini("stillframe_strict"))
    else:
        factory = make(*marker.args, **marker.kwargs)
    setattr(request.node, _FACTORY, factory)
    yield factory
    delattr(request.node, _FACTORY)


@pytest.fixture
def sandbox(
    request: pytest.FixtureRequest,
    pytest_mock_sandbox: SandboxFactory,
    tmp_path_factory: pytest.TempPathFactory,
) -> Iterator[Sandbox]:
    """A sandbox in a new, empty directory."""
    __tracebackhide__ = True
    opened = pytest_mock_sandbox(tmp_path_factory.mktemp("sandbox"))
    # Or the order of a test's arguments would decide which other fixtures may write.
    opened._is_watched = lambda: bool(getattr(request.node, _IS_RUNNING, False))
    with opened:
        yield opened


@pytest.hookimpl(trylast=True)
def pytest_runtest_call(item: pytest.Item) -> None:
    """Runs after a test that passed, so a swallowed refusal fails it and not its teardown."""
    __tracebackhide__ = True
    if factory := getattr(item, _FACTORY, None):
        for opened in factory.sandboxes:
            opened.assert_no_violations()


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_makereport(item: pytest.Item, call: pytest.CallInfo[None]) -> None:
    """Runs as each of a test's phases ends."""
    setattr(item, _IS_RUNNING, call.when == "setup" and call.excinfo is None)
    # A refusal that ended the test is not reported again at teardown.
    if call.excinfo and (factory := getattr(item, _FACTORY, None)):
        for opened in factory.sandboxes:
            opened.violations[:] = [v for v in opened.violations if v is not call.excinfo.value]
