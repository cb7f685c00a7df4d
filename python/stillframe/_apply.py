"""The command that applies a patch inside a sandbox, where it can reach only the workspace."""

import os

from stillframe._errors import InvalidInput, StillframeError, SystemFailure
from stillframe._exec import Executed
from stillframe._options import PathArg
from stillframe._results import Patch
from stillframe._snapshot import Snapshot

# A patch holds the bytes on disk. So git gets an empty repository in the sandbox's own /tmp,
# which turns off every conversion that the workspace's .gitattributes ask for. That also keeps it
# from a repository above the workspace, in which it would skip the patch's files and exit 0.
_SCRIPT = """
GIT_DIR=$(mktemp -d) && git init -q --bare --template= "$GIT_DIR" && mkdir "$GIT_DIR/info" &&
    echo '* -text -eol -filter -ident !working-tree-encoding' > "$GIT_DIR/info/attributes" ||
    exit 125
exec git --git-dir="$GIT_DIR" --work-tree=. apply --whitespace=nowarn
"""
COMMAND = ("/bin/sh", "-c", _SCRIPT)

_DOES_NOT_APPLY = (1, 128)
_OUTPUT_SHOWN = 2000


def environment(snapshot: Snapshot) -> dict[str, str]:
    """Git checks a binary patch by its blob ids, whose hash is that of the snapshot's commit."""
    return {
        "PATH": os.environ.get("PATH", os.defpath),
        "GIT_CONFIG_NOSYSTEM": "1",
        "GIT_CONFIG_GLOBAL": os.devnull,
        "GIT_DEFAULT_HASH": "sha256" if len(snapshot.commit or "") == 64 else "sha1",
    }


def bytes_of(patch: Patch | PathArg) -> bytes:
    given = (patch.path or patch.data) if isinstance(patch, Patch) else patch
    if isinstance(given, str):
        return given.encode(errors="surrogateescape")
    if isinstance(given, bytes):
        return given
    if not isinstance(given, os.PathLike):
        raise InvalidInput("usage", f"expected a patch, and not {given!r}")
    try:
        with open(given, "rb") as file:
            return file.read()
    except OSError as cause:
        message = f"cannot read the patch {os.fsdecode(given)!r}: {cause.strerror}"
        raise InvalidInput("not_found", message) from cause


def graded_bytes_of(patch: Patch | PathArg) -> bytes:
    if isinstance(patch, str) and patch.endswith((".patch", ".diff")) and os.path.isfile(patch):
        hint = "pass a file as a pathlib.Path"
        raise InvalidInput("usage", f"{patch!r} is a file's name, and not a patch", hint=hint)
    try:
        return bytes_of(patch)
    except UnicodeEncodeError:
        # Text from JSON can hold half a surrogate pair, which must give a verdict too.
        return str(patch).encode(errors="replace")


def failure_of(applied: Executed) -> StillframeError:
    said = applied.output[-_OUTPUT_SHOWN:].decode(errors="replace").strip()
    if applied.status in _DOES_NOT_APPLY:
        return InvalidInput("invalid_patch", f"the patch does not apply: {said!r}")
    hint = "install git, or show it to the sandbox with allow_read"
    return SystemFailure("io", f"cannot run git in the sandbox: {said!r}", hint=hint)
