"""What the command reports, as frozen dataclasses."""

import dataclasses
import os
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timezone
from pathlib import Path
from typing import Any, Literal, TypeAlias, TypeVar

Json: TypeAlias = dict[str, Any]
Evidence: TypeAlias = Literal["stamps", "writeback", "reread"]

_T = TypeVar("_T")


@dataclass(frozen=True)
class Difference:
    """An entry that is not what was expected."""

    path: Path
    change: Literal["added", "removed", "modified"]
    fields: tuple[str, ...] = ()
    """What differs in a modified entry: content, size, mode, kind or target."""
    expected: Json | None = dataclasses.field(default=None, compare=False)
    """For a contract, its row for this path, as the command's JSON has it."""
    found: Json | None = dataclasses.field(default=None, compare=False)
    """Likewise, the run's row."""

    def __str__(self) -> str:
        fields = f" ({', '.join(self.fields)})" if self.fields else ""
        return f"{self.change} {str(self.path)!r}{fields}"


@dataclass(frozen=True, kw_only=True)
class Totals:
    files: int
    directories: int
    symlinks: int
    bytes: int


@dataclass(frozen=True, kw_only=True)
class Quiescent(Totals):
    """A tree that stayed as it was for a whole gap."""

    commit: str | None
    evidence: Evidence
    paused_ms: int | None = None
    """For how long the processes in `pause` were stopped."""
    warnings: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class Scanned(Totals):
    """A tree that was read but not copied."""

    digest: str
    commit: str | None
    evidence: Evidence
    paused_ms: int | None = None
    """For how long the processes in `pause` were stopped."""
    warnings: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class ListedEntry:
    path: Path
    kind: Literal["file", "directory", "symlink"]
    size: int
    """For a directory, that of all the files in it."""
    mode: int | None = None
    files: int | None = None
    """For a directory, how many files it holds at any depth."""
    link: Path | None = None


@dataclass(frozen=True, kw_only=True)
class LeftOut:
    """An entry that a capture does not take, nor anything below it."""

    path: Path
    reason: str


@dataclass(frozen=True, kw_only=True)
class Listing(Totals):
    """What a snapshot holds, or a capture would take. The totals cover every depth."""

    entries: tuple[ListedEntry, ...]
    left_out: tuple[LeftOut, ...]
    warnings: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class Mount:
    """A root to bind read-only. `target` and `scratch` are relative to the destination."""

    source: Path
    target: Path
    scratch: tuple[Path, ...]


@dataclass(frozen=True, kw_only=True)
class Unsaved:
    """An entry that an undo or a checkpoint cannot bring back."""

    path: Path
    reason: Literal[
        "special_file",
        "upper_layer",
        "unreadable_link",
        "owner",
        "special_mode",
        "attributes",
        "hard_link",
    ]


@dataclass(frozen=True, kw_only=True)
class Materialized:
    """A writable copy of the snapshot `id`."""

    id: str
    digest: str
    dest: Path
    changes: tuple[Difference, ...]
    undo: str | None
    """The id of the snapshot that puts back what was there."""
    unsaved: tuple[Unsaved, ...]
    mounts: tuple[Mount, ...]
    workdir: Path | None = None
    """The absolute path at which a run must see `dest`, if the snapshot records one."""
    warnings: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class Root:
    """A subtree that was taken from `source`, and that a workspace gets at `target`."""

    source: Path
    target: Path
    role: Literal["copy", "mount", "checkout", "git", "merge"]
    digest: str
    scratch: tuple[Path, ...] = ()
    """The scratch directories of a mount, relative to `target`."""


@dataclass(frozen=True, kw_only=True)
class Restored(Materialized):
    """A directory that was made equal to the snapshot `id`."""

    dry_run: bool


@dataclass(frozen=True, kw_only=True)
class Patch:
    """What `git apply` takes to turn one tree into another."""

    data: bytes | None = dataclasses.field(repr=False)
    """The patch, which is UTF-8. None if it was written to `out`."""
    path: Path | None
    """The file that it was written to, if any."""
    files: int
    """How many files it changes."""
    differences: tuple[Difference, ...]
    mounts_changed: tuple[Path, ...]
    """The mounts that have changed. The patch does not hold those changes."""
    paused_ms: int | None = None
    warnings: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class GradedTest:
    """One required test, whose id is `classname::name`."""

    id: str
    outcome: Literal["passed", "skipped", "failed", "missing"]


@dataclass(frozen=True, kw_only=True)
class Graded:
    """The verdict on an attempt at the task `id`, whose twin is `hidden_id`."""

    resolved: bool
    reason: Literal["tests_failed", "timed_out", "no_report", "bad_patch"] | None
    detail: str | None
    """What is wrong with the patch or the report, for a person."""
    status: int | None
    """The test command's exit status, unless it timed out or was not run."""
    tests: tuple[GradedTest, ...] = dataclasses.field(repr=False)
    failed: tuple[str, ...]
    """The ids of the required tests that did not pass."""
    ignored: tuple[Path, ...]
    """The paths whose changes were dropped."""
    patch_sha256: str | None
    id: str
    hidden_id: str
    warnings: tuple[str, ...]

    def __bool__(self) -> bool:
        raise TypeError("a verdict is neither true nor false: use its .resolved")


@dataclass(frozen=True, kw_only=True)
class Exported:
    """The file `output`, which describes the snapshot `id`."""

    id: str
    digest: str
    output: Path
    warnings: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class Image:
    """An image in an OCI layout."""

    tag: str
    digest: str


@dataclass(frozen=True, kw_only=True)
class Delta:
    """How much was packed, once all that the snapshot `base` has was left out."""

    base: str
    files: int
    bytes: int


@dataclass(frozen=True, kw_only=True)
class Packed(Totals):
    """The archive or the OCI layout `output`, which holds the snapshot `id`."""

    id: str
    digest: str
    output: Path
    image: Image | None = None
    delta: Delta | None = None
    needs: tuple[str, ...] = ()
    """The ids of a built task's system and home. A layout gets them too; an archive does not."""
    warnings: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class Tagged:
    """A tag that names the snapshot `id`, and named `previous` before."""

    tag: str
    id: str
    previous: str | None
    warnings: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class Key:
    """An OpenSSH public key, and its fingerprint as `Snapshot.signer` gives it."""

    public_key: str
    signer: str


@dataclass(frozen=True, kw_only=True)
class Signer(Key):
    """A key that is trusted under `name`."""

    name: str
    options: str | None
    """The options on its line, such as `cert-authority`."""


@dataclass(frozen=True, kw_only=True)
class Signers:
    """The signers in the list at `path`. After an edit, only those that it concerned."""

    path: Path
    signers: tuple[Signer, ...]
    changed: bool = False
    warnings: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class Ran:
    """A command that kept its contract, or whose contract was recorded."""

    exit_code: int | None
    """None if `signal` killed it."""
    signal: int | None
    updated: bool
    effects: int
    """How many paths it created, modified or deleted."""
    differences: tuple[Difference, ...]
    """After an update, how the run differed from the contract that it replaced."""
    warnings: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class Stored(Totals):
    """A snapshot as its store lists it. Nothing about it has been checked."""

    id: str
    digest: str | None
    """None if the manifest cannot be read."""
    path: Path
    commit: str | None
    captured_at: datetime
    tags: tuple[str, ...] = ()
    source: Path | None = None
    """The root that it was last captured from, if that is known."""
    undo: bool = False
    """Whether a restore stored it, to put back what was in `source`."""
    base: str | None = None
    """For a checkpoint, the id of its task."""


@dataclass(frozen=True, kw_only=True)
class Collected:
    """What `gc` did."""

    removed: tuple[Stored, ...]
    in_use: tuple[Stored, ...]
    kept: int
    dry_run: bool
    deleted_tags: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()


def path_from(name: str | Json) -> Path:
    """A name in JSON is text, or hex if it is not UTF-8. The locale may be neither."""
    return Path(os.fsdecode(name.encode() if isinstance(name, str) else bytes.fromhex(name["hex"])))


def differences_in(result: Json) -> tuple[Difference, ...]:
    return tuple(decode(Difference, row) for row in result.get("differences", ()))


def decode(kind: type[_T], result: Json, /, **given: object) -> _T:
    """Fills the dataclass `kind` from `given` and `result`, whose other keys are left out."""
    names = {field.name for field in dataclasses.fields(kind)}  # type: ignore[arg-type]
    found = {name: _value(name, result[name]) for name in (names - given.keys()) & result.keys()}
    return kind(**found, **given)


def _value(name: str, value: Any) -> Any:
    if value is None:
        return None
    convert: Callable[[Any], object] = _CONVERSIONS.get(name, lambda plain: plain)
    return tuple(map(convert, value)) if isinstance(value, list) else convert(value)


_CONVERSIONS: dict[str, Callable[[Any], object]] = {
    **dict.fromkeys(("path", "dest", "source", "target", "scratch", "workdir"), path_from),
    **dict.fromkeys(("dir", "output", "mounts_changed", "link", "ignored"), path_from),
    **dict.fromkeys(("removed", "in_use"), lambda row: decode(Stored, row)),
    **dict.fromkeys(("differences", "changes"), lambda row: decode(Difference, row)),
    "entries": lambda row: decode(ListedEntry, row),
    "tests": lambda row: decode(GradedTest, row),
    "left_out": lambda row: decode(LeftOut, row),
    "mode": lambda octal: int(octal, 8),
    "unsaved": lambda row: decode(Unsaved, row),
    "signers": lambda row: decode(Signer, row),
    "delta": lambda row: decode(Delta, row),
    "image": lambda row: decode(Image, row),
    "mounts": lambda row: decode(Mount, row),
    "captured_at": lambda seconds: datetime.fromtimestamp(seconds, timezone.utc),
}
