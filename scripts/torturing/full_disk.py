"""A disk that fills at each point of a capture: `no_space`, and nothing left behind."""

import errno
import os
from functools import partial
from pathlib import Path

from . import trees
from .findings import Findings, Tally
from .rig import Rig, in_parallel, scratch
from .scene import DESTINATIONS, Scene
from .volumes import MEBIBYTES, Unavailable, mounted

SIZES = {"ext4": 16, "tmpfs": 4, "XFS": MEBIBYTES}
STEPS = 30
FILES = 16
# From no room at all to more than the snapshot needs.
MOST_ROOM = 800_000


def run(rig: Rig) -> Findings:
    findings = Findings(["File system", "Captures", "`no_space`", "Whole snapshot", "Faults"])
    results = in_parallel([partial(trial, rig, kind) for kind in SIZES])
    findings.skipped = [result for result in results if isinstance(result, str)]
    tallies = [tally for result in results if isinstance(result, list) for tally in result]
    total = findings.tabulate(tallies, ["runs", "none", "whole", "faults"])
    if tallies and not (total["none"] and total["whole"]):
        findings.faults.append("only one outcome occurred, so the run shows nothing")
    return findings


def trial(rig: Rig, kind: str) -> list[Tally] | str:
    """Gives the reason if it cannot run."""
    try:
        with scratch(rig.work) as folder, mounted(kind, folder / "disk", SIZES[kind]) as disk:
            return [
                capture_on_full_disk(rig, kind, disk, destination) for destination in DESTINATIONS
            ]
    except Unavailable as reason:
        return f"{kind}: {reason}"


def capture_on_full_disk(rig: Rig, kind: str, disk: Path, destination: str) -> Tally:
    steps = rig.share(STEPS)
    with scratch(rig.work) as folder:
        scene = Scene(rig, folder / "source", disk / "place", destination, FILES)
        scene.tally.label = (kind,)
        for room in [scene.random.randrange(200_000), *range(MOST_ROOM, 0, -MOST_ROOM // steps)]:
            scene.reset()
            fill(disk / "filler", room)
            outcome, sabotage = rig.run(scene.capture()), f"{destination}, {room} bytes free"
            (disk / "filler").unlink()
            is_whole = scene.judge(outcome, sabotage)
            if outcome.status != 0 and (is_whole or outcome.code != "no_space"):
                scene.tally.fault(f"{sabotage}: {outcome}")
            if left := trees.staging_in(scene.place):
                scene.tally.fault(f"{sabotage}: left {left}")
    return scene.tally


def fill(filler: Path, room: int) -> None:
    """Takes all the space, and gives `room` bytes back."""
    with filler.open("wb") as file:
        size, step = 0, 1 << 28
        while step >= 4096:
            try:
                os.posix_fallocate(file.fileno(), size, step)
                size += step
            except OSError as error:
                if error.errno != errno.ENOSPC:
                    raise
                step //= 2
        file.truncate(max(size - room, 0))
        os.fsync(file.fileno())
