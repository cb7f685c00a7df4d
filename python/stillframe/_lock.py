"""The shared `flock` on a snapshot's folder, which keeps it from `gc` and `rm`."""

import errno
import fcntl
import os
from pathlib import Path

from stillframe._errors import InvalidInput, SystemFailure

# As in the command: where a file system has no locks, there is nobody to keep out.
_NO_LOCKS = {errno.ENOLCK, errno.EOPNOTSUPP, errno.ENOSYS}

# Kept here so that a Snapshot stays plain data, which can be copied and pickled.
_held: dict[Path, list[int]] = {}


def hold(folder: Path) -> None:
    try:
        while (descriptor := _lock(folder)) is None:
            pass
    except FileNotFoundError:
        message = f"the snapshot {str(folder)!r} has been removed"
        raise InvalidInput("not_found", message, (folder,), "capture it again") from None
    except OSError as cause:
        code = "permission_denied" if isinstance(cause, PermissionError) else "io"
        message = f"cannot lock {str(folder)!r}: {cause.strerror}"
        raise SystemFailure(code, message, (folder,)) from cause
    _held.setdefault(folder, []).append(descriptor)


def release(folder: Path) -> None:
    # LOCK_UN would also take the lock from a forked child that still uses the snapshot.
    os.close(_held[folder].pop())


def _lock(folder: Path) -> int | None:
    """A locked descriptor, or None if another folder took the name meanwhile."""
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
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
