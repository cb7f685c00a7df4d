"""Files on overlays that stay mapped with no descriptor open: nothing torn, and nothing stale.

No lease sees such a mapping, and a store to a page that is dirty already leaves no stamp. But
write-back evidence applies only once a file's stamps are 5 s old. So there are many small trees,
which are visited in turn, and each is left with dirty pages for longer than that between visits.
"""

import ctypes
import mmap
import os
import subprocess
import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from random import Random

from . import race, volumes
from .background import BURSTS, NONSTOP, repeating
from .findings import Findings, Tally
from .rig import HANG_SECONDS, LIBC, OWNER, WORKERS, Rig, Words, finish, in_parallel, scratch
from .writers import PAGE, Counting, opened

# A visit is two captures.
VISITS = 1000
# For each worker on each overlay. A round of visits to all of them takes about as long as the age.
MOST_TREES = 20
AGE_SECONDS = 5.2
OVERLAYS = [
    ("ext4", ()),
    ("XFS", ()),
    ("tmpfs", ()),
    ("ext4", ("volatile",)),
    ("XFS", ("volatile",)),
]


class KeepingMapped(Counting):
    """Stores through mappings that last as long as the process, whose descriptors are closed."""

    name, pages = "counters in a long-lived mapping", 16

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self.addresses = [map_shared(self.root / name, self.pages * PAGE) for name in "az"]
        self.counters = [
            ctypes.c_uint64.from_address(address + page * PAGE)
            for address in self.addresses
            for page in range(self.pages)
        ]
        self.last_step = 0

    def step(self, number: int) -> None:
        for counter in self.counters:
            counter.value = number
        self.last_step = number

    def advance(self) -> None:
        self.step(self.last_step + 1)

    def unmap(self) -> None:
        self.counters = []
        for address in self.addresses:
            LIBC.munmap(ctypes.c_void_p(address), ctypes.c_size_t(self.pages * PAGE))


def map_shared(path: Path, size: int) -> int:
    """Gives the address. Python's own `mmap` would keep a copy of the descriptor open."""
    LIBC.mmap.restype = ctypes.c_ssize_t
    protection = mmap.PROT_READ | mmap.PROT_WRITE
    with opened(path) as descriptor:
        address: int = LIBC.mmap(
            None, ctypes.c_size_t(size), protection, mmap.MAP_SHARED, descriptor, ctypes.c_long(0)
        )
    if address == -1:
        raise OSError(ctypes.get_errno(), f"cannot map {path}")
    return address


class MappedTree:
    """The stores are made by this very process, since a page is writable in one process only."""

    def __init__(self, rig: Rig, tally: Tally, folder: Path, place: Path) -> None:
        self.rig, self.tally, self.writer = rig, tally, KeepingMapped(folder)
        self.captures = race.Race(rig, tally, self.writer, place)
        self.leave_dirty()

    def leave_dirty(self) -> None:
        self.writer.advance()
        self.old_at = time.monotonic() + AGE_SECONDS

    def visit(self, random: Random, *, is_quiet: bool) -> None:
        """Captures the tree twice. The first capture meets old stamps, and may fill the cache.

        If that one is quiet, the stores resume only after it, which a stale cache would miss.
        """
        time.sleep(max(self.old_at - time.monotonic(), 0))
        file, store = self.writer.root / "a", self.captures.to_store
        if is_quiet:
            self.capture_quietly(store)
            self.writer.advance()
            self.capture_quietly(store)
        else:
            ctime = os.stat(file).st_ctime_ns
            self.writer.advance()
            self.tally.counts["unstamped"] += os.stat(file).st_ctime_ns == ctime
            for destination in (self.captures.either_destination(random), store):
                self.capture_amid_stores(destination, random)
        self.leave_dirty()

    def capture_quietly(self, flags: Words) -> None:
        outcome = self.rig.run(self.captures.capture(flags), OWNER)
        self.captures.judge(outcome, flags, self.writer.last_step)
        if outcome.status == 3:
            self.tally.fault(f"a tree at rest was busy: {outcome}")

    def capture_amid_stores(self, destination: Words, random: Random) -> None:
        flags = [*destination, *random.choice([[], ["--wait", "10s"]])]
        since = self.writer.last_step
        process = self.rig.start(self.captures.capture(flags), OWNER)
        self.store_during(process, random)
        self.captures.judge(finish(process), flags, since)

    def store_during(self, process: subprocess.Popen[bytes], random: Random) -> None:
        deadline = time.monotonic() + HANG_SECONDS
        while process.poll() is None and time.monotonic() < deadline:
            burst_end = time.monotonic() + random.uniform(0, BURSTS.longest_burst)
            while time.monotonic() < burst_end:
                self.writer.advance()
            time.sleep(random.uniform(0, BURSTS.longest_rest))


def run(rig: Rig) -> Findings:
    heading = [
        "Overlay on",
        "Unstamped stores",
        *race.HEADING,
        "`writeback`",
        "`reread`",
    ]
    findings, load = Findings(heading), Tally(("CPU load",))
    with ExitStack() as stack:
        mounts = mount_overlays(rig, stack, findings)
        if not mounts:
            return findings
        for _ in os.sched_getaffinity(0):
            stack.enter_context(repeating(lambda _: None, rig.random("load"), load, NONSTOP))
        # Each overlay gets both kinds of visit, however short the run.
        visits = max(rig.share(VISITS // WORKERS // len(mounts)), 2)
        trials = [partial(trial, rig, mounts, worker, visits) for worker in range(WORKERS)]
        tallies = [tally for result in in_parallel(trials) for tally in result]
    findings.tabulate(tallies, ["unstamped", *race.COLUMNS, "writeback", "reread"])
    findings.add_total()
    findings.faults += load.faults
    for label in mounts:
        reached = any(tally.counts["writeback"] for tally in tallies if tally.label == (label,))
        if not reached and label != "tmpfs":
            findings.faults.append(f"{label}: no capture rested on write-back evidence")
    return findings


def mount_overlays(rig: Rig, stack: ExitStack, findings: Findings) -> dict[str, Path]:
    mounts, folder = {}, stack.enter_context(scratch(rig.work))
    for number, (base, options) in enumerate(OVERLAYS):
        label = ", ".join([base, *(f"`{option}`" for option in options)])
        try:
            if base not in rig.volumes:
                raise volumes.Unavailable(f"{base} is not mounted")
            layers = stack.enter_context(scratch(rig.volumes[base]))
            overlay = volumes.overlay(folder / str(number), layers, options=options)
            mounts[label] = stack.enter_context(overlay)
        except volumes.Unavailable as reason:
            findings.skipped.append(f"an overlay on {label}: {reason}")
    return mounts


def trial(rig: Rig, mounts: dict[str, Path], worker: int, visits: int) -> list[Tally]:
    """Makes `visits` visits on each overlay."""
    random, tallies = rig.random("mappings", worker), [Tally((label,)) for label in mounts]
    with ExitStack() as stack:
        places = stack.enter_context(scratch(rig.work))

        def new_tree(tally: Tally) -> MappedTree:
            [label] = tally.label
            folder = stack.enter_context(scratch(mounts[label]))
            tree = MappedTree(rig, tally, folder, places / folder.name)
            stack.callback(tree.writer.unmap)
            if label == "tmpfs":
                # tmpfs has nothing to write back to.
                tree.captures.possible_evidence = {"reread"}
            return tree

        groups = [[new_tree(tally) for tally in tallies] for _ in range(min(visits, MOST_TREES))]
        for number in range(visits):
            lap, index = divmod(number, len(groups))
            for tree in groups[index]:
                if not tree.tally.counts["faults"]:
                    tree.visit(random, is_quiet=(lap + index) % 3 == 0)
    return tallies
