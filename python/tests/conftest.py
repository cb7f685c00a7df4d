import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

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


@pytest.fixture(autouse=True, scope="session")
def no_git_maintenance():
    """Otherwise a commit leaves a process behind, which changes `.git` while the test goes on."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GIT_CONFIG_COUNT", "1")
        patch.setenv("GIT_CONFIG_KEY_0", "maintenance.auto")
        patch.setenv("GIT_CONFIG_VALUE_0", "false")
        yield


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


@pytest.fixture
def fix():
    return "--- a/answer\n+++ b/answer\n@@ -1 +1 @@\n-41\n+42\n"


@pytest.fixture
def recipe(tasks, commit, fix):
    """A task for `build`, with the files of `tasks`."""
    commit("repo")
    Path("fix.patch").write_text(fix)
    case = '<testsuite><testcase classname="t" name="check">%s</testcase></testsuite>'
    run = f"printf '{case}' $(sh check || echo '<failure/>') > report.xml"
    own = {
        "setup": "mkdir deps; echo lib > deps/lib; echo > ~/.profile",
        "hidden": {"from": "oracles/t1", "source": "check"},
        "solution": {"patch": "fix.patch"},
        "test": {"run": run, "report": "report.xml"},
    }
    return {"id": "t1", "repo": "repo", "sandbox_dependencies": "deps", "stillframe": own}


@pytest.fixture
def built(bubblewrap, recipe):
    Path("tasks.json").write_text(json.dumps(recipe))
    return stillframe.build("tasks.json", tag="suite/{task}")["t1"]


@pytest.fixture
def offline(bubblewrap):
    """Runs Python with only a loopback device, so that no framework can call out."""

    def run(*arguments):
        words = ["bwrap", "--dev-bind", "/", "/", "--unshare-net", "--die-with-parent"]
        done = subprocess.run([*words, sys.executable, *arguments], capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return run


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("STILLFRAME_TEST_NO_SKIP"):
        report.outcome = "failed"
        report.longrepr = f"STILLFRAME_TEST_NO_SKIP is set, but: {report.longrepr}"
    return report
