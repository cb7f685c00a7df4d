"""Captures of a tree at rest, amid activity that changes nothing in it: none is busy."""

import itertools
import mmap
import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from . import trees, volumes
from .background import NONSTOP, Pace, repeating
from .findings import Findings, Tally
from .race import published
from .rig import OWNER, USERS, Rig, Words, hand_over, in_parallel, scratch

CAPTURES = 1400
FILES = 16
SHORT_RESTS = Pace(0.010, 0.005)


def some_file(source: Path, number: int) -> Path:
    return source / f"p/d{number % FILES // 8}/f{number % FILES}"


def idle(source: Path, number: int) -> None:
    pass


def read(source: Path, number: int) -> None:
    some_file(source, number).read_bytes()
    os.listdir(source / "p")
    with (
        (source / "p/large").open("rb") as file,
        mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as mapped,
    ):
        mapped.read()


def hard_link(source: Path, number: int) -> None:
    for entry in (some_file(source, number), source / "p/link"):
        os.link(entry, source.parent / "linked", follow_symlinks=False)
        os.unlink(source.parent / "linked")


def hard_link_one(source: Path, number: int) -> None:
    file, link = f"{source}/p/d0/f0", f"{source}/../linked"
    for _ in range(50):
        os.link(file, link)
        os.unlink(link)


def hard_link_all(source: Path, number: int) -> None:
    """Links every file, and then removes all the links, as a package manager would."""
    files = list(source.glob("p/d*/f*"))
    for file in files:
        os.link(file, source.parent / file.name)
    for file in files:
        os.unlink(source.parent / file.name)


def churn(names: list[str], source: Path, number: int) -> None:
    for name in names:
        (source / name).write_text(str(number))
        (source / name).unlink()


@dataclass(frozen=True)
class Activity:
    step: Callable[[Path, int], None]
    # The arguments that leave the activity out of a capture.
    flags: tuple[str, ...] = ()
    pace: Pace = SHORT_RESTS
    files: int = FILES


ACTIVITIES = {
    "nothing": Activity(idle),
    "readers": Activity(read),
    "hard links made and removed outside": Activity(hard_link),
    "hard links to 64 files, without a pause": Activity(hard_link_all, pace=NONSTOP, files=64),
    "hard links to one file, without a pause": Activity(hard_link_one, pace=NONSTOP, files=1),
    "churn in `.git`": Activity(partial(churn, [".git/index.lock"])),
    "churn in excluded names": Activity(
        partial(churn, ["a.log", "p/d0/b.log"]), ("--exclude", "*.log")
    ),
    "churn beside a named path": Activity(partial(churn, ["sibling"]), ("p",)),
}


def run(rig: Rig) -> Findings:
    findings = Findings(["Meanwhile", "Captures", "Busy or wrong"])
    cells = list(itertools.product(ACTIVITIES, rig.volumes))
    counts = zip(cells, rig.shares(CAPTURES, len(cells)), strict=True)
    trials = [partial(trial, rig, *cell, count) for cell, count in counts]
    findings.tabulate(in_parallel(trials), ["runs", "faults"])
    findings.add_total()
    return findings


def trial(rig: Rig, label: str, volume: str, count: int) -> Tally:
    tally, random = Tally((label,)), rig.random("rest", label, volume)
    activity = ACTIVITIES[label]
    tree: trees.Tree = {"p": None}
    tree |= {f"p/{path}": content for path, content in trees.sample(random, activity.files).items()}
    with scratch(rig.volumes[volume]) as folder:
        source = folder / "source"
        trees.write(source, tree | {".git": None})
        hand_over(folder, OWNER)
        for user in USERS:
            (folder / str(user)).mkdir()
            hand_over(folder / str(user), user)
        possible = {user: volumes.possible_evidence(source, user) for user in USERS}
        with repeating(partial(activity.step, source), rig.random("pace"), tally, activity.pace):
            for _ in range(count):
                user = random.choice(USERS)
                out, store = folder / f"{user}/out", folder / f"{user}/store"
                destination: Words = ["-o", out] if random.random() < 0.5 else ["--store", store]
                outcome = rig.run(
                    ["capture", source, *activity.flags, *destination, "--no-sync"], user
                )
                tally.counts["runs"] += 1
                if outcome.status != 0 or published(outcome).tree != tree:
                    tally.fault(f"{volume}, user {user}: {outcome}")
                elif (evidence := outcome.json["evidence"]) not in possible[user]:
                    tally.fault(f"{volume}, user {user}: the evidence cannot be {evidence} here")
                trees.remove(out)
    return tally
