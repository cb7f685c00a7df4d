"""Arguments that a command line cannot express must not turn into something wider."""

import os
from pathlib import Path

import pytest

import stillframe

REFUSED = {
    "materialize only": lambda s: s.materialize("out", only=[]),
    "materialize only, an iterator": lambda s: s.materialize("out", only=iter(())),
    "materialize only, False": lambda s: s.materialize("out", only=False),
    "restore only": lambda s: s.restore("out", only=()),
    "verify only": lambda s: s.verify(only=set()),
    "signer": lambda s: stillframe.materialize(s.path, "out", signer=[]),
    "capture paths": lambda s: stillframe.capture("app", [], out="out"),
    "capture mounts": lambda s: stillframe.capture("app", mounts={}, out="out"),
    "scan paths": lambda s: stillframe.scan("app", Path("app").glob("*.c"), out="out"),
    "quiesce paths": lambda s: stillframe.quiesce("app", []),
    "gc tag": lambda s: stillframe.gc(keep=0, tag=[]),
    "gc tags": lambda s: stillframe.gc(keep=0, tag=["a", "b"]),
    "list tag": lambda s: stillframe.list_snapshots(tag=[]),
    "id": lambda s: stillframe.materialize(s.path, "out", id=[]),
    "exec command": lambda s: stillframe.exec(s, "out", []),
    "run command": lambda s: stillframe.run("out", None, contract="c", from_snapshot=s),
    "None in a command": lambda s: stillframe.exec(s, "out", ["echo", None]),
    "None in a list": lambda s: s.materialize("out", only=[None]),
    "None as a root": lambda s: stillframe.capture(None, out="out"),
    "None as a target": lambda s: stillframe.capture("app", mounts={"src": None}, out="out"),
    "None as a snapshot": lambda s: stillframe.materialize(s.hidden, "out"),
    "None as a destination": lambda s: s.materialize(None),
    "None as a task file": lambda s: stillframe.capture_task(None, "t", out="out"),
    "None as a file of tasks": lambda s: stillframe.capture_tasks(None),
    "None as an export": lambda s: stillframe.export(s, None, format="checksums"),
    "None as an archive": lambda s: stillframe.pack(s),
    "None as a tag": lambda s: stillframe.tag(s, None),
    "None as a workspace": lambda s: stillframe.Workspace(s, None),
    "no workspace": lambda s: stillframe.Workspace(s, ""),
    "None in env": lambda s: stillframe.exec(s, "out", "true", env={"A": None}),
    "= in env": lambda s: stillframe.exec(s, "out", "true", env={"A=B": "c"}),
    "NUL in env": lambda s: stillframe.exec(s, "out", "true", env={"A": "b\0C=d"}),
    "timeout without a unit": lambda s: stillframe.exec(s, "out", "true", timeout="5"),
    "timeout below zero": lambda s: stillframe.exec(s, "out", "true", timeout=-1),
    "timeout NaN": lambda s: stillframe.exec(s, "out", "true", timeout=float("nan")),
    "max_output": lambda s: stillframe.exec(s, "out", "true", max_output=-1),
}


@pytest.mark.parametrize("case", REFUSED)
def test_it_is_refused_and_nothing_is_done(case, snapshot, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(stillframe.InvalidInput) as caught:
        REFUSED[case](snapshot)
    assert caught.value.code == "usage"
    assert os.listdir() == ["app"] and snapshot.path.exists()


def test_none_is_an_option_that_was_not_given(app, snapshot):
    nothing = dict.fromkeys(["paths", "mounts", "scratch", "exclude", "tag", "wait", "out"])
    assert stillframe.capture(app, **nothing).id == snapshot.id
    assert snapshot.verify(only=None, signer=None, id=None).id == snapshot.id


def test_an_empty_list_that_widens_nothing_is_accepted(app, snapshot):
    assert stillframe.capture(app, (), exclude=[], tag=[], pause=[], scratch=[]).id == snapshot.id
    assert stillframe.capture(app, [], mounts="src").files == 1
    assert stillframe.capture(app, "src", mounts=[]).files == 1
    assert stillframe.delete_tags([]) == ()


def test_none_is_the_task_without_an_id(app, tmp_path):
    (tasks := tmp_path / "tasks.yaml").write_text("- {repo: app, sandbox_copy: [src]}")
    assert stillframe.capture_task(tasks, None).files == 1

    tasks.write_text("[{id: a, repo: app, sandbox_copy: src}, {id: b, repo: app}]")
    with pytest.raises(stillframe.InvalidInput, match=r'(?s)without an id.*capture_tasks.*"b"'):
        stillframe.capture_task(tasks, None, tag="suite/{task}")
    assert stillframe.list_snapshots(tag="*") == ()


def test_a_path_object_is_never_a_tag(app):
    stillframe.capture(app, tag="suite/t1")
    with pytest.raises(stillframe.InvalidInput):
        stillframe.remove(Path("suite/t1"))


ELSEWHERE = {"PATH": "/nowhere", "HOME": "/nowhere", "STILLFRAME_STORE": "/x", "A": "b=\udce9\n"}


def variables(listing):
    return dict(os.fsdecode(entry).split("=", 1) for entry in listing.split(b"\0")[:-1])


@pytest.mark.parametrize("env", [{}, ELSEWHERE])
def test_the_env_of_run_is_the_commands_alone(env, snapshot, tmp_path):
    box, command = tmp_path / "box", ["/bin/cp", "/proc/self/environ", "seen"]
    options = {"contract": tmp_path / "contract.json", "update": True, "env": env}
    # An id needs our own store, and our own list of signers.
    stillframe.run(box, command, from_snapshot=snapshot.id, **options)
    assert variables((box / "seen").read_bytes()) == {**env, "PWD": str(box)}


@pytest.mark.parametrize("env", [{}, ELSEWHERE])
def test_the_env_of_exec_is_the_commands_alone(env, bubblewrap, snapshot, tmp_path, monkeypatch):
    monkeypatch.setenv("TOKEN", "the harness's secret")
    seen = stillframe.exec(snapshot.id, tmp_path / "work", ["/usr/bin/env", "-0"], env=env)
    found = variables(seen.output)
    assert found == {"HOME": found["HOME"], "PWD": str(tmp_path / "work"), **env}

    every_process = ["/bin/sh", "-c", "/bin/cat /proc/[0-9]*/environ"]
    for options in ({"pass_env": "TOKEN"}, {}, {"env": env}):
        given = stillframe.exec(snapshot, tmp_path / "work", every_process, **options)
        assert (b"secret" in given.output) == ("pass_env" in options)
