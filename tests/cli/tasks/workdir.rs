//! Files that tie a workspace to one absolute path.

use serde_json::json;

use crate::support::*;

fn with_venv() -> World {
    let world = World::new();
    world.sh(r##"cd src; mkdir -p .venv/{bin,lib}; echo "$PWD" > .venv/lib/edit.pth
        for n in {1..30}; do echo "#!$PWD/.venv/bin/python" > .venv/bin/tool$n; done"##);
    world
}

#[test]
fn the_roots_path_in_any_kind_of_root_is_recorded_and_another_workdir_is_warned_of() {
    let world = with_venv();
    let root = world.path("src").display().to_string();
    for roots in ["", ".venv", "--mount .venv", ". --mount .venv", ""] {
        let captured = world.run(&format!("capture src {roots} --no-sync")).ok();
        assert_eq!((&captured["workdir"], &captured["warnings"]), (&json!(root), &json!([])));
        let captured = world.run(&format!("capture src {roots} --workdir /w --no-sync")).ok();
        let [warning] = &captured["warnings"].as_array().unwrap()[..] else { panic!("{captured}") };
        let warning = warning.as_str().unwrap().replace(&root, "ROOT");
        assert!(
            warning.contains("and 28 more") && warning.ends_with("--workdir ROOT"),
            "{warning}"
        );
        assert!(warning.len() < 240, "{warning}");
    }
}

#[test]
fn a_build_folder_that_names_the_source_gives_the_workdir() {
    for name in ["CMakeCache.txt", "build.ninja", "config.status", "main.d"] {
        let world = World::new();
        let root = world.path("src");
        world.write(
            format!("src/build/{name}"),
            format!("# made\nHOME_DIRECTORY={}\n", root.display()),
        );
        assert_eq!(world.run("capture src --no-sync").ok()["workdir"], json!(root), "{name}");
    }
}

#[test]
fn a_file_of_tasks_warns_once() {
    let world = with_venv();
    world.write("t.yaml", "[{id: a, sandbox_copy: .venv/bin}, {id: b, sandbox_copy: .venv}]");
    let printed = world.sh("$STILLFRAME capture src --tasks t.yaml --workdir /w --no-sync 2>&1");
    assert_eq!(printed.matches("--workdir").count(), 1, "{printed}");
}

#[test]
fn a_workdir_is_recorded_from_the_flag_or_the_task() {
    let world = with_venv();
    let root = world.path("src");
    let captured =
        world.run_args(args!["capture", "src", "-o", "snap", "--workdir", root.join("./")]).ok();
    assert_eq!((&captured["workdir"], &captured["warnings"]), (&json!(root), &json!([])));
    assert_eq!(world.manifest("snap")["workdir"], json!(root));

    world.write(
        "t.yaml",
        "{id: a, repo: src, sandbox_copy: .venv, stillframe: {workdir: /src/app}}",
    );
    let task = world.run("capture --tasks t.yaml --task a --no-sync").ok();
    assert_eq!(task["workdir"], "/src/app");
    // The files still lead to the original.
    assert_eq!(task["warnings"].as_array().unwrap().len(), 1);
    assert_eq!(world.run("capture --tasks t.yaml --task a --workdir /w").ok()["workdir"], "/w");
    for bad in ["relative", "/", "/a/../b"] {
        world.run(&format!("capture src --workdir {bad}")).fails(2, "usage");
    }
}

#[test]
fn a_mount_of_links_to_files_that_were_not_captured_is_warned_of() {
    let world = World::new();
    world.sh("cd src; mkdir -p node_modules/.pnpm/dep pkg/node_modules/.bin
        touch node_modules/.pnpm/dep/index.js pkg/node_modules/.bin/shim
        ln -s ../../node_modules/.pnpm/dep pkg/node_modules/dep");
    let warnings = |mount: &str| {
        world.run(&format!("capture src --mount {mount} --no-sync")).ok()["warnings"].take()
    };
    let warning = warnings("pkg/node_modules")[0].take();
    assert!(warning.as_str().unwrap().contains(r#""pkg/node_modules" holds only links"#));
    assert_eq!(warnings("**/node_modules"), json!([]));
}

#[test]
fn a_checkout_records_the_path_that_it_finds() {
    let world = with_venv();
    world.sh("cd src; git init -q; touch main.py; git add main.py; git commit -qm one");
    let capture =
        |roots: &str| world.run(&format!("capture src --checkout {roots} --no-sync")).ok();
    // The second capture copies none of the mount, and must find the same.
    for captured in [capture("--mount .venv"), capture("--mount .venv")] {
        assert_eq!(captured["workdir"], json!(world.path("src")));
        assert_eq!(captured["warnings"], json!([]));
    }
    assert_eq!(capture("").get("workdir"), None);
}

#[test]
fn a_file_that_held_nothing_is_searched_again_under_another_name_or_content() {
    let world = World::new();
    let is_found = || world.run("capture src --no-sync").ok().get("workdir").is_some();
    world.sh(r#"cd src; printf '#!/bin/sh\n%s\n' "$PWD" > tool; chmod +x tool"#);
    assert!(!is_found());
    world.sh("cd src; mkdir bin; mv tool bin");
    assert!(is_found());
    world.sh(r##"cd src; mv bin/tool .; echo "#!$PWD/python" > tool"##);
    assert!(is_found());
}
