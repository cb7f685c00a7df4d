//! SSH certificates and passphrases, with the real `ssh-keygen` as the judge.

use std::io::{Read, Write};
use std::process::Stdio;

use crate::support::*;

/// The keys `user`, `ca` and `rival`.
fn with_keys() -> Option<World> {
    has("ssh-keygen").then_some(())?;
    let world = World::new().with_sample();
    world.sh("for key in user ca rival; do ssh-keygen -qt ed25519 -N '' -C '' -f $key; done");
    Some(world)
}

/// Issues `user-cert.pub` with these flags, and captures `snap` with it.
fn capture_certified(world: &World, flags: &str) {
    world.sh(&format!(
        "ssh-keygen -q -s ca -I id {flags} user.pub; [ ! -e snap ] || $STILLFRAME rm snap
        $STILLFRAME capture src -o snap --key user-cert.pub --no-sync"
    ));
}

#[test]
fn a_certificate_is_accepted_exactly_when_ssh_keygen_accepts_it() {
    let Some(world) = with_keys() else { return };
    let for_a_sound_one = [
        ("a@x cert-authority CA", true),
        ("*@x cert-authority CA", true),
        ("*,!a@x cert-authority CA", true),
        ("*,!*@x cert-authority CA", false),
        ("c@x cert-authority CA", false),
        ("* cert-authority RIVAL", false),
        ("* CA", false),
        ("* USER", false),
        ("* CERT", true),
        ("* cert-authority,namespaces=\"git\" CA", false),
        ("* CERT-AUTHORITY,namespaces=\"git,still*\" CA", true),
        ("a@x cert-authority,namespaces=\"git\" CA\nb* cert-authority CA", true),
        ("* cert-authority,valid-before=\"20010101\" CA", false),
    ];
    let refused = [("* cert-authority CA", false)];
    for (flags, lists) in [
        ("-n a@x,b@x", &for_a_sound_one[..]),
        ("-n a@x -V 20000101:20010101", &refused),
        ("-n a@x -V +52w:+53w", &refused),
        ("-n a@x -h", &refused),
        ("", &refused),
    ] {
        capture_certified(&world, flags);
        for (list, is_allowed) in lists {
            let files = [("CA", "ca"), ("RIVAL", "rival"), ("USER", "user"), ("CERT", "user-cert")];
            let with_key = |line: &str| {
                let (head, word) = line.rsplit_once(' ').unwrap();
                let (_, file) = files.iter().find(|(name, _)| *name == word).unwrap();
                format!("{head} {}", world.read(format!("{file}.pub")))
            };
            world.write("list", list.lines().map(with_key).collect::<String>());
            let theirs = world.sh("for name in a@x b@x c@x; do
                ssh-keygen -Y verify -f list -I $name -n stillframe -s snap/manifest.json.sig \
                    < snap/manifest.json || true; done");
            assert_eq!(theirs.contains("Good"), *is_allowed, "{flags}: {list}");
            let ours = world.run("verify snap --allowed-signers list");
            if *is_allowed { drop(ours.ok()) } else { drop(ours.fails(1, "unknown_signer")) }
        }
    }
}

#[test]
fn a_refusal_gives_the_line_and_the_reason_or_else_the_authority() {
    let Some(world) = with_keys() else { return };
    capture_certified(&world, "-n ci -V 20000101:20010101");
    world.write("list", format!("# ours\n\nci cert-authority {}", world.read("ca.pub")));
    let refused = world.run("verify snap --allowed-signers list").fails(1, "unknown_signer");
    refused.saying("line 3 of \"list\"").saying("expired");
    let authority = world.sh("ssh-keygen -lf ca.pub | cut -d' ' -f2");
    world.run("verify snap --signer ca.pub").fails(1, "unknown_signer").saying(authority.trim());

    let signer = world.sh("ssh-keygen -lf user-cert.pub | cut -d' ' -f2");
    for key in ["user.pub", "user-cert.pub"] {
        assert_eq!(
            world.run_args(["verify", "snap", "--signer", key]).ok()["signer"],
            signer.trim()
        );
    }
    let added = world.run("trust add ci user-cert.pub").ok();
    assert!(added["warnings"][0].as_str().unwrap().contains("expires"));
    world.run("verify snap").ok();
}

#[test]
fn certificates_of_every_kind_sign_and_survive_an_archive() {
    let Some(world) = with_keys() else { return };
    for kind in ["ecdsa", "rsa -b 2048"] {
        world.sh(&format!("rm user* ca*; ssh-keygen -qt {kind} -N '' -f user; cp user ca"));
        capture_certified(&world, "-n ci");
        world.sh("echo ci cert-authority $(cat user.pub) > list
            $STILLFRAME pack snap -o - --allowed-signers list | $STILLFRAME unpack - --allowed-signers list");
    }
}

#[test]
fn an_altered_certificate_or_manifest_is_a_bad_signature() {
    let Some(world) = with_keys() else { return };
    capture_certified(&world, "-n visitor");
    world.sh("cp -a snap other; cd snap; chmod u+w manifest.json.sig ../other/manifest.json
        text=$(grep -v -- ----- manifest.json.sig | base64 -d | LC_ALL=C sed s/visitor/builder/ | base64 -w70)
        printf '%s\\n' '-----BEGIN SSH SIGNATURE-----' $text '-----END SSH SIGNATURE-----' > manifest.json.sig
        sed -i s/data.txt/data.txu/ ../other/manifest.json");
    world.run("verify snap --signer user.pub").fails(1, "bad_signature").saying("certificate");
    world.run("verify other --signer user.pub").fails(1, "bad_signature").saying("manifest");
}

#[test]
fn a_store_signs_again_for_a_new_certificate_of_the_same_key() {
    let Some(world) = with_keys() else { return };
    world.sh("echo ci cert-authority $(cat ca.pub) > list
        $STILLFRAME capture src --key user --no-sync
        for dates in 20000101:20010101 -1d:+1d; do
            ssh-keygen -q -s ca -I id -n ci -V $dates user.pub
            path=$($STILLFRAME capture src --key user-cert.pub --no-sync)
        done
        $STILLFRAME verify $path --allowed-signers list
        [ $path = $($STILLFRAME capture src --key user-cert.pub --no-sync) ]");
}

#[test]
fn the_private_key_beside_a_public_one_never_lands_in_a_snapshot() {
    let Some(world) = with_keys() else { return };
    world.sh("ssh-keygen -q -s ca -I id -n ci user.pub; mv user* src");
    for key in ["src/user.pub", "src/user-cert.pub"] {
        let outcome = world.run(&format!("capture src -o snap --key {key}"));
        outcome.fails(4, "key_inside_source").naming(&["user"]);
    }
}

#[test]
fn a_passphrase_is_asked_for_on_the_terminal_although_there_is_a_display() {
    let Some(world) = with_keys().filter(|_| has("script")) else { return };
    world.sh("ssh-keygen -q -t ed25519 -a 1 -N sesame -f locked");
    let mut command = world.command("script");
    command.args(["-qec", "$STILLFRAME capture src -o snap --key locked", "/dev/null"]);
    command.env("DISPLAY", ":nowhere").env("SSH_ASKPASS", "false");
    let mut terminal = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let (mut keyboard, mut screen) =
        (terminal.stdin.take().unwrap(), terminal.stdout.take().unwrap());
    // What is typed before the prompt is thrown away.
    let (mut shown, mut byte) = (Vec::new(), [0]);
    while !shown.ends_with(b"Enter passphrase") {
        assert_eq!(screen.read(&mut byte).unwrap(), 1, "{}", String::from_utf8_lossy(&shown));
        shown.extend(byte);
    }
    keyboard.write_all(b"sesame\n").unwrap();
    screen.read_to_end(&mut shown).unwrap();
    assert!(terminal.wait().unwrap().success(), "{}", String::from_utf8_lossy(&shown));
    world.run("verify snap --signer locked.pub").ok();
}

#[test]
fn a_certificate_that_cannot_be_used_is_refused_for_its_real_cause() {
    let Some(world) = with_keys() else { return };
    world.sh("ssh-keygen -qt rsa -b 2048 -N '' -f old");
    for (flags, cause) in [("-s old -t ssh-rsa -I id", "SHA-1"), (r"-s ca -I $'caf\xe9'", "UTF-8")]
    {
        world.sh(&format!("ssh-keygen -q {flags} -n a user.pub"));
        world.run("capture src --key user-cert.pub").fails(2, "invalid_key").saying(cause);
        world.sh("$STILLFRAME capture src -o snap --unsigned; chmod u+w snap
            ssh-keygen -qY sign -n stillframe -f user-cert.pub snap/manifest.json");
        world.run("verify snap --signer user.pub").fails(1, "bad_signature").saying(cause);
        world.run("rm snap").ok();
    }
}
