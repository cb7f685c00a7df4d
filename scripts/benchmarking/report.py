"""The benchmark's tables: the ratios that have targets, and then every time."""

from collections.abc import Iterable, Iterator
from statistics import median
from typing import NamedTuple

from .attempts import NEW_DISK
from .jobs import ALL, REAL, REFS_DISK, REFS_FIGURE
from .sandboxes import CHECKPOINT_DISK, IDLE_MEMORY
from .tasks import COMMANDS, COPIES, INSTALLS
from .timing import Results


class Target(NamedTuple):
    """The most that a job may take, as a multiple of its peer's time in the same suite."""

    job: str
    peer: str
    rows: tuple[str, ...]
    limit: float


def rows(workloads: Iterable[str], suffix: str) -> tuple[str, ...]:
    return tuple(name + suffix for name in workloads)


LINUX = ("linux",)
CHECKED_OUT = ("linux, checked out",)
KEPT = ("large-file, every copy kept",)
MANY = ("node_modules", "linux", "one-directory")
BY_FLOOR = ", beside the floor"
MOUNTED = (*rows(REAL, " on tmpfs"), *rows(REAL, " on overlayfs"))
STAT_BOUND = "3 floor stat + 50 ms"

TARGETS = [
    Target("restore --discard", "git reset, clean", LINUX, 0.6),
    Target("restore --discard", "rsync --delete", LINUX, 0.3),
    Target("diff --patch", "floor stat, twice", LINUX, 1.1),
    Target("exec --reset -- git status", "git reset, clean, status", CHECKED_OUT, 0.7),
    Target("checkpoint", "git add, write-tree", CHECKED_OUT, 1),
    Target("rollback", "git reset, clean", CHECKED_OUT, 0.7),
    Target("100 joined commands", "100 bare bwraps", CHECKED_OUT, 1.5),
    Target("exec --reset", "cp -a", ("project",), 0.1),
    Target("grade", "cp -a", ("project, graded",), 0.25),
    Target("grade of a workspace", "cp -a", ("project, graded",), 0.25),
    Target("store, changed", "git add, write-tree", LINUX, 2),
    Target("capture", "cpz", ("node_modules, cold",), 0.9),
    Target("capture", "cpz", ("node_modules", "linux"), 1.25),
    Target("capture, BLAKE3", "cp -a", ("large-file", *KEPT), 1.15),
    Target("capture, BLAKE3, synced", "cp -a, sync -f", KEPT, 1.15),
    Target("capture", "cp -a", ("node_modules", "linux"), 1),
    Target("capture", "cp -a", ("ten-files",), 3),
    Target("capture", "cp -a, sha256sum", rows(MANY, ", beside slow peers"), 0.5),
    Target("capture", "floor copy", rows(MANY, BY_FLOOR), 1.05),
    Target("capture", "floor copy", rows(["large-file"], BY_FLOOR), 1.25),
    Target("capture", "floor copy", MOUNTED, 1.4),
    Target("capture, synced", "floor copy, sync -f", rows(ALL, BY_FLOOR), 0.85),
    Target("materialize", "floor copy", rows(ALL, BY_FLOOR), 1.25),
    Target("verify", "floor hash", ALL, 1.1),
    Target("verify, BLAKE3", "parallel b3sum", ALL, 1),
    Target("verify of a .tar.zst", "zstd -dc, sha256sum", REAL, 1.25),
    Target("ls", "floor stat", ("node_modules, listed", "linux, listed"), 1.5),
    Target("quiesce", "floor rest", MANY, 1.2),
    Target("store, unchanged", STAT_BOUND, (*LINUX, *MOUNTED), 1),
    Target("--ref, --git head", "git clone --depth 1, capture", LINUX, 1.25),
    Target("--ref, further commit", "--ref, first commit", LINUX, 0.25),
]

FIGURES = {
    NEW_DISK: 1024,
    REFS_FIGURE: 1.01,
    INSTALLS: 1,
    COPIES: 1,
    COMMANDS: 0,
    CHECKPOINT_DISK: 1024,
    IDLE_MEMORY: 5,
    REFS_DISK: 0.1,
}


def table(header: list[str], body: Iterable[Iterable[str]]) -> str:
    lines = [header, ["---"] * len(header), *body]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines) if len(lines) > 2 else ""


def judged(value: float, limit: float) -> list[str]:
    """A miss is bold."""
    shown = f"{value:.2f}" if limit < 100 else f"{value:.0f}"
    return [shown if value <= limit else f"**{shown}**", f"{limit:.4g}"]


def medians(results: Results) -> dict[tuple[str, str], float]:
    found = {key: median(samples.seconds) for key, samples in results.samples.items()}
    stats = {row: time for (row, job), time in found.items() if job == "floor stat"}
    return found | {(row, STAT_BOUND): 3 * time + 0.05 for row, time in stats.items()}


def ratios(results: Results) -> Iterator[list[str]]:
    times = medians(results)
    for job, peer, its_rows, limit in TARGETS:
        for row in its_rows:
            if (row, job) in times and (row, peer) in times:
                yield [row, job, peer, *judged(times[row, job] / times[row, peer], limit)]


def other_figures(results: Results) -> Iterator[list[str]]:
    for name, limit in FIGURES.items():
        yield from ([name, *judged(value, limit)] for value in results.figures[name].values())
    times = medians(results)
    if {("50k", "capture"), ("500k", "capture")} <= times.keys():
        ours, floor = (times["500k", job] / times["50k", job] for job in ("capture", "floor copy"))
        yield ["capture of 500k ÷ of 50k; the target is the floor's", *judged(ours, floor)]
        each = results.samples["500k", "capture"].peak_bytes / results.entries["500k"]
        yield ["peak bytes of memory for each of 500k entries", *judged(each, 300)]


def every_time(results: Results) -> Iterator[list[str]]:
    for (row, job), (seconds, peak_bytes) in sorted(
        (key, (samples.seconds, samples.peak_bytes)) for key, samples in results.samples.items()
    ):
        middle = median(seconds)
        spread = f"±{(max(seconds) - min(seconds)) / 2 / middle:.0%}" if len(seconds) > 1 else ""
        memory = f"{peak_bytes / (1 << 20):.0f} MiB"
        yield [row, f"{results.entries[row]:,}", job, f"{middle:.3g} s", spread, memory]


def markdown(results: Results) -> str:
    tables = [
        table(["Tree", "Job", "Peer", "Ratio", "Target"], ratios(results)),
        table(["Figure", "Measured", "Target"], other_figures(results)),
        table(
            ["Tree", "Entries", "Job", "Median", "Half the range", "Peak memory"],
            every_time(results),
        ),
    ]
    return "\n".join(filter(None, tables))
