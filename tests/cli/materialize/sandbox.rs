//! The result's `mounts` are all that a sandbox needs.

use super::with_task;
use crate::support::*;

#[test]
fn bwrap_binds_the_mounts_read_only_with_writable_scratch() {
    if !has("bwrap") {
        return;
    }
    let world = with_task();
    world.write("run/packages/pkg/index.js", "own code\n");
    let mount = world.run("materialize snap run").ok()["mounts"][0].take();
    let (original, text) =
        (world.path("app"), |value: &serde_json::Value| value.as_str().unwrap().to_owned());
    let script = "node_modules/.bin/tool; cat node_modules/pkg/index.js
        touch node_modules/.vite-temp/x output; ! touch node_modules/x
        $STILLFRAME -q verify ../snap --tree .";
    let mut bwrap = world.command("bwrap");
    bwrap.args(["--ro-bind", "/", "/", "--dev", "/dev", "--bind", "run"]).arg(&original);
    bwrap.args(args!["--ro-bind", text(&mount["source"]), original.join(text(&mount["target"]))]);
    bwrap.args(args!["--tmpfs", original.join(text(&mount["scratch"][0])), "--chdir", original]);
    assert_eq!(bwrap.args(["sh", "-ec", script]).succeeds(), "tool\nown code\n");
    assert!(world.path("run/output").exists() && !world.path("app/output").exists());
    world.run("verify snap").ok();
}
