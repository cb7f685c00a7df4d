"""SIGKILL at random moments: a whole snapshot or none, and the next capture sweeps."""

import signal
import time
from functools import partial
from random import Random

from .findings import Findings, Tally
from .rig import Outcome, Rig, Words, finish, in_parallel, scratch
from .scene import DESTINATIONS, Scene

KILLS = 200
FILES = 100


class Killer:
    """Kills a command at a random moment of its run."""

    def __init__(self, rig: Rig, command: Words, random: Random) -> None:
        """Runs the command once, undisturbed, to learn how long it takes."""
        self.rig, self.command, self.random = rig, command, random
        start = time.monotonic()
        rig.run(command)
        self.longest_delay = time.monotonic() - start

    def run(self) -> tuple[Outcome, str]:
        """Gives the outcome, which is status 0 if the kill came too late, and what was done."""
        delay = self.random.uniform(0, self.longest_delay)
        process = self.rig.start(self.command)
        time.sleep(delay)
        process.send_signal(signal.SIGKILL)
        outcome = finish(process)
        # The command's run time varies with the load, so the delay adapts to it.
        self.longest_delay *= 0.9 if outcome.status == 0 else 1.02
        return outcome, f"SIGKILL after {delay * 1000:.1f} ms"


def run(rig: Rig) -> Findings:
    findings = Findings(["Capture", "Kills", "No snapshot", "A whole one", "Swept later", "Faults"])
    counts = zip(DESTINATIONS, rig.shares(KILLS, len(DESTINATIONS)), strict=True)
    trials = [partial(trial, rig, destination, count) for destination, count in counts]
    findings.tabulate(in_parallel(trials), ["runs", "none", "whole", "swept", "faults"])
    findings.add_total()
    return findings


def trial(rig: Rig, destination: str, count: int) -> Tally:
    with scratch(rig.disk) as folder:
        scene = Scene(rig, folder / "source", folder / "place", destination, FILES)
        scene.reset()
        killer = Killer(rig, scene.capture(), scene.random)
        while scene.tally.counts["runs"] < count and not scene.tally.faults:
            scene.reset()
            outcome, sabotage = killer.run()
            if outcome.status == -signal.SIGKILL:
                scene.judge(outcome, sabotage)
                scene.recover(sabotage)
            elif outcome.status != 0:
                scene.tally.fault(f"{sabotage}: {outcome}")
    return scene.tally
