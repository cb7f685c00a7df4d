#!/usr/bin/python3 -I
"""A FUSE file system that shows another directory, but never changes a directory's stat.

Usage: fixed_times_fs.py BACKING_DIR MOUNT_POINT

Every directory has the same times, size and link count, whatever is added to it or removed, as on
file systems that are backed by an object store. Files and links keep their real stamps. The kernel
caches no names or attributes, so a change that is made in BACKING_DIR shows at once.

It stays in the foreground until it is unmounted, and unmounts itself on SIGTERM. It stands alone,
and runs on the system's Python because it needs Debian's python3-fusepy.
"""

import os
import stat
import sys
from typing import Any

import fusepy  # type: ignore[import-not-found]

# 2020-01-01, in nanoseconds.
FIXED_TIME = 1_577_836_800 * 10**9
TIMES = ("st_atime", "st_mtime", "st_ctime")
FIELDS = ("st_ino", "st_mode", "st_nlink", "st_uid", "st_gid", "st_rdev", "st_size", "st_blocks")
IS_ROOT = os.geteuid() == 0


def real(path: str) -> bytes:
    """Gives the backing path. Names arrive as Latin-1, which can hold any bytes."""
    return b"." + path.encode("latin-1")


def give_to_caller(path: str) -> None:
    if IS_ROOT:
        user, group, _ = fusepy.fuse_get_context()
        os.lchown(real(path), user, group)


class FixedTimes:
    """The operations that fusepy calls. The working directory is the backing directory."""

    use_ns = True

    def __call__(self, operation: str, *arguments: object) -> Any:
        return getattr(self, operation)(*arguments)

    def getattr(self, path: str, handle: int | None = None) -> dict[str, int]:
        found = os.fstat(handle) if handle else os.lstat(real(path))
        fields = {name: getattr(found, name) for name in FIELDS}
        if stat.S_ISDIR(found.st_mode):
            fixed = dict.fromkeys(TIMES, FIXED_TIME)
            return fields | fixed | {"st_nlink": 1, "st_size": 0, "st_blocks": 0}
        return fields | {name: getattr(found, f"{name}_ns") for name in TIMES}

    def readdir(self, path: str, handle: int) -> list[tuple[str, dict[str, int], int]]:
        names = [".", "..", *(name.decode("latin-1") for name in os.listdir(real(path)))]
        entries = []
        for name in names:
            try:
                entries.append((name, self.getattr(f"{path}/{name}"), 0))
            except FileNotFoundError:
                continue
        return entries

    def readlink(self, path: str) -> str:
        return os.readlink(real(path)).decode("latin-1")

    def open(self, path: str, flags: int) -> int:
        return os.open(real(path), flags)

    def create(self, path: str, mode: int) -> int:
        handle = os.open(real(path), os.O_RDWR | os.O_CREAT, mode)
        give_to_caller(path)
        return handle

    def read(self, path: str, size: int, offset: int, handle: int) -> bytes:
        return os.pread(handle, size, offset)

    def write(self, path: str, data: bytes, offset: int, handle: int) -> int:
        return os.pwrite(handle, data, offset)

    def truncate(self, path: str, size: int, handle: int | None = None) -> None:
        os.truncate(handle or real(path), size)

    def release(self, path: str, handle: int) -> None:
        os.close(handle)

    def mkdir(self, path: str, mode: int) -> None:
        os.mkdir(real(path), mode)
        give_to_caller(path)

    def symlink(self, path: str, text: str) -> None:
        os.symlink(text.encode("latin-1"), real(path))
        give_to_caller(path)

    def link(self, path: str, existing: str) -> None:
        os.link(real(existing), real(path), follow_symlinks=False)

    def rename(self, old: str, new: str) -> None:
        os.rename(real(old), real(new))

    def unlink(self, path: str) -> None:
        os.unlink(real(path))

    def rmdir(self, path: str) -> None:
        os.rmdir(real(path))

    def chmod(self, path: str, mode: int) -> None:
        os.chmod(real(path), mode)

    def chown(self, path: str, user: int, group: int) -> None:
        os.lchown(real(path), user, group)

    def utimens(self, path: str, times: tuple[int, int] | None = None) -> None:
        if times is None:
            os.utime(real(path), follow_symlinks=False)
        else:
            os.utime(real(path), ns=times, follow_symlinks=False)


def main() -> None:
    if len(sys.argv) != 3:
        sys.exit("usage: fixed_times_fs.py BACKING_DIR MOUNT_POINT")
    mount_point = os.fsencode(os.path.abspath(sys.argv[2])).decode("latin-1")
    os.chdir(sys.argv[1])
    # The kernel has already applied the caller's umask.
    os.umask(0)
    fusepy.FUSE(
        FixedTimes(),
        mount_point,
        encoding="latin-1",
        foreground=True,
        nothreads=True,
        allow_other=IS_ROOT,
        default_permissions=True,
        use_ino=True,
        # Otherwise libfuse renames an open file to .fuse_hidden… in place of removing it.
        hard_remove=True,
        attr_timeout=0,
        entry_timeout=0,
    )


if __name__ == "__main__":
    main()
