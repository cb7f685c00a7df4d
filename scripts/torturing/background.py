"""A real process that repeats one step, in bursts, as the owner of the tree."""

import itertools
import mmap
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from random import Random

from .findings import Tally
from .rig import FORK, IS_ROOT, OWNER

# Both are of the order of one capture, so that some succeed and some do not.
LONGEST_BURST = 0.010
LONGEST_REST = 0.030


class Counters:
    """Numbers that a process shares with those that it forks."""

    def __init__(self, count: int) -> None:
        self.words = memoryview(mmap.mmap(-1, 8 * count)).cast("Q")


@contextmanager
def repeating(
    step: Callable[[int], None], random: Random, tally: Tally, rest: float = LONGEST_REST
) -> Iterator[Callable[[], int]]:
    """Calls `step` with 1, 2, 3 and so on. Yields a way to ask for the last that ended.

    Any error in `step` is a fault in `tally`.
    """
    shared, parent = Counters(2).words, os.getpid()
    done, stop = 0, 1

    def repeat() -> None:
        if IS_ROOT:
            os.setgid(OWNER)
            os.setuid(OWNER)
        burst_end = 0.0
        for number in itertools.count(1):
            step(number)
            shared[done] = number
            if time.monotonic() > burst_end:
                if shared[stop] or os.getppid() != parent:
                    return
                time.sleep(random.uniform(0, rest))
                burst_end = time.monotonic() + random.uniform(0, LONGEST_BURST)

    process = FORK.Process(target=repeat)
    process.start()
    try:
        while shared[done] == 0 and process.is_alive():
            time.sleep(0.001)
        yield lambda: shared[done]
    finally:
        shared[stop] = 1
        process.join()
    if process.exitcode != 0:
        tally.fault(f"the background process ended with status {process.exitcode}")
