"""One exception for each exit status of the command."""

from pathlib import Path

from stillframe._results import Difference

_DIFFERENCES_SHOWN = 20


class StillframeError(Exception):
    """A failure. Programs read `code`, which is stable; the wording may improve."""

    def __init__(
        self,
        code: str,
        message: str,
        paths: tuple[Path, ...] = (),
        hint: str | None = None,
        differences: tuple[Difference, ...] = (),
    ) -> None:
        # Passing these on is what lets an error be pickled out of a process pool.
        super().__init__(code, message)
        self.code = code
        self.message = message
        self.paths = paths
        self.hint = hint
        self.differences = differences

    def __str__(self) -> str:
        lines = [self.message, *map(str, self.differences[:_DIFFERENCES_SHOWN])]
        if len(self.differences) > _DIFFERENCES_SHOWN:
            lines.append(f"and {len(self.differences) - _DIFFERENCES_SHOWN} more")
        if self.hint:
            lines.append(f"hint: {self.hint}")
        return "\n  ".join(lines)


class VerificationFailed(StillframeError):
    """A check failed. If trees were compared, `differences` holds every difference."""


class InvalidInput(StillframeError):
    """An argument, or a file that it names, cannot be used."""


class TreeBusy(StillframeError):
    """Something is writing to the tree or using the snapshot. This is the one to retry."""


class Refused(StillframeError):
    """A limit or a policy forbids the request."""


class SystemFailure(StillframeError):
    """The system failed: an I/O error, a denied permission, a full disk."""


BY_EXIT_STATUS: dict[int, type[StillframeError]] = {
    1: VerificationFailed,
    2: InvalidInput,
    3: TreeBusy,
    4: Refused,
}
