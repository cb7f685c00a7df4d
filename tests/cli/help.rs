//! What `--help` teaches.

use crate::support::*;

fn flags(help: &str) -> usize {
    help.lines().filter(|line| line.starts_with("  -") || line.starts_with("      --")).count()
}

#[test]
fn the_copiers_three_commands_come_first_and_work() {
    let world = World::new().with_sample();
    let help = world.sh("$STILLFRAME --help");
    assert_eq!(world.sh("$STILLFRAME 2>&1 || true"), help);
    let example: Vec<_> = help.lines().filter(|line| line.starts_with("  stillframe ")).collect();
    assert_eq!(example.len(), 3);
    world.sh(&format!("mv src app\n{}", example.join("\n").replace("stillframe", "$STILLFRAME")));
    assert_eq!(world.read("copy/data.txt"), "hello");
    assert!(help.find("\n  capture ").unwrap() < help.find("\n  exec ").unwrap());
}

#[test]
fn the_short_help_of_capture_has_ten_flags_and_the_long_one_all() {
    let world = World::new();
    assert_eq!(flags(&world.sh("$STILLFRAME capture -h")), 10);
    let long = world.sh("$STILLFRAME capture --help");
    assert!(flags(&long) > 35 && long.contains("--no-sync"), "{long}");
    assert_eq!(world.sh("$STILLFRAME help capture"), long);
}
