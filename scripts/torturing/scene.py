"""A capture that is about to be sabotaged, and the judgement of what it leaves."""

from pathlib import Path

from . import trees
from .findings import Tally
from .rig import Outcome, Rig, Words

TO_PATH, TO_NEW_STORE, TO_USED_STORE = "to `-o`", "into a new store", "into a used store"
DESTINATIONS = (TO_PATH, TO_NEW_STORE, TO_USED_STORE)


class Scene:
    def __init__(self, rig: Rig, source: Path, place: Path, destination: str, files: int) -> None:
        self.rig, self.source, self.place, self.destination = rig, source, place, destination
        self.tally = Tally((destination,))
        self.random = rig.random("scene", destination)
        self.tree = trees.sample(self.random, files)
        self.earlier: set[Path] = set()
        trees.write(source, self.tree)

    def reset(self) -> None:
        """Empties the destination, so that every capture has the same work to do."""
        trees.remove(self.place)
        self.place.mkdir()
        if self.destination == TO_USED_STORE:
            outcome = self.rig.run(self.capture("--no-sync"))
            if outcome.status != 0:
                self.tally.fault(f"an undisturbed capture ended with {outcome}")
            self.tree["large"] = content = self.random.randbytes(300_000)
            (self.source / "large").write_bytes(content)
        self.earlier = self.snapshots()

    def capture(self, *flags: str, name: str = "out") -> Words:
        if self.destination == TO_PATH:
            return ["capture", self.source, "-o", self.place / name, *flags]
        return ["capture", self.source, "--store", self.place / "store", *flags]

    def snapshots(self) -> set[Path]:
        return {*self.place.glob("out"), *self.place.glob("store/snapshots/" + "[0-9a-f]" * 64)}

    def judge(self, outcome: Outcome, sabotage: str) -> bool:
        """Checks that there is a whole snapshot or none, and tells which."""
        new = self.snapshots() - self.earlier
        self.tally.counts.update(["runs", "whole" if new else "none"])
        for snapshot in new | self.earlier:
            verified = self.rig.run(["verify", snapshot])
            if verified.status != 0:
                self.tally.fault(f"{sabotage}: verify ended with {verified}")
            elif snapshot in new and trees.read(snapshot / "tree") != self.tree:
                self.tally.fault(f"{sabotage}: the snapshot is not the source")
        if outcome.status == 0 and not new:
            self.tally.fault(f"{sabotage}: status 0, and no snapshot")
        return bool(new)

    def recover(self, sabotage: str) -> None:
        """Checks that the next capture to the same place is right, and removes old staging."""
        self.tally.counts["swept"] += bool(trees.staging_in(self.place))
        outcome = self.rig.run(self.capture("--no-sync", name="next"))
        if outcome.status != 0 or trees.read(Path(outcome.json["path"], "tree")) != self.tree:
            self.tally.fault(f"{sabotage}: the next capture ended with {outcome}")
        elif left := trees.staging_in(self.place):
            self.tally.fault(f"{sabotage}: the next capture left {left}")
