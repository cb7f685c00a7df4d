import builtins
import importlib
import logging
import os
import random
import re
import shutil
import sys
import traceback
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

import pytest

from stillframe.testing import Event, SandboxViolation, _paths


@pytest.fixture
def outside(tmp_path):
    """An absolute path that the code may ask for, and that must not come to exist."""
    yield str(tmp_path / "srv")
    assert not os.path.lexists(tmp_path / "srv")


@pytest.mark.parametrize(
    ("segments", "expected"),
    [
        ([], ""),
        (["a", "b"], "a/b"),
        (["a", "/b", "c"], "b/c"),
        (["a", "", "./b/"], "a/b"),
        (["..", "a/../../..", "b"], "b"),
        (["//a", b"caf\xe9", Path("c")], "a/caf\udce9/c"),
    ],
)
def test_join_is_rooted_in_the_sandbox(sandbox, segments, expected):
    assert sandbox.join(*segments) == sandbox.sandbox_path(segments) == sandbox.root / expected


def test_join_agrees_with_os_path_join(sandbox):
    choose = random.Random(1).choices
    for _ in range(500):
        segments = choose(["a", "b/", "/c", "..", "../d", ".", "", "/", "e/../.."], k=4)
        expected = os.path.normpath(os.path.join("/", *segments)).lstrip("/")
        assert sandbox.join(*segments) == sandbox.root / expected, segments


def test_a_path_in_the_sandbox_stays_put(pytest_mock_sandbox, tmp_path):
    (tmp_path / "link").symlink_to("box")
    with pytest_mock_sandbox(tmp_path / "link") as sandbox:
        assert sandbox.join(sandbox.join("a"), "b") == tmp_path / "box/a/b"
        assert sandbox.join(tmp_path / "link/a") == tmp_path / "box/a"
        assert sandbox.join(sandbox.root, "..", "x") == tmp_path / "box/x"
        assert sandbox.contains(sandbox.join(tmp_path / "box-2"))
        assert not sandbox.contains(tmp_path / "box-2")


def test_resolve_agrees_with_realpath(tmp_path):
    (tmp_path / "d/e").mkdir(parents=True)
    for name, target in {"l": "d/e", "d/up": "..", "abs": tmp_path / "d", "x": "gone"}.items():
        (tmp_path / name).symlink_to(target)
    choose = random.Random(2).choices
    for _ in range(500):
        path = "/".join([str(tmp_path), *choose(["d", "e", "l", "up", "abs", "x", ".."], k=4)])
        assert _paths.resolve(path) == os.path.realpath(path)
    (tmp_path / "loop").symlink_to("loop")
    assert _paths.resolve(tmp_path / "loop") == str(tmp_path / "loop")


def test_the_sandbox_works_while_os_is_mocked(pytest_mock_sandbox, tmp_path):
    (tmp_path / "given").write_text("x")
    with (
        mock.patch("os.makedirs") as makedirs,
        mock.patch("os.mkdir") as mkdir,
        mock.patch("os.path.join", return_value="/mocked"),
        mock.patch("builtins.open"),
        pytest_mock_sandbox(tmp_path) as sandbox,
    ):
        made = sandbox.safe_makedirs(sandbox.join("a", "b"))
        sandbox.safe_makedirs("a/b")
        sandbox.assert_written("given", "x")
    assert made == tmp_path / "a/b" and made.is_dir()
    assert not makedirs.called and not mkdir.called


def test_safe_makedirs_outside_needs_allow_real(sandbox, tmp_path):
    sandbox.join("link").symlink_to(tmp_path)
    for path in (tmp_path / "x", "link/x", f"{sandbox.root}/../{tmp_path.name}/x"):
        assert sandbox.safe_makedirs(path, allow_real=False) is None
    assert os.listdir(tmp_path) == []
    assert sandbox.safe_makedirs("in", allow_real=False).is_dir()
    assert sandbox.safe_makedirs(tmp_path / "x").is_dir()


def test_mocked_calls_are_recorded_and_their_writes_persist(sandbox, outside):
    with sandbox.with_mocked_fs() as fs:
        os.makedirs(f"{outside}/logs", 0o700)
        with open(os.path.join(outside, os.path.join("logs", "a.log")), "w") as file:
            file.write("one")
        with open(f"{outside}/logs/a.log", mode="a") as file:
            file.write(" two")
        with open(f"{outside}/logs/a.log") as file:
            assert file.read() == "one two"
    fs.makedirs.assert_called_once_with(f"{outside}/logs", 0o700)
    fs.join.assert_any_call("logs", "a.log")
    assert fs.open.call_count == 3
    log = sandbox.assert_written(f"{outside}/logs/a.log", "one two")
    assert log.parent.stat().st_mode & 0o777 == 0o700


def test_mocks_keep_the_rules_of_the_real_functions(sandbox):
    with sandbox.with_mocked_fs():
        assert os.path.join(b"a", b"") == os.fsencode(sandbox.root) + b"/a/"
        os.makedirs("a")
        os.makedirs("a", exist_ok=True)
        open("file", "x").close()
        for error, function, arguments in [
            (FileExistsError, os.makedirs, ["a"]),
            (FileExistsError, os.makedirs, ["file", 0o777, True]),
            (NotADirectoryError, os.makedirs, ["file/a"]),
            (FileNotFoundError, os.makedirs, [""]),
            (FileNotFoundError, open, ["", "w"]),
            (FileNotFoundError, open, ["no/such", "r+"]),
            (TypeError, os.path.join, ["a", b"b"]),
            (TypeError, os.path.join, ["a", None]),
        ]:
            with pytest.raises(error):
                function(*arguments)
    assert sorted(os.listdir(sandbox)) == ["a", "file"]


def test_reads_streams_and_passthrough_paths_are_real(sandbox, app):
    with sandbox.with_mocked_fs(passthrough=app / "src"):
        with open(app / "notes.txt") as file, open(os.devnull, "w") as null:
            assert null.write(file.read()) == 6
        assert os.path.join(app, "src", "main.py") == f"{app}/src/main.py"
    assert os.listdir(sandbox) == []


def test_open_is_patched_only_if_asked(sandbox):
    real = builtins.open
    with sandbox.with_mocked_fs(patch_open=False):
        assert builtins.open is real


def test_a_call_through_a_thread_pool_is_redirected(sandbox, outside):
    with sandbox.with_mocked_fs(), ThreadPoolExecutor() as pool:
        pool.submit(os.makedirs, outside).result()
    sandbox.assert_exists(outside)


def test_a_mocked_write_does_not_follow_a_link_out(sandbox, outside):
    sandbox.join("link").symlink_to(outside)
    with sandbox.with_mocked_fs():
        with pytest.raises(SandboxViolation):
            os.makedirs("link/a")
        with pytest.raises(SandboxViolation), open("link", "w"):
            pass
    with pytest.raises(AssertionError, match="follows a link out"):
        sandbox.assert_no_violations()


def test_imports_tracebacks_and_the_standard_library_keep_working(sandbox, app, monkeypatch):
    (app / "late.py").write_text(
        "from os.path import dirname, join\n"
        "with open(join(dirname(__file__), 'notes.txt')) as file:\n"
        "    NOTES = file.read()\n"
        "def fail():\n"
        "    raise KeyError('in late')\n"
    )
    monkeypatch.syspath_prepend(app)
    with sandbox.with_mocked_fs() as fs:
        late = importlib.import_module("late")
        del sys.modules["late"]
        with pytest.raises(KeyError) as caught:
            late.fail()
        assert "raise KeyError('in late')" in "".join(traceback.format_tb(caught.tb))
        assert str(Path("/a") / "b") == os.path.abspath("/a/c/../b") == "/a/b"
        shutil.copytree(app, sandbox.join("copy"))
    assert late.NOTES == "notes\n"
    assert late.join("a", "b") == "a/b"
    assert not fs.join.called
    sandbox.assert_written("copy/src/main.py", "print(1)\n")


def test_everything_is_restored_on_any_exit(pytest_mock_sandbox, tmp_path):
    def state():
        return dict(vars(os)), os.path.join, builtins.open, set(os.supports_dir_fd)

    before = state()
    sandbox = pytest_mock_sandbox(tmp_path / "box", strict=True)
    with pytest.raises(KeyboardInterrupt), sandbox, sandbox.with_mocked_fs():
        raise KeyboardInterrupt
    assert state() == before
    (tmp_path / "free").touch()


def test_events_reach_the_log_and_the_callback(pytest_mock_sandbox, tmp_path, caplog):
    seen = []
    caplog.set_level(logging.DEBUG, "stillframe.sandbox")
    with pytest_mock_sandbox(tmp_path, on_event=seen.append) as sandbox, sandbox.with_mocked_fs():
        os.makedirs("a")
    made = tmp_path / "a"
    assert seen == sandbox.events == [Event("makedirs", "a", made), Event("mkdir", str(made), made)]
    assert caplog.messages == [f"makedirs 'a' -> '{made}'", f"mkdir '{made}' -> '{made}'"]


@pytest.mark.parametrize(
    ("good", "bad"),
    [
        ("héllo\n", "héllo"),
        ("héllo\n".encode(), b""),
        (re.compile("é.l"), re.compile("^l")),
        (re.compile(b"llo"), re.compile(b"x")),
        (str.islower, str.isupper),
    ],
)
def test_matchers(sandbox, good, bad):
    sandbox.join("a").write_bytes("héllo\n".encode())
    assert sandbox.assert_written("/a", good) == sandbox.join("a")
    with pytest.raises(AssertionError, match=r"It holds 'héllo\\n'"):
        sandbox.assert_written("a", bad)


def test_only_a_file_in_the_sandbox_counts_as_written(sandbox, app):
    sandbox.join("link").symlink_to(app / "notes.txt")
    os.mkfifo(sandbox.join("fifo"))
    for path, problem in [("link", "leads out"), ("fifo", "not a file"), ("no", "not exist")]:
        with pytest.raises(AssertionError, match=problem):
            sandbox.assert_written(path)


def test_load_gives_a_writable_copy(sandbox, snapshot):
    sandbox.load(snapshot)
    assert sandbox.assert_written("notes.txt", "notes\n").stat().st_mode & 0o200
