//! Every key and flag that takes a path, given one of tens of thousands of names.

use super::{capped, capped_line};
use crate::support::*;

fn world() -> World {
    World::under("/dev/shm".as_ref()).with_sample()
}

#[test]
fn an_overlong_path_in_a_task_is_refused_by_its_key() {
    let (world, long) = (world(), "a/".repeat(100_000));
    for (key, text) in [
        ("sandbox_copy.source", "sandbox_copy: @"),
        ("sandbox_copy.source", "sandbox_copy: '**/@'"),
        ("sandbox_copy.target", "sandbox_copy: {source: bin, target: @}"),
        ("sandbox_dependencies.source", "sandbox_dependencies: {source: @, target: a}"),
        ("sandbox_dependencies.target", "sandbox_dependencies: {source: bin, target: @}"),
        ("sandbox_dependencies.scratch", "sandbox_dependencies: {source: bin, scratch: @}"),
        ("sandbox_dependencies.scratch", "sandbox_dependencies: {source: b*, scratch: @}"),
        ("stillframe.hidden.source", "stillframe: {hidden: @}"),
        ("stillframe.hidden.target", "stillframe: {hidden: {source: bin, target: @}}"),
        ("stillframe.hidden.from", "stillframe: {hidden: {source: bin, from: @}}"),
        ("stillframe.workdir", "stillframe: {workdir: /@}"),
        ("repo", "repo: @"),
    ] {
        world.write("t.yaml", format!("id: t\n{}", text.replace('@', &long)));
        let outcome = capped_line(&world, "capture src --tasks t.yaml --task t");
        outcome.briefly().fails(4, "path_limit").saying(&format!("{key}: \""));
    }
}

#[test]
fn an_overlong_path_in_a_flag_is_refused_briefly() {
    let (world, long) = (world(), "a/".repeat(60_000));
    world.capture();
    let run = |line: &str| capped_line(&world, &line.replace('@', &long)).briefly();
    for (flag, line) in [
        ("PATH", "capture src @"),
        ("PATH", "scan src */@ -o m.json"),
        ("PATH", "quiesce src @"),
        ("--mount", "capture src --mount @:a"),
        ("--mount", "capture src --mount bin:@"),
        ("--scratch", "capture src --mount bin --scratch @"),
        ("--scratch", "capture src --mount bin --scratch bin/@"),
        ("workdir", "capture src --workdir /@"),
    ] {
        run(line).fails(4, "path_limit").saying(flag);
    }
    for line in [
        "capture @",
        "capture src -o @",
        "capture src --store @",
        "capture src --key @",
        "capture src --expect @",
        "capture --tasks @",
        "capture src --tag @",
        "capture src --hash @",
        "verify @",
        "verify snap --only @",
        "verify snap --tree @",
        "materialize snap @",
        "materialize snap out --only @",
        "restore snap @",
        "restore snap out --only @",
        "diff snap @",
        "run src --contract @ -- true",
        "run @ --contract c.json --update -- true",
        "pack snap -o @x.tar",
        "rm @",
    ] {
        assert!(matches!(run(line).status, Some(2 | 4 | 5)), "{line}");
    }
    for flags in ["@", "out --workdir /@", "out --allow-read @", "out --allow-write @"] {
        assert_eq!(run(&format!("exec snap {flags} -- true")).status, Some(125), "{flags}");
    }
    world.assert_nothing_at("a");
    let usage = world.stillframe(["capture", "--hash", &long]).output().unwrap();
    assert!(usage.status.code() == Some(2) && usage.stderr.len() < 17_000);
}

#[test]
fn a_capture_makes_nothing_that_an_unpack_under_its_limits_refuses() {
    let world = world();
    let capture = "capture src --mount bin:x/y --scratch cache/deep --no-sync -o snap";
    for (limit, code) in [("path-bytes 13", "path_limit"), ("entries 4", "entry_limit")] {
        world.run(&format!("{capture} --max-{limit}")).fails(4, code);
        world.assert_nothing_at("snap");
    }
    let limits = "--max-path-bytes 14 --max-entries 5";
    world.run(&format!("{capture} {limits}")).ok();
    world.run("pack snap -o s.tar").ok();
    world.run(&format!("unpack s.tar -o again {limits}")).ok();
    // Only targets are in the tree, so a longer source is no matter.
    world.run("capture src --mount data.txt:d --max-path-bytes 1 --no-sync").ok();
}

#[test]
fn a_name_that_no_file_system_takes_is_refused() {
    let (world, name) = (world(), "n".repeat(255));
    capped(&world, ["capture", "src", "--no-sync", "--mount", &format!("bin:{name}")]).ok();
    for flags in [format!("bin:{name}n"), format!("bin --scratch {name}n")] {
        let outcome = capped_line(&world, &format!("capture src --mount {flags}"));
        outcome.fails(4, "path_limit").saying("a name of over 255 bytes");
    }
}

#[test]
fn one_deep_scratch_path_on_many_mounts_is_refused() {
    let world = world();
    let mounts: String =
        (0..2000).map(|n| format!("- {{source: bin, target: m{n}, scratch: *deep}}\n")).collect();
    let deep = "a/".repeat(2000);
    world.write("t.yaml", format!("id: t\nx: &deep {deep}\nsandbox_dependencies:\n{mounts}"));
    let outcome = capped_line(&world, "capture src --tasks t.yaml --task t");
    outcome.fails(4, "path_limit").saying("sandbox_dependencies.scratch").saying("to be made");
}
