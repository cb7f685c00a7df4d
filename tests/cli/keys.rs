//! Signatures, keys and trust, with the real `ssh-keygen` as the peer.

use std::process::Stdio;

use crate::support::*;

const OWN_KEY: &str = "home/.config/stillframe/key";
const SIGN_AGAIN: &str = "chmod u+w snap; rm -f snap/manifest.json.sig; ssh-keygen -q -Y sign";

/// A captured sample, and a second key called `other`.
fn captured() -> Option<World> {
    has("ssh-keygen").then_some(())?;
    let world = World::new().with_sample();
    world.capture();
    world.sh("ssh-keygen -q -t ed25519 -N '' -f other");
    Some(world)
}

#[test]
fn ssh_keygen_accepts_our_key_our_list_and_our_signature() {
    let Some(world) = captured() else { return };
    let said = world.sh("ssh-keygen -Y verify -f home/.config/stillframe/allowed_signers -I self \
        -n stillframe -s snap/manifest.json.sig < snap/manifest.json");
    assert!(said.contains(world.run("verify snap").ok()["signer"].as_str().unwrap()), "{said}");
    assert_eq!(mode(&world.path(OWN_KEY)), 0o600);
    assert_eq!(
        world.sh(&format!("ssh-keygen -y -f {OWN_KEY}")).trim(),
        world.sh("$STILLFRAME key").trim()
    );
}

#[test]
fn keys_of_every_kind_work_both_ways() {
    let Some(world) = captured() else { return };
    for kind in ["ed25519", "ecdsa", "rsa"] {
        world.sh(&format!("ssh-keygen -q -t {kind} -N '' -f {kind}; echo me $(cat {kind}.pub) > list
            {SIGN_AGAIN} -f {kind} -n stillframe snap/manifest.json
            $STILLFRAME verify snap --signer other.pub --signer {kind}.pub
            STILLFRAME_KEY={kind} $STILLFRAME capture src -o by-{kind}; cd by-{kind}
            ssh-keygen -Y verify -f ../list -I me -n stillframe -s manifest.json.sig < manifest.json"));
        world.run(&format!("verify by-{kind} --signer other.pub")).fails(1, "unknown_signer");
    }
}

#[test]
fn keys_with_a_passphrase_or_in_an_agent_go_through_ssh_keygen() {
    let Some(world) = captured() else { return };
    chmod(&world.write("askpass", "#!/bin/sh\necho sesame\n"), 0o755);
    world.sh("ssh-keygen -q -t ed25519 -a 1 -N sesame -f locked
        SSH_ASKPASS=$PWD/askpass SSH_ASKPASS_REQUIRE=force $STILLFRAME capture src -o one --key locked
        ssh-agent sh -c 'ssh-add -q other && rm other && $STILLFRAME capture src -o two --key other.pub'");
    world.run("verify one --signer locked.pub").ok();
    world.run("verify two --signer other.pub").ok();
    world.run("capture src -o out --key other.pub").fails(2, "invalid_key");
    world.assert_nothing_at("out");
}

#[test]
fn a_file_and_its_manifest_changed_to_match_is_a_bad_signature() {
    let Some(world) = captured() else { return };
    world.sh("chmod -R u+w snap; printf HELLO > snap/tree/data.txt
        sed -i s/$(sha256sum < src/data.txt | head -c 64)/$(printf HELLO | sha256sum | head -c 64)/ snap/manifest.json
        chmod -R a-w snap");
    world.run("verify snap").fails(1, "bad_signature");
    world.run("verify snap --allow-unsigned").fails(1, "bad_signature");

    world.sh(&format!("{SIGN_AGAIN} -f other -n stillframe snap/manifest.json"));
    let fingerprint = world.sh("ssh-keygen -lf other.pub | cut -d' ' -f2");
    world
        .run("verify snap")
        .fails(1, "unknown_signer")
        .saying(fingerprint.trim())
        .saying("--signer");
    world.run("verify snap --signer other.pub").fails(2, "invalid_manifest").saying("digests");
}

#[test]
fn a_signature_for_another_purpose_is_bad() {
    let Some(world) = captured() else { return };
    world.sh(&format!("{SIGN_AGAIN} -f {OWN_KEY} -n git snap/manifest.json"));
    world.run("verify snap").fails(1, "bad_signature").saying("\"git\"");
    world.write("snap/manifest.json.sig", "");
    world.run("verify snap").fails(1, "bad_signature");
}

#[test]
fn an_unsigned_snapshot_needs_a_flag_or_its_id() {
    let world = World::new().with_sample();
    let result = world.run("capture src -o snap --unsigned").ok();
    let [id, digest] = ["id", "digest"].map(|key| result[key].as_str().unwrap());
    assert!(result["signer"].is_null() && !world.path("home/.config").exists());
    world.run("verify snap").fails(1, "unsigned");
    world.run("verify snap --allow-unsigned").ok();
    world.run(&format!("verify snap --id {id}")).ok();
    world.run(&format!("verify snap --id {}", id[7..].to_uppercase())).ok();
    world.run(&format!("verify snap --id {}", &id[..20])).fails(2, "usage");
    world.run(&format!("verify snap --id {}", "0".repeat(64))).fails(1, "unexpected_digest");
    world
        .run(&format!("verify snap --id {digest}"))
        .fails(1, "unexpected_digest")
        .saying("not its id");
    world.sh("$STILLFRAME key > own.pub");
    world.run(&format!("verify snap --id {id} --signer own.pub")).fails(1, "unsigned");
}

#[test]
fn line_endings_and_blank_lines_do_not_matter() {
    let Some(world) = captured() else { return };
    world.sh("$STILLFRAME key > own.pub; chmod -R u+w snap/manifest.json.sig snap; chmod -R a-w snap/tree
        for file in own.pub other snap/manifest.json.sig; do echo >> $file; sed -i 's/$/\\r/' $file; done");
    world.run("verify snap --signer own.pub").ok();
    world.run("capture src -o by-other --key other").ok();
}

#[test]
fn a_list_of_signers_means_what_ssh_keygen_says_it_means() {
    let Some(world) = captured() else { return };
    let (own, other) = (world.sh("$STILLFRAME key"), world.read("other.pub"));
    let lists = [
        (format!("# a comment\n\n  them {other}me\t{own}"), true),
        (format!("them {other}# me {own}"), false),
        (format!("me namespaces=\"file,stillframe\" {own}"), true),
        (format!("me namespaces=\"git\" {own}"), false),
        (format!("them namespaces=\"git\" {own}me namespaces=\"stillframe\" {own}"), true),
        (format!("me valid-before=\"20010101\" {own}"), false),
        (format!("me valid-after=\"20010101\",valid-before=\"29990101\" {own}"), true),
        (format!("me cert-authority {own}"), false),
        (format!("me,!me {own}"), false),
        (format!("them {} {own}", other.trim()), false),
        (String::new(), false),
    ];
    for (list, is_allowed) in lists {
        world.write("list", &list);
        let theirs = world
            .sh("ssh-keygen -Y verify -f list -I me -n stillframe -s snap/manifest.json.sig \
            < snap/manifest.json > /dev/null && echo yes || true");
        assert_eq!(theirs == "yes\n", is_allowed, "{list}");
        let ours = world.run("verify snap --allowed-signers list");
        if is_allowed { drop(ours.ok()) } else { drop(ours.fails(1, "unknown_signer")) }
    }
}

#[test]
fn a_file_that_is_no_key_is_refused() {
    let Some(world) = captured() else { return };
    world.run("capture src -o out --key src/data.txt").fails(2, "invalid_key");
    world.run("capture src -o out --key missing").fails(2, "not_found");
    world.run("verify snap --signer other").fails(2, "invalid_key");
    world.run("verify snap --signer /dev/zero").fails(2, "invalid_key");
}

#[test]
fn many_first_uses_at_once_end_with_one_key() {
    let world = World::new();
    let start = |_| world.stillframe(["key", "-q"]).stdout(Stdio::piped()).spawn().unwrap();
    let all: Vec<_> = (0..12).map(start).collect();
    let mut keys: Vec<_> =
        all.into_iter().map(|child| child.wait_with_output().unwrap().stdout).collect();
    keys.dedup();
    let listed = world.read("home/.config/stillframe/allowed_signers");
    assert_eq!(keys, [listed.strip_prefix("self ").unwrap().as_bytes()]);
}

#[test]
fn a_new_key_joins_the_signers_that_were_listed_before() {
    let Some(world) = captured() else { return };
    world.sh(&format!("rm {OWN_KEY}; $STILLFRAME capture src -o second"));
    assert_ne!(world.run("verify snap").ok()["signer"], world.run("verify second").ok()["signer"]);
}

#[test]
fn without_a_writable_home_the_error_names_both_ways_out() {
    let world = World::unprivileged().with_sample();
    let homeless =
        world.stillframe("capture src -o out --json".split(' ')).env_remove("HOME").outcome();
    homeless.fails(2, "invalid_key").saying("--key").saying("--unsigned");
    chmod(&world.path("home"), 0o555);
    world
        .run("capture src -o out")
        .fails(5, "permission_denied")
        .saying("--key")
        .saying("--unsigned");
    world.assert_nothing_at("out");
}

#[test]
fn the_private_key_never_lands_in_a_snapshot() {
    let fresh = World::new();
    fresh.run("capture home -o out").fails(4, "key_inside_source");
    assert!(names(&fresh.path("home")).is_empty());

    let Some(world) = captured() else { return };
    for flags in ["", "--unsigned", "--key other"] {
        world
            .run(&format!("capture home -o out {flags}"))
            .fails(4, "key_inside_source")
            .naming(&[".config/stillframe/key"]);
    }
    world.run("capture home -o without --exclude /.config/stillframe/key").ok();
    for place in ["cp", "ln"] {
        world.sh(&format!("rm -f src/innocent; {place} other src/innocent"));
        world
            .run("capture src -o out --key other")
            .fails(4, "key_inside_source")
            .naming(&["innocent"]);
    }
    world.assert_nothing_at("out");
}

#[test]
fn a_failed_stat_is_not_taken_for_a_missing_key_or_list() {
    if !has("strace") {
        return;
    }
    let world = World::new().with_sample();
    world.capture();
    let config = world.path("home/.config/stillframe");
    let key = world.read(config.join("key"));
    for (file, line) in [("allowed_signers", "verify snap"), ("key", "capture src -o other")] {
        let mut command = world.command("strace");
        command
            .args(["-fo", "trace", "-e", "inject=%%stat:error=EIO", "-P"])
            .arg(config.join(file));
        command.arg(world.binary()).arg("--json").args(line.split(' '));
        command.outcome().fails(5, "io").saying(file);
    }
    assert_eq!(world.read(config.join("key")), key);
}
