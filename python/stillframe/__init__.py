"""Freeze a live directory tree into a read-only copy with a signed manifest.

Each function runs the `stillframe` command that came with this package. Its keyword
arguments are that command's flags, with `_` for `-`.
"""

from stillframe._binary import find_binary
from stillframe._errors import (
    InvalidInput,
    Refused,
    StillframeError,
    SystemFailure,
    TreeBusy,
    VerificationFailed,
)
from stillframe._results import (
    Collected,
    Difference,
    Materialized,
    Mount,
    Quiescent,
    Ran,
    Scanned,
    Stored,
)
from stillframe._snapshot import Snapshot, materialize, remove, verify
from stillframe._store import gc, list_snapshots, temporary_store
from stillframe._trees import capture, capture_task, diff, quiesce, run, scan

__all__ = [
    "Collected",
    "Difference",
    "InvalidInput",
    "Materialized",
    "Mount",
    "Quiescent",
    "Ran",
    "Refused",
    "Scanned",
    "Snapshot",
    "StillframeError",
    "Stored",
    "SystemFailure",
    "TreeBusy",
    "VerificationFailed",
    "capture",
    "capture_task",
    "diff",
    "find_binary",
    "gc",
    "list_snapshots",
    "materialize",
    "quiesce",
    "remove",
    "run",
    "scan",
    "temporary_store",
    "verify",
]
