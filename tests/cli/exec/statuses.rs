//! The command's status and streams, and the statuses of our own failures.

use std::io::Read;

use serde_json::json;
use stillframe::{Control, Exec, MountMode, Store, Trust};

use super::*;

fn direct(world: &World, words: &str) -> Outcome {
    let mut command = world.stillframe(["--json", "exec", "t", "work"]);
    let path = format!("{}:{SYSTEM_PATH}", world.path("tools/bin").display());
    command.env("PATH", path).args(words.split(' ')).outcome()
}

#[test]
fn the_status_is_the_commands() {
    let Some(world) = prepared(World::stamping()) else { return };
    for (script, status) in
        [("exit 1", 1), ("exit 127", 127), ("exit 255", 255), ("kill -9 $$", 137)]
    {
        let outcome = json(&world, "t work", script);
        assert_eq!(outcome.status, Some(status));
        assert_eq!((&outcome.json["ok"], &outcome.json["status"]), (&json!(true), &json!(status)));
    }
}

#[test]
fn streams_pass_through_and_json_keeps_stdout() {
    let Some(world) = prepared(World::stamping()) else { return };
    let run = |flag| {
        world.sh(&format!(
            "PATH={SYSTEM_PATH}; $STILLFRAME exec t work {flag} -- sh -c 'cat; echo err >&2' <<< in 2> stderr"
        ))
    };
    assert_eq!((run(""), world.read("stderr")), ("in\n".into(), "err\n".into()));
    let result: serde_json::Value = serde_json::from_str(&run("--json")).unwrap();
    assert_eq!(world.read("stderr"), "in\nerr\n");
    assert_eq!(result["dir"], json!(world.path("work")));
    assert_eq!((&result["restored"], &result["mount_mode"]), (&json!(false), &json!("read_only")));
}

#[test]
fn our_own_failures_are_125() {
    let Some(world) = prepared(World::stamping()) else { return };
    for line in ["exec t work", "exec t work --bogus -- true", "--threads 0 exec t work -- true"] {
        world.run(line).fails(125, "usage");
        assert_eq!(world.stillframe(line.split(' ')).output().unwrap().status.code(), Some(125));
    }
    world.run("--store exec list --bogus").fails(2, "usage");
    json(&world, "absent work", "true").fails(125, "not_found");
    json(&world, "t work --workdir relative", "true").fails(125, "usage");
    json(&world, "t work --allow-read absent", "true").fails(125, "not_found");
    json(&world, &format!("t work --id sha256:{}", "0".repeat(64)), "true")
        .fails(125, "unexpected_digest");
    world.assert_nothing_at("work");
}

#[test]
fn a_command_that_cannot_start_is_126_or_127() {
    let Some(world) = prepared(World::stamping()) else { return };
    direct(&world, "-- absent").fails(127, "command_not_found");
    direct(&world, "-- ./code.txt").fails(126, "command_not_executable");
    direct(&world, "-- /etc/passwd").fails(126, "command_not_executable");
    direct(&world, "-- ./lib").fails(126, "command_not_executable");
}

#[test]
fn a_program_out_of_sight_names_the_flag_that_shows_it() {
    let Some(world) = prepared(World::stamping()) else { return };
    let tool = world.write("tools/bin/tool", "#!/bin/sh\nexit 9\n");
    chmod(&tool, 0o755);
    let flag = format!("--allow-read {}", world.path("tools").display());
    direct(&world, "-- tool").fails(127, "command_not_found").saying(&flag);
    assert_eq!(direct(&world, &format!("{flag} -- tool")).status, Some(9));

    chmod(&world.write("work/script", format!("#!{}\n", tool.display())), 0o755);
    direct(&world, "-- ./script").fails(127, "command_not_found").saying(&flag);

    symlink("tool", &world.path("tools/bin/true"));
    let warnings = direct(&world, "-- true").ok()["warnings"].to_string();
    assert!(warnings.contains("runs in place of") && warnings.contains(&flag), "{warnings}");
}

#[test]
fn a_link_out_of_sight_names_the_flag_that_mends_it() {
    let Some(world) = prepared(World::stamping()) else { return };
    symlink(world.write("python/bin/python3", ""), &world.path("src/lib/deps/python"));
    symlink(world.path("src/code.txt"), &world.path("src/lib/deps/editable"));
    symlink("/usr/bin/env", &world.path("src/lib/deps/env"));
    world.run("capture --tasks task.yaml --task t --tag t --workdir /w --no-sync").ok();
    let flags = [("--allow-read", "python"), ("--workdir", "src")]
        .map(|(flag, path)| format!("{flag} {}", world.path(path).display()));
    let warnings = json(&world, "t work", "true").ok()["warnings"].clone();
    assert_eq!(warnings.as_array().unwrap().len(), 2, "{warnings}");
    assert!(flags.iter().all(|flag| warnings.to_string().contains(flag)), "{warnings}");
    let mended = format!("t work {}", flags.join(" "));
    let result = json(&world, &mended, "cat lib/deps/python lib/deps/editable").ok();
    assert_eq!(result["warnings"], json!([]));
}

#[test]
fn without_a_sandbox_the_error_names_the_way_that_works() {
    let Some(world) = prepared(World::stamping()) else { return };
    let run = |path: &str| command(&world, "--json t work", "true").env("PATH", path).outcome();
    run("/absent").fails(125, "cannot_confine").saying("restore --copy-mounts");
    world.assert_nothing_at("work");

    // As in most containers, even root has no right to mount there.
    let contained = |flags: &str| {
        let mut container = world.command("bwrap");
        container.args("--dev-bind / / --unshare-user --cap-drop ALL".split(' '));
        container.args(flags.split_whitespace()).arg(world.binary());
        container.args(["--json", "exec", "t", "work", "--", "/bin/true"]).outcome()
    };
    let outcome = contained("--disable-userns");
    outcome.fails(125, "cannot_confine").saying("namespace").saying("restore --copy-mounts");
    // Containers leave root this capability, without which it cannot map itself.
    contained(if is_root() { "--cap-add CAP_SETFCAP" } else { "" }).ok();
}

#[test]
fn the_library_runs_a_command_with_its_own_streams_and_variables() {
    let Some(world) = prepared(World::stamping()) else { return };
    let store = Store::new(store(&world, "")).unwrap();
    let snapshot = store.open_tag(&"t".parse().unwrap()).unwrap();
    let mut trust = Trust::default();
    trust.allowed_signers = Some(world.path("home/.config/stillframe/allowed_signers"));
    let job = || Exec::new("/bin/sh").store(store.clone()).trust(trust.clone());

    let (mut reader, writer) = std::io::pipe().unwrap();
    let echo = job().args(["-c", "echo $WORD; exit 4"]).env("WORD", "hello").stdout(writer);
    let done =
        echo.writable_mounts(true).run(&snapshot, world.path("work"), &Control::new()).unwrap();
    let mut output = String::new();
    reader.read_to_string(&mut output).unwrap();
    assert_eq!((done.status, done.mount_mode, &*output), (4, MountMode::Overlay, "hello\n"));

    let smuggler = job().env("WORD", "x\0--share-net");
    let refused = smuggler.run(&snapshot, world.path("work"), &Control::new()).unwrap_err();
    assert_eq!(refused.code(), stillframe::Code::Usage);

    let ((mut reader, writer), control) = (std::io::pipe().unwrap(), Control::new());
    let endless = job().args(["-c", "echo; exec sleep 1000"]).stdout(writer);
    let error = std::thread::scope(|scope| {
        scope.spawn(|| reader.read_exact(&mut [0]).map(|()| control.cancel()));
        endless.run(&snapshot, world.path("work"), &control).unwrap_err()
    });
    assert_eq!(error.code(), stillframe::Code::Interrupted);
}

#[test]
fn each_folder_of_path_that_is_out_of_sight_is_named_once_with_flags_that_make_it_work() {
    let Some(world) = prepared(World::stamping()) else { return };
    // A version manager's shim, and a link to a tool that is installed elsewhere.
    world.sh(r#"cd home; mkdir -p .pyenv/{shims,versions} .local/{bin,share/app/{bin,lib}} .cache
        printf '#!/bin/sh\nexec ~/.pyenv/versions/real\n' > .pyenv/shims/python3
        printf '#!/bin/sh\necho managed\n' > .pyenv/versions/real; echo installed > .local/share/app/lib/text
        printf '#!/bin/sh\ncat ~/.local/share/app/lib/text\n' > .local/share/app/bin/app
        ln -s ../share/app/bin/app .local/bin/; chmod +x .pyenv/*/* .local/bin/app"#);
    let home = world.path("home").display().to_string();
    let path =
        format!("{home}/.pyenv/shims:{home}/.local/bin:{home}/.pyenv/shims:/absent:{SYSTEM_PATH}");
    let run = |flags: &str, script| {
        command(&world, &format!("--json t work {flags}"), script).env("PATH", &path).outcome().ok()
    };
    let warnings = run("", "true")["warnings"].take();
    let flags = warnings
        .as_array()
        .unwrap()
        .iter()
        .map(|warning| warning.as_str().unwrap().split_once("; add ").unwrap().1);
    let flags: Vec<_> = flags.collect();
    assert_eq!(flags.len(), 2, "{warnings}");
    let mended =
        run(&flags.join(" "), "python3 > said; app >> said; test ! -e ~/.local/share/stillframe");
    assert_eq!(
        (&mended["warnings"], &*world.read("work/said")),
        (&serde_json::json!([]), "managed\ninstalled\n")
    );
}
