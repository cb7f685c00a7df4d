//! The manifest format: its golden file, its digests, its schema and its reader.

mod endless;
mod second;
mod third;

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::support::*;

/// The source of `manifests/snapshot-1`, down to its commit.
const GOLDEN_SOURCE: &str = r#"umask 022; cd src; mkdir -p bin empty deps/pkg
    printf '#!/bin/sh\necho hi\n' > bin/run; chmod 755 bin/run; ln -s bin/run latest
    printf a > deps/pkg/$'caf\xc3\xa9 "\\\n'; printf b > deps/pkg/$'\xff'; chmod 600 deps/pkg/$'\xff'
    touch -d @1700000000.123456789 bin/run; touch -d @-1.5 deps/pkg/*
    export GIT_AUTHOR_DATE='1700000000 +0000' GIT_COMMITTER_DATE='1700000000 +0000'
    git init -q --object-format=sha1; git add .; git commit -qm golden"#;
const GOLDEN_CAPTURE: &str =
    "capture src bin empty latest --mount deps:vendor/deps --scratch .cache --clean -o snap";

pub fn golden(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("manifests").join(name)
}

fn golden_world() -> World {
    let world = World::new();
    world.sh(GOLDEN_SOURCE);
    world.run(GOLDEN_CAPTURE).ok();
    world
}

fn replace(world: &World, name: &str, bytes: impl AsRef<[u8]>) {
    tamper(&world.path("snap").join(name), |path| write(path, bytes));
}

#[test]
fn the_golden_manifest_is_what_we_write_and_its_signature_still_holds() {
    let world = golden_world();
    assert_eq!(
        world.read("snap/manifest.json"),
        fs::read_to_string(golden("snapshot-1/manifest.json")).unwrap()
    );
    replace(&world, "manifest.json.sig", fs::read(golden("snapshot-1/manifest.json.sig")).unwrap());
    let verified =
        world.run_args(args!["verify", "snap", "--signer", golden("snapshot-1/signer.pub")]).ok();
    assert_eq!(
        verified["id"],
        format!("sha256:{}", &world.sh("sha256sum snap/manifest.json")[..64])
    );
}

#[test]
fn a_digest_is_what_the_format_says() {
    let world = World::new().with_sample();
    let by_hand = world.sh(r#"hex() { sha256sum | head -c 64; }; raw() { printf "$(hex | sed 's/../\\x&/g')"; }
        bin() { printf 'run\0x'; raw < src/bin/run; }
        top() { printf 'bin\0d'; bin | raw; printf 'data.txt\0f'; raw < src/data.txt; printf 'latest\0l'; printf bin/run | raw; }
        { printf 'stillframe-digest/1\0d'; top | raw; } | hex; echo
        { printf 'stillframe-digest/1\0d'; bin | raw; } | hex; echo
        { printf 'stillframe-digest/1\0f'; raw < src/data.txt; } | hex"#);
    let by_hand: Vec<_> = by_hand.lines().map(|hex| format!("sha256:{hex}")).collect();
    assert_eq!(world.capture()["digest"], by_hand[0]);
    world.run("capture src data.txt --mount bin:another/place -o parts").ok();
    let roots = &world.manifest("parts")["roots"];
    assert_eq!([&roots[0]["digest"], &roots[1]["digest"]], [&by_hand[1], &by_hand[2]]);
}

#[test]
fn any_spelling_of_the_json_verifies() {
    let world = golden_world();
    if !has("jq") {
        return;
    }
    let (text, id) =
        (world.read("snap/manifest.json"), world.run("verify snap").ok()["id"].clone());
    let utf16 =
        "\u{feff}".encode_utf16().chain(text.encode_utf16()).flat_map(u16::to_le_bytes).collect();
    let edited = [
        text.replace('\n', "\r\n"),
        format!("\u{feff}{text}"),
        text.trim_end().to_owned(),
        text.replace("bin/run", r"bin\/run"),
    ];
    let through_jq =
        ["-S", "-c", "-a"].map(|flag| world.sh(&format!("jq {flag} . snap/manifest.json")));
    for spelling in edited.into_iter().chain(through_jq).map(String::into_bytes).chain([utf16]) {
        replace(&world, "manifest.json", spelling);
        assert_eq!(world.run("verify snap").ok()["id"], id);
    }
}

#[test]
fn a_manifest_that_is_not_a_tree_is_refused_before_its_signature_is_looked_at() {
    let world = golden_world();
    let text = world.read("snap/manifest.json");
    let empty = r#"{"path":"empty","kind":"directory","mode":"0755"},"#;
    let link = r#"{"path":"latest","kind":"symlink","link":"bin/run"},"#;
    for (from, to, reason) in [
        (r#""hash":"#, r#""extra":1,"hash":"#.to_owned(), "unknown field"),
        (r#""size":18"#, r#""size":18,"size":18"#.into(), "duplicate field"),
        (r#""size":18"#, r#""size":18,"link":"x""#.into(), "do not fit"),
        (r#""size":18"#, r#""size":18,"link":null"#.into(), "invalid type"),
        (r#""size":18"#, r#""size":-1"#.into(), "invalid value"),
        (r#""size":18"#, r#""size":18446744073709551615"#.into(), "add up"),
        (r#""0755""#, r#""4755""#.into(), "a mode"),
        (r#""hash":"sha256""#, r#""hash":"blake3""#.into(), "not every hash"),
        (r#""path":"bin/run""#, r#""path":"bin/../run""#.into(), "plain relative path"),
        (r#""path":"bin/run""#, r#""path":"/bin/run""#.into(), "plain relative path"),
        (r#""path":"bin/run""#, r#""path":{"hex":"2e2e2f78"}"#.into(), "plain relative path"),
        (r#""path":"bin/run""#, r#""path":"bin/sub/run""#.into(), "parent"),
        (r#""path":"bin""#, r#""path":".""#.into(), "out of order"),
        (empty, format!("{empty}{empty}"), "repeated"),
        (link, format!("{link}{empty}"), "out of order"),
        (link, format!("{link}{}", empty.replace("empty", "latest/x")), "parent"),
        (link, format!("{link}{}", empty.replace("empty", "stray")), "in no root"),
        (empty, String::new(), "has no entry"),
        (r#""target":"empty""#, r#""target":"bin/run""#.into(), "overlap"),
        (r#""latest","role":"copy""#, r#""latest","role":"mount""#.into(), "also a link"),
        (r#"[".cache"]"#, r#"["nowhere"]"#.into(), "scratch"),
        (r#""commit":""#, r#""commit":"\u001b"#.into(), "commit"),
        ("\n]}", String::new(), "EOF"),
        ("\n]}", "]}{}".into(), "trailing"),
        ("\n]}\n", "\n]}\n{}".into(), "trailing"),
        ("\n]}", ",\n]}".into(), "trailing comma"),
    ] {
        assert!(text.contains(from), "{from}");
        replace(&world, "manifest.json", text.replacen(from, &to, 1));
        world.run("verify snap").fails(2, "invalid_manifest").saying(reason);
    }
    for rest in ["", r#","new":[]"#] {
        replace(
            &world,
            "manifest.json",
            text.replace(r#"manifest/1""#, &format!(r#"manifest/4"{rest}"#)),
        );
        world.run("verify snap").fails(2, "unsupported_version");
    }
}

/// Tells whether a file fits `schema`. Without Python's jsonschema, the test is skipped.
pub fn schema_judge(world: &World, schema: &str) -> Option<impl Fn(&str) -> bool> {
    const VALIDATE: &str = "import json, sys, jsonschema
jsonschema.Draft202012Validator(json.load(open(sys.argv[1]))).validate(json.load(open(sys.argv[2])))";
    let can_validate = |python: &&str| {
        let imported = world.command(python).args(["-c", "import jsonschema"]).output();
        imported.is_ok_and(|output| output.status.success())
    };
    let Some(python) = ["/usr/bin/python3", "python3"].into_iter().find(can_validate) else {
        skip("Python's jsonschema is not installed");
        return None;
    };
    Some(move |file: &str| {
        let arguments = args!["-c", VALIDATE, golden(schema), file];
        world.command(python).args(arguments).output().unwrap().status.success()
    })
}

#[test]
fn the_schema_accepts_our_manifests_and_refuses_others() {
    let world = golden_world();
    let Some(is_valid) = schema_judge(&world, "manifest-1.schema.json") else { return };
    world.run("capture src -o other --hash blake3 --no-times").ok();
    assert!(is_valid("snap/manifest.json") && is_valid("other/manifest.json"));
    for (key, value) in [("path", "a/../b"), ("mode", "4755"), ("owner", "root")] {
        let mut manifest = world.manifest("snap");
        manifest["entries"][1][key] = Value::from(value);
        world.write("bad.json", manifest.to_string());
        assert!(!is_valid("bad.json"), "{key}");
    }
}

#[test]
fn a_trusted_manifest_must_still_have_true_digests_and_travel_in_canonical_form() {
    let world = World::new().with_sample();
    let digest = world.run("capture src -o snap --unsigned").ok()["digest"].take();
    let (file, text) = (world.path("snap/manifest.json"), world.read("snap/manifest.json"));
    let unpack_after = |text: String| {
        tamper(&file, |path| write(path, text));
        world.sh("tar -cf a.tar -C snap manifest.json tree");
        world.run("unpack a.tar -o out --allow-unsigned")
    };
    unpack_after(format!("{text}\n")).fails(2, "invalid_archive").saying("canonical");

    let forged = text.replace(digest.as_str().unwrap(), &format!("sha256:{:064}", 0));
    unpack_after(forged).fails(2, "invalid_manifest").saying("digests");
    world.run("verify snap --allow-unsigned").fails(2, "invalid_manifest").saying("digests");
    world.assert_nothing_at("out");
}
