"""`--wait` costs little more than a quiet capture, if one file of a large tree is changing."""

import os
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from . import trees
from .findings import Findings
from .rig import Rig, scratch

FILES, FILE_BYTES = 1000, 1_000_000
WRITES, INTERVAL = 11, 0.2
ROUNDS = 3
MOST_RATIO, MOST_LAG = 1.5, 1.0


def run(rig: Rig) -> Findings:
    findings = Findings(["Tree", "Quiet", "With `--wait`", "Ratio", "Bound"])
    files, random = rig.share(FILES), rig.random("converge")
    with scratch(rig.work) as folder, ThreadPoolExecutor(1) as background:
        source, out = folder / "source", folder / "out"
        trees.write(source, {"changing": b"0"})
        for number in range(files):
            trees.write(source, {f"d{number % 20}/f{number}": random.randbytes(FILE_BYTES)})

        def timed(*flags: str) -> float:
            start = time.monotonic()
            outcome = rig.run(["capture", source, "-o", out, *flags])
            if outcome.status != 0:
                findings.faults.append(str(outcome))
            return time.monotonic() - start

        def clear() -> None:
            trees.remove(out)
            os.sync()

        quiet_times, busy_times = [], []
        for _ in range(ROUNDS):
            clear()
            quiet_times.append(timed())
            clear()
            writing = background.submit(keep_changing, source / "changing")
            busy_times.append(timed("--wait", "60s"))
            writing.result()
    quiet, busy = statistics.median(quiet_times), statistics.median(busy_times)
    bound = max(MOST_RATIO * quiet, (WRITES - 1) * INTERVAL + MOST_LAG)
    size = f"{files * FILE_BYTES / 1e9:g} GB in {files:,} files"
    findings.rows.append(
        [size, f"{quiet:.2f} s", f"{busy:.2f} s", f"{busy / quiet:.2f}", f"{bound:.2f} s"]
    )
    if busy >= bound:
        findings.faults.append(f"--wait took {busy:.2f} s, and the bound is {bound:.2f} s")
    return findings


def keep_changing(path: Path) -> None:
    for number in range(WRITES):
        time.sleep(INTERVAL if number else 0)
        path.write_text(str(number))
