//! Commits that must not be written, and the checks that every capture makes.

use std::os::unix::process::ExitStatusExt;

use super::{capture, refused, repository, warns};
use crate::support::{World, chmod};

/// Makes the tag `bad`, whose tree has `entries`: calls of `entry MODE NAME OBJECT`.
/// `$blob` is a blob, and `$tree` a tree with one file.
fn commit_raw_tree(world: &World, entries: &str) {
    world.sh(&format!(
        r#"cd src; blob=$(git rev-parse v1:version) tree=$(git rev-parse v1:lib)
        entry() {{ printf '%s %s\0' "$1" "$2"; printf "$(sed 's/../\\x&/g' <<< "$3")"; }}
        top=$({{ {entries}; }} | git hash-object -t tree -w --literally --stdin)
        git tag -f bad $(git commit-tree -m bad $top)"#
    ));
}

#[test]
fn a_tree_that_cannot_be_written_safely_is_refused() {
    let world = repository();
    for (entries, path) in [
        ("entry 40000 .. $tree", ".."),
        ("entry 100644 . $blob", "."),
        ("entry 100644 ../up $blob", "../up"),
        ("entry 40000 .git $tree", ".git"),
        ("entry 100644 .GiT $blob", ".GiT"),
        ("entry 40000 git~1 $tree", "git~1/same"),
        ("entry 120000 .gitmodules $blob", ".gitmodules"),
        ("entry 100644 a $blob; entry 100755 a $blob", "a"),
        ("entry 120000 a $blob; entry 40000 a $tree", "a"),
        ("entry 120000 a $blob; entry 100644 a/b $blob", "a/b"),
        ("entry 100644 a $tree", "a"),
        ("entry 120000 a $(git hash-object -w /dev/null)", "a"),
        ("entry 120000 a $(seq 2000 | git hash-object -w --stdin)", "a"),
    ] {
        commit_raw_tree(&world, entries);
        refused(&world, "src --ref bad", 4, "unsafe_tree").naming(&[path]);
    }
}

#[test]
fn an_empty_tree_is_no_directory_and_an_old_mode_is_normal() {
    let world = repository();
    commit_raw_tree(&world, "entry 100664 a $blob; entry 40000 b $(git mktree < /dev/null)");
    capture(&world, "src --ref bad");
    super::assert_equals_clone(&world, "bad");
}

#[test]
fn limits_count_the_checkout_the_live_roots_and_the_git() {
    let world = repository();
    world.sh("mkdir src/deps; echo 123 > src/deps/a");
    // The checkout has four entries and 12 bytes, and the mount two and 4.
    let flags = "src --ref v1 --mount deps --git none";
    capture(&world, &format!("{flags} --max-entries 6 --max-bytes 16 --max-path-bytes 10"));
    refused(&world, &format!("{flags} --max-entries 5"), 4, "entry_limit").naming(&["version"]);
    refused(&world, &format!("{flags} --max-bytes 15"), 4, "byte_limit").naming(&["version"]);
    refused(&world, &format!("{flags} --max-path-bytes 9"), 4, "path_limit")
        .naming(&[".gitignore"]);
    capture(&world, &format!("{flags} --max-entries 4 --exclude lib/"));
    refused(&world, "src --ref v1 --max-bytes 100", 4, "byte_limit").saying(".git/");

    world.sh("cd src; echo 'version eol=crlf' > .gitattributes; git add -A; git commit -qm 4");
    capture(&world, "src --checkout --git none --exclude .git* --max-bytes 8");
    refused(&world, "src --checkout --git none --exclude .git* --max-bytes 7", 4, "byte_limit");
}

#[test]
fn a_path_past_the_default_limit_is_refused_even_if_it_is_excluded() {
    let world = repository();
    commit_raw_tree(&world, "entry 40000 $(printf %05000d 0) $tree");
    refused(&world, "src --ref bad --exclude 0*", 4, "path_limit");
    capture(&world, "src --ref bad --exclude 0* --max-path-bytes 6000");
}

#[test]
fn the_policy_for_links_applies() {
    let world = repository();
    world.sh("cd src; ln -s /etc/hosts out; ln -s . here; git add -A; git commit -qm links
        mkdir deps; ln -s ../here/.. deps/through");
    assert!(warns(&capture(&world, "src --checkout"), "\"out\" is a link that leads out"));
    refused(&world, "src --checkout --symlinks contained", 4, "symlink").naming(&["out"]);
    refused(&world, "src --checkout --symlinks reject", 4, "symlink").naming(&["here", "out"]);
    capture(&world, "src --checkout --symlinks contained --exclude /out");
    refused(&world, "src --checkout --mount deps", 4, "symlink").naming(&["deps/through"]);
}

#[test]
fn expect_pins_the_checkout() {
    let world = repository();
    let digest = capture(&world, "src --ref v1")["digest"].as_str().unwrap().to_owned();
    let drifted = refused(&world, "src --ref v2 --expect snap", 1, "unexpected_digest");
    assert_eq!(drifted.differences(), ["modified version content"]);
    capture(&world, &format!("src --ref v1 --git history --expect {digest}"));
}

#[test]
fn a_committed_signing_key_gets_into_neither_the_checkout_nor_the_git() {
    let world = repository();
    world.sh("ssh-keygen -qt ed25519 -N '' -f key; cp key src/copy; cd src; git add -A
        git commit -qm key; git rm -q copy; git commit -qm gone");
    let flags = "src --key key --ref HEAD~";
    refused(&world, &format!("{flags} --git none"), 4, "key_inside_source").naming(&["copy"]);
    refused(&world, "src lib --key key --git history", 4, "key_inside_source").saying(".git");
    world.run(&format!("capture {flags} --exclude copy -o less --no-sync")).ok();
    let objects = "git --git-dir less/tree/.git cat-file --batch-all-objects --batch";
    assert_eq!(world.sh(&format!("{objects} | grep -ac 'PRIVATE KEY' || true")), "0\n");
    refused(&world, "src --key key --git history", 4, "key_inside_source").saying(".git");
    world.run("capture src --key key --git head -o snap --no-sync").ok();
}

/// Puts a git first on the PATH that runs `script` before the subcommand `verb`.
fn intercept_git(world: &World, verb: &str, script: &str) -> String {
    let real = world.sh("command -v git");
    let (real, top) = (real.trim(), world.path("").display().to_string());
    let wrapper = format!(
        "#!/bin/sh\ncase \" $* \" in *' {verb} '*) git={real} top={top}; {script};; esac
        exec {real} \"$@\"\n"
    );
    chmod(&world.write("bin/git", wrapper), 0o755);
    format!("{top}bin:{}", std::env::var("PATH").unwrap())
}

#[test]
fn a_signal_ends_git_and_leaves_nothing() {
    let world = repository();
    for verb in ["ls-tree", "--batch", "pack-objects"] {
        let path = intercept_git(&world, verb, "echo $$ > $top/pid; kill $PPID; exec sleep 600");
        let mut command = world.stillframe(["capture", "src", "--checkout", "-o", "snap"]);
        let status = command.env("PATH", path).output().unwrap().status;
        assert!(status.signal() == Some(15) || status.code() == Some(143), "{status}");
        world.assert_nothing_at("snap");
        assert!(!std::path::Path::new("/proc").join(world.read("pid").trim()).exists());
    }
}

#[test]
fn a_git_that_fails_midway_publishes_nothing() {
    let world = repository();
    world.sh("cd src; echo 'version eol=crlf' > .gitattributes; git add -A; git commit -qm 4");
    let verbs = ["ls-tree", "read-tree", "checkout-index", "rev-list", "pack-objects"];
    let after_all_output = verbs.map(|verb| (verb, "$git \"$@\"; exit 1"));
    let cut_short = ["--batch", "--batch-check", "check-attr"]
        .map(|verb| (verb, "$git \"$@\" | head -c -1; exit"));
    for (verb, script) in after_all_output.into_iter().chain(cut_short) {
        let mut command =
            world.stillframe(["--json", "capture", "src", "--checkout", "-o", "snap"]);
        command.env("PATH", intercept_git(&world, verb, script));
        crate::support::Run::outcome(&mut command).fails(5, "io");
        world.assert_nothing_at("snap");
    }
}

#[test]
fn head_is_that_of_the_confirmed_instant() {
    let world = repository();
    // The commit lands after HEAD was first looked up, and before the tree is read.
    let script = "[ -e $top/done ] || { $git \"$@\"; touch $top/done; cd $top/src; echo 4 > version
        $git commit -qam 4; exit; }";
    let head = format!("{}^{{commit}}", super::commit_of(&world, "HEAD"));
    let mut command = world.stillframe("capture src --git head --wait 30s -o snap".split(' '));
    crate::support::Run::succeeds(command.env("PATH", intercept_git(&world, &head, script)));
    assert_eq!(super::in_workspace(&world, "git status -s; git log --format=%s"), "4\n");
}
