"""Runs the command, never through a shell, and turns its failures into exceptions."""

import json
import os
import subprocess
import tempfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from typing import NamedTuple

from stillframe._binary import find_binary
from stillframe._errors import InvalidInput, SystemFailure, error_in
from stillframe._process import Guest, Process
from stillframe._results import Json
from stillframe._steps import Steps


class Reply(NamedTuple):
    result: Json
    """The command's JSON, which may report a failure."""
    timed_out: bool


def call(*arguments: str, on_stderr: Callable[[bytes], object] | None = None) -> Steps[Json]:
    """The result of a command that succeeded."""
    reply = yield from ask(arguments, on_stderr=on_stderr)
    return checked(reply.result)


def checked(result: Json) -> Json:
    if not result["ok"]:
        raise error_in(result)
    return result


def ask(
    arguments: Sequence[str],
    *,
    guest: Guest | None = None,
    env: Mapping[str, str] | None = None,
    stdin: bytes | None = None,
    shares_terminal: bool = False,
    on_stderr: Callable[[bytes], object] | None = None,
) -> Steps[Reply]:
    """Runs the command to its end. `env` is the guest's alone: `stillframe` keeps ours."""
    for argument in arguments:
        if "\0" in argument:
            raise InvalidInput("usage", f"{argument!r} holds a NUL, which no path or option can")
    (command, *rest), said = arguments, bytearray()
    words = [os.fspath(find_binary()), "--json", "--quiet", command]
    with ExitStack() as stack:
        try:
            passed = [] if env is None else [_file_of(_encoded(env), stack)]
            no_input = None if shares_terminal else subprocess.DEVNULL
            child = subprocess.Popen(
                [*words, *(f"--environment=/proc/self/fd/{file}" for file in passed), *rest],
                stdin=no_input if stdin is None else _file_of(stdin, stack),
                stdout=subprocess.PIPE,
                stderr=None if shares_terminal else subprocess.PIPE,
                pass_fds=passed,
            )
        except OSError as cause:
            raise SystemFailure("io", f"cannot run {words[0]!r}: {cause.strerror}") from cause
        stack.enter_context(child)
        stack.callback(child.kill)
        process = Process(child, on_stderr or said.extend, guest)
        yield from process.follow()
    # After our own SIGTERM, `exec` gives its result and then dies as its command did.
    if child.returncode < 0 and not (process.timed_out and process.stdout):
        raise SystemFailure("interrupted", f"stillframe was ended by signal {-child.returncode}")
    try:
        result = json.loads(process.stdout)
    except ValueError:
        result = None
    if not isinstance(result, dict) or "ok" not in result:
        problem = f"{words[0]!r} exited with status {child.returncode} and no result"
        raise SystemFailure("io", f"{problem}: {said.decode(errors='replace').strip()}")
    return Reply(result, process.timed_out)


def _encoded(env: Mapping[str, str]) -> bytes:
    def entry(name: str, value: str) -> bytes:
        try:
            key, text = os.fsencode(name), os.fsencode(value)
        except TypeError:
            raise InvalidInput("usage", f"the variable {name!r} in env is not text") from None
        if not key or b"=" in key or b"\0" in key + text:
            raise InvalidInput("usage", f"the variable {name!r} in env cannot be set")
        return key + b"=" + text + b"\0"

    return b"".join(entry(name, value) for name, value in env.items())


def _file_of(data: bytes, stack: ExitStack) -> int:
    """Unlike a pipe, a file needs no writer to wait for a command that never reads."""
    file = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    file.write(data)
    file.seek(0)
    file.flush()
    return file.fileno()
