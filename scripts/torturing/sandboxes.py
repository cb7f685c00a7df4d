"""SIGKILL to each process around a running sandbox, at a random moment of its work.

No sandbox may outlive its `--while`, no command may stay paused, and `start --reset` must work.
"""

import os
import shutil
import signal
import subprocess
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from random import Random

from . import large
from .findings import Findings, Tally
from .rig import OWNER, Outcome, Rig, Words, finish, hand_over, in_parallel, scratch

KILLS = 200
# Enough files that a reset and a pause each last some milliseconds.
FILES = 500
PATIENCE = 20.0
# Every process of an attempt has this variable, by which it is found from outside.
MARK = "TORTURED_IN"
COUNTER = "while :; do echo >> count; sleep 0.002; done &"

# Each victim's way down the tree of processes. A name is that of a child, where `*` is any.
DURING_START = {
    "start": [],
    "the server, as it starts": ["*"],
    "bubblewrap, as it starts": ["*", "*", "bwrap"],
}
OF_SERVER = {
    "the server": [],
    "the sandbox's keeper": ["stillframe"],
    "bubblewrap": ["stillframe", "bwrap"],
    "the first process": ["stillframe", "bwrap", "*"],
    "the pause's watchdog": ["pause-watchdog"],
}
CLIENTS = ["exec", "a command's keeper", "checkpoint", "diff", "stop", "the --while process"]
VICTIMS = [*DURING_START, *OF_SERVER, *CLIENTS]


def run(rig: Rig) -> Findings:
    findings = Findings(["Killed", "Kills", "Sandbox went on", "Faults"])
    if not shutil.which("bwrap"):
        findings.skipped.append("bubblewrap is not installed")
        return findings
    counts = zip(VICTIMS, rig.shares(KILLS, len(VICTIMS)), strict=True)
    findings.tabulate(
        in_parallel([partial(trial, rig, *cell) for cell in counts]), ["runs", "alive", "faults"]
    )
    findings.add_total()
    return findings


def trial(rig: Rig, victim: str, count: int) -> Tally:
    tally = Tally((victim,))
    with scratch(rig.disk) as folder:
        large.generate(rig, FILES, folder / "source")
        hand_over(folder, OWNER)
        scene = Scene(rig, folder, tally, rig.random("sandboxes", victim))
        scene.expect(scene.run("capture", folder / "source", "--tag", "t"), "the capture")
        for _ in range(50 * count):
            if tally.counts["runs"] == count or tally.faults:
                break
            with subprocess.Popen(["sleep", "600"]) as owner:
                try:
                    scene.round(victim, owner)
                finally:
                    owner.kill()
            if not wait_until(lambda: not scene.processes()):
                tally.fault(f"processes outlived the sandbox's --while: {scene.processes()}")
        else:
            tally.fault("too few kills landed, so the run shows nothing")
        scene.expect(scene.run(*scene.start_words(os.getpid())), "the last start")
        scene.expect(scene.run("stop", scene.work), "the last stop")
        scene.expect(scene.run("gc"), "gc")
        if left := list(folder.rglob(".stillframe-*")):
            tally.fault(f"gc left {left[0]}")
    return tally


class Scene:
    def __init__(self, rig: Rig, folder: Path, tally: Tally, random: Random) -> None:
        self.rig, self.tally, self.random = rig, tally, random
        self.work = folder / "work"
        self.common: Words = ["--no-sync", "--store", folder / "store"]

    def spawn(self, *words: str | Path) -> subprocess.Popen[bytes]:
        return self.rig.start([*self.common, *words], OWNER)

    def run(self, *words: str | Path) -> Outcome:
        return finish(self.spawn(*words))

    def start_words(self, pid: int) -> Words:
        return [
            "start",
            "t",
            self.work,
            "--reset",
            "--while",
            str(pid),
            f"--env={MARK}={self.work}",
        ]

    def expect(self, outcome: Outcome, what: str) -> bool:
        if outcome.status != 0:
            self.tally.fault(f"{what} ended with {outcome}")
        return outcome.status == 0

    def round(self, victim: str, owner: subprocess.Popen[bytes]) -> None:
        start = self.start_words(owner.pid)
        began = time.monotonic()
        started = self.run(*start)
        if not self.expect(started, "start --reset"):
            return
        start_seconds = time.monotonic() - began
        self.expect(self.run("exec", "t", self.work, "--", "sh", "-c", COUNTER), "the counter")
        server = int(started.json["pid"])
        jobs: dict[str, Words] = {
            "exec": ["exec", "t", self.work, "--", "sh", "-c", "sleep 0.03 & wait"],
            "checkpoint": ["checkpoint", self.work],
            "diff": ["diff", "t", self.work, "--patch"],
            "stop": ["stop", self.work],
        }
        usual = {"a command's keeper": "exec", "the pause's watchdog": "checkpoint"}.get(victim)
        name = victim if victim in jobs else usual or self.random.choice(sorted(jobs))
        job = self.spawn(*(start if victim in DURING_START else jobs[name]))
        time.sleep(self.random.uniform(0, start_seconds if victim in DURING_START else 0.03))
        if victim in DURING_START:
            landed = kill(follow(job.pid, DURING_START[victim]))
        elif victim in OF_SERVER:
            landed = kill(follow(server, OF_SERVER[victim]))
        elif victim == "a command's keeper":
            landed = kill(children(server)[1:])
        else:
            landed = kill([job.pid if victim in jobs else owner.pid])
        outcome = finish(job)
        if outcome.status is None:
            self.tally.fault(f"{job.args!r} hung")
        self.tally.counts.update(runs=int(landed), alive=int(landed and self.goes_on()))
        if self.random.random() < 0.5 and owner.poll() is None and victim != "the --while process":
            self.expect(self.run(*start), "start --reset, straight after the kill")

    def goes_on(self) -> bool:
        """Whether a command can still join. If so, no process there may be paused."""
        joined = self.run("exec", "t", self.work, "--must-join", "--", "true")
        if joined.status != 0 and joined.code not in ("sandbox_ended", "in_use", "io"):
            self.tally.fault(f"the next exec ended with {joined}")
        if not wait_until(lambda: all(state_of(pid) != "T" for pid in self.processes())):
            self.tally.fault("a process stayed paused")
        return joined.status == 0

    def processes(self) -> list[int]:
        """Those of the attempt, and those of ours that were started for it."""
        mark = os.fsencode(f"{MARK}={self.work}\0")
        found = []
        for process in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                if any(mark in (process / file).read_bytes() for file in ("cmdline", "environ")):
                    found.append(int(process.name))
        return found


def children(pid: int) -> list[int]:
    """The oldest first."""
    with suppress(OSError):
        lists = Path(f"/proc/{pid}/task").glob("*/children")
        return [
            int(child)
            for listed in sorted(lists, key=lambda it: int(it.parent.name))
            for child in listed.read_text().split()
        ]
    return []


def follow(pid: int, way: list[str]) -> list[int]:
    found = [pid]
    for name in way:
        found = [
            child for pid in found for child in children(pid) if name in ("*", name_of(child))
        ][:1]
    return found


def kill(pids: list[int]) -> bool:
    """Kills the first, unless it has ended."""
    with suppress(ProcessLookupError):
        if pids and state_of(pids[0]) not in ("Z", ""):
            os.kill(pids[0], signal.SIGKILL)
            return True
    return False


def status_of(pid: int) -> tuple[str, str]:
    try:
        name, _, rest = Path(f"/proc/{pid}/stat").read_text().partition("(")[2].rpartition(")")
    except OSError:
        return "", ""
    return name, rest.split()[0]


def name_of(pid: int) -> str:
    return status_of(pid)[0]


def state_of(pid: int) -> str:
    return status_of(pid)[1]


def wait_until(holds: Callable[[], bool]) -> bool:
    deadline = time.monotonic() + PATIENCE
    while not holds():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.005)
    return True
