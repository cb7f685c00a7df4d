"""Kills, errors and full disks in `restore`: no file is lost, and a second run finishes the job."""

import itertools
import os
import shutil
import signal
from collections.abc import Callable
from functools import partial
from pathlib import Path

from . import inject, trees
from .findings import Findings, Tally
from .full_disk import fill
from .kill import Killer
from .materialize import INJECTIONS, RANDOM_KILL
from .rig import Outcome, Rig, Words, in_parallel, scratch
from .trees import Tree
from .volumes import Unavailable, mounted

WITH_UNDO, DISCARDING = "with an undo", "`--discard`"
KILLS, CALLS = 200, 200
# A kill by the clock needs a long run to land in. A run under strace needs few calls.
FOLDERS_FOR_KILLS, FOLDERS_FOR_CALLS = 12, 1
DISK_MEBIBYTES = {"ext4": 16, "tmpfs": 4}
DISK_STEPS = 30
# From no room at all to more than the new files and the undo need.
MOST_ROOM = 900_000
LARGE_BYTES = 200_000


class Attempt:
    """A workspace that a run has changed in every way, and the judgement of its restore."""

    def __init__(self, rig: Rig, tally: Tally, folder: Path, place: Path, folders: int) -> None:
        """The workspace and the store go in `place`, and all else in `folder`."""
        self.rig, self.tally, self.place = rig, tally, place
        self.work, self.outside = place / "work", folder / "outside"
        self.saves = tally.label[0] == WITH_UNDO
        self.store: Words = ["--store", place / "store"]
        self.restore: Words = ["restore", folder / "snapshot", self.work, *self.store]
        self.restore = [*self.restore, *([] if self.saves else ["--discard"])]
        self.before: Tree = {"large": b"b" * LARGE_BYTES}
        self.after: Tree = {"large": b"a" * LARGE_BYTES}
        for top in (f"d{number}" for number in range(folders)):
            both: Tree = {"": None, "/same": b"same"}
            before: Tree = {"/edited": b"mine", "/to-file": None, "/to-file/f": b"in the way"}
            before |= {"/to-folder": str(self.outside), "/added": None, "/added/f": b"added"}
            after: Tree = {"/edited": b"orig", "/to-file": b"file", "/deleted": "same"}
            after |= {"/to-folder": None, "/to-folder/f": b"inside"}
            self.before |= {top + path: content for path, content in (both | before).items()}
            self.after |= {top + path: content for path, content in (both | after).items()}
        trees.write(self.outside, {"f": b"outside"})
        write_dated(folder / "source", self.after)
        outcome = rig.run(["capture", folder / "source", "-o", folder / "snapshot", "--no-sync"])
        if outcome.status != 0:
            raise SystemExit(f"an undisturbed capture ended with {outcome}")
        self.reset()

    def reset(self) -> None:
        trees.remove(self.place)
        write_dated(self.work, self.before)

    def judge(self, outcome: Outcome, sabotage: str, expected: int) -> None:
        """`expected` is the exit status that the sabotage causes, unless it does no harm."""
        found = {
            path: content
            for path, content in trees.read(self.work).items()
            if not path.startswith(".stillframe-")
        }
        state = "new" if found == self.after else "old" if found == self.before else "mixed"
        self.tally.counts.update(["runs", state])
        undos = [undo.name for undo in self.place.glob("store/snapshots/" + "[0-9a-f]" * 64)]
        problems = []
        if outcome.status not in (0, expected) or (outcome.status == 0 and state != "new"):
            problems.append(f"it left the workspace {state}")
        if torn := found.items() - self.before.items() - self.after.items():
            problems.append(f"{min(path for path, _ in torn)} is neither old nor new")
        if self.saves and state != "old" and not undos:
            problems.append("it changed the workspace, and stored no undo")
        elif undos and state == "mixed" and outcome.json and undos[0] not in str(outcome.json):
            problems.append("its error does not name the undo")
        problems += self.check_run(self.restore, self.after, "the second run")
        for undo in undos:
            back: Words = ["restore", undo, self.work, *self.store, "--discard"]
            problems += self.check_run(back, self.before, "the undo")
        if trees.read(self.outside) != {"f": b"outside"}:
            problems.append("it changed what is outside")
        if problems:
            self.tally.fault(f"{sabotage}: {'; '.join(problems)}. The first run had {outcome}")

    def check_run(self, command: Words, wanted: Tree, name: str) -> list[str]:
        outcome = self.rig.run(command)
        if outcome.status != 0:
            return [f"{name} ended with {outcome}"]
        wrong = trees.read(self.work).items() ^ wanted.items()
        return [f"after {name}, {min(path for path, _ in wrong)} is wrong"] if wrong else []


def write_dated(root: Path, tree: Tree) -> None:
    """All files get one time, so only its content shows that a file was edited."""
    trees.write(root, tree)
    for path in tree:
        os.utime(root / path, (10**9, 10**9), follow_symlinks=False)


def run(rig: Rig) -> Findings:
    heading = ["Restore", "Failure", "Runs", "As it was", "Partly new", "All new", "Faults"]
    findings = Findings(heading)
    has_strace = shutil.which("strace")
    if not has_strace:
        findings.skipped.append("strace is not installed")
    trials: list[Callable[[], Tally | str]] = []
    for way, count in zip((WITH_UNDO, DISCARDING), rig.shares(KILLS, 2), strict=True):
        trials.append(partial(kill_at_random, rig, way, count))
        if has_strace:
            trials += [partial(fail_calls, rig, way, failure) for failure in INJECTIONS]
        trials += [partial(fill_disk, rig, way, kind) for kind in DISK_MEBIBYTES]
    results = in_parallel(trials)
    findings.skipped += [result for result in results if isinstance(result, str)]
    tallies = [result for result in results if isinstance(result, Tally)]
    total = findings.tabulate(tallies, ["runs", "old", "mixed", "new", "faults"])
    findings.add_total()
    if has_strace and not (total["old"] and total["mixed"]):
        findings.faults.append("no failure came early, or none midway, so the run shows nothing")
    return findings


def kill_at_random(rig: Rig, way: str, count: int) -> Tally:
    tally = Tally((way, RANDOM_KILL))
    with scratch(rig.disk) as folder:
        attempt = Attempt(rig, tally, folder, folder / "place", FOLDERS_FOR_KILLS)
        killer = Killer(rig, attempt.restore, rig.random("restore", way))
        while tally.counts["runs"] < count:
            attempt.reset()
            outcome, sabotage = killer.run()
            if outcome.status != 0:
                attempt.judge(outcome, sabotage, expected=-signal.SIGKILL)
    return tally


def fail_calls(rig: Rig, way: str, failure: str) -> Tally:
    tally, random = Tally((way, failure)), rig.random("restore", way, failure)
    expected = -signal.SIGKILL if "KILL" in failure else 5
    with scratch(rig.disk) as folder:
        attempt = Attempt(rig, tally, folder, folder / "place", FOLDERS_FOR_CALLS)
        command, log = [*attempt.restore, "--threads", "1"], folder / "log"
        calls = inject.calls_of(rig, command, log)
        chosen = random.sample(calls, min(rig.share(CALLS), len(calls)))
        # Even the shortest run must have a failure after the workspace has begun to change.
        midway = [call for call in calls if call == inject.Call("unlinkat", 2)]
        for call in dict.fromkeys(itertools.chain(midway, chosen)):
            attempt.reset()
            injection = f"inject={call.name}:{INJECTIONS[failure].format(call.nth)}"
            strace: Words = ["strace", "-o", log, "-e", call.name, "-e", injection]
            outcome = rig.run(command, under=strace)
            if outcome.status != 0 or "(INJECTED)" in log.read_text():
                attempt.judge(outcome, injection, expected)
    if not tally.counts["runs"]:
        tally.fault("no call was made to fail")
    return tally


def fill_disk(rig: Rig, way: str, kind: str) -> Tally | str:
    """Gives the reason if it cannot run."""
    tally = Tally((way, f"a full {kind}"))
    try:
        with (
            scratch(rig.work) as folder,
            mounted(kind, folder / "disk", DISK_MEBIBYTES[kind]) as disk,
        ):
            attempt = Attempt(rig, tally, folder, disk / "place", FOLDERS_FOR_CALLS)
            steps = rig.share(DISK_STEPS)
            for room in range(LARGE_BYTES // steps, MOST_ROOM, MOST_ROOM // steps):
                attempt.reset()
                fill(disk / "filler", room)
                outcome = rig.run(attempt.restore)
                (disk / "filler").unlink()
                if outcome.status != 0 and outcome.code != "no_space":
                    tally.fault(f"{room} bytes free: {outcome}")
                attempt.judge(outcome, f"{room} bytes free", expected=5)
    except Unavailable as reason:
        return f"{kind}: {reason}"
    return tally
