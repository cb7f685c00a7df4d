"""SIGKILL and EIO in `materialize`: no user's file is lost, and a second run finishes the job."""

import itertools
import shutil
import signal
from collections.abc import Callable
from functools import partial

from . import inject
from .findings import Findings, Tally
from .kill import Killer
from .rig import Rig, in_parallel, scratch
from .workspace import DESTINATIONS, OCCUPIED, Workspace

KILLS = 200
# A kill by the clock needs a long run to land in. A run under strace needs few calls.
ROOTS_FOR_KILLS, ROOTS_FOR_CALLS = 48, 4
RANDOM_KILL = "SIGKILL at a random moment"
ONE_ERROR = "`EIO` from one call"
# What strace does at a call, given that call's count.
INJECTIONS = {
    "SIGKILL at a system call": "signal=KILL:when={}",
    ONE_ERROR: "error=EIO:when={}",
    "`EIO` from a call and all its repeats": "error=EIO:when={}+",
}


def run(rig: Rig) -> Findings:
    heading = ["Destination", "Failure", "Runs", "As it was", "Partly new", "All new", "Faults"]
    findings = Findings(heading)
    has_strace = shutil.which("strace")
    if not has_strace:
        findings.skipped.append("strace is not installed")
    trials: list[Callable[[], Tally]] = []
    for destination, count in zip(DESTINATIONS, rig.shares(KILLS, len(DESTINATIONS)), strict=True):
        trials.append(partial(kill_at_random, rig, destination, count))
        if has_strace:
            trials += [partial(fail_calls, rig, destination, failure) for failure in INJECTIONS]
    findings.tabulate(in_parallel(trials), ["runs", "old", "mixed", "new", "faults"])
    findings.add_total()
    return findings


def kill_at_random(rig: Rig, destination: str, count: int) -> Tally:
    tally = Tally((destination, RANDOM_KILL))
    with scratch(rig.disk) as folder:
        workspace = Workspace(rig, tally, folder, destination, ROOTS_FOR_KILLS)
        killer = Killer(rig, workspace.materialize, rig.random("materialize", destination))
        while tally.counts["runs"] < count:
            workspace.reset()
            outcome, sabotage = killer.run()
            if outcome.status != 0:
                workspace.judge(outcome, sabotage, expected=-signal.SIGKILL)
    return tally


def fail_calls(rig: Rig, destination: str, failure: str) -> Tally:
    tally, random = Tally((destination, failure)), rig.random("materialize", destination, failure)
    expected = -signal.SIGKILL if "KILL" in failure else 5
    with scratch(rig.disk) as folder:
        workspace = Workspace(rig, tally, folder, destination, ROOTS_FOR_CALLS)
        command, log = [*workspace.materialize, "--threads", "1"], folder / "log"
        calls = inject.calls_of(rig, command, log)
        chosen = random.sample(calls, min(rig.share(len(calls)), len(calls)))
        # The renames are where a file can be lost, so even the shortest run fails each of them.
        renames = [call for call in calls if call.name.startswith("rename")]
        for call in dict.fromkeys(itertools.chain(renames, chosen)):
            workspace.reset()
            injection = f"inject={call.name}:{INJECTIONS[failure].format(call.nth)}"
            outcome = rig.run(
                command, under=["strace", "-o", log, "-e", call.name, "-e", injection]
            )
            if outcome.status != 0 or "(INJECTED)" in log.read_text():
                workspace.judge(outcome, injection, expected)
    if failure == ONE_ERROR and destination == OCCUPIED and tally.counts["mixed"]:
        tally.fault("one error left the destination partly new, though the undo could be applied")
    if not tally.counts["runs"]:
        tally.fault("no call was made to fail")
    return tally
