//! A signal ends the wait for input that has stalled.

use std::os::unix::process::ExitStatusExt;
use std::process::Stdio;

use crate::support::*;

#[test]
fn a_stalled_input_does_not_outlast_a_signal() {
    let world = World::new();
    if !has("strace") {
        return;
    }
    world.sh("mkfifo unopened stalled");
    let _writer = std::fs::File::options().read(true).write(true).open(world.path("stalled"));
    for (fifo, call) in [("unopened", "/^open"), ("stalled", "read")] {
        for line in ["capture --tasks @", "run src --contract @ -- true", "diff src @"] {
            // The signal is pending as the call starts to wait. Only a hang meets the timeout.
            let (path, inject) = (world.path(fifo), format!("inject={call}:signal=TERM:when=1"));
            let mut command = world.command("strace");
            command.args(["-f", "-o", "/dev/null", "-e", &inject, "-P"]).arg(&path);
            command.args(["timeout", "--foreground", "-s", "KILL", "30"]).arg(world.binary());
            command.args(line.replace('@', path.to_str().unwrap()).split(' '));
            let status = command.stderr(Stdio::null()).status().unwrap();
            let signal = status.signal().or(status.code().map(|code| code - 128));
            assert_eq!(signal, Some(15), "{line} on {fifo}");
        }
    }
}
