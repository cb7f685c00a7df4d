"""Captures that follow links, while the links and the folders on their way keep changing.

Only `view` is taken, so nothing but the links themselves confirms the way to their targets.
"""

import os
from functools import partial
from pathlib import Path

from . import race, trees
from .findings import Findings, Tally
from .rig import IS_ROOT, USERS, Rig, in_parallel, scratch
from .trees import Tree
from .writers import CANARY, UNCHANGING, Torn, Writer, exchange

CAPTURES = 10_000
VERSIONS = 8
IN_VIEW: Tree = {f"view/{name}": content for name, content in UNCHANGING.items()}


class Following(Writer):
    """`view/a` and `view/z` lead through `data`, and must be of one version."""

    flags = ("view", "--symlinks", "follow")
    unchanging = IN_VIEW

    def links(self) -> tuple[Tree, Tree]:
        return {"view": None, "view/a": "../data/a"}, {"view/z": "../data/folder"}

    def version(self, at: str, content: bytes) -> Tree:
        return {at: None, f"{at}/a": content, f"{at}/folder": None, f"{at}/folder/z": content}

    def retarget(self, link: str, text: str) -> None:
        (self.root / "new").symlink_to(text)
        (self.root / "new").rename(self.root / link)

    def numbers(self, ends: Tree) -> tuple[int, int]:
        a, z = ends.get("view/a"), ends.get("view/z/z")
        if len(ends) != 4 or not (isinstance(a, bytes) and isinstance(z, bytes)):
            raise Torn(f"it holds {ends}")
        return int(a), int(z)

    def check_ends(self, ends: Tree, since: int, leased: bool) -> None:
        a, z = self.numbers(ends)
        if a != z:
            raise Torn(f"it mixes the versions {a} and {z}")


class Retargeting(Following):
    name = "two links retargeted in turn"

    def ends(self) -> tuple[Tree, Tree]:
        first: Tree = {"view": None, "view/a": "../0/a"}
        for number in range(VERSIONS):
            first |= self.version(str(number), b"%d" % number)
        return first, {"view/z": "../0/folder"}

    def step(self, number: int) -> None:
        self.retarget("view/a", f"../{number % VERSIONS}/a")
        self.retarget("view/z", f"../{number % VERSIONS}/folder")

    def check_ends(self, ends: Tree, since: int, leased: bool) -> None:
        a, z = self.numbers(ends)
        if (a - z) % VERSIONS > 1:
            raise Torn(f"its links lead to the versions {a} and {z}")


class Releasing(Following):
    """Rewrites the folder that is not in use, and then switches to it."""

    name = "a link on the way retargeted"

    def ends(self) -> tuple[Tree, Tree]:
        first, last = self.links()
        return first | self.version("0", b"0") | self.version("1", b"0") | {"data": "0"}, last

    def step(self, number: int) -> None:
        for path in ("a", "folder/z"):
            (self.root / str(number % 2) / path).write_bytes(b"%d" % number)
        self.retarget("data", str(number % 2))

    def check_ends(self, ends: Tree, since: int, leased: bool) -> None:
        super().check_ends(ends, since, leased)
        if self.numbers(ends)[0] < since:
            raise Torn(f"it is older than step {since}, after which it was asked for")


class SwappingInside(Following):
    name = "a folder on the way swapped with a link"

    def ends(self) -> tuple[Tree, Tree]:
        first, last = self.links()
        versions = self.version("data", b"0") | self.version("other", b"1")
        return first | versions | {"spare": "other"}, last

    def step(self, number: int) -> None:
        exchange(self.root / "data", self.root / "spare")


class SwappingOutside(Following):
    name, may_be_refused = "a folder swapped with a link out of the root", True

    def __init__(self, folder: Path) -> None:
        trees.write(folder, self.version("outside", CANARY))
        super().__init__(folder)

    def ends(self) -> tuple[Tree, Tree]:
        first, last = self.links()
        return first | self.version("data", b"0") | {"spare": "../outside"}, last

    def step(self, number: int) -> None:
        exchange(self.root / "data", self.root / "spare")
        os.sched_yield()
        exchange(self.root / "data", self.root / "spare")


WRITERS: list[type[Writer]] = [Retargeting, Releasing, SwappingInside, SwappingOutside]


def run(rig: Rig) -> Findings:
    cases = [(name, kind, user) for name in rig.volumes for kind in WRITERS for user in USERS]
    counts = rig.shares(CAPTURES, len(cases))
    trials = [partial(trial, rig, *case, count) for case, count in zip(cases, counts, strict=True)]
    findings = Findings(["Writer", *race.HEADING])
    if not IS_ROOT:
        findings.skipped.append("capturing as another user needs root")
    race.tabulate(findings, in_parallel(trials))
    return findings


def trial(rig: Rig, volume: str, kind: type[Writer], user: int, count: int) -> Tally:
    tally = Tally((kind.name,))
    with scratch(rig.volumes[volume]) as folder:
        contest = race.Race(rig, tally, kind(folder), folder / "place", user)
        contest.repeat(count, rig.random("follow", volume, kind.name, user))
    return tally
