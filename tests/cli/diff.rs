//! `diff`: every pairing of directories, snapshots and manifests.

use std::fs;

use serde_json::json;

use crate::support::*;

/// `src` and `new`, each also as a snapshot and a manifest under either hash.
fn changed_world() -> World {
    let world = World::new();
    world.sh("umask 022; cd src; mkdir dir gone; echo 1 | tee same edit grow mode kind gone/a
        ln -s same link; cp -r . ../new; cd ../new
        echo 2 > edit; echo 22 > grow; chmod 600 mode; chmod 700 dir; rm -r gone kind link
        mkdir kind empty; ln -s edit link; touch -d 2001-01-01 same; cd ..
        for tree in src new; do for hash in sha256 blake3; do
            $STILLFRAME capture $tree -o $tree.$hash --hash $hash --unsigned --no-sync
            $STILLFRAME scan $tree -o $tree.$hash.json --hash $hash
        done; done");
    world
}

#[test]
fn every_kind_of_side_gives_the_same_differences() {
    let (world, forms) = (changed_world(), ["", ".sha256", ".blake3", ".sha256.json"]);
    for (a, b) in forms.iter().flat_map(|a| forms.map(|b| (a, b))) {
        assert_eq!(world.run(&format!("diff src{a} src{b}")).ok()["differences"], json!([]));
        let found = world.run(&format!("diff src{a} new{b}")).fails(1, "differs").differences();
        let expected = [
            "modified dir mode",
            "modified edit content",
            "added empty",
            "removed gone",
            "removed gone/a",
            "modified grow content,size",
            "modified kind kind",
            "modified link target",
            "modified mode mode",
        ];
        assert_eq!(found, expected, "{a} {b}");
    }
    world.run("diff src.blake3.json src.sha256").ok();
    world.run("diff src.sha256.json src.blake3.json").fails(2, "usage").saying("no bytes to read");
}

#[test]
fn a_snapshot_that_is_read_for_another_hash_must_be_intact() {
    let world = changed_world();
    // These bytes are the other side's, so hashing them alone would find no change.
    tamper(&world.path("src.blake3/tree/edit"), |path| fs::write(path, "2\n").unwrap());
    let outcome = world.run("diff new.sha256.json src.blake3").fails(1, "differs");
    outcome.naming(&["edit"]).saying("differs from the manifest");
}

#[test]
fn excludes_apply_to_a_manifest_too() {
    let world = World::new().with_sample();
    world.run("scan src -o scan.json").ok();
    world.sh("rm -r src/bin; echo more >> src/data.txt; touch src/new.txt");
    world.run("diff scan.json src --exclude bin/ --exclude *.txt").ok();
    let outcome = world.run("diff scan.json src --exclude *.txt --exclude !data.txt --exclude run");
    assert_eq!(outcome.differences(), ["removed bin", "modified data.txt content,size"]);
}

#[test]
fn gits_flags_hide_no_entry_of_the_manifest() {
    let world = World::new();
    world.sh("cd src; git init -q; mkdir sub; echo '*.log' > sub/.gitignore; touch a b sub/x.log
        git add .; git commit -qm one; touch loose; $STILLFRAME scan -o ../scan.json
        git rm -q a; echo more | tee loose sub/x.log");
    let found = |flag| world.run(&format!("diff scan.json src {flag}")).differences();
    let expected = ["removed a", "modified loose content,size", "modified sub/x.log content,size"];
    assert_eq!(found("--gitignore"), expected);
    assert_eq!(found("--tracked"), expected);
    world.run("diff scan.json scan.json --gitignore").fails(2, "usage");
}

#[test]
fn additions_are_hidden_by_the_snapshots_rules_and_never_by_the_runs() {
    let edited = "modified .gitignore content,size";
    let cases: [(&str, &[&str]); 9] = [
        ("mkdir build; touch build/app a.log dir/b.tmp", &[]),
        ("touch dir/keep.log", &["added dir/keep.log"]),
        ("echo edit > x.dat", &["modified x.dat content,size"]),
        ("rm x.dat", &["removed x.dat"]),
        ("printf '.gitignore\\nnew\\n' >> .gitignore; touch new a.log", &[edited, "added new"]),
        (
            "echo '*' > bare/.gitignore; touch bare/new",
            &["added bare/.gitignore", "added bare/new"],
        ),
        ("git init -q; echo new > .git/info/exclude; touch new a.log", &["added new"]),
        (
            "git init -q; echo new > ../rules; git config core.excludesFile ../rules; touch new",
            &["added new"],
        ),
        ("echo broken > dir/.git; touch dir/a.log", &[]),
    ];
    let world = World::new();
    world.sh("cd src; git init -q; mkdir dir bare; printf '*.log\n*.dat\nbuild/\n' > .gitignore
        printf '*.tmp\n!keep.log\n' > dir/.gitignore; touch x.dat; git add -f .");
    world.run("capture src -o snap --gitignore --no-sync").ok();
    for (change, expected) in cases {
        world.sh(&format!("rm -rf run; $STILLFRAME materialize snap run; cd run; {change}"));
        for line in ["diff snap run --gitignore", "verify snap --tree run --gitignore"] {
            let outcome = world.run(line);
            assert_eq!(outcome.differences(), expected, "{line}, after {change}");
            assert_eq!(outcome.status, Some((!expected.is_empty()).into()), "{outcome:?}");
        }
        let reversed = world.run("diff run snap --gitignore").differences();
        assert_eq!(reversed.len(), expected.len(), "{change}");
    }
}

#[test]
fn a_bare_manifest_vouches_only_for_ignore_files_that_are_unchanged() {
    let world = World::new();
    world.sh("cd src; mkdir dir; echo '*.log' > .gitignore; echo '!keep.log' > dir/.gitignore
        $STILLFRAME scan -o ../scan.json; touch a.log; echo '*********' > dir/.gitignore
        touch dir/keep.log");
    let found = world.run("diff scan.json src --gitignore").differences();
    assert_eq!(found, ["modified dir/.gitignore content", "added dir/keep.log"]);
}

#[test]
fn rules_from_outside_the_directory_and_its_index_apply_to_additions() {
    let world = World::new();
    world.write("home/.config/git/ignore", "*.swp");
    world.sh("cd src; git init -q; mkdir dir; echo '*.log' > .gitignore
        $STILLFRAME scan dir -o ../scan.json; touch dir/{a.log,a.swp,added,loose}; git add dir/added");
    let found = |flag| world.run(&format!("diff scan.json src/dir {flag}")).differences();
    assert_eq!(found("--gitignore"), ["added added", "added loose"]);
    assert_eq!(found("--tracked"), ["added added"]);
}

#[test]
fn git_directories_count_if_a_manifest_holds_one() {
    let world = World::new();
    world.write("src/.git/HEAD", "one");
    world.run("scan src --include-git -o scan.json").ok();
    world.write("src/.git/HEAD", "two");
    assert_eq!(world.run("diff scan.json src").differences(), ["modified .git/HEAD content"]);
}

#[test]
fn a_side_may_be_stdin_or_an_id_in_the_store() {
    let world = World::new().with_sample();
    let id = world.run("capture src --no-sync").ok()["id"].as_str().unwrap().to_owned();
    world.sh(&format!("$STILLFRAME scan src | $STILLFRAME diff {} -", &id[7..19]));
    world.run("diff - -").fails(2, "usage");
}

#[test]
fn another_programs_manifest_does_not_make_a_snapshot() {
    let world = World::new();
    world.sh("mkdir src/tree; echo '{}' > src/manifest.json; cp -r src new; touch new/tree/a");
    assert_eq!(world.run("diff src new").differences(), ["added tree/a"]);
    world.run("diff src src/manifest.json").fails(2, "invalid_manifest");
    world.run("diff src missing").fails(2, "not_found").naming(&["missing"]);
}

#[test]
fn lines_are_escaped_and_coloured() {
    let world = World::new();
    world.write("new/a\x1b\n", "");
    let stdout = |color| {
        let output = world.stillframe(["diff", "src", "new", "--color", color]).output().unwrap();
        assert_eq!(output.status.code(), Some(1));
        String::from_utf8(output.stdout).unwrap()
    };
    assert_eq!(stdout("auto"), "added     a\\u{1b}\\n\n");
    assert_eq!(stdout("always"), "\x1b[32madded     a\\u{1b}\\n\x1b[0m\n");
}
