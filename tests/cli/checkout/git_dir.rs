//! The `.git` that is made for a snapshot.

use super::{capture, commit_of, in_workspace, refused, repository, warns};
use crate::support::{World, names};

/// Asserts that the `.git` in `snap` has just the objects that `tips` lead to in `src`.
#[track_caller]
pub fn assert_holds_exactly(world: &World, tips: &str) {
    let held = "git --git-dir=snap/tree/.git cat-file --batch-all-objects --batch-check";
    let wanted = format!("git -C src --no-replace-objects rev-list --objects {tips}");
    let ids = |command: &str| world.sh(&format!("{command} | cut -d' ' -f1 | sort"));
    assert_eq!(ids(held), ids(&wanted));
}

#[test]
fn head_holds_one_commit_and_nothing_else_of_the_source() {
    let world = repository();
    world.sh("cd src; git remote add origin ../elsewhere; echo x > version; git stash -q");
    capture(&world, "src --ref v2");
    assert_holds_exactly(&world, "--no-walk 'v2^{commit}'");
    let expected = ["HEAD", "config", "index", "objects", "refs", "shallow"];
    assert_eq!(names(&world.path("snap/tree/.git")), expected);
    let config = world.sh("git config --file snap/tree/.git/config --list");
    assert_eq!(config, "core.repositoryformatversion=0\ncore.filemode=true\ncore.bare=false\n");

    let stamps = "git --git-dir snap/tree/.git ls-files --debug | grep '^ ' | tr -cd 1-9";
    assert_eq!(world.sh(stamps), "");
    let log = in_workspace(
        &world,
        "git fsck --full --strict 2>&1; git status -s; git for-each-ref
        echo 4 > version; git commit -qam mine; git log --format=%H HEAD~",
    );
    assert_eq!(log.trim(), commit_of(&world, "v2"));
}

#[test]
fn history_holds_the_ancestors_and_their_tags_and_no_future() {
    let world = repository();
    world.sh("cd src; git tag light v1^{}; git -c advice.nestedTag=false tag -am n nested v1
        git tag -am future future; git tag blob HEAD:version; git tag -am t tree v1^{tree}
        git checkout -qb side v1; git commit -qm side --allow-empty; git tag -am side beside");
    capture(&world, "src --ref v2 --git history");
    assert_holds_exactly(&world, "v2 v1 nested");
    let said = in_workspace(
        &world,
        "git fsck --full --strict 2>&1; git status -s; git tag; git rev-parse --is-shallow-repository
        git commit -qm mine --allow-empty; git describe | cut -d- -f1,2",
    );
    assert_eq!(said, "light\nnested\nv1\nv2\nfalse\nv2-1\n");
}

#[test]
fn the_id_depends_on_neither_the_sources_packs_nor_the_threads() {
    let world = repository();
    // Enough entries for several packs, and files that are worth deltas.
    world.sh("cd src; mkdir many; (cd many; seq 4200 | split -l 1 -a 3)
        for n in 1 2 3; do seq $n 3000 > long; git add -A; git commit -qm $n; done");
    let id = |flags: &str| capture(&world, &format!("src --checkout {flags}"))["id"].clone();
    let loose = [id("--git head"), id("--git history")];
    assert_eq!(names(&world.path("snap/tree/.git/objects/pack")).len(), 2 * 9);
    world.sh("git -C src -c pack.compression=9 repack -qadfb --window=50; git -C src gc -q");
    assert_eq!([id("--git head --threads 1"), id("--git history --threads 5")], loose);
    assert_holds_exactly(&world, "HEAD v1 v2");
    in_workspace(&world, "git fsck --full --strict");
}

#[test]
fn the_digest_is_the_same_with_any_git() {
    let world = repository();
    let digest = |flags: &str| capture(&world, &format!("src {flags}"))["digest"].clone();
    let live = digest("");
    for flags in ["--git head", "--checkout", "--checkout --git none", "--checkout --git history"] {
        assert_eq!(digest(flags), live, "{flags}");
    }
}

#[test]
fn a_dirty_live_tree_gets_a_git_that_shows_its_changes() {
    let world = repository();
    world.sh("git -C src worktree add -q ../linked v2; cd linked
        echo edited > version; echo staged > new; git add new; rm lib/same");
    capture(&world, "linked --git history");
    assert_holds_exactly(&world, "v2 v1");
    let said = in_workspace(&world, "git fsck 2>&1; git describe; git status -s");
    assert_eq!(said, "v2\n D lib/same\n M version\n?? new\n");
}

#[test]
fn a_git_cannot_be_both_taken_and_made() {
    let world = repository();
    refused(&world, "src --git head --include-git", 2, "usage").naming(&[".git"]);
    refused(&world, "src .git --checkout --include-git", 2, "usage").naming(&[".git"]);
}

#[test]
fn the_history_of_a_shallow_source_ends_where_it_does() {
    let world = repository();
    world.sh("git clone -q --depth 2 file://$PWD/src shallow");
    assert!(warns(&capture(&world, "shallow --checkout --git history"), "shallow"));
    assert_eq!(in_workspace(&world, "git fsck 2>&1; git log --format=%s; git tag"), "3\n2\nv2\n");
    assert!(!warns(&capture(&world, "src --checkout --git history"), "shallow"));
}

#[test]
fn an_exclusion_gives_one_new_commit_of_the_files_that_remain() {
    for format in ["sha1", "sha256"] {
        let world = World::new();
        world.sh(&format!(
            "cd src; git init -q --object-format={format}; mkdir -p answers a/b a.b only/answers
            echo 'the reference fix' | tee answers/fix.patch > only/answers/fix.patch
            echo 1 | tee a/b/c a.b/c a-b > run; chmod +x run; ln -s run link
            git add -A; git commit -qm one; git commit -qm two --allow-empty"
        ));
        for flags in ["--checkout", "--git head"] {
            let line = format!("src {flags} --exclude answers");
            let first = capture(&world, &line);
            assert_eq!(first["commit"], commit_of(&world, "HEAD"));
            let said = in_workspace(
                &world,
                "git fsck --full --strict 2>&1; git status -s; git log --format=%p:%s; git ls-files | xargs
                git cat-file --batch-all-objects --batch | grep -ac 'reference fix' || true",
            );
            assert_eq!(said, ":Initial commit\na-b a.b/c a/b/c link run\n0\n", "{flags}");
            assert_eq!(capture(&world, &line)["id"], first["id"]);
        }
        super::refused(&world, "src --git history --exclude /answers", 4, "hidden_content")
            .naming(&["answers/fix.patch"]);
        capture(&world, "src --checkout --exclude untracked");
        assert_eq!(in_workspace(&world, "git rev-parse HEAD").trim(), commit_of(&world, "HEAD"));
    }
}

#[test]
fn the_delivered_index_has_stat_data_only_for_files_that_hold_their_blobs() {
    let world = repository();
    // `diff-files` lists each file whose stat data is wrong, and reads none to find out.
    let stale = "git diff-files --name-only | xargs";
    capture(&world, "src --checkout");
    assert_eq!(in_workspace(&world, stale), "\n");
    world.sh("cd work; echo 4 > version; git diff > ../fix.patch; git add -A; rm -r lib");
    for flags in ["--discard", ""] {
        world.run(&format!("restore snap work {flags}")).ok();
        assert_eq!(world.run("restore snap work --dry-run").ok()["changes"], serde_json::json!([]));
        assert_eq!(world.sh(&format!("cd work; {stale}; git apply --index ../fix.patch")), "\n");
    }

    world.sh("cd src; echo 9 > version; touch -d 2001-01-01 version");
    capture(&world, "src --git head");
    let script = format!("{stale}; git status -s");
    assert_eq!(in_workspace(&world, &script), "version\n M version\n");
}
