"""A large tree that never changes, to lie inside a writer's tree."""

import subprocess
from pathlib import Path

from . import trees
from .rig import OWNER, Rig, hand_over

GENERATED_FILES = 5000


def describe(rig: Rig, original: Path | None) -> str:
    return f"`{original.name}`" if original else f"{rig.share(GENERATED_FILES):,} files"


def add(rig: Rig, original: Path | None, root: Path) -> None:
    """Copies `original` into `root`, or generates a tree if there is none."""
    if original is None:
        generate(rig, rig.share(GENERATED_FILES), root)
    else:
        root.mkdir(parents=True, exist_ok=True)
        subprocess.run(["cp", "-a", f"{original}/.", root / trees.LARGE], check=True)
        hand_over(root, OWNER)


def generate(rig: Rig, files: int, root: Path) -> None:
    trees.write(root / trees.LARGE, trees.sample(rig.random("large"), files))
    hand_over(root, OWNER)


def mebibytes(rig: Rig, original: Path | None) -> int:
    """Gives more than enough room for the tree."""
    if original is None:
        return 16 + rig.share(GENERATED_FILES) // 50
    return 64 + 2 * int(subprocess.check_output(["du", "-sm", f"{original}/."]).split()[0])
