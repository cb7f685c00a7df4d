//! `run`: recording a command's effects, and checking them.

mod confine;
mod format;
mod processes;

use std::fs;
use std::process::Command;

use serde_json::json;
use stillframe::Control;

use crate::support::*;

const REPORT: &str =
    "mkdir out; echo report > out/report.json; echo half > $(mktemp -u rpt_XXXXXX.partial)";
const RECORD: &str = "--update --leftover rpt_*.partial";

/// Runs `script` in `src` as it is, against `c.json`.
fn command(world: &World, flags: &str, script: &str) -> Command {
    let mut command = world.stillframe(["run", "src", "--contract", "c.json"]);
    command.args(flags.split_whitespace()).args(["--", "bash", "-c", script]);
    command
}

fn run(world: &World, flags: &str, script: &str) -> Outcome {
    command(world, &format!("--json {flags}"), script).outcome()
}

/// As [`run`], in a sandbox that holds only `kept` and `old`.
fn fresh(world: &World, flags: &str, script: &str) -> Outcome {
    world.sh("umask 022; rm -rf src; mkdir src; echo kept > src/kept; echo old > src/old");
    run(world, flags, script)
}

#[track_caller]
fn breaches(world: &World, script: &str) -> Vec<String> {
    fresh(world, "", script).fails(1, "contract_broken").differences()
}

#[test]
fn two_recordings_are_the_same_bytes_anywhere_and_under_any_umask() {
    let script = format!("{REPORT}; ln -s \"$PWD/out\" latest");
    let recordings = ["022", "077"].map(|umask| {
        let world = World::new();
        let run = format!("$STILLFRAME run src --contract c.json {RECORD} -- bash -c '{script}'");
        world.sh(&format!("umask {umask}; {run}"));
        world.read("c.json")
    });
    assert_eq!(recordings[0], recordings[1]);
    assert!(recordings[0].contains(r#"{"path":"out","kind":"directory","mode":"0755"}"#));
    assert!(recordings[0].contains(r#""link":"<sandbox>/out""#));
}

#[test]
fn a_new_row_a_missing_row_and_a_changed_row_all_break_it() {
    let world = World::new();
    let script = format!("{REPORT}; rm old");
    assert_eq!(fresh(&world, RECORD, &script).ok()["updated"], true);
    let (recorded, kept) = (world.read("c.json"), fresh(&world, "", &script).ok());
    assert_eq!((&kept["updated"], &kept["effects"]), (&json!(false), &json!(4)));
    for (change, expected) in [
        ("mkdir empty", &["added empty"][..]),
        ("chmod 600 kept", &["added kept"]),
        ("rm kept", &["added kept"]),
        ("echo old > old", &["removed old"]),
        ("echo new > old", &["modified old content"]),
        ("chmod 700 out", &["modified out mode"]),
        ("echo REPORT > out/report.json", &["modified out/report.json content"]),
        ("mv out/report.json .", &["removed out/report.json", "added report.json"]),
        ("exit 3", &[]),
    ] {
        assert_eq!(breaches(&world, &format!("{script}; {change}")), expected, "{change}");
    }
    assert_eq!(world.read("c.json"), recorded);
}

#[test]
fn the_same_bytes_written_again_are_no_effect() {
    let world = World::new();
    let script = "echo kept > kept; cp old new; mv new old; mkdir gone; rmdir gone";
    assert_eq!(fresh(&world, "--update", script).ok()["effects"], 0);
}

#[test]
fn a_rewrite_with_its_mtime_restored_is_an_effect() {
    let world = World::new();
    fresh(&world, "--update", "true").ok();
    let script = "cp -p kept ../stamp; echo KEPT > kept; touch -r ../stamp kept";
    assert_eq!(breaches(&world, script), ["added kept"]);
}

#[test]
fn leftovers_are_pinned_by_count_content_and_place() {
    let world = World::new();
    fresh(&world, RECORD, REPORT).ok();
    for (change, expected) in [
        ("echo half > rpt_2.partial", &["added rpt_*.partial"][..]),
        ("echo other > rpt_2.partial", &["added rpt_*.partial"]),
        ("rm rpt_*", &["removed rpt_*.partial"]),
        ("echo HALF | tee rpt_*", &["modified rpt_*.partial content"]),
        ("mv rpt_* out", &["added out/rpt_*.partial", "removed rpt_*.partial"]),
    ] {
        assert_eq!(breaches(&world, &format!("{REPORT}; {change}")), expected, "{change}");
    }
}

#[test]
fn a_leftover_directory_is_pinned_with_all_that_is_in_it() {
    let world = World::new();
    let script =
        "for n in 1 2; do d=$(mktemp -d tmpXXXXXX); echo $n > $d/n; mktemp $d/XXXX.part; done";
    fresh(&world, "--update --leftover tmp*/ --leftover *.part", script).ok();
    assert_eq!(fresh(&world, "", script).ok()["effects"], 6);
    assert_eq!(breaches(&world, &format!("{script}; echo 3 > $d/n")), ["modified tmp*/n content"]);
    let outcome = fresh(&world, "", &format!("{script}; rm $d/*.part"));
    assert_eq!(outcome.differences(), ["removed tmp*/*.part"]);
    let breach = &outcome.json["differences"][0];
    assert_eq!((&breach["expected"]["count"], &breach["found"]["count"]), (&json!(2), &json!(1)));
}

#[test]
fn patterns_are_kept_and_only_an_update_adds_one() {
    let world = World::new();
    let script = "mkdir __pycache__; mktemp __pycache__/XXXX";
    fresh(&world, "--update --exclude __pycache__", script).ok();
    fresh(&world, "--exclude __pycache__", script).ok();
    fresh(&world, "--exclude *.log", "touch ran").fails(2, "usage").saying("--update");
    world.assert_nothing_at("src/ran");
    fresh(&world, "--update --exclude *.log", script).ok();
    fresh(&world, "", &format!("{script}; touch a.log")).ok();
    for bad in ["!a", "a/..", "/"] {
        fresh(&world, &format!("--update --leftover {bad}"), "true").fails(2, "usage");
    }
}

#[test]
fn a_missing_contract_runs_nothing_and_says_how_to_record_one() {
    let world = World::new();
    let recipe = "record it with --update";
    run(&world, "", "touch ran").fails(2, "not_found").naming(&["c.json"]).saying(recipe);
    world.assert_nothing_at("src/ran");
}

#[test]
fn a_broken_contract_prints_a_table_and_names_the_flag_that_accepts_it() {
    let world = World::new();
    run(&world, "--update", "true").ok();
    let script = "mkdir \"it's\" $'\\e'\nexit 2";
    let output = command(&world, "", script).output().unwrap();
    assert_eq!(
        String::from_utf8(output.stdout).unwrap(),
        "PATH       EXPECTED     FOUND\n\
         (command)  exit code 0  exit code 2\n\
         \\u{1b}     -            created directory 0755\n\
         it's       -            created directory 0755\n"
    );
    let stderr = String::from_utf8(output.stderr).unwrap();
    assert!(stderr.contains("--update"), "{stderr}");
    world.sh("rmdir src/*");
    run(&world, "--update", script).ok();
    world.sh("rmdir src/*");
    assert_eq!(run(&world, "", script).ok()["exit_code"], 2);
}

#[test]
fn a_contract_inside_the_sandbox_is_no_effect_and_is_read_first() {
    let world = World::new();
    let run = |flags: &str, script: &str| {
        let line = format!("run src --contract src/c.json {flags} -- bash -c");
        world.run_args(line.split_whitespace().chain([script]))
    };
    run("--update", "true").ok();
    run("", "echo >> c.json").ok();
    run("", "sed -i s/:0,/:1,/ c.json; false").fails(1, "contract_broken");
}

#[test]
fn from_fills_a_fresh_sandbox_and_deletes_nothing() {
    let world = World::new().with_sample();
    world.run("capture src data.txt --mount bin -o snap --no-sync").ok();
    let run = |rest: &str| {
        world.run(&format!("run {rest} --from snap --contract c.json -- cp bin/run data.txt"))
    };
    assert_eq!(run("one --update").ok()["effects"], 1);
    run("two").ok();
    world.write("two/data.txt", "precious");
    run("two").fails(4, "output_exists");
    assert_eq!(world.read("two/data.txt"), "precious");
    fs::remove_dir_all(world.path("home/.config")).unwrap();
    run("three").fails(1, "unknown_signer");
    world.assert_nothing_at("three");
}

#[test]
fn before_takes_the_earlier_state_from_a_scan() {
    let world = World::new();
    fresh(&world, "--update --exclude old", "echo new > new").ok();
    world.sh("rm src/new; $STILLFRAME scan src -o before.json; echo new > src/new");
    run(&world, "--before before.json", "true").ok();
    fs::remove_file(world.path("src/kept")).unwrap();
    assert_eq!(run(&world, "--before before.json", "true").differences(), ["added kept"]);
    world.run("scan src -o before.json --hash blake3").ok();
    run(&world, "--before before.json", "true").fails(2, "usage").saying("blake3");
}

#[test]
fn a_command_may_commit_or_replace_its_sandbox() {
    let world = World::new();
    world.sh("cd src; git init -q; git commit -q --allow-empty -m one; touch a");
    assert_eq!(run(&world, "--update", "git add a; git commit -qm two").ok()["effects"], 0);
    let outcome = run(&world, "", "cd ..; mv src aside; mkdir src; touch src/b");
    assert_eq!(outcome.differences(), ["added a", "added b"]);
}

#[test]
fn a_special_file_is_refused_with_a_flag_that_run_has() {
    let world = World::new();
    let outcome = run(&world, "--update", "mkfifo pipe").fails(4, "special_file");
    assert_eq!(outcome.json["error"]["hint"], "remove it, or leave that out with --exclude /pipe");
    world.assert_nothing_at("c.json");
}

#[test]
fn the_second_scan_reads_only_what_changed() {
    let (world, control) = (World::new(), Control::new());
    world.sh("head -c 100000 /dev/zero > src/big");
    let has_stamps = world.run("scan src -o scan.json").ok()["evidence"] == "stamps";
    let mut command = world.command("bash");
    command.args(["-c", "printf 1234567 > new"]);
    let job = stillframe::Run::new(world.path("src"), world.path("c.json")).update(true);
    assert_eq!(job.run(command, &control).unwrap().effects, 1);
    // Without stamps, each of the two scans reads everything twice.
    assert_eq!(control.progress().bytes, if has_stamps { 100_007 } else { 400_014 });
}
