"""Writers that never leave a capture the time it needs, so that only `--pause` can catch them."""

import os
import sqlite3
import tempfile
import traceback
from collections.abc import Callable
from contextlib import closing
from functools import cached_property
from pathlib import Path

from . import trees
from .background import NONSTOP
from .trees import Tree
from .writers import Counting, Torn, Writer

ROWS_KEPT = 500
# Short-lived children race with the search for descendants. A long-lived one that the search missed
# would write all through the pause.
WRITES_PER_CHILD = (1, 1, 1, 1, 1, 1, 1, 1000)


class Committing(Writer):
    """Commits a numbered row, and then appends a byte to a log. Both files stay open."""

    name, pace = "SQLite in WAL mode, beside an open log", NONSTOP

    def ends(self) -> tuple[Tree, Tree]:
        return {"a.db": b""}, {"z.log": b""}

    # These two are opened on first use, which is in the writer's own process.
    @cached_property
    def database(self) -> sqlite3.Connection:
        database = sqlite3.connect(self.root / "a.db")
        database.executescript("""
            PRAGMA journal_mode = WAL;
            PRAGMA synchronous = NORMAL;
            CREATE TABLE entries (number INTEGER PRIMARY KEY, payload BLOB);
            CREATE INDEX by_payload ON entries (payload);
        """)
        return database

    @cached_property
    def log(self) -> int:
        return os.open(self.root / "z.log", os.O_WRONLY | os.O_APPEND)

    def step(self, number: int) -> None:
        with self.database as database:
            database.execute("INSERT INTO entries VALUES (?, randomblob(300))", [number])
            database.execute("DELETE FROM entries WHERE number <= ?", [number - ROWS_KEPT])
        os.write(self.log, bytes([(number - 1) % 256]))

    def check_ends(self, ends: Tree, since: int, leased: bool) -> None:
        log = ends.get("z.log")
        if ends.keys() != {"a.db", "a.db-shm", "a.db-wal", "z.log"} or not isinstance(log, bytes):
            raise Torn(f"it holds {sorted(ends)}")
        if not (bytes(range(256)) * (len(log) // 256 + 1)).startswith(log):
            raise Torn("the log has bytes that were never written")
        numbers = committed_rows(ends)
        last = max(numbers, default=0)
        if numbers != list(range(max(last - ROWS_KEPT, 0) + 1, last + 1)):
            raise Torn(f"the database holds a part of commit {last}")
        if last - len(log) not in (0, 1):
            raise Torn(f"the database is at commit {last}, and the log at {len(log)}")
        if len(log) < since:
            raise Torn(f"it is of step {len(log)}, and was asked for after step {since}")


def committed_rows(files: Tree) -> list[int]:
    """Lets SQLite recover a copy of the database, as it would after a power cut."""
    with tempfile.TemporaryDirectory() as folder:
        trees.write(Path(folder), files)
        try:
            with closing(sqlite3.connect(f"{folder}/a.db")) as database:
                database.execute("PRAGMA synchronous = OFF")
                verdict = database.execute("PRAGMA integrity_check").fetchone()[0]
                if verdict != "ok":
                    raise Torn(f"integrity_check says: {verdict[:100]}")
                rows = database.execute("SELECT number FROM entries ORDER BY number")
                return [number for (number,) in rows]
        except sqlite3.DatabaseError as error:
            raise Torn(f"SQLite says: {error}") from None


class Forking(Counting):
    """Never writes itself. For each step it forks a child, which forks the process that writes."""

    name, pace = "counters, written by ever new grandchildren", NONSTOP
    written = 0

    def step(self, number: int) -> None:
        first = self.written + 1
        self.written += WRITES_PER_CHILD[number % len(WRITES_PER_CHILD)]

        def write() -> None:
            for counter in range(first, self.written + 1):
                Counting.step(self, counter)

        in_child(lambda: in_child(write))


def in_child(work: Callable[[], None]) -> None:
    child = os.fork()
    if child == 0:
        try:
            work()
        except BaseException:
            traceback.print_exc()
            os._exit(1)
        os._exit(0)
    if status := os.waitpid(child, 0)[1]:
        raise ChildProcessError(f"a child ended with the wait status {status}")


WRITERS: list[type[Writer]] = [Committing, Forking]
