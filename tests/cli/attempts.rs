//! From a worktree to a score, on real projects with their real package managers.
//!
//! Each project has a script that makes it, and a script `steps` that a sandbox runs:
//! `solve OPERATOR`, `install` and `test`. Its sum is wrong, and a right fix needs a package.

use std::path::PathBuf;

use crate::support::*;

struct Project {
    manager: &'static str,
    make: &'static str,
    steps: &'static str,
    mounts: &'static str,
    /// What a fix changes, in git's order.
    changed: &'static str,
}

const PNPM: Project = Project {
    manager: "pnpm",
    make: include_str!("attempts/pnpm-make.sh"),
    steps: include_str!("attempts/pnpm-steps.sh"),
    mounts: "'**/node_modules'",
    changed: "packages/sum/index.js\npackages/sum/package.json\npnpm-lock.yaml\n",
};

const UV: Project = Project {
    manager: "uv",
    make: include_str!("attempts/uv-make.sh"),
    steps: include_str!("attempts/uv-steps.sh"),
    mounts: "{source: .venv, symlinks: keep}",
    changed: "pyproject.toml\nsrc/calc/__init__.py\nuv.lock\n",
};

/// What each script of a test starts with. `grade` prints `pass` or `fail`.
const HARNESS: &str = r#"
umask 022
export PATH=$PWD/tools:/usr/local/bin:/usr/bin:/bin
export pnpm_config_store_dir=$HOME/pnpm-store UV_OFFLINE=1 UV_PYTHON=/usr/bin/python3
run() {
    $STILLFRAME exec suite/t1 "$1" --writable-mounts --no-network --allow-read tools \
        --env 'pnpm_config_*' --env 'UV_*' "${@:2}"
}
patch_of() { $STILLFRAME diff suite/t1 "$1" --gitignore --patch; }
grade() {
    $STILLFRAME materialize suite/t1.hidden "$1" --touch >&2
    run "$1" -- steps test > "$1.log" 2>&1 && status=0 || status=$?
    cat "$1.log" >&2
    grep -q "the hidden test ran" "$1.log"
    case $status in 0) echo pass ;; 1) echo fail ;; *) echo "status $status" ;; esac
}
"#;

/// Every entry that a command sees in its workspace, mounts included, and every file's hash.
/// Git's index holds inode numbers, which a reset does not keep.
const FINGERPRINT: &str = "sh -c 'find . -printf \"%p %y %m %l\\n\" | sort; \
                           find . -type f ! -path ./.git/index -exec sha256sum {} + | sort'";

fn installed(program: &str) -> Option<PathBuf> {
    let path = std::env::var_os("PATH").unwrap();
    has(program)
        .then(|| std::env::split_paths(&path).map(|at| at.join(program)).find(|p| p.is_file()))?
}

fn from_worktree_to_score(project: &Project, world: &World, overlays: Overlays) {
    let Some(manager) = installed(project.manager).filter(|_| has("bwrap")) else { return };
    let sh = |script: &str| world.sh(&format!("{HARNESS}{script}"));
    chmod(&world.write("tools/steps", project.steps), 0o755);
    std::process::Command::new("cp").arg(manager).arg(world.path("tools")).succeeds();
    overlays.install(world, "tools");
    sh(project.make);
    sh("cd app; git init -q; git add -A; git commit -qm Start");
    let task = format!(
        "- id: t1\n  repo: app\n  sandbox_dependencies: [{}]\n  \
         stillframe: {{hidden: [{{from: oracles, source: t1, target: tests}}]}}\n",
        project.mounts
    );
    world.write("tasks.yaml", task);
    sh("$STILLFRAME capture --tasks tasks.yaml --checkout --tag 'suite/{task}' --no-sync");

    let start = || sh(&format!("run work --reset -- {FINGERPRINT}"));
    let fresh = start();
    // With this whole world in sight, a search for the hidden test finds only this bait.
    world.write("tools/bait", "the hidden test ran");
    let search = "run work --allow-read . --allow-read home -- \
                  grep -rlF 'the hidden test ran' $PWD --exclude={*.log,pnpm,uv,stillframe}";
    let bait = format!("{}\n", world.path("tools/bait").display());
    assert_eq!(sh(search), bait);
    assert_eq!(sh("grade work"), "fail\n");

    assert_eq!(start(), fresh);
    assert_eq!(sh(search), bait);
    sh("run work -- steps solve +; patch_of work > right.patch");
    assert_eq!(sh("run work -- git log --format=%s"), "Fix the sum\nStart\n");
    assert_eq!(sh("grade work"), "pass\n");

    let applied =
        sh("git clone -q app clone; cd clone; git apply ../right.patch; git diff --name-only");
    assert_eq!(applied, project.changed);
    let tree = sh("cd clone; git add -A; git write-tree; cd ..; rm -rf clone");
    assert_eq!(tree, sh("run work -- git rev-parse 'HEAD^{tree}'"));

    // The patch alone lacks the installed package, so it passes only after an install.
    assert_eq!(start(), fresh);
    assert_eq!(sh("run work -- git apply < right.patch; grade work"), "fail\n");
    assert_eq!(sh("run work -- steps install >&2; grade work"), "pass\n");

    // No attempt goes on until all eight have started. The odd ones are wrong.
    let scores = sh(r#"
        mkdir started; rm -rf home/.local/share/stillframe/layers
        attempt() {
            operator=+; (($1 % 2)) && operator='*'
            run work$1 --reset --allow-write started -- sh -c '
                touch "$0/$1"
                timeout 120 sh -c "until [ \$(ls $0 | wc -l) = 8 ]; do sleep 0.05; done" &&
                steps solve "$2"' $PWD/started $1 "$operator" >&2
            patch_of work$1 > $1.patch
            grade work$1 > $1.score
        }
        for n in {1..8}; do attempt $n & done
        wait
        cat {1..8}.score"#);
    assert_eq!(scores, "fail\npass\n".repeat(4));
    assert_eq!(world.read("8.patch"), world.read("right.patch"));
    assert_ne!(world.read("7.patch"), world.read("right.patch"));

    sh("$STILLFRAME verify suite/t1");
    assert_eq!(sh("git -C app status --short"), "");
    world.assert_no_staging();
}

/// Runs the project as the user who runs the tests and as another, with and without overlays.
macro_rules! in_every_setting {
    ($module:ident, $project:expr) => {
        mod $module {
            use super::*;

            #[test]
            fn with_overlays() {
                from_worktree_to_score(&$project, &World::new(), Overlays::Real);
            }

            #[test]
            fn with_overlays_and_without_privilege() {
                from_worktree_to_score(&$project, &World::unprivileged(), Overlays::Real);
            }

            #[test]
            fn without_overlays() {
                from_worktree_to_score(&$project, &World::new(), Overlays::Missing);
            }

            #[test]
            fn without_overlays_or_privilege() {
                from_worktree_to_score(&$project, &World::unprivileged(), Overlays::Missing);
            }
        }
    };
}

in_every_setting!(a_pnpm_workspace, PNPM);
in_every_setting!(a_uv_project, UV);
