"""The suites that time a whole attempt at a checkout: its reset, commands and checkpoints."""

from .suite import Job, Suite

STORE = '-q --no-sync --store "$WORK/store"'
EXEC = f'stillframe exec task "$WORK/ours" {STORE}'

# Git gets a clone of its own, whose objects are packed as ours are.
CHECKOUT = f"""
    git init -q --bare --initial-branch main "$WORK/repository"
    (
        export GIT_DIR=$WORK/repository GIT_INDEX_FILE=$WORK/index
        git config user.name bench; git config user.email bench@example.invalid
        git -C "$SRC" --work-tree . -c core.compression=1 add --all --force
        git branch main "$(git commit-tree -m base "$(git write-tree)")"
        git repack -adq --window 0
    )
    stillframe capture "$WORK/repository" --checkout --tag task {STORE}
    git clone -q "$WORK/repository" "$WORK/theirs"
    git -C "$WORK/theirs" config gc.auto 0
    {EXEC} --reset -- git status; {EXEC} --reset -- true
"""


def edit(side: str) -> str:
    return f"""
        for file in Makefile fs/namei.c kernel/fork.c; do
            echo "/* $EPOCHREALTIME */" >> "$WORK/{side}/$file"
        done
    """


OUR_ATTEMPT = f"{EXEC} --reset -- git status > /dev/null; {edit('ours')}"
THEIR_ATTEMPT = f'cd "$WORK/theirs"; git reset -q --hard; git status -s; {edit("theirs")}'
GIT_RESET = 'cd "$WORK/theirs"; git reset -q --hard && git clean -qfdx'
BARE_BWRAP = "bwrap --ro-bind / / --dev /dev --proc /proc --unshare-pid"
CHECKPOINT = f'stillframe checkpoint "$WORK/ours" {STORE}'
STORE_SIZE = 'du -sk "$WORK/store" | cut -f1'
CHECKPOINT_DISK = "KiB of new disk for a checkpoint"
EQUALS_CHECKPOINT = f'stillframe diff "$(cat "$OUT.id")" "$WORK/ours" {STORE}'

WHOLE_ATTEMPT = Suite(
    ("linux",),
    (
        Job(
            "exec --reset -- git status",
            f'{EXEC} --reset -- git status > "$OUT.status"',
            before=OUR_ATTEMPT,
            check='grep -q "working tree clean" "$OUT.status"',
            writes=False,
        ),
        Job(
            "git reset, clean, status",
            f"{GIT_RESET} && git status",
            before=THEIR_ATTEMPT,
            writes=False,
        ),
        Job(
            "checkpoint",
            f'{CHECKPOINT} > "$OUT.id"',
            before=f'{OUR_ATTEMPT}\n{STORE_SIZE} > "$OUT.before"',
            check=EQUALS_CHECKPOINT,
            writes=False,
            figures=((CHECKPOINT_DISK, f'echo $(( $({STORE_SIZE}) - $(cat "$OUT.before") ))'),),
        ),
        Job(
            "git add, write-tree",
            'cd "$WORK/theirs"; git add -A && git write-tree',
            before=THEIR_ATTEMPT,
            writes=False,
        ),
        Job(
            "rollback",
            f'stillframe exec "$(cat "$OUT.id")" "$WORK/ours" {STORE} --reset -- true',
            before=f'{OUR_ATTEMPT}\n{CHECKPOINT} > "$OUT.id"; {edit("ours")}',
            check=EQUALS_CHECKPOINT,
            writes=False,
        ),
        Job("git reset, clean", GIT_RESET, before=THEIR_ATTEMPT, writes=False),
        Job(
            "100 joined commands",
            f"for _ in {{1..100}}; do {EXEC} -- true; done",
            before=f'stillframe start task "$WORK/ours" --reset --while $PPID {STORE} > /dev/null',
            check=f'stillframe stop "$WORK/ours" {STORE}',
            writes=False,
        ),
        Job(
            "100 bare bwraps",
            f"for _ in {{1..100}}; do {BARE_BWRAP} true; done",
            writes=False,
        ),
    ),
    setup=CHECKOUT,
    round_share=2,
    suffix=", checked out",
)

IDLE_MEMORY = "MiB of memory for each of 100 idle sandboxes"
# Pss divides a shared page among the processes that have it.
MEMORY_OF_EACH = """
    family() { echo "$1"; for pid in $(cat /proc/"$1"/task/*/children); do family "$pid"; done; }
    for server in $(jq .pid "$OUT.json"); do family "$server"; done |
        while read -r pid; do cat "/proc/$pid/smaps_rollup"; done |
        awk '/^Pss:/ { sum += $2 } END { print sum / 1024 / 100 }'
"""

IDLE = Suite(
    ("project",),
    (
        Job(
            "start of 100 sandboxes",
            f"""for n in {{1..100}}; do
                stillframe start task "$WORK/$n" --while "$(cat "$WORK/owner")" --json {STORE}
            done > "$OUT.json" """,
            before='echo $PPID > "$WORK/owner"',
            writes=False,
            figures=((IDLE_MEMORY, MEMORY_OF_EACH),),
        ),
    ),
    setup=f'stillframe capture "$SRC" src/d00000 --mount node_modules --tag task {STORE}',
    teardown=f'for n in {{1..100}}; do stillframe stop "$WORK/$n" {STORE}; done',
    round_share=0,
    suffix=", idle",
)
