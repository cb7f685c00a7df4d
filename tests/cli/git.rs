//! HEAD, `--commit` and `--clean` against real git, which we must never disturb.

mod clean;
mod sparse;

use std::process::Command;

use serde_json::json;

use crate::support::*;

/// A world whose `src` is a repository with one commit.
pub fn repository() -> World {
    let world = World::new();
    world.sh("git init -q src; cd src; mkdir dir; echo one > a; echo two > dir/b; ln -s a link
        echo '*.log' > .gitignore; git add .; git commit -qm first");
    world
}

fn head(world: &World, folder: &str) -> String {
    world.sh(&format!("git -C {folder} rev-parse HEAD")).trim().to_owned()
}

/// Stillframe with a git that runs `action` just before its first call with `word`
/// among the arguments. `HEAD^{commit}` is asked between the copy and the confirmation.
pub fn with_git_hook(world: &World, line: &str, word: &str, action: &str) -> Command {
    let path = std::env::var("PATH").unwrap();
    world.write(
        "wrapper",
        format!(
            "#!/bin/sh\nPATH='{path}'\ncase \" $* \" in *' {word} '*)
            mkdir acted 2>/dev/null && {{ {action}; }} >&2;; esac\nexec git \"$@\"\n"
        ),
    );
    world.sh("rm -rf acted; install -D wrapper wrapped/git");
    let mut command = world.stillframe(line.split(' ').chain(["--json"]));
    command.env("PATH", format!("{}:{path}", world.path("wrapped").display()));
    command
}

/// Whether the git on `PATH` is at least of version 2.`minor`.
pub fn git_is_at_least(minor: u32) -> bool {
    let version = Command::new("git").arg("--version").succeeds();
    let mut numbers = version.split([' ', '.', '\n']).filter_map(|word| word.parse::<u32>().ok());
    (numbers.next().unwrap(), numbers.next().unwrap()) >= (2, minor)
}

fn clean(world: &World) -> Outcome {
    world.run("capture src --clean --no-sync")
}

#[test]
fn head_is_recorded_and_clean_only_when_checked() {
    let world = repository();
    assert_eq!(world.capture()["warnings"], json!([]));
    assert_eq!(world.manifest("snap")["git"], json!({"commit": head(&world, "src")}));
    world.run("capture src/dir -o inner --clean --no-sync").ok();
    assert_eq!(
        world.manifest("inner")["git"],
        json!({"commit": head(&world, "src"), "clean": true})
    );
}

#[test]
fn linked_detached_and_sha256_worktrees_give_their_own_head() {
    let world = repository();
    world.sh(
        "git -C src worktree add -q --detach ../linked; git -C src commit -qm next --allow-empty
        git init -q --object-format=sha256 wide; git -C wide commit -qm first --allow-empty",
    );
    for folder in ["linked", "wide"] {
        let line = format!("capture {folder} -o {folder}.snap --clean --commit HEAD --no-sync");
        assert_eq!(world.run(&line).ok()["commit"], head(&world, folder));
        world.run(&format!("verify {folder}.snap")).ok();
    }
    assert_eq!(head(&world, "wide").len(), 64);
    assert_eq!(world.manifest_paths("linked.snap"), [".gitignore", "a", "dir", "dir/b", "link"]);
}

#[test]
fn an_unborn_head_records_nothing() {
    let world = World::new();
    world.sh("git init -q src");
    assert_eq!(clean(&world).ok()["commit"], json!(null));
    world.write("src/a", "new");
    assert_eq!(world.capture()["warnings"], json!([]));
    clean(&world).fails(4, "dirty_worktree").naming(&["a"]);
    world.run("capture src --commit HEAD").fails(4, "wrong_commit");
}

#[test]
fn commit_takes_any_revision_and_refuses_others() {
    let world = repository();
    world.sh("cd src; git tag -am old old; git commit -qm next --allow-empty; git tag -am new new");
    for revision in ["new", &head(&world, "src")[..8]] {
        world.run(&format!("capture src --no-sync --commit {revision}")).ok();
    }
    for revision in ["old", "HEAD~1", "unknown", "--all", "HEAD:a", "HEAD^{tree}", "^HEAD"] {
        world.run(&format!("capture src -o snap --commit={revision}")).fails(4, "wrong_commit");
    }
    world.assert_nothing_at("snap");
}

#[test]
fn flags_that_need_a_worktree_say_so() {
    let world = World::new().with_sample();
    for flag in ["--clean", "--commit HEAD", "--tracked"] {
        world.run(&format!("capture src {flag}")).fails(2, "usage").saying("not in a git worktree");
    }
}

#[test]
fn clean_lists_all_dirt_in_the_whole_worktree() {
    let world = repository();
    world.sh("cd src; echo x >> a; rm link; touch staged untracked ignored.log; git add staged");
    let outcome = world.run("capture src/dir -o snap --clean").fails(4, "dirty_worktree");
    outcome.naming(&["a", "link", "staged", "untracked"]);
    world.assert_nothing_at("snap");
}

#[test]
fn our_own_output_is_not_dirt() {
    let world = repository();
    world.run("capture src dir -o src/out/snap --clean --no-sync").ok();
    world.run("rm src/out/snap").ok();
    for _ in 0..2 {
        world.run("capture src --store src/store --exclude /store --clean --no-sync").ok();
    }
}

#[test]
fn no_setting_hides_dirt() {
    let same_stamps = "touch -d 2020-01-01 a; git update-index --refresh
        echo eno > other; touch -d 2020-01-01 other; mv other a";
    let cases = [
        ("git update-index --assume-unchanged a; echo x >> a", "a"),
        ("git update-index --assume-unchanged a; rm a", "a"),
        ("git update-index --skip-worktree a; echo x >> a", "a"),
        ("git config status.showUntrackedFiles no; touch new", "new"),
        ("git config core.fileMode false; chmod +x a", "a"),
        ("git config core.ignoreCase true; touch A", "A"),
        ("git config core.symlinks false; rm link; printf a > link", "link"),
        (
            "echo x >> a; git commit -qam x; git replace HEAD~ HEAD
            git update-ref HEAD $(git --no-replace-objects rev-parse HEAD~)",
            "a",
        ),
        (
            &format!(
                "git config core.checkStat minimal; git config core.trustctime no; {same_stamps}"
            ),
            "a",
        ),
    ];
    for (change, path) in cases {
        let world = repository();
        world.sh(&format!("cd src; {change}"));
        assert_eq!(world.sh("git -C src --no-optional-locks status -s"), "", "{change}");
        clean(&world).fails(4, "dirty_worktree").naming(&[path]);
    }
}

#[test]
fn ignore_rules_fold_case_as_git_does() {
    let world = repository();
    world.sh("cd src; git config core.ignoreCase true; touch a.TMP ':(x)b.tmp'
        printf '*.Tmp\n!KEEP.tmp\n' > .git/info/exclude; test -z \"$(git status -s)\"");
    clean(&world).ok();
    world.sh("touch src/keep.Tmp");
    world.run("capture src dir --clean").fails(4, "dirty_worktree").naming(&["keep.Tmp"]);
}

#[test]
fn only_true_staging_names_are_ours() {
    let (world, name) = (repository(), ".stillframe-tasks.yaml");
    world.sh(&format!("cd src; touch {name}; git add .; git commit -qm tasks"));
    world.run("capture src -o src/out --exclude /out --clean --no-sync").ok();
    assert!(world.manifest_paths("src/out").contains(&name.to_owned()));
    world.sh(&format!("$STILLFRAME rm src/out; echo edit > src/{name}; touch src/.stillframe-new"));
    let outcome = world.run("capture src dir --clean").fails(4, "dirty_worktree");
    outcome.naming(&[".stillframe-new", name]);
}

#[test]
fn unchanged_hidden_files_and_sparse_checkouts_are_clean() {
    let world = repository();
    world.sh("cd src; git update-index --assume-unchanged a link; touch a");
    clean(&world).ok();
    // The sparse index came with git 2.32.
    let index = if git_is_at_least(32) { "--sparse-index" } else { "" };
    world.sh(&format!(
        "cd src; git sparse-checkout init --cone {index}; git sparse-checkout set elsewhere
        test ! -e dir"
    ));
    clean(&world).ok();
    world.run("capture src --tracked -o snap --no-sync").ok();
    assert_eq!(world.manifest_paths("snap"), [".gitignore", "a", "link"]);
}

#[test]
fn a_submodule_gives_its_files_a_warning_and_its_dirt() {
    let world = repository();
    world.sh(
        "git init -q lib; touch lib/code; git -C lib add .; git -C lib commit -qm first; cd src
        git -c protocol.file.allow=always submodule -q add ../lib sub; git commit -qm sub
        git config submodule.sub.ignore all; git config diff.ignoreSubmodules all",
    );
    let captured = world.run("capture src -o snap --clean --tracked --no-sync").ok();
    assert!(captured["warnings"][0].as_str().unwrap().contains("sub/.git"), "{captured}");
    assert_eq!(names(&world.path("snap/tree/sub")), ["code"]);
    world.sh("cd src/sub; git update-index --assume-unchanged code; echo x > code; touch new");
    clean(&world).fails(4, "dirty_worktree").naming(&["sub/code", "sub/new"]);
    world.sh(
        "cd src/sub; git update-index --no-assume-unchanged code; git add .; git commit -qm next",
    );
    clean(&world).fails(4, "dirty_worktree").naming(&["sub"]);
}

#[test]
fn only_clean_runs_filters_and_nothing_else_is_run_or_written() {
    let world = repository();
    world.sh(r#"top=$PWD; cd src
        git config filter.big.clean "touch $top/filtered; tr a-z A-Z"
        echo 'large filter=big' > .gitattributes; echo content > large; git add .; git commit -qm big
        git update-index --assume-unchanged a; touch -d 2020-01-01 large dir/b; rm ../filtered
        printf '#!/bin/sh\ntouch %s/ran\n' "$top" > ../program; chmod +x ../program
        for hook in post-index-change reference-transaction; do ln -s "$top/program" .git/hooks/$hook; done
        git config core.fsmonitor "$top/program"; git config core.untrackedCache true
        git config core.splitIndex true
        git config hook.a=b.command "$top/program"; git config hook.a=b.event post-index-change"#);
    let stamps = || world.sh("find src/.git -printf '%p %i %C@\n' | sort");
    let before = stamps();
    for line in
        ["capture src --commit HEAD --tracked", "capture src --gitignore", "quiesce src --gap 1ms"]
    {
        world.run(line).ok();
    }
    assert!(!world.path("filtered").exists());
    world.run("capture src -o snap --clean --no-sync").ok();
    assert_eq!(world.read("snap/tree/large"), "content\n");
    assert!(world.path("filtered").exists() && !world.path("ran").exists());
    assert_eq!(stamps(), before);
}

#[test]
fn turning_fsmonitor_off_runs_no_program_called_false() {
    let world = repository();
    world.sh("mkdir bin; printf '#!/bin/sh\ntouch %s/ran\n' $PWD > bin/false; chmod +x bin/false
        PATH=$PWD/bin:$PATH $STILLFRAME capture src --clean --tracked --no-sync; test ! -e ran");
}

#[test]
fn a_partial_clone_fetches_nothing() {
    let world = repository();
    world.sh(r#"git -C src config uploadpack.allowFilter true; git -C src commit -qm next --allow-empty
        git clone -q --filter=tree:0 "file://$PWD/src" part; git -C src commit -qm last --allow-empty
        git -C part config remote.origin.uploadpack "touch $PWD/ran; git-upload-pack""#);
    let outcome = world.run(&format!("capture part --commit {}", head(&world, "src")));
    assert!(outcome.status != Some(0) && !world.path("ran").exists(), "{outcome:?}");
}

#[test]
fn variables_inherited_from_a_hook_do_not_mislead() {
    let world = repository();
    world.sh("git init -q other; git -C other commit -qm other --allow-empty");
    let mut command = world.stillframe(["--json", "capture", "src", "--clean", "--tracked"]);
    command.env("GIT_DIR", world.path("other/.git")).env("GIT_WORK_TREE", world.path("other"));
    let captured = command.env("GIT_INDEX_FILE", world.path("other/.git/index")).outcome().ok();
    assert_eq!((&captured["commit"], &captured["files"]), (&json!(head(&world, "src")), &json!(3)));
}

#[test]
fn without_a_working_git_a_plain_capture_warns_and_a_checked_one_fails() {
    let world = repository();
    let mut faults = vec![("PATH", "/nonexistent", "did not start")];
    // Older versions do not ask who owns a repository, or word their refusal differently.
    if git_is_at_least(38) {
        faults.push(("GIT_TEST_ASSUME_DIFFERENT_OWNER", "1", "dubious ownership"));
    }
    for (variable, value, cause) in faults {
        let run = |flag| {
            world.stillframe(["--json", "capture", "src", flag]).env(variable, value).outcome()
        };
        let captured = run("--no-sync").ok();
        assert_eq!(captured["commit"], json!(null));
        assert!(captured["warnings"][0].as_str().unwrap().contains(cause), "{captured}");
        for flag in ["--clean", "--commit=HEAD", "--tracked", "--gitignore"] {
            let way_out = if variable == "PATH" { "git" } else { "safe.directory" };
            run(flag).fails(5, "io").saying(cause).saying(way_out);
        }
    }
}

#[test]
fn a_status_that_fails_is_not_a_clean_one() {
    let world = repository();
    with_git_hook(&world, "capture src -o snap --clean", "status", "exit 1")
        .outcome()
        .fails(5, "io");
    world.assert_nothing_at("snap");
}

#[test]
fn a_lock_merge_or_rebase_is_busy_for_checks_alone() {
    let operations = [
        "touch $(git rev-parse --git-path index.lock)",
        "git merge -q --no-ff --no-commit side",
        "GIT_SEQUENCE_EDITOR='echo break >' git rebase -qi side",
    ];
    for operation in operations {
        let world = repository();
        world.sh(&format!(
            "cd src; git worktree add -q ../linked; git checkout -qb side
            git commit -qm side --allow-empty; cd ../linked; {operation}"
        ));
        for line in ["capture linked --clean", "capture linked --commit HEAD", "quiesce linked"] {
            world.run(line).fails(3, "git_busy");
        }
        world.run("capture linked --no-sync").ok();
        clean(&world).ok();
    }
}

#[test]
fn an_operation_that_stopped_is_busy_however_refs_are_stored() {
    let operations = [
        // The conflicts are resolved, so that only the operation's own marker is left.
        ("git cherry-pick side~ || git add a", "cherry-pick"),
        ("git revert --no-edit HEAD~ || git add a", "revert"),
        ("git cherry-pick side~ side || git commit -qam resolved", "several commits"),
        ("git merge --squash side || true", "conflict"),
        ("git cherry-pick -n side~ || true", "conflict"),
    ];
    // Git has had reftable since 2.45. An older one can neither make nor read such a repository.
    let formats: &[_] = if git_is_at_least(45) { &["", "--ref-format=reftable"] } else { &[""] };
    for (format, (operation, words)) in formats.iter().flat_map(|f| operations.map(|o| (f, o))) {
        let world = World::new();
        world.sh(&format!(
            "git init -q {format} src; cd src; mkdir dir; touch dir/b
            save() {{ echo $1 > a; git add .; git commit -qm $1; }}
            save 1; git checkout -qb side; save 2; save 3; git checkout -q -; save 4; save 5
            {operation}"
        ));
        for line in ["capture src/dir --commit HEAD", "quiesce src"] {
            world.run(line).fails(3, "git_busy").saying(words);
        }
    }
}

#[test]
fn wait_outlasts_a_lock() {
    let world = repository();
    world.write("src/.git/index.lock", "");
    let second_look = "[ -e looked ] && rm src/.git/index.lock || rmdir acted; touch looked";
    let line = "capture src --clean --wait 60s --no-sync";
    with_git_hook(&world, line, "--absolute-git-dir", second_look).outcome().ok();
    assert!(!world.path("src/.git/index.lock").exists());
}

#[test]
fn head_that_moves_after_the_copy_is_busy_or_waited_for() {
    let world = repository();
    let run = |line| {
        let action = "git -C src commit -qm next --allow-empty";
        with_git_hook(&world, line, "HEAD^{commit}", action).outcome()
    };
    run("capture src -o snap").fails(3, "changed_after_copying").naming(&[".git/HEAD"]);
    world.sh("git -C src tag pinned");
    run("capture src -o snap --commit pinned --wait 60s").fails(4, "wrong_commit");
    world.assert_nothing_at("snap");
    let captured = run("capture src -o snap --wait 60s --no-sync").ok();
    assert_eq!(captured["commit"], head(&world, "src"));
}

#[test]
fn clean_holds_at_the_instant() {
    let world = repository();
    let line = "capture src dir -o snap --clean";
    let dirtied = with_git_hook(&world, line, "status", "echo x >> src/a").outcome();
    dirtied.fails(4, "dirty_worktree").naming(&["a"]);
    world.sh("git -C src checkout -q a; echo x >> src/dir/b");
    let restored = with_git_hook(&world, line, "status", "git -C src checkout -q dir/b").outcome();
    restored.fails(3, "changed_after_copying");
    world.assert_nothing_at("snap");
}

#[test]
fn a_stored_capture_is_not_called_clean_at_a_head_that_status_never_saw() {
    let world = repository();
    world.sh("cd src; echo x >> a; git commit -qam next");
    clean(&world).ok();
    let line = "capture src --clean --no-sync";
    let outcome =
        with_git_hook(&world, line, "HEAD^{commit}", "git -C src reset --soft HEAD~").outcome();
    assert!(matches!(outcome.status, Some(3 | 4)), "{outcome:?}");
}
