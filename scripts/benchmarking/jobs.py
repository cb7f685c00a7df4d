"""What is timed. A job is a shell line in which $SRC is the workload, $OUT a fresh
path, and $WORK a folder that the suite's set-up filled."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Job:
    name: str
    command: str
    # Timed too, straight after the command, and reported with it under a second name.
    then: tuple[str, str] | None = None
    before: str = ""
    check: str = ""
    writes: bool = True


@dataclass(frozen=True)
class Suite:
    workloads: tuple[str, ...]
    jobs: tuple[Job, ...]
    setup: str = ""
    # Brings what the set-up made into the cache, before each round.
    warm: str = ""
    # Slow peers get fewer rounds, and very short jobs more.
    round_share: float = 1.0
    # Where the source lies, if not on the disk: how to mount it at $MOUNT.
    mount: str = ""
    suffix: str = ""


VERIFY_OUT = 'stillframe verify -q "$OUT"'
VERIFY_STORED = 'stillframe verify -q "$(cat "$OUT.path")"'
EVERY_FILE = "find . -type f -print0 | xargs -0"
IN_PARALLEL = f'{EVERY_FILE} -n 2000 -P "$(nproc)"'


def capture(name: str, flags: str) -> Job:
    return Job(name, f'stillframe capture -q "$SRC" -o "$OUT" {flags}', check=VERIFY_OUT)


def reader(name: str, command: str) -> Job:
    return Job(name, command, writes=False)


CAPTURE = capture("capture", "--no-sync")
FLOOR_COPY = Job("floor copy", 'floor copy "$SRC" "$OUT"')
CP = Job("cp -a", 'cp -a "$SRC" "$OUT"')
REAL = ("node_modules", "large-file", "linux")
ALL = (*REAL, "one-directory")

SNAPSHOTS = """
    stillframe capture -q "$SRC" -o "$WORK/sha256" --no-sync
    stillframe capture -q "$SRC" -o "$WORK/blake3" --no-sync --hash blake3
"""
TO_STORE = 'stillframe capture -q "$SRC" --no-sync --store'

SUITES = {
    "capture": Suite(
        ALL,
        (
            CAPTURE,
            capture("capture, BLAKE3", "--no-sync --hash blake3"),
            capture("capture, synced", ""),
            Job(FLOOR_COPY.name, FLOOR_COPY.command, ("floor copy, sync -f", 'sync -f "$OUT"')),
            Job(CP.name, CP.command, ("cp -a, sha256sum", f'cd "$OUT"; {EVERY_FILE} sha256sum')),
            Job("cpz", 'cpz "$SRC" "$OUT"', ("cpz, b3sum", f'cd "$OUT"; {IN_PARALLEL} b3sum')),
            Job(
                "materialize",
                'stillframe materialize -q "$WORK/snapshot" "$OUT"',
                check='stillframe verify -q "$WORK/snapshot" --tree "$OUT"',
            ),
        ),
        setup='stillframe capture -q "$SRC" -o "$WORK/snapshot"',
        warm='floor hash "$WORK"',
    ),
    "peers": Suite(
        ALL,
        (
            Job("rsync -a", 'rsync -a "$SRC/" "$OUT"'),
            Job("rsync --link-dest", 'rsync -a --link-dest "$WORK/last" "$SRC/" "$OUT"'),
            Job(
                "ostree commit",
                'ostree commit --repo "$OUT" --fsync=false --no-xattrs -b main --tree=dir="$SRC"',
                before='ostree init --repo "$OUT" --mode bare-user-only',
            ),
        ),
        setup='rsync -a "$SRC/" "$WORK/last"',
        round_share=0.4,
    ),
    "read": Suite(
        ALL,
        (
            reader("verify", 'stillframe verify -q "$WORK/sha256"'),
            reader("verify, BLAKE3", 'stillframe verify -q "$WORK/blake3"'),
            reader("floor hash", 'floor hash "$WORK/sha256/tree"'),
            reader("parallel b3sum", f'cd "$WORK/blake3/tree"; {IN_PARALLEL} b3sum'),
            reader("quiesce", 'stillframe quiesce -q "$SRC" --gap 0'),
            reader("floor rest", 'floor rest "$SRC"'),
        ),
        setup=SNAPSHOTS,
        warm='floor hash "$WORK"',
    ),
    "read-peers": Suite(
        ALL,
        (
            reader("parallel sha256sum", f'cd "$SRC"; {IN_PARALLEL} sha256sum'),
            reader("mtree", 'mtree -f "$WORK/mtree" -p "$SRC"'),
        ),
        setup='mtree -c -K sha256 -p "$SRC" > "$WORK/mtree"',
        round_share=0.2,
    ),
    "store": Suite(
        ("linux",),
        (
            Job("store, first", f'{TO_STORE} "$OUT" > "$OUT.path"', check=VERIFY_STORED),
            Job(
                "store, unchanged",
                f'{TO_STORE} "$WORK" > "$OUT.path"',
                check=VERIFY_STORED,
                writes=False,
            ),
            Job(
                "store, one file changed",
                f'{TO_STORE} "$WORK" > "$OUT.path"',
                before='touch "$SRC/README"',
                check=VERIFY_STORED,
                writes=False,
            ),
            reader("floor stat", 'floor stat "$SRC"'),
        ),
        setup=f'{TO_STORE} "$WORK"',
    ),
    "tmpfs": Suite(
        REAL,
        (CAPTURE, FLOOR_COPY),
        mount='mount -t tmpfs -o size=2g tmpfs "$MOUNT"; cp -a "$SRC/." "$MOUNT"',
        suffix=" on tmpfs",
        round_share=0.6,
    ),
    "overlay": Suite(
        REAL,
        (CAPTURE, FLOOR_COPY),
        mount='cd "$WORK"; mkdir upper work; mount -t overlay overlay "$MOUNT" '
        '-o "lowerdir=$SRC,upperdir=upper,workdir=work"',
        suffix=" on overlayfs",
        round_share=0.6,
    ),
    "scale": Suite(("50k", "500k"), (CAPTURE,), round_share=0.6),
    "small": Suite(("ten-files",), (CAPTURE, CP), round_share=10),
}
