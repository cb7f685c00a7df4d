//! What is written for other tools: checksums, statements, completions and manuals.

use std::fs;

use serde_json::Value;

use crate::archives::{GOLDEN, awkward};
use crate::support::{Run, World, has, names, tamper};

#[test]
fn the_real_programs_check_the_lists_and_notice_a_change() {
    for (hash, program) in [("sha256", "sha256sum"), ("blake3", "b3sum")] {
        if !has(program) {
            continue;
        }
        let world = awkward(World::new());
        world.write("src/back\\slash", "x");
        world.write("src/bad-end\r", "x");
        world.write("src/car\rriage", "x");
        if hash == "blake3" {
            world.sh("rm src/bad*");
        }
        let files = world.run(&format!("capture src -o snap --no-sync --hash {hash}")).ok();
        world.run("export snap --format checksums -o list").ok();
        let check = format!("cd snap/tree; {program} -c ../../list < /dev/null");
        assert_eq!(world.sh(&check).matches(": OK\n").count(), files["files"]);
        tamper(&world.path("snap/tree/-"), |path| fs::write(path, "x").unwrap());
        assert!(world.sh(&format!("{check} || true")).contains("./-: FAILED"));
    }
}

#[test]
fn a_carriage_return_in_a_checksum_list_gets_a_warning() {
    let world = World::new();
    for (name, out, is_warned) in [("line\nfeed", "one", false), ("car\rriage", "two", true)] {
        world.write(format!("src/{name}"), "x");
        world.run(&format!("capture src -o {out} --no-sync")).ok();
        let exported = world.run(&format!("export {out} --format checksums -o list")).ok();
        let warning = exported["warnings"][0].as_str().unwrap_or_default();
        assert_eq!(warning.contains("car\\rriage") && warning.contains("--strict"), is_warned);
        world.sh(&format!("cd {out}/tree; sha256sum -c --strict ../../list"));
    }
}

#[test]
fn a_name_that_a_format_cannot_carry_is_refused() {
    let world = awkward(World::new());
    world.write("src/end\r", "x");
    world.run("capture src -o snap --no-sync --hash blake3").ok();
    world.run("export snap --format checksums -o out").saying("end\\r");
    for format in ["checksums", "in-toto"] {
        let outcome = world.run(&format!("export snap --format {format} -o out"));
        outcome.fails(4, "unsupported_name").saying("bad\\xff");
        world.assert_nothing_at("out");
    }
}

#[test]
fn a_terminal_gets_no_control_characters() {
    if has("script") {
        let world = World::new();
        world.write("src/a\x1b[31m", "x");
        world.capture();
        let shown = world.sh("script -qec '$STILLFRAME export snap --format checksums' /dev/null");
        assert!(shown.contains("  ./a?[31m"), "{shown:?}");
    }
}

#[test]
fn a_statement_names_the_manifest_and_every_file() {
    let world = World::new().with_sample();
    let captured = world.capture();
    let text = world.sh("$STILLFRAME export snap --format in-toto");
    let statement: Value = serde_json::from_str(&text).unwrap();
    assert_eq!(statement["predicate"]["digest"], captured["digest"]);
    let line = |subject: &Value| {
        let (hash, name) = (&subject["digest"]["sha256"], &subject["name"]);
        format!("{}  {}\n", hash.as_str().unwrap(), name.as_str().unwrap())
    };
    assert_eq!(
        statement["subject"].as_array().unwrap().iter().map(line).collect::<String>(),
        world.sh("cd snap; sha256sum manifest.json tree/bin/run tree/data.txt")
    );
    let untrusted = format!("export snap --format in-toto -o out --signer {GOLDEN}/signer.pub");
    world.run(&untrusted).fails(1, "unknown_signer");
    world
        .run("export snap --format in-toto -o snap/manifest.json")
        .fails(4, "output_inside_source");
}

#[test]
fn exports_match_their_golden_files() {
    World::new().sh(&format!(
        "cp -r '{GOLDEN}' g; $STILLFRAME unpack g/snapshot.tar -o snap --signer g/signer.pub
        $STILLFRAME export snap --signer g/signer.pub --format checksums | cmp - g/checksums.txt
        $STILLFRAME export snap --signer g/signer.pub --format in-toto | cmp - g/in-toto.json"
    ));
}

#[test]
fn every_command_has_an_example_and_a_manual_page() {
    let world = World::new();
    let help = world.stillframe(["--help"]).succeeds();
    let listed =
        help.split_once("Copy a tree safely:\n").unwrap().1.split("Options:").next().unwrap();
    let commands = listed.lines().filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
    let commands: Vec<_> = commands.filter(|command| *command != "help").collect();
    world.run("man -o pages").ok();
    assert_eq!(names(&world.path("pages")).len(), commands.len() + 1);
    for command in commands {
        let help = world.stillframe([command, "--help"]).succeeds();
        let examples = help.split_once("\nExample").map_or("", |(_, rest)| rest);
        assert!(examples.contains(&format!("stillframe {command}")), "{command} has no example");
        assert!(world.read(format!("pages/stillframe-{command}.1")).contains(".SH \"EXAMPLE"));
    }
    if has("man") {
        let page = world.sh("$STILLFRAME man pack | man --warnings -l - 2>&1");
        assert!(page.contains("stillframe pack snapshot -o snapshot.tar.zst"), "{page}");
        assert!(!page.contains("warning:"), "{page}");
    }
    world.run("man nothing").fails(2, "usage");
}

#[test]
fn bash_completes_a_flag() {
    let completed = World::new().sh(r#"set +eu; source <($STILLFRAME completions bash)
        COMP_WORDS=(stillframe pack --oc); COMP_CWORD=2; _stillframe stillframe --oc pack
        echo "${COMPREPLY[@]}""#);
    assert_eq!(completed, "--oci\n");
}
