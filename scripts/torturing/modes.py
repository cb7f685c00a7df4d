"""Captures while modes change: a snapshot's modes all held at one instant."""

import itertools
import os
import time
from functools import partial
from pathlib import Path

from . import race
from .background import Pace
from .findings import Findings, Tally
from .rig import USERS, Rig, in_parallel, scratch
from .trees import Tree
from .writers import MANY_UNCHANGING, Torn, Writer

CAPTURES = 1000
# They differ in a bit that a frozen tree keeps, and both let another user read.
USUAL, ODD = 0o755, 0o745
SECONDS_ODD = 0.0002
# Each is an excuse for a moved ctime: any file may have got a hard link, and with an exclusion,
# any directory may have got an excluded name.
EXCLUSIONS = {"none": (), "`*.log`": ("--exclude", "*.log")}


class FlippingFiles(Writer):
    """Gives `a` the odd mode and takes it back, and then does the same to `z`."""

    name, unchanging = "modes of two files", MANY_UNCHANGING
    # A torn snapshot needs flips throughout a capture, so the bursts are longer than one.
    pace = Pace(0.100, 0.040)

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        for name in "az":
            os.chmod(self.root / name, USUAL)

    def ends(self) -> tuple[Tree, Tree]:
        return {"a": b"first"}, {"z": b"last"}

    def step(self, number: int) -> None:
        for name in "az":
            os.chmod(self.root / name, ODD)
            time.sleep(SECONDS_ODD)
            os.chmod(self.root / name, USUAL)

    def check_ends(self, ends: Tree, since: int, leased: bool) -> None:
        first, last = self.ends()
        if ends != first | last:
            raise Torn(f"it holds {ends}")

    def check_modes(self, modes: dict[str, int]) -> None:
        if (modes["a"], modes["z"]) not in [(USUAL, USUAL), (ODD, USUAL), (USUAL, ODD)]:
            raise Torn(f"a has the mode {modes['a']:o}, and z has {modes['z']:o}")


class FlippingDirectories(FlippingFiles):
    name = "modes of two directories"

    def ends(self) -> tuple[Tree, Tree]:
        return {"a": None}, {"z": None}


def run(rig: Rig) -> Findings:
    findings = Findings(["Writer", "Exclusion", *race.HEADING])
    kinds = [FlippingFiles, FlippingDirectories]
    cells = list(itertools.product(kinds, EXCLUSIONS, rig.volumes, USERS))
    counts = zip(cells, rig.shares(CAPTURES, len(cells)), strict=True)
    race.tabulate(
        findings, in_parallel([partial(trial, rig, *cell, count) for cell, count in counts])
    )
    return findings


def trial(
    rig: Rig, kind: type[Writer], exclusion: str, volume: str, user: int, count: int
) -> Tally:
    tally = Tally((kind.name, exclusion))
    with scratch(rig.volumes[volume]) as folder:
        writer = kind(folder)
        writer.flags = EXCLUSIONS[exclusion]
        random = rig.random("modes", tally.label, volume, user)
        race.Race(rig, tally, writer, folder / "place", user).repeat(count, random)
    tally.faults = [f"{volume}, user {user}: {fault}" for fault in tally.faults]
    return tally
