//! What a capture takes, and what it leaves out.

use std::collections::BTreeSet;

use fastrand::Rng;

use crate::git::{repository, with_git_hook};
use crate::support::*;

/// The files and links that a capture with these arguments takes.
#[track_caller]
fn taken(world: &World, arguments: &str) -> Vec<String> {
    let captured = world.run(&format!("capture {arguments} --unsigned --no-sync")).ok();
    let manifest = world.manifest(captured["path"].as_str().unwrap());
    let leaves =
        manifest["entries"].as_array().unwrap().iter().filter(|e| e["kind"] != "directory");
    leaves.map(|entry| entry["path"].as_str().unwrap().to_owned()).collect()
}

fn with_files(files: &str) -> World {
    let world = World::new();
    files.split(' ').for_each(|file| _ = world.write(format!("src/{file}"), ""));
    world
}

#[test]
fn exclude_has_gitignore_syntax() {
    let world = with_files("a.log b/a.log b/keep.log b/out c/out/x out/x {a,c}");
    for (flags, expected) in [
        ("--exclude *.log --exclude !keep.log", "b/keep.log b/out c/out/x out/x {a,c}"),
        ("--exclude out/ --exclude /a.log", "b/a.log b/keep.log b/out {a,c}"),
        ("--exclude ./out --exclude b/**", "a.log c/out/x {a,c}"),
        ("--exclude {a,c} --exclude b --exclude !b/out", "a.log c/out/x out/x"),
    ] {
        assert_eq!(taken(&world, &format!("src {flags}")).join(" "), expected, "{flags}");
    }
    for glob in ["", "# comment", "a\nb"] {
        world.run_args(["capture", "src", "--exclude", glob]).fails(2, "usage");
    }
}

#[test]
fn a_named_path_is_taken_and_rules_apply_below_it() {
    let world = with_files("build/app build/app.log top.log");
    world.sh("git init -q src; printf 'build/\n*.log\n' > src/.gitignore");
    for flags in ["--gitignore", "--exclude build --exclude *.log"] {
        assert_eq!(taken(&world, &format!("src build top.log {flags}")), ["build/app", "top.log"]);
    }
    assert_eq!(taken(&world, "src/build --gitignore"), ["app"]);
}

#[test]
fn ignored_files_are_taken_unless_asked_and_tracked_ones_always() {
    let world = repository();
    world.sh("cd src; touch new dir/forced.log x.log; git add -f dir/forced.log; rm a");
    let tracked = ".gitignore dir/b dir/forced.log link";
    assert_eq!(taken(&world, "src").join(" "), format!("{tracked} new x.log"));
    assert_eq!(taken(&world, "src --gitignore").join(" "), format!("{tracked} new"));
    assert_eq!(taken(&world, "src --tracked").join(" "), tracked);
    assert_eq!(taken(&world, "src/dir --tracked --exclude b"), ["forced.log"]);
}

#[test]
fn ignore_files_work_without_a_repository_and_no_link_to_one_is_followed() {
    let world = with_files("a b dir/b");
    world.sh("echo a > src/.gitignore; echo b > rules; ln -s ../../rules src/dir/.gitignore");
    assert_eq!(taken(&world, "src --gitignore"), [".gitignore", "b", "dir/.gitignore", "dir/b"]);
}

#[test]
fn a_nested_repository_obeys_its_own_rules_and_the_users() {
    let world = with_files("fake/a.log real/a.log real/a.swp real/own");
    world.write("home/.config/git/ignore", "*.swp\n.gitignore\n");
    world.sh("cd src; git init -q; git init -q real; mkdir fake/.git
        echo '*.log' > .gitignore; echo /own > real/.gitignore");
    assert_eq!(taken(&world, "src --gitignore"), ["real/a.log"]);
}

#[test]
fn a_nested_repository_is_listed_as_its_own_git_lists_it() {
    for outer in ["git init -q; git add lib", "git init -q", "true"] {
        let world = with_files("lib/code lib/forced.log lib/other.LOG lib/private lib/new");
        world.sh(&format!(
            "cd src/lib; git init -q; git config core.ignoreCase true; echo '*.log' > .gitignore
            echo /private > .git/info/exclude; git add -f code forced.log; git commit -qm first
            cd ..; mkdir broken blank; echo 'gitdir: gone' > broken/.git; touch blank/.git
            {outer}"
        ));
        let listed =
            world.sh("git -C src/lib ls-files -co --exclude-standard | sed s,^,lib/, | sort");
        assert_eq!(listed.lines().count(), 4);
        assert_eq!(taken(&world, "src --gitignore"), Vec::from_iter(listed.lines()), "{outer}");
    }
}

#[test]
fn a_nested_repositorys_rules_are_confirmed_with_the_tree() {
    let world = repository();
    world.sh("git init -q src/lib; touch src/lib/new");
    let (line, change) = ("capture src --gitignore", "echo new > src/lib/.git/info/exclude");
    with_git_hook(&world, line, "HEAD^{commit}", change)
        .outcome()
        .fails(3, "changed_after_copying");
}

#[test]
fn tracked_enters_a_repository_that_was_added_without_being_a_submodule() {
    let world = repository();
    world.sh("git clone -q src lib; cd src; git clone -q ../lib lib; git add lib
        git commit -qm lib; touch lib/new");
    let found = taken(&world, "src lib --tracked");
    assert_eq!(found, ["lib/.gitignore", "lib/a", "lib/dir/b", "lib/link"]);
}

#[test]
fn an_empty_excludes_file_turns_the_global_one_off() {
    let world = with_files("a.swp");
    world.write("home/.config/git/ignore", "*.swp\n");
    let listed = world.sh("cd src; git init -q; git config core.excludesFile ''; git status -s");
    assert_eq!(listed, "?? a.swp\n");
    assert_eq!(taken(&world, "src --gitignore"), ["a.swp"]);
}

#[test]
fn rules_that_change_after_the_copy_are_busy_or_applied() {
    for change in ["echo new >> src/.gitignore", "echo new > src/.git/info/exclude"] {
        for wait in ["0s", "60s"] {
            let world = repository();
            world.write("src/dir/new", "");
            // The ignore file is left out, so only its reading as rules can notice.
            let line = format!("capture src dir -o snap --gitignore --no-sync --wait {wait}");
            let outcome = with_git_hook(&world, &line, "HEAD^{commit}", change).outcome();
            if wait == "0s" {
                outcome.fails(3, "changed_after_copying");
                world.assert_nothing_at("snap");
            } else {
                outcome.ok();
                assert_eq!(world.manifest_paths("snap"), ["dir", "dir/b"]);
            }
        }
    }
}

const NAMES: [&str; 10] = ["a", "b", "ab", "B", "a.o", "#a", "!b", "a b", "{a,b}", "é"];
const GLOBS: [&str; 16] = [
    "a",
    "b",
    "*",
    "**",
    "*.o",
    "a*",
    "?",
    "??",
    "[ab]",
    "[!a]*",
    "[[:upper:]]",
    "\\#a",
    "\\!b",
    "a\\ b",
    "{a,b}",
    "#a",
];

fn random_path(random: &mut Rng, parts: &[&'static str]) -> String {
    let parts = (0..random.usize(1..=3)).map(|_| random.choice(parts).copied().unwrap());
    parts.collect::<Vec<_>>().join("/")
}

fn random_rules(random: &mut Rng, most: usize) -> String {
    let rule = |_| {
        let glob = match random.bool() {
            true => random_path(random, &GLOBS),
            false => random.choice(GLOBS).unwrap().to_owned(),
        };
        let start = random.choice(["", "", "", "!", "!", "/", "!/", "**/"]).unwrap();
        format!("{start}{glob}{}", random.choice(["\n", "\n", "/\n", "  \n", "\r\n"]).unwrap())
    };
    (0..most).map(rule).collect()
}

#[test]
fn gitignore_selects_what_git_lists() {
    let (mut kept, mut dropped) = (0, 0);
    for seed in 0..20 {
        let (world, random) = (World::new(), &mut Rng::with_seed(seed));
        world.sh(&format!("git init -q src; git -C src config core.ignoreCase {}", seed % 4 == 0));
        let mut files = Vec::new();
        for _ in 0..60 {
            let path = format!("top/{}", random_path(random, &NAMES));
            let file = world.path("src").join(&path);
            if std::fs::create_dir_all(file.parent().unwrap()).is_ok() && !file.exists() {
                write(&file, "");
                if random.u8(..5) == 0 {
                    write(&file.with_file_name(".gitignore"), random_rules(random, 3));
                }
                files.push(path);
            }
        }
        // A rule that ignores the root itself would not bind us: the user named it.
        world.write("src/.gitignore", random_rules(random, 3) + "!/top\n");
        world.write("src/.git/info/exclude", random_rules(random, 1));
        world.write("home/.config/git/ignore", random_rules(random, 1));
        // Where case is folded, git takes `B` for a tracked `b`.
        let tracked = files.iter().step_by(9).filter(|_| seed % 4 != 0);
        let add = ["-C", "src", "--literal-pathspecs", "add", "-f", "--"];
        world.command("git").args(add).args(tracked).succeeds();

        for root in ["src", "src/top"] {
            let listed = world.sh(&format!("git -C {root} ls-files -zco --exclude-standard"));
            let listed: BTreeSet<_> = listed.split_terminator('\0').map(str::to_owned).collect();
            let ours = BTreeSet::from_iter(taken(&world, &format!("{root} --gitignore")));
            assert_eq!(ours, listed, "seed {seed}, in {root}");
            let here = files.iter().filter(|file| ours.contains(*file)).count();
            if root == "src" {
                (kept, dropped) = (kept + here, dropped + files.len() - here);
            }
        }
    }
    assert!(kept > 100 && dropped > 100, "{kept} kept and {dropped} dropped prove little");
}

#[test]
fn include_git_gives_a_repository_that_works() {
    let world = repository();
    world.run("capture src .git").fails(2, "usage").saying("--include-git");
    world.sh("git init -q lib; git -C lib commit -qm first --allow-empty; cd src
        git -c protocol.file.allow=always submodule -q add ../lib sub; git commit -qm sub");
    world.run("capture src -o snap --include-git --tracked --clean --no-sync").ok();
    world.run("materialize snap run").ok();
    world.run("verify snap --tree run").ok();
    assert_eq!(world.sh("rm -rf src; git -C run fsck; git -C run status -s"), "");
}

#[test]
fn include_git_refuses_a_pointer_that_leaves_the_root() {
    let world = repository();
    world.sh("git -C src worktree add -q ../linked; mkdir -p plain/{by-link,by-text}
        ln -s ../../src/.git plain/by-link/.git; echo 'gitdir: ../../src/.git' > plain/by-text/.git");
    world.run("capture linked -o snap --include-git").fails(4, "git_pointer").naming(&[".git"]);
    let outcome = world.run("capture plain -o snap --include-git").fails(4, "git_pointer");
    outcome.naming(&["by-link/.git", "by-text/.git"]);
    world.assert_nothing_at("snap");
}

#[test]
fn include_git_refuses_pointers_inside_the_git_directory() {
    let cases = [
        ("git config core.worktree $PWD", ".git/config"),
        ("printf '[CORE] WorkTree = \"../..\" ; up\\n' >> .git/config", ".git/config"),
        ("git config -f .git/config.worktree core.worktree $PWD", ".git/config.worktree"),
        ("git clone -q --shared ../lib dir/in", "dir/in/.git/objects/info/alternates"),
        (
            "echo ../../../lib/.git/objects > .git/objects/info/alternates",
            ".git/objects/info/alternates",
        ),
        ("echo ../../lib/.git > .git/commondir", ".git/commondir"),
        ("mv .git/objects ..; ln -s ../../objects .git/objects", ".git/objects"),
    ];
    for (change, path) in cases {
        let world = repository();
        world.sh(&format!("git clone -q src lib; cd src; {change}"));
        let outcome = world.run("capture src -o snap --include-git").fails(4, "git_pointer");
        outcome.naming(&[path]).saying("--git ");
        world.assert_nothing_at("snap");
    }
}

/// The warnings of a capture with these arguments.
fn warnings(world: &World, arguments: &str) -> Vec<String> {
    let captured = world.run(&format!("capture {arguments} --unsigned --no-sync")).ok();
    let warnings = captured["warnings"].as_array().unwrap().iter();
    let warnings = warnings.map(|warning| warning.as_str().unwrap().to_owned());
    // Git's own files may hold the root's path, which is a matter for another test.
    warnings.filter(|warning| warning.contains("--git ") || warning.contains("exclude")).collect()
}

#[test]
fn include_git_warns_of_other_worktrees_and_of_later_commits() {
    let cases = [
        ("git worktree add -q --detach ../linked", Some("\".git/worktrees/linked\" points")),
        (
            "git commit -qm fix --allow-empty; git checkout -q HEAD~",
            Some("commits that HEAD lacks"),
        ),
        ("git commit -qm fix --allow-empty; git reset -q HEAD~", Some("commits that HEAD lacks")),
        ("git commit -qm worktree --allow-empty; git branch config; git tag old HEAD~", None),
    ];
    for (change, expected) in cases {
        let world = repository();
        world.sh(&format!("cd src; {change}"));
        let found = warnings(&world, "src --include-git");
        assert_eq!(found.len(), usize::from(expected.is_some()), "{change}: {found:?}");
        assert!(expected.is_none_or(|words| found[0].contains(words)), "{found:?}");
    }
}

#[test]
fn an_exclusion_that_can_do_nothing_gets_a_warning() {
    let world = with_files("gold/answer b/out b/in");
    let absolute = format!("--exclude {}", world.path("src/gold").display());
    for (flags, advice) in [
        (&*absolute, "write /gold"),
        ("--exclude src/gold", "write /gold"),
        ("--exclude ./src/gold/", "write /gold/"),
        ("--exclude src/b/*.txt", "write '/b/*.txt'"),
        ("--exclude src/*.txt", "write '/*.txt'"),
        ("--exclude b --exclude !b/out", "exclude '/b/*'"),
        ("--exclude /b/ --exclude !/b/deep/*.c", "exclude '/b/*'"),
    ] {
        let found = warnings(&world, &format!("src {flags}"));
        assert!(found.len() == 1 && found[0].contains(advice), "{flags}: {found:?}");
    }
    world.write("src/src/gold", "");
    for flags in [
        "--exclude src/gold --exclude /gold --exclude gold/ --exclude **/out --exclude /absent/x",
        "--exclude /b/* --exclude !/b/out",
        "b --exclude b --exclude out --exclude !b/out",
    ] {
        assert_eq!(warnings(&world, &format!("src {flags}")), [""; 0], "{flags}");
    }
}

#[test]
fn one_file_system_keeps_a_mount_point_empty() {
    let world = with_files("a");
    let Some(_mount) = Mounted::tmpfs(&world, "src/other", "1m") else { return };
    world.write("src/other/b", "");
    assert_eq!(taken(&world, "src"), ["a", "other/b"]);
    assert_eq!(taken(&world, "src other --one-file-system"), ["other/b"]);
    let captured = world.run("capture src -o snap --one-file-system --no-sync").ok();
    assert_eq!(world.manifest_paths("snap"), ["a", "other"]);
    assert!(captured["warnings"][0].as_str().unwrap().contains("another file system"));
    world.run("verify snap --tree src --one-file-system").ok();
    world.run("capture src -o src/other/snap --one-file-system --no-sync").ok();
}
