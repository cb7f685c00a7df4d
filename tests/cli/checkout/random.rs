//! Seeded random repositories, in which a checkout must equal a fresh clone.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use fastrand::Rng;

use super::git_dir::assert_holds_exactly;
use super::{assert_equals_clone, capture, in_workspace};
use crate::support::{World, chmod, listing, symlink, write};

const NAMES: [&[u8]; 14] = [
    b"a",
    b"a.b",
    b"a-",
    b"A",
    b" lead",
    b"trail ",
    b"new\nline",
    b"tab\t",
    b"-rf",
    b"\"q\"",
    b"\xff\xfe",
    b"\xc3\xa9",
    b":(top)*",
    b".gitx",
];
const ENDINGS: [&str; 5] = ["", ".txt", ".c", ".bin", ".u16"];
const PIECES: [&str; 7] = ["word", "\n", "\n", "\r\n", "$Id$", "é", "\0"];
const RULES: [&str; 9] = [
    "* text=auto",
    "*.txt eol=crlf",
    "*.txt text eol=lf",
    "*.c ident",
    "*.c text=auto eol=crlf",
    "*.bin binary",
    "*.bin filter=unknown",
    "*.c export-ignore export-subst",
    "a* -text",
];

/// Adds some files, links and attributes below `top`.
fn scatter(top: &Path, random: &mut Rng) {
    for _ in 0..random.usize(8..20) {
        let mut directory = top.to_owned();
        for _ in 0..random.usize(..3) {
            directory.push(OsStr::from_bytes(&[random.choice(NAMES).unwrap(), b".d"].concat()));
        }
        let ending = random.choice(ENDINGS).unwrap();
        let name = [random.choice(NAMES).unwrap(), ending.as_bytes()].concat();
        let path = directory.join(OsStr::from_bytes(&name));
        let _ = fs::remove_file(&path);
        let text: String = (0..random.usize(..9)).map(|_| random.choice(PIECES).unwrap()).collect();
        match random.u8(..10) {
            0 => symlink(OsStr::from_bytes(random.choice(NAMES).unwrap()), &path),
            1 | 2 => {
                let rules = (0..3).map(|_| format!("{}\n", random.choice(RULES).unwrap()));
                write(&directory.join(".gitattributes"), rules.collect::<String>());
            }
            _ if ending == ".u16" => {
                write(&path, text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
            }
            kind => {
                write(&path, text.repeat(if kind == 3 { 40_000 } else { 1 }));
                chmod(&path, if random.bool() { 0o755 } else { 0o644 });
            }
        }
    }
    let rules =
        format!("{}\n*.u16 working-tree-encoding=UTF-16LE\n", random.choice(RULES).unwrap());
    write(&top.join(".gitattributes"), rules);
}

fn check(seed: u64) {
    println!("seed {seed}");
    let (world, mut random) = (World::new(), Rng::with_seed(seed));
    let format = if seed % 2 == 1 { "sha256" } else { "sha1" };
    let refs = if seed % 4 >= 2 { "reftable" } else { "files" };
    // A git that has no reftable passes over the variable.
    world.sh(&format!(
        "git config --global protocol.file.allow always; git config --global core.safecrlf false
        export GIT_DEFAULT_REF_FORMAT={refs}
        for name in src inner; do git init -q --object-format={format} $name; done"
    ));
    let commit = |name: &str, random: &mut Rng| {
        scatter(&world.path(name), random);
        // Otherwise a fresh clone would itself have changes, where attributes are new.
        world.sh(&format!("cd {name}; git add -A; git add --renormalize .; git commit -qm next"));
    };
    commit("src", &mut random);
    world.sh("git -C src tag -am first first");
    // An old git cannot clone a submodule that uses SHA-256.
    if format == "sha1" {
        commit("inner", &mut random);
        world.sh("cd src; git submodule -q add ../inner 'sub module'");
    }
    commit("src", &mut random);
    world.sh("git -C src tag chosen");
    commit("src", &mut random);
    world.sh("git -C src tag -am future future");
    if random.bool() {
        world.sh("git -C src gc -q");
    }

    let before = listing(&world.path("src"));
    let kind = if seed.is_multiple_of(3) { "history" } else { "head" };
    capture(&world, &format!("src --ref chosen --git {kind}"));
    assert_eq!(listing(&world.path("src")), before);
    assert_equals_clone(&world, "chosen");
    assert_holds_exactly(&world, if kind == "head" { "--no-walk chosen" } else { "chosen first" });
    let status = in_workspace(&world, "git fsck --full --strict >&2; git status --porcelain");
    assert_eq!(status, "");
}

#[test]
fn a_checkout_equals_a_fresh_clone() {
    let rounds = std::env::var("CHECKOUT_SEEDS").map_or(8, |count| count.parse().unwrap());
    (0..rounds).for_each(check);
}
