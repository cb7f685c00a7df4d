//! `pack` and `unpack`, judged by real tar programs and by damaged archives.

mod as_snapshots;
mod padding;

use std::io::{Read, Write};
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::Stdio;
use std::time::{Duration, Instant};
use std::{fs, thread};

use stillframe::{Control, Destination, Trust, Unpack};
use tar::{EntryType, Header};

use crate::support::{Outcome, Run, World, args, capped, chmod, has, listing, mode, tamper};

pub const GOLDEN: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/manifests/archives");

/// Fills `src` with what tar formats find hard.
pub fn awkward(world: World) -> World {
    world.sh(r#"cd src; long=$(printf 'n%.0s' {1..200}); mkdir -p "$long/$long" empty
        echo deep > "$long/$long/$long"; ln -s "$long/$long/$long" far; ln -s ../far "$long/up"
        echo a > $'bad\xff'; echo b > $'line\nbreak'; : > ./-; seq 400000 > large
        truncate -s 3M holes; touch -d @-1.25 ./-; touch -d @1700000000.000000001 large"#);
    world
}

fn packed() -> World {
    let world = World::new().with_sample();
    world.capture();
    world.run("pack snap -o a.tar").ok();
    world
}

pub type Member = (Header, Vec<u8>);

/// The members of `a.tar`, without PAX records.
pub fn members(world: &World) -> Vec<Member> {
    let mut archive = tar::Archive::new(fs::File::open(world.path("a.tar")).unwrap());
    let read = |mut entry: tar::Entry<_>| {
        let mut content = Vec::new();
        entry.read_to_end(&mut content).unwrap();
        (entry.header().clone(), content)
    };
    archive.entries().unwrap().map(Result::unwrap).map(read).collect()
}

pub fn member(kind: EntryType, name: &str, content: &[u8]) -> Member {
    let mut header = Header::new_gnu();
    header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
    header.set_entry_type(kind);
    header.set_mode(0o444);
    header.set_size(content.len() as u64);
    (header, content.to_vec())
}

pub fn unpack_members(world: &World, members: Vec<Member>) -> Outcome {
    let mut builder = tar::Builder::new(Vec::new());
    for (mut header, content) in members {
        header.set_cksum();
        builder.append(&header, &content[..]).unwrap();
    }
    world.write("b.tar", builder.into_inner().unwrap());
    capped(world, "unpack b.tar -o made/out").outcome()
}

#[test]
fn awkward_trees_make_the_round_trip_in_every_compression() {
    let world = awkward(World::unprivileged());
    let id = world.capture()["id"].clone();
    for (name, magic) in [("a.tar", &b"mani"[..]), ("a.tar.zst", b"\x28\xb5"), ("a.tgz", b"\x1f")] {
        world.run(&format!("pack snap -o {name}")).ok();
        assert!(fs::read(world.path(name)).unwrap().starts_with(magic));
        assert_eq!(world.run(&format!("unpack {name} -o {name}.out")).ok()["id"], id);
        let tree = world.path(format!("{name}.out/tree"));
        assert_eq!(listing(&tree), listing(&world.path("snap/tree")));
        world.run(&format!("verify {name}.out")).ok();
    }
    world
        .sh("$STILLFRAME pack snap -o - | $STILLFRAME unpack - -o piped; $STILLFRAME verify piped");
    world.sh("$STILLFRAME pack snap -o /dev/stdout | cmp - a.tar");
    assert_eq!(world.sh("stat -c %b piped/tree/holes"), "0\n");
}

#[test]
fn bytes_depend_on_neither_threads_nor_the_copy() {
    let world = World::new().with_sample();
    // More than one of zstd's jobs.
    world.sh("seq 1500000 > src/large");
    world.capture();
    world.sh("$STILLFRAME pack snap -o 1.tar.zst --threads 1; $STILLFRAME unpack 1.tar.zst -o copy
        $STILLFRAME pack copy -o 4.tar.zst --threads 4; cmp 1.tar.zst 4.tar.zst");
}

#[test]
fn gnu_tar_and_bsdtar_extract_a_snapshot_that_verifies_and_can_archive_it_again() {
    if !(has("bsdtar") && has("zstd")) {
        return;
    }
    let world = awkward(World::unprivileged());
    world.capture();
    world.run("pack snap -o a.tar.zst").ok();
    for (tar, format) in [("tar", "--format=posix"), ("bsdtar", "--format=gnutar")] {
        world.sh(&format!(
            "mkdir {tar}; {tar} -xpf a.tar.zst -C {tar}; $STILLFRAME verify {tar}
            {tar} {format} -cf - -C snap manifest.json manifest.json.sig tree |
                $STILLFRAME unpack - -o {tar}.again"
        ));
    }
}

#[test]
fn golden_archives_are_read_and_written_alike() {
    let (world, golden) = (World::new(), Path::new(GOLDEN));
    for name in ["snapshot.tar", "snapshot.tar.zst", "unsigned.tar"] {
        let trust = args!["--signer", golden.join("signer.pub"), "--allow-unsigned"];
        world.run_args(args!["unpack", golden.join(name), "-o", name].iter().chain(&trust)).ok();
        assert_eq!(world.read(format!("{name}/tree/data.txt")), "hello");
        let again = world.stillframe(["pack", name, "-o", "-"]).args(&trust).output().unwrap();
        assert!(again.stdout == fs::read(golden.join(name.trim_end_matches(".zst"))).unwrap());
    }
}

#[test]
fn members_that_are_not_as_listed_are_refused() {
    use EntryType::{Char, Directory, GNULongName, Link, Regular, Symlink};
    let world = packed();
    let outside = world.path("outside").display().to_string();
    let mut other_link = member(Symlink, "tree/latest", b"");
    other_link.0.set_link_name("/etc").unwrap();
    let cases = [
        (None, Some(member(Regular, "tree/extra", b"x")), "does not list"),
        (None, Some(member(Regular, &outside, b"x")), "does not list"),
        (None, Some(member(Regular, "tree/../../../outside", b"x")), "does not list"),
        (None, Some(member(Regular, "tree/latest/below", b"x")), "does not list"),
        (None, Some(member(Regular, "manifest.json", b"{}")), "does not list"),
        (None, Some(member(Regular, "tree/data.txt", b"hello")), "twice"),
        (None, Some(member(Directory, "tree/", b"")), "twice"),
        (None, Some(member(GNULongName, "long", &[b'a'; 2 << 20])), "over 1048576 bytes"),
        (Some("tree/data.txt"), Some(member(Regular, "tree/data.txt", b"hello!")), "6 bytes"),
        (Some("tree/data.txt"), Some(member(Regular, "tree/data.txt", b"jello")), "other content"),
        (Some("tree/data.txt"), Some(member(Link, "tree/data.txt", b"")), "another kind"),
        (Some("tree/bin/"), Some(member(Char, "tree/bin", b"")), "another kind"),
        (Some("tree/latest"), Some(other_link), "another link text"),
        (Some("tree/latest"), None, "lacks \"latest\""),
        (Some("tree/"), None, "lacks the directory"),
        (Some("manifest.json"), None, "does not start with"),
    ];
    for (removed, added, words) in cases {
        let mut all = members(&world);
        all.retain(|(header, _)| Some(&*header.path_bytes()) != removed.map(str::as_bytes));
        all.extend(added);
        unpack_members(&world, all).fails(2, "invalid_archive").saying(words);
        world.assert_nothing_at("made");
        world.assert_nothing_at("outside");
    }
    let mut huge = member(Regular, "manifest.json", b"");
    huge.0.set_size(3 << 30);
    unpack_members(&world, vec![huge]).fails(2, "invalid_archive").saying("with over");
    unpack_members(&world, members(&world)).ok();
}

#[test]
fn any_cut_or_flipped_bit_is_refused() {
    let (world, control) = (World::new(), Control::new());
    let mut trust = Trust::default();
    trust.signers.push(Path::new(GOLDEN).join("signer.pub"));
    let unpack = Unpack::new().trust(trust).destination(Destination::Path(world.path("out")));
    let plain = fs::read(Path::new(GOLDEN).join("snapshot.tar")).unwrap();
    let mut random = fastrand::Rng::with_seed(8);
    for name in ["snapshot.tar", "snapshot.tar.zst"] {
        let whole = fs::read(Path::new(GOLDEN).join(name)).unwrap();
        // No checksum covers a PAX record.
        let pax = whole.windows(6).position(|bytes| bytes == b"mtime=").map(|at| at + 8);
        let places = (0..100).map(|_| random.usize(..whole.len()));
        for at in places.chain([whole.len() - 1]).chain(pax) {
            let mut flipped = whole.clone();
            flipped[at] ^= 1;
            // Such as the size of zstd's window: the same tar stream comes out.
            let is_harmless = zstd::decode_all(&flipped[..]).is_ok_and(|tar| tar == plain);
            for damaged in [&flipped[..], &whole[..at]].into_iter().skip(is_harmless.into()) {
                let error = unpack.stream(damaged, &control).expect_err(&format!("{name} at {at}"));
                assert!(error.code().exit_status() <= 2, "{name} at {at}: {error}");
            }
        }
    }
    world.assert_nothing_at("out");
}

#[test]
fn a_large_file_with_other_content_is_refused() {
    let world = World::new();
    world.write("src/large", vec![b'a'; 1 << 20]);
    world.capture();
    world
        .sh("$STILLFRAME pack snap -o a.tar; printf b | dd of=a.tar bs=1 seek=500000 conv=notrunc");
    world.run("unpack a.tar -o out").fails(2, "invalid_archive").naming(&["a.tar", "large"]);
    world.assert_nothing_at("out");
}

#[test]
fn trust_and_limits_are_judged_before_any_content_is_read() {
    let world = packed();
    let head = || members(&world).into_iter().take(2).collect::<Vec<_>>();
    unpack_members(&world, head()).fails(2, "invalid_archive");
    for (flags, status, code) in [
        (&*format!("--signer {GOLDEN}/signer.pub"), 1, "unknown_signer"),
        (&format!("--id {}", "0".repeat(64)), 1, "unexpected_digest"),
        ("--max-bytes 22", 4, "byte_limit"),
        ("--max-entries 3", 4, "entry_limit"),
        ("--max-path-bytes 7", 4, "path_limit"),
    ] {
        world.run(&format!("unpack b.tar -o made/out {flags}")).fails(status, code);
    }
    let mut respelled = members(&world);
    respelled[0] =
        member(EntryType::Regular, "manifest.json", &[&respelled[0].1[..], b" "].concat());
    unpack_members(&world, respelled).fails(2, "invalid_archive").saying("canonical");
    let mut unsigned = members(&world);
    unsigned.remove(1);
    unpack_members(&world, unsigned).fails(1, "unsigned");
    world.assert_nothing_at("made");
    world.run("unpack a.tar -o out --max-bytes 23 --max-entries 4 --max-path-bytes 8").ok();
}

#[test]
fn a_damaged_signature_is_refused_even_under_a_pinned_id() {
    let world = packed();
    let id = world.run("verify snap").ok()["id"].as_str().unwrap().to_owned();
    let mut all = members(&world);
    all[1].1[100] ^= 1;
    unpack_members(&world, all).fails(1, "bad_signature");
    world.run(&format!("unpack b.tar -o out --id {id}")).fails(1, "bad_signature");
}

#[test]
fn a_frame_that_asks_for_a_huge_window_is_refused() {
    if has("zstd") {
        let world = packed();
        world.sh("zstd --long=30 < a.tar > wide.zst");
        world.run("unpack wide.zst -o out").fails(2, "invalid_archive").saying("memory");
    }
}

#[test]
fn a_stored_snapshot_ends_up_with_the_trusted_signature() {
    let world = packed();
    let id = world.run("capture src --unsigned --no-sync").ok()["id"].as_str().unwrap().to_owned();
    world.run(&format!("unpack a.tar --id {id}")).ok();
    world.run(&format!("verify {id}")).fails(1, "unsigned");
    assert_eq!(world.run("unpack a.tar").ok()["reused"], true);
    world.run(&format!("verify {id}")).ok();
}

#[test]
fn pack_refuses_damage_and_keeps_what_exists() {
    let world = packed();
    world.run("pack snap -o a.tar").fails(4, "output_exists");
    world.run("unpack a.tar -o snap").fails(4, "output_exists");
    world.run("pack snap -o snap/tree/a.tar").fails(4, "output_inside_source");
    world.run("pack snap -o a.tar.xz").fails(2, "usage");
    world.run("pack snap -o -").fails(2, "usage");
    world.run("pack snap").fails(2, "usage");
    tamper(&world.path("snap/tree/data.txt"), |path| fs::write(path, "jello").unwrap());
    for form in ["-o made/b.tar", "--oci made"] {
        world.run(&format!("pack snap {form}")).fails(1, "differs").naming(&["data.txt"]);
        world.assert_nothing_at("made");
    }
}

#[test]
fn a_private_snapshot_stays_private() {
    let world = World::new().with_sample();
    chmod(&world.path("src"), 0o750);
    world.capture();
    world.sh("umask 022; $STILLFRAME pack snap -o a.tar; $STILLFRAME unpack - -o out < a.tar
        $STILLFRAME pack snap --oci image; $STILLFRAME unpack --oci image -o pulled
        mkdir x; tar -xpf a.tar -C x; $STILLFRAME verify x");
    let modes = ["a.tar", "out", "pulled", "x/tree"].map(|name| mode(&world.path(name)));
    assert_eq!(modes, [0o600, 0o500, 0o500, 0o500]);
    assert_eq!(world.sh("find image/blobs -type f -perm /077"), "");
}

#[test]
fn an_interrupt_ends_a_blocked_read() {
    let world = packed();
    let mut unpack = world.stillframe(["unpack", "-", "-o", "made/out"]);
    let mut child = unpack.stdin(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let (archive, mut stdin) =
        (fs::read(world.path("a.tar")).unwrap(), child.stdin.take().unwrap());
    stdin.write_all(&archive[..archive.len() - 2048]).unwrap();
    let (start, stat) = (Instant::now(), format!("/proc/{}/stat", child.id()));
    let wait_until = |is_done: &mut dyn FnMut() -> bool| {
        while !is_done() {
            assert!(start.elapsed() < Duration::from_secs(60), "it hangs");
            thread::sleep(Duration::from_millis(5));
        }
    };
    wait_until(&mut || {
        world.path("made").exists() && fs::read_to_string(&stat).unwrap().contains(") S ")
    });
    world.sh(&format!("kill -INT {}", child.id()));
    wait_until(&mut || child.try_wait().unwrap().is_some());
    assert_eq!(child.wait().unwrap().signal(), Some(libc::SIGINT));
    world.assert_nothing_at("made");
}

/// The header of a file of 9 GiB is written and read, though not its content.
#[test]
fn sizes_over_eight_gibibytes_fit_a_header() {
    let world = World::new();
    world.write("src/huge", "");
    world.run("capture src -o snap --unsigned --no-sync").ok();
    tamper(&world.path("snap/manifest.json"), |path| {
        let text = fs::read_to_string(path).unwrap();
        fs::write(path, text.replace("\"size\":0", "\"size\":9663676416")).unwrap();
    });
    tamper(&world.path("snap/tree/huge"), |path| {
        fs::File::create(path).unwrap().set_len(9 << 30).unwrap()
    });
    world.sh("{ $STILLFRAME pack snap --allow-unsigned -o - || true; } | head -c 1000000 > a.tar");
    assert!(world.sh("tar -tvf a.tar || true").contains(" 9663676416 "));
    let outcome = world.run("unpack a.tar -o out --allow-unsigned");
    outcome.fails(2, "invalid_archive").saying("cut short");
    world.stillframe(["rm", "snap"]).succeeds();
}
