"""The suites that time `build` and `grade`."""

from .suite import Job, Suite

STORE = '--no-sync --store "$WORK/store"'

# Twenty commits with one lock file. The installer copies the workload's node_modules, and
# leaves a file that tells its runs apart.
TWENTY_TASKS = r"""
    mkdir "$WORK/app"; cp -a "$SRC/src" "$WORK/app"; cd "$WORK/app"
    git init -q --initial-branch main; echo 1 > lock
    git config user.name bench; git config user.email bench@example.invalid
    for number in $(seq 0 20); do
        echo "$number" > answer; git add --all; git commit -qm "$number"; git tag "v$number"
    done
    install="cp -r $SRC/node_modules . && cat /proc/sys/kernel/random/uuid > node_modules/run"
    for number in $(seq 20); do
        echo "- {id: t$number, repo: app, ref: v$number^, sandbox_dependencies: node_modules,
            stillframe: {setup: {run: '$install', inputs: lock}, solution: {ref: v$number},
                test: 'read n < answer; test \$n = $number'}}"
    done > "$WORK/tasks.yaml"
    git diff v0 v1 > "$WORK/fix.patch"
"""
BUILD = (
    'stillframe build "$WORK/tasks.yaml" --tag "{task}" --allow-read "$SRC/node_modules" --json'
    f" {STORE}"
)
INSTALLS = "runs of the installer, for twenty tasks"
COPIES = "stored copies of a file that it installs"
COMMANDS = "commands that an unchanged build runs"


def distinct(command: str, file: str) -> str:
    return f'{command} "$WORK"/store/snapshots/*/tree/node_modules/{file} | sort -u | wc -l'


BUILD_SUITE = Suite(
    ("project",),
    (
        Job(
            "build of twenty tasks",
            BUILD,
            writes=False,
            figures=(
                (INSTALLS, distinct("cat", "run")),
                (COPIES, distinct("stat -c %i", "lodash/lodash.js")),
            ),
        ),
        Job(
            "build of them again",
            f'{BUILD} > "$OUT.json"',
            writes=False,
            figures=((COMMANDS, """jq '[.tasks[].commands_run] | add' "$OUT.json" """),),
        ),
    ),
    setup=TWENTY_TASKS,
    round_share=0,
    suffix=", built",
)

# The test command is two built-ins of the shell, so all of the time is ours.
GRADE = Suite(
    ("project",),
    (
        Job("grade", f'stillframe grade t1 --patch "$WORK/fix.patch" {STORE}', writes=False),
        Job(
            "grade of a workspace",
            f'stillframe grade t1 "$WORK/work" {STORE}',
            before=f'stillframe exec t1 "$WORK/work" --reset {STORE} -- sh -c "echo 1 > answer"',
            writes=False,
        ),
        Job("cp -a", 'cp -a "$SRC" "$OUT"'),
    ),
    setup=f"{TWENTY_TASKS}\n{BUILD} --task t1 > /dev/null",
    suffix=", graded",
)
