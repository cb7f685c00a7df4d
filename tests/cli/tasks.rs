//! Task files, mounts and pins.

mod elsewhere;
mod hidden;
mod tags;
mod workdir;

use serde_json::{Value, json};

use crate::support::*;

/// A world with the example task files, and the `app` that they name.
pub fn workspace() -> World {
    let world = World::new();
    world.write("tasks.yaml", include_str!("../../manifests/tasks.yaml"));
    world.write("task.json", include_str!("../../manifests/task.json"));
    world.sh("umask 022; mkdir app; cd app
        mkdir -p .index oracles/parser packages/pkg node_modules/{.bin,.vite-temp,tool}
        echo graph > .index/graph.db; echo oracle > oracles/parser/test.js; cd node_modules
        printf '#!/bin/sh\necho tool\n' > tool/cli; chmod +x tool/cli; date > .modules.yaml
        ln -s ../tool/cli .bin/tool; ln -s ../packages/pkg pkg; touch .vite-temp/stale");
    world
}

fn capture(world: &World, text: &str) -> Outcome {
    world.write("t.yaml", text);
    world.run("capture app --tasks t.yaml --no-sync")
}

#[track_caller]
fn only_task(world: &World, text: &str) -> Value {
    capture(world, text).ok()["tasks"][0].take()
}

#[test]
fn the_examples_give_one_snapshot_from_any_directory() {
    let world = workspace();
    let from_yaml =
        world.run("capture --tasks tasks.yaml --task fix-parser -o snap --no-sync").ok();
    let paths = ".index .index/graph.db node_modules node_modules/.bin node_modules/.bin/tool \
        node_modules/.vite-temp node_modules/pkg node_modules/tool node_modules/tool/cli \
        tests tests/hidden tests/hidden/test.js";
    assert_eq!(world.manifest_paths("snap").join(" "), paths);
    assert_eq!(from_yaml["warnings"], json!([]));
    assert_eq!(world.sh("snap/tree/node_modules/.bin/tool"), "tool\n");
    let mut command =
        world.stillframe(["--json", "capture", "--tasks", "../task.json", "--no-sync"]);
    let from_json = command.current_dir(world.path("src")).outcome().ok();
    assert_eq!(from_json["tasks"][0]["id"], from_yaml["id"]);
    let piped = world.sh("$STILLFRAME capture --tasks - --no-sync < tasks.yaml | cut -f1");
    assert_eq!(piped, "fix-parser\n007\n");
}

#[test]
fn flags_and_any_order_give_the_same_id() {
    let world = workspace();
    let line = "capture app oracles .index --mount node_modules:deps --scratch deps/tmp --no-sync";
    let id = world.run(line).ok()["id"].take();
    for copies in ["oracles, .index", "./.index/, {source: oracles}"] {
        let mount = "{source: node_modules, target: deps, scratch: tmp}";
        let text = format!("sandbox_dependencies: [{mount}]\nsandbox_copy: [{copies}]");
        assert_eq!(only_task(&world, &text)["id"], id);
    }
    world.run("capture app oracles --scratch oracles/tmp").fails(2, "usage");
}

#[test]
fn loose_spellings_are_read_as_meant() {
    let world = workspace();
    let text = "\u{feff}# é\r\n- {id: 007, sandbox_copy: oracles}\r\n- {id: 1.10, sandbox_copy: []}\r\n\
        - {id: no, sandbox_copy: null}\r\n- {id: True}\r\n- {id: 1e3}\r\n";
    let all = capture(&world, text).ok();
    let found: Vec<_> =
        all["tasks"].as_array().unwrap().iter().map(|t| json!([t["task"], t["files"]])).collect();
    assert_eq!(json!(found), json!([["007", 1], ["1.10", 0], ["no", 0], ["True", 0], ["1e3", 0]]));
    world.sh("mv app home/app; echo '{id: a, repo: ~/app, sandbox_copy: oracles}' > t.yaml");
    assert_eq!(world.run("capture --tasks t.yaml --task a --no-sync").ok()["files"], 1);
}

#[test]
fn five_hundred_tasks_on_one_anchor_share_one_capture() {
    let world = workspace();
    let tasks: String =
        (0..500).map(|n| format!("- {{<<: *base, id: t{n}, ref: v{n}}}\n")).collect();
    let all =
        capture(&world, &format!("base: &base {{sandbox_copy: [oracles]}}\ntasks:\n{tasks}")).ok();
    let tasks = all["tasks"].as_array().unwrap();
    assert_eq!(tasks.len(), 500);
    // A second capture would have found the first one's snapshot.
    assert!(tasks.iter().all(|task| task["id"] == tasks[0]["id"] && task["reused"] == false));
}

#[test]
fn a_failing_task_does_not_stop_the_others() {
    let world = workspace();
    let text = "[{id: a, sandbox_copy: missing}, {id: b, sandbox_copy: oracles}]";
    let tasks = capture(&world, text).fails(2, "not_found").json["tasks"].take();
    assert_eq!((&tasks[0]["error"]["paths"], &tasks[1]["ok"]), (&json!(["missing"]), &json!(true)));
    world.run("capture --tasks t.yaml --task c").fails(2, "not_found").saying("\"a\", \"b\"");
    world.run("capture --tasks task.json --task c").fails(2, "not_found").saying("its only task");
    for flags in ["-o snap", "--expect tasks.yaml", "--mount oracles"] {
        world.run(&format!("capture --tasks t.yaml {flags}")).fails(2, "usage");
    }
}

#[test]
fn a_mistake_is_named_by_file_line_and_key() {
    let world = workspace();
    for (line, words) in [
        ("sandbox_dependencies: [assets, assets/index]", "sandbox_dependencies: the target"),
        ("sandbox_copy: [assets, {source: x, target: assets}]", "sandbox_copy: the target"),
        ("stillframe: true", "stillframe: expected a mapping"),
        ("stillframe: {hiden: a}", "stillframe: \"hiden\" is not a known key"),
        ("stillframe: {checkout: v1}", "stillframe.checkout: expected true or false"),
        ("stillframe: {workdir: src/app}", "stillframe.workdir: \"src/app\""),
        ("stillframe: {workdir: /a/../b}", "stillframe.workdir"),
        ("sandbox_copy: [../x]", "sandbox_copy: \"../x\""),
        ("sandbox_copy: [/x]", "sandbox_copy: \"/x\""),
        ("sandbox_copy: [[a]]", "sandbox_copy: expected a string"),
        ("sandbox_copy: [{target: a}]", "sandbox_copy.source"),
        ("sandbox_copy: [{source: a, scratch: b}]", "sandbox_copy.scratch"),
        ("sandbox_dependencies: [{source: a, symlinks: chase}]", "sandbox_dependencies.symlinks"),
        ("sandbox_dependencies: [{source: a, digest: 12}]", "sandbox_dependencies.digest"),
        ("sandbox_dependencies: [{source: a, exclude: '#'}]", "sandbox_dependencies.exclude"),
        ("repo: {url: a}", "repo"),
        ("id: again", ""),
        ("sandbox_copy: *unknown", ""),
    ] {
        let outcome = capture(&world, &format!("tasks:\n  - id: a\n    {line}\n"));
        outcome.fails(2, "invalid_task").saying(&format!("t.yaml:3: {words}"));
    }
    capture(&world, "- id: a\n- id: a\n").fails(2, "invalid_task").saying("t.yaml:2: id");
    for (text, words) in [
        ("```yaml\nid: a\n```\n", "t.yaml:1: this is a Markdown fence"),
        ("- id:\u{a0}a\n  repo: b\n", "t.yaml:1: this line has a no-break space"),
        ("{\n  // one task\n  \"id\": \"a\"\n}\n", "t.yaml:2: // starts no comment"),
        ("// exported\n{\n  \"id\": \"a\"\n}\n", "t.yaml:1: // starts no comment"),
        ("id:\u{a0}a\n", "t.yaml:1: this line has a no-break space"),
        ("id: a\nstillframe:\u{a0}{hidden: x}\n", "t.yaml:2: this line has a no-break space"),
        ("id: a\nstillframe:\n\u{a0} hidden: x\n", "t.yaml:3: this line has a no-break space"),
        (
            "tasks: {id: a}\nstillframe: {hidden: oracles}",
            "t.yaml:2: stillframe: belongs in a task",
        ),
    ] {
        capture(&world, text).fails(2, "invalid_task").saying(words);
    }
    for text in ["", "words", "name: other", "id: a\n---\nid: b\n", "{\"id\": "] {
        capture(&world, text).fails(2, "invalid_task");
    }
    assert!(!world.path("home/.local").exists());
}

#[test]
fn near_misses_are_warned_of_and_other_keys_are_not() {
    let world = workspace();
    let text = "id: a\nref: v1\nsandbox-copy: x\nsandbox_deps: y\nsandbox_copy: {source: oracles, targte: z}";
    let warnings = capture(&world, text).ok()["warnings"].take();
    let expected = [
        (3, "sandbox-copy", "sandbox_copy"),
        (4, "sandbox_deps", "sandbox_dependencies"),
        (5, "targte", "target"),
    ]
    .map(|(line, key, meant)| {
        format!("t.yaml:{line}: the key \"{key}\" is ignored; did you mean \"{meant}\"?")
    });
    assert_eq!(warnings, json!(expected));
}

#[test]
fn the_example_with_our_own_keys_is_read() {
    let world = workspace();
    world.write("t.yaml", include_str!("../../manifests/tasks-hidden.yaml"));
    world.sh("mv app/oracles .; cd app; mkdir docs; echo 1 > docs/new.golden; echo 2 > docs/a
        git init -q; git add docs/a; git commit -qm one; git tag v1.4.0");
    let tasks = world.run("capture --tasks t.yaml --no-sync").ok()["tasks"].take();
    let paths = |result: &Value| world.manifest_paths(result["path"].as_str().unwrap());
    assert_eq!(tasks[0]["workdir"], "/src/app");
    assert_eq!(paths(&tasks[0]["hidden"]), ["docs", "docs/new.golden", "tests", "tests/test.js"]);
    assert!(paths(&tasks[1]).ends_with(&["src", "src/docs", "src/docs/a"].map(String::from)));
}

#[test]
fn links_are_judged_against_the_workspace() {
    let world = workspace();
    symlink("../../above", &world.path("app/node_modules/out"));
    for key in ["sandbox_copy", "sandbox_dependencies"] {
        let outcome = capture(&world, &format!("{key}: node_modules"));
        outcome.fails(4, "symlink").naming(&["node_modules/out"]);
    }
    world.run("capture app --mount node_modules").fails(4, "symlink");
    let kept = only_task(&world, "sandbox_dependencies: {source: node_modules, symlinks: keep}");
    assert_eq!(kept["warnings"], json!([]));
    let deeper = only_task(&world, "sandbox_dependencies: {source: node_modules, target: a/b}");
    assert_eq!(deeper["warnings"], json!([]));
}

#[test]
fn a_pinned_root_that_drifts_publishes_nothing() {
    let world = workspace();
    for hash in ["sha256", "blake3"] {
        let line = format!("capture app/oracles --hash {hash} --no-sync");
        let digest = world.run(&line).ok()["digest"].take();
        let text =
            format!("sandbox_copy: [.index, {{source: oracles, target: x, digest: {digest}}}]");
        only_task(&world, &text);
        world.write("app/oracles/parser/test.js", hash);
        let before = world.run("list").ok();
        capture(&world, &text).fails(1, "unexpected_digest").naming(&["oracles"]);
        assert_eq!(world.run("list").ok(), before);
        world.assert_no_staging();
    }
}

#[test]
fn expect_takes_a_digest_or_a_manifest_which_lists_the_drift() {
    let world = World::new().with_sample();
    let captured = world.capture();
    let [digest, id] = ["digest", "id"].map(|key| captured[key].as_str().unwrap());
    world.sh("touch src/data.txt; chmod 700 src/bin");
    for pin in [digest, &digest[7..].to_uppercase(), "snap", "snap/manifest.json"] {
        world.run(&format!("capture src --no-sync --expect {pin}")).ok();
    }
    let expect = |pin| world.run(&format!("capture src -o out --expect {pin}"));
    expect(&digest[..20]).fails(2, "usage");
    world.run(&format!("capture src --expect {id}")).fails(1, "unexpected_digest");
    world.sh("cd src; echo changed > data.txt; chmod -x bin/run; mv latest new");
    expect(digest).fails(1, "unexpected_digest");
    let drift = expect("snap/manifest.json").fails(1, "unexpected_digest").differences();
    assert_eq!(
        drift,
        ["modified bin/run mode", "modified data.txt content,size", "removed latest", "added new"]
    );
    world.assert_nothing_at("out");
}

#[test]
fn launchers_that_hold_the_roots_path_are_warned_of() {
    let world = World::new();
    world.sh(r##"cd src; root=$PWD; mkdir -p env/{bin,lib,.bin}; cd env
        echo "$root/pkg" > lib/edit.pth; echo "#!$root/env/bin/python" > bin/tool
        printf '#!/bin/sh\nexport NODE_PATH="%s/node_modules"\n' "$root" > .bin/shim
        echo "$root-other/pkg" > lib/other.pth; echo "$root" > lib/notes.txt; ln -s src ../../alias"##);
    for root in ["src", "alias", "src"] {
        let warnings = world
            .run(&format!("capture {root} --mount env --workdir /w --no-sync"))
            .ok()["warnings"]
            .take();
        let listed = r#"is in "env/.bin/shim", "env/bin/tool", "env/lib/edit.pth": a run"#;
        assert!(warnings[0].as_str().unwrap().contains(listed), "{warnings}");
    }
}

#[test]
fn any_valid_json_is_a_valid_task_file() {
    let world = World::new();
    let name = "a\u{7f}\u{85}\u{92}\u{fffe}\"\\";
    world.write(format!("src/{name}"), "");
    let task = json!({"id": "t", "repo": "src", "k".repeat(1100): 1, "sandbox_copy": [name]});
    world.write("tasks.json", task.to_string().replace(r#""repo":"#, "\"repo\"\n:"));
    world.run("capture --tasks tasks.json --task t -o snap").ok();
    assert_eq!(world.manifest_paths("snap"), [name]);
}

#[test]
fn a_repeated_key_and_a_second_document_are_named_in_plain_words() {
    let world = World::new();
    for (text, words) in [
        ("{\"id\": \"a\",\n\"id\": \"b\"}", "tasks.yaml:2: \"id\" is given twice"),
        ("id: a\nid: b\n", "tasks.yaml:2: \"id\" is given twice"),
        ("id: a\n---\nid: b\n", "tasks.yaml:3: a second document"),
    ] {
        world.write("tasks.yaml", text);
        world.run("capture --tasks tasks.yaml").fails(2, "invalid_task").saying(words);
    }
}

/// Task `a` has a mount and a root from elsewhere, and task `b` a plain copy.
fn two_tasks() -> World {
    let world = World::new();
    world.write(
        "tasks.yaml",
        "- {id: a, repo: src, sandbox_dependencies: [deps], sandbox_copy: [{from: data, source: set}]}\n\
         - {id: b, repo: src, sandbox_copy: [main]}",
    );
    world.sh("mkdir -p src/deps/cache data; touch src/main src/other src/deps/cache/junk data/set");
    world
}

#[test]
fn scan_gives_a_task_the_digest_of_its_capture() {
    let world = two_tasks();
    let captured = world.run("capture --tasks tasks.yaml --task a").ok();
    let scanned = world.run("scan --tasks tasks.yaml --task a -o manifest.json").ok();
    assert_eq!(scanned["digest"], captured["digest"]);
    world.run("scan --tasks tasks.yaml -o manifest.json").fails(2, "usage").saying("--task");
    world.write("one.yaml", "{id: c, repo: src, stillframe: {checkout: true}}");
    world.run("scan --tasks one.yaml -o manifest.json").fails(2, "usage").saying("checkout");
}

#[test]
fn quiesce_looks_at_each_tasks_roots_and_no_more() {
    let world = two_tasks();
    let _elsewhere = std::fs::File::create(world.path("src/other")).unwrap();
    assert_eq!(world.run("quiesce --tasks tasks.yaml --gap 1ms").ok()["tasks"][0]["files"], 2);
    let _writer = std::fs::File::create(world.path("data/set")).unwrap();
    let busy = world.run("quiesce --tasks tasks.yaml --gap 1ms").fails(3, "open_for_writing");
    assert_eq!([0, 1].map(|at| busy.json["tasks"][at]["ok"] == true), [false, true]);
    world.run("quiesce --tasks tasks.yaml --task b --gap 1ms").ok();
}

#[test]
fn scratch_on_the_command_line_applies_to_each_task_that_has_a_mount() {
    let world = two_tasks();
    world.run("capture --tasks tasks.yaml --scratch deps/cache").ok();
    world.run("capture --tasks tasks.yaml --task a --scratch deps/cache -o snap").ok();
    assert_eq!(world.manifest("snap")["roots"][0]["scratch"], json!(["cache"]));
    assert_eq!(world.manifest_paths("snap"), ["deps", "deps/cache", "set"]);
}
