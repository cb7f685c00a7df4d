"""A large tree in which two files change every 5 ms: `--wait` catches it, and at what cost?"""

import statistics
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from . import large, volumes
from .background import Pace, repeating
from .findings import Findings, Tally
from .race import Race
from .rig import OWNER, Rig, Words, scratch
from .writers import Counting, Replacing, Writer

WRITERS: list[type[Writer]] = [Counting, Replacing]
EVERY_5_MS = Pace(longest_burst=0, longest_rest=0.005, shortest_rest=0.005)
BUSY_CAPTURES_PER_QUIET = 4
# A capture that fails has waited until its deadline, so a row ends after this many.
MOST_FAILURES = 3


def run(rig: Rig) -> Findings:
    heading = ["Tree", "File system", "Writer", "Captures", "Published", "Torn"]
    findings = Findings([*heading, "Quiet", "With `--wait`", "Ratio"])
    for original, folder in prepared_trees(rig, findings):
        for kind in WRITERS:
            label = (large.describe(rig, original), volumes.file_system(folder), kind.name)
            tally = Tally(label)
            with room_for_snapshots(rig, original) as room:
                quiet, busy = measure(rig, tally, kind(folder), room / "place")
            findings.tabulate([tally], ["runs", "published", "torn"])
            findings.extend_row([f"{quiet:.2f} s", f"{busy:.2f} s", f"{busy / quiet:.2f}"])
    return findings


def prepared_trees(rig: Rig, findings: Findings) -> Iterator[tuple[Path | None, Path]]:
    """Yields each original, and a folder whose `source` holds a copy of it."""
    options = rig.large_trees
    with scratch(rig.work) as folder:
        large.add(rig, options.on_disk, folder / "plain/source")
        yield options.on_disk, folder / "plain"
        # An overlay cannot be the upper layer of another.
        beside = rig.disk if volumes.file_system(folder) == "overlayfs" else folder
        try:
            # As in a container, the tree is in the lower layer, and what changes is in the upper.
            with (
                scratch(beside) as layers,
                volumes.overlay(folder / "overlay", layers, lower=folder / "plain") as mount,
            ):
                yield options.on_disk, mount
        except volumes.Unavailable as reason:
            findings.skipped.append(f"overlayfs: {reason}")
        try:
            size = large.mebibytes(rig, options.on_tmpfs)
            with volumes.mounted("tmpfs", folder / "tmpfs", size) as mount:
                large.add(rig, options.on_tmpfs, mount / "source")
                yield options.on_tmpfs, mount
        except volumes.Unavailable as reason:
            findings.skipped.append(f"tmpfs: {reason}")


@contextmanager
def room_for_snapshots(rig: Rig, original: Path | None) -> Iterator[Path]:
    """A tmpfs if it can be had. On a disk, deleting the copies takes longer than making them."""
    with scratch(rig.work) as folder, ExitStack() as stack:
        room = folder
        with suppress(volumes.Unavailable):
            size = large.mebibytes(rig, original)
            room = stack.enter_context(volumes.mounted("tmpfs", folder / "tmpfs", size))
        yield room


def measure(rig: Rig, tally: Tally, writer: Writer, place: Path) -> tuple[float, float]:
    """Gives the median seconds of a quiet capture and of a busy one, which take turns."""
    quiet: list[float] = []
    busy: list[float] = []
    captures = Race(rig, tally, writer, place)

    def timed(flags: Words, since: int) -> float:
        start = time.monotonic()
        outcome = rig.run(captures.capture(flags), OWNER)
        seconds = time.monotonic() - start
        captures.judge(outcome, flags, since)
        return seconds

    def timed_quietly() -> float:
        # Only the busy captures are counted, but the faults of these are kept.
        counts = tally.counts.copy()
        seconds = timed([*captures.to_path, "--wait", "100s"], since=0)
        tally.counts = counts
        return seconds

    # The first capture warms the caches, and tells how long a wait is generous.
    wait = f"{min(10 + round(10 * timed_quietly()), 100)}s"
    for number in range(rig.large_trees.captures):
        if number % BUSY_CAPTURES_PER_QUIET == 0:
            quiet.append(timed_quietly())
        with repeating(writer.step, rig.random("busy"), tally, EVERY_5_MS) as background:
            flags: Words = [*captures.to_path, "--wait", wait]
            busy.append(timed(flags, background.last_step))
        if tally.counts["faults"] >= MOST_FAILURES:
            break
    return statistics.median(quiet), statistics.median(busy)
