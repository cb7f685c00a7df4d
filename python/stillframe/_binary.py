"""Finds the command. PATH is never searched, since it may lead to another release."""

import csv
import functools
import os
import sysconfig
from collections.abc import Iterator
from pathlib import Path

from stillframe._errors import SystemFailure


def find_binary() -> Path:
    """The path in `$STILLFRAME_BINARY`, or else the command that came with this package.

    A wrapper script must `exec` the command, or signals will not reach it.
    """
    if not (named := os.environ.get("STILLFRAME_BINARY")):
        return _installed()
    path = Path(named).absolute()
    if not (path.is_file() and os.access(path, os.X_OK)):
        message = f"STILLFRAME_BINARY is {named!r}, which is not an executable file"
        raise SystemFailure("io", message, (path,), "give the command's path, or unset it")
    return path


@functools.cache
def _installed() -> Path:
    tried = []
    for candidate in _candidates():
        if os.access(candidate, os.X_OK):
            return Path(os.path.normpath(candidate))
        tried.append(Path(candidate))
    raise SystemFailure(
        "io",
        f"the stillframe command is not at {' or '.join(map(str, tried))}",
        paths=tuple(tried),
        hint="install the stillframe package again, or set STILLFRAME_BINARY",
    )


def _candidates() -> Iterator[str]:
    # No os.path.join here: the first call may come from a test that has mocked it.
    site = __file__.rsplit("/", 2)[0]
    # `pip install --target` moves the command here after it has written RECORD.
    yield f"{site}/bin/stillframe"
    for name in os.listdir(site):
        record = f"{site}/{name}/RECORD"
        if name.startswith("stillframe-") and os.access(record, os.R_OK):
            for row in csv.reader(Path(record).read_text("utf-8").splitlines()):
                if row and row[0].endswith("/stillframe"):
                    yield row[0] if row[0].startswith("/") else f"{site}/{row[0]}"
    # An editable install, or a system package without a RECORD.
    yield f"{sysconfig.get_path('scripts')}/stillframe"
