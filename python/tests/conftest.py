import os

import pytest

import stillframe


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    """Keys and the store of each test are its own."""
    folder = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("XDG_CONFIG_HOME", str(folder / "config"))
    monkeypatch.setenv("XDG_DATA_HOME", str(folder / "data"))
    monkeypatch.delenv("STILLFRAME_STORE", raising=False)
    monkeypatch.delenv("STILLFRAME_KEY", raising=False)
    return folder


@pytest.fixture
def app(tmp_path):
    root = tmp_path / "app"
    (root / "src").mkdir(parents=True)
    (root / "src/main.py").write_text("print(1)\n")
    (root / "notes.txt").write_text("notes\n")
    return root


@pytest.fixture
def snapshot(app):
    return stillframe.capture(app)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("STILLFRAME_TEST_NO_SKIP"):
        report.outcome = "failed"
        report.longrepr = f"STILLFRAME_TEST_NO_SKIP is set, but: {report.longrepr}"
    return report
