"""A seeded random attempt: mess.py SEED. It changes whatever a command can change."""

import contextlib
import fcntl
import os
import random
import shutil
import struct
import subprocess
import sys

GET_FLAGS, SET_FLAGS = 0x80086601, 0x40086602
# No dump, no atime, and synchronous directory updates.
FLAGS = [0x40, 0x80, 0x10000]
MODES = [0, 0o100, 0o400, 0o555, 0o644, 0o777, 0o1777, 0o2755, 0o3777, 0o4755]
# An ACL that gives the owner, its group and the others everything, below a mask.
ACL = struct.pack("<I", 2) + b"".join(
    struct.pack("<HHI", tag, 7, 0xFFFFFFFF) for tag in (0x01, 0x04, 0x10, 0x20)
)

rng = random.Random(int(sys.argv[1]))


def remove(path):
    if os.path.isdir(path) and not os.path.islink(path):
        shutil.rmtree(path)
    else:
        os.remove(path)


def write(path, mode="a", text=None):
    with open(path, mode) as file:
        file.write(text or str(rng.random()))


def edit_and_hide(path):
    before = os.stat(path)
    write(path, "r+", "#")
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def set_flag(path):
    descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    (flags,) = struct.unpack("i", fcntl.ioctl(descriptor, GET_FLAGS, bytes(4)))
    fcntl.ioctl(descriptor, SET_FLAGS, struct.pack("i", flags | rng.choice(FLAGS)))


def grow_and_empty(path):
    names = [f"{path}/{number:0200}" for number in range(100 if path != "." else 1)]
    for action in (write, os.remove):
        for name in names:
            action(name)


def git(*words):
    subprocess.run(["git", *words], capture_output=True, check=False, timeout=20)


def fill_disk(path):
    with open(path, "ab", buffering=0) as file:
        for _ in range(1000):
            file.write(b"x" * (1 << 16))
    sys.exit("the disk is not a small one")


ACTIONS = [
    write,
    edit_and_hide,
    remove,
    set_flag,
    grow_and_empty,
    lambda path: write(f"{path}/new"),
    lambda path: os.mkdir(f"{path}/made"),
    lambda path: os.mkfifo(f"{path}/pipe"),
    lambda path: os.truncate(path, 0),
    lambda path: (remove(path), os.mkdir(path)),
    lambda path: (remove(path), write(path)),
    lambda path: (remove(path), os.symlink("nowhere", path)),
    lambda path: shutil.move(path, f"{path}.moved"),
    lambda path: os.link(path, f"{path}.twin", follow_symlinks=False),
    lambda path: os.chmod(path, rng.choice(MODES)),
    lambda path: os.chown(path, -1, rng.choice([7, *os.getgroups()]), follow_symlinks=False),
    lambda path: os.utime(path, (rng.random(), os.lstat(path).st_mtime), follow_symlinks=False),
    lambda path: os.utime(path, follow_symlinks=False),
    lambda path: os.setxattr(path, "user.note", b"remember"),
    lambda path: os.setxattr(path, "system.posix_acl_access", ACL),
    lambda path: os.setxattr(path, "system.posix_acl_default", ACL),
    lambda _: git("status"),
    lambda _: git("commit", "-qam", "work", "--allow-empty"),
    lambda _: git("update-index", "--assume-unchanged", "p.y"),
    lambda _: git("switch", "-c", "mine"),
    lambda _: git("clean", "-xfd"),
    lambda _: git("add", "-A"),
]

for _ in range(rng.randint(1, 25)):
    paths = ["."]
    for top, folders, files in os.walk("."):
        # Most of a tree's entries would otherwise be git's.
        if rng.random() < 0.3 or not top.startswith("./.git/"):
            paths += [f"{top}/{name}" for name in folders + files]
    path = rng.choice(sorted(paths)) if rng.random() < 0.9 else "."
    action = rng.choice(ACTIONS)
    with contextlib.suppress(OSError, subprocess.TimeoutExpired):
        # Opening a FIFO would wait for ever.
        if "pipe" not in path:
            action(path)

if "--fill" in sys.argv:
    for path in (rng.choice(["p.y", "filler"]), "filler"):
        with contextlib.suppress(OSError):
            fill_disk(path)
