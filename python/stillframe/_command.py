"""Runs the command, never through a shell, and turns its failures into exceptions."""

import json
import os
import signal
import subprocess
from collections.abc import Mapping

from stillframe._binary import find_binary
from stillframe._errors import BY_EXIT_STATUS, InvalidInput, SystemFailure
from stillframe._results import Json, differences_in, path_from


def call(
    *arguments: str,
    shares_terminal: bool = False,
    env: Mapping[str, str] | None = None,
) -> Json:
    """The result of a command that succeeded."""
    for argument in arguments:
        if "\0" in argument:
            raise InvalidInput("usage", f"{argument!r} holds a NUL, which no path or option can")
    with subprocess.Popen(
        [os.fspath(find_binary()), "--json", "--quiet", *arguments],
        stdin=None if shares_terminal else subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=None if shares_terminal else subprocess.PIPE,
        env=env,
    ) as child:
        try:
            stdout, stderr = child.communicate()
        except BaseException:
            _stop(child)
            raise
    return _result(child.returncode, stdout, stderr or b"")


def _stop(child: "subprocess.Popen[bytes]") -> None:
    """Lets the command remove what it had staged. A second interrupt does not wait for that."""
    try:
        child.send_signal(signal.SIGINT)
        child.communicate()
    finally:
        child.kill()
        child.wait()


def _result(status: int, stdout: bytes, stderr: bytes) -> Json:
    if status < 0:
        raise SystemFailure("interrupted", f"stillframe was ended by signal {-status}")
    try:
        result: Json = json.loads(stdout)
    except ValueError:
        said = stderr.decode(errors="replace").strip()
        message = f"stillframe exited with status {status} and no result: {said}"
        raise SystemFailure("io", message) from None
    if status == 0:
        return result
    error = result["error"]
    raise BY_EXIT_STATUS.get(status, SystemFailure)(
        error["code"],
        error["message"],
        tuple(map(path_from, error["paths"])),
        error.get("hint"),
        differences_in(result),
    )
