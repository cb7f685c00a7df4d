//! Every place that holds a task's answers is masked, however the snapshot was made.

use super::*;

/// The files below the world that a command can read, and that hold a secret.
fn readable_secrets(world: &World, line: &str) -> String {
    let search =
        format!("cd {}; grep -rlsE 'SECRET|PRIVATE KEY' . | sort", world.path("").display());
    sh(world, &format!("{line} --allow-read ."), &search)
}

fn ready() -> Option<World> {
    World::stamping().filter(|_| has("bwrap"))
}

#[test]
fn every_place_where_git_has_the_source_or_the_hidden_files_is_masked() {
    let Some(world) = ready() else { return };
    world.sh("git init -q upstream; (cd upstream; touch a; git add a; git commit -qm 1)
        git clone -q --bare upstream lender.git; git clone -q --shared lender.git one
        git clone -q upstream two; git -C two worktree add -q ../linked; git -C two config lfs.storage $PWD/lfs
        git init -q bench; mkdir bench/oracles lfs; echo SECRET > bench/oracles/t.py; echo public > bench/README
        (cd bench; git add -A; git commit -qm 1; git worktree add -q ../bench-branch)
        echo SECRET | tee {one,two,linked,upstream,upstream/.git,lender.git/objects,lfs,bench/.git}/later bait");
    for clone in ["one", "two"] {
        let own = "{checkout: true, hidden: {from: bench/oracles, source: t.py}}";
        world.write("task.yaml", format!("{{id: t, repo: {clone}, stillframe: {own}}}"));
        capture(&world, "t");
    }
    assert_eq!(readable_secrets(&world, "t work"), "./bait\n");
    assert_eq!(sh(&world, "t work --allow-read bench", "cat ../bench/README"), "public\n");
}

#[test]
fn a_snapshot_outside_the_store_has_its_source_and_its_key_masked_and_so_has_its_copy() {
    let Some(world) = ready().filter(|_| has("ssh-keygen")) else { return };
    world.sh("ssh-keygen -qt ed25519 -N '' -f key; touch src/a; echo SECRET | tee src/later bait
        $STILLFRAME capture src a -o snap --key key; $STILLFRAME trust add ci key.pub
        $STILLFRAME pack snap -o s.tar; $STILLFRAME unpack s.tar --tag t; $STILLFRAME gc");
    for snapshot in ["snap", "t"] {
        assert_eq!(readable_secrets(&world, &format!("{snapshot} work")), "./bait\n");
    }
    world.sh("rm -r src work; $STILLFRAME rm snap t; $STILLFRAME gc");
    assert_eq!(names(&store(&world, "masks")), [""; 0]);
}

#[test]
fn other_workspaces_are_masked() {
    let Some(world) = prepared(World::stamping()) else { return };
    sh(&world, "t other", "echo SECRET > delivered");
    world.write("bait", "SECRET");
    assert_eq!(readable_secrets(&world, "t work"), "./bait\n");
}

#[test]
fn masks_that_an_older_store_keeps_beside_the_source_still_hold() {
    let Some(world) = prepared(World::stamping()) else { return };
    world.sh(r"mkdir oracles; echo SECRET | tee src/later oracles/test bait; top=$PWD; cp -a src copy
        cd home/.local/share/stillframe; rm -r masks
        for note in sources/*; do chmod u+w $note; printf '%s\0' $top/src $top/oracles > $note; done");
    world.write("task.yaml", world.read("task.yaml").replace("repo: src", "repo: copy"));
    capture(&world, "t");
    assert_eq!(readable_secrets(&world, "t work"), "./bait\n");
}

#[test]
fn a_damaged_list_of_masks_is_never_taken_for_an_empty_one() {
    let Some(world) = prepared(World::stamping()) else { return };
    world.sh("cd home/.local/share/stillframe/masks; chmod u+w list-*; truncate -s 0 list-*");
    json(&world, "t work", "true").fails(125, "io").saying("damaged");
    capture(&world, "t");
    sh(&world, "t work", "true");
}

#[test]
fn thousands_of_hidden_folders_share_one_list_and_fit_in_the_sandbox() {
    let Some(world) = ready() else { return };
    world.sh(r#"mkdir -p tasks/{1..2500}/oracle; touch tasks/{1..2500}/oracle/test
        echo SECRET | tee tasks/{1,2500}/oracle/test bait; touch src/{1..3}
        for n in {1..2500}; do
            echo "- {id: t$n, repo: src, sandbox_copy: '$n', stillframe: {hidden: {from: tasks/$n/oracle, source: test}}}"
        done > all.yaml
        for n in 1 2 3; do $STILLFRAME capture --tasks all.yaml --task t$n --tag t$n --no-sync; done"#);
    assert_eq!(readable_secrets(&world, "t1 work"), "./bait\n");
    let large = world.sh("find home/.local/share/stillframe/{masks,sources} -type f -size +8k");
    assert_eq!(large.lines().count(), 1);
}
