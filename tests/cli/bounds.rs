//! Input past a limit gets a quick, short refusal in little memory.

mod contracts;
mod git;
mod paths;
mod patterns;
mod signals;
mod tasks;
mod trees;

use std::ffi::OsStr;

use crate::support::*;

/// Runs stillframe with `--json` in 256 MiB of data. The cap on CPU time only ends a
/// run that would never end by itself.
fn capped(world: &World, arguments: impl IntoIterator<Item: AsRef<OsStr>>) -> Outcome {
    let mut command = world.command("bash");
    command.args(["-c", r#"ulimit -d 262144 -t 30; exec "$STILLFRAME" --json --threads 2 "$@""#]);
    command.arg("bash").args(arguments).outcome()
}

impl Outcome {
    /// Asserts that the whole of the JSON would fit on a screen.
    #[track_caller]
    fn briefly(self) -> Self {
        let length = self.json.to_string().len();
        assert!(length < 5000, "{length} bytes: {:.3000}", self.json.to_string());
        self
    }
}

fn capped_line(world: &World, line: &str) -> Outcome {
    capped(world, line.split_whitespace())
}
