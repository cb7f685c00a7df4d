"""Times stillframe against its peers and a yardstick, and prints Markdown tables."""

import argparse
import os
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from . import report, supplies
from .jobs import SUITES
from .timing import Bench


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument(
        "--folder",
        type=Path,
        default=Path("/var/tmp/stillframe-bench"),
        help="where workloads and outputs go: outside any git worktree, with 90 GB free",
    )
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--suite", action="append", choices=list(SUITES))
    parser.add_argument("--workload", action="append", choices=list(supplies.WORKLOADS))
    parser.add_argument("--binary", type=Path, help="time this build rather than make one")
    parser.add_argument("--floor", type=Path, help="the C source of another yardstick")
    parser.add_argument("--keep", action="store_true", help="leave the outputs in place")
    return parser.parse_args()


def remove(path: Path) -> None:
    """This mostly waits for the disk, so many can run at once."""
    supplies.run("chmod", "-R", "u+w", path)
    supplies.run("rm", "-rf", "--one-file-system", path)


def main() -> None:
    options = arguments()
    folder = options.folder.resolve()
    folder.mkdir(parents=True, exist_ok=True)
    tools = supplies.prepare_tools(folder, options.binary, options.floor)
    plan = []
    for name in options.suite or SUITES:
        suite = SUITES[name]
        needs_root = "mounting" if suite.mount else suite.needs_root
        if needs_root and os.geteuid() != 0:
            print(f"skipped {name}: {needs_root} needs root", file=sys.stderr)
            continue
        for workload in suite.workloads:
            if workload in (options.workload or suite.workloads):
                plan.append((suite, workload, supplies.prepare_workload(folder, workload)))

    outputs = Path(tempfile.mkdtemp(prefix="outputs-", dir=folder))
    try:
        bench = Bench(tools, outputs, options.rounds)
        bench.shell("stillframe key -q")
        for suite, workload, source in plan:
            bench.run(suite, workload, source)
        print(report.markdown(bench.results), flush=True)
    finally:
        if not options.keep:
            with ThreadPoolExecutor(16) as pool:
                list(pool.map(remove, outputs.iterdir()))
            outputs.rmdir()
