import dataclasses
import fcntl
import hashlib
import os
import pickle
import signal
import subprocess
import sys
from datetime import datetime, timedelta, timezone
from pathlib import Path

import pytest

import stillframe
from stillframe import Difference, _steps

ODD_NAMES = ["-", "--help", "a b;$(c)'\n", "é", os.fsdecode(b"caf\xe9"), "abc123"]


def tamper(file):
    file.chmod(0o644)
    file.write_text("NOTES\n")
    file.chmod(0o444)


def test_capture_verify_materialize(app, tmp_path):
    snapshot = stillframe.capture(app, out=tmp_path / "out")
    manifest = (snapshot.path / "manifest.json").read_bytes()
    assert snapshot.id == f"sha256:{hashlib.sha256(manifest).hexdigest()}"
    assert (snapshot.path, snapshot.files, snapshot.bytes) == (tmp_path / "out", 2, 15)
    assert snapshot.verify().digest == snapshot.digest
    assert stillframe.verify(snapshot.path).signer == snapshot.signer is not None

    copy = snapshot.materialize(tmp_path / "run")
    assert (copy.dest / "src/main.py").read_text() == "print(1)\n"
    snapshot.remove()
    assert not snapshot.path.exists()


def test_materialize_saves_what_it_replaces_unless_told_not_to(app, tmp_path):
    snapshot = stillframe.capture(app, "src")
    mine = tmp_path / "run/src/mine"
    mine.parent.mkdir(parents=True)
    mine.write_text("mine")
    mine.chmod(0o4644)

    copy = snapshot.materialize(tmp_path / "run")
    assert [(str(found.path), found.change) for found in copy.changes] == [
        ("src/main.py", "added"),
        ("src/mine", "removed"),
    ]
    assert [(str(lost.path), lost.reason) for lost in copy.unsaved] == [
        ("src/mine", "special_mode")
    ]
    stillframe.restore(copy.undo, copy.dest)
    assert mine.read_text() == "mine"
    assert snapshot.materialize(copy.dest, discard=True).undo is None and not mine.exists()


def test_results_are_frozen_and_can_be_pickled(snapshot):
    with pytest.raises(dataclasses.FrozenInstanceError):
        snapshot.id = "other"
    with snapshot:
        assert {pickle.loads(pickle.dumps(snapshot))} == {snapshot}


def test_a_failed_check_carries_its_differences(snapshot):
    tamper(snapshot.tree / "notes.txt")
    with pytest.raises(stillframe.VerificationFailed) as caught:
        snapshot.verify()
    error = pickle.loads(pickle.dumps(caught.value))
    assert (error.code, error.paths) == ("differs", (Path("notes.txt"),))
    assert error.differences == (Difference(Path("notes.txt"), "modified", ("content",)),)
    assert "modified 'notes.txt' (content)" in str(error)


def test_a_snapshot_refuses_another_at_its_path(app, tmp_path):
    first = stillframe.capture(app, out=tmp_path / "out")
    first.remove()
    stillframe.capture(app, "src", out=tmp_path / "out")
    for use in (first.verify, lambda: first.materialize(tmp_path / "run")):
        with pytest.raises(stillframe.VerificationFailed) as caught:
            use()
        assert caught.value.code == "unexpected_digest"


def test_a_writer_can_be_paused(app):
    with open(app / "notes.txt", "a") as notes:
        writer = subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=notes)
    with writer:
        snapshot = stillframe.capture(app, pause=writer.pid)
        assert snapshot.paused_ms > 0
        assert stillframe.diff(snapshot, app, pause=[writer.pid], wait=1) == ()
    assert stillframe.capture(app).paused_ms is None


def test_an_open_writer_makes_the_tree_busy(app):
    with open(app / "notes.txt", "a"):
        for job in (stillframe.capture, stillframe.quiesce, stillframe.scan):
            with pytest.raises(stillframe.TreeBusy) as caught:
                job(app)
            assert caught.value.paths == (Path("notes.txt"),)
        assert stillframe.capture(app, allow_writers=True).evidence == "reread"


@pytest.mark.parametrize(
    ("root", "options", "kind", "code"),
    [
        ("missing", {}, stillframe.InvalidInput, "not_found"),
        ("a\0b", {}, stillframe.InvalidInput, "usage"),
        (".", {"wait": "soon"}, stillframe.InvalidInput, "usage"),
        (".", {"mounts": "a:b"}, stillframe.InvalidInput, "usage"),
        (".", {"max_bytes": 3}, stillframe.Refused, "byte_limit"),
        (".", {"max_entries": 0}, stillframe.Refused, "entry_limit"),
        (".", {"expect": "0" * 64}, stillframe.VerificationFailed, "unexpected_digest"),
    ],
)
def test_exceptions_follow_the_exit_status(app, root, options, kind, code):
    with pytest.raises(kind) as caught:
        stillframe.capture(app / root, **options)
    assert caught.value.code == code


def test_a_system_failure(app):
    script = (
        "import resource, stillframe, sys\n"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (1, 1))\n"
        "stillframe.capture(sys.argv[1], unsigned=True)"
    )
    done = subprocess.run([sys.executable, "-Bc", script, app], capture_output=True, text=True)
    assert "SystemFailure: cannot" in done.stderr


def test_an_unknown_keyword_is_a_type_error(app):
    with pytest.raises(TypeError, match="'excludes'"):
        stillframe.capture(app, excludes=["x"])


@pytest.mark.parametrize("name", ODD_NAMES)
@pytest.mark.parametrize("kind", [Path, os.fsencode])
def test_any_name_works_anywhere(name, kind, tmp_path, monkeypatch):
    (tmp_path / "in" / name).mkdir(parents=True)
    (tmp_path / "in" / name / name).write_text("x")
    monkeypatch.chdir(tmp_path / "in")
    assert stillframe.capture(kind(name), [kind(name)]).files == 1

    monkeypatch.chdir(tmp_path)
    snapshot = stillframe.capture(tmp_path / "in" / name, out=kind(name))
    assert snapshot.path == tmp_path / name
    assert stillframe.verify(kind(name)).id == snapshot.id

    (tmp_path / "runs").mkdir()
    monkeypatch.chdir(tmp_path / "runs")
    dest = snapshot.materialize(kind(name)).dest
    (dest / name).unlink()
    assert stillframe.diff(snapshot, kind(name)) == (Difference(Path(name), "removed"),)


def test_names_survive_a_locale_that_is_not_utf8(tmp_path):
    (tmp_path / "in").mkdir()
    script = "import stillframe; assert stillframe.capture('in', out=b'\\xc3\\xa9').tree.is_dir()"
    env = {**os.environ, "LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=env, check=True)


def test_text_may_be_an_id_but_a_path_may_not(snapshot):
    digits = snapshot.id.removeprefix("sha256:")[:12]
    assert stillframe.verify(digits).path == snapshot.path
    with pytest.raises(stillframe.InvalidInput):
        stillframe.remove(Path(digits))


def test_a_pattern_may_start_with_a_dash(app):
    (app / "-x").touch()
    assert stillframe.capture(app, exclude="-x").files == 2
    assert stillframe.capture(app, exclude=["-x", "*.txt"]).files == 1


@pytest.mark.parametrize("gap", [0, 1e-5, timedelta(milliseconds=1), "1ms"])
def test_quiesce_takes_any_kind_of_duration(app, gap):
    assert stillframe.quiesce(app, "src", gap=gap).files == 1


def test_mounts_are_reported(app, tmp_path):
    snapshot = stillframe.capture(app, "notes.txt", mounts={"src": "lib"}, scratch="lib/.cache")
    assert snapshot.materialize(tmp_path / "run").mounts == (
        stillframe.Mount(
            source=snapshot.tree / "lib", target=Path("lib"), scratch=(Path("lib/.cache"),)
        ),
    )


def test_capture_task(app, tmp_path):
    tasks = tmp_path / "tasks.yaml"
    tasks.write_text("- {id: -one, repo: app, sandbox_copy: [src]}\n")
    assert os.listdir(stillframe.capture_task(tasks, "-one").tree) == ["src"]
    with pytest.raises(stillframe.InvalidInput):
        stillframe.capture_task(tasks, "-one", root=app / "src")


def test_scan_and_diff(app, snapshot, tmp_path):
    assert stillframe.scan(app).digest == snapshot.digest
    stillframe.scan(app, out=tmp_path / "before.json")
    assert stillframe.diff(tmp_path / "before.json", app) == ()
    (app / "new").touch()
    assert stillframe.diff(tmp_path / "before.json", app) == (Difference(Path("new"), "added"),)


def test_run_records_then_checks_a_contract(snapshot, tmp_path, capfd):
    def run(name, text, **options):
        command = ["sh", "-c", 'echo hello; echo "$TEXT" >made; exit 7']
        env = {**os.environ, "TEXT": text}
        options.update(contract=tmp_path / "contract.json", from_snapshot=snapshot, env=env)
        return stillframe.run(tmp_path / name, command, **options)

    assert run("first", "a", update=True).exit_code == 7
    assert run("second", "a").exit_code == 7
    assert "hello" in capfd.readouterr().err
    with pytest.raises(stillframe.VerificationFailed) as caught:
        run("third", "b")
    assert (caught.value.code, caught.value.paths) == ("contract_broken", (Path("made"),))
    (difference,) = caught.value.differences
    assert difference.fields == ("content",) and difference.expected != difference.found


def test_a_with_block_keeps_a_snapshot(snapshot):
    with snapshot:
        with snapshot:
            pass
        assert [held.id for held in stillframe.gc(keep=0).in_use] == [snapshot.id]
        with pytest.raises(stillframe.TreeBusy):
            snapshot.remove()
    assert [gone.id for gone in stillframe.gc(keep=0).removed] == [snapshot.id]
    with pytest.raises(stillframe.InvalidInput, match="has been removed"), snapshot:
        pass


def test_the_lock_ends_up_on_the_folder_that_has_the_name(app, snapshot, monkeypatch):
    def replace_then_lock(descriptor, operation):
        monkeypatch.setattr(fcntl, "flock", flock)
        snapshot.remove()
        stillframe.capture(app)
        flock(descriptor, operation)

    flock = fcntl.flock
    monkeypatch.setattr(fcntl, "flock", replace_then_lock)
    with snapshot:
        assert stillframe.gc(keep=0).removed == ()


def test_a_temporary_store_is_removed_on_any_exit(app, tmp_path):
    with pytest.raises(KeyError), stillframe.temporary_store(tmp_path) as store:
        snapshot = stillframe.capture(app, store=store)
        assert stillframe.capture(app, store=store).reused
        (listed,) = stillframe.list_snapshots(store=store)
        assert listed.path == snapshot.path
        assert abs(datetime.now(timezone.utc) - listed.captured_at) < timedelta(hours=1)
        raise KeyError
    assert os.listdir(tmp_path) == ["app"]
    assert stillframe.list_snapshots() == ()


def test_a_tagged_checkout_is_listed_kept_and_collected(app, tmp_path, commit):
    commit(app)
    (app / "notes.txt").write_text("not committed\n")

    with stillframe.temporary_store(tmp_path) as store:
        options = {"ref": "HEAD", "git": "none", "workdir": "/src/app", "store": store}
        snapshot = stillframe.capture(app, tag=["suite/a", "suite/b"], **options)
        assert (snapshot.workdir, snapshot.tags) == (Path("/src/app"), ("suite/a", "suite/b"))
        (listed,) = stillframe.list_snapshots(tag="suite/*", store=store)
        assert (listed.tags, listed.source) == (("suite/a", "suite/b"), app)
        assert stillframe.gc(keep=0, store=store).removed == ()
        assert stillframe.gc(keep=0, tag="*/a", store=store).deleted_tags == ("suite/a",)

        copy = stillframe.materialize("suite/b", tmp_path / "run", store=store)
        assert (copy.dest / "notes.txt").read_text() == "notes\n"
    assert not store.exists()


def test_a_temporary_store_spares_a_snapshot_in_use(app, tmp_path):
    with pytest.raises(stillframe.TreeBusy), stillframe.temporary_store(tmp_path) as store:
        snapshot = stillframe.capture(app, store=store).__enter__()
    snapshot.verify()
    snapshot.__exit__()


def test_an_interrupt_stops_the_command_and_leaves_nothing(app, tmp_path, monkeypatch, children):
    def interrupt_once_staged(_wait):
        monkeypatch.setattr(_steps, "_poll", poll)
        while not os.listdir(out) and children[0].poll() is None:
            os.sched_yield()
        signal.default_int_handler(signal.SIGINT, None)

    (out := tmp_path / "out").mkdir()
    poll = _steps._poll
    monkeypatch.setattr(_steps, "_poll", interrupt_once_staged)
    # The open writer keeps the capture waiting, so it cannot finish first.
    with open(app / "notes.txt", "a"), pytest.raises(KeyboardInterrupt):
        stillframe.capture(app, out=out / "snapshot", wait="1m")
    assert [child.returncode for child in children] == [-signal.SIGINT]
    assert os.listdir(out) == []


def test_a_command_that_is_killed_is_a_system_failure(app, monkeypatch, children):
    monkeypatch.setattr(_steps, "_poll", lambda _wait: children[0].kill())
    with pytest.raises(stillframe.SystemFailure, match="signal 9") as caught:
        stillframe.quiesce(app, gap="1m")
    assert caught.value.code == "interrupted"


def test_python_m_runs_the_command_without_path():
    done = subprocess.run([sys.executable, "-m", "stillframe", "-V"], env={}, capture_output=True)
    assert done.stdout.startswith(b"stillframe ")


def test_ls_lists_a_tree_and_its_archive_alike(tmp_path):
    (tmp_path / "tree/data").mkdir(mode=0o750, parents=True)
    (tmp_path / "tree/data/rows").write_text("rows")
    (tmp_path / "tree/link").symlink_to("data/rows")
    (tmp_path / "tree/a.log").touch()
    options = {"exclude": "*.log", "symlinks": "follow"}
    live = stillframe.ls(tmp_path / "tree", **options)
    assert live.entries[0] == stillframe.ListedEntry(
        path=Path("data"), kind="directory", size=4, mode=0o750, files=1
    )
    assert live.left_out == (stillframe.LeftOut(path=Path("a.log"), reason="excluded"),)
    archive = stillframe.capture(tmp_path / "tree", out=tmp_path / "a.tar.zst", **options)
    assert stillframe.ls(archive).entries == live.entries
    archive.verify()
    with pytest.raises(stillframe.InvalidInput, match="archive"):
        _ = archive.tree
    with archive:
        assert (archive.materialize(tmp_path / "copy").dest / "link").read_text() == "rows"


def test_a_task_can_be_listed_scanned_and_checked_for_rest(tmp_path):
    (tmp_path / "deps").mkdir()
    tasks = tmp_path / "tasks.yaml"
    tasks.write_text("{id: t, repo: ., sandbox_dependencies: [deps]}")
    assert [entry.path.name for entry in stillframe.ls(tasks=tasks).entries] == ["deps"]
    assert stillframe.scan(tasks=tasks).digest == stillframe.capture_task(tasks, "t").digest
    for task in (None, "t"):
        assert stillframe.quiesce_tasks(tasks, task, gap=0)["t"].directories == 1
    assert stillframe.capture_task(tasks, "t", scratch="deps/cache").directories == 2
