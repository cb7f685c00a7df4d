"""inotify's queue overflows, and the events that matter are lost: no snapshot is torn.

`strace` stops the capture whenever it has listed one of two directories. A file then moves into
that one, so that every listing misses it. Before each move, an excluded name is renamed until the
kernel's queue is full, so the only sign of the move is the overflow itself.
"""

import os
import re
import shutil
import signal
import subprocess
import threading
from functools import partial
from pathlib import Path

from . import race, trees
from .findings import Findings, Tally
from .rig import HANG_SECONDS, OWNER, Rig, Words, finish, in_parallel, scratch
from .writers import Moving

# A round is two captures, since the file can start in either directory.
ROUNDS = 10
# After this many moves the capture is left alone, so that one that waits can end.
MOST_MOVES = 10
LONGEST_QUEUE = 1 << 20
END_OF_LISTING = re.compile(rb"getdents64\(\d+<.*/([az])>.* = 0$")


class MovingAmidLogs(Moving):
    flags = ("--exclude", "*.log", "--threads", "1")

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        trees.write(self.root, {"a/0.log": b""})

    def churn(self, events: int) -> None:
        """Causes more than this many events, all about excluded names."""
        here, there = f"{self.root}/a/0.log", f"{self.root}/z/0.log"
        for _ in range(events // 2 + 1):
            os.rename(here, there)
            os.rename(there, here)

    def move_into(self, name: str) -> None:
        [token] = self.root.glob("*/token")
        token.rename(self.root / name / "token")


def run(rig: Rig) -> Findings:
    findings = Findings(["Capture", "Overflows", *race.HEADING])
    queue = int(Path("/proc/sys/fs/inotify/max_queued_events").read_text())
    if not shutil.which("strace"):
        findings.skipped.append("strace is not installed")
    elif queue > LONGEST_QUEUE:
        findings.skipped.append(f"a queue of {queue:,} inotify events takes too long to fill")
    else:
        counts = zip([[], ["--wait", "60s"]], rig.shares(ROUNDS, 2), strict=True)
        trials = [partial(trial, rig, wait, queue, count) for wait, count in counts]
        total = findings.tabulate(in_parallel(trials), ["overflows", *race.COLUMNS])
        if not total["overflows"]:
            findings.faults.append("no capture watched a directory, so the run shows nothing")
    return findings


def trial(rig: Rig, wait: Words, queue: int, count: int) -> Tally:
    tally = Tally(("with `--wait`" if wait else "without `--wait`",))
    random = rig.random("overflow", tally.label)
    with scratch(rig.volumes.get("tmpfs", rig.disk)) as folder:
        writer = MovingAmidLogs(folder)
        captures = race.Race(rig, tally, writer, folder / "place")
        # With -D, the process that is started becomes the capture, and strace runs beside it.
        strace: Words = [
            *("strace", "-D", "-y", "-P", writer.root / "a", "-P", writer.root / "z"),
            *("-e", "getdents64", "-e", "inject=getdents64:signal=STOP"),
        ]
        # The first listing misses the file only if it starts in the other directory.
        for start in "za" * count:
            writer.move_into(start)
            flags = [*captures.either_destination(random), *wait]
            process = rig.start(captures.capture(flags), OWNER, under=strace)
            timeout = threading.Timer(HANG_SECONDS, process.kill)
            timeout.start()
            try:
                tally.counts["overflows"] += evade(process, writer, queue)
                captures.judge(finish(process), flags, since=0)
            finally:
                timeout.cancel()
                process.kill()
    return tally


def evade(process: subprocess.Popen[bytes], writer: MovingAmidLogs, queue: int) -> int:
    """Follows the trace until the capture ends. Gives the number of overflows that it caused."""
    assert process.stderr
    moves, overflows, listed = 0, 0, None
    for line in process.stderr:
        if line.startswith(b"getdents64"):
            listed = END_OF_LISTING.match(line)
        elif line.startswith(b"--- stopped by SIGSTOP"):
            if listed and moves < MOST_MOVES:
                is_watching = has_watch(process.pid)
                writer.churn(queue if is_watching else 0)
                writer.move_into(listed[1].decode())
                moves, overflows = moves + 1, overflows + is_watching
            process.send_signal(signal.SIGCONT)
    return overflows


def has_watch(pid: int) -> bool:
    return any("inotify wd:" in info.read_text() for info in Path(f"/proc/{pid}/fdinfo").iterdir())
