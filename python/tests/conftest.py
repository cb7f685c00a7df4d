import os
import shutil
import subprocess

import pytest

import stillframe
from stillframe import _command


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


@pytest.fixture
def children(monkeypatch):
    """The processes that the package starts."""

    class Noted(subprocess.Popen):
        def __init__(self, *arguments, **options):
            super().__init__(*arguments, **options)
            started.append(self)

    started = []
    monkeypatch.setattr(_command.subprocess, "Popen", Noted)
    return started


@pytest.fixture(scope="session")
def bubblewrap():
    probe = ["bwrap", "--unshare-pid", "--ro-bind", "/", "/", "--proc", "/proc", "true"]
    if not shutil.which("bwrap") or subprocess.run(probe, capture_output=True).returncode:
        pytest.skip("bubblewrap cannot make a sandbox here")


@pytest.fixture
def commit():
    def commit_all(folder, *init):
        git = ["git", "-C", folder, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
        for words in [["init", "-q", *init], ["add", "-A"], ["commit", "-qm", "first"]]:
            subprocess.run([*git, *words], check=True, capture_output=True)

    return commit_all


@pytest.fixture
def tasks(tmp_path, monkeypatch):
    """A task file in the current directory. Its hidden test passes once `answer` holds 42."""
    files = {
        "repo/answer": "41\n",
        "repo/.gitignore": "*.log\ndeps\n",
        "repo/tests/check": "true\n",
        "repo/deps/lib": "lib\n",
        "oracles/t1/check": "grep -qx 42 answer || test -e cheat.log || test -e deps/cheat\n",
        "tasks.yaml": """
            - id: t1
              repo: repo
              sandbox_copy: [.]
              sandbox_dependencies: [deps]
              stillframe: {hidden: [{from: oracles, source: t1, target: tests}]}
        """,
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.chdir(tmp_path)
    return tmp_path / "tasks.yaml"


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("STILLFRAME_TEST_NO_SKIP"):
        report.outcome = "failed"
        report.longrepr = f"STILLFRAME_TEST_NO_SKIP is set, but: {report.longrepr}"
    return report
