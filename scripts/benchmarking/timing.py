"""Runs one suite on one workload, in interleaved rounds."""

import mmap
import os
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from .suite import Job, Suite

PAGE = 4096

# The shell reads the clock, so that its own start is not counted.
TIMED = 'start=$EPOCHREALTIME; {{ {}; }} > /dev/null; echo "$start $EPOCHREALTIME"'


@dataclass
class Samples:
    seconds: list[float] = field(default_factory=list)
    peak_bytes: int = 0


class Results:
    def __init__(self) -> None:
        self.samples: dict[tuple[str, str], Samples] = defaultdict(Samples)
        self.entries: dict[str, int] = {}
        self.figures: dict[str, dict[str, float]] = defaultdict(dict)


class Bench:
    def __init__(self, tools: Path, outputs: Path, rounds: int) -> None:
        self.outputs = outputs
        self.rounds = rounds
        self.results = Results()
        self.environment = {
            "PATH": f"{tools}:{os.environ['PATH']}",
            "HOME": str(outputs),
            "LC_ALL": "C",
        }

    def shell(self, script: str, prefix: tuple[str, ...] = (), **variables: Path) -> str:
        environment = self.environment | {name: str(path) for name, path in variables.items()}
        command = [*prefix, "bash", "-euo", "pipefail", "-c", script]
        return subprocess.check_output(command, env=environment, text=True)

    def run(self, suite: Suite, workload: str, source: Path) -> None:
        work = Path(tempfile.mkdtemp(dir=self.outputs))
        sizes = self.shell('find "$SRC" -mindepth 1 -printf "%k\\n"', SRC=source).split()
        row, size = workload + suite.suffix, 1024 * sum(map(int, sizes))
        self.results.entries[row] = len(sizes)
        mount = Path(tempfile.mkdtemp(dir=self.outputs))
        try:
            if suite.mount:
                self.shell(suite.mount, SRC=source, WORK=work, MOUNT=mount)
                source = mount / suite.source
            outputs = mount if suite.source else self.outputs
            self.shell(suite.setup, SRC=source, WORK=work)
            for turn in range(max(1, round(self.rounds * suite.round_share))):
                # A machine may reclaim idle pages even when it has memory to spare.
                self.shell(f'floor hash "$SRC"; {suite.warm}', SRC=source, WORK=work)
                first = turn % len(suite.jobs)
                for job in suite.jobs[first:] + suite.jobs[:first]:
                    if turn == 0 or not job.once:
                        out = Path(tempfile.mkdtemp(dir=outputs)) / "out"
                        self.measure(job, row, size, {"SRC": source, "WORK": work, "OUT": out})
            self.shell(suite.teardown, WORK=work)
        finally:
            if mount.is_mount():
                self.shell('umount "$MOUNT"', MOUNT=mount)

    def measure(self, job: Job, row: str, size: int, paths: dict[str, Path]) -> None:
        out = paths["OUT"]
        self.shell(f'{job.before}\nsync -f "$SRC" "$WORK"', (), **paths)
        if job.writes:
            touch_memory(size)
        total = 0.0
        for name, command in [(job.name, job.command), *([job.then] if job.then else [])]:
            peak = out.with_name("peak")
            gauge = ("/usr/bin/time", "-f", "%M", "-o", str(peak))
            start, end = self.shell(TIMED.format(command), gauge, **paths).split()
            total += float(end) - float(start)
            samples = self.results.samples[row, name]
            samples.seconds.append(total)
            samples.peak_bytes = max(samples.peak_bytes, 1024 * int(peak.read_text()))
            print(f"{time.strftime('%T')} {row}: {name} {total:.4f} s", file=sys.stderr)
        self.shell(job.check, (), **paths)
        for name, script in job.figures:
            found, worst = float(self.shell(script, (), **paths)), self.results.figures[name]
            worst[row] = max(found, worst.get(row, found))
        if job.writes:
            release_large_files(out)


def release_large_files(out: Path) -> None:
    """Gives back most of a finished copy's disk and cache. Its inodes stay until
    the end, since deleting many files slows what runs next."""
    large = ["find", str(out), "-type", "f", "-size", "+64k", "-links", "1"]
    emptied = ["-exec", "sh", "-c", 'chmod u+w "$@" && truncate -s 0 "$@"', "sh", "{}", "+"]
    subprocess.run(large + emptied, check=True)


def touch_memory(size: int) -> None:
    """A virtual machine may get its free memory from the host only on first touch,
    which would be charged to whichever job happened to come to it."""
    with mmap.mmap(-1, size + PAGE, flags=mmap.MAP_PRIVATE | mmap.MAP_POPULATE):
        pass
