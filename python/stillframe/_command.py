"""Runs the command, never through a shell, and turns its failures into exceptions."""

import json
import os
import subprocess
import tempfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack

from stillframe._binary import find_binary
from stillframe._errors import InvalidInput, SystemFailure, error_in
from stillframe._process import Process
from stillframe._results import Json
from stillframe._steps import Steps


def call(*arguments: str, on_stderr: Callable[[bytes], object] | None = None) -> Steps[Json]:
    """The result of a command that succeeded."""
    return checked((yield from ask(arguments, on_stderr=on_stderr)))


def checked(result: Json) -> Json:
    if not result["ok"]:
        raise error_in(result)
    return result


def ask(
    arguments: Sequence[str],
    *,
    guest_depth: int | None = None,
    env: Mapping[str, str] | None = None,
    stdin: bytes | None = None,
    shares_terminal: bool = False,
    on_stderr: Callable[[bytes], object] | None = None,
    on_stdout: Callable[[bytes], object] | None = None,
) -> Steps[Json]:
    """Runs the command to its end, and gives its JSON, which may report a failure.

    `env` is only for a command that `stillframe` runs. `stillframe` itself keeps ours. Unless there
    is `on_stdout`, that command's stdout goes to `on_stderr` too.
    """
    for argument in arguments:
        if "\0" in argument:
            raise InvalidInput("usage", f"{argument!r} holds a NUL, which no path or option can")
    (command, *rest), said = arguments, bytearray()
    words = [os.fspath(find_binary()), "--json", "--quiet", command]
    with ExitStack() as stack:
        try:
            passed = {} if env is None else {"environment": _file_of(_encoded(env), stack)}
            readers = {}
            if on_stdout is not None:
                ours, passed["stdout"] = os.pipe()
                stack.callback(os.close, ours)
                stack.callback(os.close, passed["stdout"])
                readers[ours] = on_stdout
            no_input = None if shares_terminal else subprocess.DEVNULL
            child = subprocess.Popen(
                [
                    *words,
                    *(f"--{flag}=/proc/self/fd/{file}" for flag, file in passed.items()),
                    *rest,
                ],
                stdin=no_input if stdin is None else _file_of(stdin, stack),
                stdout=subprocess.PIPE,
                stderr=None if shares_terminal else subprocess.PIPE,
                pass_fds=tuple(passed.values()),
            )
        except OSError as cause:
            raise SystemFailure("io", f"cannot run {words[0]!r}: {cause.strerror}") from cause
        stack.enter_context(child)
        stack.callback(child.kill)
        process = Process(child, on_stderr or said.extend, guest_depth, readers)
        yield from process.follow()
    if child.returncode < 0:
        raise SystemFailure("interrupted", f"stillframe was ended by signal {-child.returncode}")
    try:
        result = json.loads(process.stdout)
    except ValueError:
        result = None
    if not isinstance(result, dict) or "ok" not in result:
        problem = f"{words[0]!r} exited with status {child.returncode} and no result"
        raise SystemFailure("io", f"{problem}: {said.decode(errors='replace').strip()}")
    return result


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
