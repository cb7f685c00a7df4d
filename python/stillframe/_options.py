"""Keyword arguments, in the command's own groups."""

import os
from collections.abc import Iterable, Mapping
from datetime import timedelta
from typing import Literal, Protocol, TypeAlias, TypedDict

PathArg: TypeAlias = str | bytes | os.PathLike[str] | os.PathLike[bytes]
PathArgs: TypeAlias = PathArg | Iterable[PathArg]
Duration: TypeAlias = float | timedelta | str
"""Seconds, or text such as "2m"."""
Size: TypeAlias = int | str
"""Bytes, or text such as "2GiB"."""


class Log(Protocol):
    """A file that is open for writing bytes."""

    def write(self, chunk: bytes, /) -> object: ...


class Common(TypedDict, total=False):
    store: PathArg | None
    threads: int | None
    no_sync: bool


class Select(Common, total=False):
    exclude: PathArgs | None
    gitignore: bool
    tracked: bool
    include_git: bool
    skip_special: bool
    symlinks: Literal["keep", "contained", "reject", "follow"] | None
    one_file_system: bool


class Trust(Common, total=False):
    signer: PathArgs | None
    allowed_signers: PathArg | None
    id: str | None
    allow_unsigned: bool


class Waiting(Select, total=False):
    wait: Duration | None
    allow_writers: bool
    pause: int | Iterable[int] | None


class Limits(TypedDict, total=False):
    max_bytes: Size | None
    max_entries: int | None
    max_path_bytes: int | None


class ListOptions(Select, Limits, total=False):
    depth: int | None
    checkout: bool
    ref: str | None


class DiffOptions(Waiting, Limits, total=False):
    pass


class QuiesceOptions(Waiting, Limits, total=False):
    no_lease: bool
    reread: bool
    clean: bool
    commit: str | None


class ScanOptions(QuiesceOptions, total=False):
    hash: Literal["sha256", "blake3"] | None


class CaptureOptions(ScanOptions, total=False):
    expect: PathArg | None
    key: PathArg | None
    unsigned: bool
    no_times: bool
    no_share: bool
    checkout: bool
    ref: str | None
    git: Literal["none", "head", "history"] | None
    workdir: PathArg | None
    tag: str | Iterable[str] | None


class VerifyOptions(Trust, Select, total=False):
    tree: PathArg | None
    only: PathArgs | None
    ignore_modes: bool
    no_mount_points: bool


class MaterializeOptions(Trust, total=False):
    only: PathArgs | None
    copy_mounts: bool
    touch: bool
    owner: str | None
    discard: bool


class RunOptions(Trust, Limits, total=False):
    update: bool
    leftover: PathArgs | None
    exclude: PathArgs | None
    before: PathArg | None
    confine: bool
    allow_write: PathArgs | None


class RestoreOptions(Trust, Select, total=False):
    only: PathArgs | None
    dry_run: bool
    discard: bool
    copy_mounts: bool


class BuildOptions(Common, Limits, total=False):
    tag: str | Iterable[str] | None
    jobs: int | None
    rebuild: bool
    secret: str | Iterable[str] | None
    allow_read: PathArgs | None


class GradeOptions(Trust, total=False):
    save_patch: PathArg | None
    log: PathArg | None


class UnpackOptions(Trust, Limits, total=False):
    tag: str | Iterable[str] | None


class Access(TypedDict, total=False):
    no_network: bool
    network: bool
    allow_port: int | Iterable[int] | None
    allow_read: PathArgs | None
    allow_write: PathArgs | None
    env: Mapping[str, str] | None
    pass_env: str | Iterable[str] | None


class Running(TypedDict, total=False):
    timeout: Duration | None
    kill_after: Duration | None
    input: bytes | str | None
    log: Log | None
    max_output: int | None


class Placing(TypedDict, total=False):
    cwd: PathArg | None
    separate_stderr: bool


class SandboxOptions(Trust, Access, total=False):
    writable_mounts: bool
    copy_mounts: bool
    workdir: PathArg | None


class StartOptions(SandboxOptions, total=False):
    reset: bool


class CheckpointOptions(Common, total=False):
    tag: str | Iterable[str] | None


class WorkspaceOptions(SandboxOptions, Placing, total=False):
    pass


class StepOptions(Access, Placing, Running, total=False):
    pass


class ExecOptions(WorkspaceOptions, Running, total=False):
    reset: bool
