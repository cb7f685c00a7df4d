"""Power cuts, during and just after each job that writes, on loop images of our own.

A cut shuts the file system down without flushing its log, and mounts it again. Whatever a job
had reported must then be whole, and the jobs that follow must give true answers.
"""

import fcntl
import os
import struct
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from random import Random

from . import trees, volumes
from .findings import Findings, Tally
from .rig import LIBC, Outcome, Rig, Words, finish, in_parallel, scratch

CUTS = 1000
KINDS = ("ext4", "XFS")
COLUMNS = ["cuts", "reported", "unsynced", "faults"]
# A store is kept for this many cuts, so that each meets what the earlier ones have left.
STORE_LIFE = 25
# ext4 and XFS share this ioctl.
SHUTDOWN, NO_LOG_FLUSH = 0x8004587D, 2
CLONE_NEWNS = 0x20000


class Fault(Exception):
    """Something was lost, or a command gave a wrong answer."""


@dataclass(frozen=True)
class Job:
    words: Words
    # Whether its result is all there. It is given the job's JSON, which is empty after a failure.
    is_whole: Callable[[dict[str, object]], bool]
    # What must be whole or absent, even if the job was cut short.
    output: Path | None = None


class Disk:
    """An image that holds a source, a store with the tag `base`, and two directories made of it."""

    def __init__(self, rig: Rig, at: Path, random: Random) -> None:
        self.rig, self.at, self.random = rig, at, random
        self.app, self.out, self.store = at / "app", at / "out", at / "store"
        self.restored, self.work = at / "restored", at / "work"
        # Files that the jobs must write again, made where no cut reaches them.
        self.spared = at.parent / "spared"
        self.base: trees.Tree = {}
        # How long each job took, the last time that it ran to its end.
        self.seconds: dict[str, float] = {}

    def run(self, *words: str | Path) -> Outcome:
        return self.rig.run(["--store", self.store, *words])

    def must(self, *words: str | Path) -> Outcome:
        outcome = self.run(*words)
        if outcome.status != 0:
            raise Fault(f"{words[0]} failed with {outcome}")
        return outcome

    def start_afresh(self) -> None:
        for path in (self.app, self.store, self.restored, self.work, self.spared):
            trees.remove(path)
        # A small tree is synced file by file, and a large one all at once.
        self.base = trees.sample(self.random, self.random.choice([8, 80]))
        self.base["sparse"] = b"data" + bytes(100_000)
        trees.write(self.app, self.base)
        self.must("capture", self.app, "--tag", "base")
        self.must("pack", "base", "-o", self.spared / "base.tar")
        self.must("export", "base", "--format", "checksums", "-o", self.spared / "sums")
        self.check_next_jobs()

    def jobs(self) -> dict[str, Job]:
        app, out, spared = self.app, self.out, self.spared
        source = trees.read(app)

        def holds(tree: trees.Tree, *unpack: str | Path) -> bool:
            copy = spared / "copy"
            trees.remove(copy)
            name = "unpack" if unpack[0] == "--oci" else "materialize"
            place = ["-o", copy] if name == "unpack" else [copy]
            done = self.run(name, *unpack, *place, "--no-sync").status == 0
            return done and trees.read(copy / "tree" if name == "unpack" else copy) == tree

        def copy_of(name: str, *words: str | Path) -> Job:
            new = out / name
            return Job(
                [*words, "-o", new],
                lambda _: new.exists() and new.read_bytes() == (spared / name).read_bytes(),
                new,
            )

        def is_base(path: Path) -> bool:
            return path.exists() and trees.read(path) == self.base

        def is_gone(_: object) -> bool:
            listed = self.must("list").json["snapshots"]
            return all("doomed" not in snapshot["tags"] for snapshot in listed)

        self.must("scan", app, "-o", spared / "manifest.json")
        self.must("diff", "base", app, "--patch", "-o", spared / "patch")
        folder, archive = out / "folder", out / "new.tar.zst"
        return {
            "no job": Job(["list"], lambda _: True),
            "capture": Job(["capture", app, "--tag", "new"], lambda _: holds(source, "new")),
            "capture -o": Job(
                ["capture", app, "-o", folder], lambda _: holds(source, folder), folder
            ),
            "capture -o .tar.zst": Job(
                ["capture", app, "-o", archive], lambda _: holds(source, archive), archive
            ),
            "scan -o": copy_of("manifest.json", "scan", app),
            "diff --patch -o": copy_of("patch", "diff", "base", app, "--patch"),
            "export -o": copy_of("sums", "export", "base", "--format", "checksums"),
            "pack": copy_of("base.tar", "pack", "base"),
            "pack --oci": Job(
                ["pack", "base", "--oci", folder], lambda _: holds(self.base, "--oci", folder)
            ),
            "unpack": Job(
                ["unpack", spared / "base.tar", "-o", folder],
                lambda _: holds(self.base, folder),
                folder,
            ),
            "materialize": Job(["materialize", "base", folder], lambda _: is_base(folder), folder),
            "restore": Job(
                ["restore", "base", self.restored],
                lambda said: is_base(self.restored) and self.verifies(str(said["undo"])),
            ),
            "exec --reset": Job(
                ["exec", "base", self.work, "--reset", "--", "true"], lambda _: is_base(self.work)
            ),
            "tag": Job(["tag", "doomed", "new"], lambda _: self.verifies("new")),
            "rm": Job(["rm", "doomed"], is_gone),
            "gc": Job(["gc", "--keep", "0"], lambda _: self.verifies("base")),
        }

    def verifies(self, name: str) -> bool:
        outcome = self.run("verify", name)
        if outcome.status == 0:
            folder = Path(outcome.json["path"])
            found = trees.read(folder / "tree")
            if not trees.matches_manifest(folder / "tree", found, trees.listed_entries(folder)):
                raise Fault(f"verify passed {name}, which is damaged")
        return outcome.status == 0

    def edit(self) -> bytes:
        """Changes the three trees, so that a cut may keep data without stamps or the reverse.

        Returns the content of a file of the user's, which is on the disk.
        """
        mine = self.random.randbytes(16)
        (self.restored / "mine").write_bytes(mine)
        self.must("capture", self.app)
        volumes.system("sync", "--file-system", self.at)
        for tree in (self.app, self.restored, self.work):
            with (tree / self.random.choice(["large", "sparse"])).open("r+b", buffering=0) as file:
                file.write(self.random.randbytes(4))
                if self.random.random() < 0.7:
                    os.fdatasync(file.fileno())
        return mine

    def cut(self, name: str, job: Job, flags: Words, after: float | None) -> Outcome:
        """Cuts the power so many seconds into the job, or else just after it."""
        top = os.open(self.at, os.O_RDONLY)
        process = self.rig.start(["--store", self.store, *flags, *job.words])
        start = time.monotonic()
        outcome = finish(process) if after is None else None
        if outcome and not flags:
            self.seconds[name] = time.monotonic() - start
        time.sleep(after or 0)
        if self.random.random() < 0.5:
            # Another program's fsync commits the journal, but none of our data.
            with (self.at / "other").open("wb") as other:
                os.fsync(other.fileno())
        fcntl.ioctl(top, SHUTDOWN, struct.pack("I", NO_LOG_FLUSH))
        os.close(top)
        outcome = outcome or finish(process)
        volumes.system("umount", self.at)
        volumes.system("mount", "-o", "loop", self.at.with_suffix(".backing"), self.at)
        return outcome

    def trial(self, number: int, tally: Tally) -> None:
        trees.remove(self.out)
        self.must("gc")
        (self.app / "number").write_text(str(number))
        mine = self.edit()
        jobs = self.jobs()
        name = list(jobs)[number % len(jobs)]
        job, tally.label = jobs[name], (name,)
        if name in ("tag", "rm"):
            sync = ["--no-sync"] if name == "tag" else []
            self.must("capture", self.app, "--tag", "doomed", *sync)
        is_synced = self.random.random() < 0.8
        is_during = name in self.seconds and self.random.random() < 0.6
        after = self.random.uniform(0, self.seconds[name]) if is_during else None
        outcome = self.cut(name, job, [] if is_synced else ["--no-sync"], after)
        is_reported = outcome.status == 0
        tally.counts.update(cuts=1, reported=is_reported and is_synced, unsynced=not is_synced)
        if outcome.status is None or outcome.status == 101:
            raise Fault(f"it ended with {outcome}")
        if is_synced:
            is_there = job.output is not None and job.output.exists()
            if (is_reported or is_there) and not job.is_whole(outcome.json):
                raise Fault(f"its result is not whole, after {outcome}")
            places = [self.restored / "mine", *self.store.glob("snapshots/[!.]*/tree/mine")]
            if not any(path.exists() and path.read_bytes() == mine for path in places):
                raise Fault("a file of the user's is neither in place nor in an undo")
        self.check_next_jobs()

    def check_next_jobs(self) -> None:
        if not self.verifies("base"):
            raise Fault("a snapshot from before the cut is damaged")
        for tag in ("new", "doomed"):
            self.verifies(tag)
            self.run("tag", "--delete", tag)
        captured = Path(self.must("capture", self.app).json["path"])
        if trees.read(captured / "tree") != trees.read(self.app):
            raise Fault("the next capture is not the tree")
        refills: dict[Path, Words] = {
            self.restored: ["restore", "base", self.restored, "--discard"],
            self.work: ["exec", "base", self.work, "--reset", "--", "true"],
        }
        for folder, refill in refills.items():
            is_called_equal = self.run("diff", "base", folder).status == 0
            if is_called_equal and trees.read(folder) != self.base:
                raise Fault(f"diff finds no change in {folder.name}")
            self.must(*refill)
            if trees.read(folder) != self.base:
                raise Fault(f"{refill[0]} has left {folder.name} unlike its snapshot")


def run(rig: Rig) -> Findings:
    findings = Findings(["Job", "Cuts", "Reported as synced", "With --no-sync", "Faults"])
    counts = zip(KINDS, rig.shares(CUTS, len(KINDS)), strict=True)
    try:
        chains = in_parallel([partial(chain, rig, kind, count) for kind, count in counts])
    except volumes.Unavailable as reason:
        findings.skipped.append(str(reason))
        return findings
    findings.tabulate([tally for tallies in chains for tally in tallies], COLUMNS)
    findings.add_total()
    return findings


def chain(rig: Rig, kind: str, count: int) -> list[Tally]:
    tallies = []
    # A sandbox of the other worker's would copy our mount, and keep it alive through a cut.
    if LIBC.unshare(CLONE_NEWNS) != 0:
        raise volumes.Unavailable("mounting needs root")
    volumes.system("mount", "--make-rprivate", "/")
    with scratch(rig.work) as folder, volumes.mounted(kind, folder / "disk") as at:
        disk = Disk(rig, at, rig.random("power", kind))
        # A short run gives each file system its own half of the jobs.
        first = KINDS.index(kind) * count
        is_sound = False
        for number in range(first, first + count):
            tallies.append(Tally(("set-up",)))
            try:
                if not is_sound or number % STORE_LIFE == 0:
                    disk.start_afresh()
                disk.trial(number, tallies[-1])
                is_sound = True
            except Fault as fault:
                tallies[-1].fault(f"{kind}, cut {number}: {fault}")
                is_sound = False
    return tallies
