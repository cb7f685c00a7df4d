//! A file that changes between the scan and the writing of its patch.

use std::fs;
use std::path::Path;

use crate::base::seam::Moment;
use crate::base::{Code, Control, Result};
use crate::fs::Output;
use crate::jobs::diff::{Diff, Side};

/// The patch that adds `content`, if the file gets other bytes of that size after the scan.
fn patch_of_rewritten(content: &str) -> Result<String> {
    let folder = tempfile::tempdir().unwrap();
    let [before, after] = ["before", "after"].map(|name| folder.path().join(name));
    [&before, &after].into_iter().for_each(|path| fs::create_dir(path).unwrap());
    let file = after.join("a");
    let control = Control::new();
    let mut patch = Vec::new();
    fs::write(&file, content).unwrap();
    let other = content.replace('1', "2");
    control.seam().at(Moment::Patching, "a", 1, move || fs::write(file, other).unwrap());
    let [before, after] = [before, after].map(Side::from_directory);
    let done = Diff::new().patch(&before, &after, Output::Stream(&mut patch), &control);
    assert!(control.seam().is_spent());
    done.map(|_| String::from_utf8(patch).unwrap())
}

#[test]
fn a_small_file_is_patched_as_the_scan_read_it() {
    assert!(patch_of_rewritten("1\n").unwrap().ends_with("\n+1\n"));
}

#[test]
fn a_large_file_fails_the_patch() {
    let error = patch_of_rewritten(&"1".repeat(9 << 20)).unwrap_err();
    assert_eq!(error.code(), Code::ChangedAfterCopying);
    assert_eq!(error.paths(), [Path::new("a")]);
}
