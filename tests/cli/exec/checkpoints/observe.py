"""Prints all that a checkpoint must keep of a workspace, as a command sees that."""

import hashlib
import os
import stat
import subprocess

# Git goes first, since the walk opens what an attempt has closed.
for words in ("status --short", "ls-files -sv", "log --all --format=%H%d", "diff --cached"):
    done = subprocess.run(["git", "--no-optional-locks", *words.split()], capture_output=True)
    print(words, done.returncode, done.stdout)

pending = ["."]
opened = []
while pending:
    path = pending.pop()
    found = os.lstat(path)
    is_directory = stat.S_ISDIR(found.st_mode)
    facts = [oct(found.st_mode & (~0o6000 if is_directory else ~0o7000))]
    needed = 0o500 if is_directory else 0o400
    if stat.S_ISFIFO(found.st_mode) or path.endswith("/.cache"):
        continue
    if found.st_mode & needed != needed:
        os.chmod(path, found.st_mode | needed)
        opened.append((path, found.st_mode))
    if stat.S_ISLNK(found.st_mode):
        facts.append(os.readlink(path))
    elif is_directory:
        pending += [f"{path}/{name}" for name in sorted(os.listdir(path))]
    elif path != "./.git/index":
        with open(path, "rb") as file:
            facts.append(hashlib.sha256(file.read()).hexdigest())
    # A mount's directories and links have one time under an overlay, and another in a copy.
    is_in_mount = path.startswith("./lib/deps")
    if path != "./.git/index" and (stat.S_ISREG(found.st_mode) or not is_in_mount):
        facts.append(found.st_mtime_ns)
    print(path, *facts)

for path, mode in reversed(opened):
    os.chmod(path, mode)
