//! Running on bad input, which must cost little.

use std::process::Command;

use super::{Outcome, World};

/// stillframe with `--json` and the words of `line`, in 64 MiB of memory.
pub fn capped(world: &World, line: &str) -> Command {
    let mut command = world.command("prlimit");
    command.arg(format!("--data={}", 64 << 20)).arg(world.binary());
    command.args(["--json", "--threads", "1"]).args(line.split_whitespace());
    command
}

/// Asserts that the report would fit on a screen.
#[track_caller]
pub fn brief(outcome: Outcome) -> Outcome {
    let length = outcome.json.to_string().len();
    assert!(length < 2000, "the report has {length} bytes");
    outcome
}
