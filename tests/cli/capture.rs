//! Capturing a tree at rest: what goes in, what is refused, and where it lands.

mod databases;
mod follow;
mod limits;
mod output;
mod roots;

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;

use serde_json::json;

use crate::support::*;

#[test]
fn a_snapshot_is_a_frozen_copy_and_the_source_is_untouched() {
    let world = World::new().with_sample();
    let before = listing(&world.path("src"));
    let result = world.capture();
    let counts = ["files", "directories", "symlinks", "bytes"].map(|key| result[key].clone());
    assert_eq!(json!(counts), json!([2, 1, 1, 23]));
    assert_eq!((&result["path"], &result["warnings"]), (&json!(world.path("snap")), &json!([])));
    assert_eq!(names(&world.path("snap")), ["manifest.json", "manifest.json.sig", "tree"]);
    assert!(is_frozen_tree(&world.path("snap")));
    assert_eq!(listing(&world.path("src")), before);
    world.sh("diff -r --no-dereference src snap/tree");

    let [source, copy] =
        ["src/bin/run", "snap/tree/bin/run"].map(|path| world.path(path).metadata().unwrap());
    assert_eq!(source.modified().unwrap(), copy.modified().unwrap());
    assert_ne!(source.ino(), copy.ino());
    world.assert_no_staging();
}

#[test]
fn any_name_is_kept_byte_for_byte() {
    let world = World::new();
    let long = [b'n'; 255];
    let odd: [&[u8]; 15] = [
        b"new\nline",
        b"Icon\r",
        b"back\\slash",
        b"%0A",
        b"-dash",
        b"space ",
        b"\x1b[31m",
        b"\xff",
        &long,
        "\u{e9}".as_bytes(),
        "e\u{301}".as_bytes(),
        b"A",
        b"a",
        b"\"",
        b"\x7f",
    ];
    for name in odd.map(OsStr::from_bytes) {
        write(&world.path("src").join(name).join(name), name.as_bytes());
    }
    symlink(OsStr::from_bytes(b"\xfe\n"), &world.path("src/link"));
    assert_eq!(world.capture()["files"], odd.len());
    world.run("verify snap").ok();
    world.sh("diff -r --no-dereference src snap/tree");
    let manifest = world.read("snap/manifest.json");
    for spelling in
        [r#""path":{"hex":"ff2fff"}"#, r#""link":{"hex":"fe0a"}"#, r#""\u001b[31m""#, "\"\x7f\""]
    {
        assert!(manifest.contains(spelling), "{spelling}");
    }
}

#[test]
fn entries_are_depth_first_with_siblings_in_byte_order() {
    let world = World::new();
    for path in ["a.b", "a-b", "a/b"] {
        world.write(format!("src/{path}"), "");
    }
    world.capture();
    assert_eq!(world.manifest_paths("snap"), ["a", "a/b", "a-b", "a.b"]);
}

#[test]
fn empty_things_and_every_byte_value_are_kept() {
    let world = World::new();
    assert_eq!(world.run("capture src -o empty").ok()["files"], 0);
    world.run("verify empty").ok();
    fs::create_dir_all(world.path("src/hollow/inside")).unwrap();
    world.write("src/nothing", "");
    world.write("src/bytes", (0..=255).chain(*b"\r\n").collect::<Vec<u8>>());
    world.capture();
    world.sh("diff -r src snap/tree");
}

#[test]
fn large_files_hash_as_the_real_tools_say_at_any_thread_count() {
    let world = World::new();
    if !has("b3sum") {
        return;
    }
    let mut random = fastrand::Rng::with_seed(2);
    for size in [256 << 10, (256 << 10) + 1, 4 << 20, (9 << 20) + 1025, 16 << 20] {
        let mut bytes = vec![0; size];
        random.fill(&mut bytes);
        world.write(format!("src/{size}"), bytes);
    }
    for (hash, tool) in [("sha256", "sha256sum"), ("blake3", "b3sum")] {
        for threads in [1, 3] {
            let out = format!("{hash}{threads}");
            world
                .run(&format!("capture src -o {out} --no-sync --hash {hash} --threads {threads}"))
                .ok();
            let line = |entry: &serde_json::Value| {
                format!("{}  {}\n", entry[hash].as_str().unwrap(), entry["path"].as_str().unwrap())
            };
            let claimed: String =
                world.manifest(&out)["entries"].as_array().unwrap().iter().map(line).collect();
            assert_eq!(claimed, world.sh(&format!("cd src; LC_ALL=C; {tool} *")));
            world.sh(&format!("diff -r src {out}/tree"));
            world.run(&format!("verify {out} --threads {threads}")).ok();
        }
    }
}

#[test]
fn links_are_stored_and_never_followed() {
    let world = World::new().with_sample();
    for (name, text) in
        [("dangling", "nowhere"), ("self", "self"), ("dir", "bin"), ("python", "/usr/bin/python3")]
    {
        symlink(text, &world.path("src").join(name));
    }
    let result = world.capture();
    assert_eq!(result["warnings"], json!(["\"python\" is a link that leads out of the tree"]));
    assert_eq!((&result["symlinks"], &result["files"]), (&json!(5), &json!(2)));
    world.sh("diff -r --no-dereference src snap/tree");
    world.run("capture src -o out --symlinks contained").fails(4, "symlink").naming(&["python"]);
    let all = ["dangling", "dir", "latest", "python", "self"];
    world.run("capture src -o out --symlinks reject").fails(4, "symlink").naming(&all);
    world.assert_nothing_at("out");
}

#[test]
fn contained_resolves_chains_of_links() {
    let world = World::new();
    symlink(".", &world.path("src/here"));
    symlink("../here/sub", &world.path("src/sub/back"));
    world.run("capture src -o fine --symlinks contained").ok();
    symlink("here/..", &world.path("src/up"));
    world.run("capture src -o out --symlinks contained").fails(4, "symlink").naming(&["up"]);
}

#[test]
fn named_paths_are_checked_and_follow_no_link() {
    let world = World::new().with_sample();
    world.write("outside/file", "canary");
    symlink("../outside", &world.path("src/link"));
    for (paths, status, code, named) in [
        ("link/file", 4, "symlink", "link"),
        ("data.txt/x", 2, "not_a_directory", "data.txt"),
        ("missing/x", 2, "not_found", "missing"),
        ("../outside", 2, "usage", "../outside"),
        ("/etc", 2, "usage", "/etc"),
        ("bin/run --mount bin", 2, "usage", "bin/run"),
        ("bin ./bin/", 2, "usage", "bin"),
    ] {
        world.run(&format!("capture src {paths} -o out")).fails(status, code).naming(&[named]);
        world.assert_nothing_at("out");
    }
    world.run("capture missing -o out").fails(2, "not_found");

    chmod(&world.path("src/bin"), 0o700);
    symlink("src", &world.path("root"));
    world.run("capture root ./bin//run link/ -o snap").ok();
    assert_eq!(world.manifest_paths("snap"), ["bin", "bin/run", "link"]);
    assert_eq!(world.manifest("snap")["entries"][0]["mode"], "0755");
}

#[test]
fn special_bits_are_dropped_under_any_umask() {
    let world = World::unprivileged();
    world.sh("cd src; touch setuid secret group; mkdir sticky closed; touch closed/f
        chmod 4755 setuid; chmod 400 secret; chmod 664 group; chmod 1777 sticky; chmod 644 closed/f; chmod 555 closed");
    for umask in ["022", "000", "077", "777"] {
        world.sh(&format!("umask {umask}; HOME=$PWD/h{umask} $STILLFRAME capture src -o new{umask}/snap; HOME=$PWD/h{umask} $STILLFRAME verify new{umask}/snap"));
        let modes = ["setuid", "secret", "group", "sticky", "closed"]
            .map(|name| mode(&world.path(format!("new{umask}/snap/tree/{name}"))));
        assert_eq!(modes, [0o555, 0o400, 0o444, 0o555, 0o555], "{umask}");
        assert_eq!(
            world.read(format!("new{umask}/snap/manifest.json")),
            world.read("new022/snap/manifest.json")
        );
    }
    assert!(
        world
            .read("new022/snap/manifest.json")
            .contains(r#"{"path":"sticky","kind":"directory","mode":"1777"}"#)
    );
}

#[test]
fn what_cannot_be_read_is_named_and_never_skipped() {
    let world = World::unprivileged();
    world.sh("cd src; mkdir closed blind; touch a blind/f open; chmod 0 a closed; chmod 444 blind");
    world
        .run("capture src -o out")
        .fails(5, "permission_denied")
        .naming(&["a", "blind/f", "closed"]);
    world.assert_nothing_at("out");
}

#[test]
fn a_named_path_may_lead_through_a_directory_that_cannot_be_listed() {
    let world = World::unprivileged();
    world.sh("mkdir src/gate; echo x > src/gate/f; chmod 111 src/gate");
    assert_eq!(world.run("capture src gate/f -o snap").ok()["files"], 1);
}

#[test]
fn special_files_are_all_named_or_skipped() {
    let world = World::new().with_sample();
    world.sh("mkfifo src/pipe src/bin/pipe");
    world
        .run("capture src -o out")
        .fails(4, "special_file")
        .naming(&["bin/pipe", "pipe"])
        .saying("--skip-special");
    world.assert_nothing_at("out");
    assert_eq!(
        world.run("capture src -o snap --skip-special").ok()["warnings"].as_array().unwrap().len(),
        2
    );
    assert_eq!(world.manifest_paths("snap"), ["bin", "bin/run", "data.txt", "latest"]);
}

#[test]
fn a_file_whose_size_lies_is_never_copied_as_empty() {
    let world = World::new();
    world.run("capture /proc version -o out").fails(4, "special_file").naming(&["version"]);
    world.assert_nothing_at("out");
}

#[test]
fn holes_stay_holes() {
    let world = World::new();
    world.sh("truncate -s 64M src/sparse; echo middle | dd of=src/sparse bs=1 seek=33554430 conv=notrunc status=none");
    world.capture();
    assert!(world.path("snap/tree/sparse").metadata().unwrap().blocks() * 512 <= 64 << 10);
    assert_eq!(
        world.manifest("snap")["entries"][0]["sha256"],
        world.sh("sha256sum src/sparse")[..64]
    );
    world.sh("cmp src/sparse snap/tree/sparse");
}

#[test]
fn mtimes_far_from_today_are_kept() {
    let world = World::new();
    set_mtime(&world.write("src/past", ""), "@-315619199.5");
    set_mtime(&world.write("src/future", ""), "@4102444800");
    set_mtime(&world.path("src"), "@4102444800");
    world.capture();
    let entries = &world.manifest("snap")["entries"];
    assert_eq!(
        [&entries[0]["mtime_ns"], &entries[1]["mtime_ns"]],
        ["4102444800000000000", "-315619199500000000"]
    );
    assert_eq!(world.sh("stat -c %.9Y src/*"), world.sh("stat -c %.9Y snap/tree/*"));
}

#[test]
fn without_times_two_checkouts_give_one_snapshot() {
    let world = World::new().with_sample();
    world.sh("cp -a src other; touch -d 2001-01-01 other/data.txt");
    let [one, other] = ["src", "other"]
        .map(|root| world.run(&format!("capture {root} -o {root}.snap --no-times")).ok());
    assert_eq!(one["id"], other["id"]);
    assert_eq!(world.sh("stat -c %Y other.snap/tree/data.txt"), "946684800\n");
}

#[test]
fn the_thread_count_and_the_file_system_change_nothing() {
    let (world, tmpfs) = (World::new(), World::under("/dev/shm".as_ref()));
    let mut random = fastrand::Rng::with_seed(3);
    for number in 0..1500 {
        let depth = random.usize(0..4);
        let folders: String = (0..depth).map(|_| format!("d{}/", random.u8(0..4))).collect();
        world.write(format!("src/{folders}{number}"), number.to_string());
    }
    let digest = world.run("capture src -o snap --threads 1 --no-sync").ok()["digest"].clone();
    for threads in [2, 16] {
        world.run(&format!("capture src -o snap{threads} --threads {threads} --no-sync")).ok();
        assert_eq!(
            world.read(format!("snap{threads}/manifest.json")),
            world.read("snap/manifest.json")
        );
    }
    tmpfs.sh(&format!("umask 002; cp -r --no-preserve=all {}/. src", world.path("src").display()));
    assert_eq!(tmpfs.capture()["digest"], digest);
}

#[test]
fn links_that_lead_nowhere_get_one_line_with_the_root_that_would_hold_their_targets() {
    let world = World::new();
    world.sh("mkdir -p src/blobs src/snapshots/abc; touch src/blobs/{1,2}
        ln -s ../../blobs/{1,2} src/snapshots/abc");
    let warning = |line: &str| {
        let warnings = world.run(line).ok()["warnings"].take();
        assert_eq!(warnings.as_array().unwrap().len(), 1, "{line}: {warnings}");
        warnings[0].as_str().unwrap().to_owned()
    };
    let root = format!("the ROOT {:?} with --symlinks follow", world.path("src"));
    assert!(warning("capture src/snapshots/abc -o snap").ends_with(&root));
    assert!(warning("capture src snapshots/abc").ends_with(&root));
    world.run("pack snap -o snap.tar").ok();
    for line in ["verify snap", "unpack snap.tar"] {
        assert!(warning(line).starts_with("2 links") && warning(line).contains("ROOT/../.. "));
    }
    assert_eq!(world.run("capture src").ok()["warnings"], json!([]));
}
