"""The tables and the chart of docs/performance.md."""

from collections.abc import Callable, Iterable
from statistics import median

from .jobs import ALL, REAL, REFS_FIGURE
from .timing import Results

MANY = ("node_modules", "linux", "one-directory")
LARGE = ("large-file",)
MOUNTED = tuple(f"{name} on {kind}" for kind in ("tmpfs", "overlayfs") for name in REAL)

Median = Callable[[str], float]

# Each is a description, its workloads, the ratio and the most that it may be.
TARGETS: list[tuple[str, tuple[str, ...], Callable[[Median], float], float]] = [
    ("capture ÷ floor copy", MANY, lambda t: t("capture") / t("floor copy"), 1.05),
    ("capture ÷ cpz", MANY, lambda t: t("capture") / t("cpz"), 1),
    ("capture ÷ cp -a", MANY, lambda t: t("capture") / t("cp -a"), 1),
    ("capture ÷ cp -a, sha256sum", MANY, lambda t: t("capture") / t("cp -a, sha256sum"), 0.5),
    ("capture ÷ floor copy", LARGE, lambda t: t("capture") / t("floor copy"), 1.25),
    (
        "capture ÷ the slower of floor hash and cp -a",
        LARGE,
        lambda t: t("capture") / max(t("floor hash"), t("cp -a")),
        1.15,
    ),
    ("capture, BLAKE3 ÷ cp -a", LARGE, lambda t: t("capture, BLAKE3") / t("cp -a"), 1.15),
    (
        "capture, synced ÷ floor copy, sync -f",
        ALL,
        lambda t: t("capture, synced") / t("floor copy, sync -f"),
        0.85,
    ),
    ("capture ÷ floor copy", MOUNTED, lambda t: t("capture") / t("floor copy"), 1.4),
    ("verify ÷ floor hash", ALL, lambda t: t("verify") / t("floor hash"), 1.1),
    ("verify, BLAKE3 ÷ b3sum", ALL, lambda t: t("verify, BLAKE3") / t("parallel b3sum"), 1),
    ("quiesce ÷ floor rest", MANY, lambda t: t("quiesce") / t("floor rest"), 1.2),
    ("materialize ÷ floor copy", ALL, lambda t: t("materialize") / t("floor copy"), 1.25),
    (
        "store, unchanged ÷ (3 floor stat + 50 ms)",
        ("linux", "node_modules on overlayfs", "linux on overlayfs"),
        lambda t: t("store, unchanged") / (3 * t("floor stat") + 0.05),
        1,
    ),
    (
        "store, one file changed ÷ store, first",
        ("linux",),
        lambda t: t("store, one file changed") / t("store, first"),
        0.5,
    ),
    (
        "--ref, --git head ÷ git clone --depth 1, capture",
        ("linux",),
        lambda t: t("--ref, --git head") / t("git clone --depth 1, capture"),
        1.25,
    ),
    ("capture ÷ cp -a", ("ten-files",), lambda t: t("capture") / t("cp -a"), 3),
]

CHARTED = ("capture", "floor copy", "cpz", "cp -a", "cpz, b3sum", "rsync -a", "cp -a, sha256sum")


def table(header: Iterable[str], rows: Iterable[Iterable[str]]) -> str:
    columns = list(header)
    return "".join(f"| {' | '.join(row)} |\n" for row in [columns, ["---"] * len(columns), *rows])


def medians(results: Results) -> dict[tuple[str, str], float]:
    return {key: median(samples.seconds) for key, samples in results.samples.items()}


def targets(results: Results) -> str:
    times, rows = medians(results), []

    def add(what: str, limit: float, found: dict[str, float]) -> None:
        cells = [
            f"{name} {ratio:.2f}" if ratio <= limit else f"**{name} {ratio:.2f}**"
            for name, ratio in found.items()
        ]
        if cells:
            rows.append([what, f"{limit:g}", ", ".join(cells)])

    for what, workloads, ratio, limit in TARGETS:
        found = {}
        for workload in workloads:
            of_workload = {job: time for (row, job), time in times.items() if row == workload}
            try:
                found[workload] = ratio(of_workload.__getitem__)
            except KeyError:
                continue
        add(what, limit, found)
    add(REFS_FIGURE, 1.01, results.figures[REFS_FIGURE])
    if {("50k", "capture"), ("500k", "capture")} <= times.keys():
        growth = times["500k", "capture"] / times["50k", "capture"]
        add("capture of 500k ÷ of 50k", 11, {"time": growth})
        each = results.samples["500k", "capture"].peak_bytes / results.entries["500k"]
        add("peak bytes of memory ÷ entries", 300, {"500k": each})
    return table(["Ratio", "Target", "Measured; a miss is bold"], rows)


def times(results: Results, workloads: Iterable[str]) -> str:
    """Medians, with half the range of the rounds, and peak memory."""
    measured = {row for row, _ in results.samples}
    columns = [workload for workload in workloads if workload in measured]

    def cell(workload: str, job: str) -> str:
        if (workload, job) not in results.samples:
            return ""
        samples = results.samples[workload, job]
        middle = median(samples.seconds)
        spread = (max(samples.seconds) - min(samples.seconds)) / 2 / middle
        shown = f" ±{spread:.0%}" if len(samples.seconds) > 1 else ""
        return f"{middle:.3g} s{shown}, {samples.peak_bytes / (1 << 20):.0f} MiB"

    jobs = dict.fromkeys(job for row, job in results.samples if row in columns)
    rows = [[job, *(cell(workload, job) for workload in columns)] for job in jobs]
    entries = ["entries", *(f"{results.entries[workload]:,}" for workload in columns)]
    return table(["", *columns], [entries, *rows]) if columns else ""


def markdown(results: Results) -> str:
    groups = (ALL, MOUNTED, ("50k", "500k", "ten-files"))
    return "\n".join(filter(None, [targets(results), *(times(results, g) for g in groups)]))


def chart(results: Results) -> str:
    """One panel of bars for each real workload, as SVG."""
    found, parts, width, left = medians(results), [], 230, 125
    for line, job in enumerate(CHARTED):
        parts.append(f'<text x="{left - 8}" y="{50 + 24 * line}" text-anchor="end">{job}</text>')
    for panel, workload in enumerate(REAL):
        x = left + panel * width
        bars = {job: found[workload, job] for job in CHARTED if (workload, job) in found}
        parts.append(f'<text x="{x}" y="22" font-weight="bold">{workload}</text>')
        for job, seconds in bars.items():
            y, length = 36 + 24 * CHARTED.index(job), (width - 65) * seconds / max(bars.values())
            fill = "#1f6feb" if job == "capture" else "#afb8c1"
            parts.append(f'<rect x="{x}" y="{y}" width="{length:.0f}" height="18" fill="{fill}"/>')
            parts.append(f'<text x="{x + length + 5:.0f}" y="{y + 14}">{seconds:.2f} s</text>')
    size = f'width="{left + len(REAL) * width}" height="{46 + 24 * len(CHARTED)}"'
    head = (
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13">'
    )
    return "\n".join([head, f'<rect {size} fill="white"/>', *parts, "</svg>\n"])
