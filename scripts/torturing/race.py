"""Captures of a writer's tree, and the judgement of each: a true instant, or a clean exit 3."""

from pathlib import Path
from random import Random
from typing import Any, NamedTuple

from . import trees, volumes
from .background import repeating
from .findings import Findings, Tally
from .rig import OWNER, Outcome, Rig, Words, hand_over
from .writers import Torn, Writer

HEADING = ["Captures", "Published", "Busy", "Torn", "Other faults"]
COLUMNS = ["runs", "published", "busy", "torn", "faults"]
# A store is kept for this many captures, so that most captures into it start from its cache.
STORE_LIFE = 16


class Snapshot(NamedTuple):
    tree: trees.Tree
    modes: dict[str, int]
    # The manifest's entries in `trees.LARGE`, which the other two leave out.
    large: list[dict[str, Any]]


class Race:
    def __init__(
        self, rig: Rig, tally: Tally, writer: Writer, place: Path, user: int = OWNER
    ) -> None:
        """`place` is a new folder for the snapshots, and `user` takes them."""
        self.rig, self.tally, self.writer, self.place, self.user = rig, tally, writer, place, user
        self.to_path: Words = ["-o", place / "out"]
        self.to_store: Words = ["--store", place / "store"]
        self.possible_evidence = volumes.possible_evidence(writer.root, user)
        # Set where a lease sees every writer, so that no half-rewritten file may be captured.
        self.is_leased = False
        # Set where the product promises no more than that a torn snapshot is unlikely.
        self.may_tear = False
        self.first: Snapshot | None = None
        place.mkdir()
        hand_over(place, user)

    def repeat(self, count: int, random: Random) -> None:
        """Starts the writer, and captures its tree `count` times with random flags."""
        writer = self.writer
        with repeating(writer.step, Random(random.random()), self.tally, writer.pace) as background:
            for number in range(1, count + 1):
                wait = random.choice([[], [], ["--wait", "10s"]])
                flags = [*self.either_destination(random), *wait]
                since = background.last_step
                self.judge(self.rig.run(self.capture(flags), self.user), flags, since)
                if self.tally.counts["faults"]:
                    break
                if number % STORE_LIFE == 0:
                    trees.remove(self.place / "store")

    def either_destination(self, random: Random) -> Words:
        return random.choice([self.to_path, self.to_store])

    def capture(self, flags: Words) -> Words:
        return ["capture", self.writer.root, "--no-sync", *self.writer.flags, *flags]

    def judge(self, outcome: Outcome, flags: Words, since: int) -> None:
        """Judges a capture that began after the writer's step `since`, and removes its `-o`."""
        tally, out = self.tally, self.place / "out"
        must_succeed = "--wait" in flags or "--pause" in flags
        is_refused = outcome.code == "symlink" and self.writer.may_be_refused
        what = f"{self.writer.name}, {' '.join(map(str, flags))}"
        tally.counts["runs"] += 1
        if outcome.status == 0:
            evidence = outcome.json["evidence"]
            tally.counts.update(["published", evidence])
            if evidence not in self.possible_evidence:
                tally.fault(f"{what}: the evidence cannot be {evidence} here")
            try:
                snapshot = published(outcome)
                self.writer.check(snapshot.tree, since, leased=self.is_leased)
                self.writer.check_modes(snapshot.modes)
                self.first = self.first or snapshot
                if snapshot.large != self.first.large:
                    raise Torn("the large tree differs from the first snapshot's")
            except Torn as torn:
                tally.counts["torn"] += 1
                if not self.may_tear:
                    tally.faults.append(f"{what}: torn, with the evidence {evidence}: {torn}")
        elif (is_refused or (is_busy(outcome) and not must_succeed)) and not out.exists():
            tally.counts["busy"] += 1
        else:
            tally.fault(f"{what}: {outcome}")
        if left := trees.staging_in(self.place):
            tally.fault(f"{what}: left {left}")
        self.remove_output()

    def remove_output(self) -> None:
        trees.remove(self.place / "out")


def tabulate(findings: Findings, tallies: list[Tally]) -> None:
    total = findings.tabulate(tallies, COLUMNS)
    findings.add_total()
    if not (total["published"] and total["busy"]):
        findings.faults.append("only one outcome occurred, so the run shows nothing")


def is_busy(outcome: Outcome) -> bool:
    return outcome.status == 3 and bool(outcome.json["error"]["paths"])


def published(outcome: Outcome) -> Snapshot:
    folder = Path(outcome.json["path"])
    tree = trees.read(folder / "tree")
    entries: list[dict[str, Any]] = []
    large: list[dict[str, Any]] = []
    for entry in trees.listed_entries(folder):
        # A name that is not UTF-8 is an object, and only a large tree of the user's has any.
        is_large = not isinstance(entry["path"], str) or entry["path"].startswith(trees.LARGE)
        (large if is_large else entries).append(entry)
    if not trees.matches_manifest(folder / "tree", tree, entries):
        raise Torn("the manifest does not describe the tree")
    return Snapshot(tree, trees.modes_of(entries), large)
