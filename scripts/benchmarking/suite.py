"""How a benchmark is described. A job is a shell line in which $SRC is the workload, $OUT a fresh
path, and $WORK a folder that the suite's set-up filled."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Job:
    name: str
    command: str
    # Timed too, straight after the command, and reported with it under a second name.
    then: tuple[str, str] | None = None
    before: str = ""
    check: str = ""
    writes: bool = True
    # A long job whose time is not compared runs only in the first round.
    once: bool = False
    # Each script prints one number about the finished job, whose largest gets that name.
    figures: tuple[tuple[str, str], ...] = ()


@dataclass(frozen=True)
class Suite:
    workloads: tuple[str, ...]
    jobs: tuple[Job, ...]
    setup: str = ""
    teardown: str = ""
    # Brings what the set-up made into the cache, before each round.
    warm: str = ""
    # Slow peers get fewer rounds, and very short jobs more.
    round_share: float = 1.0
    # What it does that only root may.
    needs_root: str = ""
    # Where the source lies, if not on the disk: how to mount it at $MOUNT.
    mount: str = ""
    # If set, the source is this folder of the mount, and the outputs go beside it.
    source: str = ""
    suffix: str = ""
