"""One exception for each exit status of the command."""

from pathlib import Path

from stillframe._results import Difference, Json, differences_in, path_from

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


# The exit status cannot give the kind: `exec` fails with 125, and each task has its own error.
_CODES: dict[type[StillframeError], str] = {
    VerificationFailed: """
        differs bad_signature unknown_signer unsigned unexpected_digest contract_broken
        unproven_task setup_failed
    """,
    InvalidInput: """
        usage not_found not_a_directory invalid_manifest invalid_task invalid_key invalid_archive
        invalid_contract invalid_tag unsupported_version command_not_executable command_not_found
    """,
    TreeBusy: """
        changed_while_opening changed_while_copying changed_after_copying open_for_writing
        not_quiescent git_busy in_use
    """,
    Refused: """
        byte_limit entry_limit path_limit symlink special_file output_exists output_inside_source
        key_inside_source git_pointer dirty_worktree wrong_commit not_a_snapshot cannot_confine
        unsupported_name unsafe_tree missing_content hidden_content tagged unsafe_directory
        not_a_workspace wrong_snapshot mounts_changed environment_changed
    """,
}
_KINDS = {code: kind for kind, codes in _CODES.items() for code in codes.split()}


def error_in(result: Json) -> StillframeError:
    """The exception for a result of the command that is not `ok`."""
    error = result["error"]
    return _KINDS.get(error["code"], SystemFailure)(
        error["code"],
        error["message"],
        tuple(map(path_from, error["paths"])),
        error.get("hint"),
        differences_in(result),
    )
