"""The package does all that the command does. The command's own help says what that is."""

import inspect
import pickle
import re
import subprocess
import typing
from pathlib import Path

import pytest

import stillframe
from stillframe import _errors, _options, aio

# The functions of each command that has other ones than the function of its name.
FUNCTIONS = {
    "capture": ["capture", "capture_task", "capture_tasks"],
    "diff": ["diff", "patch"],
    "list": ["list_snapshots", "list_sandboxes"],
    "quiesce": ["quiesce", "quiesce_tasks"],
    "rm": ["remove"],
    "tag": ["tag", "delete_tags"],
    "completions": [],  # For a shell.
    "man": [],  # For a terminal.
}
KEYWORDS = {"output": "out", "mount": "mounts", "from": "from_snapshot", "while": "while_pid"}

NO_FLAG = {"env", "pass_env", "input", "log", "max_output", "separate_stderr"}

# Nothing is printed, so nothing needs a form.
ABOUT_PRINTING = {"json", "quiet", "color", "help"}
# Each of these picks one of the command's functions.
ITS_OWN_FUNCTION = {("diff", "patch"), ("tag", "delete")}
# Every command takes these. One that walks no tree, or uses no store, has no use for them.
UNUSED = {
    *((command, "threads") for command in ["list", "tag", "gc", "key", "trust"]),
    # These write nothing, or only a key or a list of keys, which is always synced.
    *((command, "no_sync") for command in ["list", "key", "trust"]),
    *((command, "store") for command in ["key", "trust"]),
}


def commands(*words):
    """Each command that has none below it, with its flags."""
    usage = subprocess.check_output([stillframe.find_binary(), *words, "--help"], text=True)
    if below := re.search(r"^(?:Commands|Copy a tree safely):\n(.*?)^Options", usage, re.M | re.S):
        for name in re.findall(r"^  (?!help )(\S+)", below[1], re.M):
            yield from commands(*words, name)
    else:
        found = re.findall(r"^ {2,6}(?:-\w, )?--([\w-]+)", usage, re.M)
        yield words, {flag.replace("-", "_") for flag in found}


def keywords(name):
    """A function's named parameters, and the keys of its `**options`."""
    parameters = dict(inspect.signature(getattr(stillframe, name)).parameters)
    if (options := parameters.pop("options", None)) is None:
        return set(parameters), set()
    group = getattr(_options, re.fullmatch(r"Unpack\[(\w+)\]", options.annotation)[1])
    return set(parameters), set(typing.get_type_hints(group))


def test_keywords_are_the_flags_of_the_command():
    walked = dict(commands())
    assert {("exec",), ("pack",)} <= walked.keys() and "reset" in walked[("exec",)]
    missing, unknown = {}, {}
    for words, flags in walked.items():
        name = "_".join(words)
        if not (functions := FUNCTIONS.get(name, [name])):
            continue
        named, options = (
            set().union(*sets) for sets in zip(*map(keywords, functions), strict=True)
        )
        excused = {flag for flag in flags if (words[0], flag) in UNUSED | ITS_OWN_FUNCTION}
        wanted = {KEYWORDS.get(flag, flag) for flag in flags - ABOUT_PRINTING - excused}
        missing[name] = wanted - named - options
        unknown[name] = options - flags - NO_FLAG
    assert {name: flags for name, flags in missing.items() if flags} == {}
    assert {name: flags for name, flags in unknown.items() if flags} == {}


def test_every_function_and_step_can_be_awaited():
    def functions(owner):
        found = inspect.getmembers(owner, inspect.isfunction)
        return {name for name, _ in found if not name.startswith("_")}

    for name in functions(stillframe) - {"find_binary", "grade_all", "temporary_store"}:
        function = getattr(aio, name)
        assert inspect.iscoroutinefunction(function)
        assert function.__wrapped__ is getattr(stillframe, name)
        # A process pool sends a function by its name.
        for each in (function, function.__wrapped__):
            assert pickle.loads(pickle.dumps(each)) is each
    for name in functions(stillframe.Workspace):
        assert getattr(aio.Workspace, name).__wrapped__ is getattr(stillframe.Workspace, name)


def test_each_error_code_has_the_exception_of_its_exit_status():
    source = (Path(__file__).parents[2] / "src/base/error.rs").read_text("utf-8")
    table = re.search(r"fn exit_status.*?match self \{(.*?)\}", source, re.S)[1]
    kinds = {
        1: stillframe.VerificationFailed,
        **dict.fromkeys([2, 126, 127], stillframe.InvalidInput),
        3: stillframe.TreeBusy,
        4: stillframe.Refused,
    }
    expected = {
        re.sub(r"\B(?=[A-Z])", "_", code).lower(): kinds[int(status)]
        for codes, status in re.findall(r"([\w\s|]+)=> (\d+),", table)
        for code in re.findall(r"\w+", codes)
        if status != "5"
    }
    assert expected == _errors._KINDS


def test_a_star_import_keeps_the_built_in_exec():
    names = {}
    exec("from stillframe import *", names)
    assert "Workspace" in names and "exec" not in names


@pytest.mark.parametrize("name", ["missing", ".", "plain"])
def test_a_wrong_binary_is_not_passed_over(name, tmp_path, monkeypatch):
    (tmp_path / "plain").touch()
    monkeypatch.setenv("STILLFRAME_BINARY", str(tmp_path / name))
    with pytest.raises(stillframe.SystemFailure, match="STILLFRAME_BINARY"):
        stillframe.list_snapshots()


@pytest.mark.parametrize("text", ["not a program", "#!/bin/sh\n", "#!/bin/sh\necho 1"])
def test_a_binary_that_is_not_the_command(text, tmp_path, monkeypatch):
    (tmp_path / "other").write_text(text)
    (tmp_path / "other").chmod(0o755)
    monkeypatch.setenv("STILLFRAME_BINARY", str(tmp_path / "other"))
    with pytest.raises(stillframe.SystemFailure, match="other"):
        stillframe.list_snapshots()


def test_the_variable_names_the_binary_at_each_call(tmp_path, monkeypatch, children):
    (tmp_path / "true").symlink_to(stillframe.find_binary())
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("STILLFRAME_BINARY", "true")  # A path, though PATH has such a program.
    assert stillframe.list_snapshots() == ()
    assert children[0].args[0] == str(tmp_path / "true")
