"""Captures under live writers: each is a true instant, or exits 3 and leaves nothing."""

import itertools
from functools import partial
from pathlib import Path

from . import trees
from .background import repeating
from .findings import Findings, Tally
from .rig import IS_ROOT, OWNER, STRANGER, Outcome, Rig, Words, hand_over, in_lanes, scratch
from .writers import WRITERS, Torn, Writer

CAPTURES = 10_000
# A store lives this long, so that most captures into it start from its cache.
STORE_LIFE = 16


def run(rig: Rig) -> Findings:
    findings = Findings(
        ["File system", "User", "Captures", "Published", "Busy", "Torn", "Other faults"]
    )
    if not IS_ROOT:
        findings.skipped.append("capturing as another user needs root")
    users = [OWNER, STRANGER] if IS_ROOT else [OWNER]
    cells = list(itertools.product(rig.volumes, users, WRITERS))
    counts = rig.shares(CAPTURES, len(cells))
    trials = [partial(trial, rig, *cell, count) for cell, count in zip(cells, counts, strict=True)]
    total = findings.tabulate(in_lanes(trials), ["runs", "published", "busy", "torn", "faults"])
    findings.add_total()
    if not (total["published"] and total["busy"]):
        findings.faults.append("only one outcome occurred, so the run shows nothing")
    return findings


def trial(rig: Rig, volume: str, user: int, kind: type[Writer], count: int) -> Tally:
    tally = Tally((volume, "owner" if user == OWNER else "another"))
    random = rig.random("live", tally.label, kind.name)
    # On overlayfs, a lease does not see every mapping.
    leased = user == OWNER and volume in ("ext4", "tmpfs", "XFS")
    with scratch(rig.volumes[volume]) as folder:
        writer, place = kind(folder), folder / "place"
        place.mkdir()
        hand_over(place, user)
        destinations: list[Words] = [["-o", place / "out"], ["--store", place / "store"]]
        with repeating(writer.step, rig.random(random.random()), tally) as last_step:
            for number in range(1, count + 1):
                wait = random.choice([[], [], ["--wait", "10s"]])
                flags = [*random.choice(destinations), *wait]
                since = last_step()
                outcome = rig.run(["capture", writer.root, "--no-sync", *flags], user)
                tally.counts["runs"] += 1
                try:
                    if outcome.status == 0:
                        tally.counts["published"] += 1
                        writer.check(published(outcome), since, leased)
                    elif is_busy(outcome) and not wait and not (place / "out").exists():
                        tally.counts["busy"] += 1
                    else:
                        tally.fault(f"{kind.name}, {flags}: {outcome}")
                except Torn as torn:
                    tally.counts["torn"] += 1
                    tally.faults.append(f"{kind.name}, {flags}: torn: {torn}")
                if left := trees.staging_in(place):
                    tally.fault(f"{kind.name}, {flags}: left {left}")
                if tally.counts["faults"]:
                    break
                trees.remove(place / "out")
                if number % STORE_LIFE == 0:
                    trees.remove(place / "store")
    return tally


def is_busy(outcome: Outcome) -> bool:
    return outcome.status == 3 and bool(outcome.json["error"]["paths"])


def published(outcome: Outcome) -> trees.Tree:
    snapshot = Path(outcome.json["path"])
    tree = trees.read(snapshot / "tree")
    if not trees.matches_manifest(snapshot, tree):
        raise Torn("the manifest does not describe the tree")
    return tree
