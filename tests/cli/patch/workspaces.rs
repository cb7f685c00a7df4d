//! Workspaces that have mount points, or that a run has turned against the patch.

use super::*;

fn patched_paths(world: &World, flags: &str) -> String {
    world.sh(&format!(
        "timeout 20 $STILLFRAME diff snap work --patch {flags} | sed -n 's|^diff --git a/.* b/||p'"
    ))
}

#[test]
fn no_git_that_the_run_configures_has_a_say() {
    let world = committed("echo '*.log' > .gitignore; echo 1 > a");
    // The workspace lies in a repository that ignores everything.
    world.sh("git init -q; echo '*' > .gitignore; cd work; touch new x.log; echo 2 > a");
    for change in [
        "mkdir -p .git/info; echo new > .git/info/exclude",
        // Git would wait for ever to read this.
        "rm .git/config; mkfifo .git/config",
        "rm -rf .git",
    ] {
        world.sh(&format!("cd work; {change}"));
        assert_eq!(patched_paths(&world, "--gitignore"), "a\nnew\n", "{change}");
        assert_eq!(patched_paths(&world, "--tracked"), "a\n", "{change}");
        assert_eq!(patched_paths(&world, ""), "a\nnew\nx.log\n", "{change}");
    }
    assert_warns(&world.run("diff snap work --patch --tracked").ok(), &["--tracked", "\"new\""]);
    world.sh("echo new >> work/.gitignore");
    assert_eq!(patched_paths(&world, "--gitignore"), ".gitignore\na\nnew\n");
}

#[test]
fn what_an_attempt_has_closed_is_read_and_stays_closed() {
    let world = World::unprivileged().with_sample();
    world.sh("$STILLFRAME capture src -o snap --no-sync; $STILLFRAME materialize snap work
        echo new | tee work/bin/new work/data.txt; ln work/bin/new work/twin
        chmod 0 work/bin/new work/bin work/data.txt work");
    let patch = world.run("diff snap work --patch").ok();
    assert_eq!((&patch["files"], mode(&world.path("work"))), (&3.into(), 0));
    world.sh("chmod 700 work");
    assert_eq!(
        ["bin", "data.txt", "twin"].map(|name| mode(&world.path("work").join(name))),
        [0; 3]
    );
    // A directory of the user's own keeps its modes even for a moment, unless a patch is wanted.
    world.run("diff snap work").fails(5, "permission_denied").naming(&["bin", "data.txt", "twin"]);
}

fn with_mounts(flags: &str) -> World {
    let world = World::new();
    world.sh(&format!(
        "cd src; mkdir -p deps/{{one,two}}; echo 1 | tee a db deps/one/a deps/two/a
        echo '*' > deps/.gitignore; cd ..
        $STILLFRAME capture src . --mount deps --mount db --scratch deps/.cache -o snap --no-sync
        $STILLFRAME materialize snap work {flags}"
    ));
    world
}

#[test]
fn a_mount_point_is_not_entered_but_its_change_is_reported() {
    let world = with_mounts("");
    let result = world.run("diff snap work --patch").ok();
    assert_eq!((&result["patch"], &result["mounts_changed"]), (&json!(""), &json!([])));
    assert_eq!(result["warnings"], json!([]));
    assert_warns(&world.run("diff snap work").ok(), &["\"deps\" is an empty mount point"]);
    world.run("diff work snap").ok();

    // Reading this would pass the limit.
    world.sh("cd work; echo 2 > a; mkdir deps/three; truncate -s 1T deps/three/a");
    assert_eq!(patched_paths(&world, ""), "a\n");
    let result = world.run("diff snap work --patch").ok();
    assert_eq!(result["mounts_changed"], json!(["deps"]));
    assert_warns(&result, &["mounts", "\"deps\""]);
    world.sh("cd work; rm -r deps; ln -s ../src/deps deps; echo 2 > db");
    assert_eq!(patched_paths(&world, ""), "a\n");
    assert_eq!(world.run("diff snap work --patch").ok()["mounts_changed"], json!(["db", "deps"]));
}

#[test]
fn a_copied_mount_has_changed_only_if_its_files_have() {
    let world = with_mounts("--copy-mounts");
    world.sh("touch work/deps/.cache/x");
    assert_eq!(world.run("diff snap work --patch").ok()["mounts_changed"], json!([]));
    world.sh("rm work/deps/.cache/x; touch work/deps/one/new");
    let result = world.run("diff snap work --patch --gitignore").ok();
    assert_eq!(result["mounts_changed"], json!(["deps"]));
    world.sh("rm work/deps/one/new; echo 2 > work/deps/one/a");
    let result = world.run("diff snap work --patch").ok();
    assert_eq!((&result["patch"], &result["mounts_changed"]), (&json!(""), &json!(["deps"])));
    let listed = world.run("diff snap work").fails(1, "differs");
    assert_eq!(listed.differences(), ["modified deps/one/a content"]);
    assert_eq!(listed.json["mounts_changed"], json!(["deps"]));
}

#[test]
fn an_upper_layer_is_one_difference() {
    if !has("bwrap") {
        return;
    }
    let Some(world) = World::stamping() else { return };
    world.sh("mkdir -p src/deps/{one,two}; touch src/{a,z,deps/one/a}
        $STILLFRAME capture src . --mount deps --tag t --no-sync
        PATH=/usr/bin:/bin $STILLFRAME exec t work --writable-mounts -- \\
            sh -c 'rm deps/one/a; touch deps/two/new; echo 1 > z'");
    let listed = world.run("diff t work").fails(1, "differs");
    assert_eq!(listed.differences(), ["modified deps content", "modified z content,size"]);
    assert_eq!(world.run("diff t work --patch").ok()["mounts_changed"], json!(["deps"]));
    world.run("diff t work --exclude deps --exclude z").ok();
}

#[test]
fn beside_format_1_an_emptied_copy_of_a_mount_differs() {
    let world = World::new().with_sample();
    world.run("capture src data.txt --mount bin -o snap --no-sync").ok();
    world.sh("$STILLFRAME materialize snap work --copy-mounts; rm work/bin/run");
    world.run("diff snap work").fails(1, "differs").naming(&["bin/run"]);
    world.run("diff snap work --exclude /bin").ok();
}

#[test]
fn a_repository_around_the_workspace_hides_nothing_unless_it_holds_it() {
    // It ignores the whole workspace; or the workspace had a repository of its own.
    for (rule, flags) in [("*", ""), ("new", "--git head")] {
        let world = World::new().with_sample();
        world.sh(&format!(
            "(cd src; echo '*.log' > .gitignore; git init -q; git add .; git commit -qm first)
            $STILLFRAME capture src {flags} -o snap --no-sync; $STILLFRAME materialize snap work
            git init -q; echo '{rule}' > .gitignore
            cd work; touch new x.log; rm -rf .git"
        ));
        for line in ["diff snap work --gitignore", "verify snap --tree work --gitignore"] {
            world.run(line).fails(1, "differs").naming(&["new"]);
        }
    }
}

#[test]
fn gitignore_hides_only_what_the_attempt_still_treats_as_ignored() {
    let world = World::new();
    world.write("home/.config/git/ignore", "*.sql\n");
    world.sh(r"cd src; git init -q; printf '*.dat\n/build/\n*.log\n/out/\n' > .gitignore");
    commit_and_materialize(&world);
    world.sh(r"cd work; mkdir -p build/deep out/in; touch {a,b}.dat schema.sql x.log
        touch build/deep/{forced,junk} out/in/{kept,x.dat}; git add -f b.dat build/deep/forced
        printf '*.dat\n/build/\n*.log\n*.sql\n' > .gitignore");
    let expected = ".gitignore\nb.dat\nbuild/deep/forced\nout/in/kept\nschema.sql\n";
    for change in ["--index-version 2", "--index-version 4", "--split-index"] {
        world.sh(&format!("git -C work update-index {change}"));
        assert_eq!(patched_paths(&world, "--gitignore"), expected, "{change}");
    }
    world.sh("rm work/.git/index; mkfifo work/.git/index");
    assert_eq!(patched_paths(&world, "--gitignore"), ".gitignore\nout/in/kept\nschema.sql\n");
}
