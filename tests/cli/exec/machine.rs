//! The machine's own folders and devices, as a command finds them.

use super::*;

/// Runs `script` through `exec` on a machine whose folders are partly the world's. Each of
/// `replaced` is a folder of the world's `machine` that takes the place of the real one.
fn on_machine(world: &World, replaced: &[&str], flags: &str, script: &str) -> String {
    let mut outer = world.command("bwrap");
    outer.args(["--dev-bind", "/", "/"]);
    for path in replaced {
        outer.arg("--bind").arg(world.path(format!("machine{path}"))).arg(path);
    }
    outer.env("PATH", format!("/opt/tool/bin:{SYSTEM_PATH}")).arg(world.binary());
    outer
        .args(["exec", "t", "work"])
        .args(flags.split_whitespace())
        .args(["--", "sh", "-ec", script]);
    outer.succeeds()
}

#[test]
fn of_opt_and_the_source_folders_only_what_path_or_a_link_leads_into_is_shown() {
    for_both_users(|world| {
        world.sh("mkdir -p machine/opt/{tool/{bin,lib},python/bin,bench} machine/usr/src/app
            touch machine/opt/python/bin/python3; ln -s /opt/python/bin/python3 src/lib/deps/python");
        capture(world, "t");
        let list = |flags| {
            on_machine(world, &["/opt", "/usr/src"], flags, "echo /opt/*/* /opt/b* /usr/src/*")
        };
        assert_eq!(list(""), "/opt/python/bin /opt/tool/bin /opt/tool/lib /opt/b* /usr/src/*\n");
        assert!(
            list("--allow-read /opt --allow-read /usr/src").ends_with("/opt/bench /usr/src/app\n")
        );
    });
}

/// A world whose `machine/etc` has what programs need to start.
fn with_etc(world: &World) {
    world
        .sh("mkdir -p machine/etc; cp -r /etc/{passwd,group,ld.so.cache,alternatives} machine/etc");
}

#[test]
fn what_others_cannot_read_in_etc_is_masked_and_its_links_lead_where_they_should() {
    for_both_users(|world| {
        with_etc(world);
        world.sh("umask 022; cd machine; mkdir -p etc/{shut,ssl} var/lib/{ca/pem,other}
            echo dummy | tee etc/{token,public,shut/in} var/lib/{ca/pem/{root,key},other/file}
            chmod 600 etc/token var/lib/ca/pem/key; chmod 700 etc/shut; ln -s /var/lib/ca/pem etc/ssl/certs");
        let search =
            "grep -Rls dummy /etc/token /etc/public /etc/shut /etc/ssl /var/lib | sort | xargs";
        let found = on_machine(world, &["/etc", "/var/lib"], "", search);
        assert_eq!(found, "/etc/public /etc/ssl/certs/root /var/lib/ca/pem/root\n");
        assert_eq!(
            on_machine(world, &["/etc"], "--allow-read /etc/token", "cat /etc/token"),
            "dummy\n"
        );
    });
}

#[test]
fn the_passwd_file_knows_the_user_and_its_home() {
    for_both_users(|world| {
        with_etc(world);
        let script = "getent passwd $(id -u) | cut -d: -f6; id -gn > /dev/null";
        let home = format!("{}\n", world.path("home").display());
        assert_eq!(on_machine(world, &["/etc"], "", script), home);
        world.sh("echo 'other:x:5:5::/:/bin/sh' > machine/etc/passwd; : > machine/etc/group");
        assert_eq!(on_machine(world, &["/etc"], "", script), home);
    });
}

#[test]
fn a_private_network_has_only_a_loopback_to_which_the_hosts_name_leads() {
    let Some(world) = prepared(World::stamping()) else { return };
    with_etc(&world);
    world.sh("echo 'hosts: files' > machine/etc/nsswitch.conf; echo 192.0.2.1 $(uname -n) > machine/etc/hosts");
    let script = "python3 -c 'import socket; socket.socket().bind((socket.gethostname(), 0))'; ls /sys/class/net";
    assert_eq!(on_machine(&world, &["/etc"], "--no-network", script), "lo\n");
}

#[test]
fn temporary_folders_have_their_usual_mode() {
    for_both_users(|world| {
        assert_eq!(sh(world, "t work", "stat -c %a /tmp /var/tmp /dev/shm | uniq"), "1777\n");
    });
}

#[test]
fn no_device_node_of_the_machine_can_be_changed_but_all_can_be_used() {
    for_both_users(|world| {
        // This is the mode that they have, so a failing test does no harm.
        let script = "for node in null zero full random urandom tty stdin; do
                          ! chmod 666 /dev/$node 2> /dev/null || echo $node
                      done; head -c1 /dev/zero > /dev/null";
        assert_eq!(sh(world, "t work", script), "");
    });
}

#[test]
fn an_allowed_device_can_be_opened() {
    let Some(world) = prepared(World::stamping()) else { return };
    if !is_root() {
        return skip("making a device needs root");
    }
    world.sh("mknod zero c 1 5");
    assert_eq!(sh(&world, "t work --allow-write zero", "head -c3 ../zero | wc -c"), "3\n");
}

#[test]
fn an_archive_of_another_owner_unpacks() {
    for_both_users(|world| {
        sh(
            world,
            "t work",
            "tar -cf /tmp/a.tar --owner 1000 --group 1000 code.txt; tar -xf /tmp/a.tar -C /tmp",
        );
    });
}

#[test]
fn a_command_can_start_a_sandbox_of_its_own() {
    let Some(world) = prepared(World::stamping_unprivileged()) else { return };
    sh(&world, "t work", "bwrap --ro-bind / / --unshare-all --proc /proc true");
}

#[test]
fn a_refusal_by_apparmor_names_the_profile_that_mends_it() {
    let Some(world) = prepared(World::stamping()) else { return };
    let refuse = "echo 'bwrap: setting up uid map: Permission denied' >&2; exit 1";
    let outcome = command(&world, "--json t work", "true")
        .env("PATH", wrapped_bubblewrap(&world, refuse))
        .outcome();
    outcome.fails(125, "cannot_confine").saying("AppArmor").saying("bwrap-userns-restrict");
}

#[test]
fn bubblewraps_own_file_cannot_be_changed_through_proc() {
    for_both_users(|world| {
        // This changes nothing but the ctime, so a failing test does no harm.
        sh(world, "t work", "! touch -c -r /proc/1/exe /proc/1/exe 2> /dev/null");
    });
}
