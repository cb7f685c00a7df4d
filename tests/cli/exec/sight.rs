//! What a command can see and do of the machine.

use std::net::TcpListener;

use super::*;

#[test]
fn only_the_workspace_and_private_folders_can_be_written() {
    for_both_users(|world| {
        world.write("home/own.txt", "");
        let script = format!(
            "for at in / /usr /etc /sys lib/deps /proc/sys/kernel/core_pattern; do
                 test -w $at && echo $at
             done
             test -e {} && echo task
             ls -A ~; touch ~/new /tmp/new /var/tmp/new new; echo ${{TMPDIR-}}${{XDG_CACHE_HOME-}}$KEPT",
            world.path("task.yaml").display()
        );
        let mut first = command(world, "t work --env *", &script);
        first.envs([("TMPDIR", "/absent"), ("XDG_CACHE_HOME", "/absent"), ("KEPT", "kept")]);
        assert_eq!(first.succeeds(), "kept\n");
        sh(world, "t work", "test -e new; test ! -e ~/new; test ! -e /tmp/new");
        assert!(!world.path("home/new").exists());
    });
}

#[test]
fn a_home_that_cannot_be_private_is_replaced() {
    let Some(world) = prepared(World::stamping_unprivileged()) else { return };
    for home in ["/", "/bin", "/absent", "relative"] {
        let mut run = command(&world, "t work", "touch ~/new; echo ~");
        run.env("HOME", home).env("STILLFRAME_STORE", store(&world, ""));
        assert_eq!(
            run.env("XDG_CONFIG_HOME", world.path("home/.config")).succeeds(),
            "/tmp/home\n"
        );
    }
}

#[test]
fn allowed_paths_are_shown_as_they_were_named() {
    for_both_users(|world| {
        world.write("data/in.txt", "in\n");
        world.write("data/out/old", "");
        world.write("home/.npmrc", "rc\n");
        symlink("data", &world.path("alias"));
        let flags = "t work --allow-read alias --allow-write data/out --allow-read home/.npmrc";
        let script = "cat ../alias/in.txt ~/.npmrc; test ! -w ../data; echo out > ../data/out/new";
        assert_eq!(sh(world, flags, script), "in\nrc\n");
        assert_eq!(world.read("data/out/new"), "out\n");
        json(world, "t work --allow-read work/lib", "true").fails(125, "usage");
        json(world, "t work --allow-read /proc", "true").fails(125, "usage");
    });
}

/// A store, a key, a linked worktree with its repository, and hidden files for two tasks.
fn with_secrets(world: &World) {
    world.write("all/oracles/t1/test.txt", "SECRET one");
    world.write("all/oracles/t2/test.txt", "SECRET two");
    world.write("all/public.txt", "public");
    let task = |id| {
        format!(
            "- {{id: {id}, repo: all/linked, sandbox_copy: [code.txt], \
             stillframe: {{hidden: [{{from: all/oracles, source: {id}, target: tests}}]}}}}\n"
        )
    };
    world.write("tasks.yaml", task("t1") + &task("t2"));
    world.sh("git init -q all/main; cd all/main; echo code > code.txt; git add .; git commit -qm 1
              git worktree add -q ../linked; echo SECRET | tee .git/later ../linked/notes; cd ../..
              ssh-keygen -q -t ed25519 -N '' -f all/key
              $STILLFRAME capture --tasks tasks.yaml --tag '{task}' --store all/store --no-sync");
}

#[test]
fn hidden_files_stay_masked_when_the_tag_opens_another_folder_of_its_id() {
    let Some(world) = prepared(World::stamping()) else { return };
    with_secrets(&world);
    world.write("plain.yaml", "- {id: t1, repo: all/linked, sandbox_copy: [code.txt]}");
    world.run("capture --tasks plain.yaml --store all/store --no-share --no-sync").ok();
    let search = format!("ls -A {}", world.path("all/oracles/t1").display());
    let mut run = command(&world, "t1 work --store all/store --allow-read all --json", "true");
    assert!(run.outcome().ok()["path"].as_str().unwrap().ends_with(".unshared"));
    assert_eq!(
        sh(&world, "t1 work --store all/store --allow-read all", &(search + " || true")),
        ""
    );
}

#[test]
fn secrets_are_masked_below_a_visible_path() {
    for_both_users(|world| {
        with_secrets(world);
        let search = format!(
            "cd {}; grep -rlsE 'SECRET|PRIVATE KEY|stillframe-manifest|^public' all home || true",
            world.path("").display()
        );
        let source = world.path("all/linked");
        for flags in [
            "--allow-read all --allow-read home".to_owned(),
            "--allow-write . --allow-write home".to_owned(),
            format!("--allow-read / --allow-read all --workdir {}", source.display()),
        ] {
            let mut run = command(world, &format!("t1 work --store all/store {flags}"), &search);
            let found = run.env("STILLFRAME_KEY", world.path("all/key")).succeeds();
            assert_eq!(found, "all/public.txt\n", "{flags}");
        }
        for path in ["all/store/tags", "all/linked", "all/oracles/t2", "home/.config/stillframe"] {
            let line = format!("t1 work --store all/store --allow-read {path}");
            json(world, &line, "true").fails(125, "usage").saying("always masked");
        }
    });
}

#[test]
fn a_secret_is_masked_in_a_bind_mount_of_its_parent_too() {
    let Some(world) = prepared(World::stamping()) else { return };
    with_secrets(&world);
    let Some(_alias) = Mounted::bind(&world, "all", "alias") else { return };
    let search = "grep -rlsE 'SECRET|^public' ../alias";
    let found = sh(&world, "t1 work --store all/store --allow-read alias", search);
    assert_eq!(found, "../alias/public.txt\n");
}

#[test]
fn the_command_has_no_capability_and_no_stray_descriptor() {
    for_both_users(|world| {
        let status =
            sh(world, "t work", "grep -E '^(Cap(Prm|Eff|Amb)|NoNewPrivs)' /proc/self/status");
        let values: Vec<_> = status.lines().map(|line| line.split_once('\t').unwrap().1).collect();
        assert_eq!(values, ["0000000000000000", "0000000000000000", "0000000000000000", "1"]);
        let open = world.sh("$STILLFRAME exec t work -q -- /bin/sh -c 'ls /proc/$$/fd; :' 7< src");
        assert_eq!(open, "0\n1\n2\n");
    });
}

#[test]
fn no_network_hides_even_the_hosts_loopback() {
    for_both_users(|world| {
        let server = TcpListener::bind("127.0.0.1:0").unwrap();
        let connect =
            format!("bash -c ': < /dev/tcp/127.0.0.1/{}'", server.local_addr().unwrap().port());
        assert_eq!(json(world, "t work", &connect).status, Some(0));
        let cut_off = json(world, "t work --no-network", &connect);
        assert_eq!((cut_off.status, &cut_off.json["ok"]), (Some(1), &true.into()));
    });
}
