"""What a section found: a table, the faults, and what it could not try."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field


@dataclass
class Findings:
    heading: Sequence[str] = ()
    rows: list[Sequence[str | int]] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)

    def tabulate(self, tallies: Iterable["Tally"], columns: Sequence[str]) -> Counter[str]:
        """Adds a row for each label, and gives the sum of all counts."""
        by_label: dict[tuple[str, ...], Counter[str]] = {}
        for tally in tallies:
            by_label.setdefault(tally.label, Counter()).update(tally.counts)
            self.faults += [f"{', '.join(tally.label)}: {fault}" for fault in tally.faults]
        for label, counts in by_label.items():
            self.rows.append([*label, *(counts[column] for column in columns)])
        return sum(by_label.values(), Counter())

    def extend_row(self, cells: Sequence[str]) -> None:
        """Adds cells to the last row."""
        self.rows[-1] = [*self.rows[-1], *cells]

    def add_total(self) -> None:
        columns = list(zip(*self.rows, strict=True))[1:]
        self.rows.append(["**all**", *(total(column) for column in columns)])

    def table(self) -> str:
        rule = ["---:" if isinstance(cell, int) else "---" for cell in self.rows[0]]
        return "\n".join(line(row) for row in (self.heading, rule, *self.rows))


@dataclass
class Tally:
    """The outcomes of some runs that belong in one row."""

    label: tuple[str, ...]
    counts: Counter[str] = field(default_factory=Counter)
    faults: list[str] = field(default_factory=list)

    def fault(self, what: str) -> None:
        self.counts["faults"] += 1
        self.faults.append(what)


def total(column: Sequence[str | int]) -> str | int:
    numbers = [cell for cell in column if isinstance(cell, int)]
    return sum(numbers) if numbers else ""


def line(row: Sequence[str | int]) -> str:
    cells = (f"{cell:,}" if isinstance(cell, int) else cell for cell in row)
    return f"| {' | '.join(cells)} |"
