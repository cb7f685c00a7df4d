"""File systems of the run's own."""

import os
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from .findings import Findings

KINDS = ("ext4", "tmpfs", "overlayfs", "XFS")
# The smallest that mkfs.xfs accepts. Images are sparse.
MEBIBYTES = 300


class Unavailable(Exception):
    """This machine or user cannot mount that."""


def mount_all(stack: ExitStack, work: Path, findings: Findings) -> dict[str, Path]:
    """Mounts each kind that it can. With none, the work folder stands in."""
    found = {}
    for kind in KINDS:
        try:
            found[kind] = stack.enter_context(mounted(kind, work / kind))
        except Unavailable as reason:
            findings.skipped.append(f"{kind}: {reason}")
    return found or {"work folder": work}


@contextmanager
def mounted(kind: str, at: Path, mebibytes: int = MEBIBYTES) -> Iterator[Path]:
    if os.geteuid() != 0:
        raise Unavailable("mounting needs root")
    at.mkdir()
    backing = at.with_suffix(".backing")
    if kind == "tmpfs":
        system("mount", "-t", "tmpfs", "-o", f"size={mebibytes}m,mode=755", "tmpfs", at)
    elif kind == "overlayfs":
        layers = [backing / name for name in ("lowerdir", "upperdir", "workdir")]
        for layer in layers:
            layer.mkdir(parents=True)
        options = ",".join(f"{layer.name}={layer}" for layer in layers)
        system("mount", "-t", "overlay", "-o", options, "overlay", at)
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


def system(program: str, *arguments: str | Path) -> None:
    if not shutil.which(program):
        raise Unavailable(f"{program} is not installed")
    done = subprocess.run([program, *arguments], capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise Unavailable(done.stderr.strip())
