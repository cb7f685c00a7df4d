"""Turns arguments into the words of a command line, and refuses those that it would misread."""

import os
from collections.abc import Iterable, Mapping
from datetime import timedelta
from typing import Any, SupportsFloat

from stillframe._errors import InvalidInput
from stillframe._options import Common, PathArg, PathArgs

_DURATIONS = {"wait", "gap", "older_than", "timeout", "kill_after"}
_PATTERNS = {"exclude", "leftover", "mount", "tag", "env", "secret"}
_PATH_LISTS = {"signer", "only", "scratch", "allow_read", "allow_write"}
_PATHS = {
    *("store", "allowed_signers", "expect", "key", "tree", "tar", "oci"),
    *("before", "output", "tasks", "contract", "workdir", "cwd", "save_patch", "log"),
}

# A command line cannot say "none of them": without the flag, it would mean this.
_WITHOUT = {"only": "every path", "signer": "the keys in your own allowed_signers"}

# A century, in seconds. The command has no word for infinity.
_FOREVER = 3e9


def flags(options: Mapping[str, Any], group: type = Common, /, **more: Any) -> list[str]:
    """The flags for a caller's `options`, which must be in `group`, and for `more`.

    None stands for an option that was not given.
    """
    refuse_unknown(options, group)
    words = []
    for name, value in {**options, **more}.items():
        flag = "--" + name.replace("_", "-")
        if value is True:
            words.append(flag)
        elif value is not None:
            texts = [] if value is False else _texts(name, value)
            if not texts and name in _WITHOUT:
                hint = f"name at least one, or pass None for {_WITHOUT[name]}"
                raise InvalidInput("usage", f"{name} is empty", hint=hint)
            words += [f"{flag}={text}" for text in texts]
    return words


def refuse_unknown(options: Mapping[str, Any], group: type) -> None:
    for name in options:
        if name not in group.__annotations__:
            raise TypeError(f"unexpected keyword argument {name!r}")


def _texts(name: str, value: Any) -> list[str]:
    if name in _PATTERNS:
        return [text_of(pattern) for pattern in each(value)]
    if name in _PATH_LISTS:
        return [path_word(path) for path in each(value)]
    if name in ("pause", "allow_port") and not isinstance(value, int | str):
        return [str(pid) for pid in value]
    if name in _PATHS:
        return [path_word(value)]
    if name in _DURATIONS and not isinstance(value, str):
        return [f"{seconds(name, value):.9f}s"]
    if isinstance(value, Iterable) and not isinstance(value, str):
        raise InvalidInput("usage", f"{name} takes one value, and not {value!r}")
    return [str(value)]


def each(paths: PathArgs | None) -> list[PathArg]:
    """One path stands for a list of one, not for its characters."""
    if paths is None:
        return []
    return [paths] if isinstance(paths, str | bytes | os.PathLike) else list(paths)


def text_of(name: PathArg) -> str:
    if not isinstance(name, str | bytes | os.PathLike):
        raise InvalidInput("usage", f"expected a path or a name, and not {name!r}")
    return os.fsdecode(name)


def path_word(path: PathArg) -> str:
    """A path that the command cannot take for a flag or for standard input."""
    text = text_of(path)
    return f"./{text}" if text.startswith("-") else text


def optional_path(path: PathArg | None) -> list[str]:
    return [] if path is None else [path_word(path)]


def snapshot_word(snapshot: PathArg) -> str:
    """Text may be an id or a tag in the store. A path object never is, whatever its name."""
    text = path_word(snapshot)
    is_relative_path = isinstance(snapshot, os.PathLike) and not text.startswith(("/", "./"))
    return f"./{text}" if is_relative_path else text


def source_words(
    root: PathArg,
    paths: PathArgs | None,
    mounts: PathArgs | Mapping[Any, PathArg] | None = None,
) -> list[str]:
    """What to take from `root`. A command line that names nothing takes all of it."""
    named = [*map(path_word, each(paths)), *flags({}, mount=_mount_words(mounts))]
    # The empty tuple is the default of both, so it has to mean "not given".
    if not named and not all(given is None or given == () for given in (paths, mounts)):
        hint = "pass None in place of the empty list to take the whole tree"
        raise InvalidInput("usage", "the list of what to take is empty", hint=hint)
    return [path_word(root), *named]


def _mount_words(mounts: PathArgs | Mapping[Any, PathArg] | None) -> list[str]:
    pairs = mounts.items() if isinstance(mounts, Mapping) else [(m, m) for m in each(mounts)]
    words = []
    for source, target in pairs:
        if ":" in text_of(source):
            message = f"the mount {text_of(source)!r} has a colon in its name"
            raise InvalidInput("usage", message, hint="name it in a task file")
        words.append(f"{text_of(source)}:{text_of(target)}")
    return words


def seconds(name: str, duration: object) -> float:
    """The command reads durations that are text. This reads the others."""
    number = duration.total_seconds() if isinstance(duration, timedelta) else duration
    if isinstance(number, SupportsFloat) and not isinstance(number, bool) and float(number) >= 0:
        return min(float(number), _FOREVER)
    hint = 'give seconds, a timedelta, or text such as "500ms" or "2m"'
    raise InvalidInput("usage", f"{name} is {duration!r}, which is not a duration", hint=hint)
