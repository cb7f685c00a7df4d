//! Kinds of source repository, none of which is changed or has its programs run.

use super::git_dir::assert_holds_exactly;
use super::{capture, refused, repository};
use crate::support::{Run, listing};

#[test]
fn every_kind_of_clone_gives_the_same_snapshot() {
    let world = repository();
    let expected = capture(&world, "src --ref v2 --git history");
    world.sh("git -C src worktree add -q ../linked v1; git clone -q --shared src shared
        git clone -q --bare src bare; git clone -q --separate-git-dir apart.git src apart
        git clone -q --sparse src sparse; git clone -q src $'odd:\"\\n\\xff'; ln -s odd* link");
    for clone in ["linked", "shared", "bare", "apart", "sparse", "link"] {
        let before = listing(&world.path(clone));
        let captured = capture(&world, &format!("{clone} --ref v2 --git history"));
        assert_eq!(captured["id"], expected["id"], "{clone}");
        assert_eq!(listing(&world.path(clone)), before, "{clone}");
    }
    refused(&world, "bare --git head", 2, "usage").saying("--checkout");
}

#[test]
fn nothing_is_fetched_into_a_partial_clone() {
    let world = repository();
    world.sh("git -C src config uploadpack.allowFilter true
        git -C src config uploadpack.allowAnySHA1InWant true
        git clone -q --filter=blob:none file://$PWD/src blobless
        git clone -q --filter=tree:0 file://$PWD/src treeless
        git -C src commit -qm later --allow-empty");
    let before = [listing(&world.path("blobless")), listing(&world.path("treeless"))];
    let expected = capture(&world, "src --ref HEAD~")["id"].clone();
    assert_eq!(capture(&world, "blobless --checkout")["id"], expected);
    refused(&world, "blobless --ref v1", 4, "missing_content").naming(&["version"]);
    capture(&world, "blobless --ref v1 --exclude version");
    refused(&world, "blobless --git history", 4, "missing_content");
    refused(&world, "treeless --ref v1", 4, "missing_content").naming(&["."]);
    let later = super::commit_of(&world, "HEAD");
    refused(&world, &format!("blobless --ref {later}"), 2, "not_found").naming(&[&later]);
    assert_eq!([listing(&world.path("blobless")), listing(&world.path("treeless"))], before);
}

#[test]
fn missing_attributes_are_not_taken_for_none() {
    let world = repository();
    world.sh("cd src; echo '* eol=crlf' > .gitattributes; git add -A; git commit -qm 4
        rm .git/objects/$(git rev-parse HEAD:.gitattributes | sed 's|..|&/|')");
    refused(&world, "src --checkout --git none --exclude .gitattributes", 4, "missing_content")
        .naming(&[".gitattributes"]);
}

#[test]
fn a_ref_that_names_no_commit_here_is_bad_input() {
    let world = repository();
    for revision in
        ["v9", "HEAD~7", "HEAD:version", "v1..v2", "^v1", "@{u}", "--all", &"1".repeat(40)]
    {
        refused(&world, &format!("src --ref={revision}"), 2, "not_found").naming(&[revision]);
    }
    world.sh("git clone -q --depth 1 file://$PWD/src shallow; git init -q unborn; mkdir plain");
    for revision in ["HEAD~1", "v1", &super::commit_of(&world, "v1")] {
        let flags = format!("shallow --ref {revision}");
        refused(&world, &flags, 2, "not_found").naming(&[revision]).saying("shallow clone");
    }
    refused(&world, "unborn --git head", 2, "not_found").naming(&["HEAD"]);
    refused(&world, "plain --checkout", 2, "usage").saying("not in a git repository");
}

#[test]
fn replace_refs_and_grafts_change_nothing() {
    let world = repository();
    let expected = capture(&world, "src --ref HEAD~ --git history");
    world.sh("cd src; git replace v2:version v1:version; git replace --graft v2^{}
        mkdir -p .git/info; echo $(git rev-parse HEAD v1^{}) > .git/info/grafts");
    assert_eq!(capture(&world, "src --ref HEAD~ --git history")["id"], expected["id"]);
    world.sh("rm src/.git/info/grafts");
    assert_holds_exactly(&world, "v1 v2");
}

#[test]
fn no_hook_or_configured_program_runs() {
    let world = repository();
    world.sh(r#"printf '#!/bin/sh\ntouch %s/ran\nexec cat\n' "$PWD" > trap; chmod +x trap
        trap=$PWD/trap; cd src; echo '* filter=mine eol=crlf' > .gitattributes
        git add -A; git commit -qm 4; mkdir -p .git/hooks
        for hook in post-checkout post-index-change reference-transaction; do
            cp "$trap" .git/hooks/$hook
        done
        for scope in --local --global; do
            for key in filter.mine.{smudge,clean} core.{fsmonitor,alternateRefsCommand} hook.a.command
            do git config $scope $key "$trap"; done
            git config $scope hook.a.event post-index-change
        done"#);
    let mut command = world.stillframe("capture src --checkout --git history -o snap".split(' '));
    let filter = format!("'filter.mine.smudge={}'", world.path("trap").display());
    command.env("GIT_CONFIG_PARAMETERS", filter).succeeds();
    assert_eq!(world.read("snap/tree/version"), "3\r\n");
    assert!(!world.path("ran").exists());
}

#[test]
fn a_damaged_object_is_an_error() {
    let world = repository();
    // The second is large enough for git to stream it before it sees the damage.
    for megabytes in [1, 33] {
        world.sh(&format!(
            "cd src; head -c {megabytes}M /dev/zero > big; git add big; git commit -qm big
            object=.git/objects/$(git rev-parse HEAD:big | sed 's|..|&/|'); chmod u+w $object
            truncate -s -4 $object; printf oops >> $object"
        ));
        refused(&world, "src --checkout --git none", 5, "io").saying("git fsck");
    }
}
