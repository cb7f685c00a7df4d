//! Patterns and globs whose matching would take for ever.

use super::capped_line;
use crate::support::*;

fn deep_world() -> World {
    let world = World::under("/dev/shm".as_ref());
    world.write(format!("src/{}{}", "a/".repeat(12), "a".repeat(100)), "");
    world
}

#[test]
fn an_exponential_pattern_is_refused_wherever_it_comes_from() {
    let (world, pattern) = (deep_world(), format!("{}b", "**/".repeat(40)));
    let refuses = |line: &str| capped_line(&world, line).briefly().saying("more than 8 times");
    refuses(&format!("capture src --exclude {pattern}")).fails(4, "path_limit");
    for flag in ["--exclude", "--leftover"] {
        let line = format!("run src --contract c.json --update {flag} {pattern} -- true");
        refuses(&line).fails(4, "path_limit");
    }
    world.write("t.yaml", format!("sandbox_copy: {{source: a, exclude: '{pattern}'}}"));
    refuses("capture src --tasks t.yaml").fails(2, "invalid_task").saying("t.yaml:1: ");

    world.write("src/a/.gitignore", format!("# one\n{pattern}\n"));
    refuses("capture src --gitignore").fails(4, "path_limit").saying("a/.gitignore:2: ");
    world.capture();
    refuses("diff snap src --gitignore").fails(4, "path_limit").naming(&["a/.gitignore"]);
    world.sh("cd src; git init -q; mv a/.gitignore .git/info/exclude");
    refuses("capture src --gitignore").fails(4, "path_limit").saying("info/exclude:2: ");
}

#[test]
fn the_most_intricate_patterns_that_are_allowed_match() {
    let world = deep_world();
    let files =
        |pattern: String| capped_line(&world, &format!("scan src -o m.json --exclude {pattern}"));
    assert_eq!(files(format!("{}b", "**/".repeat(8))).ok()["files"], 1);
    assert_eq!(files(format!("{}aa*", "**/".repeat(8))).ok()["files"], 0);
    assert_eq!(files(format!("{}b", "*a".repeat(63))).ok()["files"], 1);
    assert_eq!(files(format!("{}a", "*a".repeat(63))).ok()["files"], 0);
    files(format!("{}a", "*a".repeat(64))).fails(4, "path_limit").saying("63 places");
}

#[test]
fn an_ignore_file_past_its_limits_is_refused_in_little_memory() {
    let world = deep_world();
    for (text, code, line) in [
        ("x\n".repeat(10 << 20), "entry_limit", 250_001),
        (format!("*[{}]\n", "x".repeat(600_000)).repeat(2), "byte_limit", 2),
    ] {
        world.write("src/.gitignore", text);
        let outcome = capped_line(&world, "capture src --gitignore").briefly();
        outcome.fails(4, code).saying(&format!(".gitignore:{line}: "));
    }
}

#[test]
fn a_glob_of_many_double_stars_is_matched_in_linear_time() {
    let world = deep_world();
    let line = format!("scan src {}aa* -o m.json", "**/".repeat(1300));
    assert_eq!(capped_line(&world, &line).ok()["files"], 1);
}

#[test]
fn advice_on_patterns_is_a_screenful_at_most() {
    let world = deep_world();
    let negations: String = (0..500).map(|n| format!(" --exclude !a/{n}")).collect();
    let long = format!(" --exclude !{}", "a/".repeat(60_000));
    let line = format!("scan src -o m.json --exclude a{long}{negations}");
    assert_eq!(capped_line(&world, &line).ok()["warnings"].as_array().unwrap().len(), 20);
}
