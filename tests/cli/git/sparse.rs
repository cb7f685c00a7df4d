//! Sparse checkouts, whose index lists files that the worktree lacks.

use crate::support::*;

/// Only `app/main` is checked out. Both ignore files are in the index alone.
fn sparse() -> World {
    let world = World::new();
    world.sh("cd src; git init -q; mkdir app other; touch app/main other/file
        printf '*.key\n*.log\n' > .gitignore; printf '*.pem\n!kept.log\n' > app/.gitignore
        git add .; git commit -qm 1
        git config core.sparseCheckout true; mkdir -p .git/info
        echo /app/main > .git/info/sparse-checkout; git read-tree -mu HEAD
        test ! -e .gitignore; touch app/{a.key,b.pem,kept.log}");
    world
}

#[test]
fn an_ignore_file_that_is_only_in_the_index_is_obeyed() {
    let world = sparse();
    assert_eq!(world.sh("git -C src ls-files -o --exclude-standard"), "app/kept.log\n");
    world.run("capture src --gitignore -o whole").ok();
    assert_eq!(world.manifest_paths("whole"), ["app", "app/kept.log", "app/main"]);
    world.run("capture src/app --gitignore -o part").ok();
    assert_eq!(world.manifest_paths("part"), ["kept.log", "main"]);
}

#[test]
fn a_made_git_directory_does_not_show_the_other_files_as_deleted() {
    let world = sparse();
    world.run("capture src --gitignore --git head --tag t").ok();
    world.run("materialize t run").ok();
    assert_eq!(world.sh("git -C run status --short"), "?? app/kept.log\n");
    if has("bwrap") {
        assert_eq!(world.sh("$STILLFRAME exec t work -- git status --short"), "?? app/kept.log\n");
    }
}

#[test]
fn the_hint_for_a_bare_partial_clone_works() {
    let world = sparse();
    world.sh("git -C src config uploadpack.allowFilter true
        git clone -q --bare --filter=blob:none file://$PWD/src bare");
    let refused = world.run("capture bare --checkout").fails(4, "missing_content");
    let hint = refused.json["error"]["hint"].as_str().unwrap();
    world.sh(&format!("cd bare; {}", hint.split('`').nth(1).unwrap()));
    world.run("capture bare --checkout").ok();
}
