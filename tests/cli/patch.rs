//! `diff --patch`, judged by `git apply` in a fresh clone.

mod known;
mod random;
mod workspaces;

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::support::*;

/// Runs `script` in `src`, commits that, and materializes its snapshot `snap` as `work`.
fn committed(script: &str) -> World {
    committed_as("", script)
}

fn committed_as(init: &str, script: &str) -> World {
    let world = World::new();
    world.sh(&format!("umask 022; cd src; git init -q {init}; {script}"));
    commit_and_materialize(&world);
    world
}

fn commit_and_materialize(world: &World) {
    world.sh("git -C src add -Af; git -C src commit -qm one --allow-empty
        $STILLFRAME capture src --checkout -o snap --unsigned --no-sync
        $STILLFRAME materialize snap work --allow-unsigned");
}

/// What git can keep of a tree: each link's text, and each file's bytes and execute bit.
fn as_git_sees(root: &Path) -> BTreeMap<PathBuf, String> {
    let kept = listing(root).into_keys().filter(|path| !path.starts_with(".git"));
    let described = kept.filter_map(|path| {
        let full = root.join(&path);
        let found = full.symlink_metadata().unwrap();
        let what = match fs::read_link(&full) {
            Ok(text) => format!("link {text:?}"),
            Err(_) if !found.is_file() => return None,
            Err(_) => {
                format!("{} {}", found.mode() & 0o100, blake3::hash(&fs::read(full).unwrap()))
            }
        };
        Some((path, what))
    });
    described.collect()
}

/// Applies the patch of `work` to a fresh `clone`, and returns the JSON result.
#[track_caller]
fn apply(world: &World, flags: &str) -> Value {
    let result = world.run(&format!("diff snap work --patch -o attempt.patch {flags}")).ok();
    world.sh("rm -rf clone; git clone -q src clone; cd clone
        if [ -s ../attempt.patch ]; then git apply ../attempt.patch; fi");
    result
}

#[track_caller]
fn assert_reproduced(world: &World) -> Value {
    let result = apply(world, "");
    assert_eq!(as_git_sees(&world.path("clone")), as_git_sees(&world.path("work")));
    result
}

#[track_caller]
fn assert_warns(result: &Value, words: &[&str]) {
    let warnings = result["warnings"].as_array().unwrap();
    let says = |warning: &Value| words.iter().all(|word| warning.as_str().unwrap().contains(word));
    assert!(warnings.iter().any(says), "no {words:?} in {warnings:#?}");
}

#[test]
fn a_patch_reads_as_gits_own_does() {
    let world =
        committed("seq 40 > edit; printf end > last; touch run empty; echo 1 > gone; ln -s a link");
    world.sh("umask 022; cd work; sed -i '2d; 9s/$/x/; 17s/$/x/; 30a new' edit; echo more >> last
        chmod +x run; rm gone empty link; echo 2 > new; touch blank; echo file > link");
    let ours = world.sh("$STILLFRAME diff snap work --patch");
    let gits = world.sh("cd work; git add -A; git diff --cached --full-index --no-renames");
    assert_eq!(ours, gits);
    assert_eq!(world.run("diff snap work --patch").ok()["patch"], gits);
}

#[test]
fn no_change_gives_an_empty_patch() {
    let world = committed("echo 1 > a");
    world.sh("cd work; touch a; git commit -qm two --allow-empty");
    assert_eq!(world.sh("$STILLFRAME diff snap work --patch"), "");
    let result = world.run("diff snap work --patch").ok();
    assert_eq!((&result["files"], &result["warnings"]), (&json!(0), &json!([])));
}

#[test]
fn git_applies_and_reverses_every_kind_of_change_under_both_hashes() {
    for init in ["", "--object-format=sha256"] {
        let world = committed_as(
            init,
            r"mkdir to-file to-link; echo 1 | tee to-file/a to-link/a to-dir full
            printf 'a\r\nb\r\nc' > crlf; printf 'caf\xe9\n' > latin; printf 'a\0b' | tee bin bin-gone to-text
            touch filled; ln -s full link; ln -s to-file link-to-dir",
        );
        world.sh(r#"cd work; rm -r to-file to-link to-dir bin-gone link link-to-dir; echo 2 > to-file
            ln -s /etc to-link; mkdir to-dir link-to-dir; touch to-dir/a link-to-dir/a; : > full
            echo 1 > filled; printf 'a\r\nB\r\nc\r\n' > crlf; printf 'th\xe9\n' >> latin
            head -c 5000 /dev/urandom >> bin; chmod +x bin; echo text > to-text; ln -s $'x\n\xff' link
            mkdir 'a b' 'c '; touch 'a b/ ' 'c /d' -- -x; printf '\0' > 'c /b b'
            echo 1 | tee $'new\nline' $'\t"\\' $'\xff' é 'tail '"#);
        assert_reproduced(&world);
        // Even from its own patches, git brings a deleted link back as a file.
        world.sh(
            "cd clone; git apply -R ../attempt.patch; rm link-to-dir; ln -s to-file link-to-dir",
        );
        assert_eq!(as_git_sees(&world.path("clone")), as_git_sees(&world.path("src")));
        // Latin-1 text gets a binary hunk, so the patch is UTF-8 and fits in JSON.
        assert_eq!(world.run("diff snap work --patch").ok()["patch"], world.read("attempt.patch"));
    }
}

#[test]
fn git_applies_a_patch_where_attributes_convert_line_endings() {
    let world = committed(
        r"printf '*.bat text eol=crlf\n*.txt text=auto eol=crlf\n' > .gitattributes
        seq 20 | tee edit.bat gone.bat mode.bat edit.txt to-binary.txt",
    );
    assert!(world.read("work/edit.bat").starts_with("1\r\n"));
    world.sh(r"cd work; sed -i 's/^9/nine/' edit.*; rm gone.bat; chmod +x mode.bat
        printf 'new\r\n' > new.bat; printf '\0' > to-binary.txt");
    assert_eq!(assert_reproduced(&world)["warnings"], json!([]));
}

#[test]
fn the_way_round_gits_other_conversions_is_named() {
    let world = committed(
        r"mkdir sub; echo '*.c ident' > sub/.gitattributes; echo '$Id$' | tee a.c sub/a.c",
    );
    world.sh("cd work; echo more | tee -a a.c sub/a.c");
    let result = world.run("diff snap work --patch -o attempt.patch").ok();
    let rule = "* -filter -ident !working-tree-encoding";
    assert_warns(&result, &[rule, ": \"sub/a.c\""]);
    world.sh(&format!(
        "git clone -q src clone; cd clone; if git apply ../attempt.patch; then exit 1; fi
        mkdir -p .git/info; echo '{rule}' > .git/info/attributes; git apply ../attempt.patch"
    ));
    assert_eq!(as_git_sees(&world.path("clone")), as_git_sees(&world.path("work")));
}

#[test]
fn what_git_cannot_apply_is_passed_over_with_a_warning() {
    let world = committed("mkdir dir; echo 1 | tee private edit dir/a");
    world.sh(r"cd work; echo 2 > edit; chmod 600 private; chmod 700 dir; mkdir empty .GIT; mkfifo dir/pipe
        git init -q nested; touch nested/a .GIT/a 'git~1' '.git .' 'a\.git'; ln -s x .gitmodules");
    let result = apply(&world, "--include-git");
    assert_eq!(world.sh("git -C clone status --porcelain -uall"), " M edit\n?? nested/a\n");
    assert_warns(&result, &["forbids", ".GIT/a", "git~1", ".git .", ".gitmodules", r"a\\.git"]);
    assert_warns(&result, &["execute bit", "\"dir\", \"private\""]);
    assert_warns(&result, &["empty directory", "\"empty\""]);
    assert_warns(&result, &["nested/.git", "nested repository"]);
    assert_warns(&result, &["\"dir\" holds a FIFO", "\"dir/pipe\""]);
}

#[test]
fn large_files_are_streamed() {
    let world = World::new();
    world.sh("mkdir work; truncate -s 150M work/zeroes; seq 600000 > src/lines; seq 2 600001 > work/lines
        printf %34000000s a > src/wide; printf %34000000s b > work/wide
        (ulimit -d 100000; $STILLFRAME diff src work --patch --threads 1 > attempt.patch)
        git -C src apply ../attempt.patch; diff -r src work");
}

#[test]
fn either_side_may_be_a_directory_or_a_snapshot_but_not_a_manifest() {
    let world = committed("echo 1 | tee same edit gone");
    world.sh("cd work; echo 2 | tee edit new; rm gone; cd ..; $STILLFRAME scan work -o scan.json
        $STILLFRAME capture work -o after --hash blake3 --unsigned --no-sync");
    let patch = |sides: &str| world.sh(&format!("$STILLFRAME diff {sides} --patch"));
    for sides in ["snap after", "src work", "src after"] {
        assert_eq!(patch(sides), patch("snap work"), "{sides}");
    }
    assert_eq!(patch("work snap"), patch("after src"));
    world.run("diff snap scan.json --patch").fails(2, "usage").naming(&["scan.json"]);
    world.run("diff src work --patch --gitignore").fails(2, "usage");
    world.run("diff snap work --patch -o snap/x").fails(4, "output_inside_source");
}

#[test]
fn a_damaged_snapshot_or_a_full_disk_fails_the_patch() {
    let world = committed("echo 1 > a");
    world.write("work/a", "2\n");
    let full =
        world.command("sh").args(["-c", "$STILLFRAME diff snap work --patch > /dev/full"]).output();
    assert_eq!(full.unwrap().status.code(), Some(5));
    tamper(&world.path("snap/tree/a"), |path| fs::write(path, "3\n").unwrap());
    world.run("diff snap work --patch -o attempt.patch").fails(1, "differs").naming(&["a"]);
    world.assert_nothing_at("attempt.patch");
}

/// A plain `git apply` exits 0 in both places, having skipped the patch or changed line endings.
#[test]
fn the_example_script_applies_the_attempts_own_bytes_anywhere() {
    for init in ["", "--object-format=sha256"] {
        let world = committed_as(init, "echo '*.txt eol=crlf' > .gitattributes; echo one > a.txt");
        world.sh(r"printf 'mixed\r\nends\n' | tee work/a.txt > work/b.txt; printf '\0' > work/bin");
        world.run("diff snap work --patch -o attempt.patch").ok();
        world.sh("git init -q outer
            $STILLFRAME materialize snap outer/below --allow-unsigned; rm -rf outer/below/.git
            $STILLFRAME materialize snap top --allow-unsigned");
        for folder in ["top", "outer/below"] {
            let script = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/apply-patch");
            world.sh(&format!(
                "cd {folder}; '{script}' < /dev/null; '{script}' < $OLDPWD/attempt.patch"
            ));
            assert_eq!(as_git_sees(&world.path(folder)), as_git_sees(&world.path("work")));
        }
    }
}
