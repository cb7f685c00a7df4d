"""The locks that outlast one command: on a snapshot, and on the name of a workspace."""

import errno
import fcntl
import hashlib
import os
import struct
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from stillframe._errors import InvalidInput, SystemFailure, TreeBusy

# As in the command: where a file system has no locks, there is nobody to keep out.
_NO_LOCKS = {errno.ENOLCK, errno.EOPNOTSUPP, errno.ENOSYS}

_STRUCT_FLOCK = struct.Struct("hhqqi0q")

# Kept here so that a Snapshot stays plain data, which can be copied and pickled.
_held: dict[Path, list[int]] = {}


def hold(folder: Path) -> None:
    """Takes the shared `flock` that keeps a snapshot from `gc` and `rm`."""
    try:
        while (descriptor := _lock(folder)) is None:
            pass
    except FileNotFoundError:
        message = f"the snapshot {str(folder)!r} has been removed"
        raise InvalidInput("not_found", message, (folder,), "capture it again") from None
    except OSError as cause:
        raise _cannot_lock(folder, cause) from cause
    _held.setdefault(folder, []).append(descriptor)


def release(folder: Path) -> None:
    # LOCK_UN would also take the lock from a forked child that still uses the snapshot.
    os.close(_held[folder].pop())


def _lock(folder: Path) -> int | None:
    """A locked descriptor, or None if another folder took the name meanwhile."""
    descriptor = os.open(folder, os.O_RDONLY | os.O_NONBLOCK)  # It may be an archive.
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_SH)
        except OSError as cause:
            if cause.errno not in _NO_LOCKS:
                raise
        # A remover renames the folder under its own lock, so ours may be on the trash.
        is_still_there = os.path.samestat(os.fstat(descriptor), os.stat(folder))
        return os.dup(descriptor) if is_still_there else None
    finally:
        os.close(descriptor)


@contextmanager
def claim(workspace: Path) -> Iterator[None]:
    """Keeps other attempts from a resolved path, where one could reset it between our commands.

    The directory's own `flock` is for each `exec` to take, and a lock file would be left behind.
    So this locks one byte of the parent, chosen by the name. A directory takes only read locks,
    so each claimant sets its own and then looks for another's.
    """
    offset = int.from_bytes(hashlib.sha256(os.fsencode(workspace.name)).digest()[:7], "big")

    def request(command: int, kind: int) -> int:
        reply = fcntl.fcntl(parent, command, _STRUCT_FLOCK.pack(kind, os.SEEK_SET, offset, 1, 0))
        return int(_STRUCT_FLOCK.unpack(reply)[0])

    with ExitStack() as stack:
        try:
            workspace.parent.mkdir(parents=True, exist_ok=True)
            parent = os.open(workspace.parent, os.O_RDONLY | os.O_DIRECTORY)
            stack.callback(os.close, parent)
            request(fcntl.F_OFD_SETLK, fcntl.F_RDLCK)
            # Closing is not enough while a forked child shares the descriptor.
            stack.callback(request, fcntl.F_OFD_SETLK, fcntl.F_UNLCK)
            if request(fcntl.F_OFD_GETLK, fcntl.F_WRLCK) != fcntl.F_UNLCK:
                message = f"{str(workspace)!r} is the directory of another open Workspace"
                raise TreeBusy("in_use", message, (workspace,), "give each attempt its own")
        except OSError as cause:
            # A kernel that lacks these locks answers EINVAL.
            if cause.errno not in {*_NO_LOCKS, errno.EINVAL}:
                raise _cannot_lock(workspace, cause) from cause
        yield


def _cannot_lock(folder: Path, cause: OSError) -> SystemFailure:
    code = "permission_denied" if isinstance(cause, PermissionError) else "io"
    return SystemFailure(code, f"cannot lock {str(folder)!r}: {cause.strerror}", (folder,))
