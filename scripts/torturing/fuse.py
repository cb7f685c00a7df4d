"""A file system whose directory times stand still: nothing is cached, and no proof is claimed."""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from random import Random

from . import race, trees
from .background import Pace
from .findings import Findings, Tally
from .rig import Rig, in_parallel, scratch
from .volumes import Unavailable, with_fixed_times
from .writers import Counting, Moving, Writer

RECAPTURES, RACED_CAPTURES = 200, 300
WRITERS: list[type[Writer]] = [Counting, Moving]
# A capture through FUSE is slow, so the writers need longer rests to let one succeed.
PACE = Pace(0.050, 0.150)

# With no file in the tree, the evidence for directories alone decides what the result claims.
ENTRIES: dict[str, Callable[[Path], object]] = {
    "files added, removed or renamed between captures": lambda path: path.write_text(path.name),
    "the same, in a tree of directories alone": Path.mkdir,
}


def run(rig: Rig) -> Findings:
    findings = Findings(["Meanwhile", *race.HEADING])
    try:
        with scratch(rig.work) as folder, with_fixed_times(folder) as mount:
            changes = zip(ENTRIES, rig.shares(RECAPTURES, len(ENTRIES)), strict=True)
            writers = zip(WRITERS, rig.shares(RACED_CAPTURES, len(WRITERS)), strict=True)
            trials = [partial(recapture, rig, mount, *change) for change in changes]
            trials += [partial(raced, rig, mount, *writer) for writer in writers]
            findings.tabulate(in_parallel(trials), race.COLUMNS)
    except Unavailable as reason:
        findings.skipped.append(str(reason))
    return findings


def recapture(rig: Rig, mount: Path, label: str, count: int) -> Tally:
    tally, random = Tally((label,)), rig.random("fuse", label)
    with scratch(mount) as source, scratch(rig.disk) as place:
        trees.write(source, {"one/two": None})
        # The first capture fills the store's cache, and three more try each kind of change.
        for number in range(max(count, 4)):
            change = change_entry(source, number, ENTRIES[label], random)
            outcome = rig.run(["capture", source, "--store", place / "store", "--no-sync"])
            tally.counts["runs"] += 1
            if outcome.status != 0:
                tally.fault(f"{change}: {outcome}")
                continue
            tally.counts["published"] += 1
            if outcome.json["evidence"] != "reread":
                tally.fault(f"{change}: the evidence cannot be {outcome.json['evidence']} here")
            if race.published(outcome).tree != trees.read(source):
                tally.counts["torn"] += 1
                tally.faults.append(f"{change}: the snapshot is not the source")
    return tally


def change_entry(
    source: Path, number: int, create: Callable[[Path], object], random: Random
) -> str:
    """Of every four calls, two add an entry, one renames and one removes. Says what it did."""
    new = source / random.choice([".", "one", "one/two"]) / f"entry{number}"
    if number % 4 < 2:
        create(new)
        return f"after {new.name} was added"
    old = random.choice(sorted(source.rglob("entry*")))
    if number % 4 == 2:
        old.rename(new)
        return f"after {old.name} was renamed"
    (os.rmdir if old.is_dir() else os.unlink)(old)
    return f"after {old.name} was removed"


def raced(rig: Rig, mount: Path, kind: type[Writer], count: int) -> Tally:
    tally = Tally((kind.name,))
    with scratch(mount) as folder, scratch(rig.disk) as elsewhere:
        writer = kind(folder)
        writer.pace = PACE
        captures = race.Race(rig, tally, writer, elsewhere / "place")
        # Two equal listings are all the evidence there is, and both can miss a moving file.
        captures.may_tear = kind is Moving
        captures.repeat(count, rig.random("fuse", kind.name))
    return tally
