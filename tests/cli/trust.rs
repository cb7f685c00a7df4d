//! `trust`: editing the list of signers, which `ssh-keygen` must go on accepting.

use std::fs;
use std::process::Stdio;

use serde_json::json;

use crate::support::*;

const OWN_LIST: &str = "home/.config/stillframe/allowed_signers";

/// `snap` is signed by the key `one`. There is a key `two`, and no list.
fn signed() -> Option<World> {
    has("ssh-keygen").then_some(())?;
    let world = World::new().with_sample();
    world.sh("for key in one two; do ssh-keygen -qt ed25519 -N '' -C '' -f $key; done");
    world.run("capture src -o snap --key one --no-sync").ok();
    Some(world)
}

fn key(world: &World, name: &str) -> String {
    world.read(format!("{name}.pub")).trim().to_owned()
}

#[track_caller]
fn assert_ssh_keygen_accepts(world: &World, list: &str, name: &str) {
    world.sh(&format!(
        "ssh-keygen -Y verify -f {list} -I {name} -n stillframe \
         -s snap/manifest.json.sig < snap/manifest.json"
    ));
}

#[test]
fn a_signer_is_trusted_from_its_addition_until_its_removal() {
    let Some(world) = signed() else { return };
    assert_eq!(world.run("trust list").ok()["signers"], json!([]));
    assert_eq!(world.run("trust remove ci").ok()["changed"], false);
    assert!(!world.path("home/.config").exists());
    world
        .run("verify snap")
        .fails(1, "unknown_signer")
        .saying("`stillframe trust add NAME KEY.pub`");

    let added = world.run("trust add ci one.pub").ok();
    let signer = world.run("verify snap").ok()["signer"].take();
    let row =
        json!({"name": "ci", "signer": signer, "public_key": key(&world, "one"), "options": null});
    assert_eq!((&added["changed"], &added["signers"]), (&json!(true), &json!([row])));
    assert_eq!(added["path"], world.path(OWN_LIST).to_str().unwrap());
    assert_eq!(mode(&world.path("home/.config/stillframe")), 0o700);
    assert_ssh_keygen_accepts(&world, OWN_LIST, "ci");
    assert_eq!(world.run("trust add ci one.pub").ok()["changed"], false);
    assert_eq!(world.run("trust list").ok()["signers"], json!([row]));
    assert_eq!(world.sh("$STILLFRAME trust list"), format!("ci  {}\n", signer.as_str().unwrap()));

    assert_eq!(world.run("trust remove ci").ok()["signers"], json!([row]));
    world.run("verify snap").fails(1, "unknown_signer");
    let again = world.run("trust remove ci").ok();
    assert!(again["changed"] == false && again["warnings"][0].is_string());
}

#[test]
fn the_list_is_the_one_that_the_trust_check_reads() {
    let Some(world) = signed() else { return };
    world.sh("export XDG_CONFIG_HOME=$PWD/config
        $STILLFRAME trust add ci - < one.pub; $STILLFRAME verify snap");
    world.run("verify snap").fails(1, "unknown_signer");
    for action in ["list", "remove ci"] {
        world.run(&format!("trust {action} --allowed-signers team/list")).fails(2, "not_found");
    }
    world.run("trust add them two.pub --allowed-signers team/list").ok();
    let refused = world.run("verify snap --allowed-signers team/list").fails(1, "unknown_signer");
    let command = refused.json["error"]["hint"].as_str().unwrap().split('`').nth(3).unwrap();
    world.sh(&command.replace("KEY.pub", "one.pub").replacen("stillframe", "$STILLFRAME", 1));
    world.run("verify snap --allowed-signers team/list").ok();
    assert!(!world.path("home/.config").exists());
    world.stillframe(["trust", "list", "--json"]).env_remove("HOME").outcome().fails(2, "usage");
}

#[test]
fn every_other_byte_of_the_list_stays_with_its_mode_and_its_link() {
    let Some(world) = signed() else { return };
    let two = key(&world, "two");
    let text = format!("# ci\r\n\n  a\t{two} x\r\nb namespaces=\"git, x\" {two}\nnonsense\n# caf");
    let before = [text.as_bytes(), b"\xe9"].concat();
    chmod(&world.write("dotfiles/list", &before), 0o640);
    symlink(world.path("dotfiles/list"), &world.path(OWN_LIST));

    world.run("trust add ci one.pub").ok();
    world.run("verify snap").ok();
    assert_ssh_keygen_accepts(&world, OWN_LIST, "ci");
    let listed = world.run("trust list").ok();
    assert_eq!(listed["signers"][1]["options"], "namespaces=\"git, x\"");
    assert_eq!(listed["warnings"], json!(["line 5 is not \"NAME KEY\""]));
    // The first capture adds its own key in the same way.
    world.run("key").ok();
    for name in ["ci", "self"] {
        assert_eq!(world.run_args(["trust", "remove", name]).ok()["changed"], true);
    }
    assert_eq!(fs::read(world.path("dotfiles/list")).unwrap(), [&before[..], b"\n"].concat());
    assert!(world.path(OWN_LIST).is_symlink() && mode(&world.path("dotfiles/list")) == 0o640);
    world.assert_no_staging();
}

#[test]
fn a_name_is_removed_from_lines_that_were_written_by_hand() {
    let Some(world) = signed() else { return };
    let one = key(&world, "one");
    for (before, after) in [
        ("ci KEY\nci namespaces=\"x\" KEY", ""),
        ("a,ci,b KEY ci\r\n", "a,b KEY ci\r\n"),
        (" \"ci,a b\" KEY\n", " \"a b\" KEY\n"),
        ("ci,!a KEY\n", ""),
        ("# x\rci KEY\r# y\r", "# x\r# y\r"),
        ("ci future-type AAAA\ncider KEY\n", "cider KEY\n"),
    ] {
        world.write("list", before.replace("KEY", &one));
        let removed = world.run("trust remove ci --allowed-signers list").ok();
        assert_eq!(world.read("list"), after.replace("KEY", &one), "{before:?}");
        let is_still_trusted = before.contains(',') && after.contains("KEY");
        assert_eq!(removed["warnings"].to_string().contains("still trusted"), is_still_trusted);
    }
}

#[test]
fn an_addition_warns_of_what_else_the_name_has() {
    let Some(world) = signed() else { return };
    let (one, two) = (key(&world, "one"), key(&world, "two"));
    world.write(OWN_LIST, format!("ci {two}\nci valid-before=\"20010101\" {one}\n"));
    let warnings = world.run("trust add ci one.pub").ok()["warnings"].to_string();
    assert!(warnings.contains("line 1 still trusts") && warnings.contains("conditions on line 2"));
    assert_ssh_keygen_accepts(&world, OWN_LIST, "ci");
}

#[test]
fn a_bad_name_key_or_list_is_refused_and_changes_nothing() {
    let Some(world) = signed() else { return };
    let long = "n".repeat(257);
    for name in ["", "a b", "a\nb", "a,b", "*", "a?", "!a", "#a", "\"a", "\u{202e}a", &long] {
        world.run_args(["trust", "add", name, "one.pub"]).fails(2, "usage").saying("cannot name");
    }
    world.run("trust add ci one").fails(2, "invalid_key").saying("is a private key");
    world.run("trust add ci src/data.txt").fails(2, "invalid_key");
    world.run("trust add ci missing").fails(2, "not_found");
    assert!(!world.path("home/.config").exists());

    world.sh("mkdir odd; cp two odd/key; truncate -s 9 odd/nul; mkfifo odd/fifo; mkdir odd/dir");
    let before = listing(&world.path("odd"));
    for list in ["key", "nul", "fifo", "dir"] {
        let outcome = world.run(&format!("trust add ci one.pub --allowed-signers odd/{list}"));
        outcome.fails(2, "invalid_key");
    }
    assert_eq!(listing(&world.path("odd")), before);
    world.run("trust add o'brien+ci@exämple.com one.pub").ok();
    assert_ssh_keygen_accepts(&world, OWN_LIST, "\"o'brien+ci@exämple.com\"");
}

#[test]
fn an_editor_waits_for_the_lock_and_then_keeps_what_was_written_under_it() {
    let Some(world) = signed().filter(|_| has("strace")) else { return };
    world.write("team/list", "");
    let lock = fs::File::open(world.path("team")).unwrap();
    lock.lock().unwrap();
    let mut command = world.command("strace");
    command.args(["-qe", "trace=flock"]).arg(world.binary()).stderr(Stdio::piped());
    let mut editor = command
        .args("trust add ci one.pub --allowed-signers team/list".split(' '))
        .spawn()
        .unwrap();
    let mut trace = std::io::BufRead::lines(std::io::BufReader::new(editor.stderr.take().unwrap()));
    assert!(trace.any(|line| line.unwrap().contains("EAGAIN")));
    world.write("team/list", "# written under the lock\n");
    drop(lock);
    trace.for_each(drop);
    assert!(editor.wait().unwrap().success());
    let expected = format!("# written under the lock\nci {}\n", key(&world, "one"));
    assert_eq!(world.read("team/list"), expected);
}

#[test]
fn a_failed_write_leaves_the_old_list_whole() {
    let Some(world) = signed() else { return };
    let before = "#\n".repeat(1000);
    world.write(OWN_LIST, &before);
    world.sh("ulimit -f 1; ! $STILLFRAME trust add ci one.pub");
    assert_eq!(world.read(OWN_LIST), before);
    world.assert_no_staging();
}

#[test]
fn a_bare_public_key_as_the_list_is_told_to_get_a_name() {
    let Some(world) = signed() else { return };
    for file in ["one.pub", "two.pub"] {
        let outcome = world.run(&format!("verify snap --allowed-signers {file}"));
        let outcome = outcome.fails(1, "unknown_signer").saying("no name").saying(file);
        assert!(!outcome.json.to_string().contains(".config"), "{outcome:?}");
    }
}

#[test]
fn an_empty_file_is_called_empty() {
    let Some(world) = signed() else { return };
    world.write("empty", "\n");
    world
        .run("verify snap --allowed-signers empty")
        .fails(1, "unknown_signer")
        .saying("lists nobody");
    world.run("verify snap --signer empty").fails(2, "invalid_key").saying("is empty");
    tamper(&world.path("snap/manifest.json.sig"), |path| write(path, ""));
    world.run("verify snap").fails(1, "bad_signature").saying("is empty");
}

#[test]
fn a_pipe_of_keys_serves_every_signature_of_an_id() {
    let Some(world) = signed() else { return };
    world.sh("for key in one two; do $STILLFRAME capture src --key $key --tag t --no-sync; done
        for key in one two; do
            $STILLFRAME verify t --signer <(cat $key.pub)
            $STILLFRAME verify t --allowed-signers <(echo ci $(cat $key.pub))
        done");
}
