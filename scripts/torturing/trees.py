"""Makes, reads and removes trees, without using stillframe."""

import hashlib
import json
import os
import shutil
import subprocess
from pathlib import Path
from random import Random
from typing import Any

# For each path: a file's bytes, a link's text, or None for a directory.
Tree = dict[str, bytes | str | None]
# The name of a folder that never changes, and is too large to read again for every snapshot.
LARGE = "large-tree"


def read(root: Path) -> Tree:
    """Reads all but a top folder named `LARGE`."""
    tree: Tree = {}
    pending = [""]
    while pending:
        prefix = pending.pop()
        for entry in os.scandir(f"{root}/{prefix}"):
            path = prefix + entry.name
            if path == LARGE:
                continue
            if entry.is_symlink():
                tree[path] = os.readlink(entry)
            elif entry.is_dir():
                tree[path] = None
                pending.append(f"{path}/")
            else:
                with open(entry, "rb", buffering=0) as file:
                    tree[path] = file.readall()
    return tree


def write(root: Path, tree: Tree) -> None:
    """Creates entries in the order given, which is then the order of their inodes."""
    for name, content in tree.items():
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if content is None:
            path.mkdir()
        elif isinstance(content, str):
            path.symlink_to(content)
        else:
            path.write_bytes(content)


def sample(random: Random, files: int) -> Tree:
    """Entries of every kind, with a file large enough for several reads."""
    tree: Tree = {"empty": None, "link": "large", "large": random.randbytes(300_000)}
    for number in range(files):
        folder = f"d{number // 8}"
        tree |= {folder: None, f"{folder}/f{number}": random.randbytes(random.randrange(9000))}
    return tree


def listed_entries(snapshot: Path) -> list[dict[str, Any]]:
    return list(json.loads((snapshot / "manifest.json").read_bytes())["entries"])


def modes_of(entries: list[dict[str, Any]]) -> dict[str, int]:
    return {entry["path"]: int(entry["mode"], 8) for entry in entries if "mode" in entry}


def matches_manifest(root: Path, tree: Tree, entries: list[dict[str, Any]]) -> bool:
    """Tells whether the frozen `tree` at `root` has the contents and the modes that are listed."""
    listed = {entry["path"]: entry.get("sha256", entry.get("link")) for entry in entries}
    found = {
        path: hashlib.sha256(content).hexdigest() if isinstance(content, bytes) else content
        for path, content in tree.items()
    }
    return listed == found and all(
        os.lstat(f"{root}/{path}").st_mode & 0o777 == mode & ~0o222
        for path, mode in modes_of(entries).items()
    )


def staging_in(folder: Path) -> list[str]:
    """Lists staging entries. A store's cache and notes are left out, since `gc` cleans those."""
    places = (folder, *folder.glob("store"), *folder.glob("store/*"))
    small_files = ("cache", "sources", "masks", "workspaces")
    found = (path for place in places if place.is_dir() for path in place.glob(".stillframe-*"))
    return [str(path.relative_to(folder)) for path in found if path.parent.name not in small_files]


def remove(path: Path) -> None:
    """Removes a tree, frozen or not, if it is there."""
    if not path.exists():
        return
    try:
        shutil.rmtree(path)
    except PermissionError:
        subprocess.run(["chmod", "-R", "u+rwx", path], check=True)
        shutil.rmtree(path)
