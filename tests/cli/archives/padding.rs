//! What other programs add to a stream, and how much of it is taken.

use std::fs;

use tar::EntryType;

use super::{member, members, packed, unpack_members};
use crate::support::*;

#[test]
fn bsdtars_padding_and_its_times_before_1970_are_read() {
    if !has("bsdtar") {
        return;
    }
    let world = World::new().with_sample();
    world.sh("cd src; touch -d @-1.25 a; touch -d @-0.5 b; touch -d @-7 c; touch -d @1.25 d");
    world.capture();
    for flag in ["gzip", "zstd"] {
        world.sh(&format!(
            "bsdtar --format=pax --{flag} -cf - -C snap manifest.json manifest.json.sig tree |
                tee piped | $STILLFRAME unpack - -o {flag}"
        ));
        assert!(fs::read(world.path("piped")).unwrap().ends_with(&[0; 100]));
        assert_eq!(listing(&world.path(flag).join("tree")), listing(&world.path("snap/tree")));
    }
}

#[test]
fn frames_may_follow_each_other_but_nothing_follows_the_padding() {
    if !has("zstd") {
        return;
    }
    let world = packed();
    for tool in ["gzip", "zstd"] {
        world.sh(&format!(
            "{{ head -c 700 a.tar | {tool}; {tool} < /dev/null; tail -c +701 a.tar | {tool}; }} > two
            {{ cat two; printf '\\0\\0x'; }} > after; {{ cat two; printf x; }} > stray
            {{ cat two; head -c 5M /dev/zero; }} > long"
        ));
        world.run("unpack two").ok();
        for (name, words) in [("after", "after its padding"), ("stray", ""), ("long", "nothing")] {
            let outcome = capped(&world, &format!("unpack {name} -o out")).outcome();
            outcome.fails(2, "invalid_archive").saying(words);
        }
    }
    // A skippable frame of 4 GiB, and a gzip stream of empty blocks.
    world.sh(r"printf '\x50\x2a\x4d\x18\xff\xff\xff\xff' > skipped; truncate -s 1G skipped");
    let empty_blocks = b"\0\0\0\xff\xff".repeat(1 << 20);
    world.write("empty", [&b"\x1f\x8b\x08\0\0\0\0\0\0\0"[..], &empty_blocks].concat());
    for name in ["skipped", "empty"] {
        let outcome = capped(&world, &format!("unpack {name} -o out")).outcome();
        outcome.fails(2, "invalid_archive").saying("hold nothing");
    }
    world.assert_nothing_at("out");
}

#[test]
fn pax_records_cannot_swell_every_member() {
    let world = packed();
    let with_records = |length: usize| {
        let record = format!(
            "{length} SCHILY.x={}\n",
            "x".repeat(length - 11 - length.ilog10() as usize - 1)
        );
        let pax = member(EntryType::XHeader, "pax", record.as_bytes());
        members(&world).into_iter().flat_map(|each| [pax.clone(), each]).collect()
    };
    brief(unpack_members(&world, with_records(1_000_000)))
        .fails(2, "invalid_archive")
        .saying("far more");
    unpack_members(&world, with_records(70_000)).ok();
}

#[test]
fn a_long_name_and_a_sparse_member_get_short_answers() {
    let world = packed();
    let mut all = members(&world);
    all.push(member(EntryType::GNULongName, "long", &[1; 1 << 20]));
    all.push(member(EntryType::Regular, "x", b""));
    let outcome = unpack_members(&world, all).fails(2, "invalid_archive").saying("does not list");
    assert!(outcome.json.to_string().len() < 2500);
    let mut all = members(&world);
    all.insert(3, member(EntryType::XHeader, "pax", b"22 GNU.sparse.major=1\n"));
    unpack_members(&world, all).fails(2, "invalid_archive").saying("--no-read-sparse");
}
