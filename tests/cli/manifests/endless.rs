//! Manifests without an end. Each must be refused early, briefly and in little memory.

use std::io::{self, Write};
use std::process::Stdio;

use crate::support::*;

const DIGEST: &str = "sha256:0000000000000000000000000000000000000000000000000000000000000000";

/// A start, and the piece that follows it for ever, with `#` for a rising number.
struct Endless {
    start: Vec<u8>,
    piece: Vec<u8>,
}

fn endless(after_head: &str, piece: &str) -> Endless {
    let head =
        format!(r#"{{"format":"stillframe-manifest/2","hash":"sha256","digest":"{DIGEST}","#);
    Endless { start: (head + after_head).into(), piece: piece.replace("DIGEST", DIGEST).into() }
}

impl Endless {
    /// Fails the test unless the reader hangs up long before a manifest's 2 GiB.
    fn feed(&self, out: &mut impl Write) -> io::Result<()> {
        out.write_all(&self.start)?;
        let (mut number, mut written) = (0, 0);
        let numbered = self.piece.iter().position(|&byte| byte == b'#');
        let unnumbered = self.piece.repeat((64 << 10) / self.piece.len() + 1);
        while written < 16 << 20 {
            number += 1;
            let piece = match numbered {
                Some(at) => {
                    let digits = format!("{number:09}");
                    &[&self.piece[..at], digits.as_bytes(), &self.piece[at + 1..]].concat()
                }
                None => &unnumbered,
            };
            out.write_all(piece)?;
            written += piece.len();
        }
        panic!("it is still being read: {}", self.start.escape_ascii());
    }

    /// Pipes `before` and then this text to a command.
    fn through(&self, world: &World, line: &str, before: &[u8]) -> Outcome {
        let mut command = capped(world, line);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().unwrap();
        let mut stdin = child.stdin.take().unwrap();
        std::thread::scope(|scope| {
            scope.spawn(move || stdin.write_all(before).and_then(|()| self.feed(&mut stdin)));
            brief(child.wait_with_output().unwrap().into())
        })
    }

    fn in_archive(&self, world: &World) -> Outcome {
        let mut header = tar::Header::new_gnu();
        header.set_path("manifest.json").unwrap();
        header.set_mode(0o444);
        header.set_size(2 << 30);
        header.set_cksum();
        let line = "unpack - -o out --max-entries 1000 --max-bytes 1GiB";
        self.through(world, line, header.as_bytes())
    }
}

#[test]
fn text_is_refused_at_its_first_bad_byte() {
    let world = World::new();
    let row = r#"{"path":"a","kind":"directory","mode":"0755"},"#;
    let root = r#"{"source":"a","target":"a","role":"copy","digest":"DIGEST"},"#;
    let padded = row.replace(r#""a""#, r##""#""##) + &" ".repeat(100_000);
    let link = format!(r##"{{"path":"#","kind":"symlink","link":"{}"}},"##, "l".repeat(4096));
    let key = format!(r#""{}":"#, "k".repeat(1 << 20));
    let raw = |start: &[u8], piece: &[u8]| Endless { start: start.into(), piece: piece.into() };
    for (text, reason) in [
        (endless(r#""entries":["#, row), "\"a\" is repeated"),
        (endless(r#""entries":["#, &row.replace(r#""a""#, r#""a/#""#)), "parent"),
        (endless(r#""entries":["#, &padded), "white space"),
        (endless(r#""entries":["#, &link), "link text"),
        (endless(r#""entries":[{"path":""#, "p"), "over 4194304 bytes"),
        (endless(r#""entries":[{"path":"#, "["), "invalid type"),
        (endless(r#""roots":["#, root), "overlaps"),
        (endless(r#""roots":[{"scratch":["#, r#""a","#), "repeated"),
        (endless(r#""undo":{"kept":["#, r#""a","#), "repeated"),
        (endless(r#""undo":{"exclude":["#, r#""a","#), "patterns"),
        (endless("", &key), "unknown field"),
        (endless("\"", "k"), "over 4194304 bytes"),
        (endless("", "\n"), "white space"),
        (raw(b"", b"\0"), "found `\\x00`"),
        (raw(b"\xff\xfe", b"a\0"), "found `a`"),
        (raw(b"\xfe\xff\0{\0\"", b"\0k"), "over 4194304 bytes"),
    ] {
        text.in_archive(&world).fails(2, "invalid_manifest").saying(reason);
    }
    world.assert_nothing_at("out");
}

#[test]
fn each_list_is_refused_at_its_first_item_past_a_limit() {
    let world = World::new();
    let row = r##"{"path":"#","kind":"directory","mode":"0755"},"##;
    let root = r##"{"source":"a","target":"#","role":"copy","digest":"DIGEST"},"##;
    let file = r##"{"path":"#","kind":"file","mode":"0644","size":9999999,"sha256":"HASH"},"##;
    let long = format!("#{}", "p".repeat(1 << 20));
    for (text, code) in [
        (endless(r#""entries":["#, row), "entry_limit"),
        (endless(r#""roots":["#, root), "entry_limit"),
        (endless(r#""roots":[{"scratch":["#, r##""#","##), "entry_limit"),
        (endless(r#""undo":{"absent":["#, r##""#","##), "entry_limit"),
        (endless(r#""entries":["#, &file.replace("HASH", &DIGEST[7..])), "byte_limit"),
        (endless(r#""entries":["#, &row.replace('#', &long)), "path_limit"),
        (endless(r#""roots":["#, &root.replace('#', &long)), "path_limit"),
        (
            endless(r#""roots":["#, &root.replace(r#""a""#, &format!("{:?}", &long[1..]))),
            "path_limit",
        ),
    ] {
        text.in_archive(&world).fails(4, code);
    }
}

#[test]
fn pipes_files_and_folders_are_streamed_too() {
    let world = World::new().with_sample();
    world.capture();
    let repeated = endless(r#""entries":["#, r#"{"path":"a","kind":"directory","mode":"0755"},"#);
    for line in ["diff - src", "capture src -o out --expect /dev/stdin"] {
        repeated.through(&world, line, b"").fails(2, "invalid_manifest").saying("repeated");
    }
    let rising = endless(r#""entries":["#, r##"{"path":"#","kind":"directory","mode":"0755"},"##);
    rising.through(&world, "diff - src --max-entries 1000", b"").fails(4, "entry_limit");
    tamper(&world.path("snap/manifest.json"), |path| {
        std::fs::File::options().write(true).open(path).unwrap().set_len(2 << 30).unwrap();
    });
    for line in ["verify snap", "diff snap src", "diff snap/manifest.json src"] {
        brief(capped(&world, line).outcome()).fails(2, "invalid_manifest").saying("trailing");
    }
    capped(&world, "rm snap").outcome().ok();
}

/// Its paths alone are more than the memory that the reader gets.
#[test]
fn a_large_manifest_is_not_held_before_it_is_trusted() {
    let world = World::new().with_sample();
    world.capture();
    let Endless { start: mut text, .. } = endless(r#""roots":[],"entries":["#, "");
    let name = "n".repeat(4000);
    for number in 0..3000 {
        let row = format!(r#"{{"path":"{number:06}{name}","kind":"directory","mode":"0755"}},"#);
        text.extend(row.bytes());
    }
    text.pop();
    world.write("big/manifest.json", [&text[..], b"]}"].concat());
    world.sh("cp snap/manifest.json.sig big; tar -cf a.tar -C big manifest.json manifest.json.sig");
    let mut unpack = world.command("prlimit");
    unpack.arg(format!("--data={}", 10 << 20)).arg(world.binary());
    unpack.args(["--json", "unpack", "a.tar", "-o", "made/out"]);
    unpack.outcome().fails(1, "bad_signature");
    world.assert_nothing_at("made");
}

#[test]
fn a_large_manifest_that_is_trusted_comes_back_whole() {
    let world = World::new();
    world.sh(
        r#"cd src; deep=$(printf '%0250d/' {1..15}); mkdir -p $deep; cd $deep; touch {1..600}"#,
    );
    let id = world.capture()["id"].take();
    assert!(world.read("snap/manifest.json").len() > 2 << 20);
    // ssh-keygen signs with SHA-512, for which the text is read once more.
    world.sh("ssh-keygen -q -t ed25519 -N '' -f key");
    let signature = world.sh("ssh-keygen -Y sign -n stillframe -f key < snap/manifest.json");
    super::replace(&world, "manifest.json.sig", signature);
    world.run("pack snap -o a.tar --signer key.pub").ok();
    assert_eq!(world.run("unpack a.tar -o out --signer key.pub").ok()["id"], id);
    world.assert_no_staging();
}
