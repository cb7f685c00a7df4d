"""A real process that repeats one step, in bursts, as the owner of the tree."""

import itertools
import mmap
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from random import Random

from .findings import Tally
from .rig import FORK, IS_ROOT, OWNER

LAST_STEP, STOP = range(2)


@dataclass(frozen=True)
class Pace:
    """Each burst and each rest lasts a random time, up to these seconds."""

    longest_burst: float
    longest_rest: float


# Bursts and rests are about as long as one capture, so that some captures succeed and some do not.
BURSTS = Pace(0.010, 0.030)
NONSTOP = Pace(0.010, 0)


class Counters:
    """Numbers that a process shares with those that it forks."""

    def __init__(self, count: int) -> None:
        self.words = memoryview(mmap.mmap(-1, 8 * count)).cast("Q")


@dataclass(frozen=True)
class Background:
    shared: Counters

    @property
    def last_step(self) -> int:
        """The number of the last step that ended."""
        return self.shared.words[LAST_STEP]


@contextmanager
def repeating(
    step: Callable[[int], None], random: Random, tally: Tally, pace: Pace = BURSTS
) -> Iterator[Background]:
    """Calls `step` with 1, 2, 3 and so on. Any error in it is a fault in `tally`."""
    shared, parent = Counters(2), os.getpid()

    def repeat() -> None:
        if IS_ROOT:
            os.setgid(OWNER)
            os.setuid(OWNER)
        burst_end = time.monotonic() + random.uniform(0, pace.longest_burst)
        for number in itertools.count(1):
            step(number)
            shared.words[LAST_STEP] = number
            if time.monotonic() > burst_end:
                if shared.words[STOP] or os.getppid() != parent:
                    return
                if pace.longest_rest:
                    time.sleep(random.uniform(0, pace.longest_rest))
                burst_end = time.monotonic() + random.uniform(0, pace.longest_burst)

    process = FORK.Process(target=repeat)
    process.start()
    background = Background(shared)
    try:
        while background.last_step == 0 and process.is_alive():
            time.sleep(0.001)
        yield background
    finally:
        shared.words[STOP] = 1
        process.join()
    if process.exitcode != 0:
        tally.fault(f"the background process ended with status {process.exitcode}")
