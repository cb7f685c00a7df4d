"""A real process that repeats one step, in bursts, as the owner of the tree."""

import itertools
import mmap
import os
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from random import Random

from .findings import Tally
from .rig import FORK, IS_ROOT, LIBC, OWNER

LAST_STEP, STOP = range(2)
PR_SET_DUMPABLE = 4
STALL_SECONDS = 20


@dataclass(frozen=True)
class Pace:
    """Each burst and each rest lasts a random number of seconds, within these bounds."""

    longest_burst: float
    longest_rest: float
    shortest_rest: float = 0


# Bursts and rests are about as long as one capture, so that some captures succeed and some do not.
BURSTS = Pace(0.010, 0.030)
NONSTOP = Pace(0.010, 0)


class Counters:
    """Numbers that a process shares with those that it forks."""

    def __init__(self, count: int) -> None:
        self.words = memoryview(mmap.mmap(-1, 8 * count)).cast("Q")


@dataclass(frozen=True)
class Background:
    pid: int
    shared: Counters

    @property
    def last_step(self) -> int:
        """The number of the last step that ended."""
        return self.shared.words[LAST_STEP]

    def makes_progress(self) -> bool:
        """Waits for a whole new step, which needs the process and all its children to run."""
        wanted, deadline = self.last_step + 2, time.monotonic() + STALL_SECONDS
        while self.last_step < wanted and time.monotonic() < deadline:
            time.sleep(0.001)
        return self.last_step >= wanted


@contextmanager
def repeating(
    step: Callable[[int], None], random: Random, tally: Tally, pace: Pace = BURSTS
) -> Iterator[Background]:
    """Calls `step` with 1, 2, 3 and so on. Any error in it is a fault in `tally`."""
    shared, parent = Counters(2), os.getpid()

    def repeat() -> None:
        # In a group of its own, it can be resumed together with its children.
        os.setpgid(0, 0)
        if IS_ROOT:
            os.setgid(OWNER)
            os.setuid(OWNER)
            # Changing its user closed the process's /proc entry to that user. This reopens it.
            LIBC.prctl(PR_SET_DUMPABLE, 1, 0, 0, 0)
        burst_end = time.monotonic() + random.uniform(0, pace.longest_burst)
        for number in itertools.count(1):
            step(number)
            shared.words[LAST_STEP] = number
            if time.monotonic() > burst_end:
                if shared.words[STOP] or os.getppid() != parent:
                    return
                if pace.longest_rest:
                    time.sleep(random.uniform(pace.shortest_rest, pace.longest_rest))
                burst_end = time.monotonic() + random.uniform(0, pace.longest_burst)

    process = FORK.Process(target=repeat)
    process.start()
    assert process.pid
    background = Background(process.pid, shared)
    try:
        while background.last_step == 0 and process.is_alive():
            time.sleep(0.001)
        yield background
    finally:
        shared.words[STOP] = 1
        with suppress(ProcessLookupError):
            os.killpg(background.pid, signal.SIGCONT)
        process.join()
    if process.exitcode != 0:
        tally.fault(f"the background process ended with status {process.exitcode}")
