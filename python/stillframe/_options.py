"""Keyword arguments, in the command's own groups, and how each becomes a flag."""

import os
from collections.abc import Iterable, Mapping
from datetime import timedelta
from typing import Any, Literal, TypeAlias, TypedDict

from stillframe._errors import InvalidInput

PathArg: TypeAlias = str | bytes | os.PathLike[str] | os.PathLike[bytes]
PathArgs: TypeAlias = PathArg | Iterable[PathArg]
Duration: TypeAlias = float | timedelta | str
"""Seconds, or text such as "2m"."""
Size: TypeAlias = int | str
"""Bytes, or text such as "2GiB"."""


class Common(TypedDict, total=False):
    store: PathArg | None
    threads: int | None


class Select(Common, total=False):
    exclude: PathArgs
    gitignore: bool
    tracked: bool
    include_git: bool
    skip_special: bool
    symlinks: Literal["keep", "contained", "reject"] | None
    one_file_system: bool


class Trust(Common, total=False):
    signer: PathArgs
    allowed_signers: PathArg | None
    id: str | None
    allow_unsigned: bool


class Waiting(Select, total=False):
    wait: Duration | None
    allow_writers: bool
    pause: int | Iterable[int] | None


class Limits(TypedDict, total=False):
    max_bytes: Size | None
    max_entries: int | None
    max_path_bytes: int | None


class DiffOptions(Waiting, Limits, total=False):
    pass


class QuiesceOptions(Waiting, total=False):
    no_lease: bool
    reread: bool
    clean: bool
    commit: str | None


class ScanOptions(QuiesceOptions, Limits, total=False):
    hash: Literal["sha256", "blake3"] | None


class CaptureOptions(ScanOptions, total=False):
    expect: PathArg | None
    key: PathArg | None
    unsigned: bool
    no_times: bool
    no_sync: bool
    checkout: bool
    ref: str | None
    git: Literal["none", "head", "history"] | None
    workdir: PathArg | None
    tag: str | Iterable[str] | None


class VerifyOptions(Trust, Select, total=False):
    tree: PathArg | None
    only: PathArgs
    ignore_modes: bool
    no_mount_points: bool


class MaterializeOptions(Trust, total=False):
    only: PathArgs
    copy_mounts: bool
    touch: bool
    owner: str | None


class RunOptions(Trust, total=False):
    update: bool
    leftover: PathArgs
    exclude: PathArgs
    before: PathArg | None
    confine: bool
    allow_write: PathArgs


_DURATIONS = {"wait", "gap", "older_than"}
_PATTERNS = {"exclude", "leftover", "mount", "tag"}
_PATH_LISTS = {"signer", "only", "scratch", "allow_write"}
_PATHS = {
    *("store", "allowed_signers", "expect", "key", "tree"),
    *("before", "output", "tasks", "contract", "workdir"),
}


def flags(options: Mapping[str, Any], group: type = Common, /, **more: Any) -> list[str]:
    """The flags for a caller's `options`, which must be in `group`, and for `more`."""
    for name in options:
        if name not in group.__annotations__:
            raise TypeError(f"unexpected keyword argument {name!r}")
    words = []
    for name, value in {**options, **more}.items():
        flag = "--" + name.replace("_", "-")
        if value is True:
            words.append(flag)
        elif value is not None and value is not False:
            words += [f"{flag}={text}" for text in _texts(name, value)]
    return words


def _texts(name: str, value: Any) -> list[str]:
    if name in _PATTERNS:
        return [os.fsdecode(pattern) for pattern in each(value)]
    if name in _PATH_LISTS:
        return [path_word(path) for path in each(value)]
    if name == "pause" and not isinstance(value, int | str):
        return [str(pid) for pid in value]
    if name in _PATHS:
        return [path_word(value)]
    if name in _DURATIONS and not isinstance(value, str):
        return [f"{value.total_seconds() if isinstance(value, timedelta) else value:.9f}s"]
    return [str(value)]


def each(paths: PathArgs) -> list[PathArg]:
    """One path stands for a list of one, not for its characters."""
    return [paths] if isinstance(paths, str | bytes | os.PathLike) else list(paths)


def path_word(path: PathArg) -> str:
    """A path that the command cannot take for a flag or for standard input."""
    text = os.fsdecode(path)
    return f"./{text}" if text.startswith("-") else text


def snapshot_word(snapshot: PathArg) -> str:
    """Text may be an id in the store. A path object never is, even one named like an id."""
    text = path_word(snapshot)
    return f"./{text}" if isinstance(snapshot, os.PathLike) and "/" not in text else text


def mount_words(mounts: PathArgs | Mapping[Any, PathArg]) -> list[str]:
    pairs = mounts.items() if isinstance(mounts, Mapping) else [(m, m) for m in each(mounts)]
    words = []
    for source, target in pairs:
        if ":" in os.fsdecode(source):
            message = f"the mount {os.fsdecode(source)!r} has a colon in its name"
            raise InvalidInput("usage", message, hint="name it in a task file")
        words.append(f"{os.fsdecode(source)}:{os.fsdecode(target)}")
    return words
