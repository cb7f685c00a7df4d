"""Prints all that a command can observe of its workspace, but inode numbers and ctimes."""

import contextlib
import fcntl
import hashlib
import os
import stat
import subprocess

GET_FLAGS = 0x80086601

# Two workspaces were filled at two times, so this time is printed by its name.
checkout_time = os.stat("p.y").st_mtime_ns
pending = ["."]
while pending:
    path = pending.pop()
    found = os.lstat(path)
    facts = [oct(found.st_mode), found.st_uid, found.st_gid, found.st_nlink, found.st_size]
    names = sorted(os.listxattr(path, follow_symlinks=False))
    facts += [(name, os.getxattr(path, name, follow_symlinks=False)) for name in names]
    if stat.S_ISLNK(found.st_mode):
        facts.append(os.readlink(path))
    else:
        descriptor = os.open(path, os.O_RDONLY)
        with contextlib.suppress(OSError):
            facts.append(fcntl.ioctl(descriptor, GET_FLAGS, bytes(4))[:3].hex())
        if stat.S_ISDIR(found.st_mode):
            pending += [f"{path}/{name}" for name in sorted(os.listdir(path))]
        elif path != "./.git/index":
            facts.append(hashlib.sha256(os.read(descriptor, 1 << 20)).hexdigest())
        os.close(descriptor)
    # The index is written last, at the present time. A scratch directory is new each time.
    if path != "./.git/index" and not path.endswith(".cache"):
        times = (found.st_mtime_ns, found.st_atime_ns)
        facts += ["checkout" if time == checkout_time else time for time in times]
    print(path, *facts)

for words in ("diff-files --name-only", "status --short", "ls-files -sv", "log --all --format=%H"):
    print(words, subprocess.check_output(["git", "--no-optional-locks", *words.split()]))
