"""SIGKILL at random moments: a whole snapshot or none, and the next capture sweeps."""

import signal
import time
from functools import partial

from .findings import Findings, Tally
from .rig import Rig, finish, in_lanes, scratch
from .scene import DESTINATIONS, Scene

KILLS = 200
FILES = 100


def run(rig: Rig) -> Findings:
    findings = Findings(["Capture", "Kills", "No snapshot", "A whole one", "Swept later", "Faults"])
    counts = zip(DESTINATIONS, rig.shares(KILLS, len(DESTINATIONS)), strict=True)
    trials = [partial(trial, rig, destination, count) for destination, count in counts]
    findings.tabulate(in_lanes(trials), ["runs", "none", "whole", "swept", "faults"])
    findings.add_total()
    return findings


def trial(rig: Rig, destination: str, count: int) -> Tally:
    with scratch(rig.disk) as folder:
        scene = Scene(rig, folder / "source", folder / "place", destination, FILES)
        scene.reset()
        start = time.monotonic()
        rig.run(scene.capture())
        span = time.monotonic() - start
        while scene.tally.counts["runs"] < count and not scene.tally.faults:
            scene.reset()
            delay = scene.random.uniform(0, span)
            process = rig.start(scene.capture())
            time.sleep(delay)
            process.send_signal(signal.SIGKILL)
            outcome, sabotage = finish(process), f"SIGKILL after {delay * 1000:.1f} ms"
            if outcome.status == -signal.SIGKILL:
                scene.judge(outcome, sabotage)
                scene.recover(sabotage)
                span *= 1.02
            elif outcome.status == 0:
                # Too late. The span follows the capture's length as the load varies.
                span *= 0.9
            else:
                scene.tally.fault(f"{sabotage}: {outcome}")
    return scene.tally
