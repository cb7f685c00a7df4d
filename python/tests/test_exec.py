"""How a command's end is told from the sandbox's, and how its processes are ended.

No test sleeps. A command prints `ready`, and at that moment the test acts.
"""

import asyncio
import contextlib
import fcntl
import os
import signal
import subprocess
import threading
import tracemalloc
from datetime import timedelta
from pathlib import Path

import pytest

import stillframe
from stillframe import _process, aio

pytestmark = pytest.mark.usefixtures("bubblewrap")

# Each process holds a lock on `alive`. One has left the session, and none can be asked to stop.
STUBBORN = """
    trap '' INT TERM; exec 9> alive; flock 9
    setsid sh -c 'echo ready; exec sleep 600' &
    while :; do sleep 600; done
"""
# This one is asked to stop, and says so.
POLITE = "trap 'echo bye; exit 0' INT TERM; echo ready; while :; do sleep 600 & wait; done"


def sh(script):
    return ["sh", "-c", script]


class When:
    """A log that calls a function as each of some words is printed."""

    def __init__(self, **actions):
        self.actions, self.seen = actions, b""

    def write(self, chunk):
        self.seen += chunk
        for word in list(self.actions):
            if word.encode() in self.seen:
                self.actions.pop(word)()


@pytest.fixture
def work(tmp_path):
    return tmp_path / "work"


@pytest.fixture
def no_grace(monkeypatch):
    monkeypatch.setattr(_process, "_GRACE", 0)


@pytest.fixture(params=["blocking", "asyncio"])
def execute(request):
    if request.param == "blocking":
        return stillframe.exec
    return lambda *arguments, **options: asyncio.run(aio.exec(*arguments, **options))


def assert_all_gone(work, children):
    with open(work / "alive") as alive:
        fcntl.flock(alive, fcntl.LOCK_EX | fcntl.LOCK_NB)
    # Had it been killed, its exit would say nothing of the processes below it.
    assert children[-1].returncode not in (None, -signal.SIGKILL)


@pytest.mark.parametrize("status", [0, 1, 124, 125, 126, 127, 130, 143])
def test_a_commands_status_is_never_an_error(status, snapshot, work):
    done = stillframe.exec(snapshot, work, sh(f"""echo '{{"ok":false}}'; exit {status}"""))
    assert (done.status, done.timed_out, done.ok) == (status, False, status == 0)
    assert (done.output, done.dir, done.snapshot.id) == (b'{"ok":false}\n', work, snapshot.id)
    with pytest.raises(TypeError):
        bool(done)


def test_a_failure_of_exec_is_never_a_status(execute, snapshot, app, work, monkeypatch):
    def failure(*arguments, **options):
        with pytest.raises(stillframe.StillframeError) as caught:
            execute(snapshot, *arguments, **options)
        return type(caught.value), caught.value.code

    assert failure(work, "missing") == (stillframe.InvalidInput, "command_not_found")
    assert failure(work, "missing", env={}) == (stillframe.InvalidInput, "command_not_found")
    assert failure(work, "./notes.txt") == (stillframe.InvalidInput, "command_not_executable")
    assert failure(app, "true") == (stillframe.Refused, "not_a_workspace")
    assert failure(work, "true", threads="many") == (stillframe.InvalidInput, "usage")
    monkeypatch.setenv("PATH", "")
    assert failure(work, "/bin/true") == (stillframe.Refused, "cannot_confine")


def test_an_exec_that_someone_else_ends_gives_no_status(execute, snapshot, work, children):
    log = When(ready=lambda: children[-1].terminate())
    with pytest.raises(stillframe.SystemFailure) as caught:
        execute(snapshot, work, sh("echo ready; exec sleep 600"), log=log)
    assert caught.value.code == "interrupted"


def test_exit_0_after_the_timeout_is_no_pass(execute, snapshot, work):
    done = execute(snapshot, work, sh(POLITE), timeout="300ms")
    assert (done.timed_out, done.status, done.ok) == (True, 124, False)


def test_a_timeout_ends_every_process(execute, snapshot, work, children):
    assert execute(snapshot, work, ["touch", "alive"]).ok
    assert execute(snapshot, work, sh(STUBBORN), timeout=0.3, kill_after=0).timed_out
    assert_all_gone(work, children)


def test_endless_output_does_not_put_off_a_timeout(execute, snapshot, work):
    assert execute(snapshot, work, "yes", timeout=timedelta(milliseconds=100)).timed_out


def test_a_command_gets_only_the_variables_that_are_named(snapshot, work, monkeypatch):
    monkeypatch.setenv("DUMMY_TOKEN", "secret")
    monkeypatch.setenv("DUMMY_MIRROR", "near")

    def seen(**options):
        command = sh('echo "$DUMMY_TOKEN,$DUMMY_MIRROR,$OWN"')
        return stillframe.exec(snapshot, work, command, **options).output

    assert seen() == b",,\n"
    assert seen(pass_env="DUMMY_MIRROR") == b",near,\n"
    assert seen(pass_env=["DUMMY_*"]) == b"secret,near,\n"
    assert seen(pass_env="DUMMY_MIRROR", env={"OWN": "set"}) == b",near,set\n"


def test_cwd_and_copy_mounts_reach_the_sandbox(app, work):
    snapshot = stillframe.capture(app, mounts="src")
    command = sh("pwd; mv ../src ../moved")
    done = stillframe.exec(snapshot, work, command, cwd="src", copy_mounts=True)
    assert (done.status, done.output, done.mount_mode) == (0, f"{work}/src\n".encode(), "copy")


def test_huge_output_costs_little_memory_and_the_log_has_it_all(execute, snapshot, work):
    with open(work.with_name("log"), "wb") as log:
        tracemalloc.start()
        done = execute(snapshot, work, sh("head -c 32M /dev/zero; echo end >&2"), log=log)
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        assert log.tell() == len(done.output) + done.omitted == (32 << 20) + 4
    assert len(done.output) == 1 << 20 and done.output.endswith(b"\0end\n")
    assert peak < 8 << 20


def test_input_that_is_never_read_blocks_nothing(execute, snapshot, work):
    assert execute(snapshot, work, "true", input=bytes(1 << 20)).ok
    assert execute(snapshot, work, "cat", input="é!", max_output=2).output == b"\xa9!"
    assert execute(snapshot, work, "cat").output == b""


def test_a_pipe_that_is_held_open_blocks_nothing(execute, snapshot, work, children, monkeypatch):
    def hold_both():  # As a fork in another thread would.
        for pipe in (children[-1].stdout, children[-1].stderr):
            held.callback(os.close, os.open(f"/proc/self/fd/{pipe.fileno()}", os.O_WRONLY))
        (work / "go").write_text("\n")

    monkeypatch.setattr(_process, "_LOOK_FOR_EXIT", 0.01)
    command = sh("setsid sleep 600 & mkfifo go; echo ready; read _ < go")
    with contextlib.ExitStack() as held:
        assert execute(snapshot, work, command, log=When(ready=hold_both)).ok


def test_a_log_that_fails_stops_the_command_and_is_left_alone(execute, snapshot, work, children):
    log = When(ready=lambda: os.write(-1, b""))
    with pytest.raises(OSError, match="Bad file descriptor"):
        execute(snapshot, work, sh(POLITE), log=log)
    assert (children[-1].returncode, log.seen) == (0, b"ready\n")


def test_a_keyboard_interrupt_ends_every_process(snapshot, work, children, no_grace):
    log = When(ready=lambda: signal.raise_signal(signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        stillframe.exec(snapshot, work, sh(STUBBORN), log=log)
    assert_all_gone(work, children)


def test_a_second_interrupt_skips_the_grace_but_not_the_wait(snapshot, work, children, monkeypatch):
    def interrupt_again(child, number):
        send(child, number)
        signal.raise_signal(signal.SIGINT)

    monkeypatch.setattr(_process, "_GRACE", 3600)
    send = subprocess.Popen.send_signal
    monkeypatch.setattr(
        subprocess.Popen,
        "send_signal",
        lambda child, number: child.poll() is None and interrupt_again(child, number),
    )
    log = When(ready=lambda: signal.raise_signal(signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        stillframe.exec(snapshot, work, sh(STUBBORN), log=log)
    assert_all_gone(work, children)


@pytest.mark.parametrize("again", [False, True])
def test_cancelling_ends_every_process(again, snapshot, work, children, no_grace):
    async def main():
        ready = asyncio.Event()
        log = When(ready=ready.set)
        task = asyncio.create_task(aio.exec(snapshot, work, sh(STUBBORN), log=log))
        await ready.wait()
        task.cancel()
        while again and not task.done():
            task.cancel()
            await asyncio.sleep(0)
        with pytest.raises(asyncio.CancelledError):
            await task
        assert_all_gone(work, children)

    asyncio.run(main())


def test_a_task_that_is_dropped_with_its_loop_ends_every_process(
    snapshot, work, children, no_grace
):
    async def main():
        ready = asyncio.Event()
        call = aio.exec(snapshot, work, sh(STUBBORN), log=When(ready=ready.set))
        while not ready.is_set():
            waited_for = call.send(None)
            if not ready.is_set():
                await asyncio.wait([waited_for])
        call.close()
        assert_all_gone(work, children)

    asyncio.run(main())


def test_cancelling_run_ends_a_command_that_ignores_it(work, children, no_grace):
    async def main():
        task = asyncio.create_task(aio.run(work, command, contract=contract, update=True))
        await asyncio.to_thread(fifo.read_text)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        assert_all_gone(work, children)

    work.mkdir()
    contract = work.with_name("contract.json")
    os.mkfifo(fifo := work.with_name("ready"))
    command = sh(STUBBORN.replace("echo ready", "echo > ../ready"))
    asyncio.run(main())


def test_commands_run_side_by_side_on_one_thread(snapshot, tmp_path):
    async def main():
        ready = [asyncio.Event() for _ in range(6)]
        command = sh("mkfifo go; echo ready; cat go")
        runs = asyncio.gather(
            *(
                aio.exec(snapshot, tmp_path / str(n), command, log=When(ready=event.set))
                for n, event in enumerate(ready)
            )
        )
        for event in ready:
            await event.wait()
        assert threading.active_count() == threads
        for n in range(len(ready)):
            Path(tmp_path, str(n), "go").write_text(str(n))
        assert [done.output for done in await runs] == [b"ready\n%d" % n for n in range(6)]

    threads = threading.active_count()
    asyncio.run(main())
