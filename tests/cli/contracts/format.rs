//! The contract format: its golden file, its schema and its reader.

use serde_json::Value;

use super::{fresh, run};
use crate::support::*;

const GOLDEN: &str = include_str!("../../../manifests/contract-1.json");
const SCHEMA: &str = include_str!("../../../manifests/contract-1.schema.json");
const FLAGS: &str = "--update --exclude __pycache__ --leftover rpt_*.partial --leftover tmp*/";
const SCRIPT: &str = r#"mkdir out __pycache__; echo report > out/report.json; touch $'out/\xff'
    ln -s "$PWD/out" latest; echo more >> kept; rm old
    for _ in 1 2; do echo half > $(mktemp -u rpt_XXXXXX.partial); done
    echo 1 > $(mktemp -d tmpXXXXXX)/pid; exit 3"#;

/// Edits of the golden file that the schema and the reader both refuse.
const DAMAGE: [(&str, &str); 11] = [
    ("stillframe-contract/1", "stillframe-manifest/1"),
    ("\"exit_code\":3,", ""),
    ("\"exit_code\":3", "\"exit_code\":256"),
    ("\"exit_code\":3", "\"exit_code\":3,\"signal\":9"),
    ("\"exit_code\":3", "\"signal\":0"),
    ("\"exit_code\":3", "\"exit_code\":3,\"note\":1"),
    ("\"count\":2", "\"count\":0"),
    ("\"latest\"", "\"../latest\""),
    ("\"latest\"", "\".\""),
    ("\"size\":4,", "\"size\":4,\"mtime_ns\":\"1\","),
    ("\"size\":4,\"sha256\"", "\"size\":4,\"blake3\""),
];

#[test]
fn a_recording_is_the_golden_file() {
    let world = World::new();
    fresh(&world, FLAGS, SCRIPT).ok();
    assert_eq!(world.read("c.json"), GOLDEN);
}

#[test]
fn any_spelling_and_any_order_of_rows_is_read() {
    let world = World::new();
    let mut reversed: Value = serde_json::from_str(GOLDEN).unwrap();
    for key in ["created", "leftovers"] {
        reversed[key].as_array_mut().unwrap().reverse();
    }
    for spelling in [
        GOLDEN.into(),
        format!("\u{feff}{}", GOLDEN.replace('\n', "\r\n")).into_bytes(),
        format!("\u{feff}{GOLDEN}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
        serde_json::to_vec_pretty(&reversed).unwrap(),
    ] {
        world.write("c.json", spelling);
        fresh(&world, "", SCRIPT).ok();
    }
}

#[test]
fn a_damaged_contract_runs_nothing_and_is_not_overwritten() {
    let world = World::new();
    let beyond_a_schema = [
        ("\"latest\"", "\"old\""),
        ("\"exit_code\":3", "\"exit_code\":3,\"exit_code\":3"),
        ("\"__pycache__\"", "\"#\""),
        ("\"created\"", "<<<<<<< HEAD\n\"created\""),
    ];
    for (from, to) in DAMAGE.into_iter().chain(beyond_a_schema) {
        world.write("c.json", GOLDEN.replace(from, to));
        for flags in ["", "--update"] {
            run(&world, flags, "touch ran").fails(2, "invalid_contract").naming(&["c.json"]);
        }
        assert_eq!(world.read("c.json"), GOLDEN.replace(from, to));
    }
    world.write("c.json", r#"{"format":"stillframe-contract/2","new":1}"#);
    run(&world, "", "touch ran").fails(2, "unsupported_version");
    world.assert_nothing_at("src/ran");
}

#[test]
fn the_schema_accepts_our_contracts_and_refuses_damage() {
    const JUDGE: &str = "import json, sys, jsonschema
schema, *files = map(json.loads, sys.argv[1:])
print(*(int(jsonschema.Draft202012Validator(schema).is_valid(file)) for file in files), sep='')";
    let world = World::new();
    run(&world, "--update", "kill $$").ok();
    let damaged = DAMAGE.map(|(from, to)| GOLDEN.replace(from, to));
    let judge = |python| {
        let mut command = world.command(python);
        let output = command
            .args(["-c", JUDGE, SCHEMA, GOLDEN, &world.read("c.json")])
            .args(&damaged)
            .output();
        output.ok().filter(|output| !String::from_utf8_lossy(&output.stderr).contains("No module"))
    };
    let Some(output) = ["/usr/bin/python3", "python3"].into_iter().find_map(judge) else {
        return skip("Python's jsonschema is not installed");
    };
    let expected = format!("11{}\n", "0".repeat(DAMAGE.len()));
    assert_eq!(String::from_utf8_lossy(&output.stdout), expected, "{output:?}");
}
