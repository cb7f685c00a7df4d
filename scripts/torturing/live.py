"""Captures under live writers: each is a true instant, or exits 3 and leaves nothing."""

import itertools
from functools import partial

from . import race
from .findings import Findings, Tally
from .rig import IS_ROOT, OWNER, USERS, Rig, in_parallel, scratch
from .writers import WRITERS, Writer

CAPTURES = 10_000
# On overlayfs, a lease does not see every mapping.
LEASES_SEE_ALL = ("ext4", "tmpfs", "XFS", "btrfs")


def run(rig: Rig) -> Findings:
    findings = Findings(["File system", "User", *race.HEADING])
    if not IS_ROOT:
        findings.skipped.append("capturing as another user needs root")
    cells = list(itertools.product(rig.volumes, USERS, WRITERS))
    counts = rig.shares(CAPTURES, len(cells))
    trials = [partial(trial, rig, *cell, count) for cell, count in zip(cells, counts, strict=True)]
    race.tabulate(findings, in_parallel(trials))
    return findings


def trial(rig: Rig, volume: str, user: int, kind: type[Writer], count: int) -> Tally:
    tally = Tally((volume, "owner" if user == OWNER else "another"))
    with scratch(rig.volumes[volume]) as folder:
        captures = race.Race(rig, tally, kind(folder), folder / "place", user)
        captures.is_leased = user == OWNER and volume in LEASES_SEE_ALL
        captures.repeat(count, rig.random("live", tally.label, kind.name))
    return tally
