//! What `restore` refuses, with the directory as it was.

use super::*;

#[test]
fn a_directory_that_holds_something_precious_is_refused() {
    let world = workspace();
    world.sh("mkdir -p stores/a keys homes/me other/in; $STILLFRAME capture src -o other/in/snap
        $STILLFRAME capture src --store stores/a; cp home/.config/stillframe/key keys/");
    let before = listing(&world.path(""));
    let refused = |arguments: &str, code: &str, words: &str| {
        let mut command = world.stillframe(["--json", "restore", "snap", "--discard"]);
        command.env("HOME", world.path("homes/me")).env("STILLFRAME_KEY", "keys/key");
        command.env("XDG_CONFIG_HOME", world.path("home/.config"));
        command.env("STILLFRAME_STORE", "stores/a").args(arguments.split(' '));
        command.outcome().fails(4, code).saying(words);
    };
    refused("stores", "output_inside_source", "holds the store");
    refused("stores/a", "output_inside_source", "is the store");
    refused("stores/a/tags", "output_inside_source", "inside the store");
    refused("new --store new/store", "output_inside_source", "holds the store");
    refused("snap", "output_inside_source", "inside the snapshot");
    refused("snap/tree/bin", "output_inside_source", "inside the snapshot");
    refused(".", "output_inside_source", "holds the snapshot");
    refused("other", "output_inside_source", "holds the snapshot \"in/snap\"");
    refused("other/in/snap", "output_inside_source", "inside the snapshot");
    refused("other/in/snap/tree", "output_inside_source", "inside the snapshot");
    refused("keys", "key_inside_source", "signing key");
    refused("home/.config/stillframe", "key_inside_source", "signing key");
    refused("homes/me", "unsafe_directory", "is the home folder");
    refused("homes", "unsafe_directory", "holds the home folder");
    assert_eq!(listing(&world.path("")), before);
    world.run("restore snap src/data.txt").fails(2, "not_a_directory");
}

#[test]
fn trust_and_every_byte_are_checked_first() {
    let world = workspace();
    world.sh("cd work; echo x > bin/run; echo y > data.txt; touch added");
    let before = listing(&world.path("work"));
    let wrong = format!("restore snap work --id sha256:{}", "0".repeat(64));
    world.run(&wrong).fails(1, "unexpected_digest");
    tamper(&world.path("snap/tree/data.txt"), |path| write(path, "jello"));
    for flag in ["", "--discard", "--dry-run"] {
        let refused = world.run(&format!("restore snap work {flag}")).fails(1, "differs");
        assert_eq!(refused.differences(), ["modified data.txt content"]);
        assert_eq!(listing(&world.path("work")), before);
    }
    assert_eq!(world.run("list").ok()["snapshots"], json!([]));
    world.run("restore snap new/work").fails(1, "differs");
    world.assert_nothing_at("new");
}

#[test]
fn a_failure_puts_back_the_modes_that_were_changed_for_the_survey() {
    let world = restored(World::unprivileged().with_sample());
    world.sh("rm work/data.txt; chmod 0 work/bin; chmod 555 work");
    tamper(&world.path("snap/tree/data.txt"), |path| write(path, "jello"));
    world.run("restore snap work").fails(1, "differs");
    assert_eq!([mode(&world.path("work")), mode(&world.path("work/bin"))], [0o555, 0]);
}

#[test]
fn a_directory_in_use_is_refused() {
    let world = workspace();
    world.write("work/added", "x");
    let held = fs::File::open(world.path("work")).unwrap();
    held.lock_shared().unwrap();
    world.run("restore snap work").fails(3, "in_use");
    assert_eq!(world.read("work/added"), "x");
}

#[test]
fn a_link_on_the_way_to_the_scope_is_refused() {
    let world = workspace();
    world.sh("mv work/bin outside; echo mine > outside/run; ln -s ../outside work/bin");
    world.run("restore snap work --only bin/run").fails(4, "symlink");
    world.run("restore snap work --only bin").ok();
    assert_eq!(world.read("outside/run"), "mine\n");
}

#[test]
fn another_mount_is_never_entered() {
    let world = workspace();
    world.write("outside/run", "mine");
    let before = listing(&world.path("outside"));
    let Some(_added) = Mounted::bind(&world, "outside", "work/new/mounted") else { return };
    world.write("work/new/beside", "x");
    let done = world.run("restore snap work").ok();
    assert_eq!(changes(&done), ["removed new/beside"]);
    assert!(done["warnings"][0].as_str().unwrap().contains("\"new/mounted\" is another"));

    let listed = Mounted::bind(&world, "outside", "work/bin").unwrap();
    world.run("restore snap work").fails(3, "in_use").saying("work/bin");
    assert_eq!(world.run("restore snap work --one-file-system").ok()["warnings"], json!([]));
    drop(listed);

    world.sh("mount --bind outside/run work/data.txt");
    let _file = Mounted(world.path("work/data.txt"));
    world.run("restore snap work").fails(3, "in_use").saying("work/data.txt");
    assert_eq!(listing(&world.path("outside")), before);
}

#[test]
fn a_file_that_cannot_be_saved_is_not_removed() {
    if !is_root() {
        return skip("only root can make another user's file");
    }
    let world = restored(World::unprivileged().with_sample());
    chmod(&world.write("work/of-root", "secret"), 0o600);
    run_as_is(&world, "restore snap work").fails(5, "permission_denied").saying("--discard");
    assert_eq!(world.read("work/of-root"), "secret");
    run_as_is(&world, "restore snap work --discard").ok();
    assert_equals_source(&world);
}

#[test]
fn a_huge_sparse_file_is_refused_without_being_read() {
    let world = workspace();
    world.sh("truncate -s 65G work/huge");
    world.run("restore snap work").fails(4, "byte_limit").saying("work/huge");
    world.run("restore snap work --discard").ok();
    assert_equals_source(&world);
}
