"""Whole attempts, and the ways in which one could be scored wrongly without an error."""

import asyncio
import os
import shutil
from pathlib import Path

import pytest

import stillframe
from stillframe import Workspace, _workspace, aio

pytestmark = pytest.mark.usefixtures("bubblewrap")

CHECK = ["sh", "tests/check"]
FIX = ["sh", "-c", "echo 42 > answer"]


def capture(tasks, **options):
    return stillframe.capture_task(tasks, "t1", tag="suite/t1", **options)


def capture_another_version(tasks):
    Path("repo/answer").write_text("another\n")
    Path("oracles/t1/check").write_text("exit 9\n")
    return capture(tasks)


@pytest.fixture
def work(tasks):
    capture(tasks)
    with Workspace("suite/t1", "work", writable_mounts=True) as opened:
        yield opened


def test_an_attempt(work):
    assert work.run(CHECK).ok  # The visible test of that name.
    assert work.grade(CHECK).status == 1

    work.reset()
    assert work.run(["cat", "tests/check"]).output == b"true\n"
    work.run(FIX)
    patch = work.patch()
    assert [difference.path for difference in patch.differences] == [Path("answer")]
    assert work.grade(CHECK).ok

    work.reset_to(patch)
    assert work.grade(CHECK).ok


@pytest.mark.parametrize("cheat", ["cheat.log", "deps/cheat"])
def test_the_patch_alone_leaves_out_ignored_files_and_mounts(cheat, work):
    work.run(["touch", cheat])
    patch = work.patch()
    assert (patch.data, bool(patch.mounts_changed)) == (b"", cheat == "deps/cheat")
    assert work.grade(CHECK).ok
    work.reset_to(patch)
    assert not work.grade(CHECK).ok


def test_the_same_attempt_under_asyncio(tasks):
    async def attempt(name, command, store):
        async with aio.Workspace("suite/t1", name, store=store, writable_mounts=True) as work:
            await work.run(command)
            await work.reset_to(await work.patch())
            await work.deliver_hidden()
            return (await work.grade(CHECK)).ok

    async def main():
        async with aio.temporary_store(".") as store:
            await aio.capture_tasks(tasks, tag="suite/{task}", store=store)
            scores = await asyncio.gather(attempt("a", FIX, store), attempt("b", "true", store))
        assert scores == [True, False] and not store.exists()

    asyncio.run(main())


def test_hidden_files_reach_neither_the_agent_nor_the_patch(work):
    work.deliver_hidden()
    for step in (work.patch, lambda: work.run(["cat", "tests/check"])):
        with pytest.raises(stillframe.InvalidInput, match="have been delivered"):
            step()


def test_hidden_files_of_an_earlier_block_are_gone(tasks):
    snapshot = capture(tasks)
    for _ in range(2):
        with Workspace(snapshot, "work") as work:
            assert work.run(["cat", "tests/check"]).output == b"true\n"
            assert not work.grade(CHECK).ok


def test_a_step_that_is_cancelled_gives_no_wrong_grade(tasks):
    async def cancel(work, step):
        task = asyncio.create_task(step())
        await asyncio.sleep(0)
        with pytest.raises(stillframe.TreeBusy, match="another step"):
            await work.reset()
        task.cancel()
        await asyncio.wait([task])

    async def main():
        async with aio.Workspace(capture(tasks), "work") as work:
            await cancel(work, work.deliver_hidden)
            assert (await work.grade(CHECK)).status == 1
            await cancel(work, work.reset)
            for refused in (work.patch, lambda: work.run("true"), lambda: work.grade(CHECK)):
                with pytest.raises(stillframe.InvalidInput, match="not finished"):
                    await refused()

    asyncio.run(main())


def test_without_hidden_files_the_visible_tests_do_not_grade(tasks):
    work = Workspace(capture(tasks).path, "work")
    with work, pytest.raises(stillframe.InvalidInput, match="no hidden files"):
        work.grade(CHECK)
    with Workspace(work.snapshot, "work", hidden="suite/t1.hidden") as work:
        assert not work.grade(CHECK).ok


def test_a_link_in_place_of_the_tests_leads_the_hidden_files_nowhere(work, tmp_path):
    (tmp_path / "outside").mkdir()
    work.run(["sh", "-c", f"rm -r tests; ln -s {tmp_path}/outside tests"])
    assert work.grade(CHECK).status == 1
    assert os.listdir("outside") == []


def test_a_tag_that_moves_and_a_gc_change_nothing(work, tasks):
    work.run(FIX)
    capture_another_version(tasks)
    assert len(stillframe.gc(keep=0).in_use) == 2
    work.reset_to(work.patch())
    assert work.grade(CHECK).ok


def test_the_locks_end_with_the_block(tasks):
    with Workspace(stillframe.capture_task(tasks, "t1"), "work") as work:
        pass
    assert len(stillframe.gc(keep=0).removed) == 2
    with pytest.raises(stillframe.InvalidInput, match="with block"):
        work.reset()


def test_a_tag_that_moves_as_the_block_begins_keeps_its_own_twin(tasks, monkeypatch):
    def move_after(*arguments):
        done = yield from execute(*arguments)
        capture_another_version(tasks)
        return done

    first, execute = capture(tasks), _workspace.execute
    monkeypatch.setattr(_workspace, "execute", move_after)
    with Workspace("tag:suite/t1", "work") as work:
        assert (work.snapshot.id, work.hidden.id) == (first.id, first.hidden.id)
        assert (work.path / "answer").read_text() == "41\n"


def test_signatures_are_checked_as_the_block_begins(tasks):
    snapshot = capture(tasks, unsigned=True)
    with pytest.raises(stillframe.VerificationFailed), Workspace("suite/t1", "work"):
        pass
    # That id vouches for the workspace, and not for its hidden files.
    with (
        pytest.raises(stillframe.VerificationFailed),
        Workspace("suite/t1", "work", id=snapshot.id),
    ):
        pass
    with Workspace("suite/t1", "work", allow_unsigned=True) as work:
        assert work.grade(CHECK).status == 1


def test_two_attempts_cannot_share_a_directory(work):
    work.run(FIX)
    Path("link").symlink_to("work")
    for name in ("work", "link"):
        with pytest.raises(stillframe.TreeBusy), Workspace("suite/t1", name):
            pass
    assert work.grade(CHECK).ok


def test_an_emptied_workspace_does_not_pass_for_the_original(snapshot, tmp_path):
    with Workspace(snapshot, tmp_path / "work") as work:
        work.run(["rm", "-r", "src", "notes.txt"])
        assert not work.run(["test", "-e", "notes.txt"]).ok
        work.path.rmdir()
        with pytest.raises(stillframe.InvalidInput, match="had been removed"):
            work.run(["test", "-e", "notes.txt"])


def test_options_hold_for_every_step(tasks):
    Path("tools").mkdir()
    options = {"allow_read": iter(["tools"]), "env": {"A": "all"}, "no_network": True}
    show = ["sh", "-c", "test -d ../tools && echo $A $(readlink /proc/self/ns/net)"]
    with Workspace(capture(tasks), "work", **options) as work:
        variable, network = work.run(show, env=None, no_network=None).output.split()
        assert variable == b"all" and network != os.readlink(b"/proc/self/ns/net")
        assert work.grade(show, env={"A": "one"}).output.startswith(b"one ")
        with pytest.raises(TypeError, match="reset"):
            work.grade(show, reset=True)


def test_a_patch_that_does_not_apply_is_not_graded(work):
    work.run(FIX)
    patch = work.patch(out="attempt.patch")
    text = patch.path.read_text()
    for wrong in (text.replace("-41", "-40"), "no patch at all"):
        with pytest.raises(stillframe.InvalidInput) as caught:
            work.reset_to(wrong)
        assert caught.value.code == "invalid_patch"
        with pytest.raises(stillframe.InvalidInput, match="not finished"):
            work.grade(CHECK)
    for form in (patch, patch.path, text, text.encode()):
        work.reset_to(form)
        assert (work.path / "answer").read_text() == "42\n"
    with pytest.raises(stillframe.InvalidInput):
        work.reset_to(None)


def test_a_missing_git_is_not_blamed_on_the_patch(work, monkeypatch):
    work.run(FIX)
    patch = work.patch()
    Path("bin").mkdir()
    Path("bin/bwrap").symlink_to(shutil.which("bwrap"))
    monkeypatch.setenv("PATH", str(Path("bin").absolute()))
    with pytest.raises(stillframe.SystemFailure, match="install git"):
        work.reset_to(patch)


@pytest.mark.parametrize("hash", ["sha1", "sha256"])
def test_a_patch_gives_back_the_very_bytes(hash, app, tmp_path, commit):
    (app / ".gitattributes").write_text("*.txt text eol=crlf\n*.py ident\n")
    (app / "data").write_bytes(b"\0old")
    commit(app, f"--object-format={hash}")
    edit = r"printf 'a\nb \n' >> notes.txt; echo '$Id$' >> src/main.py; printf '\0new' > data"
    with Workspace(stillframe.capture(app, checkout=True), tmp_path / "work") as work:
        work.run(["sh", "-c", f"{edit}; ln -s /etc link; chmod +x notes.txt"])
        left = stillframe.scan(work.path).digest
        work.reset_to(work.patch())
        assert stillframe.scan(work.path).digest == left


def test_a_patch_applies_below_another_repository(tasks, tmp_path, commit):
    (tmp_path / "runs").mkdir()
    (tmp_path / "runs/file").touch()
    commit("runs")
    with Workspace(capture(tasks), "runs/work", allow_read="runs") as work:
        work.run(FIX)
        work.reset_to(work.patch())
        assert work.grade(CHECK).ok
