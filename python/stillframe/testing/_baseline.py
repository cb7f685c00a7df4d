"""What a sandbox held before the test, for a contract to be checked against."""

import os
import posix

from stillframe._errors import StillframeError
from stillframe._exec import run
from stillframe._options import PathArgs
from stillframe._trees import scan
from stillframe.testing import _paths

# Read now, since a test may point TMPDIR into its sandbox.
_TEMPORARY = _paths.absolute(os.environ.get("TMPDIR") or "/tmp")


class Baseline:
    """A manifest in a private folder. A sandbox that starts empty costs nothing until checked."""

    def __init__(self, root: str) -> None:
        self._root = root
        self._folder = f"{_TEMPORARY}/stillframe-{os.urandom(8).hex()}"
        self._manifest = f"{self._folder}/before.json"
        self._failure: StillframeError | None = None

    def take(self) -> None:
        self.discard()
        try:
            if posix.listdir(self._root):
                posix.mkdir(self._folder, 0o700)
                scan(self._root, out=self._manifest, allow_writers=True)
        except StillframeError as failure:
            # It matters only to a test that goes on to check a contract.
            self._failure = failure

    def check(self, contract: str, *, update: bool, leftover: PathArgs, exclude: PathArgs) -> None:
        if self._failure is not None:
            raise self._failure
        if not _paths.exists(self._folder):
            posix.mkdir(self._folder, 0o700)
            posix.mkdir(empty := f"{self._folder}/empty")
            try:
                scan(empty, out=self._manifest)
            finally:
                posix.rmdir(empty)
        run(
            self._root,
            ["/bin/sh", "-c", ":"],  # Not `true`: the test may have changed PATH.
            contract=contract,
            before=self._manifest,
            update=update,
            leftover=leftover,
            exclude=exclude,
        )

    def discard(self) -> None:
        self._failure = None
        if _paths.exists(self._manifest):
            posix.unlink(self._manifest)
        if _paths.exists(self._folder):
            posix.rmdir(self._folder)
