"""Writers, each with an invariant that every true instant of its tree satisfies."""

import ctypes
import mmap
import os
import struct
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from . import trees
from .background import BURSTS
from .rig import LIBC, OWNER, give
from .trees import Tree

PAGE = 4096
CANARY = b"this is outside the root"
# Files that never change. They lie between the entries that do, by name and by inode, so that a
# capture reaches those at different times.
UNCHANGING: Tree = {f"m{number}": bytes([number]) * 20_000 for number in range(8)}
# For races between two calls of `stat`, where the number of entries counts and their size does not.
MANY_UNCHANGING: Tree = {f"m{number}": None if number % 2 else b"m" for number in range(120)}
AT_FDCWD, RENAME_EXCHANGE = -100, 2


class Torn(Exception):
    """A copy holds a state that its source never had."""


class Writer(ABC):
    name: str
    unchanging, pace = UNCHANGING, BURSTS
    # What every capture of the tree is given.
    flags: tuple[str, ...] = ()
    # Whether the tree is at times one whose links a capture must refuse.
    may_be_refused = False

    def __init__(self, folder: Path) -> None:
        self.root = folder / "source"
        first, last = self.ends()
        tree = first | self.unchanging | last
        trees.write(self.root, tree)
        # A large tree may be here already. On an overlay, to change its owner would copy it up.
        give([self.root, *(self.root / path for path in tree)], OWNER)

    @abstractmethod
    def ends(self) -> tuple[Tree, Tree]:
        """The entries before and after the unchanging ones, as they start out."""

    @abstractmethod
    def step(self, number: int) -> None:
        """Changes the tree. No number comes twice."""

    @abstractmethod
    def check_ends(self, ends: Tree, since: int, leased: bool) -> None:
        """As `check`, for a copy without the unchanging entries."""

    def check(self, copy: Tree, since: int, *, leased: bool = False) -> None:
        """Raises `Torn` unless the tree was like `copy` at some instant after step `since`.

        With `leased`, that instant may not be in the middle of a file's rewriting.
        """
        if any(isinstance(content, bytes) and CANARY in content for content in copy.values()):
            raise Torn("it holds the canary")
        if not self.unchanging.items() <= copy.items():
            raise Torn("a file that never changed is wrong")
        ends = {path: copy[path] for path in copy.keys() - self.unchanging.keys()}
        self.check_ends(ends, since, leased)

    def check_modes(self, modes: dict[str, int]) -> None:
        """Raises `Torn` unless the entries had these modes at one instant."""
        if changed := [path for path, mode in modes.items() if mode not in (0o644, 0o755)]:
            raise Torn(f"{changed[0]} has a mode that it never had")


class Counting(Writer):
    """Puts the step's number in each page of `a` and then of `z`, in order."""

    name, pages = "counters in two files", 1

    def ends(self) -> tuple[Tree, Tree]:
        return {"a": bytes(self.pages * PAGE)}, {"z": bytes(self.pages * PAGE)}

    def step(self, number: int) -> None:
        for name in "az":
            with opened(self.root / name) as descriptor:
                self.fill(descriptor, number)

    def fill(self, descriptor: int, number: int) -> None:
        os.pwrite(descriptor, struct.pack("Q", number) * (self.pages * PAGE // 8), 0)

    def check_ends(self, ends: Tree, since: int, leased: bool) -> None:
        if ends.keys() != {"a", "z"}:
            raise Torn(f"it holds {sorted(ends)}")
        numbers: list[int] = []
        for name in "az":
            content = ends[name]
            if not isinstance(content, bytes) or len(content) != self.pages * PAGE:
                raise Torn(f"{name} is not of its size")
            pages = list(memoryview(content).cast("Q")[:: PAGE // 8])
            if leased and len(set(pages)) > 1:
                raise Torn(f"{name} is half rewritten, which a lease should have shown")
            numbers += pages
        if numbers != sorted(numbers, reverse=True) or numbers[0] - numbers[-1] > 1:
            raise Torn(f"its counters run {list(dict.fromkeys(numbers))}")
        if numbers[-1] < since:
            raise Torn(f"it is of step {numbers[-1]}, and was asked for after step {since}")


class Writing(Counting):
    name, pages = "whole files by `write`", 80


class Mapping(Counting):
    """Reads each page before storing to it: on tmpfs, that leaves no stamp at all."""

    name, pages = "whole files by `mmap`", 80

    def fill(self, descriptor: int, number: int) -> None:
        with mmap.mmap(descriptor, 0) as mapped, memoryview(mapped).cast("Q") as words:
            for index in range(0, len(words), PAGE // 8):
                words[index] += 1


class Backdating(Counting):
    name = "same size, mtime put back"

    def fill(self, descriptor: int, number: int) -> None:
        before = os.fstat(descriptor)
        super().fill(descriptor, number)
        os.utime(descriptor, ns=(before.st_atime_ns, before.st_mtime_ns))


class Replacing(Counting):
    """Saves as an editor does, by way of a new file that is renamed over the old."""

    name = "files replaced by rename"

    def step(self, number: int) -> None:
        for name in "az":
            (self.root / "new").write_bytes(struct.pack("Q", number) * (PAGE // 8))
            (self.root / "new").rename(self.root / name)

    def check_ends(self, ends: Tree, since: int, leased: bool) -> None:
        super().check_ends({path: ends[path] for path in ends.keys() - {"new"}}, since, leased)


class Moving(Writer):
    name = "a file moved between directories"

    def ends(self) -> tuple[Tree, Tree]:
        return {"a": None, "a/token": b"token"}, {"z": None}

    def step(self, number: int) -> None:
        here, there = "az" if number % 2 else "za"
        os.rename(self.root / here / "token", self.root / there / "token")

    def check_ends(self, ends: Tree, since: int, leased: bool) -> None:
        if ends not in [{"a": None, "z": None, f"{place}/token": b"token"} for place in "az"]:
            raise Torn(f"it holds {sorted(ends)}")


class Swapping(Writer):
    """Exchanges a directory with a link to a folder outside, which has the same names."""

    name = "a directory swapped with a link"

    def __init__(self, folder: Path) -> None:
        trees.write(folder / "outside", {"one": CANARY, "two": CANARY})
        super().__init__(folder)

    def ends(self) -> tuple[Tree, Tree]:
        return self.directory("a"), {"z": "../outside"}

    def directory(self, name: str) -> Tree:
        return {name: None, f"{name}/one": b"inside", f"{name}/two": b"inside"}

    def step(self, number: int) -> None:
        exchange(self.root / "a", self.root / "z")

    def check_ends(self, ends: Tree, since: int, leased: bool) -> None:
        states = [
            self.directory(real) | {link: "../outside"} for real, link in (("a", "z"), ("z", "a"))
        ]
        if ends not in states:
            raise Torn(f"it holds {ends}")


WRITERS: list[type[Writer]] = [Counting, Writing, Mapping, Backdating, Replacing, Moving, Swapping]


def exchange(one: Path, other: Path) -> None:
    if LIBC.renameat2(AT_FDCWD, bytes(one), AT_FDCWD, bytes(other), RENAME_EXCHANGE) != 0:
        raise OSError(ctypes.get_errno(), "cannot exchange")


@contextmanager
def opened(path: Path) -> Iterator[int]:
    descriptor = os.open(path, os.O_RDWR)
    try:
        yield descriptor
    finally:
        os.close(descriptor)
