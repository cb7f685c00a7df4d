"""The suites that time captures and verifies, and the list of all suites."""

from dataclasses import replace

from .attempts import ATTEMPT, EXEC, VERIFY_STORED
from .sandboxes import IDLE, WHOLE_ATTEMPT
from .suite import Job, Suite
from .tasks import BUILD_SUITE, GRADE

VERIFY_OUT = 'stillframe verify -q "$OUT"'
EVERY_FILE = "find . -type f -print0 | xargs -0"
IN_PARALLEL = f'{EVERY_FILE} -n 2000 -P "$(nproc)"'


def capture(name: str, flags: str) -> Job:
    return Job(name, f'stillframe capture -q "$SRC" -o "$OUT" {flags}', check=VERIFY_OUT)


def reader(name: str, command: str) -> Job:
    return Job(name, command, writes=False)


CAPTURE = capture("capture", "--no-sync")
CAPTURE_BLAKE3 = capture("capture, BLAKE3", "--no-sync --hash blake3")
SYNCED_BLAKE3 = capture("capture, BLAKE3, synced", "--hash blake3")
FLOOR_COPY = Job("floor copy", 'floor copy "$SRC" "$OUT"')
CP = Job("cp -a", 'cp -a "$SRC" "$OUT"')
CP_SYNCED = Job("cp -a, sync -f", 'cp -a "$SRC" "$OUT" && sync -f "$OUT"')
CPZ = Job("cpz", 'cpz "$SRC" "$OUT"')
REAL = ("node_modules", "large-file", "linux")
ALL = (*REAL, "one-directory")

SNAPSHOTS = """
    stillframe capture -q "$SRC" -o "$WORK/sha256" --no-sync
    stillframe capture -q "$SRC" -o "$WORK/blake3" --no-sync --hash blake3
"""
TO_STORE = 'stillframe capture -q "$SRC" --no-sync --store'
STORE_UNCHANGED = Job(
    "store, unchanged", f'{TO_STORE} "$WORK/store" > "$OUT.path"', check=VERIFY_STORED, writes=False
)
FLOOR_STAT = reader("floor stat", 'floor stat "$SRC"')
OVERLAY = """
    cd "$WORK"; mkdir upper work
    mount -t overlay overlay "$MOUNT" -o "lowerdir=$SRC,upperdir=upper,workdir=work"
"""

# The image is sparse, and the copies share their blocks.
XFS = """
    truncate -s 12G "$WORK/image"; mkfs.xfs -q -m reflink=1 "$WORK/image"
    mount -o loop "$WORK/image" "$MOUNT"; cp -a "$SRC" "$MOUNT/source"
"""
CP_REFLINK = Job("cp -a --reflink", 'cp -a --reflink "$SRC" "$OUT"')

# The tag v1 is the workload, and each later one changes three files.
REPOSITORY = """
    git init -q --bare --initial-branch main "$WORK/repository"
    export GIT_DIR=$WORK/repository GIT_INDEX_FILE=$WORK/index
    git config user.name bench; git config user.email bench@example.invalid
    git config gc.auto 0
    git -C "$SRC" --work-tree . add --all --force
    for number in $(seq 20); do
        commit=$(git commit-tree -m "$number" ${commit:+-p "$commit"} "$(git write-tree)")
        git tag "v$number" "$commit"
        for file in COPYING Makefile README; do
            blob=$( (cat "$SRC/$file"; echo "$number") | git hash-object -w --stdin)
            git update-index --cacheinfo "100644,$blob,$file"
        done
    done
    git branch main v20
    git gc -q --prune=now
"""
CHECK_OUT = 'stillframe capture -q "$WORK/repository" --no-sync --ref'
# du counts a file once, however many links it has. Directories cannot be shared.
GROWTH_OF_FILES = """
    size() { find "$@" -type f -print0 | du -cb --files0-from - | tail -1 | cut -f1; }
    all=$(size $(sed 's|$|/tree|' "$OUT.paths")) one=$(size "$(head -1 "$OUT.paths")/tree")
    awk "BEGIN { print $all / $one }"
"""
REFS_DISK = "disk of a further commit ÷ of the first, each with its .git"
GROWTH_OF_STORE = """
    awk "BEGIN { print $(du -sk "$OUT" | cut -f1) / $(cat "$OUT.before") - 1 }"
"""
REFS_FIGURE = "bytes of the files of twenty refs ÷ of one"

# The programs themselves are read back in, so that only the tree is cold.
DROP_CACHES = """
    sync; echo 3 > /proc/sys/vm/drop_caches
    stillframe capture -q "$WORK/empty" -o "$OUT.empty" --no-sync; cpz --help > /dev/null
    cat "$(command -v stillframe)" "$(command -v cpz)" > /dev/null
"""

SUITES = {
    "attempt": ATTEMPT,
    "whole-attempt": WHOLE_ATTEMPT,
    "idle": IDLE,
    "exec": EXEC,
    "build": BUILD_SUITE,
    "grade": GRADE,
    "copy": Suite(
        REAL,
        (
            CAPTURE,
            CAPTURE_BLAKE3,
            CPZ,
            CP,
        ),
    ),
    # Every copy stays, and nothing prepares the memory that it goes to.
    "kept": Suite(
        ("large-file",),
        tuple(replace(job, writes=False) for job in (CAPTURE_BLAKE3, SYNCED_BLAKE3, CP, CP_SYNCED)),
        round_share=2,
        suffix=", every copy kept",
    ),
    "cold": Suite(
        ("node_modules",),
        tuple(replace(job, before=DROP_CACHES) for job in (CAPTURE, CPZ)),
        setup='mkdir "$WORK/empty"',
        needs_root="dropping the caches",
        suffix=", cold",
    ),
    "floor": Suite(
        ALL,
        (
            CAPTURE,
            capture("capture, synced", ""),
            replace(FLOOR_COPY, then=("floor copy, sync -f", 'sync -f "$OUT"')),
            Job(
                "materialize",
                'stillframe materialize -q --no-sync "$WORK/snapshot" "$OUT"',
                check='stillframe verify -q "$WORK/snapshot" --tree "$OUT"',
            ),
        ),
        setup='stillframe capture -q "$SRC" -o "$WORK/snapshot"',
        warm='floor hash "$WORK"',
        suffix=", beside the floor",
    ),
    "peers": Suite(
        ALL,
        (
            CAPTURE,
            replace(CP, then=("cp -a, sha256sum", f'cd "$OUT"; {EVERY_FILE} sha256sum')),
            replace(CPZ, then=("cpz, b3sum", f'cd "$OUT"; {IN_PARALLEL} b3sum')),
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
        suffix=", beside slow peers",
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
            STORE_UNCHANGED,
            FLOOR_STAT,
        ),
        setup=f'{TO_STORE} "$WORK/store"',
    ),
    "ls": Suite(
        ("node_modules", "linux"),
        (reader("ls", 'stillframe ls -q "$SRC" > "$OUT.listing"'), FLOOR_STAT),
        round_share=4,
        suffix=", listed",
    ),
    "archive": Suite(
        REAL,
        (
            reader("verify of a .tar.zst", 'stillframe verify -q "$WORK/a.tar.zst"'),
            reader("zstd -dc, sha256sum", 'zstd -dc "$WORK/a.tar.zst" | sha256sum'),
        ),
        setup='stillframe capture -q "$SRC" -o "$WORK/a.tar.zst"',
        warm='floor hash "$WORK"',
    ),
    "checkout": Suite(
        ("linux",),
        (
            Job("--ref, --git head", f'{CHECK_OUT} v20 -o "$OUT"', check=VERIFY_OUT),
            Job(
                "git clone --depth 1",
                'git clone -q --depth 1 "file://$WORK/repository" "$OUT"',
                (
                    "git clone --depth 1, capture",
                    'stillframe capture -q "$OUT" --include-git --no-sync -o "$OUT.snapshot"',
                ),
            ),
            Job("--ref, first commit", f'{CHECK_OUT} v1 --store "$OUT"'),
            Job(
                "--ref, further commit",
                f'{CHECK_OUT} v2 --store "$OUT" > "$OUT.path"',
                before=f"""
                    {CHECK_OUT} v1 --store "$OUT" > /dev/null
                    du -sk "$OUT" | cut -f1 > "$OUT.before"
                """,
                check=VERIFY_STORED,
                figures=((REFS_DISK, GROWTH_OF_STORE),),
            ),
            Job(
                "twenty refs into the store",
                f'for n in $(seq 20); do {CHECK_OUT} "v$n" --git none --store "$OUT"; done'
                ' > "$OUT.paths"',
                check='stillframe verify -q "$(tail -1 "$OUT.paths")"',
                once=True,
                figures=((REFS_FIGURE, GROWTH_OF_FILES),),
            ),
        ),
        setup=REPOSITORY,
        warm='floor hash "$WORK"',
        round_share=0.6,
    ),
    "tmpfs": Suite(
        REAL,
        (CAPTURE, FLOOR_COPY),
        mount='mount -t tmpfs -o size=2g tmpfs "$MOUNT"; cp -a "$SRC/." "$MOUNT"',
        suffix=" on tmpfs",
        round_share=0.6,
    ),
    "reflinks": Suite(
        REAL,
        (CAPTURE, CAPTURE_BLAKE3, CP_REFLINK),
        mount=XFS,
        source="source",
        suffix=" on XFS",
        round_share=0.6,
    ),
    "overlay": Suite(
        REAL, (CAPTURE, FLOOR_COPY), mount=OVERLAY, suffix=" on overlayfs", round_share=0.6
    ),
    "overlay-store": Suite(
        ("node_modules", "linux"),
        (STORE_UNCHANGED, FLOOR_STAT),
        # Only a file that is five seconds old has write-back evidence, and can be cached.
        setup=f'sleep 5; {TO_STORE} "$WORK/store"',
        mount=OVERLAY,
        suffix=" on overlayfs",
    ),
    "scale": Suite(("50k", "500k"), (CAPTURE, FLOOR_COPY), round_share=0.6),
    "small": Suite(("ten-files",), (CAPTURE, CP), round_share=10),
}
