//! `"clean":true` is true of the bytes that were captured, whatever `git status` says.

use super::{repository, with_git_hook};
use crate::support::*;

const JOBS: [&str; 4] = [
    "capture src --clean --no-sync",
    "capture src --clean --no-sync --hash blake3 --tracked",
    "scan src --clean -o scan.json",
    "quiesce src --clean --gap 1ms",
];

/// Runs a job under a git whose `status` lists nothing, as it does when it runs
/// just before or just after a change that was captured.
fn with_blind_status(world: &World, line: &str) -> Outcome {
    with_git_hook(world, line, "status", "rmdir acted; exit 0").outcome()
}

#[track_caller]
fn assert_clean(world: &World) {
    assert_eq!(world.sh("git -C src --no-optional-locks status -s"), "");
    for line in JOBS {
        world.run(line).ok();
    }
}

fn with_submodule() -> World {
    let world = repository();
    world.sh("git clone -q src lib; cd src
        git -c protocol.file.allow=always submodule -q add ../lib sub; git commit -qm sub");
    world
}

#[test]
fn an_edit_that_the_stat_cache_hides_is_found_by_every_job() {
    let world = repository();
    // The index takes the stamps of the new content from a filter that gives the old.
    world.sh(
        "cd src; echo eno > a; touch -d 2020-01-01 a; echo 'a filter=old' > .git/info/attributes
        git -c filter.old.clean='cat > /dev/null; echo one' add a; rm .git/info/attributes
        $STILLFRAME capture --no-sync",
    );
    assert_eq!(world.sh("git -C src --no-optional-locks status -s"), "");
    for line in JOBS {
        world.run(line).fails(4, "dirty_worktree").naming(&["a"]);
    }
    world.assert_nothing_at("scan.json");
}

#[test]
fn every_kind_of_change_is_found_without_status() {
    let cases: [(&str, &[&str]); 13] = [
        ("echo eno > a", &["a"]),
        ("chmod u+x a", &["a"]),
        ("ln -sfn dir link", &["link"]),
        ("rm link; printf a > link", &["link"]),
        ("rm a; mkdir a", &["a"]),
        ("rm a", &["a"]),
        ("rm -r dir", &["dir/b"]),
        ("touch dir/temporary; ln -s a new", &["dir/temporary", "new"]),
        ("echo new >> .gitignore; touch new", &[".gitignore", "new"]),
        ("printf 'one\\r\\n' > a; echo '* text' > .gitattributes", &[".gitattributes", "a"]),
        ("echo eno > sub/a; rm sub/link; touch sub/new", &["sub/a", "sub/link", "sub/new"]),
        ("cd sub; echo eno > a; git commit -qam next", &["sub/a"]),
        ("rm -r sub", &["sub"]),
    ];
    let world = with_submodule();
    world.sh("mv src original");
    for (change, paths) in cases {
        world.sh(&format!("rm -rf src; cp -a original src; cd src; {change}"));
        with_blind_status(&world, JOBS[0]).fails(4, "dirty_worktree").naming(paths);
    }
}

#[test]
fn bytes_that_are_put_right_after_the_capture_do_not_count() {
    let world = repository();
    world.sh("echo eno > src/a; touch src/new; echo '#####' > src/dir/.gitignore");
    let put_right = "echo one > src/a; echo '*' > src/dir/.gitignore";
    let mut command = with_git_hook(&world, JOBS[0], "ls-tree", put_right);
    world.sh(r#"sed -i '2a case " $* " in *" status "*) exit 0;; esac' wrapped/git"#);
    command.outcome().fails(4, "dirty_worktree").naming(&["a", "dir/.gitignore", "new"]);
}

#[test]
fn what_is_ignored_or_left_out_is_no_change() {
    let world = with_submodule();
    world.write("home/.config/git/ignore", "*.swp");
    world.sh("cd src; mkdir -p empty deps/x cache/x; echo /deps/ > .git/info/exclude
        echo '*' > cache/.gitignore; touch deps/x/y cache/x/y dir/a.log sub/a.log a.swp");
    assert_clean(&world);
    for arguments in [
        "src --exclude dir --exclude /sub/a --exclude .gitignore",
        "src dir sub/dir --mount deps",
        "src --include-git",
        "src **/b --mount **/x",
        "src . --mount dir",
        "src/dir",
        "src/sub",
    ] {
        world.run(&format!("capture {arguments} --clean --no-sync")).ok();
    }
}

#[test]
fn a_folder_that_is_no_part_of_the_commit_is_not_called_clean() {
    let world = repository();
    world.write("src/run.log/file", "");
    let outcome = world.run("capture src/run.log -o snap --clean").fails(2, "usage");
    outcome.saying("no part of its commit");
    world.assert_nothing_at("snap");
}

#[test]
fn a_submodule_that_is_not_checked_out_must_be_empty() {
    let world = with_submodule();
    world.sh("git -C src submodule -q deinit sub");
    assert_clean(&world);
    world.sh("mkdir src/sub/{.git,deep}; touch src/sub/deep/a.log");
    world.run("capture src dir --clean").fails(4, "dirty_worktree").naming(&["sub/deep"]);
    // With the submodule gone from the index, only the commit says that it is one.
    world.sh("git -C src update-index --force-remove sub");
    with_blind_status(&world, JOBS[0]).fails(4, "dirty_worktree").naming(&["sub/deep/a.log"]);
}

#[test]
fn converted_files_are_judged_as_git_would_store_them() {
    for format in ["sha1", "sha256"] {
        let world = World::new();
        world.sh(&format!(
            r#"git init -q --object-format={format} src; cd src; mkdir dir
            printf '#!/bin/sh\ntr a-z n-za-m\n' > rotate; chmod +x rotate
            git config filter.rotate.clean ./rotate; git config filter.rotate.smudge ./rotate
            git config filter.rotate.required true; git config core.autocrlf true
            printf '%s\n' '*.id ident' '*.rot filter=rotate' 'rotate -text' \
                '*.wide text working-tree-encoding=UTF-16LE' > .gitattributes
            echo '*.crlf text eol=crlf' > dir/.gitattributes
            echo one | tee plain a.rot dir/$'"odd\n\xff.crlf'; echo '$Id$' > a.id
            printf 'o\0\n\0' > a.wide; git add .; git commit -qm first
            rm plain a.* dir/*.crlf; git checkout -q .; grep -q $'\r' plain dir/*.crlf"#
        ));
        assert_clean(&world);
        world.run("capture src/dir --clean --no-sync").ok();
        world.sh("cd src; sed -i s/one/two/ plain a.rot");
        with_blind_status(&world, JOBS[0]).fails(4, "dirty_worktree").naming(&["a.rot", "plain"]);
    }
}

#[test]
fn git_lfs_content_is_clean_until_it_is_edited() {
    if !has("git-lfs") {
        return;
    }
    let world = repository();
    world.sh("cd src; git lfs install --local; git lfs track '*.bin'; seq 10000 > dir/large.bin
        git add .; git commit -qm large; git show HEAD:dir/large.bin | grep -q '^oid sha256:'");
    assert_clean(&world);
    world.sh("sed -i s/5000/0005/ src/dir/large.bin");
    for line in JOBS {
        with_blind_status(&world, line).fails(4, "dirty_worktree").naming(&["dir/large.bin"]);
    }
}

#[test]
fn many_files_take_few_processes() {
    let world = World::new();
    world.sh("git init -q src; cd src; echo '* text eol=crlf' > .gitattributes
        for n in $(seq 600); do printf '%s\\r\\n' $n > $n; done; git add .; git commit -qm many");
    let count = "rmdir acted; echo >> calls";
    with_git_hook(&world, JOBS[0], "--no-optional-locks", count).outcome().ok();
    assert!(world.read("calls").len() < 50, "{} calls", world.read("calls").len());
    world.sh("printf '006\\r\\n' > src/600");
    with_blind_status(&world, JOBS[0]).fails(4, "dirty_worktree").naming(&["600"]);
}
