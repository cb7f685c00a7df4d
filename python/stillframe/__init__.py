"""Freeze a live directory tree into a read-only copy with a signed manifest.

Each function runs the `stillframe` command that came with this package. Its keyword
arguments are that command's flags, with `_` for `-`. `stillframe.aio` has the same
functions for asyncio.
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
from stillframe._exec import Executed, run
from stillframe._exec import exec as exec
from stillframe._fleet import grade_all
from stillframe._grading import BuiltTask, BuiltTasks, build, grade
from stillframe._keys import key, trust_add, trust_list, trust_remove
from stillframe._results import (
    Collected,
    Delta,
    Difference,
    Exported,
    Graded,
    GradedTest,
    Image,
    Key,
    LeftOut,
    ListedEntry,
    Listing,
    Materialized,
    Mount,
    Packed,
    Patch,
    Quiescent,
    Ran,
    Restored,
    Root,
    Scanned,
    Signer,
    Signers,
    Stored,
    Tagged,
    Unsaved,
)
from stillframe._sandboxes import Checkpoint, Started, checkpoint, list_sandboxes, start, stop
from stillframe._shipping import export, pack, unpack
from stillframe._snapshot import Snapshot, materialize, remove, restore, verify
from stillframe._store import delete_tags, gc, list_snapshots, tag, temporary_store
from stillframe._tasks import CapturedTasks, capture_task, capture_tasks, quiesce_tasks
from stillframe._trees import capture, diff, ls, patch, quiesce, scan
from stillframe._workspace import Workspace

# `exec` is left out, or `import *` would hide the built-in function.
__all__ = [
    "BuiltTask",
    "BuiltTasks",
    "CapturedTasks",
    "Checkpoint",
    "Collected",
    "Delta",
    "Difference",
    "Executed",
    "Exported",
    "Graded",
    "GradedTest",
    "Image",
    "InvalidInput",
    "Key",
    "LeftOut",
    "ListedEntry",
    "Listing",
    "Materialized",
    "Mount",
    "Packed",
    "Patch",
    "Quiescent",
    "Ran",
    "Refused",
    "Restored",
    "Root",
    "Scanned",
    "Signer",
    "Signers",
    "Snapshot",
    "Started",
    "StillframeError",
    "Stored",
    "SystemFailure",
    "Tagged",
    "TreeBusy",
    "Unsaved",
    "VerificationFailed",
    "Workspace",
    "build",
    "capture",
    "capture_task",
    "capture_tasks",
    "checkpoint",
    "delete_tags",
    "diff",
    "export",
    "find_binary",
    "gc",
    "grade",
    "grade_all",
    "key",
    "list_sandboxes",
    "list_snapshots",
    "ls",
    "materialize",
    "pack",
    "patch",
    "quiesce",
    "quiesce_tasks",
    "remove",
    "restore",
    "run",
    "scan",
    "start",
    "stop",
    "tag",
    "temporary_store",
    "trust_add",
    "trust_list",
    "trust_remove",
    "unpack",
    "verify",
]
