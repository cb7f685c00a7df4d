//! What is particular to a sandbox that stays up. The tests of a lone command's confinement
//! run a second time in the `joined` modules.

use serde_json::json;

use super::*;

/// It needs only a shell, which is all that the smallest system has.
const PROBE: &str = r#"
while read key value; do
    case $key in Cap[IPEA]* | NoNewPrivs: | Seccomp* | [UG]id: | Groups: | Umask: | SigBlk:) echo $key $value; esac
done < /proc/self/status
while read _ _ _ _ at flags _; do echo $at ${flags%%,*}; done < /proc/self/mountinfo
for file in uid_map gid_map setgroups limits net/dev cgroup ../sys/kernel/hostname; do
    case $file in ../*) file=/proc/${file#../} ;; *) file=/proc/self/$file; esac
    while read line; do echo $line; done < $file
done
echo /proc/self/fd/* /* /dev/*; export -p; pwd"#;

#[test]
fn a_joined_command_finds_what_a_lone_one_finds() {
    for world in [World::stamping, World::stamping_unprivileged] {
        let Some(project) = Project::in_world(world()) else { return };
        crate::build::make_system(&project);
        let own = |system: Value| json!({"system": system, "setup": "echo > ~/made", "hidden": [], "solution": null, "test": null});
        project
            .build_all(
                &[
                    Project::task("plain", own(Value::Null)),
                    Project::task("rooted", own("system".into())),
                ],
                "",
            )
            .ok();
        project.run("capture app --tag captured --no-sync").ok();
        for line in ["captured work --no-network", "plain work", "rooted work"] {
            let lone = sh(&project, &format!("{line} --reset -q"), PROBE);
            start(&project, line);
            assert_eq!(sh(&project, &format!("{line} --must-join"), PROBE), lone, "{line}");
            assert!(lone.contains("CapEff: 0000000000000000"), "{lone}");
            project.run("stop work --no-sync").ok();
        }
    }
}

#[test]
fn a_joined_command_is_in_every_namespace_of_the_sandbox() {
    with_sandbox("--no-network", |world| {
        let look = "cd /proc/self/ns; readlink cgroup ipc mnt net pid uts";
        let ours = world.sh(look);
        assert!(sh(world, "t work", look).lines().all(|namespace| !ours.contains(namespace)));
    });
}

#[test]
fn no_command_can_end_the_sandbox_or_look_into_its_first_process() {
    with_sandbox("", |world| {
        let attack = r#"for number in $(seq 64); do kill -$number 1; done
            ! cat /proc/1/environ && ! readlink /proc/1/fd/0 && ! (: < /proc/1/mem) || exit 1"#;
        sh(world, "t work", attack);
        json(world, "t work", "kill -9 -1; kill -9 0");
        sh(world, "t work --must-join", "true");
    });
}

/// This is the worst case: the other store is in sight, and so is the binary.
#[test]
fn a_command_cannot_join_another_sandbox() {
    for_both_users(|world| {
        world.sh("cp $STILLFRAME tool; $STILLFRAME capture src --store other --tag t --no-sync");
        start(world, "t wide --store other");
        let script = "cd ..; ./tool exec t wide --store other -- true 2>&1 || ./tool stop wide --store other 2>&1 || :";
        let said = sh(world, "t work --allow-read .", script);
        assert_eq!(
            said.matches("only by its own user, and from outside any sandbox").count(),
            2,
            "{said}"
        );
        assert_eq!(world.run("stop wide --store other").ok()["was_running"], true);
    });
}

#[test]
fn only_the_user_who_started_a_sandbox_can_join_it() {
    let Some(world) = prepared(World::stamping_unprivileged()) else { return };
    if !is_root() {
        return skip("acting as two users needs root");
    }
    start(&world, "t work");
    let sockets = store(&world, "sandboxes");
    let [name] = &names(&sockets)[..] else { panic!("not one socket") };
    assert_eq!(mode(&sockets.join(name)), 0o600);
    // Root gets past the mode, and its client would look for this name.
    std::fs::hard_link(sockets.join(name), sockets.join(name.replace(".65534", ".0"))).unwrap();
    let mut as_root = Command::new(world.binary());
    as_root
        .current_dir(world.path(""))
        .args(["--json", "stop", "work", "--store"])
        .arg(store(&world, ""));
    as_root.outcome().fails(5, "permission_denied").saying("another user's socket");
    let raw = "import socket, sys; s = socket.socket(socket.AF_UNIX); s.connect(sys.argv[1]); print(s.recv(4096))";
    let greeting = Command::new("python3").current_dir(&sockets).args(["-c", raw, name]).succeeds();
    assert!(greeting.contains("only by its own user"), "{greeting}");
    assert_eq!(world.run("stop work").ok()["was_running"], true);
}
