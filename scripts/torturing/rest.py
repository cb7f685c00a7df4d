"""Captures of a tree at rest, amid activity that changes nothing in it: none is busy."""

import itertools
import mmap
import os
from collections.abc import Callable
from functools import partial
from pathlib import Path

from . import trees
from .background import repeating
from .findings import Findings, Tally
from .live import published
from .rig import IS_ROOT, OWNER, STRANGER, Rig, Words, hand_over, in_lanes, scratch

CAPTURES = 1000
FILES = 16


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


def churn(names: list[str], source: Path, number: int) -> None:
    for name in names:
        (source / name).write_text(str(number))
        (source / name).unlink()


# What goes on, and the arguments that leave it out.
ACTIVITIES: dict[str, tuple[Callable[[Path, int], None], list[str]]] = {
    "nothing": (idle, []),
    "readers": (read, []),
    "hard links made and removed outside": (hard_link, []),
    "churn in `.git`": (partial(churn, [".git/index.lock"]), []),
    "churn in excluded names": (partial(churn, ["a.log", "p/d0/b.log"]), ["--exclude", "*.log"]),
    "churn beside a named path": (partial(churn, ["sibling"]), ["p"]),
}


def run(rig: Rig) -> Findings:
    findings = Findings(["Meanwhile", "Captures", "Busy or wrong"])
    cells = list(itertools.product(ACTIVITIES, rig.volumes))
    counts = zip(cells, rig.shares(CAPTURES, len(cells)), strict=True)
    trials = [partial(trial, rig, *cell, count) for cell, count in counts]
    findings.tabulate(in_lanes(trials), ["runs", "faults"])
    findings.add_total()
    return findings


def trial(rig: Rig, activity: str, volume: str, count: int) -> Tally:
    tally, random = Tally((activity,)), rig.random("rest", activity, volume)
    step, flags = ACTIVITIES[activity]
    tree: trees.Tree = {"p": None}
    tree |= {f"p/{path}": content for path, content in trees.sample(random, FILES).items()}
    with scratch(rig.volumes[volume]) as folder:
        source, users = folder / "source", [OWNER, STRANGER] if IS_ROOT else [OWNER]
        trees.write(source, tree | {".git": None})
        hand_over(folder, OWNER)
        for user in users:
            (folder / str(user)).mkdir()
            hand_over(folder / str(user), user)
        with repeating(partial(step, source), rig.random("pace"), tally, rest=0.005):
            for _ in range(count):
                user = random.choice(users)
                out, store = folder / f"{user}/out", folder / f"{user}/store"
                destination: Words = ["-o", out] if random.random() < 0.5 else ["--store", store]
                outcome = rig.run(["capture", source, *flags, *destination, "--no-sync"], user)
                tally.counts["runs"] += 1
                if outcome.status != 0 or published(outcome) != tree:
                    tally.fault(f"{volume}, user {user}: {outcome}")
                trees.remove(out)
    return tally
