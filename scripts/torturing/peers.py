"""The same writers against the usual copiers: how many torn copies exit 0?"""

import shutil
import subprocess
from collections import Counter
from functools import partial
from pathlib import Path

from . import trees
from .background import repeating
from .findings import Findings, Tally
from .rig import Rig, in_parallel, scratch
from .writers import WRITERS, Torn, Writer

COPIES_EACH = 700
TOOLS = {"cp": "`cp -a`", "rsync": "`rsync -a`", "tar": "`tar`", "stillframe": "`stillframe`"}


def run(rig: Rig) -> Findings:
    tools = [tool for tool in TOOLS if tool == "stillframe" or shutil.which(tool)]
    findings = Findings(["Torn, of the copies that exited 0", *(TOOLS[tool] for tool in tools)])
    findings.skipped = [f"{tool} is not installed" for tool in TOOLS if tool not in tools]
    counts = zip(WRITERS, rig.shares(COPIES_EACH, len(WRITERS)), strict=True)
    tallies = in_parallel([partial(trial, rig, tools, kind, count) for kind, count in counts])
    total = Tally(("**all**",), sum((tally.counts for tally in tallies), Counter()))
    for tally in (*tallies, total):
        cells = [f"{tally.counts[tool + ' torn']:,} of {tally.counts[tool]:,}" for tool in tools]
        findings.rows.append([*tally.label, *cells])
        findings.faults += tally.faults
    return findings


def trial(rig: Rig, tools: list[str], kind: type[Writer], count: int) -> Tally:
    tally = Tally((kind.name,))
    with scratch(rig.disk) as folder:
        writer, out = kind(folder), folder / "out"
        with repeating(writer.step, rig.random("peers", kind.name), tally) as background:
            for tool in tools * count:
                since = background.last_step
                if copied := copy(rig, tool, writer.root, out):
                    tally.counts[tool] += 1
                    try:
                        writer.check(trees.read(copied), since)
                    except Torn as torn:
                        tally.counts[f"{tool} torn"] += 1
                        if tool == "stillframe":
                            tally.fault(f"{kind.name}: torn: {torn}")
                trees.remove(out)
    return tally


def copy(rig: Rig, tool: str, source: Path, out: Path) -> Path | None:
    """Gives the copy's root, if the tool says that all went well."""
    if tool == "stillframe":
        outcome = rig.run(["capture", source, "-o", out, "--no-sync"])
        return out / "tree" if outcome.status == 0 else None
    if tool == "tar":
        out.mkdir()
        archive = out.with_suffix(".tar")
        is_fine = succeeds("tar", "-C", source, "-cf", archive, ".")
        return out if is_fine and succeeds("tar", "-C", out, "-xf", archive) else None
    return out if succeeds(tool, "-a", f"{source}/.", out) else None


def succeeds(*command: str | Path) -> bool:
    return subprocess.run(command, capture_output=True, check=False).returncode == 0
