//! The folders of `src/` are layers, and each uses only those below it.

use std::fs;
use std::path::{Path, PathBuf};

use crate::support::names;

/// From the top down.
const LAYERS: [&str; 18] = [
    "cli",
    "testing",
    "build",
    "jobs",
    "grading",
    "workspace",
    "sandbox",
    "checkout",
    "formats",
    "store",
    "snapshot",
    "live",
    "select",
    "git",
    "fs",
    "sys",
    "model",
    "base",
];

fn src() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("src")
}

/// Each file of a layer, as its path from `src/` and its code without comments.
fn files_of(layer: &str) -> Vec<(PathBuf, String)> {
    let (mut files, mut pending) = (Vec::new(), vec![PathBuf::from(layer)]);
    while let Some(path) = pending.pop() {
        let full = src().join(&path);
        if full.is_dir() {
            pending.extend(names(&full).iter().map(|name| path.join(name)));
        } else {
            let text = fs::read_to_string(full).unwrap();
            let code = text.lines().filter(|line| !line.trim_start().starts_with("//"));
            files.push((path, code.collect::<Vec<_>>().join("\n")));
        }
    }
    files
}

/// The paths in `code` that lead to a higher layer, or through the crate's root,
/// whose exports would hide the layer.
fn upward_paths(file: &Path, code: &str) -> Vec<String> {
    let layer = LAYERS.iter().position(|layer| file.starts_with(layer)).unwrap();
    let depth = file.components().count() - usize::from(file.ends_with("mod.rs"));
    // In a module of tests inside the file, one more `super` is needed to reach the root.
    let (outer, tests) = code.split_once("\nmod tests {").unwrap_or((code, ""));
    let ways_to_root = [
        (code, "crate::".to_owned()),
        (outer, "super::".repeat(depth)),
        (tests, "super::".repeat(depth + 1)),
    ];
    let after_root = ways_to_root.iter().flat_map(|(code, way)| code.split(way.as_str()).skip(1));
    let first_name =
        |rest: &str| rest.chars().take_while(|c| c.is_alphanumeric() || *c == '_').collect();
    after_root.map(first_name).filter(|name: &String| !LAYERS[layer..].contains(&&**name)).collect()
}

#[test]
fn src_holds_the_layers_and_nothing_else() {
    let mut expected = [&LAYERS[..], &["lib.rs", "main.rs"]].concat();
    expected.sort_unstable();
    assert_eq!(names(&src()), expected);
}

#[test]
fn no_import_points_up() {
    for (file, code) in LAYERS.into_iter().flat_map(files_of) {
        assert_eq!(upward_paths(&file, &code), [""; 0], "in {}", file.display());
    }
}

#[test]
fn every_spelling_of_an_upward_import_is_found() {
    let found = |code| upward_paths(Path::new("fs/cursor.rs"), code).len();
    assert_eq!(found("use crate::sys::Dir; use super::Tree; use crate::fs::paths;"), 0);
    for code in
        ["use crate::store::Store;", "crate::Store", "use crate::{a, b};", "super::super::live"]
    {
        assert_eq!(found(code), 1, "{code}");
    }
}

#[test]
fn errno_and_raw_system_calls_stay_in_sys() {
    let others = LAYERS.into_iter().filter(|layer| *layer != "sys").flat_map(files_of);
    for (file, code) in others.filter(|(file, _)| !file.starts_with("testing/races")) {
        for word in ["Errno", "rustix::", "libc::", "raw_os_error", "unsafe "] {
            assert!(!code.contains(word), "{word} is in {}", file.display());
        }
    }
}
