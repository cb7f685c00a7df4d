"""A `materialize` that is about to be sabotaged, and the judgement of what it leaves."""

from pathlib import Path

from . import trees
from .findings import Tally
from .rig import Outcome, Rig, Words
from .trees import Tree

NEW = "a whole tree, to a new folder"
EMPTY = "a whole tree, to an empty folder"
OCCUPIED = "many roots, to an occupied folder"
DESTINATIONS = (NEW, EMPTY, OCCUPIED)


class Workspace:
    """The destination is `place/dest`, and each tree here is one of all of `place`."""

    def __init__(self, rig: Rig, tally: Tally, folder: Path, destination: str, roots: int) -> None:
        self.rig, self.tally, self.destination = rig, tally, destination
        self.place, self.store = folder / "place", folder / "store"
        self.into: Words = [self.place / "dest", "--store", self.store]
        self.materialize: Words = ["materialize", folder / "snapshot", *self.into]
        targets = [f"dest/p{number // 2}/root{number}" for number in range(roots)]
        delivered: Tree = {"dest": None}
        originals: Tree = {}
        neighbours: Tree = {"beside": b"the user's, beside the destination"}
        if destination != NEW:
            neighbours["dest"] = None
        for number, target in enumerate(targets):
            parent = str(Path(target).parent)
            delivered |= {parent: None} | (as_directory if number % 2 else as_file)(target, "new")
            if destination == OCCUPIED:
                neighbours |= {parent: None, f"{parent}/own": f"the user's, in {parent}".encode()}
                # Files and directories replace each other, and every fourth target is free.
                if number % 4 != 3:
                    originals |= (as_directory if number % 4 < 2 else as_file)(target, "the user's")
        self.neighbours, self.originals = neighbours, originals
        self.before, self.after = neighbours | originals, neighbours | delivered

        trees.write(folder / "source", delivered)
        paths = [target.removeprefix("dest/") for target in targets if destination == OCCUPIED]
        outcome = rig.run(
            ["capture", folder / "source/dest", *paths, "-o", folder / "snapshot", "--no-sync"]
        )
        if outcome.status != 0:
            raise SystemExit(f"an undisturbed capture ended with {outcome}")
        self.reset()

    def reset(self) -> None:
        trees.remove(self.place)
        trees.remove(self.store)
        trees.write(self.place, self.before)

    def judge(self, outcome: Outcome, sabotage: str, expected: int) -> None:
        """`expected` is the exit status that the sabotage causes, unless it does no harm."""
        found = {
            path: content
            for path, content in trees.read(self.place).items()
            if ".stillframe-" not in path
        }
        state = "new" if found == self.after else "old" if found == self.before else "mixed"
        self.tally.counts.update(["runs", state])
        undos = [undo.name for undo in self.store.glob("snapshots/" + "[0-9a-f]" * 64)]
        has_replaced = not self.originals.items() <= found.items()
        problems = []
        if outcome.status not in (0, expected) or (outcome.status == 0 and state != "new"):
            problems.append(f"it left the destination {state}")
        if self.destination == NEW and state == "mixed":
            problems.append("a new folder appeared before it was whole")
        if torn := found.items() - self.before.items() - self.after.items():
            problems.append(f"{min(path for path, _ in torn)} is neither old nor new")
        if not self.neighbours.items() <= found.items():
            problems.append("it changed a file that is in no target")
        # A run that was killed, or could not print, names nothing.
        if has_replaced and outcome.json and not any(undo in str(outcome.json) for undo in undos):
            problems.append("it replaced the user's files, and names no undo")
        problems += self.finish(was_whole=state == "new")
        if has_replaced and not any(self.is_undone_by(undo) for undo in undos):
            problems.append("no undo brings the user's files back")
        if problems:
            self.tally.fault(f"{sabotage}: {'; '.join(problems)}. The first run had {outcome}")

    def finish(self, was_whole: bool) -> list[str]:
        """Runs `materialize` again, which must deliver all, and sweep what the first run left."""
        outcome = self.rig.run(self.materialize)
        # A whole tree is refused by a folder that is full, even of that very tree.
        may_refuse = was_whole and self.destination != OCCUPIED
        if outcome.status != 0 and not (may_refuse and outcome.code == "output_exists"):
            return [f"the second run ended with {outcome}"]
        wrong = trees.read(self.place).items() ^ self.after.items()
        return [f"after the second run, {min(path for path, _ in wrong)} is wrong"] if wrong else []

    def is_undone_by(self, undo: str) -> bool:
        outcome = self.rig.run(["restore", undo, *self.into, "--discard"])
        return outcome.status == 0 and trees.read(self.place) == self.before


def as_file(path: str, whose: str) -> Tree:
    """No two files have the same content, so a file in the wrong place is noticed."""
    return {path: f"{whose}: {path}".encode()}


def as_directory(path: str, whose: str) -> Tree:
    return {path: None} | as_file(f"{path}/one", whose) | as_file(f"{path}/two", whose)
