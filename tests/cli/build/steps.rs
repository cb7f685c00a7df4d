//! Nothing is built twice, and no secret is kept.

use super::*;

/// A step whose result differs from one run to the next.
fn stamped(command: &str, inputs: Value) -> Value {
    json!({"run": format!("{command}; cat /proc/sys/kernel/random/uuid >> runs"), "inputs": inputs})
}

fn commands_run(outcome: Outcome) -> Vec<u64> {
    let tasks = outcome.ok()["tasks"].as_array().unwrap().clone();
    tasks.iter().map(|task| task["commands_run"].as_u64().unwrap()).collect()
}

#[test]
fn tasks_with_one_lock_file_share_one_run_and_one_copy() {
    let Some(project) = Project::new() else { return };
    let install = stamped("mkdir deps; cp lock deps; cp lock ~/cache", json!(["lock"]));
    let own = |at| json!({"ref": at, "setup": [install], "sandbox_dependencies": ["deps"], "hidden": [], "solution": null, "test": null});
    let tasks = [Project::task("a", own("main^")), Project::task("b", own("main"))];
    for flags in ["--jobs 2", "--jobs 2 --rebuild"] {
        let built = project.build_all(&tasks, flags).ok();
        let [a, b] = [0, 1].map(|index| &built["tasks"][index]);
        assert_eq!(a["commands_run"].as_u64().unwrap() + b["commands_run"].as_u64().unwrap(), 1);
        assert!(a["needs"] == b["needs"] && a["id"] != b["id"] && a["proven"] == false);
        let [a, b] = [a, b].map(|task| task["path"].as_str().unwrap());
        project.sh(&format!(
            "test {a}/tree/deps/lock -ef {b}/tree/deps/lock -a {a}/tree/runs -ef {b}/tree/runs"
        ));
    }
}

#[test]
fn an_unchanged_task_runs_no_command_even_after_gc() {
    let Some(project) = Project::new() else { return };
    let own = json!({"setup": [stamped("true", json!(["lock"])), stamped("true", Value::Null)]});
    let first = project.built(own.clone());
    assert_eq!(first["commands_run"], 6);
    project.run("gc --keep 0").ok();
    // No sandbox can even be made now.
    let again = project.sh("mkdir bin; ln -s /bin/false bin/bwrap; PATH=$PWD/bin:$PATH $STILLFRAME build tasks.json --json");
    let again = &serde_json::from_str::<Value>(&again).unwrap()["tasks"][0];
    assert_eq!((&again["id"], &again["hidden"]["id"]), (&first["id"], &first["hidden"]["id"]));
    assert_eq!(commands_run(project.run("build tasks.json --rebuild")), [6]);

    project.run("gc --tag * --keep 0").ok();
    project.run("gc --keep 0").ok();
    assert_eq!(
        project
            .sh(&format!("cd {STORE}; find snapshots steps/*/snapshots steps/*/built -mindepth 1")),
        ""
    );
}

#[test]
fn a_step_runs_again_exactly_when_something_that_it_sees_has_changed() {
    let Some(project) = Project::new() else { return };
    let mut own = json!({"ref": "main", "setup": [stamped("true", json!(["lo*"]))], "hidden": [], "solution": null, "test": null});
    let runs = |own: &Value, flags| {
        commands_run(project.build_all(&[Project::task("t", own.clone())], flags))[0]
    };
    assert_eq!(runs(&own, ""), 1);
    assert_eq!(runs(&own, "--env MIRROR=other --allow-read /etc"), 0);
    for (edit, expected) in
        [("echo >> notes", 0), ("echo >> lock", 1), ("chmod +x lock", 1), ("touch long", 1)]
    {
        project.sh(&format!("cd app; {edit}; git add -A; git commit -qm Edit"));
        assert_eq!(runs(&own, ""), expected, "{edit}");
    }
    for (key, value) in [("env", json!({"A": "1"})), ("workdir", json!("/src"))] {
        own[key] = value;
        assert_eq!(runs(&own, ""), 1, "{key}");
    }
}

#[test]
fn a_damaged_result_is_made_again() {
    let Some(project) = Project::new() else { return };
    let own =
        json!({"setup": "echo made by setup > made", "hidden": [], "solution": null, "test": null});
    project.built(own.clone());
    let cached = project.sh(&format!("ls {STORE}/steps/*/snapshots/*/tree/made"));
    tamper(&project.path(cached.trim()), |path| std::fs::write(path, "MADE BY SETUP\n").unwrap());
    assert_eq!(project.built(own)["commands_run"], 1);
    assert_eq!(project.attempt("cat made"), "made by setup\n");
}

#[test]
fn a_step_with_inputs_sees_only_those() {
    let Some(project) = Project::new() else { return };
    let first = json!({"run": "ls -A > seen; echo edited >> lock; mkdir src; touch src/sum built", "inputs": ["lock", "*.none"]});
    project.built(json!({"setup": [first]}));
    // The commit's file takes the place of the stand-in, and so must look newer than the build.
    let seen = project
        .attempt("cat seen lock; grep -c echo src/sum; test src/sum -nt built; git status --short");
    assert_eq!(seen, "lock\nseen\nversion 1\nedited\n1\n");
    project
        .build(json!({"setup": [{"run": "true", "inputs": ["lokc"]}]}))
        .fails(2, "not_found")
        .naming(&["lokc"]);
}

#[test]
fn variables_and_allowed_paths_reach_setup_alone() {
    let Some(project) = Project::new() else { return };
    let tool = project.write("tools/tool", "a toolchain\n");
    let own = json!({"setup": "echo $MIRROR $OTHER > seen; cp $TOOL ~", "env": {"TOOL": tool}});
    let built = only_task(
        project.build_all(&[Project::task("t", own)], "--env MIRROR=near --allow-read tools"),
    );
    assert_eq!(
        project.attempt("cat seen ~/tool; echo ${MIRROR-unset}; test ! -e $TOOL"),
        "near\na toolchain\nunset\n"
    );
    assert!(!project.manifest(built["path"].as_str().unwrap()).to_string().contains("MIRROR"));
}

#[test]
fn a_result_that_holds_a_secret_is_refused() {
    const SECRET: &str = "dummy-s3cret-value";
    let Some(project) = Project::new() else { return };
    let build = |setup: &str, flag: &str| {
        project.write("tasks.json", Project::task("t", json!({"setup": setup})).to_string());
        project
            .stillframe(["build", "tasks.json", "--json", flag, "TOKEN"])
            .env("TOKEN", SECRET)
            .outcome()
    };
    for (setup, path) in [
        ("echo $TOKEN > ~/.netrc; chmod 0 ~/.netrc", ".netrc"),
        ("{ head -c 65530 /dev/zero; echo $TOKEN; } > large", "large"),
        ("ln -s $TOKEN link", "link"),
        ("touch a-$TOKEN", "a-[TOKEN]"),
    ] {
        build(setup, "--secret").fails(4, "hidden_content").naming(&[path]).saying("TOKEN");
    }
    let failed =
        build("echo $TOKEN; false", "--secret").fails(1, "setup_failed").saying("| [TOKEN]");
    assert!(!failed.json.to_string().contains(SECRET));
    assert_eq!(
        project.sh(&format!(
            "grep -rl {SECRET} {STORE} || true; find {STORE} -lname '*s3cret*' -o -name '*s3cret*'"
        )),
        ""
    );
    assert_nothing_is_published(&project);

    build("test $(echo $TOKEN | wc -c) = 19", "--secret").ok();
    // A result of an earlier build is searched too.
    build("echo $TOKEN > kept", "--env").ok();
    build("echo $TOKEN > kept", "--secret").fails(4, "hidden_content").naming(&["kept"]);
    let typed = project.run("build tasks.json --secret TOKEN=dummy").fails(2, "usage");
    assert!(!typed.json.to_string().contains("dummy"));
}
