"""The commands that read and write one file inside a sandbox.

An attempt can put a link anywhere in its workspace. So a path is opened only in the sandbox,
where it can lead to nothing that the attempt could not reach itself.
"""

import errno
import os

from stillframe._exec import Executed
from stillframe._options import PathArg
from stillframe._words import text_of

# Each script exits with an error number. `command -p` ignores a PATH that the attempt can fill.
_READ = f"""
[ ! -d "$1" ] || exit {errno.EISDIR}
[ -e "$1" ] || exit {errno.ENOENT}
[ -f "$1" ] || exit {errno.EINVAL}
true < "$1" || exit {errno.EACCES}
command -p head -c "$2" < "$1" || exit {errno.EIO}
"""
_WRITE = f"""
[ ! -d "$1" ] || exit {errno.EISDIR}
[ ! -e "$1" ] || [ -f "$1" ] || exit {errno.EINVAL}
case $1 in */*) command -p mkdir -p -- "${{1%/*}}/" || exit {errno.EACCES} ;; esac
true >> "$1" || exit {errno.EACCES}
command -p cat > "$1" || exit {errno.EIO}
"""


def reading(path: PathArg, max_bytes: int) -> list[str]:
    """It prints one byte more than `max_bytes`, if there is one."""
    return ["/bin/sh", "-c", _READ, "sh", text_of(path), str(max_bytes + 1)]


def writing(path: PathArg) -> list[str]:
    return ["/bin/sh", "-c", _WRITE, "sh", text_of(path)]


def check(done: Executed, path: PathArg) -> None:
    """Raises what `open` would."""
    if done.timed_out:
        raise OSError(errno.ETIMEDOUT, os.strerror(errno.ETIMEDOUT), text_of(path))
    if not done.ok:
        number = done.status if done.status < 124 else errno.EIO
        said = (done.stderr or b"").decode(errors="replace").strip()
        raise OSError(number, said or os.strerror(number), text_of(path))
