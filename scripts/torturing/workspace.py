"""A `materialize` that is about to be sabotaged, and the judgement of what it leaves."""

import signal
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
        self.place = folder / "place"
        self.materialize: Words = ["materialize", folder / "snapshot", self.place / "dest"]
        self.targets = [f"dest/p{number // 2}/root{number}" for number in range(roots)]
        delivered: Tree = {"dest": None}
        originals: Tree = {}
        neighbours: Tree = {"beside": b"the user's, beside the destination"}
        if destination != NEW:
            neighbours["dest"] = None
        for number, target in enumerate(self.targets):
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
        paths = [target.removeprefix("dest/") for target in self.targets if destination == OCCUPIED]
        outcome = rig.run(
            ["capture", folder / "source/dest", *paths, "-o", folder / "snapshot", "--no-sync"]
        )
        if outcome.status != 0:
            raise SystemExit(f"an undisturbed capture ended with {outcome}")
        self.reset()

    def reset(self) -> None:
        trees.remove(self.place)
        trees.write(self.place, self.before)

    def judge(self, outcome: Outcome, sabotage: str, expected: int) -> None:
        """`expected` is the exit status that the sabotage causes, unless it does no harm."""
        found = trees.read(self.place)
        known = {path: found[path] for path in found if path in self.before or path in self.after}
        state = "new" if known == self.after else "old" if known == self.before else "mixed"
        self.tally.counts.update(["runs", state])
        kept: Tree = {}
        problems = []
        if outcome.status not in (0, expected) or (outcome.status == 0 and state != "new"):
            problems.append(f"it left the destination {state}")
        if not self.neighbours.items() <= found.items():
            problems.append("it changed a file that is in no target")
        if outcome.status == -signal.SIGKILL:
            problems += self.check_targets(known)
        elif outcome.status != 0 and not (state == "new" and not outcome.json):
            # The exception is a run that did its job, and then could not print its result.
            problems += self.check_originals(found, outcome, kept)
        problems += self.finish(kept, outcome, was_whole=state == "new")
        if problems:
            self.tally.fault(f"{sabotage}: {'; '.join(problems)}. The first run had {outcome}")

    def check_targets(self, known: Tree) -> list[str]:
        """After a kill, each target holds all that it had, or all that it should get."""
        return [
            f"{target} is neither old nor new"
            for target in self.targets
            if below(target, known) not in (below(target, self.before), below(target, self.after))
        ]

    def check_originals(self, found: Tree, outcome: Outcome, kept: Tree) -> list[str]:
        """After an error, each original is in its place or in one that the error names.

        Adds to `kept` all that is under such a name.
        """
        problems = []
        places = {content: path for path, content in found.items()}
        for path, content in self.originals.items():
            if content is None or found.get(path) == content:
                continue
            if content not in places:
                problems.append(f"{path} is lost")
                continue
            moved = Path(places[content])
            top = next(
                (above for above in moved.parents[-2::-1] if str(above) not in self.after), moved
            )
            if top.name.encode() not in outcome.stdout:
                problems.append(f"{path} is now {moved}, which the error does not name")
            kept |= below(str(top), found)
        return problems

    def finish(self, kept: Tree, first: Outcome, was_whole: bool) -> list[str]:
        """Runs `materialize` again, which must deliver all, sweep, and leave `kept` alone."""
        outcome = self.rig.run(self.materialize)
        # A whole tree is refused by a folder that is full, even of that very tree.
        may_refuse = was_whole and self.destination != OCCUPIED
        if outcome.status != 0 and not (may_refuse and outcome.code == "output_exists"):
            return [f"the second run ended with {outcome}"]
        found, wanted = trees.read(self.place), self.after | kept
        if wrong := sorted(path for path, _ in wanted.items() - found.items()):
            return [f"after the second run, {wrong[0]} is missing or wrong"]
        for path in sorted(found.keys() - wanted.keys()):
            # A run that could neither roll back nor delete has named the copies that it left.
            notes = (f'/{name}\\" is only a copy'.encode() for name in Path(path).parts)
            if not (kept and any(note in first.stdout for note in notes)):
                return [f"the second run left {path}"]
        return []


def as_file(path: str, whose: str) -> Tree:
    """No two files have the same content, so a file that was moved can be found."""
    return {path: f"{whose}: {path}".encode()}


def as_directory(path: str, whose: str) -> Tree:
    return {path: None} | as_file(f"{path}/one", whose) | as_file(f"{path}/two", whose)


def below(top: str, tree: Tree) -> Tree:
    return {path: tree[path] for path in tree if f"{path}/".startswith(f"{top}/")}
