import contextlib
import importlib
import os
import re
import shutil
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

import pytest

import stillframe
from stillframe.testing import SandboxViolation

# Each writes in the folder `d`, which holds `file`, `empty/` and `full/inner`. `box` is the
# sandbox, which holds `own`.
WRITES = """
open(d / "new", "w").close()
open(d / "file", "a").close()
open(os.fsencode(d / "file"), "r+b").close()
os.close(os.open(d / "new", os.O_CREAT))
os.close(os.open("new", os.O_CREAT | os.O_WRONLY, dir_fd=fd))
os.mkdir("new", dir_fd=fd)
os.makedirs(d / "new/deep")
os.mkfifo(d / "new")
os.mkfifo("new", dir_fd=fd)
os.mknod(path=d / "new")
os.remove(d / "file")
os.unlink("file", dir_fd=fd)
os.rmdir(d / "empty")
os.rename(d / "file", box / "taken")
os.replace(box / "own", d / "file")
os.link(d / "file", box / "hard")
os.link(box / "own", d / "hard")
os.symlink("own", d / "new")
os.truncate(d / "file", 0)
os.chmod(d / "file", 0o600)
os.fchmod(fd, 0o700)
os.chown(d / "file", -1, -1)
os.lchown(d / "file", -1, -1)
os.utime(d / "file", (0, 0))
(d / "new").write_text("x")
(d / "new").touch()
(d / "file").touch()
(d / "new").mkdir()
(d / "file").unlink()
(d / "file").rename(d / "new")
(d / "new").symlink_to("file")
shutil.copy2(box / "own", d)
shutil.copytree(box / "in", d / "new")
shutil.move(box / "own", d / "new")
shutil.rmtree(d / "full")
tempfile.NamedTemporaryFile(dir=d).close()
""".strip().splitlines()


@pytest.fixture
def world(tmp_path, monkeypatch):
    box = tmp_path / "box"
    for folder in (box / "in", tmp_path / "box-2"):
        (folder / "empty").mkdir(parents=True)
        (folder / "full").mkdir()
        (folder / "full/inner").touch()
        (folder / "file").write_text("kept")
    (box / "own").touch()
    (box / "link").symlink_to("../box-2")
    monkeypatch.chdir(box)
    return box


def attempt(write, box, folder):
    fd = os.open(folder, os.O_RDONLY)
    try:
        modules = {"os": os, "shutil": shutil, "tempfile": tempfile}
        exec(write, modules, {"box": box, "d": folder, "fd": fd})
    finally:
        os.close(fd)


def stamps(folder):
    return {path: (path.stat().st_ctime_ns, path.stat().st_mode) for path in folder.rglob("*")}


@pytest.mark.parametrize("write", WRITES)
def test_a_write_is_refused_outside_and_allowed_inside(pytest_mock_sandbox, world, write):
    outside = world.parent / "box-2"
    before = stamps(outside)
    with pytest_mock_sandbox(world, strict=True) as sandbox:
        for route in (outside, world / "link", Path("../box-2"), Path("link/../box-2")):
            with contextlib.suppress(OSError):
                attempt(write, world, route)
            with pytest.raises(AssertionError, match=re.escape(str(outside))):
                sandbox.assert_no_violations()
        assert stamps(outside) == before
        attempt(write, world, world / "in")


def test_a_dangling_link_does_not_lead_out(pytest_mock_sandbox, tmp_path):
    with pytest.raises(SandboxViolation), pytest_mock_sandbox(tmp_path / "box", strict=True) as box:
        box.join("link").symlink_to(tmp_path / "new")
        box.join("link").write_text("x")
    assert not (tmp_path / "new").exists()


def test_links_that_lead_out_can_be_handled_as_links(pytest_mock_sandbox, world):
    with pytest_mock_sandbox(world, strict=True):
        os.symlink(world.parent / "box-2/file", "in/out")
        shutil.copytree("in", "copy", symlinks=True)
        os.lchown("copy/out", -1, -1)
        os.rename("copy/out", "copy/moved")
        assert os.readlink("copy/moved").endswith("box-2/file")
        shutil.rmtree("copy")


@pytest.mark.stillframe_strict
def test_what_stores_nothing_outside_is_allowed(sandbox, app, request, monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    monkeypatch.syspath_prepend(app / "src")
    importlib.import_module("main")
    del sys.modules["main"]
    assert (app / "src/__pycache__").is_dir()

    os.makedirs(app, exist_ok=True)
    Path(os.devnull).write_text((app / "notes.txt").read_text())
    subprocess.run(["true"], stdout=subprocess.DEVNULL, check=True)
    request.getfixturevalue("tmp_path_factory").mktemp("more")
    request.getfixturevalue("capfd")
    assert stillframe.scan(sandbox).files == 0
    assert sandbox.violations == []


def test_allow_and_other_strict_sandboxes_are_writable(pytest_mock_sandbox, tmp_path):
    with (
        pytest_mock_sandbox(tmp_path / "a", strict=True, allow=tmp_path / "cache"),
        pytest_mock_sandbox(tmp_path / "b/deep", strict=True),
    ):
        for name in ("a/x", "b/deep/x", "cache"):
            (tmp_path / name).mkdir()
    assert (tmp_path / "cache").is_dir()


def test_other_threads_and_safe_makedirs_are_watched(pytest_mock_sandbox, tmp_path):
    def write():
        with contextlib.suppress(OSError):
            sandbox.safe_makedirs(tmp_path / "out")

    sandbox = pytest_mock_sandbox(tmp_path / "box", strict=True)
    with pytest.raises(AssertionError, match=r"os\.mkdir at .*test_strict\.py"), sandbox:
        thread = threading.Thread(target=write)
        thread.start()
        thread.join()
