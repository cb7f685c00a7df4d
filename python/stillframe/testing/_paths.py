"""Paths and directories, by means that no mock of `os` or `os.path` reaches.

`mock.patch("os.mkdir")` leaves `posix.mkdir` alone. `os.path.realpath` and `pathlib` are no
use here, since they call whatever `os.path.join` is at the time.
"""

import posix
import stat
from collections.abc import Iterable, Iterator
from os import fsdecode

from stillframe._options import PathArg

_MOST_LINKS = 40  # As in the kernel, which refuses a longer chain.


def is_within(path: str, folder: str) -> bool:
    return f"{path}/".startswith(f"{folder.rstrip('/')}/")


def is_stream(path: str) -> bool:
    """Whether writing to `path` stores nothing under that name."""
    devices = ("null", "zero", "full", "tty", "ptmx", "stdin", "stdout", "stderr")
    folder, _, name = path.rpartition("/")
    return (folder == "/dev" and name in devices) or (folder == "/dev/pts" and name.isdigit())


def rooted(root: str, aliases: Iterable[str], segments: Iterable[PathArg]) -> str:
    """Joins as if `root` were `/`. A path that starts with one of its `aliases` stays put."""
    names: list[str] = []
    for segment in map(fsdecode, segments):
        if segment.startswith("/"):
            names = []
            prefixes = [alias for alias in aliases if is_within(segment, alias)]
            segment = segment.removeprefix(max(prefixes, key=len, default=""))
        for name in segment.split("/"):
            if name == "..":
                del names[-1:]
            elif name not in ("", "."):
                names.append(name)
    return "/".join([root, *names])


def absolute(path: PathArg) -> str:
    text = fsdecode(path)
    return text if text.startswith("/") else f"{posix.getcwd()}/{text}"


def resolve(path: PathArg, *, follow: bool = True) -> str:
    """Where the kernel would take `path`. Without `follow`, a link at its end is kept."""
    pending = absolute(path).split("/")[::-1]
    resolved, links = "", 0
    while pending:
        name = pending.pop()
        if name == "..":
            resolved = resolved.rpartition("/")[0]
        elif name not in ("", "."):
            is_followed = links < _MOST_LINKS and (follow or pending)
            target = _link_text(f"{resolved}/{name}") if is_followed else None
            if target is None:
                resolved = f"{resolved}/{name}"
            else:
                links += 1
                pending += target.split("/")[::-1]
                resolved = "" if target.startswith("/") else resolved
    return resolved or "/"


def _link_text(path: str) -> str | None:
    try:
        return posix.readlink(path)
    except OSError:
        return None


def exists(path: str) -> bool:
    """True of a dangling link too."""
    return posix.access(path, posix.F_OK) or _link_text(path) is not None


def is_directory(path: str) -> bool:
    return posix.access(f"{path}/", posix.F_OK)


def make_directories(path: str, mode: int = 0o777) -> Iterator[str]:
    """Makes the absolute `path` and its parents, and yields each one that was missing."""
    names = path.strip("/").split("/")
    for depth in range(1, len(names) + 1):
        folder = "/" + "/".join(names[:depth])
        if is_directory(folder):
            continue
        try:
            posix.mkdir(folder, mode if depth == len(names) else 0o777)
        except FileExistsError:
            # A file further up is left for the next mkdir to report, as os.makedirs does.
            if depth == len(names) and not is_directory(folder):
                raise
        else:
            yield folder


def listing(root: str) -> Iterator[str]:
    """A line for each entry below `root`, depth first. Links are not followed."""
    pending = [""]
    while pending:
        name = pending.pop()
        path, shown = f"{root}/{name}", repr(name)[1:-1]
        try:
            status = posix.lstat(path)
            if stat.S_ISDIR(status.st_mode):
                children = sorted(posix.listdir(path), reverse=True)
                pending += [f"{name}/{child}".lstrip("/") for child in children]
                if name:
                    yield f"{shown}/"
            elif stat.S_ISLNK(status.st_mode):
                yield f"{shown} -> {posix.readlink(path)!r}"
            else:
                yield f"{shown} ({status.st_size} B)"
        except OSError as cause:
            yield f"{shown or '.'} ({cause.strerror})"
