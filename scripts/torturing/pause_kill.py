"""SIGKILL during `--pause`: the writer runs again, and a process that was stopped stays so."""

import itertools
import os
import signal
import subprocess
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from . import large
from .background import Pace, repeating
from .findings import Findings, Tally
from .nonstop import WRITERS
from .race import Race
from .rig import OWNER, Rig, finish, in_parallel, scratch
from .writers import Writer

KILLS = 200
# Enough files that the pause lasts some milliseconds, so that a kill can be aimed at it.
FILES = 500
TARGETS: dict[str, Callable[[int, int], None]] = {
    "the capture": os.kill,
    "its process group": os.killpg,
}
# A kill can come too late. This many misses in a row mean that none will ever land.
MOST_MISSES = 100


def run(rig: Rig) -> Findings:
    findings = Findings(["Killed", "Kills", "During the pause", "Writer ran again", "Faults"])
    cells = list(itertools.product(TARGETS, WRITERS))
    counts = zip(cells, rig.shares(KILLS, len(cells)), strict=True)
    tallies = in_parallel([partial(trial, rig, *cell, count) for cell, count in counts])
    findings.tabulate(tallies, ["runs", "paused", "resumed", "faults"])
    findings.add_total()
    return findings


def trial(rig: Rig, target: str, kind: type[Writer], count: int) -> Tally:
    tally, random = Tally((target,)), rig.random("pause-kill", target, kind.name)
    with scratch(rig.disk) as folder:
        large.generate(rig, FILES, folder / "source")
        writer = kind(folder)
        captures = Race(rig, tally, writer, folder / "place")
        with (
            repeating(writer.step, random, tally, writer.pace) as background,
            repeating(lambda _: None, random, tally, Pace(0, 0.010)) as bystander,
        ):
            os.kill(bystander.pid, signal.SIGSTOP)
            os.waitid(os.P_PID, bystander.pid, os.WSTOPPED)
            pids = ["--pause", str(background.pid), "--pause", str(bystander.pid)]
            command = captures.capture([*captures.to_path, *pids])

            start = time.monotonic()
            outcome = rig.run(command, OWNER)
            whole_run = time.monotonic() - start
            if outcome.status != 0:
                tally.fault(f"an undisturbed capture ended with {outcome}")
                return tally
            longest_delay, misses = outcome.json["paused_ms"] / 1000, 0

            while tally.counts["runs"] < count and not tally.faults:
                captures.remove_output()
                process = rig.start(command, OWNER, new_session=True)
                # Three kills in four are aimed at the pause, and count only if they hit it.
                is_aimed = tally.counts["runs"] % 4 != 3
                if is_aimed:
                    await_pause(process, background.pid)
                time.sleep(random.uniform(0, longest_delay if is_aimed else whole_run))
                was_paused = is_stopped(background.pid)
                if process.poll() is None:
                    TARGETS[target](process.pid, signal.SIGKILL)
                outcome = finish(process)

                has_resumed = background.makes_progress()
                if not has_resumed:
                    tally.fault(f"{kind.name}: the writer did not run again after {outcome}")
                if not is_stopped(bystander.pid):
                    tally.fault(f"a process that was stopped already runs after {outcome}")
                if outcome.status not in (0, -signal.SIGKILL):
                    tally.fault(f"{kind.name}: {outcome}")
                if outcome.status == -signal.SIGKILL and (was_paused or not is_aimed):
                    tally.counts.update(runs=1, paused=int(was_paused), resumed=int(has_resumed))
                    longest_delay, misses = longest_delay * 1.02, 0
                else:
                    longest_delay, misses = longest_delay * 0.9, misses + 1
                if misses == MOST_MISSES:
                    tally.fault(f"{kind.name}: no kill landed, so the run shows nothing")
    return tally


def await_pause(capture: subprocess.Popen[bytes], writer: int) -> None:
    while capture.poll() is None and not is_stopped(writer):
        time.sleep(0.0001)


def is_stopped(pid: int) -> bool:
    return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] in "Tt"
