//! A built task brings its own sandbox, which is the same for everyone.

use super::*;

const LOOK: &str = r#"id; pwd; hostname; getent hosts stillframe | wc -l; cat /etc/hosts
    env | grep -v '^_=\|^SHLVL=' | sort; getent passwd $(id -u); ls /sys/class/net"#;

#[test]
fn every_user_and_command_gets_the_same_sandbox() {
    let mut all = Vec::new();
    for (world, overlays) in
        [(World::stamping(), Overlays::Real), (World::stamping_unprivileged(), Overlays::Missing)]
    {
        let Some(project) = Project::in_world(world) else { return };
        overlays.install(&project, "tools");
        project.write("look", LOOK);
        let test = format!("({LOOK}); sh run-tests");
        let own = json!({"setup": "mkdir deps; echo 1 > ~/setting; id -u > deps/uid", "sandbox_dependencies": ["deps"], "env": {"WHERE": "{workdir}/bin"}, "test": test});
        project.write("tasks.json", Project::task("t", own).to_string());
        let sh = |script: &str| {
            project
                .sh(&format!("export PATH=$PWD/tools:$PATH LANG=de_DE TZ=CET USER=other; {script}"))
        };
        sh("$STILLFRAME build tasks.json --tag t --no-sync");
        let seen = sh("$STILLFRAME exec t work -- sh < look");
        assert_eq!(sh("$STILLFRAME grade t work --log log > /dev/null || cat log"), seen);
        all.push(seen);
        // The mounts keep their changes, and the home does not.
        let change = "$STILLFRAME exec t work -- sh -c 'cat ~/setting deps/uid; echo 2 | tee ~/setting > deps/uid'";
        assert_eq!(sh(&format!("{change}; {change}")), "1\n1000\n1\n2\n");
        assert_ne!(sh("$STILLFRAME exec t work --network -- ls /sys/class/net"), "lo\n");
        project.assert_no_staging();
    }
    assert_eq!(all[0], all[1]);
    for line in [
        "uid=1000(user) gid=1000(user)",
        "/workspace\nstillframe\n1\n",
        "HOME=/home/user\n",
        "PYTHONHASHSEED=0\n",
        "TZ=UTC\n",
        "WHERE=/workspace/bin\n",
        "/bin/sh\nlo\n",
    ] {
        assert!(all[0].contains(line), "no {line:?} in {}", all[0]);
    }
}

#[test]
fn a_system_replaces_the_hosts_directories_and_keeps_what_setup_leaves() {
    let Some(project) = Project::new() else { return };
    make_system(&project);
    project.built(json!({"system": "system", "setup": "echo made > /etc/made; echo gone > /tmp/a", "test": ". ./src/sum; . tests/sum"}));
    let look = "read made < /etc/made; read seed < ~/.profile; echo $made $seed $HOME /us[r] /tmp/* /etc/*; echo changed > /etc/made";
    for _ in 0..2 {
        assert_eq!(
            project.attempt(look),
            "made seed /root /us[r] /tmp/* /etc/hostname /etc/hosts /etc/made\n"
        );
    }
    // The mount points that the steps needed are not in it.
    let system = &project.run("build tasks.json").ok()["tasks"][0]["needs"][0];
    let listed = project.sh(&format!("$STILLFRAME ls {system} --depth 2"));
    assert!(
        !["workspace", "hosts", "proc", "var"].iter().any(|name| listed.contains(name)),
        "{listed}"
    );
    assert_eq!(project.sh("ls system/etc"), "");
}

#[test]
fn a_link_in_a_system_or_a_home_leads_no_mount_point_out() {
    let Some(project) = Project::new() else { return };
    make_system(&project);
    let outside = project.path("outside");
    project.sh(&format!(
        "mkdir outside shown; ln -s {0}/hosts system/etc/hosts; ln -s {0}/w system/workspace",
        outside.display()
    ));
    let own = json!({"system": "system", "setup": "echo > made", "hidden": [], "solution": null, "test": null});
    project.built(own.clone());
    assert_eq!(
        project.attempt("read line < /etc/hosts; echo $line; cd -P .; pwd"),
        format!("127.0.0.1 localhost stillframe\n{}/w\n", outside.display())
    );
    assert_eq!(project.sh("ls outside"), "");
    project.sh("ln -sf hosts system/etc/hosts");
    project.build(own).fails(4, "symlink").naming(&["/etc/hosts"]);
}

#[test]
fn nothing_may_cover_the_home() {
    let Some(project) = Project::new() else { return };
    project.build(json!({"workdir": "/home"})).fails(2, "usage").saying("home");
    project.build(json!({"system": "app"})).fails(2, "invalid_task").saying("no root file system");
}
