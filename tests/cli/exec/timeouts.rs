//! `--timeout` and `--kill-after`.

use serde_json::json;

use super::*;

#[test]
fn every_process_gets_sigterm_and_time_to_clean_up() {
    for_both_users(|world| {
        // The child cleans up only once the command itself has ended.
        let script = r#"exec 3> held; flock 3; trap 'exit 0' TERM
            setsid sh -c 'trap "flock held touch cleaned; exit" TERM; while :; do sleep 9 & wait; done' 3>&- &
            sleep 600 3>&- & wait"#;
        let outcome = json(world, "t work --reset --timeout 2s --kill-after 10m", script);
        assert_eq!((outcome.status, &outcome.json["timed_out"]), (Some(124), &json!(true)));
        assert!(world.path("work/cleaned").exists());
    });
}

#[test]
fn what_ignores_sigterm_is_killed() {
    let Some(world) = prepared(World::stamping()) else { return };
    let script = "trap '' TERM; exec 3> held; flock 3; sleep 6000";
    let outcome = json(&world, "t work --timeout 2s --kill-after 100ms", script);
    assert_eq!(outcome.status, Some(124));
    world.sh("flock -n work/held true");
}

#[test]
fn a_command_that_exits_124_in_time_has_not_timed_out() {
    let Some(world) = prepared(World::stamping()) else { return };
    let outcome = json(&world, "t work --timeout 1h", "exit 124");
    assert_eq!((outcome.status, &outcome.json["timed_out"]), (Some(124), &json!(false)));
}
