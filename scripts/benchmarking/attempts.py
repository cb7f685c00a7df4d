"""The suites that time what a harness does for each attempt."""

from .suite import Job, Suite

VERIFY_STORED = 'stillframe verify -q "$(cat "$OUT.path")"'

# All the jobs take turns in one worktree, so each finds the same inodes in the same caches.
# Git's objects are packed, as a clone has them.
WORKTREE = """
    cp -a "$SRC" "$WORK/tree"; cd "$WORK/tree"
    git init -q --initial-branch main; git config gc.auto 0
    git -c core.compression=0 add --all --force
    git -c user.name=bench -c user.email=bench@example.invalid commit -q -m base
    git -c core.compression=0 repack -adq --window 0
    stillframe capture -q . --no-sync --store "$WORK/store" --tag base
    stillframe restore -q --no-sync base . --discard --store "$WORK/store"
"""
SEVEN_CHANGES = """
    cd "$WORK/tree"; git reset -q --hard; git clean -qfdx
    for file in Makefile fs/namei.c kernel/fork.c mm/memory.c net/core/dev.c; do
        echo "/* $EPOCHREALTIME */" >> "$file"
    done
    echo "/* $EPOCHREALTIME */" > lib/added.c; rm fs/pipe.c
"""
IS_CLEAN = 'test -z "$(git -C "$WORK/tree" status --porcelain --ignored)"'
UNDOES_THE_CHANGES = 'git -C "$WORK/tree" apply -R "$OUT.patch"; git -C "$WORK/tree" reset -q'


def in_worktree(name: str, command: str, check: str) -> Job:
    return Job(name, f'cd "$WORK/tree"; {command}', before=SEVEN_CHANGES, check=check, writes=False)


ATTEMPT = Suite(
    ("linux",),
    (
        in_worktree(
            "restore --discard",
            'stillframe restore -q --no-sync base . --discard --store "$WORK/store"',
            IS_CLEAN,
        ),
        in_worktree("git reset, clean", "git reset -q --hard && git clean -qfdx", IS_CLEAN),
        in_worktree("rsync --delete", 'rsync -a --delete --exclude /.git "$SRC/" .', IS_CLEAN),
        in_worktree(
            "diff --patch",
            'stillframe diff -q base . --patch --store "$WORK/store" > "$OUT.patch"',
            f"{UNDOES_THE_CHANGES}; {IS_CLEAN}",
        ),
        in_worktree("floor stat, twice", "floor stat . && floor stat .", ""),
        in_worktree(
            "git add, diff",
            'git add -A && git diff --cached --binary > "$OUT.patch"',
            f"{UNDOES_THE_CHANGES}; {IS_CLEAN}",
        ),
        in_worktree(
            "store, changed",
            'stillframe capture -q . --no-sync --store "$WORK/store" > "$OUT.path"',
            VERIFY_STORED,
        ),
        in_worktree("git add, write-tree", "git add -A && git write-tree", ""),
    ),
    setup=WORKTREE,
    round_share=2,
)

IN_SANDBOX = (
    'stillframe exec -q --no-sync base "$WORK/workspace" --store "$WORK/store" --writable-mounts'
)
DISK_USED = 'du -sk "$WORK" | cut -f1'
NEW_DISK = "KiB of new disk for an attempt"

EXEC = Suite(
    ("project",),
    (
        Job(
            "exec --reset",
            f"{IN_SANDBOX} --reset -- true",
            before=f"""
                {DISK_USED} > "$OUT.before"
                {IN_SANDBOX} -- sh -c 'for file in src/d0000[0-4]/*00.txt; do echo >> $file; done
                    echo > src/added.txt; echo >> node_modules/lodash/lodash.js'
            """,
            check='stillframe diff -q base "$WORK/workspace" --store "$WORK/store"',
            writes=False,
            figures=((NEW_DISK, f'echo $(( $({DISK_USED}) - $(cat "$OUT.before") ))'),),
        ),
        Job("cp -a", 'cp -a "$SRC" "$OUT"'),
    ),
    # The first attempt copies the mount into the store's layers, once for all attempts.
    setup=f"""
        stillframe capture -q "$SRC" . --mount node_modules --store "$WORK/store" --tag base
        {IN_SANDBOX} -- true
    """,
)
