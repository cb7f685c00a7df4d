"""`--pause` against writers that never rest: each capture succeeds, and is a true instant."""

import itertools
import statistics
from functools import partial
from pathlib import Path
from typing import NamedTuple

from . import large
from .background import repeating
from .findings import Findings, Tally
from .nonstop import WRITERS, Committing
from .race import Race
from .rig import OWNER, Rig, in_parallel, scratch
from .writers import Writer

CAPTURES = 600


class Result(NamedTuple):
    tally: Tally
    paused_ms: list[float]


def run(rig: Rig) -> Findings:
    heading = ["Writer", "Beside it", "Captures", "Published", "Torn", "Other faults"]
    findings = Findings([*heading, "Median `paused_ms`", "Longest"])
    cells = list(itertools.product(WRITERS, rig.volumes.values()))
    counts = zip(cells, rig.shares(CAPTURES, len(cells)), strict=True)
    results = in_parallel([partial(in_small_tree, rig, *cell, count) for cell, count in counts])
    results.append(in_large_tree(rig))
    for _, group in itertools.groupby(results, lambda result: result.tally.label):
        tallies, times = zip(*group, strict=True)
        pauses = list(itertools.chain(*times)) or [float("nan")]
        findings.tabulate(tallies, ["runs", "published", "torn", "faults"])
        findings.extend_row([f"{statistics.median(pauses):.0f}", f"{max(pauses):.0f}"])
    return findings


def in_small_tree(rig: Rig, kind: type[Writer], volume: Path, count: int) -> Result:
    with scratch(volume) as folder:
        writer = kind(folder)
        return trial(rig, Tally((kind.name, f"{len(writer.unchanging)} files")), writer, count)


def in_large_tree(rig: Rig) -> Result:
    original = rig.large_trees.on_disk
    with scratch(rig.work) as folder:
        large.add(rig, original, folder / "source")
        tally = Tally((Committing.name, large.describe(rig, original)))
        return trial(rig, tally, Committing(folder), rig.large_trees.captures)


def trial(rig: Rig, tally: Tally, writer: Writer, count: int) -> Result:
    random, paused_ms = rig.random("pause", tally.label, count), []
    captures = Race(rig, tally, writer, writer.root.with_name("place"))
    if isinstance(writer, Committing):
        # A lease cannot say that the paused process is the one that holds a file open.
        captures.possible_evidence = {"reread"}
    with repeating(writer.step, random, tally, writer.pace) as background:
        for _ in range(count):
            flags = [*captures.either_destination(random), "--pause", str(background.pid)]
            since = background.last_step
            outcome = rig.run(captures.capture(flags), OWNER)
            if not background.makes_progress():
                tally.fault(f"the writer did not run again after {outcome}")
            captures.judge(outcome, flags, since)
            if "paused_ms" in outcome.json:
                paused_ms.append(outcome.json["paused_ms"])
            elif outcome.status == 0:
                tally.fault(f"the result has no paused_ms: {outcome}")
            if tally.counts["faults"]:
                break
    return Result(tally, paused_ms)
