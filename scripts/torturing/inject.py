"""EIO from each system call in turn: status 0 and a whole snapshot, or 5 and none."""

import re
import shutil
from collections import Counter
from functools import partial
from pathlib import Path
from typing import NamedTuple

from . import trees
from .findings import Findings, Tally
from .rig import Rig, Words, in_parallel, scratch
from .scene import DESTINATIONS, TO_PATH, Scene

FILES = 2
# Calls for memory, time, signals and the process's own identity do no I/O, so never give EIO.
INFALLIBLE = re.compile(
    r"brk|m(un|re)?map|mprotect|madvise|futex|clock_\w+|rt_sig\w+|sigaltstack|exit_group"
    r"|get(e?[ug]id|[pt]id|random)|prlimit64"
)


class Call(NamedTuple):
    """The nth system call of a name, counted from 1."""

    name: str
    nth: int


def run(rig: Rig) -> Findings:
    findings = Findings(["Capture", "Calls failed", "No snapshot", "A whole one", "Faults"])
    if not shutil.which("strace"):
        findings.skipped.append("strace is not installed")
        return findings
    trials = [partial(trial, rig, destination) for destination in DESTINATIONS]
    findings.tabulate(in_parallel(trials), ["runs", "none", "whole", "faults"])
    findings.add_total()
    return findings


def trial(rig: Rig, destination: str) -> Tally:
    with scratch(rig.disk) as folder:
        scene = Scene(rig, folder / "source", folder / "place", destination, FILES)
        # With one thread, the nth call of a name is the same call in every run.
        capture, log = scene.capture("--threads", "1"), folder / "log"
        scene.reset()
        calls = calls_of(rig, capture, log)
        count = min(rig.share(len(calls)), len(calls))
        for name, nth in scene.random.sample(calls, count):
            scene.reset()
            failure = f"inject={name}:error=EIO:when={nth}"
            outcome = rig.run(capture, under=["strace", "-o", log, "-e", name, "-e", failure])
            failed = re.search(r".*\(INJECTED\)", log.read_text())
            if not failed:
                continue
            is_whole = scene.judge(outcome, failed[0])
            # A snapshot stays if only printing the result failed, or if it is in a store, where
            # others may be using it already.
            may_stay = failed[0].startswith("write(1,") or destination != TO_PATH
            if outcome.status != 0 and (outcome.status != 5 or (is_whole and not may_stay)):
                scene.tally.fault(f"{failed[0]}: {outcome}")
            if outcome.status != 0 and (left := trees.staging_in(scene.place)):
                scene.tally.fault(f"{failed[0]}: left {left}")
            scene.recover(failed[0])
        if not scene.tally.counts["runs"]:
            scene.tally.fault("no call was made to fail")
    return scene.tally


def calls_of(rig: Rig, command: Words, log: Path) -> list[Call]:
    """Runs a command, and lists its calls that can fail.

    The dynamic loader's calls are left out: the list starts where the program sets up SIGINT.
    """
    outcome = rig.run(command, under=["strace", "-o", log])
    if outcome.status != 0:
        raise SystemExit(f"an undisturbed run under strace ended with {outcome}")
    calls, seen, has_started = [], Counter[str](), False
    for call in re.finditer(r"^(\w+)\((SIGINT)?", log.read_text(), re.MULTILINE):
        seen[call[1]] += 1
        has_started |= bool(call[2])
        if has_started and not INFALLIBLE.fullmatch(call[1]):
            calls.append(Call(call[1], seen[call[1]]))
    return calls
