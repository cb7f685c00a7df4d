"""Reads the arguments, runs the chosen sections, and prints their tables."""

import argparse
import math
import os
import signal
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from . import (
    busy,
    converge,
    follow,
    full_disk,
    fuse,
    inject,
    kill,
    live,
    mappings,
    materialize,
    modes,
    openers,
    overflow,
    pause,
    pause_kill,
    peers,
    power,
    rest,
    restore,
    sandboxes,
    volumes,
)
from .findings import Findings
from .rig import LargeTrees, Rig
from .trees import remove

SECTIONS: dict[str, Callable[[Rig], Findings]] = {
    "live": live.run,
    "follow": follow.run,
    "modes": modes.run,
    "fuse": fuse.run,
    "overflow": overflow.run,
    "mappings": mappings.run,
    "busy": busy.run,
    "pause": pause.run,
    "pause-kill": pause_kill.run,
    "peers": peers.run,
    "openers": openers.run,
    "rest": rest.run,
    "kill": kill.run,
    "full-disk": full_disk.run,
    "inject": inject.run,
    "materialize": materialize.run,
    "restore": restore.run,
    "sandboxes": sandboxes.run,
    "power": power.run,
    "converge": converge.run,
}
# These measure rather than check, so a brief run leaves them out.
MEASUREMENTS = ("peers", "converge")
BRIEF_SCALE = 0.02
LARGE_CAPTURES = 20
FAULTS_SHOWN = 20


def directory(word: str) -> Path:
    if not os.path.isdir(word):
        raise argparse.ArgumentTypeError(f"{word} is not a directory")
    return Path(word).resolve()


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="torture",
        description="Try to break stillframe's promise. Tables go to stdout, faults to stderr.",
    )
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=", ".join(SECTIONS))
    parser.add_argument("--binary", type=Path, default=Path("target/release/stillframe"))
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--work", type=directory, default=Path("/var/tmp"), help="a folder on disk")
    large = parser.add_argument_group("the large trees of busy and pause")
    large.add_argument("--large-tree", type=directory, metavar="DIR", help="copy this to the disk")
    large.add_argument("--tmpfs-tree", type=directory, metavar="DIR", help="copy this to tmpfs")
    large.add_argument("--captures", type=int, metavar="N", help="captures for each row")
    size = parser.add_mutually_exclusive_group()
    size.add_argument("--brief", action="store_true", help="a run short enough for CI")
    size.add_argument("--scale", type=float, default=1.0, help="multiply every count by this")
    options = parser.parse_args()
    if unknown := [name for name in options.sections if name not in SECTIONS]:
        parser.error(f"no section {unknown[0]!r}: choose from {', '.join(SECTIONS)}")
    if not (options.binary.is_file() and os.access(options.binary, os.X_OK)):
        parser.error(f"{options.binary} is not a program: build it, or pass --binary")
    if options.captures is not None and options.captures < 1:
        parser.error("--captures must be above zero")
    if not options.scale > 0:
        parser.error("--scale must be above zero")
    return options


def main() -> int:
    options = arguments()
    usual = [name for name in SECTIONS if not (options.brief and name in MEASUREMENTS)]
    scale = BRIEF_SCALE if options.brief else options.scale
    # SIGTERM raises SystemExit, so that the volumes are unmounted on the way out.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    os.umask(0o022)
    with ExitStack() as stack:
        work = Path(tempfile.mkdtemp(prefix="torture-", dir=options.work)).resolve()
        stack.callback(remove, work)
        mounting = Findings()
        mounted = volumes.mount_all(stack, work, mounting)
        has_failed = report("mounting", mounting)
        captures = options.captures or math.ceil(LARGE_CAPTURES * scale)
        large_trees = LargeTrees(options.large_tree, options.tmpfs_tree, captures)
        rig = Rig(options.binary, work, mounted, options.seed, scale, large_trees).installed()
        for name in options.sections or usual:
            start = time.monotonic()
            has_failed |= report(name, SECTIONS[name](rig))
            print(f"{name}: {time.monotonic() - start:.1f} s", file=sys.stderr)
    print(f"{'FAILED' if has_failed else 'passed'} with seed {options.seed}", file=sys.stderr)
    return int(has_failed)


def report(name: str, findings: Findings) -> bool:
    """Prints a section's findings, and tells whether they fail the run."""
    if findings.rows:
        print(f"<!-- {name} -->\n{findings.table()}\n", flush=True)
    for reason in findings.skipped:
        print(f"SKIPPED {name}: {reason}", file=sys.stderr)
    for fault in findings.faults[:FAULTS_SHOWN]:
        print(f"FAULT {name}: {fault}", file=sys.stderr)
    if len(findings.faults) > FAULTS_SHOWN:
        print(f"and {len(findings.faults) - FAULTS_SHOWN} more faults", file=sys.stderr)
    may_skip = "STILLFRAME_TEST_NO_SKIP" not in os.environ
    return bool(findings.faults or (findings.skipped and not may_skip))
