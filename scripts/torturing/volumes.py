"""The file systems that a run mounts for itself, and the evidence that each can give."""

import shutil
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from .findings import Findings
from .rig import IS_ROOT, OWNER

KINDS = ("ext4", "tmpfs", "overlayfs", "XFS", "btrfs")
# The smallest that mkfs.xfs accepts. Images are sparse.
MEBIBYTES = 300
FIXED_TIMES_FS = Path(__file__).with_name("fixed_times_fs.py")


class Unavailable(Exception):
    """This machine or user cannot mount that."""


def mount_all(stack: ExitStack, work: Path, findings: Findings) -> dict[str, Path]:
    """Mounts each kind that it can. If it can mount none, it gives the work folder."""
    found: dict[str, Path] = {}
    for kind in KINDS:
        try:
            if kind == "overlayfs":
                # The work folder may be on an overlay itself, which cannot be an upper layer.
                mount = overlay(work / kind, found.get("ext4", work) / "layers")
            else:
                mount = mounted(kind, work / kind)
            found[kind] = stack.enter_context(mount)
        except Unavailable as reason:
            findings.skipped.append(f"{kind}: {reason}")
    return found or {"work folder": work}


@contextmanager
def mounted(kind: str, at: Path, mebibytes: int = MEBIBYTES) -> Iterator[Path]:
    make_mount_point(at)
    backing = at.with_suffix(".backing")
    if kind == "tmpfs":
        system("mount", "-t", "tmpfs", "-o", f"size={mebibytes}m,mode=755", "tmpfs", at)
    else:
        with backing.open("wb") as image:
            image.truncate(mebibytes << 20)
        layout = ["-b", "4096", "-I", "256"] if kind == "ext4" else []
        system(f"mkfs.{kind.lower()}", "-q", *layout, backing)
        system("mount", "-o", "loop", backing, at)
    try:
        yield at
    finally:
        system("umount", "--lazy", at)


@contextmanager
def overlay(
    at: Path, layers: Path, lower: Path | None = None, options: Sequence[str] = ()
) -> Iterator[Path]:
    """Mounts an overlay whose layers are new folders in `layers`, unless `lower` is given."""
    make_mount_point(at)
    folders = {name: layers / name for name in ("lowerdir", "upperdir", "workdir")}
    if lower:
        folders["lowerdir"] = lower
    for folder in folders.values():
        folder.mkdir(parents=True, exist_ok=True)
    settings = [f"{name}={folder}" for name, folder in folders.items()]
    system("mount", "-t", "overlay", "-o", ",".join([*settings, *options]), "overlay", at)
    try:
        yield at
    finally:
        system("umount", "--lazy", at)


@contextmanager
def with_fixed_times(folder: Path) -> Iterator[Path]:
    """Mounts the FUSE file system of fixed_times_fs.py in an empty folder."""
    backing, at = folder / "backing", folder / "mount"
    make_mount_point(at)
    backing.mkdir()
    with (folder / "log").open("w+") as log:
        try:
            server = subprocess.Popen([FIXED_TIMES_FS, backing, at], stderr=log)
        except FileNotFoundError:
            raise Unavailable("FUSE needs /usr/bin/python3 and python3-fusepy") from None
        try:
            while not at.is_mount():
                if server.poll() is not None:
                    log.seek(0)
                    raise Unavailable(f"FUSE did not mount: {log.read().strip()[-200:]}")
                time.sleep(0.01)
            yield at
        finally:
            if server.poll() is None:
                system("umount", "--lazy", at)
                server.terminate()
            server.wait()


def make_mount_point(at: Path) -> None:
    if not IS_ROOT:
        raise Unavailable("mounting needs root")
    at.mkdir()


def file_system(path: Path) -> str:
    found = subprocess.check_output(["stat", "-f", "-c", "%T", path], text=True).strip()
    return {"ext2/ext3": "ext4", "xfs": "XFS"}.get(found, found)


def possible_evidence(root: Path, user: int) -> set[str]:
    """What a capture by `user` may claim for a tree of files that belong to the owner."""
    kind = file_system(root)
    if kind in ("ext4", "XFS", "btrfs") and user == OWNER:
        return {"stamps", "reread"}
    return {"writeback", "reread"} if kind == "overlayfs" else {"reread"}


def system(program: str, *arguments: str | Path) -> None:
    if not shutil.which(program):
        raise Unavailable(f"{program} is not installed")
    done = subprocess.run([program, *arguments], capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise Unavailable(done.stderr.strip())
