"""What the probe costs a writer: an open that meets the lease waits, or gets EAGAIN."""

import os
from functools import partial

from . import trees
from .background import NONSTOP, Counters, repeating
from .findings import Findings, Tally
from .rig import OWNER, Rig, hand_over, in_parallel, scratch

CAPTURES = 1500
FILES = 4


def run(rig: Rig) -> Findings:
    findings = Findings(["Writer's `open`", "Capture", "Captures", "Opens", "`EAGAIN`"])
    cases = [(False, []), (True, []), (True, ["--no-lease"])]
    counts = zip(cases, rig.shares(CAPTURES, len(cases)), strict=True)
    trials = [partial(trial, rig, *case, count) for case, count in counts]
    findings.tabulate(in_parallel(trials), ["runs", "opens", "refused"])
    return findings


def trial(rig: Rig, is_nonblocking: bool, flags: list[str], count: int) -> Tally:
    shown = f"`{flags[0]}`" if flags else "default"
    tally = Tally(("non-blocking" if is_nonblocking else "blocking", shown))
    refused = Counters(1).words
    with scratch(rig.disk) as folder:
        source, out = folder / "source", folder / "out"
        trees.write(source, {str(number): b"data" for number in range(FILES)})
        hand_over(folder, OWNER)

        def open_one(number: int) -> None:
            mode = os.O_WRONLY | (os.O_NONBLOCK if is_nonblocking else 0)
            try:
                os.close(os.open(f"{source}/{number % FILES}", mode))
            except BlockingIOError:
                refused[0] += 1

        with repeating(open_one, rig.random("openers"), tally, NONSTOP) as background:
            for _ in range(count):
                outcome = rig.run(["capture", source, "-o", out, "--no-sync", *flags], OWNER)
                if outcome.status != 0 and (flags or outcome.code != "open_for_writing"):
                    tally.fault(str(outcome))
                trees.remove(out)
        tally.counts.update(runs=count, opens=background.last_step, refused=refused[0])
    if refused[0] and (flags or not is_nonblocking):
        tally.fault(f"{refused[0]} opens failed")
    return tally
