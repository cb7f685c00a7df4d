"""A `Workspace` whose sandbox stays up, and its checkpoints."""

import asyncio
import errno
import fcntl
import os
import pickle
import subprocess
import sys
from pathlib import Path

import pytest

import stillframe
from stillframe import Workspace, aio

HOLD = "exec 3> held; flock 3; setsid sleep 600 &"


def sh(work, script, **options):
    return work.run(["sh", "-ec", script], **options)


def is_held(path):
    with open(path) as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


@pytest.fixture
def work(built):
    with Workspace("suite/t1", "work", persistent=True, copy_mounts=True) as opened:
        yield opened
    assert stillframe.list_sandboxes() == ()


def test_one_sandbox_serves_an_attempt_and_ends_with_it(work):
    assert sh(work, f"echo kept > /tmp/note; {HOLD}").joined
    done = sh(work, "cat /tmp/note; echo oops >&2; pwd", cwd="deps")
    assert (done.stdout, done.stderr) == (b"kept\n/workspace/deps\n", b"oops\n")
    assert sorted(done.output.splitlines()) == [b"/workspace/deps", b"kept", b"oops"]
    assert [sandbox.dir for sandbox in stillframe.list_sandboxes()] == [work.path]
    assert is_held("work/held")
    sh(work, "echo 42 > answer")
    assert stillframe.grade("suite/t1", work.path).resolved

    assert work.grade(["sh", "check"]).ok and not is_held("work/held")
    with pytest.raises(stillframe.InvalidInput, match="hidden files"):
        sh(work, "cat check")
    work.reset()
    assert sh(work, "test ! -e /tmp/note; test ! -e check").ok and sh(work, "true").joined


def test_variables_and_cwd_hold_for_every_step(built, fix, monkeypatch):
    monkeypatch.setenv("B", "passed")
    with Workspace(
        built, "work", persistent=True, env={"A": "set"}, pass_env="B", cwd="deps"
    ) as work:
        assert (
            sh(work, "echo $A $B $C $PWD", pass_env="C=own").stdout
            == b"set passed own /workspace/deps\n"
        )
        assert sh(work, "echo $A $C $LANG", env={"C": "only"}).stdout == b"only C.UTF-8\n"
        work.reset_to(fix)
        assert work.read_file("../answer") == b"42\n"


def test_a_rollback_and_a_fork(work):
    sh(work, "echo 42 > answer; echo more >> deps/lib")
    saved = work.checkpoint(tag="step/1")
    assert (saved.base, saved.files, saved.tags) == (work.snapshot.id, 2, ("step/1",))
    assert pickle.loads(pickle.dumps(saved)) == saved
    sh(work, "rm -r answer deps")
    for name in [saved, "step/1"]:
        work.rollback(name)
        assert sh(work, "cat answer deps/lib; rm answer").stdout == b"42\nlib\nmore\n"
    with Workspace(saved, "fork") as fork:
        assert (fork.snapshot.id, fork.hidden.id) == (work.snapshot.id, work.hidden.id)
        assert fork.read_file("answer") == b"42\n"
    assert stillframe.grade("suite/t1", saved).resolved

    stillframe.exec(stillframe.capture("repo"), "other", ["true"])
    with pytest.raises(stillframe.Refused, match="another task"):
        work.rollback(stillframe.checkpoint("other"))
    with pytest.raises(stillframe.InvalidInput, match="reset"):
        work.patch()


def test_files_are_read_and_written_only_as_a_command_could(work, tmp_path):
    (tmp_path / "secret").write_text("dummy")
    sh(work, f"ln -s {tmp_path}/secret link; mkfifo pipe; echo > shut; chmod 0 shut")
    data = os.urandom(3 << 20)
    for path in ["new/-a b\n$(x)", "/tmp/a", "-"]:
        work.write_file(path, data)
        assert work.read_file(path) == data
    for path, number in {
        "link": errno.ENOENT,
        "pipe": errno.EINVAL,
        "deps": errno.EISDIR,
        "shut": errno.EACCES,
    }.items():
        with pytest.raises(OSError) as raised:
            work.read_file(path)
        assert (raised.value.errno, raised.value.filename) == (number, path)
        with pytest.raises(OSError):
            work.write_file(path, "x")
    assert (tmp_path / "secret").read_text() == "dummy"
    with pytest.raises(OSError, match="over 10 bytes"):
        work.read_file("-", max_bytes=10)


def test_a_sandbox_that_has_ended_is_never_replaced_by_a_lone_command(work):
    stillframe.stop(work.path)
    for _ in range(2):
        with pytest.raises(stillframe.SystemFailure) as raised:
            sh(work, "true")
        assert raised.value.code == "sandbox_ended"


def test_the_sandbox_ends_with_its_python(built):
    script = f"""import os, stillframe
work = stillframe.Workspace("suite/t1", "work", persistent=True, copy_mounts=True).__enter__()
work.run(["sh", "-c", "{HOLD}"])
os.kill(os.getpid(), 9)"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == -9
    subprocess.run(["flock", "-w", "20", "work", "flock", "-n", "work/held", "true"], check=True)


def test_a_block_that_cannot_open_leaves_no_sandbox(built):
    with (
        pytest.raises(stillframe.InvalidInput),
        Workspace(built, "work", persistent=True, hidden="absent"),
    ):
        pass
    assert stillframe.list_sandboxes() == ()


def test_awaited_commands_run_together_and_a_cancelled_one_ends_alone(built):
    class Ready(asyncio.Event):
        def write(self, _chunk):
            self.set()

    async def main():
        async with aio.Workspace(built, "work", persistent=True, copy_mounts=True) as work:
            await sh(work, "mkfifo /tmp/pipe; sleep 600 &")
            read, _ = await asyncio.gather(
                sh(work, "cat /tmp/pipe"), sh(work, "echo 1 > /tmp/pipe")
            )
            assert read.stdout == b"1\n"
            ready = Ready()
            endless = asyncio.create_task(sh(work, f"{HOLD} echo; wait", log=ready))
            await ready.wait()
            with pytest.raises(stillframe.TreeBusy):
                await work.reset()
            saved = await work.checkpoint()
            endless.cancel()
            with pytest.raises(asyncio.CancelledError):
                await endless
            assert not is_held("work/held") and (await sh(work, "pgrep -c sleep")).stdout == b"1\n"
            await work.rollback(saved)
            await work.write_file("answer", "42\n")
            assert await work.read_file(Path("answer")) == b"42\n"
        assert await aio.list_sandboxes() == ()

    asyncio.run(main())
