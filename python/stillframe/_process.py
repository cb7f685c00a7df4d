"""Follows one `stillframe` process. However that ends, none of its processes is left."""

import contextlib
import math
import os
import signal
import subprocess
from collections.abc import Callable, Mapping
from time import monotonic

from stillframe._steps import Steps, Wait

# How long the caller's own command has to clean up after an interrupt.
_GRACE = 5.0

_CHUNK = 1 << 16
# The end of stdout announces the exit. But a fork in another thread can hold that pipe open.
_LOOK_FOR_EXIT = 1.0
_LOOK_AFTER_EOF = 0.001
_KILL_AGAIN = 0.05


class Process:
    """`guest_depth` is set if `stillframe` runs a command of the caller's. It says how many
    generations below `stillframe` the process is whose death ends that command."""

    def __init__(
        self,
        child: "subprocess.Popen[bytes]",
        on_stderr: Callable[[bytes], object],
        guest_depth: int | None,
        other_pipes: Mapping[int, Callable[[bytes], object]],
    ) -> None:
        assert child.stdout is not None
        self.stdout = bytearray()
        self._child = child
        self._guest_depth = guest_depth
        self._result_pipe = child.stdout.fileno()
        self._readers: dict[int, Callable[[bytes], object]] = {
            self._result_pipe: self.stdout.extend,
            **other_pipes,
        }
        if child.stderr is not None:
            self._readers[child.stderr.fileno()] = on_stderr
        for pipe in self._readers:
            os.set_blocking(pipe, False)

    def follow(self) -> Steps[None]:
        try:
            yield from self._wait(math.inf)
        except BaseException:
            # A reader may be what failed, and it must not fail the wait for the end too.
            self._readers = dict.fromkeys(self._readers, len)
            yield from self._interrupt()
            raise

    def _interrupt(self) -> Steps[None]:
        """Gives the process time to clean up. A second interrupt cuts that time short."""
        try:
            self._child.send_signal(signal.SIGINT)
            yield from self._wait(math.inf if self._guest_depth is None else _GRACE)
        finally:
            while self._child.poll() is None:
                self._kill()
                yield from self._wait(_KILL_AGAIN)

    def _kill(self) -> None:
        # An `exec` that has joined a sandbox has no child. Its death ends the command there.
        if self._guest_depth is None or not _children(self._child.pid):
            self._child.kill()
            return
        # Spare `stillframe` itself: it reaps the rest, so its exit proves that all are gone.
        generation = [self._child.pid]
        for _ in range(self._guest_depth):
            generation = [child for parent in generation for child in _children(parent)]
        for pid in generation:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.kill(pid, signal.SIGKILL)

    def _wait(self, seconds: float) -> Steps[None]:
        """Reads the pipes until the process has ended, or the time is up."""
        deadline = monotonic() + seconds
        while self._child.poll() is None:
            left = deadline - monotonic()
            if left <= 0:
                return
            pause = _LOOK_FOR_EXIT if self._result_pipe in self._readers else _LOOK_AFTER_EOF
            yield Wait(tuple(self._readers), min(left, pause))
            self._read()
        while self._read():
            pass

    def _read(self) -> bool:
        """Takes one chunk from each pipe, so that endless output starves no deadline or task."""
        has_read = False
        for pipe, reader in list(self._readers.items()):
            try:
                chunk = os.read(pipe, _CHUNK)
            except BlockingIOError:
                continue
            if chunk:
                reader(chunk)
                has_read = True
            else:
                del self._readers[pipe]
        return has_read


def _children(parent: int) -> list[int]:
    """Those of the main thread, which is the one that starts a guest."""
    try:
        with open(f"/proc/{parent}/task/{parent}/children", "rb") as listing:
            return [int(pid) for pid in listing.read().split()]
    except (FileNotFoundError, ProcessLookupError):
        return []
