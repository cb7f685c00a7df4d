//! `capture --tag`, and the twins that name hidden files.

use serde_json::{Value, json};

use crate::support::*;

/// `t1` has hidden files. `t2` has none, and shares its snapshot with `t1`.
fn with_tasks(more: &str) -> World {
    let world = World::new().with_sample();
    world.write("oracles/test.py", "hidden");
    let shared = "repo: src, sandbox_copy: [bin]";
    let hidden = "stillframe: {hidden: [{from: oracles, source: test.py}]}";
    world.write(
        "tasks.yaml",
        format!("- {{id: t1, {shared}, {hidden}}}\n- {{id: t2, {shared}}}\n{more}"),
    );
    world
}

fn id_of(world: &World, tag: &str) -> Value {
    world.run(&format!("verify {tag}")).ok()["id"].clone()
}

#[test]
fn each_task_gets_its_tags_and_their_twins() {
    let world = with_tasks("");
    let all =
        world.run("capture --tasks tasks.yaml --tag suite/{task} --tag {task}-v1 --no-sync").ok();
    for (task, id) in all["tasks"].as_array().unwrap().iter().zip(["t1", "t2"]) {
        assert_eq!(task["tags"], json!([format!("suite/{id}"), format!("{id}-v1")]));
        assert_eq!(id_of(&world, &format!("suite/{id}")), task["id"]);
        assert_eq!(id_of(&world, &format!("{id}-v1.hidden")), task["hidden"]["id"]);
    }
    world.run("gc --keep 0").ok();
    world.sh("$STILLFRAME materialize suite/t2 work; $STILLFRAME materialize suite/t2.hidden work");
    assert_eq!(names(&world.path("work")), ["bin"]);
    world.run("materialize suite/t1.hidden work").ok();
    assert_eq!(names(&world.path("work")), ["bin", "test.py"]);

    // The twin moves with its tag, even to nothing.
    world.run("capture --tasks tasks.yaml --task t2 --tag suite/t1 --no-sync").ok();
    assert_eq!(id_of(&world, "suite/t1.hidden"), id_of(&world, "suite/t2.hidden"));
}

#[test]
fn a_tag_moves_to_the_latest_capture_and_stays_if_that_fails() {
    let world = World::new().with_sample();
    world.run("capture src --tag app --no-sync").ok();
    world.write("src/new", "");
    let second = world.run("capture src --tag app --no-sync").ok();
    assert_eq!(second["tags"], json!(["app"]));
    world.run("capture src missing --tag app").fails(2, "not_found");
    assert_eq!(id_of(&world, "app"), second["id"]);
}

#[test]
fn a_bad_tag_is_refused_before_anything_is_captured() {
    for (more, flags, words) in [
        ("", "--tasks tasks.yaml --tag suite", "{task}"),
        ("", "--tasks tasks.yaml --tag {task}.hidden", ".hidden"),
        ("- {id: 't 3', repo: src}", "--tasks tasks.yaml --tag {task}", "t 3"),
        ("- {id: t1x, repo: src}", "--tasks tasks.yaml --tag {task} --tag {task}x", "both"),
        ("", "src --tag {task}", "no task"),
        ("", "src --tag ../x", "not a tag"),
        ("", "src --tag app -o snap", "--tag"),
    ] {
        let world = with_tasks(more);
        world.run(&format!("capture {flags}")).fails(2, "usage").saying(words);
        assert_eq!(names(&world.path("home")), [""; 0], "{flags}");
    }
}
